"""The figures that come from answers alone. Each example counts once, whatever its weight."""

from collections import Counter
from itertools import product

import numpy as np

from stream_cls.batch import NO_CLASS, Doubles, Flags, Ints
from stream_cls.evaluation.examples import Pairs
from stream_cls.evaluation.predictions import Predictions


def ratios(parts: Ints | Doubles, wholes: Ints) -> Doubles:
    """Divide, and give 0 where there is nothing to divide by."""
    return parts / np.maximum(wholes, 1)


class Tally:
    """Compares the labels said with the true ones. An abstention is a wrong answer, and a miss."""

    def __init__(self, truths: Pairs, said: Pairs, size: int, classes: int) -> None:
        self._truths, self._said = truths, said
        true_keys, said_keys = (pairs.rows * classes + pairs.classes for pairs in (truths, said))
        self._found, self._apt = np.isin(true_keys, said_keys), np.isin(said_keys, true_keys)
        self.true: Ints = np.bincount(truths.classes, minlength=classes)
        self.said: Ints = np.bincount(said.classes, minlength=classes)
        self.hits: Ints = np.bincount(said.classes[self._apt], minlength=classes)
        self.present: Ints = np.flatnonzero(self.true + self.said)
        self.right: Flags = np.ones(size, np.bool_)  # All of the example's labels were said, and no other.
        self.right[truths.rows[~self._found]] = self.right[said.rows[~self._apt]] = False

    @staticmethod
    def of(predictions: Predictions) -> "Tally":
        whole = predictions.whole()
        rows, places = np.nonzero((whole.answers != NO_CLASS) & ~whole.abstained[:, None])
        said, classes = Pairs(rows, whole.answers[rows, places]), len(predictions.examples.classes.names)
        return Tally(predictions.truths(whole.rows), said, len(whole.rows), classes)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def by_class(self) -> Doubles:
        """Three rows: the precision, recall and F1 of each class."""
        return _precision_recall_f1(self.hits, self.said, self.true)

    @property
    def macro(self) -> list[float]:
        """The mean precision, recall and F1 of the classes that were true or said."""
        return (self.by_class.sum(axis=1) / max(len(self.present), 1)).tolist()  # type: ignore[no-any-return]

    @property
    def micro(self) -> list[float]:
        totals = (each.sum(keepdims=True) for each in (self.hits, self.said, self.true))
        return _precision_recall_f1(*totals)[:, 0].tolist()  # type: ignore[no-any-return]

    def confusion(self) -> Counter[tuple[int, int]]:
        """Count (true, said). In each example, every label missed is paired with every label wrongly said.

        NO_CLASS stands in where there is none to pair with. For single labels this is the usual matrix.
        """
        counts = Counter({(c, c): hits for c, hits in enumerate(self.hits.tolist()) if hits})
        missed, wrong = _by_row(self._truths, ~self._found), _by_row(self._said, ~self._apt)
        for row in np.flatnonzero(~self.right).tolist():
            counts.update(product(missed.get(row, [NO_CLASS]), wrong.get(row, [NO_CLASS])))
        return counts


def _precision_recall_f1(hits: Ints, said: Ints, true: Ints) -> Doubles:
    return np.stack([ratios(hits, said), ratios(hits, true), ratios(2 * hits, said + true)])


def _by_row(pairs: Pairs, chosen: Flags) -> dict[int, list[int]]:
    classes: dict[int, list[int]] = {}
    for row, c in zip(pairs.rows[chosen].tolist(), pairs.classes[chosen].tolist(), strict=True):
        classes.setdefault(row, []).append(c)
    return classes
