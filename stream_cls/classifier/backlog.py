"""Holds labels back until the model is next asked. A call to the engine costs more than a short text does,
and the engine's answers do not depend on how its operations are batched.
"""

import logging
from collections.abc import Sequence

from stream_cls.batch import Documents, Floats, Operations, Strings
from stream_cls.classifier.arguments import Parts
from stream_cls.decide.decisions import Decisions
from stream_cls.engine import Learner, direct_operations
from stream_cls.engine.shortcut import Shortcut

log = logging.getLogger(__name__)

_MOST_WAITING = 256
_MOST_SINGLY = 32


class Backlog:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._waiting: list[tuple[Parts, str, float]] = []
        # A budget for reviews or for encoding would be spent by a question that rode with the labels.
        self._asks_apart = bool(learner.settings.review.share or learner.settings.encodes)
        self._shortcut = Shortcut(learner) if Shortcut.serves(learner) else None

    def add(self, parts: Parts, label: str, weight: float) -> int:
        """Return the serial that the label will be learned under."""
        if len(self._waiting) >= _MOST_WAITING:
            self.caught_up()
        self._waiting.append((parts, label, weight))
        return self._learner.serial + len(self._waiting)

    def caught_up(self) -> Learner:
        if self._waiting and not self._learn_singly():
            self._apply([], 0)
        return self._learner

    def apply(self, operations: Operations, top: int | None = None) -> Decisions:
        if self._shortcut:
            self._shortcut.unbind()
        decisions = self._learner.apply(operations, top=top)
        for warning in decisions.notices:
            log.warning("%s", warning)
        return decisions

    def ask_one(self, parts: Parts) -> Floats | None:
        """Return each column's probability, or None if this question must go to `ask`."""
        return self._shortcut.predict(parts) if self._shortcut and self._learn_singly() else None

    def ask(self, documents: Sequence[Parts], top: int) -> tuple[Decisions, range]:
        """Return the decisions, and the rows that answer the documents."""
        first = 0 if self._asks_apart else len(self._waiting)
        if first:
            return self._apply(documents, top), range(first, first + len(documents))
        return self.caught_up().peek(pack(documents), top=top), range(len(documents))

    def _apply(self, asked: Sequence[Parts], top: int) -> Decisions:
        documents, labels, weights = zip(*self._waiting, *((parts, "", 1.0) for parts in asked), strict=True)
        operations = direct_operations(self._learner, pack(documents), Strings.of(labels), weights)
        self._waiting = []
        return self.apply(operations, top)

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
