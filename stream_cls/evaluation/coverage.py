"""What a higher confidence gains in precision and costs in coverage, and the setting for each target."""

import json

import numpy as np

from stream_cls.batch import NO_CLASS, Flags, Floats, Ints
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.summary import Cutoff, Target

SHOWN = 0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
TARGETS = 0.9, 0.95, 0.99
# Values that can be written in a setting as they are, and are finer toward 1.
_GRID = np.concatenate([np.arange(90) / 100, np.arange(900, 999) / 1000, np.arange(9990, 10_000) / 10_000])
_Z = 1.96


class Coverage:
    """Counts the answers that reach each confidence, whether or not the settings held them back.

    In multi-label mode each label is an answer, and coverage is the share of the true labels that were given.
    """

    def __init__(self, predictions: Predictions, *, multi_label: bool) -> None:
        examples, self._multi_label = predictions.examples, multi_label
        self._names, self._total = examples.classes.names, 0
        self._given, self._right = np.zeros((2, len(_GRID)), np.int64)
        for block in predictions.blocks:
            truths = predictions.truths(block.rows)
            self._total += len(truths.rows)
            if multi_label:
                probabilities = predictions.probabilities(block).copy()
                if not examples.may_be_empty:  # The likeliest label is then given at any threshold.
                    rows = np.flatnonzero(block.answers[:, 0] != NO_CLASS)
                    probabilities[rows, block.answers[rows, 0]] = 1
                self._given += _reaching(probabilities.ravel())
                self._right += _reaching(probabilities[truths])
            else:
                right: Flags = block.answers[:, 0] == truths.classes
                self._given += _reaching(block.confidences[block.answers[:, 0] != NO_CLASS])
                self._right += _reaching(block.confidences[right])

    def cutoffs(self) -> list[Cutoff]:
        shown = (0.1, 0.3, *SHOWN[1:]) if self._multi_label else SHOWN
        return [self._cutoff(k) for k in np.searchsorted(_GRID, shown).tolist()]

    def targets(self) -> list[Target]:
        """The lowest confidence with each precision, over enough answers for that to allow one mistake."""
        targets = []
        for precision in TARGETS:
            reached = (self._right >= precision * self._given) & (self._given >= round(1 / (1 - precision)))
            reached[0] &= not self._multi_label  # No threshold can be 0.
            cutoff = self._cutoff(int(reached.argmax())) if reached.any() else None
            targets.append(Target(precision, cutoff, self._setting(cutoff.confidence) if cutoff else None))
        return targets

    def _cutoff(self, k: int) -> Cutoff:
        given, right = int(self._given[k]), int(self._right[k])
        covered = right if self._multi_label else given
        return Cutoff(
            confidence=float(_GRID[k]),
            answers=given,
            coverage=covered / self._total if self._total else None,
            precision=right / given if given else None,
            least_precision=_wilson_bound(right, given) if given else None,
        )

    def _setting(self, confidence: float) -> str:
        if not self._multi_label:
            return f"abstain.min_confidence={confidence:g}"
        entries = (f"{json.dumps(name, ensure_ascii=False)}={confidence:g}" for name in self._names)
        return f"prediction.thresholds={{{','.join(entries)}}}"


def _reaching(confidences: Floats) -> Ints:
    return len(confidences) - np.searchsorted(np.sort(confidences).astype(float), _GRID)


def _wilson_bound(right: int, size: int) -> float:
    """(k + z²/2 - z · √(k (n - k) / n + z²/4)) / (n + z²), the lower end of the 95% interval."""
    spread = _Z * np.sqrt(right * (size - right) / size + _Z**2 / 4)
    return max(float((right + _Z**2 / 2 - spread) / (size + _Z**2)), 0.0)
