"""The models that learn from embeddings: a ridge regression for each part of one, and the nearest labels."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Doubles, Int32s, Ints, Snapshot
from stream_cls.encoder.neighbours import Neighbours
from stream_cls.encoder.ridge import Ridge


class EncoderScores(NamedTuple):
    """What the embedding says of one document, with an entry for each class."""

    weights: Doubles  # Of the class's labels.
    ridges: list[Doubles]  # On the model's own vector, and then on its inner layers.
    nearness: list[Doubles]  # By the neighbours and by the centroids, or empty for a linear head.


class Ensemble:
    """`sizes` are those of an embedding's parts. A ridge on each is as accurate as one on all.

    A `linear` one has no neighbours.
    """

    def __init__(self, sizes: list[int], classes: int, stored: Snapshot, *, linear: bool) -> None:
        self._keys, ends = ["head", *(f"inner_{i}" for i in range(1, len(sizes)))], np.cumsum(sizes)
        self._parts = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.ridges = [
            Ridge(size, classes, stored.get(key)) for size, key in zip(sizes, self._keys, strict=True)
        ]
        self.neighbours = None if linear else Neighbours(sizes[0], stored.get("neighbours"))

    def scores(self, embedding: Doubles) -> EncoderScores:
        weights, own = self.ridges[0].weights, embedding[self._parts[0]]
        ridges = [ridge.scores(embedding[part]) for ridge, part in zip(self.ridges, self._parts, strict=True)]
        if not self.neighbours:
            return EncoderScores(weights, ridges, [])
        return EncoderScores(
            weights, ridges, [self.neighbours.scores(own, len(weights)), self.ridges[0].cosines(own)]
        )

    def learn(self, serial: int, embedding: Doubles, targets: Int32s, weight: float) -> None:
        self._add(embedding, targets, weight)
        if self.neighbours:
            self.neighbours.learn(serial, embedding[self._parts[0]], targets, weight)

    def unlearn(self, serial: int, embedding: Doubles | None, targets: Int32s, remaining: float) -> None:
        """The neighbours know a label by its serial. The ridges need its embedding and what is left of it."""
        if embedding is not None and remaining:
            self._add(embedding, targets, -remaining)
        if self.neighbours:
            self.neighbours.unlearn(serial)

    def scale(self, factor: float) -> None:
        for each in self._members():
            each.scale(factor)

    def forget(self, column: int, *, with_documents: bool) -> None:
        for each in self._members():
            each.forget(column, with_documents=with_documents)

    def merge(self, column: int, into: int) -> None:
        for each in self._members():
            each.merge(column, into)

    def rearrange(self, kept: Ints, classes: int) -> None:
        for ridge in self.ridges:
            ridge.rearrange(kept, classes)
        if self.neighbours:
            self.neighbours.rearrange(kept)

    def snapshot(self) -> Snapshot:
        ridges = {key: ridge.snapshot() for key, ridge in zip(self._keys, self.ridges, strict=True)}
        return ridges | ({"neighbours": self.neighbours.snapshot()} if self.neighbours else {})

    def _add(self, embedding: Doubles, targets: Int32s, weight: float) -> None:
        for ridge, part in zip(self.ridges, self._parts, strict=True):
            ridge.learn(embedding[part], targets, weight)

    def _members(self) -> list[Ridge | Neighbours]:
        return [*self.ridges, *([self.neighbours] if self.neighbours else [])]
