"""The worker: read, classify, publish, commit, and now and then save."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np

from stream_cls.batch import DOCUMENT, Events, Records, Snapshot, Strings
from stream_cls.decode import Decoder
from stream_cls.engine import Engine, Outcome, warm_up
from stream_cls.engine.featurising import ByModel, Lookahead
from stream_cls.errors import SettingsError
from stream_cls.events import DeadLetter
from stream_cls.quality.published import Published
from stream_cls.settings import Settings, changed
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import (
    OF_MODEL,
    recall,
    remembered_in,
    settings_from,
    settings_reset,
    stored_settings,
    values_in,
    with_values,
)
from stream_cls.streams.interface import Position, Source
from stream_cls.streams.kafka.budget import Budget
from stream_cls.streams.kafka.merge import sizes_of
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.job import Job
from stream_cls.worker.last_line import LastLine, is_provisional
from stream_cls.worker.ledger import BatchFailed, Committer, ledger_for
from stream_cls.worker.patience import Patience, Stopped
from stream_cls.worker.pieces import Pieces, within_memory
from stream_cls.worker.read_ahead import ReadAhead
from stream_cls.worker.rejections import RejectionWarnings
from stream_cls.worker.status import Status
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)

READ_SECONDS = 0.1  # Also how soon an idle worker notices a stop.

_Prepared = tuple[Events, list[DeadLetter], ByModel | None]


class Worker:
    """Runs one job: `Worker(Job(["in.jsonl"], "out.jsonl"), Settings()).run()`.

    In place of settings it takes a function that lays changes over those stored with the model.
    It holds its state directory from now until `run` returns or `close` is called. Other threads may
    read `status` and `published` at any time, and use `engine` while they hold `lock`.
    """

    def __init__(self, job: Job, settings: Settings | Callable[[Settings], Settings]) -> None:
        self._configure = configure = settings if callable(settings) else lambda _: settings
        self.job, self.status, self.lock = job, Status(), threading.Lock()
        self.first_rejection: DeadLetter | None = None
        self.observers: list[Callable[[Events, Outcome], None]] = []  # Told of each batch, on this thread.
        self.on_caught_up: list[Callable[[], None]] = []  # Told when the model is up to date, likewise.
        self._patience = Patience(self.status)
        self._rejections = RejectionWarnings()
        self.pieces = Pieces()
        self._ahead: ReadAhead[_Prepared] | None = None
        self._saved_position: Position = None
        self._counted: dict[str, int] = {}  # By partition, the end of a batch that failed and is read again.
        with contextlib.ExitStack() as resources:
            self._checkpoints = Checkpoints(
                job.state_folder, configure(Settings()), self.status, in_group=bool(job.group)
            )
            resources.callback(self._checkpoints.close)
            self._stored = self._checkpoints.load()
            learned = self._stored.get("engine")
            base = stored_settings(learned["learner"]) if learned else Settings()
            # A group's worker recalls them again, once it has read the examples topic.
            self.settings = recall(remembered_in(self._stored), base, configure, quiet=bool(job.group))
            if learned and not job.group and (reset := settings_reset(learned["learner"], self.settings)):
                log.warning(
                    "the last run had other values, and these are now at their defaults: %s", ", ".join(reset)
                )
            _check_waits(self.settings)
            self.published = Published(self.settings.quality.window)
            directory = self._checkpoints.directory
            if not directory:  # Only `inspect` reads the lexicon, and only from a state directory.
                self.settings = changed(self.settings, {"model.lexicon_words": 0})
            self._last_line: LastLine | None = None
            if directory:
                self._last_line = LastLine(job, self.settings, directory, self._checkpoints.documents)
                self.observers.append(self._last_line.observe)
                if self._last_line.undo_if_continued(self._stored):
                    self._stored = self._checkpoints.load()
            learned = self._stored.pop("engine", None)
            self._streams = Streams(job, self.settings, directory.dead_letters_path if directory else None)
            resources.callback(self._streams.close)
            self._budget = Budget(quick_seconds=self.settings.kafka.timeout_seconds / 10)
            self._assemble(learned, resources)
            self._resources = resources.pop_all()

    @property
    def source(self) -> Source:
        return self._streams.source

    def run(self) -> None:
        """Work until the input ends or `stop` is called."""
        try:
            self._start()
            while not self._patience.stopping and not self.source.finished:
                self._turn()
                self._rejections.note((), time.monotonic())
            self._finish()
        except Stopped:
            log.warning("stopped before the work in hand was committed; the next start takes it up again")
        finally:
            self.status.unready = "stopped"
            self.close()

    def stop(self) -> None:
        """Ask `run` to finish its batch, save and return. Any thread or signal handler may call this."""
        self._patience.stopping = True

    def close(self) -> None:
        self._resources.close()

    def _assemble(self, learned: Snapshot | None, resources: contextlib.ExitStack) -> None:
        """Make the engine, the decoder, and whatever commits."""
        if self.job.group:
            raise SettingsError("a job with a group needs a GroupWorker")
        directory = self._checkpoints.directory
        self._ledger = ledger_for(
            self.job, self.settings, self._streams, directory, self._stored, self._patience
        )
        self._committer: Committer | None = self._ledger
        replays = self._ledger and not self._stored.get("clean", True)
        self._use(self._settings_before_crash() if replays else self.settings, learned)

    def _settings_before_crash(self) -> Settings:
        """What was published under some settings must be replayed under them."""
        return with_values(settings_from(self._stored["settings"]), self.settings, Scope.PROCESS)

    def _use(self, settings: Settings, stored: Snapshot | None) -> None:
        self._decoder = Decoder(settings)
        self.engine = Engine(settings, self._checkpoints.documents, stored)
        if self.job.endless:  # Loading river's detectors would take longer than most files do.
            self.engine.learner.scorecard.watch.start(settings.drift.detector)

    def _start(self) -> None:
        self._streams.open(self._stored.get("positions", {}))
        self._patience.persist(self._streams.connect)
        if self.job.endless:
            warm_up(self.settings)
        if self._ledger:
            self.status.unready = "replaying"
            for records in self._ledger.recover():
                self._process(records, replaying=True)
        if self.engine.settings != self.settings:
            with self.lock:
                self._use(self.settings, self.engine.snapshot())
        if self._last_line:
            with self.lock:
                letters = self._last_line.retract_if_continued(self.source, self.engine)
            self._reject(letters)
        self._caught_up()
        self._save(clean=False)
        self._release(wait=True)
        if self._ledger:
            self._ledger.claim()
        if not self.job.endless and self.source.position() is not None:
            self._read_ahead()
        self.status.unready = None
        if self.job.endless:
            kept = f", with state in {self.job.state_folder}" if self.job.state_folder else ""
            log.info("reading %s%s", ", ".join(self.job.inputs), kept)

    def _caught_up(self) -> None:
        for listener in self.on_caught_up:
            listener()
        self.status.up_to_date = True

    def _read_ahead(self) -> None:
        prepare = partial(self._prepare, Lookahead(self.engine.learner.candidates))
        self._streams.source = self._ahead = ReadAhead(self.source, prepare)

    def _read(self) -> Sequence[Records | DeadLetter]:
        if isinstance(self.source, KafkaSource):
            return self.source.read(READ_SECONDS, self._budget.bytes)
        return self.source.read(READ_SECONDS)

    def _turn(self) -> None:
        try:
            items = self._patience.persist(self._read)
        except Stopped:  # Nothing is in hand, so this can still be a clean stop.
            return
        read_at, predictions = time.monotonic(), 0
        if items and self._last_line and is_provisional(self.source.position()):
            self._last_line.set_aside(self._checkpoint())
        for item in items:
            self._checkpoints.note_change()
            if isinstance(item, DeadLetter):
                self.status.events += 1
                self._reject([item])
            else:
                predictions += sum(map(self._process, [item] if self._ahead else self._pieces_of(item)))
        try:
            committing_at = time.monotonic()
            self._commit(read_at, predictions)
        except BatchFailed:
            self._budget.failed(_size_of(items))
            for name, end in self.source.position().items():
                self._counted[name] = max(end, self._counted.get(name, 0))
            self._start_over()
            return
        if isinstance(self.source, KafkaSource):
            if self._budget.is_reduced:
                self._budget.succeeded(_size_of(items), time.monotonic() - committing_at)
            self.status.lag = self.source.lag()
            if self.source.position() != self._saved_position:  # Transaction markers move it too.
                self._checkpoints.note_change()

    def _pieces_of(self, records: Records) -> Iterator[Records]:
        """No piece has both records that were counted and others."""
        cut = int(records.places.searchsorted(self._counted.get(records.source, 0)))
        if 0 < cut < len(records.places):
            yield from self.pieces.of(records.take(slice(cut)))
            records = records.take(slice(cut, None))
        yield from self.pieces.of(records)

    def _start_over(self) -> None:
        """The engine cannot take a batch back, so recover as after a crash, and read its records again."""
        log.warning("a batch cannot be committed; going on with batches of %d bytes", self._budget.bytes)
        self.status.up_to_date, self.status.unready = False, "replaying"
        self._release(wait=True)
        for outbox in self._streams.outboxes.values():
            outbox.discard()
        self._stored = self._checkpoints.load()
        with self.lock:
            self._assemble(self._stored.pop("engine"), self._resources)
        self._start()

    def _finish(self) -> None:
        self.status.unready = "stopping"
        if self.source.finished and not self._checkpoints.directory:
            with self.lock:
                unmatched = self.engine.join.drain()
            self._reject(unmatched)
        self._commit(time.monotonic(), 0, last=True)

    def _prepare(self, lookahead: Lookahead | None, records: Records) -> _Prepared:
        """Do the work that needs no model. The documents of late labels are not known before the join."""
        events, invalid = self._decoder.decode(records)
        if lookahead and (events.kinds == DOCUMENT).all():
            return events, invalid, lookahead.featurise(events.documents)
        return events, invalid, None

    def _process(self, records: Records, *, replaying: bool = False) -> int:
        """Put records through the engine, hand the results to the sinks, and count the predictions."""
        events, invalid, ready = self._ahead.next_prepared() if self._ahead else self._prepare(None, records)
        first, *others = within_memory(events, self.engine.join)
        predictions = self._process_events(records, first, invalid, None if others else ready, replaying)
        predictions += sum(self._process_events(records, each, [], None, replaying) for each in others)
        if self._committer and not replaying:
            self._committer.has_read(records)
        return predictions

    def _process_events(
        self,
        records: Records,
        events: Events,
        invalid: list[DeadLetter],
        ready: ByModel | None,
        replaying: bool,
    ) -> int:
        with self.lock:
            if self._ahead:
                self._ahead.top_up()
            outcome = self.engine.process(events, ready)
        self._publish(records, invalid, outcome, replaying=replaying)
        if not replaying and not (self._counted and records.places[0] < self._counted.get(records.source, 0)):
            self._count(events, invalid, outcome)
        return outcome.predictions.size

    def _publish(
        self, records: Records, invalid: list[DeadLetter], outcome: Outcome, *, replaying: bool = False
    ) -> None:
        streams = self._streams
        streams.write(streams.output, outcome.predictions, records, outcome.records, replaying=replaying)
        streams.write(streams.reviews, outcome.reviews, replaying=replaying)
        self._write_letters([*invalid, *outcome.dead_letters], replaying=replaying)

    def _count(self, events: Events, invalid: list[DeadLetter], outcome: Outcome) -> None:
        self._count_letters([*invalid, *outcome.dead_letters])
        rejected = {int(letter.source.rpartition(":")[2]) for letter in invalid}
        if rejected:  # A document whose label was refused is also among the events.
            rejected -= set(events.places.tolist())
        self.status.events += len(events.records) + len(rejected)
        self.status.learned += outcome.learned
        self.published.record(outcome.decisions.actions, outcome.decisions.answers)
        for notice in outcome.notices:
            log.warning("%s", notice)
        for observer in self.observers:
            observer(events, outcome)

    def _reject(self, letters: Sequence[DeadLetter]) -> None:
        self._write_letters(letters)
        self._count_letters(letters)

    def _write_letters(self, letters: Sequence[DeadLetter], *, replaying: bool = False) -> None:
        if letters:
            self._streams.write(self._streams.dead_letters, _json_lines(letters), replaying=replaying)

    def _count_letters(self, letters: Sequence[DeadLetter]) -> None:
        if self.job.dead_letter or self._checkpoints.directory:  # Otherwise each is in the log already.
            self._rejections.note(letters, time.monotonic())
        if letters:
            self.status.rejected.update(letter.reason for letter in letters)
            self.first_rejection = self.first_rejection or letters[0]

    def _commit(self, read_at: float, predictions: int, *, last: bool = False) -> None:
        """The commit order. Wherever a crash cuts it, no offset or checkpoint is ahead of the output.

        1. Deliver to every sink that is outside the transaction.
        2. Journal what recovery needs: the order of the reads or, in a group, the new documents.
        3. Commit their offsets, and with those the transaction's output.
        4. Checkpoint, if it is time.
        5. Once a checkpoint is durable, drop what only older ones needed.
        """
        saving = last or self._checkpoints.due()
        for sink in self._streams.sinks:
            self._patience.persist(sink.flush)
        visible_at = time.monotonic()
        if self._committer and self._committer.due(urgent=saving):
            self._committer.write_journal()
            self._committer.commit()
            visible_at = time.monotonic() if self._committer.transactional else visible_at
        self.status.published(predictions, visible_at - read_at)
        if saving:
            self._save(clean=last)
        self._release(wait=last)

    def _save(self, *, clean: bool) -> None:
        if not self._checkpoints.directory:
            return
        self._release(wait=True)
        self._checkpoints.save(self._checkpoint() | {"clean": clean}, self.engine.learner.version)

    def _checkpoint(self) -> Snapshot:
        self._saved_position = self.source.position()
        checkpoint = self._stored | {"positions": self._streams.positions()}
        if self._ledger:
            checkpoint["commit"] = msgspec.to_builtins(self._ledger.mark)
        checkpoint["settings"] = values_in(self.settings, *OF_MODEL, Scope.STREAM)
        with self.lock:
            checkpoint["engine"] = self.engine.snapshot()
        if self._last_line:
            self._last_line.annotate(checkpoint)
        return checkpoint

    def _release(self, *, wait: bool) -> None:
        if needed := self._checkpoints.settle(wait=wait):
            if needed.join:
                with self.lock:
                    self.engine.join.release(needed.join)
            if self._ledger:
                self._ledger.trim(needed.commit_number)


def _check_waits(settings: Settings) -> None:
    """Not part of `Settings`, since a model is stored with one of these and without the other."""
    if settings.quality.confirm_after_seconds >= settings.join.max_age_days * 86_400:
        raise SettingsError(
            "quality.confirm_after_seconds must be shorter than join.max_age_days, "
            "or documents would be forgotten before their answers are confirmed"
        )


def _size_of(items: Sequence[Records | DeadLetter]) -> int:
    return sum(int(sizes_of(item).sum()) for item in items if isinstance(item, Records))


def _json_lines(letters: Sequence[DeadLetter]) -> Strings:
    data = np.frombuffer(bytearray(msgspec.json.Encoder().encode_lines(letters)), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    return Strings(data, np.concatenate(([0], ends[:-1] + 1)), ends)
