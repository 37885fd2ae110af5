"""The stages in order, from events to lines of output. No I/O of its own, and no clock."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import PREDICT, REPEAT, TEXT, TITLE, UNLEARN, Events, Ints, Snapshot, Strings
from stream_cls.decide.decisions import Decisions
from stream_cls.engine.admission import Admission
from stream_cls.engine.answered import count_answered
from stream_cls.engine.confirming import confirm
from stream_cls.engine.featurising import ByModel
from stream_cls.engine.learner import Learner
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.engine.reviews import encode_reviews, further_fields
from stream_cls.events import DeadLetter, Reason
from stream_cls.join import DocumentStore, Join
from stream_cls.join.plan import Plan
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
    plan: Plan  # This and the next are for observers, and last until the next batch.
    decisions: Decisions


class Engine:
    def __init__(self, settings: Settings, store: DocumentStore, stored: Snapshot | None = None) -> None:
        self.settings = settings
        self.learner = Learner(settings, stored and stored["learner"])
        self.join = Join(settings, store)
        if stored:
            self.join.restore(stored["join"])
        self._admission = Admission(settings.model, self.learner.version, stored and stored.get("admission"))
        self._writer = PredictionWriter(settings)
        self._answered: int = stored.get("answered", 0) if stored else 0  # Documents since the last label.

    def process(self, events: Events, ready: ByModel | None = None) -> Outcome:
        """`ready` has the features of the events' documents, if a `Lookahead` has made them."""
        refusals = self._admission.refusals(events, self.learner.classes)
        if refusals:
            admitted = np.delete(np.arange(len(events.kinds)), list(refusals))
            plan = self.join.plan(events.take(admitted))
            plan.events = admitted[plan.events]
        else:
            plan = self.join.plan(events)
        self._answered = count_answered(plan.operations, self._answered)
        actions = plan.operations.actions
        if len(actions) != len(events.kinds) or (actions & (PREDICT | UNLEARN | REPEAT) != PREDICT).any():
            ready = None  # Some operation is about a remembered document.
        decisions = self.learner.apply(plan.operations, ready=ready)
        confirm(self.learner, self.join.remember(plan, decisions.answers))
        self._admission.settle(self.learner.classes)
        refusals |= {int(plan.events[i]): label for i, label in decisions.refused}
        refused = [self._too_many_classes(events, i, label) for i, label in refusals.items()]
        return self._outcome(events, plan, decisions, refused)

    def snapshot(self) -> Snapshot:
        return {
            "learner": self.learner.snapshot(),
            "join": self.join.snapshot(),
            "admission": self._admission.snapshot(),
            "answered": self._answered,
        }

    def _outcome(
        self, events: Events, plan: Plan, decisions: Decisions, refused: list[DeadLetter]
    ) -> Outcome:
        rows = np.flatnonzero(decisions.actions & PREDICT)
        answered = plan.events[rows]
        return Outcome(
            self._writer.lines(decisions, rows, events.ids.take(answered)),
            events.records[answered],
            encode_reviews(self.settings, decisions, plan.operations.documents, events.ids, plan.events),
            plan.dead_letters + refused,
            decisions.learned,
            decisions.notices,
            plan,
            decisions,
        )

    def _too_many_classes(self, events: Events, i: int, label: str) -> DeadLetter:
        multi_label, packed = self.settings.model.multi_label, events.labels.text(i)
        labels = unpack_labels(packed, multi_label=multi_label) if packed else [label]
        by_role: dict[str, Any] = {
            "id": events.ids.text(i),
            "title": events.documents.part(i, TITLE),
            "text": events.documents.part(i, TEXT),
            **({"labels": labels} if multi_label else {"label": labels[0]}),
        }
        given = (by_role, further_fields(self.settings, events.documents, i))
        event = self.settings.input.event_of(*({k: v for k, v in each.items() if v} for each in given))
        return DeadLetter(
            Reason.TOO_MANY_CLASSES,
            f"{label!r} would be a class past model.max_classes ({self.settings.model.max_classes})",
            f"{events.source}:{events.places[i]}",
            msgspec.json.encode(event).decode(),
        )
