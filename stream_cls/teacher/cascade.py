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

from stream_cls.batch import Events, Operations, Records, Snapshot, Strings
from stream_cls.engine import Learner
from stream_cls.engine.removed import IntSet
from stream_cls.errors import StateError
from stream_cls.examples_log.blocks import ExampleLog
from stream_cls.settings.teacher import TeacherSettings
from stream_cls.spans import hashes
from stream_cls.teacher.budget import Budget
from stream_cls.teacher.calls import Call, Caller
from stream_cls.teacher.counts import TeacherCounts
from stream_cls.teacher.demonstrations import Demonstrations, shown_for
from stream_cls.teacher.doubt import Doubts, doubts_about
from stream_cls.teacher.labelled import LabelledTexts, StatesOf, WaitingLabels
from stream_cls.teacher.prompt import Prompt, classes_of, present_name, setup_key
from stream_cls.teacher.replies import Reply, ReplyStore, record_key, secure_hash, text_of, unlabelled_in
from stream_cls.wall_clock import now_ms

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
    setup: int  # Its key.
    share: float
    room: int
    waiting: WaitingLabels
    chosen: dict[int, _Chosen] = field(default_factory=dict)  # By prompt.
    repeats: list[Reply] = field(default_factory=list)  # Each has the prompt whose reply it will get.
    stored: int = 0  # Calls that were made before. They count, so that the rounds fall as they did then.
    labels: int = 0  # That it has passed, and the model has yet to learn.
    labelled: set[str] = field(default_factory=set)  # Their texts.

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
        store: ReplyStore,
        lock: AbstractContextManager[object],
        waiting: Callable[[], None],
        stored: Snapshot | None = None,
    ) -> None:
        self.counts, self.budget = TeacherCounts(), Budget(stored)
        self._settings, self._store, self._lock = settings, store, lock
        self.caller = Caller(settings, store, self.counts, waiting)
        self._demonstrations, self._labelled, self._has_warned = Demonstrations(), LabelledTexts(), False
        self._erasing = IntSet()  # The input asks for these erasures, which the learner may not know yet.

    def read(self, learner: Learner, examples: ExampleLog) -> None:
        """Observe the labels from before this start."""
        self._demonstrations, self._labelled = Demonstrations(), LabelledTexts()
        try:
            for _, written, block in examples.read():
                self.observe(learner, block.operations(()), block.ids, written)
        except StateError as error:
            log.warning("the teacher is shown only some of the earlier examples: %s", error)

    def observe(self, learner: Learner, operations: Operations, ids: Strings, time: int = 0) -> None:
        """Take operations that the learner has been given, each with its document's id."""
        if self._settings.examples:
            self._demonstrations.observe(learner, operations, ids, time or now_ms())
        self._labelled.observe(learner, operations)

    def consult(
        self, learner: Learner, runs: Sequence[Records], decode: Decode, states_of: StatesOf
    ) -> tuple[list[Records], list[Records]]:
        """Do one round. Return the records that it covers, and those that are left."""
        own, covered, left = self._begin(learner, states_of), list(runs), list[Records]()
        for number, start, records in _pieces(runs, learner.settings.encodes):
            if (events := decode(records)) and (end := self._choose(own, events)) is not None:
                head, tail = (
                    runs[number].take(part) for part in (slice(start + end), slice(start + end, None))
                )
                covered, left = [*runs[:number], head], [tail, *runs[number + 1 :]]
                break
        self._demonstrations.prune(learner, self._erasing, now_ms())
        self._ask(own)
        return [each for each in covered if len(each.places)], [each for each in left if len(each.places)]

    def _begin(self, learner: Learner, states_of: StatesOf) -> _Round:
        classes, settings, room = classes_of(learner), learner.settings, self.caller.room()
        if len(classes) < (1 if settings.model.multi_label else 2):
            self.counts.paused, room = _NO_CLASSES, 0
        prompt = Prompt(self._settings, settings, classes)
        setup, share = setup_key(self._settings, learner), self.caller.share()
        return _Round(learner, prompt, len(classes), setup, share, room, WaitingLabels(states_of))

    def _choose(self, own: _Round, events: Events) -> int | None:
        """Return the number of the first record that is past the round, if it ends among these events."""
        learner, rows = own.learner, unlabelled_in(events)
        keys = hashes(*events.ids) * (events.ids.ends > events.ids.starts)
        if events.erasures is not None:
            self._erasing.add(keys[events.erasures])
        erased = learner.removed.erased.has(keys) | self._erasing.has(keys)
        rows = [i for i in rows if not erased[i]]
        has_label = events.labels.ends > events.labels.starts
        labelled = np.flatnonzero(has_label | own.waiting.met_by(events, keys))
        own.labelled.update(text_of(events.documents, i) for i in labelled.tolist())
        labels = own.labels + np.cumsum(has_label)
        own.labels = int(labels.max(initial=own.labels))
        if not rows:
            return None
        with self._lock:
            doubts = doubts_about(learner, events.documents.take(np.array(rows)), own.classes)
        for n, i in enumerate(rows):
            if labels[i] > _STALE * learner.serial:
                return int(events.records[i])
            text = text_of(events.documents, i)
            record, prompt = record_key(events, i, text), secure_hash(f"{own.setup}\0{text}")
            blank = Reply(record, prompt, keys.item(i), None, is_label=not learner.frozen)
            self._consider(own, blank, text, doubts, n)
            if 0 < own.room == len(own.chosen) + own.stored:
                return int(events.records[i]) + 1
        return None

    def _consider(self, own: _Round, blank: Reply, text: str, doubts: Doubts, n: int) -> None:
        budget, cache, settings = self.budget, self._store.cache, self._settings
        self.counts.documents += 1
        budget.earn(own.share)
        if doubts.forced[n] or not text.strip() or len(text) > settings.max_characters:
            return
        wanted = budget.wants(doubts.margins[n], own.share)
        wanted &= not settings.below_confidence or doubts.confidences[n] < settings.below_confidence
        if stored := cache.for_record(blank.record):  # It was read before, and not committed.
            budget.credit -= bool(stored.prompt)
            own.stored += bool(stored.prompt)
            self.counts.reused += stored.labels is not None
        elif text in own.labelled or self._labelled.has(own.learner, secure_hash(text)):
            return
        elif (earlier := cache.for_prompt(blank.prompt)) and earlier.labels is None:
            return  # It would be refused again.
        elif earlier and (labels := own.labels_of(earlier)) is not None:
            if wanted or set(labels) != doubts.answer(n) or _is_label(blank, earlier):
                own.repeats.append(blank)
        elif blank.prompt in own.chosen:
            own.repeats.append(blank)
        elif wanted and budget.credit >= 1 and own.room:
            budget.credit -= 1
            own.chosen[blank.prompt] = _Chosen(blank, text, doubts.answer(n), doubts.ranking(n))
        elif self.counts.paused == _NO_CLASSES and not self._has_warned:
            log.warning("%s; name them in encoder.descriptions or model.allowed_labels", _NO_CLASSES)
            self._has_warned = True

    def _ask(self, own: _Round) -> None:
        if own.chosen:
            by_class, calls = self._demonstrations.by_class(own.learner, own.prompt), []
            for blank, text, answer, ranking in own.chosen.values():
                examples = shown_for(ranking, by_class, self._settings.examples)
                calls.append(Call(blank, own.prompt.request(text, examples), answer))
            asked = self.caller.ask(calls, own.prompt.labels_in)
            self.budget.credit += len(calls) - asked
        repeats, learned = list[Reply](), dict[int, Reply]()
        for blank in own.repeats:
            earlier = learned.get(blank.prompt) or self._store.cache.for_prompt(blank.prompt)
            if earlier and (labels := own.labels_of(earlier)) is not None:
                repeats.append(Reply(blank.record, 0, blank.id, labels, _is_label(blank, earlier)))
                if blank.is_label and not earlier.is_label:
                    learned[blank.prompt] = Reply(0, blank.prompt, blank.id, labels)
        if repeats:
            self._store.record([*repeats, *learned.values()])
            self.counts.reused += len(repeats)


def _is_label(blank: Reply, earlier: Reply) -> bool:
    """Whether a repeat is learned.

    The first may not have been, as in a frozen model. Under the same id, an edit may have taken it back.
    """
    return blank.is_label and (not earlier.is_label or 0 != blank.id == earlier.id)


def _pieces(runs: Sequence[Records], encodes: bool) -> Iterator[tuple[int, int, Records]]:
    """Yield each piece with its run's number and its start. They grow, since a round may end at any time."""
    size, most = _FEWEST, _MOST_ENCODED if encodes else _MOST
    for number, records in enumerate(runs):
        start = 0
        while start < len(records.places):
            yield number, start, records.take(slice(start, start + size))
            start, size = start + size, min(2 * size, most)
