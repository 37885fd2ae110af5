"""The steps from probabilities to answers, in order."""

import contextlib
from collections.abc import Iterator

import numpy as np

from stream_cls.batch import Answers, Flags, Floats, Ints, Snapshot
from stream_cls.decide.abstention import Abstention
from stream_cls.decide.choice import MOST_INSERTED, choose, rank_deeply, write_answers
from stream_cls.decide.decisions import Decisions
from stream_cls.decide.review import ReviewQueue
from stream_cls.settings import Settings


class Decider:
    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self.abstention = Abstention(settings.abstain, stored and stored["abstention"])
        self._review = ReviewQueue(settings.review, stored and stored["review"])
        self._reviewing = True
        self._usual_threshold = 0.5 if settings.model.multi_label else 0.0
        self.set_classes(np.zeros(0, np.int64), np.zeros(len(settings.rules), np.int64), {})

    def set_classes(self, ids: Ints, rule_ids: Ints, thresholds: dict[int, float]) -> None:
        """Take the class id of each column and of each rule's label, and thresholds by column."""
        self._ids, self._rule_ids = ids, rule_ids
        self._thresholds: Floats = np.full(len(ids), self._usual_threshold, np.float32)
        self._thresholds[list(thresholds)] = list(thresholds.values())

    def decide(
        self,
        decisions: Decisions,
        part: slice,
        probabilities: Floats,
        familiar: Flags,
        may_be_empty: Flags,
        blank: Flags,
        truths: Ints,
        served: Ints,
        complaints: Flags,
    ) -> None:
        """Fill in a part of the decisions. The other arguments hold that part alone."""
        actions, chosen = decisions.actions[part], decisions.chosen[part]
        answers: Answers = decisions.answers
        margins = np.empty(len(actions), np.float32)
        ranking = decisions.ranked[part], decisions.ranked_probabilities[part]
        confidences = answers.confidences[part]
        top = decisions.ranked.shape[1]
        depth = top if top <= MOST_INSERTED else 2
        choose(
            actions,
            probabilities,
            self._thresholds,
            may_be_empty,
            depth,
            *ranking,
            chosen,
            confidences,
            margins,
        )
        if depth < top:
            rank_deeply(probabilities[:, : len(self._ids)], *ranking)
        write_answers(actions, decisions.rules[part], self._rule_ids, self._ids, chosen, answers, part.start)
        if self._reviewing:  # First, since abstention reads which answers were drawn at random.
            self._review.apply(actions, blank, margins, answers.flags[part])
        self.abstention.apply(actions, familiar, truths, served, complaints, answers, part.start)

    @contextlib.contextmanager
    def without_reviews(self) -> Iterator[None]:
        self._reviewing = False
        try:
            yield
        finally:
            self._reviewing = True

    def snapshot(self) -> Snapshot:
        return {"abstention": self.abstention.snapshot(), "review": self._review.snapshot()}
