"""Kernel ridge regression on the labelled documents that are nearest to the one at hand.

With G[i, j] = exp(γ·(cos(i, j) - 1)) among the neighbours, and g the same from the document to each of them,
the scores are gᵀ·(G + λ/w)⁻¹·Y. It follows curved boundaries, which counts with many classes.
"""

import numpy as np

from stream_cls.batch import NO_CLASS, Doubles, Flags, Floats, Int32s, Ints, Snapshot

CAPACITY, NEAREST = 4096, 32
SHARPNESS, NOISE = 1.5, 0.2  # γ and λ
LEAST_WEIGHT, _MOST_WEIGHT = 0.05, 10.0  # A lighter label would only take the place of one that counts.
# Vectors are whole numbers of about this length. Their dot products are then below 2²⁴, and so are exact
# in 32-bit floats, in whatever order they are summed.
_LENGTH = 2048


class Neighbours:
    """A slot with no weight is free, and holds nothing of the document that it had."""

    def __init__(self, size: int, stored: Snapshot | None = None) -> None:
        self._vectors: Floats = np.zeros((CAPACITY, size), np.float32)
        self._weights: Doubles = np.zeros(CAPACITY)
        self._serials: Ints = np.zeros(CAPACITY, np.int64)
        width = stored["targets"].shape[1] if stored else 1
        self._targets: Int32s = np.full((CAPACITY, width), NO_CLASS, np.int32)
        self._slots = len(stored["weights"]) if stored else 0  # The later ones have never been used.
        if stored:
            used = slice(self._slots)
            self._vectors[used], self._weights[used] = stored["vectors"], stored["weights"]
            self._serials[used], self._targets[used] = stored["serials"], stored["targets"]

    def scores(self, embedding: Doubles, classes: int) -> Doubles:
        near = np.flatnonzero(self._weights[: self._slots])
        dots = np.einsum("ij,j->i", self._vectors[: self._slots], _whole(embedding))
        if len(near) > NEAREST:
            near = near[np.argpartition(dots[near], -NEAREST)[-NEAREST:]]
        vectors, targets = self._vectors[near], self._targets[near]
        noise = np.diag(NOISE / np.minimum(self._weights[near], _MOST_WEIGHT))
        votes = np.linalg.solve(
            _kernel(np.einsum("ik,jk->ij", vectors, vectors)) + noise, _kernel(dots[near])
        )
        voters, places = np.nonzero(targets != NO_CLASS)
        return np.bincount(targets[voters, places], votes[voters], classes).astype(float)

    def learn(self, serial: int, embedding: Doubles, targets: Int32s, weight: float) -> None:
        if weight < LEAST_WEIGHT:
            return
        if (more := len(targets) - self._targets.shape[1]) > 0:
            self._targets = np.pad(self._targets, ((0, 0), (0, more)), constant_values=NO_CLASS)
        slot = self._slot_to_fill()
        self._slots = max(self._slots, slot + 1)
        self._vectors[slot], self._weights[slot], self._serials[slot] = _whole(embedding), weight, serial
        self._targets[slot] = NO_CLASS
        self._targets[slot, : len(targets)] = targets

    def unlearn(self, serial: int) -> None:
        self._free(self._serials == serial)

    def drop_through(self, serial: int) -> None:
        self._free(self._serials <= serial)

    def scale(self, factor: float) -> None:
        self._weights *= factor
        self._free(self._weights < LEAST_WEIGHT)

    def forget(self, column: int, *, with_documents: bool) -> None:
        own = self._targets == column
        self._targets[own] = NO_CLASS
        if with_documents:
            self._free(own.any(axis=1))

    def merge(self, column: int, into: int) -> None:
        has_both = (self._targets == into).any(axis=1, keepdims=True)
        self._targets = np.where(self._targets == column, np.where(has_both, NO_CLASS, into), self._targets)
        self._targets = self._targets.astype(np.int32)

    def rearrange(self, kept: Ints) -> None:
        """Column `kept[i]` becomes column i. It must list every column that has a label."""
        moves, named = np.zeros(kept.max(initial=0) + 1, np.int32), self._targets != NO_CLASS
        moves[kept] = np.arange(len(kept))
        self._targets[named] = moves[self._targets[named]]

    def snapshot(self) -> Snapshot:
        used = slice(self._slots)
        return {
            "vectors": self._vectors[used].astype(np.int16),
            "weights": self._weights[used],
            "serials": self._serials[used],
            "targets": self._targets[used],
        }

    def _slot_to_fill(self) -> int:
        """When none is free, the class that has the most gives up its oldest, so that rare classes last."""
        if not self._weights[slot := int(self._weights.argmin())]:
            return slot
        owners = self._targets.max(axis=1) - NO_CLASS
        slots = np.flatnonzero(owners == np.bincount(owners).argmax())
        return int(slots[self._serials[slots].argmin()])

    def _free(self, slots: Flags) -> None:
        own = np.flatnonzero(slots[: self._slots])
        self._vectors[own], self._weights[own], self._serials[own], self._targets[own] = 0, 0, 0, NO_CLASS


def _whole(unit: Doubles) -> Floats:
    return np.rint(unit * _LENGTH).astype(np.float32)


def _kernel(dots: Floats) -> Doubles:
    values: Doubles = np.exp(SHARPNESS * (dots.astype(float) / _LENGTH**2 - 1))
    return values
