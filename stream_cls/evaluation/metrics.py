"""Every figure of one set of predictions. Each example counts once, whatever its weight.

The figures that come from probabilities are exact, yet only one block of those is in memory at a time. A
precision-recall curve bends only at the probabilities of true labels, so one sweep collects those, and a
second counts what reaches each.
"""

from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, NO_CLASS, TEXT, TITLE, Doubles, Flags, Floats, Ints
from stream_cls.evaluation.dataset import Pairs
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.summary import (
    Baseline,
    ClassFigures,
    ConfusionCell,
    Copies,
    Mistake,
    ReliabilityBin,
    Stretch,
)
from stream_cls.quality.figures import CALIBRATION_BINS, ratio

_MISTAKES = 25
_MISTAKE_CHARACTERS = 400
_STRETCHES, _SHORTEST_STRETCH = 40, 50


def ratios(parts: Ints | Doubles, wholes: Ints) -> Doubles:
    """Divide, and give 0 where there is nothing to divide by."""
    return parts / np.maximum(wholes, 1)


class Tally:
    """Compares the labels said with the true ones. An abstention is a wrong answer, and a miss."""

    def __init__(self, truths: Pairs, said: Pairs, size: int, classes: int) -> None:
        self._truths, self._said = truths, said
        true_keys, said_keys = (pairs.rows * classes + pairs.classes for pairs in (truths, said))
        self._found, self._apt = np.isin(true_keys, said_keys), np.isin(said_keys, true_keys)
        self.true: Ints = np.bincount(truths.classes, minlength=classes)
        self.said: Ints = np.bincount(said.classes, minlength=classes)
        self.hits: Ints = np.bincount(said.classes[self._apt], minlength=classes)
        self.present: Ints = np.flatnonzero(self.true + self.said)
        self.right: Flags = np.ones(size, np.bool_)  # All of the example's labels were said, and no other.
        self.right[truths.rows[~self._found]] = self.right[said.rows[~self._apt]] = False

    @staticmethod
    def of(predictions: Predictions) -> "Tally":
        whole = predictions.whole()
        rows, places = np.nonzero((whole.answers != NO_CLASS) & ~whole.abstained[:, None])
        said, classes = Pairs(rows, whole.answers[rows, places]), len(predictions.examples.classes.names)
        return Tally(predictions.truths(whole.rows), said, len(whole.rows), classes)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def by_class(self) -> Doubles:
        """Three rows: the precision, recall and F1 of each class."""
        return _precision_recall_f1(self.hits, self.said, self.true)

    @property
    def macro(self) -> list[float]:
        """The mean precision, recall and F1 of the classes that were true or said."""
        return (self.by_class.sum(axis=1) / max(len(self.present), 1)).tolist()  # type: ignore[no-any-return]

    @property
    def micro(self) -> list[float]:
        totals = (each.sum(keepdims=True) for each in (self.hits, self.said, self.true))
        return _precision_recall_f1(*totals)[:, 0].tolist()  # type: ignore[no-any-return]

    def weighted_macro_f1(self, weights: Ints) -> float:
        """Count each example so many times."""
        true, said, hits = (
            np.bincount(pairs.classes, weights[pairs.rows] * counted, len(self.true))
            for pairs, counted in ((self._truths, 1), (self._said, 1), (self._said, self._apt))
        )
        present = true + said > 0
        return float((2 * hits[present] / (true + said)[present]).mean()) if present.any() else 0.0

    def confusion(self) -> Counter[tuple[int, int]]:
        """Count (true, said). In each example, every label missed is paired with every label wrongly said.

        NO_CLASS stands in where there is none to pair with. For single labels this is the usual matrix.
        """
        counts = Counter({(c, c): hits for c, hits in enumerate(self.hits.tolist()) if hits})
        missed, wrong = _by_row(self._truths, ~self._found), _by_row(self._said, ~self._apt)
        for row in np.flatnonzero(~self.right).tolist():
            counts.update(product(missed.get(row, [NO_CLASS]), wrong.get(row, [NO_CLASS])))
        return counts


def _precision_recall_f1(hits: Ints, said: Ints, true: Ints) -> Doubles:
    return np.stack([ratios(hits, said), ratios(hits, true), ratios(2 * hits, said + true)])


def _by_row(pairs: Pairs, chosen: Flags) -> dict[int, list[int]]:
    classes: dict[int, list[int]] = {}
    for row, c in zip(pairs.rows[chosen].tolist(), pairs.classes[chosen].tolist(), strict=True):
        classes.setdefault(row, []).append(c)
    return classes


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


def answer_figures(tally: Tally) -> dict[str, float | None]:
    """A class's undefined figure counts as 0 in a mean, but a mean of nothing else is None."""
    defined = {"precision": tally.said.any(), "recall": tally.true.any(), "f1": len(tally.present) > 0}
    figures: dict[str, float | None] = {"accuracy": tally.accuracy}
    for mean, values in (("macro", tally.macro), ("micro", tally.micro)):
        for name, value in zip(defined, values, strict=True):
            figures[f"{mean}_{name}"] = value if defined[name] else None
    return figures


def learning_curve(predictions: Predictions) -> list[Stretch]:
    right = Tally.of(predictions).right
    stretches = np.array_split(right, np.clip(len(right) // _SHORTEST_STRETCH, 1, _STRETCHES))
    ends = np.cumsum([len(each) for each in stretches]).tolist()
    return [Stretch(end, float(each.mean())) for end, each in zip(ends, stretches, strict=True)]


class Metrics:
    """Calibration and mistakes concern the first label of each answer, which has the confidence."""

    def __init__(self, predictions: Predictions, *, multi_label: bool) -> None:
        self._examples, self._whole = predictions.examples, predictions.whole()
        self._multi_label, self._names = multi_label, predictions.examples.classes.names
        self._truths, self._first = predictions.truths(self._whole.rows), self._whole.answers[:, 0]
        self.size = len(self._first)
        self._first_right = np.zeros(self.size, np.bool_)
        self._first_right[self._truths.rows[self._first[self._truths.rows] == self._truths.classes]] = True
        self._answered = (self._first != NO_CLASS) & ~self._whole.abstained
        self.tally = Tally.of(predictions)
        self.ranking = ranking_of(predictions, multi_label=multi_label)

    def overall(self) -> dict[str, float | None]:
        areas = [area for curve in self.ranking.by_class if (area := curve.area) is not None]
        bins = self.calibration()
        gaps = sum(each.answers * abs(each.confidence - each.accuracy) for each in bins)
        return {
            **answer_figures(self.tally),
            "macro_average_precision": float(np.mean(areas)) if areas else None,
            "micro_average_precision": self.ranking.micro.area,
            "log_loss": self.ranking.log_loss,
            "calibration_error": ratio(gaps, sum(each.answers for each in bins)),
            "coverage": 1.0 if self._multi_label else float(self._answered.mean()),
        }

    def baseline(self) -> Baseline:
        classes, code = self._examples.classes, self._examples.commonest
        tally = Tally(self._truths, classes.pairs(np.full(self.size, code)), self.size, len(self._names))
        return Baseline(classes.names_of(code), answer_figures(tally))

    def copies(self, *, progressive: bool) -> Copies:
        examples, right = self._examples, self.tally.right
        labellings = np.unique(examples.texts * len(examples.classes.sets) + examples.codes)
        conflicting = int(np.count_nonzero(np.bincount(labellings // len(examples.classes.sets)) > 1))
        count = examples.size - examples.distinct_texts
        if not (progressive and count):
            return Copies(count, conflicting)
        firsts = examples.first_copies(self._whole.rows)
        return Copies(count, conflicting, float(right[firsts].mean()), float(right[~firsts].mean()))

    def classes(self) -> list[ClassFigures]:
        """List the classes that were true or said, the commonest first."""
        tally = self.tally
        precision, recall, f1 = tally.by_class.tolist()
        return [
            ClassFigures(
                self._names[c],
                support=int(tally.true[c]),
                predicted=int(tally.said[c]),
                right=int(tally.hits[c]),
                precision=precision[c] if tally.said[c] else None,
                recall=recall[c] if tally.true[c] else None,
                f1=f1[c],
                average_precision=self.ranking.by_class[c].area,
            )
            for c in sorted(tally.present.tolist(), key=lambda c: (-tally.true[c], self._names[c]))
        ]

    def calibration(self) -> list[ReliabilityBin]:
        """Describe each tenth of confidence that has answers, counting those that abstention held back."""
        given = self._first != NO_CLASS
        confidences, right = self._whole.confidences[given].astype(float), self._first_right[given]
        bins = np.minimum((confidences * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        return [
            ReliabilityBin(int(inside.sum()), float(confidences[inside].mean()), float(right[inside].mean()))
            for inside in (bins == each for each in np.unique(bins))
        ]

    def confusion(self) -> list[ConfusionCell]:
        names: list[str | None] = [*self._names, None]  # NO_CLASS is the last.
        cells = self.tally.confusion().most_common()
        return [ConfusionCell(names[true], names[said], count) for (true, said), count in cells]

    def mistakes(self) -> list[Mistake]:
        wrong = np.flatnonzero(self._answered & ~self._first_right)
        surest = wrong[np.argsort(-self._whole.confidences[wrong], kind="stable")[:_MISTAKES]]
        return [self._mistake(k) for k in surest.tolist()]

    def _mistake(self, k: int) -> Mistake:
        examples, row = self._examples, self._whole.rows[k]
        text = "\n".join(filter(None, (examples.documents.part(row, p) for p in (TITLE, TEXT))))
        return Mistake(
            line=int(examples.places[row]),
            id=examples.ids.text(row) or None,
            text=text[:_MISTAKE_CHARACTERS] + "…" * (len(text) > _MISTAKE_CHARACTERS),
            true=examples.classes.names_of(examples.codes[row]),
            predicted=self._names[self._first[k]],
            confidence=float(self._whole.confidences[k]),
        )
