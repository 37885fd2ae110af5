"""What a batch gives out: predictions, reviews and dead letters."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import (
    AUDITED,
    DOUBTED,
    FIRST_FIELD,
    PREDICT,
    TEXT,
    TITLE,
    Documents,
    Events,
    Ints,
    Operations,
    Strings,
)
from stream_cls.decide.decider import Decisions
from stream_cls.engine.classes import Classes
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.events import DeadLetter, Reason, dead_letter_for
from stream_cls.join import Plan
from stream_cls.labels import unpack_labels
from stream_cls.settings import Settings


@dataclass(slots=True)
class Outcome:
    predictions: Strings
    records: Ints  # The record that each prediction answers.
    reviews: Strings
    dead_letters: list[DeadLetter]
    learned: int
    notices: list[str]  # Lines for the log.
    plan: Plan  # This and the rest are for observers, and last until the next batch.
    decisions: Decisions
    classes: Classes


class Output:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.predictions = settings, PredictionWriter(settings)
        self._for_labels = functools.cache(lambda source: settings.for_labels([source]))

    def of(self, events: Events, plan: Plan, decisions: Decisions, classes: Classes) -> Outcome:
        refused = []
        for i, detail in decisions.refused:
            event = plan.events[i]
            id_, place = events.ids.text(event), f"{events.source}:{events.places[event]}"
            refused.append(too_many_classes(self.settings, plan.operations, i, detail, id_, place))
        rows = np.flatnonzero(decisions.actions & PREDICT)
        answered = plan.events[rows]
        return Outcome(
            self.predictions.lines(
                decisions, rows, events.ids.take(answered), events.kept and events.kept.take(answered)
            ),
            events.records[answered],
            encode_reviews(
                self._for_labels(events.source), decisions, plan.operations.documents, events.ids, plan.events
            ),
            plan.dead_letters + refused,
            decisions.learned,
            decisions.notices,
            plan,
            decisions,
            classes,
        )


def further_fields(settings: Settings, documents: Documents, i: int) -> dict[str, str]:
    return {name: documents.part(i, FIRST_FIELD + p) for p, name in enumerate(settings.event_fields)}


def encode_reviews(
    settings: Settings, decisions: Decisions, documents: Documents, ids: Strings, events: Ints
) -> Strings:
    """Add a label to a review, and it is an event. `events` gives each operation's place in `ids`."""
    flags, lines = decisions.answers.flags, []
    for i in np.flatnonzero(flags & (DOUBTED | AUDITED)).tolist() if settings.review.share else ():
        review = settings.input.event_of(
            {"id": ids.text(events[i]) or None}
            | ({"title": title} if (title := documents.part(i, TITLE)) else {})
            | {"text": documents.part(i, TEXT)},
            further_fields(settings, documents, i),
        )
        key = "review"
        while key in review:  # The user's own field has that name.
            key = f"_{key}"
        review[key] = {
            "reason": "random" if flags[i] & AUDITED else "uncertain",
            "probabilities": {label: round(p, 6) for label, p in decisions.probabilities(i).items()},
            "model_version": int(decisions.versions[i]),
        }
        lines.append(msgspec.json.encode(review) + b"\n")
    lengths = np.array([len(line) for line in lines], np.int64)
    ends = np.cumsum(lengths)
    return Strings(np.frombuffer(bytearray().join(lines), np.uint8), ends - lengths, ends - 1)


def too_many_classes(
    settings: Settings, operations: Operations, i: int, detail: str, id_: str, place: str
) -> DeadLetter:
    """The payload is the document of operation i with all its labels, fit to be sent again."""
    documents, multi_label = operations.documents, settings.model.multi_label
    labels = unpack_labels(operations.labels.text(i), multi_label=multi_label)
    by_role: dict[str, Any] = {
        "id": id_,
        "title": documents.part(i, TITLE),
        "text": documents.part(i, TEXT),
        **({"labels": labels} if multi_label else {"label": labels[0]}),
    }
    given = (by_role, further_fields(settings, documents, i))
    mapping = settings.for_input(place.rpartition(":")[0]).input
    event = mapping.event_of(*({k: v for k, v in each.items() if v} for each in given))
    return dead_letter_for(Reason.TOO_MANY_CLASSES, detail, place, msgspec.json.encode(event))
