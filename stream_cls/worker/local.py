"""The runtime of a worker that is alone: one engine, and recovery from its own checkpoint and journal."""

import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from stream_cls.batch import DOCUMENT, Events, Records
from stream_cls.decode import Decoder
from stream_cls.engine import Engine, Learner, warm_up
from stream_cls.engine.candidates import ByModel, Lookahead
from stream_cls.engine.replies import Replies
from stream_cls.engine.review_queue import Claim, ReviewQueue
from stream_cls.errors import SettingsError
from stream_cls.events import DeadLetter
from stream_cls.examples_log.erased_letters import without_erased
from stream_cls.join import JoinReport
from stream_cls.settings import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import OF_MODEL, settings_from, settings_reset, values_in, with_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Position
from stream_cls.streams.kafka.merge import sizes_of
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.wall_clock import now_ms
from stream_cls.worker.committer import BatchFailed, OffsetCommitter, committer_for
from stream_cls.worker.history import withheld
from stream_cls.worker.keeper import Keeper
from stream_cls.worker.last_line import LastLine, is_provisional
from stream_cls.worker.partial_reads import DONE, PartialReads
from stream_cls.worker.publisher import Processed
from stream_cls.worker.read_ahead import ReadAhead
from stream_cls.worker.retry import Stopped
from stream_cls.worker.runtime import READ_SECONDS, Batch, Context
from stream_cls.worker.splitting import within_memory
from stream_cls.worker.status import Phase
from stream_cls.worker.teaching import start_teaching

log = logging.getLogger(__name__)


class _Preparer(NamedTuple):
    """Does the work that needs no model. Another thread may use it, so it is replaced whole."""

    decoder: Decoder
    lookahead: Lookahead | None = None

    def prepare(self, records: Records) -> "_Prepared":
        """The documents of late labels are not known before the join."""
        events, invalid, skipped = self.decoder.decode_counting(records)
        if self.lookahead and (events.kinds == DOCUMENT).all():
            return _Prepared(self, events, invalid, skipped, self.lookahead.featurise(events.documents))
        return _Prepared(self, events, invalid, skipped, None)


class _Prepared(NamedTuple):
    by: _Preparer
    events: Events
    invalid: list[DeadLetter]
    skipped: int
    features: ByModel | None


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
        self._preparer: _Preparer
        self._saved_position: Position = None
        self._counted: dict[str, int] = {}  # By partition, the end of a batch that failed and is read again.
        self._committing_at = 0.0
        self._last_line: LastLine | None = None
        if directory := self._checkpoints.directory:
            self._last_line = LastLine(context.job, settings, directory, self._checkpoints.documents)
            self._publisher.observers.append(self._last_line.observe)
            if stored and self._last_line.undo_if_continued(stored):
                stored = self._checkpoints.load()
        self._changes_before_line: int | None = None
        self._open(stored)
        context.resources.callback(lambda: self._keeper.close())
        # What is replayed may have spent the credit that the checkpoint has.
        budget = stored.budget if stored and (stored.clean or not self.committer) else None
        self._teaching = start_teaching(context, settings, lambda: self._checkpoints.replies, budget)

    @property
    def learner(self) -> Learner:
        return self.engine.learner

    @property
    def reviews(self) -> ReviewQueue:
        return self.engine.reviews or ReviewQueue()

    def claim(self, claim: Claim) -> None:
        with self._context.lock:
            self.reviews.claim(claim)

    def join_report(self) -> JoinReport:
        return self.engine.join.report()

    def recover(self) -> None:
        context = self._context
        self._streams.open(self._positions)
        context.retry.call(self._streams.connect)
        if context.job.endless:
            warm_up(self.settings)
        if self._teaching and self._checkpoints.examples:
            self._teaching.cascade.read(self.learner, self._checkpoints.examples)
        if self.committer:
            context.status.phase = Phase.REPLAYING
            for records in self.committer.recover():
                self._process(records, replaying=True)
        with context.lock:
            if self.engine.settings != self.settings:
                self.engine.install(Learner(self.settings, self.learner.snapshot()))
                self._adopt()
            if self._last_line:
                self._last_line.retract_if_continued(self._streams.source, self.engine)
        opened_at = self._streams.opened_at
        if not context.job.reads_kafka and (self._teaching or DONE in (opened_at or {})):
            self._streams.source = PartialReads(self._streams.source, opened_at, follow=context.job.follow)
        if not context.job.endless:
            self._keeper.teach_shadows()

    def begin(self) -> None:
        job, source = self._context.job, self._streams.source
        if self.committer:
            self.committer.claim()
            if not self._teaching and self._checkpoints.has_replies:  # This run will not use them.
                self._checkpoints.replies.forget_records()
        if not (job.endless or self._teaching) and source.position() is not None:
            self._preparer = self._preparer._replace(lookahead=Lookahead(self.learner.candidates))
            self._streams.source = self._ahead = ReadAhead(source, lambda each: self._preparer.prepare(each))
        self._context.status.phase = Phase.RUNNING
        if job.endless:
            kept = f", with state in {job.state_folder}" if job.state_folder else ""
            log.info("reading %s%s", ", ".join(job.inputs), kept)

    def poll(self) -> Batch | None:
        try:
            return self._context.retry.call(self._read)
        except Stopped:
            return None

    def consult(self, batch: Batch) -> Batch:
        if not self._teaching:
            return batch
        return self._teaching.round_of(
            self.learner, self._preparer.decoder, self.engine.join.states_of, batch
        )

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
            self._changes_before_line = self.learner.changes
        predictions = 0
        for item in batch:
            self._checkpoints.note_change()
            if isinstance(item, DeadLetter):
                self._context.status.events += 1
                self._publisher.reject(without_erased([item], self.settings, self.learner.removed))
            else:
                predictions += sum(map(self._process, [item] if self._ahead else self._pieces_of(item)))
        self._committing_at = time.monotonic()
        return predictions

    def attend(self, batch_seconds: float) -> None:
        self._keeper.attend(batch_seconds)

    def has_last_work(self) -> bool:
        return self._keeper.has_last_work()

    def reconfigure(self, settings: Settings) -> None:
        learner = Learner(settings, self.learner.snapshot())
        learner.changes += 1
        self._keeper.install(learner)
        self._checkpoints.is_hurried = True

    def finish(self) -> None:
        source = self._streams.source
        if isinstance(source, PartialReads) and source.held and source.position() is None:
            self._context.status.predictions += self.process(
                source.read(0)
            )  # No start can read a pipe again.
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
        checkpoint.budget = self._teaching.cascade.budget.snapshot() if self._teaching else None
        if self._last_line:
            self._last_line.annotate(checkpoint)
        if self._changes_before_line not in (None, self.learner.changes):
            checkpoint.undo = None  # Going back would lose that change.
        self._keeper.annotate(checkpoint)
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
        self.engine = Engine(settings, self._checkpoints.documents, stored.engine if stored else None)
        if not (context.job.endless or context.job.state_folder):
            self.engine.reviews = None
        self._checkpoints.open_examples(self.settings, stored)
        self._keeper = Keeper(self.engine, self._checkpoints, stored, context.lock, self._adopt_settings)
        self._adopt()

    def _adopt_settings(self) -> None:
        self.settings = self.engine.settings
        self._adopt()

    def _adopt(self) -> None:
        """Fit what depends on the engine's learner to the one that it now has."""
        settings, lookahead = self.engine.settings, self._ahead and Lookahead(self.learner.candidates)
        self._preparer = _Preparer(Decoder(settings), lookahead or None)
        if self._context.job.endless:  # Loading river's detectors would take longer than most files do.
            self.learner.scorecard.watch.start(settings.drift.detector)

    def _start_over(self) -> None:
        """The engine cannot take a batch back, so recover as after a crash, and read its records again."""
        context = self._context
        log.warning("a batch cannot be committed; going on with batches of %d bytes", context.budget.bytes)
        context.status.phase, context.status.outage = Phase.REPLAYING, None
        for name, end in self._streams.source.position().items():
            self._counted[name] = max(end, self._counted.get(name, 0))
        self._keeper.close()
        self.release(wait=True)
        for outbox in self._streams.outboxes.values():
            outbox.discard()
        stored = self._checkpoints.load()
        # A change that was not saved is made again, if it is still asked for.
        if stored and stored.request != self._keeper.last_request:
            self.settings = with_values(self.settings, stored.model_settings(everything=True), *OF_MODEL)
        with context.lock:
            self._open(stored)

    def _read(self) -> Batch:
        source, wait = self._streams.source, 0 if self._keeper.is_eager else READ_SECONDS
        if isinstance(source, KafkaSource):
            return source.read(wait, self._context.budget.bytes)
        if source.finished:  # Only the last work is left.
            time.sleep(wait / 10)
            return ()
        return source.read(wait)

    def _with_replies(self, events: Events, *, replaying: bool) -> tuple[Events, Replies | None]:
        """A replay needs them even if this start has no teacher."""
        if not (self._teaching or (replaying and self._checkpoints.has_replies)):
            return events, None
        from stream_cls.teacher.recall import with_replies

        return with_replies(events, self._checkpoints.replies.cache, self.engine.settings)

    def _pieces_of(self, records: Records) -> Iterator[Records]:
        """No piece has both records that were counted and others."""
        cut = int(records.places.searchsorted(self._counted.get(records.source, 0)))
        if 0 < cut < len(records.places):
            yield from self._context.splitter.of(records.take(slice(cut)))
            records = records.take(slice(cut, None))
        yield from self._context.splitter.of(records)

    def _process(self, records: Records, *, replaying: bool = False) -> int:
        prepared = self._ahead.next_prepared() if self._ahead else None
        if not prepared or prepared.by is not self._preparer:  # It was read ahead under other settings.
            own = _Preparer(Decoder(self.engine.settings)) if self._ahead else self._preparer
            prepared = self._context.retry.call(partial(own.prepare, records))
        _, whole, invalid, skipped, ready = prepared
        invalid = without_erased(invalid, self.engine.settings, self.learner.removed)
        counted = replaying or (self._counted and records.places[0] < self._counted.get(records.source, 0))
        pieces, predictions = within_memory(whole, self.engine.join), 0
        live = not self._streams.is_history(records)
        read_on = self._ahead.top_up if self._ahead else None
        for events in pieces:
            events, replies = self._with_replies(events, replaying=replaying)
            with self._context.lock, self.learner.served_by.model.meanwhile(read_on):
                features = ready if len(pieces) == 1 else None
                outcome = self.engine.process(events, features, published=live, now=now_ms(), replies=replies)
            self._keeper.log(events, outcome)
            if self._teaching:
                plan = outcome.plan
                self._teaching.cascade.observe(self.learner, plan.operations, events.ids.take(plan.events))
            outcome = outcome if live else withheld(outcome)
            processed, invalid, skipped = Processed(events, invalid, outcome, skipped), [], 0
            self._publisher.write(records, processed, replaying=replaying)
            if not counted:
                self._publisher.count(processed)
            predictions += outcome.predictions.size
        if self.committer and not replaying:
            self.committer.has_read(records)
        return predictions


def _size_of(batch: Batch) -> int:
    return sum(int(sizes_of(item).sum()) for item in batch if isinstance(item, Records))
