"""The most recent labels, each beside what was served for its document."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_cls.batch import ABSTAINED, LEARN, UNLEARN, UNSERVED, Answers, Bytes, Floats, Ints, Snapshot
from stream_cls.compiled import bound, inlined, kernel

_NEXT, _LABELS, _RIGHT = range(3)


class Entries(NamedTuple):
    serials: Ints  # 0 marks an empty place.
    truths: Ints  # Class ids, padded with 0 like those served.
    served: Ints
    confidences: Floats
    flags: Bytes
    losses: Floats
    hits: Ints  # One bit for each model: it was right just before it learned the label.

    def only_served(self) -> "Entries":
        served = self.flags & UNSERVED == 0
        return Entries._make(column[served] for column in self)


class ScoredLabels(NamedTuple):
    """What some operations taught, and how the models did on each."""

    actions: Bytes
    serials: Ints
    previous_serials: Ints
    truths: Ints
    served: Ints  # Indices of answers, or -1.
    losses: Floats
    hits: Ints


class Window:
    """A ring. A correction replaces its label's entry and a retraction removes it, so each counts once."""

    def __init__(
        self, size: int, width: int, *, needs_flags: int = 0, stored: Snapshot | None = None
    ) -> None:
        self._needs_flags = needs_flags
        self._ring = Entries(
            np.zeros(size, np.int64),
            np.zeros((size, width), np.int64),
            np.zeros((size, width), np.int64),
            np.zeros(size, np.float32),
            np.zeros(size, np.uint8),
            np.zeros(size, np.float32),
            np.zeros(size, np.int64),
        )
        self._counts: Ints = np.zeros(3, np.int64)
        if stored:
            for name, column in self._ring._asdict().items():
                newest = stored[name][-size:]
                column[size - len(newest) :] = newest
            self._counts[_LABELS:] = stored["labels"], stored["right"]

    @property
    def totals(self) -> tuple[int, int]:
        """How many served answers were ever scored, and how many of them were right."""
        return int(self._counts[_LABELS]), int(self._counts[_RIGHT])

    def record(self, scored: ScoredLabels, answers: Answers) -> None:
        _record(self._ring, self._counts, self._needs_flags, scored, answers)

    def bind(self, scored: ScoredLabels, answers: Answers) -> Callable[[], None]:
        """Return a quick call that records whatever these arrays hold by then."""
        arguments = self._ring, self._counts, self._needs_flags, scored, answers
        return partial(bound(_record, arguments), ())

    def entries(self) -> Entries:
        return Entries._make(column[self._ring.serials > 0] for column in self._ring)

    def replace_class(self, old: int, new: int) -> None:
        for ids in (self._ring.truths, self._ring.served):
            replace_class(ids, old, new)

    def snapshot(self) -> Snapshot:
        oldest_first = {k: np.roll(v, -self._counts[_NEXT], axis=0) for k, v in self._ring._asdict().items()}
        return {**oldest_first, "labels": self.totals[0], "right": self.totals[1]}


def replace_class(ids: Ints, old: int, new: int) -> None:
    """A row that has both classes keeps one."""
    ids[(ids == old) & (ids == new).any(axis=1, keepdims=True)] = 0
    ids[ids == old] = new


@inlined
def _is_right(ring: Entries, at: int) -> bool:
    excess = 0
    for truth in ring.truths[at]:
        excess += truth != 0
    for said in ring.served[at]:
        if said != 0:
            found = False
            for truth in ring.truths[at]:
                found |= truth == said
            if not found:
                return False
            excess -= 1
    return excess == 0 and not ring.flags[at] & ABSTAINED


@inlined
def _count(ring: Entries, at: int, counts: Ints, sign: int) -> None:
    if not ring.flags[at] & UNSERVED:
        counts[_LABELS] += sign
        counts[_RIGHT] += sign * _is_right(ring, at)


@kernel
def _record(ring: Entries, counts: Ints, needs_flags: int, scored: ScoredLabels, answers: Answers) -> None:
    for i in range(len(scored.actions)):
        action, j, at = scored.actions[i], scored.served[i], -1
        if action & UNLEARN:
            for place in range(len(ring.serials)):
                if ring.serials[place] == scored.previous_serials[i]:
                    at = place
            if at >= 0:
                _count(ring, at, counts, -1)
                ring.serials[at] = 0
        elif action & LEARN and j >= 0 and (answers.flags[j] & needs_flags) == needs_flags:
            at = counts[_NEXT]
            counts[_NEXT] = at + 1 if at + 1 < len(ring.serials) else 0
            ring.confidences[at], ring.flags[at] = answers.confidences[j], answers.flags[j]
            for k in range(ring.served.shape[1]):
                ring.served[at, k] = answers.classes[j, k] if k < answers.classes.shape[1] else 0
        if action & LEARN and at >= 0:
            ring.serials[at], ring.losses[at] = scored.serials[i], scored.losses[i]
            ring.hits[at] = scored.hits[i]
            for k in range(ring.truths.shape[1]):
                ring.truths[at, k] = scored.truths[i, k] if k < scored.truths.shape[1] else 0
            _count(ring, at, counts, 1)
