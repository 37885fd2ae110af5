"""Quality figures of a window. They are computed when asked for, so they cost the stream nothing."""

import numpy as np

from stream_cls.batch import ABSTAINED, Doubles, Flags, Ints
from stream_cls.quality.window import Entries

CALIBRATION_BINS = 10


def ratio(part: float, whole: float) -> float | None:
    """Return None if there is nothing to go on, since 0 would read as a very bad or very good result."""
    return float(part / whole) if whole else None


class Figures:
    """An abstention counts as a wrong answer, and as a miss for the true class."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self.size = len(entries.serials)
        self._answered: Flags = (entries.flags & ABSTAINED) == 0
        self._said: Ints = entries.served * self._answered[:, None]
        matches = (entries.served[:, :, None] == entries.truths[:, None, :]).any(axis=2)
        self._matches: Flags = matches & (entries.served != 0)
        self._hit: Flags = self._matches & self._answered[:, None]
        said, true = np.count_nonzero(self._said, axis=1), np.count_nonzero(entries.truths, axis=1)
        self._right: Flags = (self._hit.sum(axis=1) == true) & (said == true) & self._answered

    @property
    def accuracy(self) -> float | None:
        return ratio(self._right.sum(), self.size)

    @property
    def answered(self) -> int:
        multi_label = self._said.shape[1] > 1
        return self.size if multi_label else int(np.count_nonzero(self._said))

    @property
    def answered_accuracy(self) -> float | None:
        return ratio(self._right.sum(), self.answered)

    @property
    def log_loss(self) -> float | None:
        return ratio(self._entries.losses.sum(dtype=np.float64), self.size)

    def tallies(self, ids: Ints) -> tuple[Ints, Ints, Ints]:
        """For each class: how often it was true, was said, and was said rightly."""

        def tally(among: Ints) -> Ints:
            ordered = np.sort(among, axis=None)
            return np.searchsorted(ordered, ids, "right") - np.searchsorted(ordered, ids, "left")

        return tally(self._entries.truths), tally(self._said), tally(self._said[self._hit])

    def f1(self) -> tuple[float | None, float | None]:
        """Return the macro and micro F1, over the classes that were true or said."""
        true, said, hits = self.tallies(np.setdiff1d(np.append(self._entries.truths, self._said), [0]))
        return ratio((2 * hits / (true + said)).sum(), len(true)), ratio(2 * hits.sum(), (true + said).sum())

    def calibration(self) -> Doubles:
        """For each tenth of confidence: the first labels given, their summed confidence, and those right."""
        given = self._entries.served[:, 0] != 0
        confidences, right = self._entries.confidences[given].astype(float), self._matches[given, 0]
        bins = np.minimum((confidences * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        return np.stack([np.bincount(bins, each, CALIBRATION_BINS) for each in (None, confidences, right)])

    @property
    def calibration_error(self) -> float | None:
        """Σ over bins of |Σ confidence - right answers| / answers."""
        answers, confidence, right = self.calibration()
        return ratio(np.abs(confidence - right).sum(), answers.sum())
