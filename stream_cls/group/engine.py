"""The engine in steps: predict where an event is read, join in its id's lane, and send the lessons."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    AUDITED,
    DOCUMENT,
    DOUBTED,
    LABEL_ACTIONS,
    LEARN,
    PREDICT,
    Answers,
    DueAnswers,
    Events,
)
from stream_cls.engine import Engine, Learner, Outcome
from stream_cls.engine.answered import count_answered
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.group.answered import Answered
from stream_cls.group.entries import Example
from stream_cls.group.examples import examples_of, send_examples
from stream_cls.group.lanes import Lanes
from stream_cls.join import MemoryStore, Plan
from stream_cls.join.plan import plan_in_place
from stream_cls.settings import Settings


class Matched(NamedTuple):
    lane: int
    events: Events
    plan: Plan
    served: Answers  # For each operation.


class GroupEngine(Engine):
    """Its learner is blank until it is given the group's, and in place of one join it has the lanes."""

    join: Lanes  # type: ignore[assignment]

    def __init__(self, settings: Settings, lanes: Lanes) -> None:
        super().__init__(settings, MemoryStore())
        self.join = lanes

    def adopt(self, learner: Learner, settings: Settings) -> None:
        self.learner, self.settings, self._writer = learner, settings, PredictionWriter(settings)

    def answer(self, events: Events) -> Outcome:
        """Predict the documents. The outcome has one operation for each event."""
        size, is_document = len(events.kinds), events.kinds == DOCUMENT
        actions = np.where(events.labels.ends > events.labels.starts, PREDICT | LEARN, PREDICT) * is_document
        blanks = np.ones(size, np.float32), np.zeros(size, np.int64)
        plan = plan_in_place(events, actions.astype(np.uint8), *blanks)
        decisions = self.learner.serve(plan.operations)
        decisions.actions = plan.operations.actions = plan.operations.actions & np.uint8(PREDICT)
        return self._outcome(events, plan, decisions, [])

    def match(self, answered: Answered, lane: int) -> Matched:
        """Join events that were answered. The lane can take no more until `teach` is given the result."""
        own, (events, sources, served) = self.join.owned[lane], answered.unpack()
        own.stale = True
        plan = own.join.plan(events, sources)
        own.answered = count_answered(plan.operations, own.answered)
        return Matched(lane, events, plan, served.take(plan.events))

    def teach(self, matched: Sequence[Matched], send: Callable[[list[Example]], int]) -> list[DueAnswers]:
        """Send some lanes' examples, and have each remember its documents under their places in the log.

        Return the answers that fell due.
        """
        lessons = [examples_of(each.plan, each.events.ids, each.served) for each in matched]
        places = send_examples([example for examples in lessons for example in examples], send)
        news = []
        for each, examples in zip(matched, lessons, strict=True):
            own, places = places[: len(examples)], places[len(examples) :]
            news.append(self.join.owned[each.lane].join.remember(each.plan, each.served, own))
        return [due for due in news if due]

    def outcome_of(self, matched: Matched) -> Outcome:
        """Show observers the labels. They have seen the predictions and reviews as those were made."""
        operations, (classes, confidences, flags) = matched.plan.operations, matched.served
        decisions = self.learner.serve(
            dataclasses.replace(operations, actions=np.zeros_like(operations.actions))
        )
        decisions.actions = operations.actions & np.uint8(LABEL_ACTIONS)
        decisions.answers = Answers(classes, confidences, flags & ~np.uint8(DOUBTED | AUDITED))
        return self._outcome(matched.events, matched.plan, decisions, [])
