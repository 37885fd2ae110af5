"""The worker: read, classify, publish, commit, and now and then save."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from stream_cls.engine import Learner
from stream_cls.engine.reporting import report_of
from stream_cls.engine.review_queue import ReviewQueue
from stream_cls.errors import SettingsError, StreamClsError
from stream_cls.join import JoinReport
from stream_cls.quality.report import Report
from stream_cls.settings import Settings, changed
from stream_cls.settings.reloading import overruling, with_live_values
from stream_cls.settings.retention import examples_age_ms
from stream_cls.settings.stored import Configure, recall
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Source
from stream_cls.streams.kafka.budget import Budget
from stream_cls.wall_clock import now_ms
from stream_cls.worker.answering import Answering, Unavailable
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.inputs import check_formats, label_address, name_of
from stream_cls.worker.job import Job
from stream_cls.worker.local import LocalRuntime
from stream_cls.worker.publisher import Publisher
from stream_cls.worker.retry import Retry, Stopped
from stream_cls.worker.runtime import Context, Runtime
from stream_cls.worker.splitting import BatchSplitter
from stream_cls.worker.status import Phase, Status
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)


class Reports(NamedTuple):
    model: Report
    join: JoinReport
    at_start: "Reports | None"  # As the model last came up to date. None while it is not.


class Worker(Answering):
    """Runs one job: `Worker(Job(["in.jsonl"], "out.jsonl"), Settings()).run()`.

    In place of settings it takes a function that lays changes over those stored with the model.
    It holds its state directory from now until `run` returns or `close` is called. Other threads may
    read `status` and `published`, and call `predict`, `explain`, `report` and `reviewing`.
    """

    def __init__(
        self,
        job: Job,
        settings: Settings | Configure,
        runtime: Callable[[Context, Settings, Checkpoint | None], Runtime] = LocalRuntime,
    ) -> None:
        super().__init__()
        configure = settings if callable(settings) else lambda _: settings
        self.job, self.status = job, Status()
        self._retry, self._splitter = Retry(self.status), BatchSplitter()
        self._at_start: Reports | None = None
        self._configure, self._reloading = configure, False
        with contextlib.ExitStack() as guard:
            resources = self._resources = guard.enter_context(contextlib.ExitStack())
            checkpoints = self._checkpoints = Checkpoints(
                job.state_folder, configure(Settings()), self.status, in_group=bool(job.group)
            )
            resources.callback(checkpoints.close)
            stored, directory = checkpoints.load(), checkpoints.directory
            own = _settings_for(job, configure, stored)
            check_formats(job, own)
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
        """A rebuild, a SIGHUP or a group's examples topic may bring others at any time."""
        return self.runtime.settings

    @property
    def source(self) -> Source:
        return self._streams.source

    def run(self) -> None:
        """Work until the input ends or `stop` is called."""
        try:
            self._start()
            while not self._retry.stopping and (not self.source.finished or self.runtime.has_last_work()):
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

    def reload(self) -> None:
        """Ask `run` to read its settings again, and apply the live ones. A signal handler may call this."""
        self._reloading = True

    def close(self) -> None:
        self._resources.close()

    def report(self) -> Reports:
        with self._lock:
            at_start = self._at_start if self.status.up_to_date else None
            return Reports(report_of(self.runtime.learner), self.runtime.join_report(), at_start)

    @contextlib.contextmanager
    def reviewing(self, *, urgent: bool = True) -> Iterator[tuple[ReviewQueue, Learner]]:
        """Lend the review queue and the model, to be read. The stream waits meanwhile.

        What an open page keeps asking for is not `urgent`, or the batches would stay short.
        """
        if urgent:
            self._expect_requests()
        with self._lock:
            learner = self._serving()
            yield self.runtime.reviews, learner

    def _expect_requests(self) -> None:
        self._splitter.expect_requests()

    def _serving(self) -> Learner:
        if not self.status.up_to_date:
            raise Unavailable(f"the model is not up to date yet: {self.status.unready}")
        return self.runtime.learner

    def _start(self) -> None:
        self.runtime.recover()
        self._at_start = self.report()
        self._save(clean=False)
        self.runtime.release(wait=True)
        self.runtime.begin()

    def _turn(self) -> None:
        if (batch := self.runtime.poll()) is not None:
            self._retry.call(partial(self._publisher.prepare, self.job.output, self.settings))
            read_at = time.monotonic()
            batch = self.runtime.consult(batch)
            with self.runtime.transaction(batch):
                self._commit(read_at, self.runtime.process(batch))
            if self.status.up_to_date and not self._retry.stopping:
                self.runtime.attend(time.monotonic() - read_at)
                self._expire_reviews()
                if self._reloading:
                    self._reload()
        self._publisher.warnings.note((), time.monotonic())

    def _expire_reviews(self) -> None:
        if max_age := examples_age_ms(self.settings.examples, self.settings.join):
            with self._lock:
                if self.runtime.reviews.expire(now_ms() - max_age):
                    self._checkpoints.note_change()

    def _reload(self) -> None:
        self._reloading = False
        try:
            settings, applied, left = with_live_values(
                self.settings, lambda base: _fitted_to(self.job, self._configure(base))
            )
            if applied:
                _check(self.job, settings)
                self.runtime.reconfigure(settings)
        except StreamClsError as error:
            log.error("the settings stay as they were: %s", error)
            return
        log.info("read the settings again; changed: %s", ", ".join(applied) or "none")
        if left:
            log.warning("these need a restart, or stream-cls rebuild: %s", ", ".join(left))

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
            address = label_address(self.job, self.settings)
            checkpoint.clean, checkpoint.label_input = clean, name_of(address) if address else ""
            self._checkpoints.save(checkpoint)


def _settings_for(job: Job, configure: Configure, stored: Checkpoint | None) -> Settings:
    settings = configure(Settings())
    if stored:  # A group's worker recalls them again, once it has read the examples topic.
        quiet = bool(job.group)
        configure = overruling(configure, stored.learner.get("superseded", {}), quiet=quiet)
        settings = recall(stored.remembered, stored.model_settings(), configure, quiet=quiet)
    _check(job, settings)
    if settings.encoder.descriptions and not (settings.encodes or settings.teacher.url):
        log.warning("encoder.descriptions only names classes, without features.encoder or teacher.url")
    return _fitted_to(job, settings)


def _fitted_to(job: Job, settings: Settings) -> Settings:
    # Only `inspect` reads the lexicon, and only from a state directory.
    return settings if job.state_folder else changed(settings, {"model.lexicon_words": 0})


def _check(job: Job, settings: Settings) -> None:
    if settings.review.share and not (job.review or job.state_folder or job.endless):
        raise SettingsError(
            "review.share is above 0, but the queue would end with the run; give --state or --review"
        )
    # Not a check of `Settings`, since a model is stored with one of these and without the other.
    if settings.quality.confirm_after_seconds >= settings.join.age_limit_days * 86_400:
        raise SettingsError(
            "quality.confirm_after_seconds must be shorter than join.max_age_days, "
            "or documents would be forgotten before their answers are confirmed"
        )
