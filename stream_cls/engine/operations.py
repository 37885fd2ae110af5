"""Operations that need no join, because their caller knows each document's label and its past."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from stream_cls.batch import LEARN, PREDICT, UNLEARN, Bytes, Documents, Floats, Ints, Operations, Strings
from stream_cls.compiled import kernel


def direct_operations(
    last_serial: int,
    documents: Documents,
    labels: Strings,
    weights: Floats | Sequence[float] | None = None,
    *,
    all_labelled: bool = False,
) -> Operations:
    """Predict each document, and then learn it if it has a label. A weight of 0 means 1.

    `all_labelled` says that no document was answered without its label, which is otherwise not known.
    """
    size = documents.size
    importance = np.zeros(size, np.float32) if weights is None else np.array(weights, np.float32)
    actions, serials = np.empty(size, np.uint8), np.empty(size, np.int64)
    _number(labels.starts, labels.ends, last_serial, importance, actions, serials)
    operations = Operations.without_past(actions, documents, labels, importance, serials)
    operations.answered = np.ones(size, np.int64) if all_labelled else None
    return operations


def correction(serial: int, document: Documents, label: str, old: tuple[str, float, int]) -> Operations:
    """Take back an old label, given with its weight and serial, and learn the new one unless it is empty."""
    old_label, weight, old_serial = old
    actions, weights = np.full(1, UNLEARN | LEARN * bool(label), np.uint8), np.full(1, weight, np.float32)
    return dataclasses.replace(
        Operations.without_past(actions, document, Strings.of([label]), weights, np.full(1, serial)),
        previous_labels=Strings.of([old_label]),
        previous_weights=weights,
        previous_serials=np.full(1, old_serial),
        served=np.full(1, -1),
    )


@kernel
def _number(starts: Ints, ends: Ints, serial: int, weights: Floats, actions: Bytes, serials: Ints) -> None:
    for i in range(len(starts)):
        labelled = ends[i] > starts[i]
        serial += labelled
        actions[i], serials[i], weights[i] = PREDICT + LEARN * labelled, serial, weights[i] or 1
