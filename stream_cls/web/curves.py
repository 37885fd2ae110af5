"""A worker's figures over the last ten minutes, hour and day, each in a bounded number of samples."""

import logging
import threading
from collections import deque
from pathlib import Path
from typing import Literal

import msgspec

from stream_cls.state.durable import replacing

log = logging.getLogger(__name__)

Span = Literal["10m", "1h", "24h"]
SPANS: dict[Span, tuple[int, int]] = {"10m": (600, 1), "1h": (3600, 10), "24h": (86_400, 120)}
"""The seconds that each covers, and those of one of its samples."""


class Sample(msgspec.Struct, frozen=True, omit_defaults=True):
    """Shares are as they stood at `time`. Rates and counts cover the `seconds` of work since `start`."""

    start: float  # Seconds since 1970, like the next.
    time: float
    seconds: float
    events_per_second: float
    labels_per_second: float
    after_gap: bool = False  # The worker was down, frozen or not ready at some time since the sample before.
    accuracy: dict[str, float] = {}  # "served" is among the answers that were given.
    coverage: float | None = None
    estimated_accuracy: float | None = None
    latency_p50: float | None = None  # This and the next two are the highest of any second.
    latency_p99: float | None = None
    lag: int | None = None
    drifts: int = 0
    new_classes: int = 0

    def followed_by(self, later: "Sample") -> "Sample":
        seconds = self.seconds + later.seconds

        def mean(name: str) -> float:
            return float(sum(getattr(each, name) * each.seconds for each in (self, later)) / seconds)

        def highest(name: str) -> float | None:
            return max((v for each in (self, later) if (v := getattr(each, name)) is not None), default=None)

        return msgspec.structs.replace(
            later,
            start=self.start,
            seconds=seconds,
            after_gap=self.after_gap or later.after_gap,
            drifts=self.drifts + later.drifts,
            new_classes=self.new_classes + later.new_classes,
            **{name: mean(name) for name in ("events_per_second", "labels_per_second")},
            **{name: highest(name) for name in ("latency_p50", "latency_p99", "lag")},
        )


class Curves:
    """Any thread may use it. Its file holds numbers and the names of models, and nothing of any event."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock, self._is_saved = path, threading.Lock(), True
        stored = _load(path) if path else {}
        self._samples = {
            span: deque(stored.get(span, ()), seconds // period + 1)
            for span, (seconds, period) in SPANS.items()
        }

    def add(self, sample: Sample) -> None:
        with self._lock:
            self._is_saved = False
            for span, samples in self._samples.items():
                while samples and samples[-1].time >= sample.time:  # The clock was set back.
                    samples.pop()
                period = SPANS[span][1]
                if samples and samples[-1].time // period == sample.time // period:
                    samples[-1] = samples[-1].followed_by(sample)
                else:
                    samples.append(sample)

    def since(self, span: Span, moment: float, now: float) -> list[Sample]:
        """The last sample grows until its period is over, so it may come again with the same `start`."""
        moment = max(moment if moment <= now else 0, now - SPANS[span][0])
        with self._lock:
            return [sample for sample in self._samples[span] if moment < sample.time <= now]

    def save(self) -> None:
        """Curves are not worth stopping a worker for, so a failure is only logged."""
        if self._is_saved or not self._path:
            return
        with self._lock:
            data, self._is_saved = msgspec.json.encode({k: list(v) for k, v in self._samples.items()}), True
        try:
            with replacing(self._path) as file:
                file.write(data)
        except OSError as error:
            log.warning("cannot keep the page's curves in %s: %s", self._path, error.strerror)


def _load(path: Path) -> dict[Span, list[Sample]]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[Span, list[Sample]])
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError) as error:
        log.warning("the page's curves start afresh, since %s cannot be read: %s", path, error)
        return {}
