"""Every figure of one set of predictions."""

import numpy as np

from stream_cls.batch import NO_CLASS, TEXT, TITLE
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.ranking import ranking_of
from stream_cls.evaluation.summary import Baseline, CalibrationBin, ClassFigures, Confusion, Mistake, Stretch
from stream_cls.evaluation.tally import Tally
from stream_cls.quality.figures import CALIBRATION_BINS, ratio

_MISTAKES = 25
_MISTAKE_CHARACTERS = 400
_STRETCHES, _SHORTEST_STRETCH = 40, 50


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


class Figures:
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

    def calibration(self) -> list[CalibrationBin]:
        """Describe each tenth of confidence that has answers, counting those that abstention held back."""
        given = self._first != NO_CLASS
        confidences, right = self._whole.confidences[given].astype(float), self._first_right[given]
        bins = np.minimum((confidences * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        return [
            CalibrationBin(int(inside.sum()), float(confidences[inside].mean()), float(right[inside].mean()))
            for inside in (bins == each for each in np.unique(bins))
        ]

    def confusion(self) -> list[Confusion]:
        names: list[str | None] = [*self._names, None]  # NO_CLASS is the last.
        cells = self.tally.confusion().most_common()
        return [Confusion(names[true], names[said], count) for (true, said), count in cells]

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
