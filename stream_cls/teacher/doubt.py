"""How unsure the model is about documents, read without changing it."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import NO_CLASS, Documents
from stream_cls.engine import Learner

_RANKED = 16


class Doubts(NamedTuple):
    """Each list has an entry for each document."""

    margins: list[float]  # How near the answer was to another.
    confidences: list[float]
    forced: list[bool]  # A rule gives the whole answer.
    chosen: list[list[int]]  # Columns padded with NO_CLASS, like the next.
    ranked: list[list[int]]
    names: list[str]

    def answer(self, i: int) -> set[str]:
        return {self.names[c] for c in self.chosen[i] if c != NO_CLASS}

    def ranking(self, i: int) -> list[str]:
        return [self.names[c] for c in self.ranked[i] if c != NO_CLASS]


def doubts_about(learner: Learner, documents: Documents, classes: int) -> Doubts:
    """`classes` is how many there are to choose from, whether or not the model has met them."""
    decisions, multi_label = learner.predict(documents, top=_RANKED), learner.settings.model.multi_label
    p = decisions.ranked_probabilities.astype(float)
    margins, confidences = p[:, 0] - p[:, 1], p[:, 0]
    if multi_label:
        margins = np.minimum(p[:, 0], np.abs(2 * p - 1).min(axis=1))
        least_sure = np.maximum(p, 1 - p).min(axis=1)
        confidences = np.where(
            decisions.chosen[:, 0] == NO_CLASS, least_sure, np.minimum(p[:, 0], least_sure)
        )
    # The probabilities leave out any class without labels, so a model that has met one class is sure of it.
    labels = learner.served_by.model.columns.labels
    met = int(np.count_nonzero(labels > 0))
    trust = 1 - max(classes - met, 0) / (labels.sum() + classes)  # Laplace's rule of succession.
    trust *= bool(learner.served_by.encodes or met >= min(classes, 2))
    return Doubts(
        (trust * margins).tolist(),
        (trust * confidences).tolist(),
        ((decisions.rules >= 0) & (not multi_label)).tolist(),
        decisions.chosen.tolist(),
        decisions.ranked.tolist(),
        list(decisions.names),
    )
