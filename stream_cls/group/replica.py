"""One copy of the group's model: a fold over the examples topic, and over nothing else."""

import contextlib
import logging
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import msgspec
import numpy as np
from crc32c import crc32c

from stream_cls.batch import Ints, Operations, Records, Strings
from stream_cls.decide.decider import Decisions
from stream_cls.engine import Learner
from stream_cls.engine.commands import execute, rolled_back
from stream_cls.engine.review_queue import ReviewQueue
from stream_cls.errors import SettingsError, StateError
from stream_cls.events import MAX_PAYLOAD_CHARACTERS, payload_of
from stream_cls.examples_log.work import Work, finished
from stream_cls.group.entries import (
    PIECE_KEY,
    Base,
    Bootstrap,
    Claimed,
    Due,
    Entry,
    Erasure,
    ExamplesEntry,
    LogExtent,
    ModelCommand,
    OperatorEntry,
    Purge,
    Purged,
    Reconfiguration,
    Remembered,
    Replacement,
    Reported,
    Reviews,
    Rollback,
    Taught,
    decode_entry,
    first_place,
    require_known_format,
)
from stream_cls.group.examples import answers_of
from stream_cls.group.examples_topic import ExamplesTopic, Truncated
from stream_cls.group.numbering import Numbering
from stream_cls.group.position import Replaced, ReplicaPosition, settings_hash
from stream_cls.group.rejected import Rejected
from stream_cls.settings.stored import settings_from, stream_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.models import learner_in
from stream_cls.teacher.replies import ReplyCache, Update

log = logging.getLogger(__name__)

_BUSY_BYTES = 1 << 18  # After a read this large, more is likely to be on its way.
_BUSY_WAIT_SECONDS = 0.05
_REPLACING_SECONDS = 0.1
_AT_THE_SAME_TIME = "the model was changed in another way at the same time, so nothing was done; try again"

Entries = Sequence[tuple[int, ExamplesEntry]]
"""Entries, each with its offset."""


class Replica:
    """It changes its learner, or puts another in its place, only while it holds the lock."""

    def __init__(self, examples: ExamplesTopic, lock: threading.Lock) -> None:
        self.learner: Learner | None = None  # Like the next, None until the group is founded.
        self.position: ReplicaPosition | None = None
        self.remembered = stream_values({})  # The latest `input` and `join` settings in the log.
        self.refusal: str | None = None  # Why an operator's last entry changed nothing, if so.
        self.rejected: list[Rejected] = []  # Those of which the log does not say that they are reported.
        self.applied = 0  # The offset up to which the review queue has come. Any thread may read it.
        self.midway = False  # Whether records were read that are not yet applied.
        self.on_learned: Callable[[Entries, Decisions], None] = lambda *_: None
        self.on_operations: Callable[[Learner, Operations, Strings], None] = lambda *_: None
        self.on_learner: Callable[[Learner], None] = lambda _: None
        self.on_erasure: Callable[[Ints], None] = lambda _: None
        self.numbering, self.reviews, self.replies = Numbering(0), ReviewQueue(), ReplyCache()
        self._replacing: Work[None] | None = None
        self.reader = examples.reader()
        self._examples, self._lock = examples, lock

    @property
    def is_replacing(self) -> bool:
        """Whether it waits before a `Replacement`, whose model it is fetching."""
        return self._replacing is not None

    @property
    def extent(self) -> LogExtent:
        assert self.position
        serial = self.position.origin.serial
        self.position.log = self.position.log or LogExtent(start=serial, offset=0, serial=serial)
        return self.position.log

    def is_truncated(self) -> bool:
        """Whether the topic holds nothing from before the log's beginning."""
        return self.reader.bounds()[0] >= self.extent.offset

    def open(self, checkpoint: Checkpoint | None) -> None:
        """Start from a checkpoint, or else from the beginning. Raise `StateError` if that cannot be done.

        If the group has truncated the topic past that place, it starts from the model that was left there.
        """
        with self._or_from_base():
            self._open(checkpoint)

    def _open(self, checkpoint: Checkpoint | None) -> None:
        topic, (first, end) = self._examples.partition.topic, self.reader.bounds()
        if not checkpoint:
            if first > 0:
                raise Truncated(
                    f"{topic} has lost its records before offset {first}, so a new worker needs a "
                    "checkpoint from group.checkpoints"
                )
            self.reader.seek(0)
            return
        assert checkpoint.replica
        own = checkpoint.replica
        require_known_format(own["group"]["format"], "the checkpoint")
        place = msgspec.convert(own["group"], ReplicaPosition)
        if place.offset < first:
            raise Truncated(
                f"the checkpoint is at offset {place.offset} of {topic}, which now starts at {first}"
            )
        if place.offset > end or (place.fingerprint[0] >= first and not self._finds(*place.fingerprint)):
            raise StateError(f"the checkpoint was not learned from the records that {topic} holds")
        self.reader.seek(place.offset)
        self.remembered = checkpoint.remembered
        self.rejected = msgspec.convert(own.get("rejected", []), list[Rejected])
        self.position, self.numbering = place, Numbering(0, own["numbering"])
        self.reviews, self.replies = ReviewQueue(checkpoint.reviews), ReplyCache(own.get("replies"))
        self._install(learner_in(checkpoint))

    def catch_up(self, end: int | None = None) -> None:
        """Learn up to an offset, which by default is the last stable one."""
        end = self.reader.bounds()[1] if end is None else end
        while self.reader.offset < end:
            with self._or_from_base():
                finished(self._caught_up(end))

    def follow(self, going_on: Callable[[], bool]) -> bool:
        """Learn what has arrived, for as long as it keeps coming. Return whether there was anything.

        A replacement takes many calls. Meanwhile the present learner goes on answering, and learns nothing.
        """
        before, wait = self.reader.offset, 0.0
        with self._or_from_base():
            until = time.monotonic() + _REPLACING_SECONDS
            for _ in self._replacing or ():
                if time.monotonic() > until:
                    break
            while not self._replacing and going_on() and (fetched := self.reader.read(wait)):
                self._apply(fetched[0])
                if sum(len(value or b"") for value in fetched[0].values) < _BUSY_BYTES:
                    break
                wait = _BUSY_WAIT_SECONDS
        return self.reader.offset != before

    def checkpoint(self) -> Checkpoint:
        assert self.learner and self.position
        self.position.offset, self.position.settings_hash = (
            self.reader.offset,
            settings_hash(self.learner.settings),
        )
        own = {
            "group": msgspec.to_builtins(self.position),
            "numbering": self.numbering.snapshot(),
            "rejected": msgspec.to_builtins(self.rejected),
            **({"replies": self.replies.snapshot()} if self.replies else {}),
        }
        reviews = self.reviews.snapshot()
        return Checkpoint(self.learner.snapshot(), settings=self.remembered, replica=own, reviews=reviews)

    def proposal(self, successor: Learner, extent: LogExtent | None = None) -> Work[Replacement]:
        """Upload a learner that stands where this replica does. Return the entry that would install it."""
        assert self.position
        self.replies.forget(successor.removed.erased)
        checkpoint, after = self.checkpoint(), self.position.last_command
        assert checkpoint.replica
        checkpoint.learner = successor.snapshot()
        checkpoint.replica["group"] |= {"log": msgspec.to_builtins(extent or self.extent)}
        checkpoint.replica["group"] |= {} if successor.removed.purging else {"purged": []}
        kept = [each for each in self.rejected if not each.is_erased(successor.removed)]
        checkpoint.replica["rejected"] = msgspec.to_builtins(kept)
        return Replacement((yield from self._examples.upload_model(checkpoint.snapshot())), after)

    def close(self) -> None:
        self._stop_replacing()
        self.reader.close()

    @contextlib.contextmanager
    def _or_from_base(self) -> Iterator[None]:
        try:
            with self._examples.expecting_no_loss():
                yield
        except Truncated:
            self._stop_replacing()
            if not (base := self._examples.base()):
                raise
            log.info(
                "starting from the model that was left where %s is truncated", self._examples.partition.topic
            )
            # That model is from just before its own entry, and must not answer until it has come past it.
            with contextlib.closing(Replica(self._examples, threading.Lock())) as fresh:
                fresh._open(Checkpoint.of(finished(self._examples.download(base))))
                fresh.catch_up()
                self._become(fresh)

    def _caught_up(self, end: int) -> Work[None]:
        while self.reader.offset < end:
            if self._replacing:
                yield from self._replacing
            for records in self.reader.read_until(end):
                self._apply(records)
                yield None
                if self._replacing:
                    break

    def _replace(self, entry: Replacement, offset: int, checksum: int) -> Work[None]:
        """All workers open the same checkpoint and teach it the same entries, so all get one model."""
        with contextlib.closing(Replica(self._examples, threading.Lock())) as fresh:
            fresh._open(Checkpoint.of((yield from self._examples.download(entry.model))))
            learner, position = fresh.learner, fresh.position
            assert learner and position
            version, serial = learner.version, learner.serial
            fresh.reviews.follow(learner)
            yield from fresh._caught_up(offset)
            # The present learner may have counted any of those labels, and no version may fall.
            learner.version = version + learner.serial - serial
            if learner.removed.clean_from == version:
                learner.removed.clean_from = learner.version
            if fresh.extent.offset > (position.base.log_offset if position.base else 0):
                position.base = Replaced(offset, entry.model, fresh.extent.offset)
            position.last_command, position.fingerprint = offset, (offset, checksum)
            fresh.reader.seek(offset + 1)
            self._become(fresh)
        self._replacing = self.refusal = None
        log.info("the replacement at offset %d gave version %d", offset, learner.version)

    def _stop_replacing(self) -> None:
        if self._replacing:
            self._replacing.close()
        self._replacing = None

    def _become(self, other: "Replica") -> None:
        assert other.learner
        self.reader.seek(other.reader.offset)
        self.position, self.numbering, self.midway = other.position, other.numbering, False
        self.remembered, self.rejected, self.reviews = other.remembered, other.rejected, other.reviews
        self.replies, self.applied = other.replies, self.reader.offset
        self._install(other.learner)

    def _finds(self, offset: int, checksum: int) -> bool:
        self.reader.seek(offset)
        values = [value for records in self.reader.read_until(offset + 1) for value in records.values]
        return [crc32c(value or b"") for value in values] == [checksum]

    def _apply(self, records: Records) -> None:
        entries: list[tuple[int, ExamplesEntry]] = []
        reviews: list[tuple[int, Reviews | Claimed]] = []
        self.midway, reported, applied = True, 0, len(records.places)
        rows = zip(records.places.tolist(), records.keys or (), records.values, strict=True)
        for i, (offset, key, value) in enumerate(rows):
            if key and key.startswith(PIECE_KEY):
                continue
            entry = decode_entry(value or b"", f"{records.source}:{offset}")
            written = 0 if records.times is None else int(records.times[i])
            if entry and self.position:
                self.position.format = max(self.position.format, entry.format)
                self._count(entry, len(value or b""), written)
            if isinstance(entry, Bootstrap):
                if not self.position:
                    self._begin(entry)
            elif entry is None or not self.position:
                text = payload_of(value or b"")[: MAX_PAYLOAD_CHARACTERS + 1]
                self.rejected.append(Rejected(first_place(offset), text))
            elif isinstance(entry, Reported):
                reported = max(reported, entry.place)
            elif isinstance(entry, ExamplesEntry):
                if reviews and self._has_queue:  # Seeing later labels, it would depend on the reads.
                    self._learn(entries)
                    self._review(reviews)
                    entries, reviews = [], []
                if entry.examples:
                    entries.append((offset, entry))
            elif isinstance(entry, Reviews | Claimed):
                reviews.append((written, entry))
            elif isinstance(entry, Taught):
                self._keep(entry.update)
            elif isinstance(entry, Remembered):
                self.remembered = stream_values(entry.settings)
            elif isinstance(entry, Due):  # It bears on no label, so those need not be learned first.
                assert self.learner
                with self._lock:
                    self.learner.confirm(answers_of(entry))
            elif isinstance(entry, Replacement) and entry.after == self.position.last_command:
                self._replacing, applied = self._replace(entry, offset, crc32c(value or b"")), i
                self.reader.seek(offset)
                break
            elif not isinstance(entry, Base):
                self._learn(entries)
                self._review(reviews)
                entries, reviews = [], []
                if isinstance(entry, Erasure | Purge | Purged):
                    self._note_erasure(entry)
                else:
                    self._execute(entry, offset)
        self._learn(entries)
        self._review(reviews)  # Last, so that a document is shown as labelled only once that is learned.
        if reported:
            self.rejected = [each for each in self.rejected if each.place >= reported]
        if self.position and applied:
            self.applied = int(records.places[applied - 1]) + 1
            self.position.fingerprint = (
                int(records.places[applied - 1]),
                crc32c(records.values[applied - 1] or b""),
            )
        self.midway = False

    @property
    def _has_queue(self) -> bool:
        """Mistakes alone ask the learner nothing, and catching up is quicker in large batches."""
        assert self.learner
        return bool(self.learner.settings.review.share or self.reviews.waiting.entries)

    def _count(self, entry: Entry, size: int, written: int) -> None:
        if isinstance(entry, Due | Reviews | Claimed | Taught):
            self.extent.spent += size
        elif isinstance(entry, ExamplesEntry):
            self.extent.size += size
        if isinstance(entry, ExamplesEntry | Reviews):
            self.extent.oldest = self.extent.oldest or written

    def _keep(self, update: Update) -> None:
        """A call may end after its document was erased."""
        assert self.learner
        erased = self.learner.removed.erased
        self.replies.apply(
            Update(update.reservation, [each for each in update.replies if each.id not in erased])
        )

    def _review(self, entries: Sequence[tuple[int, Reviews | Claimed]]) -> None:
        for written, entry in entries:
            assert self.learner
            with self._lock:
                if isinstance(entry, Claimed):
                    self.reviews.claim(entry.claim)
                else:
                    changes = (each for each in entry.changes if each.key not in self.learner.removed.erased)
                    self.reviews.apply(changes, written, self.learner, self.numbering.serial_of)

    def _begin(self, bootstrap: Bootstrap) -> None:
        self._install(learner_in(Checkpoint(finished(self._examples.download(bootstrap.model)))))
        self.position, self.numbering = (
            ReplicaPosition(bootstrap.origin, format=bootstrap.format, log=bootstrap.log),
            Numbering(bootstrap.origin.serial),
        )
        self.remembered = stream_values(bootstrap.remembered)
        self.reviews = ReviewQueue(
            finished(self._examples.download(bootstrap.reviews)) if bootstrap.reviews else None
        )
        if bootstrap.replies:
            self.replies = ReplyCache(finished(self._examples.download(bootstrap.replies))["replies"])

    def _learn(self, entries: Entries) -> None:
        if entries:
            assert self.learner
            operations, ids, labellers = self.numbering.operations(
                entries, self.learner.settings.event_fields
            )
            with self._lock:
                self.learner.removed.note_returns(operations, ids, labellers)
                decisions = self.learner.apply(operations)
            self._reject(entries, decisions.refused)
            self.on_operations(self.learner, operations, ids)
            self.on_learned(entries, decisions)

    def _reject(self, entries: Entries, refused: Sequence[tuple[int, str]]) -> None:
        firsts = [0, *accumulate(len(entry.examples) for _, entry in entries)]
        for row, detail in refused:
            n = bisect_right(firsts, row) - 1
            (offset, entry), i = entries[n], row - firsts[n]
            if entry.format > 1:  # The author of an earlier one has written its dead letter.
                alone = ExamplesEntry(entry.author, entry.fields, entry.examples[i : i + 1])
                self.rejected.append(Rejected(first_place(offset) + i, detail, alone))

    def _note_erasure(self, entry: Erasure | Purge | Purged) -> None:
        assert self.learner and self.position
        removed = self.learner.removed
        match entry:
            case Erasure(keys=keys):
                removed.erase(erased := np.array(keys, np.int64))
                with self._lock:
                    self.reviews.erase(keys)
                self.on_erasure(erased)
            case Purge():
                removed.begin_purge()
            case Purged(tasks=tasks, number=number) if removed.purging and number == removed.purges + 1:
                self.position.purged = sorted({*self.position.purged, *tasks})

    def _execute(self, entry: OperatorEntry, offset: int) -> None:
        """It may be refused only for what the log holds, so that every worker refuses it."""
        assert self.learner and self.position
        self.refusal = None
        match entry:
            case ModelCommand(command=command):
                try:
                    with self._lock:
                        execute(self.learner, command)
                except StateError as error:
                    self.refusal = str(error)
            case Rollback(model=model) if model.start < self.extent.offset:
                self.refusal = _AT_THE_SAME_TIME
            case Rollback(model=model):
                earlier = finished(self._examples.download(model))
                try:
                    self._install(rolled_back(self.learner, earlier))
                except (SettingsError, StateError) as error:
                    self.refusal = str(error)
            case Reconfiguration(after=after) | Replacement(after=after) if (
                after != self.position.last_command
            ):
                self.refusal = _AT_THE_SAME_TIME
            case Reconfiguration(settings=settings):
                self._install(Learner(settings_from(settings), self.learner.snapshot()))
        with self._lock:
            self.reviews.follow(self.learner)
        self.position.last_command = offset
        outcome = (
            f"changed nothing: {self.refusal}" if self.refusal else f"gave version {self.learner.version}"
        )
        log.info("the %s at offset %d %s", entry.__struct_config__.tag, offset, outcome)

    def _install(self, learner: Learner) -> None:
        learner.scorecard.watch.start(learner.settings.drift.detector)
        with self._lock:
            self.learner = learner
            self.on_learner(learner)
