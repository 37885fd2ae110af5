"""The stages in order, from events to lines of output. No I/O of its own, and no clock."""

from dataclasses import dataclass

import numpy as np

from stream_cls.batch import PREDICT, Events, Ints, Snapshot, Strings
from stream_cls.decide.decisions import Decisions
from stream_cls.engine.answered import count_answered
from stream_cls.engine.featurising import ByModel
from stream_cls.engine.learner import Learner
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.engine.refusals import too_many_classes
from stream_cls.engine.reviews import encode_reviews
from stream_cls.events import DeadLetter
from stream_cls.join import DocumentStore, Join
from stream_cls.join.plan import Plan
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import describe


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
        changed(Settings(), describe(settings))  # Built in Python, they may hold values that no state could.
        self.settings = settings
        self.learner = Learner(settings, stored and stored["learner"])
        self.join = Join(settings, store)
        if stored:
            self.join.restore(stored["join"])
        self._writer = PredictionWriter(settings)
        self._answered: int = stored.get("answered", 0) if stored else 0  # Documents since the last label.

    def process(self, events: Events, ready: ByModel | None = None, *, published: bool = True) -> Outcome:
        """`ready` has the features of the events' documents, if a `Lookahead` has made them.

        History is not `published`: nobody saw its answers, so they say nothing of how its labels were chosen.
        """
        plan = self.join.plan(events)
        if published:
            self._answered = count_answered(plan.operations, self._answered)
        actions = plan.operations.actions
        if len(actions) != len(events.kinds) or not (actions & PREDICT).all():
            ready = None  # Some operation is about a remembered document.
        decisions = self.learner.apply(plan.operations, ready=ready, published=published)
        self.learner.confirm(self.join.remember(plan, decisions.answers))
        refused = []
        for i, detail in decisions.refused:
            e = plan.events[i]
            id_, place = events.ids.text(e), f"{events.source}:{events.places[e]}"
            refused.append(too_many_classes(self.settings, plan.operations, i, detail, id_, place))
        return self._outcome(events, plan, decisions, refused)

    def snapshot(self) -> Snapshot:
        return {
            "learner": self.learner.snapshot(),
            "join": self.join.snapshot(),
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
