"""The worker's figures as Prometheus metrics. They are read when scraped, so they cost the stream nothing."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_cls.join.report import DELAY_BOUNDS_SECONDS, JoinReport
from stream_cls.quality.figures import ratio
from stream_cls.quality.published import NO_ANSWER, Published
from stream_cls.quality.report import Report
from stream_cls.teacher.counts import TeacherCounts
from stream_cls.worker import Reports, Worker
from stream_cls.worker.status import LATENCY_BOUNDS, Status

_PREFIX = "stream_cls_"

Value = float | Mapping[str, float | None] | None

_Series = tuple[str, tuple[str, ...]]


class WorkerCollector(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._started_at = time.monotonic()
        self._since_start, self._lock = SinceStart(), threading.Lock()
        self._at_start: Reports | None = None

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        with self._lock:
            reports = worker.report()
            if reports.at_start and reports.at_start is not self._at_start:
                # What was loaded or replayed until then has been counted before.
                self._stored(reports.at_start, counting=False)
                self._at_start = reports.at_start
            stored = self._stored(reports, counting=reports.at_start is not None)
        yield from _traffic(worker.status)
        yield from _published(
            worker.published, reports.model.class_names, worker.settings.metrics.max_classes
        )
        yield from _teacher(worker.status.teacher or TeacherCounts())
        waiting = len(worker.runtime.reviews.waiting.entries)
        yield _gauge("reviews_waiting", "Documents in the review queue.", waiting)
        yield from self._health()
        yield from stored

    def _stored(self, reports: Reports, *, counting: bool) -> list[Metric]:
        report, most = reports.model, self._worker.settings.metrics.max_classes
        families = (*_quality(report), *_model(report), *_classes(report, most), *_labels(reports.join))
        return list(self._since_start.rebased(families, counting=counting))

    def _health(self) -> Iterator[Metric]:
        status = self._worker.status
        yield _gauge("ready", "1 while the worker is at work, as /readyz says.", status.unready is None)
        yield _gauge("memory_bytes", "Resident memory of the process.", psutil.Process().memory_info().rss)
        if self._worker.job.state_folder:
            age = time.monotonic() - (status.checkpointed_at or self._started_at)
            yield _gauge("checkpoint_age_seconds", "Time since the last checkpoint.", age)


def _traffic(status: Status) -> Iterator[Metric]:
    yield _counter("events", "Events read, usable or not.", status.events)
    yield _counter("predictions", "Predictions published.", status.predictions)
    yield _counter("learned", "Labels learned.", status.learned)
    yield _counter("failed_commits", "Commits to Kafka that failed or got no answer.", status.failed_commits)
    rejected = {reason.value: count for reason, count in status.rejected.items()}
    yield _counter("rejected", "Events that became dead letters.", rejected, "reason")
    yield _histogram(
        "latency_seconds",
        "Time from reading a document to publishing its prediction.",
        LATENCY_BOUNDS,
        status.latency_counts,
        status.latency_sum,
    )
    lag = GaugeMetricFamily(
        f"{_PREFIX}consumer_lag_records", "Records not yet read.", labels=("topic", "partition")
    )
    for (topic, partition), records in sorted(status.lag.items()):
        lag.add_metric((topic, str(partition)), records)
    yield lag


def _published(published: Published, names: dict[int, str], most: int) -> Iterator[Metric]:
    """Every class is counted, shown or not, so that no series falls when the leading ones change."""
    counts = published.by_class
    shown = heapq.nlargest(most, names, key=lambda id_: counts.get(id_, 0))
    by_name = {"": counts[NO_ANSWER]} | {names[id_]: counts.get(id_, 0) for id_ in shown}
    yield _counter("class_predictions", "Predictions published, by answer.", by_name, "class")
    yield _gauge("estimated_accuracy", "Mean confidence of recent predictions.", published.mean_confidence)


def _teacher(counts: TeacherCounts) -> Iterator[Metric]:
    yield _counter("teacher_documents", "Documents that the teacher could be asked about.", counts.documents)
    yield _counter("teacher_calls", "Calls to the teacher.", counts.calls)
    yield _counter("teacher_replies", "Calls that gave a label.", counts.replies)
    yield _counter("teacher_agreed", "Replies that were the model's own answer.", counts.agreed)
    yield _counter("teacher_reused", "Documents answered from a stored reply.", counts.reused)
    tokens = {"prompt": counts.prompt_tokens, "completion": counts.completion_tokens}
    yield _counter("teacher_tokens", "Tokens, as the teacher's server counts them.", tokens, "kind")
    failures = {reason.value: count for reason, count in counts.failures.items()}
    yield _counter("teacher_failures", "Calls that gave no label.", failures, "reason")
    yield _gauge("teacher_paused", "1 while no calls are made to the teacher.", counts.paused is not None)


def _quality(report: Report) -> Iterator[Metric]:
    yield _gauge("window_labels", "Recent labels that the quality figures cover.", report.window)
    yield _gauge("window_confirmed", "Answers that count as right for want of a label.", report.confirmed)
    yield _gauge("accuracy", "Accuracy of what was served, and of each model.", report.accuracy, "model")
    yield _gauge("macro_f1", "Mean F1 of the classes.", report.macro_f1)
    yield _gauge("micro_f1", "F1 over all labels.", report.micro_f1)
    yield _gauge("log_loss", "Mean negative log probability of the truth.", report.log_loss)
    yield _gauge("calibration_error", "Expected calibration error, in ten bins.", report.calibration_error)
    yield _gauge("coverage", "Share of answers that were not null.", report.coverage)
    yield _gauge("answered_accuracy", "Accuracy of the answers that were not null.", report.answered_accuracy)
    yield _gauge("abstain_threshold", "Least confidence that gets an answer.", report.abstain_below)
    yield _gauge(
        "audit_labels", "Recent labels of documents drawn at random for review.", report.audit_labels
    )
    yield _gauge("audit_accuracy", "Accuracy on documents drawn at random for review.", report.audit_accuracy)
    yield _counter("drifts", "Times that drift was detected.", report.drifts, "detector")


def _model(report: Report) -> Iterator[Metric]:
    yield _gauge("model_version", "Changes made to the model.", report.model_version)
    serving = {name: name == report.serving for name in report.models}
    yield _gauge("serving", "1 for the model whose answers are published.", serving, "model")
    yield _gauge("classes", "Classes that the model knows.", len(report.classes))
    yield _counter("labels_set_aside", "Labels not learned at once and in full.", report.set_aside, "reason")
    yield _counter("atypical_labels", "Labels that came lopsided or as complaints.", report.atypical, "kind")
    held = {"new_class": report.on_probation, "disputed": report.held_back}
    yield _gauge("held_labels", "Labels that the model holds back now.", held, "reason")
    yield _gauge("pending_erasures", "Erased ids that are yet to leave every store.", report.pending_erasures)
    yield _gauge("table_rows", "Features that have a row in the serving model.", report.table_rows)
    fill = ratio(report.table_rows, report.table_capacity)
    yield _gauge("table_fill_ratio", "Share of the rows that the memory budget allows in use.", fill)
    yield _gauge("table_bytes", "Memory in use by the tables of all models.", report.table_bytes)


def _classes(report: Report, most: int) -> Iterator[Metric]:
    shown = heapq.nlargest(most, report.classes, key=lambda each: each.labels_learned)
    yield _gauge("class_precision", "Precision of a class.", {c.label: c.precision for c in shown}, "class")
    yield _gauge("class_recall", "Recall of a class.", {c.label: c.recall for c in shown}, "class")
    yield _gauge("class_labels", "Recent labels of a class.", {c.label: c.support for c in shown}, "class")


def _labels(join: JoinReport) -> Iterator[Metric]:
    yield _counter("documents", "Distinct documents seen.", join.documents_seen)
    yield _counter("documents_labelled", "Distinct documents that got a label.", join.documents_labelled)
    share = ratio(join.documents_labelled, join.documents_seen)
    yield _gauge("labelled_ratio", "Share of all documents seen that got a label.", share)
    yield _counter("corrections", "Labels that replaced another.", join.corrections)
    yield _counter("retractions", "Labels taken back.", join.retractions)
    yield _counter("repeated_labels", "Labels and retractions that changed nothing.", join.repeats)
    yield _gauge("waiting_labels", "Labels whose document has not come yet.", join.labels_waiting)
    yield _gauge("remembered_documents", "Documents remembered for a late label.", join.documents_remembered)
    yield _gauge(
        "remembered_bytes", "Size of the remembered documents, as the budget counts it.", join.store_bytes
    )
    yield _histogram(
        "label_delay_seconds",
        "Event time from a document to its first label.",
        DELAY_BOUNDS_SECONDS,
        join.delay_counts,
        join.delay_seconds,
    )


def _gauge(name: str, meaning: str, value: Value, label: str = "") -> Metric:
    return _filled(GaugeMetricFamily(_PREFIX + name, meaning, labels=[label] if label else []), value)


def _counter(name: str, meaning: str, value: Value, label: str = "") -> Metric:
    return _filled(CounterMetricFamily(_PREFIX + name, meaning, labels=[label] if label else []), value)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, value: Value) -> Metric:
    if isinstance(value, Mapping):
        for label, each in value.items():
            family.add_metric([label], math.nan if each is None else each)
    else:
        family.add_metric([], math.nan if value is None else value)
    return family


def _histogram(
    name: str, meaning: str, bounds: Sequence[float], counts: Sequence[int], total: float
) -> Metric:
    """`counts` has what fell up to each bound, then what fell beyond."""
    buckets = zip([*map(floatToGoString, bounds), "+Inf"], itertools.accumulate(counts), strict=True)
    return HistogramMetricFamily(_PREFIX + name, meaning, buckets=list(buckets), sum_value=total)


class SinceStart:
    """A stored count falls back after a crash, and Prometheus takes any fall for a new start from zero.

    So its `rate` would show the whole count as new. These counters add up only the rises that they see.
    """

    def __init__(self) -> None:
        self._last: dict[_Series, float] = {}
        self._totals: dict[_Series, float] = {}

    def rebased(self, families: Iterable[Metric], *, counting: bool) -> Iterator[Metric]:
        """Unless `counting`, what has changed since the last call is left out. Gauges pass unchanged."""
        for family in families:
            if family.type in ("counter", "histogram"):
                self._rebase(family, counting)
            yield family

    def _rebase(self, family: Metric, counting: bool) -> None:
        now = {(sample.name, tuple(sample.labels.values())): sample.value for sample in family.samples}
        rises = {series: value - self._last.get(series, 0) for series, value in now.items()}
        self._last |= now
        if counting and min(rises.values(), default=0) >= 0:  # A histogram's series must move together.
            self._totals |= {series: self._totals.get(series, 0) + rise for series, rise in rises.items()}
        family.samples = [
            sample._replace(value=self._totals.get(series, 0))
            for series, sample in zip(now, family.samples, strict=True)
        ]
