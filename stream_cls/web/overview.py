"""What `GET /model` says."""

from collections import Counter
from itertools import product
from typing import Any

import msgspec

from stream_cls.batch import ABSTAINED
from stream_cls.quality.figures import Figures
from stream_cls.quality.report import ClassReport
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
    audit_labels: int
    audit_accuracy: float | None
    confusion: list[Confusion]
    calibration: list[CalibrationBin]


class Counts(msgspec.Struct, frozen=True):
    """Since the state began."""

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
    settings: dict[str, Any]


def overview_of(worker: Worker) -> Overview:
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
        audit_labels=report.audit_labels,
        audit_accuracy=report.audit_accuracy,
        confusion=_confusion(entries, names),
        calibration=[CalibrationBin(int(n), summed / n, right / n) for n, summed, right in bins if n],
    )
    drifts = sum(report.drifts.values())
    counts = Counts(join.documents_seen, join.documents_labelled, join.corrections, join.retractions, drifts)
    settings = describe(worker.settings) | {"input": worker.settings.input, "inputs": worker.settings.inputs}
    return Overview(report.model_version, report.serving, report.classes, counts, quality, settings)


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
