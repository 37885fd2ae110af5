"""The figures that come from probabilities: precision-recall curves and log loss.

They are exact, yet only one block of probabilities is in memory at a time. A curve bends only at the
probabilities of true labels, so one sweep collects those, and a second counts what reaches each.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, Doubles, Floats
from stream_cls.evaluation.predictions import Predictions


class Curve(NamedTuple):
    """The precision and recall of saying yes at each threshold and above. The thresholds fall."""

    thresholds: Floats
    precision: Doubles
    recall: Doubles

    @property
    def area(self) -> float | None:
        """The average precision, Σ (recall[k] - recall[k - 1]) · precision[k], if any label was true."""
        return float(np.diff(self.recall, prepend=0) @ self.precision) if len(self.recall) else None


class Ranking(NamedTuple):
    by_class: list[Curve]
    micro: Curve
    log_loss: float


class _CurveCounter:
    def __init__(self, positives: Floats) -> None:
        self._thresholds, self._positives = np.unique(positives, return_counts=True)
        self._reaching = np.zeros(len(self._thresholds), np.int64)

    def count(self, probabilities: Floats) -> None:
        self._reaching += len(probabilities) - np.searchsorted(np.sort(probabilities), self._thresholds)

    def curve(self) -> Curve:
        hits = np.cumsum(self._positives[::-1])
        return Curve(self._thresholds[::-1], hits / self._reaching[::-1], hits / self._positives.sum())


def ranking_of(predictions: Predictions, *, multi_label: bool) -> Ranking:
    """The log loss of an example is -ln p(true class) or, if multi-label, the sum of each class's own."""
    found, loss = [], 0.0
    for block in predictions.blocks:
        probabilities, truths = predictions.probabilities(block), predictions.truths(block.rows)
        found.append(probabilities[truths])
        loss += _surprise(found[-1])
        if multi_label:
            loss += _surprise(1 - probabilities.astype(float)) - _surprise(1 - found[-1].astype(float))
    rows = predictions.whole().rows
    positives, classes = np.concatenate(found), predictions.truths(rows).classes
    ends = np.cumsum(np.bincount(classes, minlength=predictions.top))
    counters = [_CurveCounter(each) for each in np.split(positives[np.argsort(classes)], ends)[:-1]]
    micro = _CurveCounter(positives)
    for block in predictions.blocks:
        probabilities = predictions.probabilities(block)
        micro.count(probabilities.ravel())
        for counter, column in zip(counters, probabilities.T, strict=True):
            counter.count(column)
    return Ranking([counter.curve() for counter in counters], micro.curve(), loss / len(rows))


def _surprise(probabilities: Floats | Doubles) -> float:
    return float(
        -np.log(np.clip(probabilities.astype(float), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)).sum()
    )
