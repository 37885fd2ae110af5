"""Answers that are due, as entries of the examples topic and back."""

from collections.abc import Iterator

import numpy as np

from stream_cls.batch import Answers, DueAnswers
from stream_cls.group.entries import EXAMPLES_PER_ENTRY, Due


def entries_of(due: DueAnswers) -> Iterator[Due]:
    """The labels come last, since each needs its answer to be in place."""
    for start in range(0, len(due.keys), EXAMPLES_PER_ENTRY):
        part = slice(start, start + EXAMPLES_PER_ENTRY)
        classes, confidences, flags = due.served.take(part)
        yield Due(due.keys[part].tolist(), classes.tolist(), confidences.tolist(), flags.tolist())
    labels = list(due.labels.items())
    for start in range(0, len(labels), EXAMPLES_PER_ENTRY):
        yield Due(labels=labels[start : start + EXAMPLES_PER_ENTRY])


def answers_of(entry: Due) -> DueAnswers:
    served = Answers(
        np.array(entry.served_classes, np.int64),
        np.array(entry.served_confidences, np.float32),
        np.array(entry.served_flags, np.uint8),
    )
    return DueAnswers(np.array(entry.keys, np.int64), served, dict(entry.labels))
