"""Counts the documents answered between labels, which tells a model how rare its labels are."""

import numpy as np

from stream_cls.batch import LEARN, PREDICT, Bytes, Ints, Operations
from stream_cls.compiled import kernel


def count_answered(operations: Operations, pending: int) -> int:
    """Fill in `operations.answered`, with 0 where nothing is learned.

    `pending` documents were answered since the last label before these operations. Return that count
    as it stands after them.
    """
    operations.answered = np.zeros(len(operations.actions), np.int64)
    return _count(operations.actions, pending, operations.answered)


@kernel
def _count(actions: Bytes, pending: int, answered: Ints) -> int:
    for i in range(len(actions)):
        pending += (actions[i] & PREDICT) != 0
        if actions[i] & LEARN:
            answered[i], pending = pending, 0
    return pending
