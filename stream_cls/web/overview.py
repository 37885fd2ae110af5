"""What `GET /model` says."""

from collections import Counter
from itertools import product
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import ABSTAINED
from stream_cls.quality.figures import Figures
from stream_cls.quality.published import Latest
from stream_cls.quality.report import ClassReport, LabelWarning, Report
from stream_cls.quality.window import Entries
from stream_cls.settings.stored import describe
from stream_cls.worker import Worker


class Confusion(msgspec.Struct, frozen=True):
    """How often documents with one label were served another. Null stands for no label."""

    true: str | None
    predicted: str | None
    count: int


class CalibrationBin(msgspec.Struct, frozen=True):
    """The answers in one tenth of the range of confidence, with their mean confidence and accuracy."""

    answers: int
    confidence: float
    accuracy: float


class Quality(msgspec.Struct, frozen=True):
    """Over the `window_labels` most recent labels. A figure with nothing to go on is null.

    With `quality.confirm_after_seconds`, the window holds the answers that are due.
    """

    window_labels: int
    accuracy: dict[str, float | None]
    macro_f1: float | None
    micro_f1: float | None
    log_loss: float | None
    calibration_error: float | None
    coverage: float | None
    answered_accuracy: float | None
    abstain_below: float
    audit_labels: int
    audit_accuracy: float | None
    confusion: list[Confusion]
    calibration: list[CalibrationBin]


class Predicted(msgspec.Struct, frozen=True):
    """How many predictions gave a label. Null stands for a class that the model no longer has."""

    label: str | None
    count: int


class RecentPredictions(msgspec.Struct, frozen=True):
    """The latest predictions that this process has published, labelled or not."""

    predictions: int
    without_label: int
    mix: list[Predicted]  # The commonest first.
    estimated_accuracy: float | None  # The mean confidence of those that gave a label.


class Counts(msgspec.Struct, frozen=True):
    """Since the state began. In a group, all but `drifts` cover only what this process has committed."""

    documents: int
    documents_labelled: int
    corrections: int
    retractions: int
    drifts: int


class Overview(msgspec.Struct, frozen=True):
    """The model as it is now."""

    model_version: int
    serving: str
    classes: list[ClassReport]
    counts: Counts
    quality: Quality
    recent: RecentPredictions
    warnings: list[LabelWarning]
    settings: dict[str, Any]


def overview_of(worker: Worker) -> Overview:
    latest = worker.published.latest()  # Before the report, which then names all its classes.
    report, join, _ = worker.report()
    entries, names = report.entries, report.class_names
    bins = Figures(entries).calibration().T.tolist()
    quality = Quality(
        window_labels=report.window,
        accuracy=report.accuracy,
        macro_f1=report.macro_f1,
        micro_f1=report.micro_f1,
        log_loss=report.log_loss,
        calibration_error=report.calibration_error,
        coverage=report.coverage,
        answered_accuracy=report.answered_accuracy,
        abstain_below=report.abstain_below,
        audit_labels=report.audit_labels,
        audit_accuracy=report.audit_accuracy,
        confusion=_confusion(entries, names),
        calibration=[CalibrationBin(int(n), summed / n, right / n) for n, summed, right in bins if n],
    )
    drifts = sum(report.drifts.values())
    counts = Counts(join.documents_seen, join.documents_labelled, join.corrections, join.retractions, drifts)
    settings = describe(worker.settings) | {"input": worker.settings.input, "inputs": worker.settings.inputs}
    recent = _recent(latest, report)
    return Overview(
        report.model_version,
        report.serving,
        report.classes,
        counts,
        quality,
        recent,
        report.warnings,
        settings,
    )


def _recent(latest: Latest, report: Report) -> RecentPredictions:
    ids, counts = np.unique(latest.classes[latest.classes != 0], return_counts=True)
    mix: Counter[str | None] = Counter()
    for id_, count in zip(ids.tolist(), counts.tolist(), strict=True):
        mix[report.class_names.get(id_)] += count
    size, answered = len(latest.classes), int(np.count_nonzero(latest.classes[:, 0]))
    shares = [Predicted(label, count) for label, count in mix.most_common()]
    return RecentPredictions(size, size - answered, shares, latest.estimated_accuracy)


def _confusion(entries: Entries, names: dict[int, str]) -> list[Confusion]:
    """Pair each label that was rightly served with itself, and each missed one with each wrong one."""
    served = entries.served * (entries.flags & ABSTAINED == 0)[:, None]
    outcomes = Counter(
        zip(map(frozenset, entries.truths.tolist()), map(frozenset, served.tolist()), strict=True)
    )
    pairs: Counter[tuple[str | None, str | None]] = Counter()
    for (true_ids, said_ids), count in outcomes.items():
        true, said = ({names[id_] for id_ in ids if id_ in names} for ids in (true_ids, said_ids))
        mistaken = product(true - said or [None], said - true or [None]) if true != said else ()
        for pair in (*((label, label) for label in true & said), *mistaken):
            pairs[pair] += count
    return [Confusion(label, said, count) for (label, said), count in pairs.most_common()]
