"""Weighs the teacher's reply against the model's belief, by Bayes' rule.

A reply multiplies the odds of its class by 10·√(K - 1), among K classes. A teacher that is right five times
in six, and errs at random, would give 5·(K - 1). But its errors fall on classes that the model confuses too.
"""

import math
from collections.abc import Sequence

import numpy as np

from stream_cls.batch import ASKED, Doubles, Floats
from stream_cls.decide.decider import Decider, Decisions
from stream_cls.engine.classes import Classes
from stream_cls.models.arrays import WEIGHT, Scores
from stream_cls.models.model import WordModel
from stream_cls.settings import Settings

_ODDS = 10.0
_TEMPERATURE = 1.5  # The two err together, so their product is too sure. This changes no class's rank.


class Weighing:
    """The answer of one operation that has a reply. Make it before the model learns that."""

    def __init__(self, settings: Settings, classes: Classes, model: WordModel) -> None:
        self._settings, self._classes = settings.model, classes
        self._sizes, self._total = (
            model.columns.labels[: len(classes)].astype(float),
            float(model.totals[WEIGHT]),
        )

    def choose(self, decider: Decider, decisions: Decisions, i: int, scores: Scores) -> Floats:
        """Do what `Decider.choose` does, and return the margin."""
        classes, labels, count = self._classes, decisions.replies[i], len(self._classes)
        others = classes.new_among(labels)  # As in a group, whose model meets the label later.
        said = [column for column in map(classes.column, labels) if column >= 0]
        said += range(count, count + len(others))
        unmet = max(len(others), len(self._settings.allowed_labels) - count)
        belief = np.pad(scores.probabilities[0, :count], (0, unmet), constant_values=-1)
        p = weighed(belief, np.pad(self._sizes, (0, unmet)), self._total, said, self._settings.multi_label)
        may_be_empty, ids = scores.may_be_empty | (not labels), list(map(classes.id_of, others))
        margins = decider.choose(decisions, slice(i, i + 1), p[None], may_be_empty, ids)
        decisions.answers.flags[i] |= ASKED
        scores.familiar[0] = True  # The answer no longer rests on words that the model knows.
        if others:
            decisions.others[i] = count, others
        return margins


def weighed(belief: Floats, sizes: Doubles, total: float, said: Sequence[int], multi_label: bool) -> Floats:
    """Return the probabilities after a reply that named the columns `said`. One without labels has -1.

    Column c has had sizes[c] of the `total` labels. A model that has seen something n times cannot rule it
    out, so its odds count as 1 / (1 + n)² at the least.
    """
    known, named = belief >= 0, np.isin(np.arange(len(belief)), said)
    p, floors = np.maximum(belief, 0).astype(float), (1 + np.maximum(sizes, 0)) ** -2.0
    if multi_label:
        odds = p / np.maximum(1 - p, 1e-9)
        for_it = np.maximum(odds, floors) * _ODDS * len(p)
        against = np.minimum(odds, (1 + np.maximum(total - sizes, 0)) ** 2) / _ODDS
        odds = np.where(named, for_it, against) ** (1 / _TEMPERATURE)
        p = odds / (1 + odds)
    else:
        p = np.where(known, p, 1 / len(p))
        p[named] = np.maximum(p, p.max() * floors)[named] * _ODDS * math.sqrt(max(len(p) - 1, 1))
        p **= 1 / _TEMPERATURE
        p /= p.sum()
    return np.where(known | named, p, -1).astype(np.float32)
