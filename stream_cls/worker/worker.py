"""The worker: read, classify, publish, commit, and now and then save."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Documents, Events
from stream_cls.engine import Explanation, Learner, explain
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError, StreamClsError
from stream_cls.join import JoinReport
from stream_cls.quality.report import Report
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import Configure, recall
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Source
from stream_cls.streams.kafka.budget import Budget
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.job import Job
from stream_cls.worker.local import LocalRuntime
from stream_cls.worker.publisher import Publisher
from stream_cls.worker.retry import Retry, Stopped
from stream_cls.worker.runtime import Context, Runtime
from stream_cls.worker.splitting import BatchSplitter
from stream_cls.worker.status import Phase, Status
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)


class Unavailable(StreamClsError):
    """A request that the worker cannot answer now, though it may in a moment."""


class Reports(NamedTuple):
    model: Report
    join: JoinReport
    at_start: "Reports | None"  # As the model last came up to date. None while it is not.


class Worker:
    """Runs one job: `Worker(Job(["in.jsonl"], "out.jsonl"), Settings()).run()`.

    In place of settings it takes a function that lays changes over those stored with the model.
    It holds its state directory from now until `run` returns or `close` is called. Other threads may
    read `status` and `published`, and call `predict`, `explain` and `report`.
    """

    def __init__(
        self,
        job: Job,
        settings: Settings | Configure,
        runtime: Callable[[Context, Settings, Checkpoint | None], Runtime] = LocalRuntime,
    ) -> None:
        configure = settings if callable(settings) else lambda _: settings
        self.job, self.status = job, Status()
        self._retry, self._lock, self._splitter = Retry(self.status), threading.Lock(), BatchSplitter()
        self._at_start: Reports | None = None
        self._writer: tuple[Settings, PredictionWriter] | None = None  # For requests. Guarded by the lock.
        with contextlib.ExitStack() as guard:
            resources = self._resources = guard.enter_context(contextlib.ExitStack())
            checkpoints = self._checkpoints = Checkpoints(
                job.state_folder, configure(Settings()), self.status, in_group=bool(job.group)
            )
            resources.callback(checkpoints.close)
            stored, directory = checkpoints.load(), checkpoints.directory
            own = _settings_for(job, configure, stored)
            streams = self._streams = Streams(job, own, directory.dead_letters_path if directory else None)
            resources.callback(streams.close)
            publisher = self._publisher = Publisher(streams, self.status, own.quality.window)
            self.published, self.observers = publisher.published, publisher.observers
            context = Context(
                job=job,
                configure=configure,
                status=self.status,
                lock=self._lock,
                retry=self._retry,
                streams=streams,
                publisher=publisher,
                checkpoints=checkpoints,
                budget=Budget(quick_seconds=own.kafka.timeout_seconds / 10),
                splitter=self._splitter,
                resources=resources,
            )
            self.runtime = runtime(context, own, stored)
            guard.pop_all()

    @property
    def settings(self) -> Settings:
        """A group's worker takes some of them from the examples topic, at any time."""
        return self.runtime.settings

    @property
    def source(self) -> Source:
        return self._streams.source

    def run(self) -> None:
        """Work until the input ends or `stop` is called."""
        try:
            self._start()
            while not self._retry.stopping and not self.source.finished:
                self._turn()
                if not self.status.up_to_date:
                    self._start()
            self.status.phase, self.status.outage = Phase.STOPPING, None
            self.runtime.finish()
            self._commit(time.monotonic(), 0, last=True)
        except Stopped:
            log.warning("stopped before the work in hand was committed; the next start takes it up again")
        finally:
            if self.status.up_to_date:
                self.status.phase, self.status.outage = Phase.STOPPED, None
            self.close()

    def stop(self) -> None:
        """Ask `run` to finish its batch, save and return. Any thread or signal handler may call this."""
        self._retry.stopping = True

    def close(self) -> None:
        self._resources.close()

    def predict(self, events: Events, read_under: Settings) -> list[bytes]:
        """Return each document's prediction as JSON, and change nothing."""
        self._splitter.expect_requests()
        with self._lock:
            decisions = self._learner_for(read_under).predict(events.documents)
            if not self._writer or self._writer[0] is not read_under:
                self._writer = read_under, PredictionWriter(read_under)
            lines = self._writer[1].lines(decisions, np.arange(events.documents.size), events.ids)
        return [lines.raw(i) for i in range(lines.size)]

    def explain(self, documents: Documents, i: int, top: int, read_under: Settings) -> Explanation:
        self._splitter.expect_requests()
        with self._lock:
            return explain(self._learner_for(read_under), documents, i, top)

    def report(self) -> Reports:
        with self._lock:
            at_start = self._at_start if self.status.up_to_date else None
            return Reports(report_of(self.runtime.learner), self.runtime.join_report(), at_start)

    def _learner_for(self, settings: Settings) -> Learner:
        if not self.status.up_to_date:
            raise Unavailable(f"the model is not up to date yet: {self.status.unready}")
        if settings is not self.settings:
            raise Unavailable("the group's settings changed while the request was read")
        return self.runtime.learner

    def _start(self) -> None:
        self.runtime.recover()
        self._at_start = self.report()
        self._save(clean=False)
        self.runtime.release(wait=True)
        self.runtime.begin()

    def _turn(self) -> None:
        if (batch := self.runtime.poll()) is not None:
            read_at = time.monotonic()
            with self.runtime.transaction(batch):
                self._commit(read_at, self.runtime.process(batch))
        self._publisher.warnings.note((), time.monotonic())

    def _commit(self, read_at: float, predictions: int, *, last: bool = False) -> None:
        """The commit order. Wherever a crash cuts it, no offset or checkpoint is ahead of the output.

        1. Deliver to every sink that is outside the transaction.
        2. Journal what recovery needs: the order of the reads or, in a group, the new documents.
        3. Commit the input's offsets, and with those the transaction's output.
        4. Checkpoint, if it is time.
        5. Once a checkpoint is durable, drop what only older ones needed.
        """
        saving, committer = last or self._checkpoints.due(), self.runtime.committer
        for sink in self._streams.sinks:
            self._retry.call(sink.flush)
        visible_at = time.monotonic()
        if committer and committer.due(urgent=saving):
            committer.write_journal()
            committer.commit()
            visible_at = time.monotonic() if committer.transactional else visible_at
        self.status.published(predictions, visible_at - read_at)
        if saving:
            self._save(clean=last)
        self.runtime.release(wait=last)

    def _save(self, *, clean: bool) -> None:
        if self._checkpoints.directory:
            self.runtime.release(wait=True)
            checkpoint = self.runtime.checkpoint()
            checkpoint.clean = clean
            self._checkpoints.save(checkpoint)


def _settings_for(job: Job, configure: Configure, stored: Checkpoint | None) -> Settings:
    settings = configure(Settings())
    if stored:  # A group's worker recalls them again, once it has read the examples topic.
        settings = recall(stored.remembered, stored.model_settings(), configure, quiet=bool(job.group))
    # Not a check of `Settings`, since a model is stored with one of these and without the other.
    if settings.quality.confirm_after_seconds >= settings.join.age_limit_days * 86_400:
        raise SettingsError(
            "quality.confirm_after_seconds must be shorter than join.max_age_days, "
            "or documents would be forgotten before their answers are confirmed"
        )
    # Only `inspect` reads the lexicon, and only from a state directory.
    return settings if job.state_folder else changed(settings, {"model.lexicon_words": 0})
