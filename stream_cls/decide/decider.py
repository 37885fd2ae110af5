"""The steps from probabilities to answers: choose, sample for review, and abstain, in that order."""

import numpy as np

from stream_cls.batch import Flags, Floats, Ints, Snapshot
from stream_cls.decide.abstention import Abstention
from stream_cls.decide.choice import MOST_INSERTED, choose, rank_deeply, write_answers
from stream_cls.decide.decisions import Decisions
from stream_cls.decide.review import ReviewSampler
from stream_cls.settings import Settings


class Decider:
    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self.abstention = Abstention(settings.abstain, stored and stored["abstention"])
        self.review = ReviewSampler(settings.review, stored and stored["review"])
        self._usual_threshold = 0.5 if settings.model.multi_label else 0.0
        self.set_classes(np.zeros(0, np.int64), np.zeros(len(settings.rules), np.int64), {})

    def set_classes(self, ids: Ints, rule_ids: Ints, thresholds: dict[int, float]) -> None:
        """Take the class id of each column and of each rule's label, and thresholds by column."""
        self._ids, self._rule_ids = ids, rule_ids
        self._thresholds: Floats = np.full(len(ids), self._usual_threshold, np.float32)
        self._thresholds[list(thresholds)] = list(thresholds.values())

    def choose(self, decisions: Decisions, part: slice, probabilities: Floats, may_be_empty: Flags) -> Floats:
        """Fill in a part of the decisions from that part's scores. Return how near each was to another."""
        actions, chosen, answers = decisions.actions[part], decisions.chosen[part], decisions.answers
        margins, confidences = np.empty(len(actions), np.float32), answers.confidences[part]
        ranking = decisions.ranked[part], decisions.ranked_probabilities[part]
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
        return margins

    def snapshot(self) -> Snapshot:
        return {"abstention": self.abstention.snapshot(), "review": self.review.snapshot()}
