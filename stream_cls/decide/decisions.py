"""What the model decided for a batch of operations."""

from dataclasses import dataclass, field

import numpy as np

from stream_cls.batch import ABSTAINED, NO_CLASS, Answers, Bytes, Floats, Int32s, Ints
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

    def labels(self, i: int) -> list[str]:
        """Return the labels answered: none on abstaining, and at most one unless multi-label."""
        if self.answers.flags[i] & ABSTAINED:
            return []
        forced = [self.rule_labels[self.rules[i]]] if self.rules[i] >= 0 else []
        return forced + [self.names[c] for c in self.chosen[i].tolist() if c != NO_CLASS]

    def probabilities(self, i: int) -> dict[str, float]:
        ranking = zip(self.ranked[i].tolist(), self.ranked_probabilities[i].tolist(), strict=True)
        return {self.names[c]: p for c, p in ranking if c != NO_CLASS}
