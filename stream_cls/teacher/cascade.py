"""The stage before the engine. It takes the stream in rounds, each with as many calls as are made at a time:

1. Predict, changing nothing, and choose documents until the round is full.
2. Ask about those, and store the replies.

The engine then takes the same records, with what `recall.py` finds stored for them.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_cls.batch import LEARN, REPEAT, TAUGHT, Events, Operations, Records, Snapshot, Strings
from stream_cls.engine import Learner
from stream_cls.engine.removed import IntSet
from stream_cls.errors import StateError
from stream_cls.examples_log.blocks import ExampleLog
from stream_cls.examples_log.standing import took_effect
from stream_cls.settings.teacher import TeacherSettings
from stream_cls.spans import hashes
from stream_cls.teacher.budget import Budget
from stream_cls.teacher.calls import Caller, Question, now_ms
from stream_cls.teacher.counts import TeacherCounts
from stream_cls.teacher.doubt import Doubts, doubts_about
from stream_cls.teacher.examples import Examples, shown_for
from stream_cls.teacher.ledger import Reply, Store, key_of, record_key, text_of, unlabelled_in
from stream_cls.teacher.prompt import Prompt, classes_of, present_name, question_key

log = logging.getLogger(__name__)

_FEWEST, _MOST, _MOST_ENCODED = 16, 1024, 32  # Records that are predicted at once.
_STALE = 0.1  # A round ends once it has passed this many labels for each that the model has.
_NO_CLASSES = "the teacher has no classes to choose from"

Decode = Callable[[Records], Events | None]
"""It gives None for records that get no prediction."""


class _Chosen(NamedTuple):
    blank: Reply
    text: str
    answer: set[str]
    ranking: list[str]


@dataclass
class _Round:
    learner: Learner
    prompt: Prompt
    classes: int
    salt: int
    share: float
    room: int
    chosen: dict[int, _Chosen] = field(default_factory=dict)  # By question.
    repeats: list[Reply] = field(default_factory=list)  # Each has the question whose reply it will get.
    stored: int = 0  # Calls that were made before. They count, so that the rounds fall as they did then.
    labels: int = 0  # That it has passed, and the model has yet to learn.

    def labels_of(self, reply: Reply | None) -> tuple[str, ...] | None:
        """Return an earlier reply under the present names of its classes, or None if one has gone."""
        if not reply or reply.labels is None:
            return None
        return self.prompt.known([present_name(self.learner, label) for label in reply.labels])


class Cascade:
    """It reads the learner only while it holds the lock, and never waits with that in hand."""

    def __init__(
        self,
        settings: TeacherSettings,
        store: Store,
        lock: AbstractContextManager[object],
        waiting: Callable[[], None],
        stored: Snapshot | None = None,
    ) -> None:
        self.counts, self.budget = TeacherCounts(), Budget(stored)
        self._settings, self._store, self._lock = settings, store, lock
        self.caller = Caller(settings, store, self.counts, waiting)
        self._examples, self._has_warned = Examples(), False
        self._erasing = IntSet()  # The input asks for these erasures, which the learner may not know yet.

    def read(self, learner: Learner, examples: ExampleLog) -> None:
        """Observe the labels from before this start."""
        self._examples = Examples()
        try:
            for _, written, block in examples.read() if self._settings.examples or self._store.ledger else ():
                self.observe(learner, block.operations(()), block.ids, written)
        except StateError as error:
            log.warning("the teacher is shown only some of the earlier examples: %s", error)

    def observe(self, learner: Learner, operations: Operations, ids: Strings, time: int = 0) -> None:
        """Take operations that the learner has been given, each with its document's id."""
        if self._settings.examples:
            self._examples.observe(learner, operations, ids, time or now_ms())
        actions = operations.actions
        rows = np.flatnonzero((actions & (LEARN | REPEAT) > 0) & (actions & TAUGHT == 0))
        if len(rows) and self._store.ledger:
            salt, rows = question_key(learner.settings), rows[took_effect(learner, operations.serials[rows])]
            self._store.ledger.overrule(
                _question(salt, text_of(operations.documents, i)) for i in rows.tolist()
            )

    def consult(
        self, learner: Learner, runs: Sequence[Records], decode: Decode
    ) -> tuple[list[Records], list[Records]]:
        """Do one round. Return the records that it covers, and those that are left."""
        own, covered, left = self._begin(learner), list(runs), list[Records]()
        for number, start, records in _pieces(runs, learner.settings.encodes):
            if (events := decode(records)) and (end := self._choose(own, events)) is not None:
                head, tail = (
                    runs[number].take(part) for part in (slice(start + end), slice(start + end, None))
                )
                covered, left = [*runs[:number], head], [tail, *runs[number + 1 :]]
                break
        self._examples.prune(learner, self._erasing, now_ms())
        self._ask(own)
        return [each for each in covered if len(each.places)], [each for each in left if len(each.places)]

    def _begin(self, learner: Learner) -> _Round:
        classes, settings, room = classes_of(learner), learner.settings, self.caller.room()
        if len(classes) < (1 if settings.model.multi_label else 2):
            self.counts.paused, room = _NO_CLASSES, 0
        prompt = Prompt(settings, classes)
        return _Round(learner, prompt, len(classes), question_key(settings), self.caller.share(), room)

    def _choose(self, own: _Round, events: Events) -> int | None:
        """Return the number of the first record that is past the round, if it ends among these events."""
        learner, rows = own.learner, unlabelled_in(events)
        keys = hashes(*events.ids) * (events.ids.ends > events.ids.starts)
        if events.erasures is not None:
            self._erasing.add(keys[events.erasures])
        erased = learner.removed.erased.has(keys) | self._erasing.has(keys)
        rows = [i for i in rows if not erased[i]]
        labels = own.labels + np.cumsum(events.labels.ends > events.labels.starts)
        own.labels = int(labels.max(initial=own.labels))
        if not rows:
            return None
        with self._lock:
            doubts = doubts_about(learner, events.documents.take(np.array(rows)), own.classes)
        for n, i in enumerate(rows):
            if labels[i] > _STALE * learner.serial:
                return int(events.records[i])
            text = text_of(events.documents, i)
            blank = Reply(record_key(events, i, text), _question(own.salt, text), keys.item(i), None)
            self._consider(own, blank, text, doubts, n)
            if 0 < own.room == len(own.chosen) + own.stored:
                return int(events.records[i]) + 1
        return None

    def _consider(self, own: _Round, blank: Reply, text: str, doubts: Doubts, n: int) -> None:
        budget, ledger, settings = self.budget, self._store.ledger, self._settings
        self.counts.documents += 1
        budget.earn(own.share)
        if doubts.forced[n] or not text.strip() or len(text) > settings.max_characters:
            return
        wanted = budget.wants(doubts.margins[n], own.share)
        wanted &= not settings.below_confidence or doubts.confidences[n] < settings.below_confidence
        if stored := ledger.for_record(blank.record):  # It was read before, and not committed.
            budget.credit -= bool(stored.question)
            own.stored += bool(stored.question)
            self.counts.reused += stored.labels is not None
        elif (earlier := ledger.for_question(blank.question)) and earlier.overruled:
            return
        elif (labels := own.labels_of(earlier)) is not None:
            if wanted or set(labels) != doubts.answer(n):
                own.repeats.append(blank)
        elif blank.question in own.chosen:
            own.repeats.append(blank)
        elif wanted and budget.credit >= 1 and own.room:
            budget.credit -= 1
            own.chosen[blank.question] = _Chosen(blank, text, doubts.answer(n), doubts.ranking(n))
        elif self.counts.paused == _NO_CLASSES and not self._has_warned:
            log.warning("%s; name them in encoder.descriptions or model.allowed_labels", _NO_CLASSES)
            self._has_warned = True

    def _ask(self, own: _Round) -> None:
        if own.chosen:
            by_class, questions = self._examples.by_class(own.learner, own.prompt), []
            for blank, text, answer, ranking in own.chosen.values():
                examples = shown_for(ranking, by_class, self._settings.examples)
                questions.append(Question(blank, own.prompt.request(text, examples), answer))
            asked = self.caller.ask(questions, own.prompt.labels_in)
            self.budget.credit += len(questions) - asked
        repeats = []
        for blank in own.repeats:
            if (labels := own.labels_of(self._store.ledger.for_question(blank.question))) is not None:
                repeats.append(Reply(blank.record, 0, blank.id, labels))
        if repeats:
            self._store.record(repeats)
            self.counts.reused += len(repeats)


def _question(salt: int, text: str) -> int:
    return key_of(f"{salt}\0{text}")


def _pieces(runs: Sequence[Records], encodes: bool) -> Iterator[tuple[int, int, Records]]:
    """Yield each piece with its run's number and its start. They grow, since a round may end at any time."""
    size, most = _FEWEST, _MOST_ENCODED if encodes else _MOST
    for number, records in enumerate(runs):
        start = 0
        while start < len(records.places):
            yield number, start, records.take(slice(start, start + size))
            start, size = start + size, min(2 * size, most)
