"""Ridge regression from an embedding to each class's indicator, by recursive least squares.

With x the embedding and a constant 1, A = λI + Σ w·x·xᵀ and B[c] = Σ w·y[c]·x, a score is B[c]·A⁻¹·x. Both
are plain sums, so the order of labels does not matter, and a negative weight takes one back.
"""

import numpy as np

from stream_cls.batch import Doubles, Int32s, Ints, Snapshot
from stream_cls.compiled import long_kernel

RIDGE = 0.5
_LEAST_WEIGHT = 1e-6  # A class with less has had its labels taken back, and the rest is rounding.


class Ridge:
    """Its loops are its own, because a BLAS rounds differently with each number of threads."""

    def __init__(self, size: int, classes: int, stored: Snapshot | None = None) -> None:
        self._inverse: Doubles = stored["inverse"].copy() if stored else np.eye(size + 1) / RIDGE
        self._sums: Doubles = stored["sums"].copy() if stored else np.zeros((classes, size + 1))

    @property
    def weights(self) -> Doubles:
        """The summed weight of each class's labels."""
        return np.maximum(self._sums[:, -1], 0)

    def scores(self, embedding: Doubles) -> Doubles:
        scores: Doubles = (self._sums * self._solve(np.append(embedding, 1))).sum(axis=1)
        return scores

    def cosines(self, embedding: Doubles) -> Doubles:
        """Return the cosine of a unit vector to the centroid of each class, and 0 for an empty class."""
        sums = self._sums[:, :-1]
        lengths = np.sqrt(np.square(sums).sum(axis=1))
        cosines: Doubles = (sums * embedding).sum(axis=1) / np.where(lengths > _LEAST_WEIGHT, lengths, np.inf)
        return cosines

    def learn(self, embedding: Doubles, targets: Int32s, weight: float) -> None:
        x = np.append(embedding, 1)
        if self._add_outer(x, weight):
            self._sums[targets] += weight * x

    def scale(self, factor: float) -> None:
        """Multiply every label's weight. The ridge shrinks with them, and is put back axis by axis."""
        self._sums *= factor
        self._inverse /= factor
        lost = (1 - factor) * RIDGE
        for j, row in enumerate(self._inverse):
            _subtract_outer(self._inverse, row.copy(), lost / (1 + lost * row[j]))

    def forget(self, column: int, *, with_documents: bool) -> None:
        """Clear a class. Its documents would stay in A as examples of no class, and hold down the scores of
        whichever class they now belong to. `with_documents` takes their mean out, which leaves their spread.
        """
        weight = self.weights[column]
        if with_documents and weight > _LEAST_WEIGHT:
            self._add_outer(self._sums[column] / weight, -weight)
        self._sums[column] = 0

    def merge(self, column: int, into: int) -> None:
        self._sums[into] += self._sums[column]
        self._sums[column] = 0

    def rearrange(self, kept: Ints, classes: int) -> None:
        old, self._sums = self._sums, np.zeros((classes, len(self._inverse)))
        self._sums[: len(kept)] = old[kept]

    def snapshot(self) -> Snapshot:
        return {"inverse": self._inverse, "sums": self._sums}

    def _solve(self, x: Doubles) -> Doubles:
        result = np.zeros(len(x))
        _add_product(self._inverse, x, result)
        return result

    def _add_outer(self, x: Doubles, weight: float) -> bool:
        """A += w·x·xᵀ, so A⁻¹ -= w·k·kᵀ / (1 + w·x·k), where k = A⁻¹·x (Sherman and Morrison).

        Refuse to take out what cannot be in A, since that would leave less than the ridge.
        """
        k = self._solve(x)
        leverage = float((x * k).sum())
        if weight < 0 and 1 + weight * leverage < 0.9 * RIDGE * leverage / (x * x).sum():
            return False
        _subtract_outer(self._inverse, k, weight / (1 + weight * leverage))
        return True


@long_kernel
def _add_product(symmetric: Doubles, x: Doubles, result: Doubles) -> None:
    for i in range(len(x)):
        row, factor = symmetric[i], x[i]
        for j in range(len(x)):
            result[j] += factor * row[j]


@long_kernel
def _subtract_outer(symmetric: Doubles, k: Doubles, gain: float) -> None:
    for i in range(len(k)):
        row, factor = symmetric[i], k[i]
        for j in range(len(k)):
            row[j] -= gain * (factor * k[j])  # In this order, the matrix stays exactly symmetric.
