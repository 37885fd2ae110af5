"""The stages in order, from events to lines of output. No I/O of its own, and no clock."""

import numpy as np

from stream_cls.batch import AUDITED, DOCUMENT, DOUBTED, LEARN, PREDICT, Events, Snapshot
from stream_cls.engine.admission import admit
from stream_cls.engine.candidates import ByModel
from stream_cls.engine.commands import Command, execute
from stream_cls.engine.learner import Learner
from stream_cls.engine.output import Outcome, Output
from stream_cls.engine.replies import Replies, by_operation
from stream_cls.engine.review_changes import review_changes
from stream_cls.engine.review_queue import ReviewQueue
from stream_cls.join import DocumentStore, Join
from stream_cls.join.plan import plan_in_place
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import describe


class Engine:
    """Joins, predicts and learns in one go. A group runs the same stages, with Kafka between them."""

    def __init__(self, settings: Settings, store: DocumentStore, stored: Snapshot | None = None) -> None:
        changed(Settings(), describe(settings))  # Built in Python, they may hold values that no state could.
        self.settings, self.output = settings, Output(settings)
        self.learner = Learner(settings, stored and stored["learner"])
        self.join = Join(settings, store)
        # None where nobody could ever see it, which saves the work.
        self.reviews: ReviewQueue | None = ReviewQueue(stored and stored.get("reviews"))
        if stored and "join" in stored:
            self.join.restore(stored["join"])

    def process(
        self,
        events: Events,
        ready: ByModel | None = None,
        *,
        published: bool = True,
        now: int = 0,
        replies: Replies | None = None,
    ) -> Outcome:
        """`ready` has the features of the events' documents, if a `Lookahead` has made them.

        `now` only dates what enters the review queue. `replies` are weighed in the answers to these events.
        """
        removed = self.learner.removed
        admitted = admit(events, removed)
        joined = admitted.events if admitted else events
        plan = self.join.plan(joined)
        actions = plan.operations.actions
        if len(actions) != len(events.kinds) or not (actions & PREDICT).all():
            ready = None  # Some operation is about a remembered document.
        if removed.fingerprints:
            removed.note_returns(plan.operations, joined.ids.take(plan.events), plan.labellers)
        if replies:
            replies = by_operation(replies, actions, admitted.rows[plan.events] if admitted else plan.events)
        decisions = self.learner.apply(plan.operations, ready=ready, published=published, replies=replies)
        if admitted:
            admitted.withhold_reviews(decisions.answers, plan.events)
            removed.erase(admitted.erasures)
        if self.reviews is not None:
            self.reviews.erase(admitted.erasures.tolist() if admitted else ())
            changes = review_changes(joined, plan, decisions.answers, self.learner, self.reviews.knows)
            self.reviews.apply(changes, now, self.learner)
        if admitted:
            plan.events = admitted.rows[plan.events]
        self.learner.confirm(self.join.remember(plan, decisions.answers))
        return self.output.of(events, plan, decisions, self.learner.classes)

    def install(self, learner: Learner) -> None:
        """Go on with another learner, which stands at the same place in the stream, and with its settings."""
        old, new = self.settings, learner.settings
        output = Output(new)
        if (old.event_fields, old.join, old.quality) != (new.event_fields, new.join, new.quality):
            stored, self.join = self.join.snapshot(), Join(new, self.join.store)
            self.join.restore(stored)
        self.settings, self.output, self.learner = new, output, learner
        self._follow_change()

    def execute(self, command: Command) -> None:
        execute(self.learner, command)
        self._follow_change()

    def snapshot(self) -> Snapshot:
        reviews = {} if self.reviews is None else {"reviews": self.reviews.snapshot()}
        return {"learner": self.learner.snapshot(), "join": self.join.snapshot(), **reviews}

    def _follow_change(self) -> None:
        if self.reviews is not None:
            self.reviews.follow(self.learner)


def answer(learner: Learner, output: Output, events: Events, replies: Replies | None = None) -> Outcome:
    """Predict the documents, and leave the join for later. The outcome has one operation for each event."""
    size, labelled = len(events.kinds), events.labels.ends > events.labels.starts
    actions = np.where(labelled, PREDICT | LEARN, PREDICT) * (events.kinds == DOCUMENT)
    plan = plan_in_place(
        events, actions.astype(np.uint8), np.ones(size, np.float32), np.zeros(size, np.int64)
    )
    decisions = learner.serve(plan.operations, replies)  # Unless it saw the labels, it would ask for reviews.
    if learner.removed.erased:
        decisions.answers.flags[learner.removed.has_erased(events.ids)] &= ~np.uint8(DOUBTED | AUDITED)
    decisions.actions = plan.operations.actions = plan.operations.actions & np.uint8(PREDICT)
    return output.of(events, plan, decisions, learner.classes)
