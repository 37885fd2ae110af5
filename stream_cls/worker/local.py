"""The runtime of a worker that is alone: one engine, and recovery from its own checkpoint and journal."""

import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial

from stream_cls.batch import DOCUMENT, Events, Records, Snapshot
from stream_cls.decode import Decoder
from stream_cls.engine import Engine, Learner, warm_up
from stream_cls.engine.candidates import ByModel, Lookahead
from stream_cls.errors import SettingsError
from stream_cls.events import DeadLetter
from stream_cls.join import JoinReport
from stream_cls.settings import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import OF_MODEL, settings_from, settings_reset, values_in, with_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Position
from stream_cls.streams.kafka.merge import sizes_of
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.committer import BatchFailed, OffsetCommitter, committer_for
from stream_cls.worker.last_line import LastLine, is_provisional
from stream_cls.worker.publisher import Processed
from stream_cls.worker.read_ahead import ReadAhead
from stream_cls.worker.retry import Stopped
from stream_cls.worker.runtime import READ_SECONDS, Batch, Context
from stream_cls.worker.splitting import within_memory
from stream_cls.worker.status import Phase

log = logging.getLogger(__name__)

_Prepared = tuple[Events, list[DeadLetter], ByModel | None]


class LocalRuntime:
    def __init__(self, context: Context, settings: Settings, stored: Checkpoint | None) -> None:
        if context.job.group:
            raise SettingsError("a job with a group needs a group's runtime")
        if stored and (reset := settings_reset(stored.learner, settings)):
            log.warning(
                "the last run had other values, and these are now at their defaults: %s", ", ".join(reset)
            )
        self._context, self.settings = context, settings
        self._streams, self._checkpoints, self._publisher = (
            context.streams,
            context.checkpoints,
            context.publisher,
        )
        self._ahead: ReadAhead[_Prepared] | None = None
        self._saved_position: Position = None
        self._counted: dict[str, int] = {}  # By partition, the end of a batch that failed and is read again.
        self._committing_at = 0.0
        self._last_line: LastLine | None = None
        if directory := self._checkpoints.directory:
            self._last_line = LastLine(context.job, settings, directory, self._checkpoints.documents)
            self._publisher.observers.append(self._last_line.observe)
            if stored and self._last_line.undo_if_continued(stored):
                stored = self._checkpoints.load()
        self._open(stored)

    @property
    def learner(self) -> Learner:
        return self.engine.learner

    def join_report(self) -> JoinReport:
        return self.engine.join.report()

    def recover(self) -> None:
        context = self._context
        self._streams.open(self._positions)
        context.retry.call(self._streams.connect)
        if context.job.endless:
            warm_up(self.settings)
        if self.committer:
            context.status.phase = Phase.REPLAYING
            for records in self.committer.recover():
                self._process(records, replaying=True)
        with context.lock:
            if self.engine.settings != self.settings:
                self._use(self.settings, self.engine.snapshot())
            if self._last_line:
                self._last_line.retract_if_continued(self._streams.source, self.engine)

    def begin(self) -> None:
        job, source = self._context.job, self._streams.source
        if self.committer:
            self.committer.claim()
        if not job.endless and source.position() is not None:
            prepare = partial(self._prepare, Lookahead(self.learner.candidates))
            self._streams.source = self._ahead = ReadAhead(source, prepare)
        self._context.status.phase = Phase.RUNNING
        if job.endless:
            kept = f", with state in {job.state_folder}" if job.state_folder else ""
            log.info("reading %s%s", ", ".join(job.inputs), kept)

    def poll(self) -> Batch | None:
        try:
            return self._context.retry.call(self._read)
        except Stopped:
            return None

    @contextlib.contextmanager
    def transaction(self, batch: Batch) -> Iterator[None]:
        source, budget = self._streams.source, self._context.budget
        try:
            yield
        except BatchFailed:
            budget.failed(_size_of(batch))
            self._start_over()
            return
        if isinstance(source, KafkaSource):
            if budget.is_reduced:
                budget.succeeded(_size_of(batch), time.monotonic() - self._committing_at)
            self._context.status.lag = source.lag()
            if source.position() != self._saved_position:  # Transaction markers move it too.
                self._checkpoints.note_change()

    def process(self, batch: Batch) -> int:
        if batch and self._last_line and is_provisional(self._streams.source.position()):
            self._last_line.set_aside(self.checkpoint())
        predictions = 0
        for item in batch:
            self._checkpoints.note_change()
            if isinstance(item, DeadLetter):
                self._context.status.events += 1
                self._publisher.reject([item])
            else:
                predictions += sum(map(self._process, [item] if self._ahead else self._pieces_of(item)))
        self._committing_at = time.monotonic()
        return predictions

    def finish(self) -> None:
        if self._streams.source.finished and not self._checkpoints.directory:
            with self._context.lock:
                unmatched = self.engine.join.drain()
            self._publisher.reject(unmatched)

    def checkpoint(self) -> Checkpoint:
        self._saved_position = self._streams.source.position()
        with self._context.lock:
            checkpoint = Checkpoint(**self.engine.snapshot(), undo=self._undo)
        checkpoint.settings = values_in(self.settings, *OF_MODEL, Scope.STREAM)
        checkpoint.positions = self._streams.positions()
        checkpoint.commit = self.committer.last_commit if self.committer else self._earlier_commit
        if self._last_line:
            self._last_line.annotate(checkpoint)
        return checkpoint

    def release(self, *, wait: bool) -> None:
        if needed := self._checkpoints.settle(wait=wait):
            if needed.join:
                with self._context.lock:
                    self.engine.join.release(needed.join)
            if self.committer:
                self.committer.trim(needed.commit_number)

    def _open(self, stored: Checkpoint | None) -> None:
        context, settings = self._context, self.settings
        self._positions = stored.positions if stored else {}
        # A later checkpoint carries these over, even if this job has no use for them.
        self._earlier_commit, self._undo = (stored.commit, stored.undo) if stored else (None, None)
        self.committer: OffsetCommitter | None = committer_for(
            context.job, settings, self._streams, self._checkpoints.directory, stored, context.retry
        )
        if self.committer and stored and not stored.clean:  # Replay under the settings that published.
            settings = with_values(settings_from(stored.settings), settings, Scope.PROCESS)
        self._use(settings, stored.engine if stored else None)

    def _use(self, settings: Settings, stored: Snapshot | None) -> None:
        self._decoder = Decoder(settings)
        self.engine = Engine(settings, self._checkpoints.documents, stored)
        if self._context.job.endless:  # Loading river's detectors would take longer than most files do.
            self.learner.scorecard.watch.start(settings.drift.detector)

    def _start_over(self) -> None:
        """The engine cannot take a batch back, so recover as after a crash, and read its records again."""
        context = self._context
        log.warning("a batch cannot be committed; going on with batches of %d bytes", context.budget.bytes)
        context.status.phase, context.status.outage = Phase.REPLAYING, None
        for name, end in self._streams.source.position().items():
            self._counted[name] = max(end, self._counted.get(name, 0))
        self.release(wait=True)
        for outbox in self._streams.outboxes.values():
            outbox.discard()
        stored = self._checkpoints.load()
        with context.lock:
            self._open(stored)

    def _read(self) -> Batch:
        if isinstance(source := self._streams.source, KafkaSource):
            return source.read(READ_SECONDS, self._context.budget.bytes)
        return source.read(READ_SECONDS)

    def _pieces_of(self, records: Records) -> Iterator[Records]:
        """No piece has both records that were counted and others."""
        cut = int(records.places.searchsorted(self._counted.get(records.source, 0)))
        if 0 < cut < len(records.places):
            yield from self._context.splitter.of(records.take(slice(cut)))
            records = records.take(slice(cut, None))
        yield from self._context.splitter.of(records)

    def _prepare(self, lookahead: Lookahead | None, records: Records) -> _Prepared:
        """Do the work that needs no model. The documents of late labels are not known before the join."""
        events, invalid = self._decoder.decode(records)
        if lookahead and (events.kinds == DOCUMENT).all():
            return events, invalid, lookahead.featurise(events.documents)
        return events, invalid, None

    def _process(self, records: Records, *, replaying: bool = False) -> int:
        whole, invalid, ready = self._ahead.next_prepared() if self._ahead else self._prepare(None, records)
        counted = replaying or (self._counted and records.places[0] < self._counted.get(records.source, 0))
        pieces, predictions = within_memory(whole, self.engine.join), 0
        for events in pieces:
            if self._ahead:
                self._ahead.top_up()
            with self._context.lock:
                outcome = self.engine.process(events, ready if len(pieces) == 1 else None)
            processed, invalid = Processed(events, invalid, outcome), []
            self._publisher.write(records, processed, replaying=replaying)
            if not counted:
                self._publisher.count(processed)
            predictions += outcome.predictions.size
        if self.committer and not replaying:
            self.committer.has_read(records)
        return predictions


def _size_of(batch: Batch) -> int:
    return sum(int(sizes_of(item).sum()) for item in batch if isinstance(item, Records))
