"""The last minutes of a worker's figures, kept so that the page has curves from the moment it opens."""

import bisect
import collections
import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from stream_cls.worker import Worker
from stream_cls.worker.status import LATENCY_BOUNDS, Phase

PERIOD_SECONDS = 1.0
_SAMPLES = 600
_SHARE_OF_LOCK = 0.005  # A very large quality window is sampled less often.


class Sample(msgspec.Struct, frozen=True):
    """Rates, latencies, drifts and new classes are since the sample before."""

    time: float  # Seconds since 1970.
    accuracy: dict[str, float]
    events_per_second: float
    labels_per_second: float
    latency_p50: float | None
    latency_p99: float | None
    lag: int | None
    drifts: int
    new_classes: int


class _Reading(NamedTuple):
    at: float
    cost: float
    accuracy: dict[str, float]
    events: int
    learned: int
    latency_counts: list[int]
    drifts: int
    classes: int


class History:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._samples: collections.deque[Sample] = collections.deque(maxlen=_SAMPLES)

    def since(self, moment: float) -> list[Sample]:
        return [sample for sample in self._samples.copy() if sample.time > moment]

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

    def _record(self, over: threading.Event) -> None:
        before = self._read()
        while not over.wait(max(PERIOD_SECONDS, before.cost / _SHARE_OF_LOCK)):
            now = self._read()
            if self._worker.status.phase is not Phase.STARTING:
                self._samples.append(self._sample(before, now))
            before = now

    def _read(self) -> _Reading:
        status = self._worker.status
        started = time.thread_time()
        report = self._worker.report().model
        cost = time.thread_time() - started
        return _Reading(
            time.monotonic(),
            cost,
            {model: share for model, share in report.accuracy.items() if share is not None},
            status.events,
            status.learned,
            status.latency_counts.copy(),
            sum(report.drifts.values()),
            len(report.classes),
        )

    def _sample(self, before: _Reading, now: _Reading) -> Sample:
        seconds = now.at - before.at
        latencies = [new - old for new, old in zip(now.latency_counts, before.latency_counts, strict=True)]
        return Sample(
            time.time(),
            now.accuracy,
            (now.events - before.events) / seconds,
            (now.learned - before.learned) / seconds,
            latency_quantile(latencies, 0.5),
            latency_quantile(latencies, 0.99),
            sum(self._worker.status.lag.values()) if self._worker.job.reads_kafka else None,
            now.drifts - before.drifts,
            now.classes - before.classes,
        )


def latency_quantile(counts: Sequence[int], share: float) -> float | None:
    """Interpolate within a bucket, as Prometheus does."""
    totals = list(itertools.accumulate(counts))
    if not totals[-1]:
        return None
    rank = share * totals[-1]
    bucket = bisect.bisect_left(totals, rank)
    low, high = (0, *LATENCY_BOUNDS)[bucket], (*LATENCY_BOUNDS, LATENCY_BOUNDS[-1])[bucket]
    return high - (high - low) * (totals[bucket] - rank) / counts[bucket]
