"""The steps from probabilities to decisions: choose, sample for review, and abstain, in that order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_cls.batch import ABSTAINED, NO_CLASS, Answers, Bytes, Flags, Floats, Int32s, Ints, Snapshot
from stream_cls.decide.abstention import Abstention
from stream_cls.decide.choice import MOST_INSERTED, choose, rank_deeply, write_answers
from stream_cls.decide.review import ReviewSampler
from stream_cls.settings import Settings


@dataclass(slots=True)
class Decisions:
    """One row an operation. The answer in a row means something only if its operation predicts."""

    actions: Bytes  # As carried out: a blank document is not learned, for one.
    versions: Ints  # The model's version when it predicted.
    rules: Int32s  # The rule that forced a label, or -1.
    chosen: Int32s  # Columns, beside any forced label, padded with NO_CLASS.
    ranked: Int32s  # The most probable columns, in order.
    ranked_probabilities: Floats
    answers: Answers
    names: list[str]  # Of the columns.
    rule_labels: list[str]
    published: bool = True
    learned: int = 0
    refused: list[tuple[int, str]] = field(default_factory=list)  # Operations with a class too many, and why.
    notices: list[str] = field(default_factory=list)  # Warnings for the log.
    replies: dict[int, Sequence[str]] = field(default_factory=dict)  # The teacher's labels, by operation.
    # By operation, those of them that were no class, which had the columns from this one on.
    others: dict[int, tuple[int, list[str]]] = field(default_factory=dict)

    @staticmethod
    def blank(
        actions: Bytes, settings: Settings, answers: Answers, names: list[str], top: int | None
    ) -> "Decisions":
        size, top = len(actions), settings.prediction.top if top is None else top
        return Decisions(
            actions,
            np.empty(size, np.int64),
            np.empty(size, np.int32),
            np.empty((size, settings.answer_width), np.int32),
            np.empty((size, max(top, 2)), np.int32),
            np.empty((size, max(top, 2)), np.float32),
            answers,
            names,
            [(rule.label or "").strip() for rule in settings.rules],
        )

    def name_others(self) -> None:
        """Give the `others` columns of their own. Call this last, since classes may be added until then."""
        for i, (first, names) in self.others.items():
            for columns in self.chosen[i], self.ranked[i]:
                columns[columns >= first] += len(self.names) - first
            self.names = [*self.names, *names]

    def labels(self, i: int) -> list[str]:
        """Return the labels answered: none on abstaining, and at most one unless multi-label."""
        if self.answers.flags[i] & ABSTAINED:
            return []
        forced = [self.rule_labels[self.rules[i]]] if self.rules[i] >= 0 else []
        return forced + [self.names[c] for c in self.chosen[i].tolist() if c != NO_CLASS]

    def probabilities(self, i: int) -> dict[str, float]:
        ranking = zip(self.ranked[i].tolist(), self.ranked_probabilities[i].tolist(), strict=True)
        return {self.names[c]: p for c, p in ranking if c != NO_CLASS}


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

    def choose(
        self,
        decisions: Decisions,
        part: slice,
        probabilities: Floats,
        may_be_empty: Flags,
        others: Sequence[int] = (),
    ) -> Floats:
        """Fill in a part of the decisions from that part's scores. Return how near each was to another.

        `others` has the ids of any columns after those of the classes.
        """
        ids, thresholds = self._ids, self._thresholds
        if others:
            ids = np.append(ids, others)
            thresholds = np.append(thresholds, np.full(len(others), self._usual_threshold, np.float32))
        actions, chosen, answers = decisions.actions[part], decisions.chosen[part], decisions.answers
        margins, confidences = np.empty(len(actions), np.float32), answers.confidences[part]
        ranking = decisions.ranked[part], decisions.ranked_probabilities[part]
        top = decisions.ranked.shape[1]
        depth = top if top <= MOST_INSERTED else 2
        choose(
            actions,
            probabilities,
            thresholds,
            may_be_empty,
            depth,
            *ranking,
            chosen,
            confidences,
            margins,
        )
        if depth < top:
            rank_deeply(probabilities[:, : len(ids)], *ranking)
        write_answers(actions, decisions.rules[part], self._rule_ids, ids, chosen, answers, part.start)
        return margins

    def snapshot(self) -> Snapshot:
        return {"abstention": self.abstention.snapshot(), "review": self.review.snapshot()}
