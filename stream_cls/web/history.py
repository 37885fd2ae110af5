"""Samples a worker's figures, so that the page has curves from the moment it opens."""

import bisect
import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_cls.web.curves import Curves, Sample
from stream_cls.web.intake import RejectedExamples
from stream_cls.worker import Worker
from stream_cls.worker.status import LATENCY_BOUNDS

PERIOD_SECONDS = 1.0
_SHARE_OF_LOCK = 0.005  # A very large quality window is sampled less often.
_FROZEN_SECONDS = 3.0
_SAVE_SECONDS = 60.0
_FILE = "curves.json"


class _Reading(NamedTuple):
    time: float
    cpu: float  # Of the process.
    cost: float
    is_ready: bool
    accuracy: dict[str, float]
    coverage: float | None
    events: int
    learned: int
    latency_counts: list[int]
    drifts: int
    classes: int


class History:
    def __init__(self, worker: Worker) -> None:
        folder = worker.job.state_folder
        self._worker = worker
        self.curves, self.examples = Curves(folder / _FILE if folder else None), RejectedExamples(worker)
        self.latest: Sample | None = None  # None during a gap.

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        over = threading.Event()
        thread = threading.Thread(target=self._record, args=(over,), name="history", daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.curves.save()

    def _record(self, over: threading.Event) -> None:
        before, saved_at = self._read(), time.monotonic()
        while not over.wait(pause := max(PERIOD_SECONDS, before.cost / _SHARE_OF_LOCK)):
            now = self._read()
            self.latest = self._sample(before, now) if _was_at_work(before, now, pause) else None
            if self.latest:
                self.curves.add(self.latest)
            before = now
            self.examples.forget_erased()  # Whether or not anybody looks.
            if time.monotonic() > saved_at + _SAVE_SECONDS:
                self.curves.save()
                saved_at = time.monotonic()

    def _read(self) -> _Reading:
        status = self._worker.status
        started, was_ready = time.thread_time(), status.unready is None
        report = self._worker.report().model
        cost, accuracy = time.thread_time() - started, report.accuracy | {"served": report.answered_accuracy}
        return _Reading(
            time.time(),
            time.process_time(),
            cost,
            was_ready and status.unready is None,
            {model: round(share, 4) for model, share in accuracy.items() if share is not None},
            report.coverage,
            status.events,
            status.learned,
            status.latency_counts.copy(),
            sum(report.drifts.values()),
            len(report.classes),
        )

    def _sample(self, before: _Reading, now: _Reading) -> Sample:
        seconds, worker = now.time - before.time, self._worker
        latencies = [new - old for new, old in zip(now.latency_counts, before.latency_counts, strict=True)]
        return Sample(
            start=round(before.time, 3),
            time=round(now.time, 3),
            seconds=seconds,
            events_per_second=(now.events - before.events) / seconds,
            labels_per_second=(now.learned - before.learned) / seconds,
            after_gap=self.latest is None,
            accuracy=now.accuracy,
            coverage=now.coverage,
            estimated_accuracy=worker.published.latest().estimated_accuracy,
            latency_p50=latency_quantile(latencies, 0.5),
            latency_p99=latency_quantile(latencies, 0.99),
            lag=sum(worker.status.lag.values()) if worker.job.reads_kafka else None,
            drifts=max(now.drifts - before.drifts, 0),
            new_classes=max(now.classes - before.classes, 0),
        )


def _was_at_work(before: _Reading, now: _Reading, pause: float) -> bool:
    """A long batch also makes a reading late, but it uses the processor, and a frozen process does not."""
    seconds = now.time - before.time
    unexplained = seconds - pause - (now.cpu - before.cpu)
    return before.is_ready and now.is_ready and seconds > 0 and unexplained < _FROZEN_SECONDS


def latency_quantile(counts: Sequence[int], share: float) -> float | None:
    """Interpolate within a bucket, as Prometheus does."""
    totals = list(itertools.accumulate(counts))
    if not totals[-1]:
        return None
    rank = share * totals[-1]
    bucket = bisect.bisect_left(totals, rank)
    low, high = (0, *LATENCY_BOUNDS)[bucket], (*LATENCY_BOUNDS, LATENCY_BOUNDS[-1])[bucket]
    return high - (high - low) * (totals[bucket] - rank) / counts[bucket]
