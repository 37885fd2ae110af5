"""Operations for documents that come with their labels or without any, and so need no join."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stream_cls.batch import LEARN, PREDICT, Answers, Bytes, Documents, Floats, Ints, Operations, Strings
from stream_cls.compiled import kernel

if TYPE_CHECKING:
    from stream_cls.engine.learner import Learner

_NOTHING_RECALLED = Answers.blank(0, 1)


def direct_operations(
    learner: "Learner",
    documents: Documents,
    labels: Strings | None = None,
    weights: Floats | Sequence[float] | None = None,
) -> Operations:
    """Predict each document, and then learn it if it has a label. A weight of 0 means 1."""
    size = documents.size
    labels = Strings.of([None] * size) if labels is None else labels
    importance = np.zeros(size, np.float32) if weights is None else np.array(weights, np.float32)
    actions, serials = np.empty(size, np.uint8), np.empty(size, np.int64)
    _number(labels.starts, labels.ends, learner.serial, importance, actions, serials)
    return Operations(
        actions=actions,
        documents=documents,
        labels=labels,
        weights=importance,
        serials=serials,
        previous_labels=labels,
        previous_weights=importance,
        previous_serials=np.zeros(size, np.int64),
        served=np.arange(size),
        recalled=_NOTHING_RECALLED,
    )


@kernel
def _number(starts: Ints, ends: Ints, serial: int, weights: Floats, actions: Bytes, serials: Ints) -> None:
    for i in range(len(starts)):
        labelled = ends[i] > starts[i]
        serial += labelled
        actions[i], serials[i], weights[i] = PREDICT + LEARN * labelled, serial, weights[i] or 1
