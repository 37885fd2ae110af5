"""What a worker tells those who watch it."""

import bisect
import time
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

import msgspec

from stream_cls.events import DeadLetter, Reason
from stream_cls.worker.rejections import Rejections

if TYPE_CHECKING:
    from stream_cls.teacher.counts import TeacherCounts

LATENCY_BOUNDS = (
    *(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0),
)


class Phase(StrEnum):
    """A worker's life, in order. One whose batch cannot be committed goes back to REPLAYING."""

    STARTING = "starting"
    REPLAYING = "replaying"  # Alone: what was committed after its checkpoint.
    CATCHING_UP = "catching up"  # In a group: with the examples topic.
    JOINING = "joining the group"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"


class Notice(msgspec.Struct, frozen=True):
    time: float  # Seconds since 1970.
    message: str


@dataclass
class Status:
    """Counts since this process started. The worker writes them, and any thread may read them."""

    started: float = field(default_factory=time.time)
    events: int = 0
    skipped: int = 0  # By their input's mapping. They are not among the events.
    predictions: int = 0
    learned: int = 0
    failed_commits: int = 0
    rejected: Counter[Reason] = field(default_factory=lambda: Counter(dict.fromkeys(Reason, 0)))
    first_rejection: DeadLetter | None = None
    rejections: Rejections = field(default_factory=Rejections)
    last_drift: Notice | None = None
    teacher: "TeacherCounts | None" = None  # None without `teacher.url`.
    latency_counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    latency_sum: float = 0.0
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # Records, by topic and partition.
    checkpointed_at: float | None = None  # On `time.monotonic`, like the next.
    active_at: float | None = None  # When the loop last turned.
    phase: Phase = Phase.STARTING
    outage: str | None = None  # What it is waiting out now.
    trouble: str | None = None  # What went wrong with the work before, until some gets through.

    @property
    def up_to_date(self) -> bool:
        """Until then the model is blank, or older than one that has served."""
        return self.phase not in (Phase.STARTING, Phase.REPLAYING, Phase.CATCHING_UP)

    @property
    def unready(self) -> str | None:
        """Why the worker cannot serve, if so."""
        if self.phase in (Phase.STOPPING, Phase.STOPPED):
            return self.outage or self.phase
        return self.outage or self.trouble or (None if self.phase is Phase.RUNNING else self.phase)

    def published(self, predictions: int, seconds_since_read: float) -> None:
        self.predictions += predictions
        self.latency_counts[bisect.bisect_left(LATENCY_BOUNDS, seconds_since_read)] += predictions
        self.latency_sum += predictions * seconds_since_read
