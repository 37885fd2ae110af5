"""The result of an evaluation, as `--json` writes it."""

from typing import Any

from msgspec import Struct

from stream_cls.evaluation.reading import Reading


class Method(Struct, frozen=True):
    """With neither a held-out share nor folds, progressive validation."""

    holdout: float | None = None
    folds: int | None = None
    passes: int = 1
    shuffle: bool = False
    seed: int = 0
    delay: int = 0
    withhold: float = 0.0

    @property
    def progressive(self) -> bool:
        return not (self.holdout or self.folds)

    def __str__(self) -> str:
        if self.folds:
            parts = [f"{self.folds} folds"]
        else:
            parts = [f"{self.holdout * 100:g}% held out" if self.holdout else "progressive validation"]
        parts.append(f"shuffled with seed {self.seed}" if self.shuffle else "in the file's order")
        parts += [f"{self.passes} passes"] * (self.passes > 1)
        parts += [f"labels delayed by {self.delay:,}"] * (self.delay > 0)
        parts += [f"{self.withhold * 100:g}% of labels withheld"] * (self.withhold > 0)
        return ", ".join(parts)


class Interval(Struct):
    """The mean of the folds, and its 95% confidence interval by Student's t."""

    mean: float
    low: float
    high: float
    folds: list[float]


class Baseline(Struct):
    """Always answering the commonest label, or set of labels."""

    labels: list[str]
    figures: dict[str, float | None]


class ClassFigures(Struct):
    label: str
    support: int
    predicted: int
    right: int
    precision: float | None
    recall: float | None
    f1: float
    average_precision: float | None


class ReliabilityBin(Struct):
    answers: int
    confidence: float
    accuracy: float


class ConfusionCell(Struct):
    true: str | None
    predicted: str | None
    count: int


class Stretch(Struct):
    """The accuracy since the stretch before, each example having been predicted before it was learned."""

    examples: int
    accuracy: float


class Mistake(Struct):
    line: int
    id: str | None
    text: str
    true: list[str]
    predicted: str  # The likeliest class.
    confidence: float


class Copies(Struct):
    examples: int  # Those that repeat the text of another.
    conflicting_texts: int  # Those whose copies have different labels.
    # In progressive validation, if there are copies: the accuracy at a text's first time, and at later ones.
    first_accuracy: float | None = None
    later_accuracy: float | None = None


class Cutoff(Struct):
    """The answers that have at least this confidence."""

    confidence: float
    answers: int
    coverage: float | None
    precision: float | None
    least_precision: float | None  # The lower end of its 95% interval.


class Target(Struct):
    """The lowest confidence that reaches a precision, if any does, and its setting as `--set` takes it."""

    precision: float
    cutoff: Cutoff | None
    setting: str | None


class Estimate(Struct):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class Compared(Struct):
    model: str
    macro_f1: Estimate
    lead: Estimate  # In macro-F1, over the model of the settings.
    accuracy: float
    seconds: float


class Summary(Struct):
    source: str
    method: Method
    multi_label: bool
    reading: Reading
    warnings: list[str]
    scored: int
    seconds: float
    figures: dict[str, float | None]
    intervals: dict[str, Interval]
    baseline: Baseline
    classes: list[ClassFigures]
    calibration: list[ReliabilityBin]
    confusion: list[ConfusionCell]
    learning_curve: list[Stretch]
    mistakes: list[Mistake]
    settings: dict[str, Any]  # Those that are not at their defaults, by dotted key.
    copies: Copies
    cutoffs: list[Cutoff]
    targets: list[Target]
    comparison: list[Compared]  # The model of the settings comes first.
