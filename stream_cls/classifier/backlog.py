"""Holds labels back until the model is next asked. A call to the engine costs more than a short text does,
and the engine's answers do not depend on how its operations are batched.
"""

import logging
from collections.abc import Sequence

from stream_cls.batch import Documents, Floats, Operations, Strings
from stream_cls.classifier.arguments import Parts
from stream_cls.decide.decider import Decisions
from stream_cls.engine import Learner, direct_operations
from stream_cls.engine.shortcut import Shortcut

log = logging.getLogger(__name__)

_MOST_WAITING = 256
_MOST_SINGLY = 32


class Backlog:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._waiting: list[tuple[Parts, str, float]] = []
        self._shortcut = Shortcut(learner) if Shortcut.serves(learner) else None

    def add(self, parts: Parts, label: str, weight: float) -> int:
        """Return the serial that the label will be learned under."""
        if len(self._waiting) >= _MOST_WAITING:
            self.caught_up()
        self._waiting.append((parts, label, weight))
        return self._learner.serial + len(self._waiting)

    def caught_up(self) -> Learner:
        if self._waiting and not self._learn_singly():
            documents, labels, weights = zip(*self._waiting, strict=True)
            self._waiting = []
            self.apply(direct_operations(self._learner.serial, pack(documents), Strings.of(labels), weights))
        return self._learner

    def apply(self, operations: Operations) -> None:
        if self._shortcut:
            self._shortcut.unbind()
        for warning in self._learner.apply(operations).notices:
            log.warning("%s", warning)

    def predict_one(self, parts: Parts) -> Floats | None:
        """Return each column's probability by the shortcut, or None if that does not serve."""
        if self._waiting:
            self.caught_up()
        return self._shortcut.predict(parts) if self._shortcut else None

    def predict(self, documents: Sequence[Parts], top: int) -> Decisions:
        return self.caught_up().predict(pack(documents), top=top)

    def _learn_singly(self) -> bool:
        """Learn the waiting labels by the shortcut, if that is quicker. Return whether none is left."""
        waiting = self._waiting
        if self._shortcut and len(waiting) <= _MOST_SINGLY:
            while waiting and self._shortcut.learn(*waiting[0]):
                del waiting[0]
        return not waiting


def pack(documents: Sequence[Parts]) -> Documents:
    data, starts, ends = Strings.of([part for parts in documents for part in parts])
    shape = len(documents), len(documents[0]) if documents else 2
    return Documents(data, starts.reshape(shape), ends.reshape(shape))
