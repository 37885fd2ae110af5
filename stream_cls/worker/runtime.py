"""What differs between a worker that is alone and one in a group."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Protocol

from stream_cls.batch import Records
from stream_cls.engine import Learner
from stream_cls.engine.review_queue import Claim, ReviewQueue
from stream_cls.events import DeadLetter
from stream_cls.join import JoinReport
from stream_cls.settings import Settings
from stream_cls.settings.stored import Configure
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.kafka.budget import Budget
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.job import Job
from stream_cls.worker.publisher import Publisher
from stream_cls.worker.retry import Retry
from stream_cls.worker.splitting import BatchSplitter
from stream_cls.worker.status import Status
from stream_cls.worker.streams import Streams

READ_SECONDS = 0.1  # Also how soon an idle worker notices a stop.

Batch = Sequence[Records | DeadLetter]


@dataclass(frozen=True)
class Context:
    """The parts that a worker shares with its runtime."""

    job: Job
    configure: Configure
    status: Status
    lock: threading.Lock  # Held while the learner or a join changes, since other threads read them.
    retry: Retry
    streams: Streams
    publisher: Publisher
    checkpoints: Checkpoints
    budget: Budget
    splitter: BatchSplitter
    resources: ExitStack  # Closed with the worker.


class Committer(Protocol):
    """The steps of a commit to Kafka, which the worker puts in order."""

    transactional: bool

    def due(self, urgent: bool) -> bool: ...

    def write_journal(self) -> None: ...

    def commit(self) -> None: ...


class Runtime(Protocol):
    """A worker calls `recover` and `begin`, then `poll` and `process` for each batch, and `finish` last."""

    settings: Settings

    @property
    def learner(self) -> Learner: ...

    @property
    def committer(self) -> Committer | None: ...

    @property
    def reviews(self) -> ReviewQueue: ...

    def claim(self, claim: Claim) -> None:
        """Return once the review queue has seen it, or raise `Unavailable`. Any thread may call this."""

    def join_report(self) -> JoinReport: ...

    def recover(self) -> None:
        """Bring the model up to date with what was committed. A checkpoint follows."""

    def begin(self) -> None:
        """Get ready for new input, once that checkpoint is durable."""

    def poll(self) -> Batch | None:
        """Wait briefly for input. Return None if a stop came first, with nothing in hand."""

    def consult(self, batch: Batch) -> Batch:
        """Ask any teacher, before a transaction begins. Return what to process; the rest is read again."""

    def transaction(self, batch: Batch) -> AbstractContextManager[None]:
        """Enclose `process` and the commit. If those fail, go back to the last commit."""

    def process(self, batch: Batch) -> int:
        """Answer the batch, hand the results to the publisher, and return the number of predictions."""

    def attend(self, batch_seconds: float) -> None:
        """Do a little of any long work, after a batch that took this long."""

    def has_last_work(self) -> bool:
        """Whether to go on turning, though the input has ended."""

    def reconfigure(self, settings: Settings) -> None:
        """Go on under other live settings, or raise and change nothing."""

    def finish(self) -> None:
        """Get ready for the last commit."""

    def checkpoint(self) -> Checkpoint: ...

    def release(self, *, wait: bool) -> None:
        """If a checkpoint has become durable, drop what only older ones needed."""
