"""Feeds plain events to a join, with a stand-in for the model, and gives plain operations back."""

import itertools
from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    DOCUMENT,
    LABEL,
    LEARN,
    PREDICT,
    REPEAT,
    RETRACTION,
    UNLEARN,
    Answers,
    Documents,
    Events,
    Strings,
)
from stream_cls.join import Join, MemoryStore
from stream_cls.join.records import FIRST
from stream_cls.settings import Settings, changed


class Event(NamedTuple):
    id: str = ""
    text: str | None = None
    label: str = ""  # With neither text nor label, the event is a retraction.
    weight: float = 0.0
    time: int = 0
    source: str = "in"
    title: str = ""
    fields: tuple[str, ...] = ()


class Operation(NamedTuple):
    event: int
    predicts: bool
    parts: tuple[str, ...]
    learn: tuple[str, float, int] | None  # Label, weight, serial.
    unlearn: tuple[str, float, int] | None
    served: int  # The event whose prediction is scored.
    repeat: bool = False  # The label to unlearn is the one to learn, if the model has discarded it.


def answers_to(numbers, width):
    """Return answers from which the number of the predicted event can be told."""
    classes = numbers[:, None] + np.arange(width)
    return Answers(classes, (numbers / 8).astype(np.float32), (numbers % FIRST).astype(np.uint8))


def pack(events, first_place=0):
    kinds = [DOCUMENT if e.text is not None else LABEL if e.label else RETRACTION for e in events]
    return Events(
        source=events[0].source,
        records=np.arange(len(events)),
        places=np.arange(len(events)) + first_place,
        kinds=np.array(kinds, np.uint8),
        ids=Strings.of([e.id for e in events]),
        documents=Documents.of(*zip(*((e.title, e.text, *e.fields) for e in events), strict=True)),
        labels=Strings.of([e.label for e in events]),
        weights=np.array([e.weight for e in events], np.float32),
        times=np.array([e.time for e in events], np.int64),
    )


class Driver:
    """Numbers events from 0. An event's number is also its place."""

    def __init__(self, changes=None, store=None):
        self.settings = changed(Settings(), changes or {})
        self.join = Join(self.settings, store or MemoryStore())
        self.fed = 0
        self.letters = []

    def feed(self, *events):
        """Feed one batch for each run of events from the same source."""
        runs = itertools.groupby(events, lambda event: event.source)
        return [operation for _, run in runs for operation in self._feed_batch(list(run))]

    def _feed_batch(self, events):
        plan, width = self.join.plan(pack(events, self.fed)), self.settings.answer_width
        ops, numbers = plan.operations, plan.events + self.fed
        answers = answers_to(np.where(ops.actions & PREDICT, numbers, -1), width)
        pool = answers.followed_by(ops.recalled)
        served = pool.classes[ops.served, 0]
        for column, expected in zip(pool, answers_to(served, width), strict=True):
            assert np.array_equal(column[ops.served], expected)
        self.join.remember(plan, answers)
        self.fed += len(events)
        self.letters += plan.dead_letters
        return [
            Operation(
                event=int(numbers[j]),
                predicts=bool(actions & PREDICT),
                parts=tuple(ops.documents.part(j, p) for p in range(ops.documents.starts.shape[1])),
                learn=(ops.labels.text(j), float(ops.weights[j]), int(ops.serials[j]))
                if actions & (LEARN | REPEAT)
                else None,
                unlearn=(
                    ops.previous_labels.text(j),
                    float(ops.previous_weights[j]),
                    int(ops.previous_serials[j]),
                )
                if actions & (UNLEARN | REPEAT)
                else None,
                served=int(served[j]),
                repeat=bool(actions & REPEAT),
            )
            for j, actions in enumerate(ops.actions)
        ]
