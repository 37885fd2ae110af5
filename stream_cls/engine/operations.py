"""Operations for documents that come with their labels or without any, and so need no join."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stream_cls.batch import LEARN, PREDICT, Answers, Documents, Floats, Operations, Strings

if TYPE_CHECKING:
    from stream_cls.engine.learner import Learner


def direct_operations(
    learner: "Learner",
    documents: Documents,
    labels: Strings | None = None,
    weights: Floats | Sequence[float] | None = None,
) -> Operations:
    """Predict each document, and then learn it if it has a label. A weight of 0 means 1."""
    size = documents.size
    labels = Strings.of([None] * size) if labels is None else labels
    labelled = labels.ends > labels.starts
    importance = np.zeros(size, np.float32) if weights is None else np.array(weights, np.float32)
    importance[importance == 0] = 1
    return Operations(
        actions=(PREDICT + LEARN * labelled).astype(np.uint8),
        documents=documents,
        labels=labels,
        weights=importance,
        serials=learner.serial + np.cumsum(labelled),
        previous_labels=labels,
        previous_weights=importance,
        previous_serials=np.zeros(size, np.int64),
        served=np.arange(size),
        recalled=Answers.blank(0, learner.settings.answer_width),
    )
