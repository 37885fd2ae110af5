"""What can be said of published predictions without any label."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import ABSTAINED, PREDICT, Answers, Bytes, Floats, Ints
from stream_cls.compiled import inlined, kernel
from stream_cls.quality.figures import ratio

NO_ANSWER = 0  # In place of a class id.


class _Counts(NamedTuple):
    ids: Ints  # Sorted.
    predictions: Ints


class Latest(NamedTuple):
    """Some predictions, in no order."""

    classes: Ints  # The ids that each gave, padded with 0. An abstention gave none.
    confidences: Floats

    @property
    def estimated_accuracy(self) -> float | None:
        """The mean confidence of those that gave a label, which is what accuracy among answers would be."""
        given = self.confidences[self.classes[:, 0] != 0]
        return ratio(given.sum(dtype=np.float64), len(given))


class Published:
    """Counts predictions by class, and keeps the latest ones. Any thread may read it."""

    def __init__(self, window: int) -> None:
        self._counts = _Counts(np.array([NO_ANSWER], np.int64), np.zeros(1, np.int64))
        self._ring = Latest(np.zeros((window, 1), np.int64), np.zeros(window, np.float32))
        self._total: Ints = np.zeros(1, np.int64)

    @property
    def by_class(self) -> dict[int, int]:
        """By class id. A multi-label prediction counts once for each of its labels."""
        ids, predictions = self._counts
        return dict(zip(ids.tolist(), predictions.tolist(), strict=True))

    @property
    def mean_confidence(self) -> float | None:
        recent = self._ring.confidences[: self._total[0]]
        return ratio(recent.sum(dtype=np.float64), len(recent))

    def latest(self) -> Latest:
        size = self._total[0]
        return Latest._make(column[:size].copy() for column in self._ring)

    def record(self, actions: Bytes, answers: Answers) -> None:
        if (missing := answers.classes.shape[1] - self._ring.classes.shape[1]) > 0:
            self._ring = self._ring._replace(classes=np.pad(self._ring.classes, ((0, 0), (0, missing))))
        row = 0
        while True:
            row = _record(actions, *answers, row, *self._counts, *self._ring, self._total)
            if row == len(actions):
                return
            given = (actions[row:] & PREDICT > 0) & (answers.flags[row:] & ABSTAINED == 0)
            self._add_classes(answers.classes[row:][given])

    def _add_classes(self, ids: Ints) -> None:
        known, predictions = self._counts
        new = np.setdiff1d(ids, known)
        places = np.searchsorted(known, new)
        self._counts = _Counts(np.insert(known, places, new), np.insert(predictions, places, 0))


@inlined
def _place_of(ids: Ints, wanted: int) -> int:
    """Return the place of the last id that is no greater. Needs ids[0] <= wanted."""
    place, size = 0, len(ids)
    while size > 1:
        half = size >> 1
        place += half * (ids[place + half] <= wanted)
        size -= half
    return place


@kernel
def _record(
    actions: Bytes,
    classes: Ints,
    confidences: Floats,
    flags: Bytes,
    first: int,
    ids: Ints,
    predictions: Ints,
    latest_classes: Ints,
    latest_confidences: Floats,
    total: Ints,
) -> int:
    """Count the rows from `first` on. Stop before one that names a class not among `ids`, and return it."""
    for i in range(first, len(actions)):
        if not actions[i] & PREDICT:
            continue
        given = 0
        while given < classes.shape[1] and classes[i, given] and not flags[i] & ABSTAINED:
            if ids[_place_of(ids, classes[i, given])] != classes[i, given]:
                return i
            given += 1
        for k in range(given):
            predictions[_place_of(ids, classes[i, k])] += 1
        predictions[0] += given == 0  # NO_ANSWER sorts first.
        at = total[0] % len(latest_confidences)
        latest_confidences[at] = confidences[i]
        for k in range(latest_classes.shape[1]):
            latest_classes[at, k] = classes[i, k] if k < given else 0
        total[0] += 1
    return len(actions)
