"""One copy of the group's model: a fold over the examples topic, and over nothing else."""

import hashlib
import logging
import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

import msgspec
from crc32c import crc32c

from stream_cls.batch import Records
from stream_cls.decide.decider import Decisions
from stream_cls.engine import Learner
from stream_cls.engine.commands import execute, rolled_back
from stream_cls.errors import SettingsError, StateError
from stream_cls.events import MAX_PAYLOAD_CHARACTERS, payload_of
from stream_cls.group.entries import (
    FORMAT,
    PIECE_KEY,
    Bootstrap,
    Due,
    Examples,
    ModelCommand,
    OperatorEntry,
    Origin,
    Reconfiguration,
    Remembered,
    Reported,
    Rollback,
    decode_entry,
    first_place,
    require_known_format,
)
from stream_cls.group.examples import answers_of, keys_of, operations_of
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.numbering import Numbering
from stream_cls.group.rejected import Rejected
from stream_cls.settings import Settings
from stream_cls.settings.stored import describe, settings_from, stream_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.models import learner_in

log = logging.getLogger(__name__)

_BUSY_BYTES = 1 << 18  # After a read this large, more is likely to be on its way.
_BUSY_WAIT_SECONDS = 0.05

Entries = Sequence[tuple[int, Examples]]
"""Entries, each with its offset."""


class ReplicaPosition(msgspec.Struct):
    """Where a checkpoint stands in the examples topic."""

    origin: Origin
    offset: int = 0  # The next to read.
    last_command: int = msgspec.field(default=-1, name="last_order")  # Its offset.
    # The last record's offset and checksum, which tell topics apart.
    fingerprint: tuple[int, int] = msgspec.field(default=(-1, 0), name="landmark")
    settings_hash: str = ""
    format: int = FORMAT  # The newest among the entries so far.


def settings_hash(settings: Settings) -> str:
    return hashlib.sha256(msgspec.json.encode(describe(settings), order="sorted")).hexdigest()[:16]


class Replica:
    """It changes its learner, or puts another in its place, only while it holds the lock."""

    def __init__(self, examples: ExamplesTopic, lock: threading.Lock) -> None:
        self.learner: Learner | None = None  # Like the next, None until the group is founded.
        self.position: ReplicaPosition | None = None
        self.remembered = stream_values({})  # The latest `input` and `join` settings in the log.
        self.refusal: str | None = None  # Why an operator's last entry changed nothing, if so.
        self.rejected: list[Rejected] = []  # Those of which the log does not say that they are reported.
        self.midway = False  # Whether records were read that are not yet applied.
        self.on_learned: Callable[[Entries, Decisions], None] = lambda *_: None
        self.on_learner: Callable[[Learner], None] = lambda _: None
        self._numbering = Numbering(0)
        self.reader = examples.reader()
        self._examples, self._lock = examples, lock

    def open(self, checkpoint: Checkpoint | None) -> None:
        """Start from a checkpoint, or else from the beginning. Raise `StateError` if that cannot be done."""
        topic, (first, end) = self._examples.partition.topic, self.reader.bounds()
        if not checkpoint:
            if first > 0:
                raise StateError(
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
            raise StateError(
                f"the checkpoint is at offset {place.offset} of {topic}, which now starts at {first}"
            )
        if place.offset > end or (place.fingerprint[0] >= first and not self._finds(*place.fingerprint)):
            raise StateError(f"the checkpoint was not learned from the records that {topic} holds")
        self.reader.seek(place.offset)
        self.remembered = checkpoint.remembered
        self.rejected = msgspec.convert(own.get("rejected", []), list[Rejected])
        self.position, self._numbering = place, Numbering(0, own["numbering"])
        self._install(learner_in(checkpoint))

    def catch_up(self, end: int | None = None) -> None:
        """Learn up to an offset, which by default is the last stable one."""
        with self._examples.expecting_no_loss():
            for records in self.reader.read_until(self.reader.bounds()[1] if end is None else end):
                self._apply(records)

    def follow(self, going_on: Callable[[], bool]) -> bool:
        """Learn what has arrived, for as long as it keeps coming. Return whether there was anything."""
        before, wait = self.reader.offset, 0.0
        with self._examples.expecting_no_loss():
            while going_on() and (fetched := self.reader.read(wait)):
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
            "numbering": self._numbering.snapshot(),
            "rejected": msgspec.to_builtins(self.rejected),
        }
        return Checkpoint(self.learner.snapshot(), settings=self.remembered, replica=own)

    def close(self) -> None:
        self.reader.close()

    def _finds(self, offset: int, checksum: int) -> bool:
        self.reader.seek(offset)
        values = [value for records in self.reader.read_until(offset + 1) for value in records.values]
        return [crc32c(value or b"") for value in values] == [checksum]

    def _apply(self, records: Records) -> None:
        entries: list[tuple[int, Examples]] = []
        self.midway, reported = True, 0
        for offset, key, value in zip(
            records.places.tolist(), records.keys or (), records.values, strict=True
        ):
            if key and key.startswith(PIECE_KEY):
                continue
            entry = decode_entry(value or b"", f"{records.source}:{offset}")
            if entry and self.position:
                self.position.format = max(self.position.format, entry.format)
            if isinstance(entry, Bootstrap):
                if not self.position:
                    self._begin(entry)
            elif entry is None or not self.position:
                text = payload_of(value or b"")[: MAX_PAYLOAD_CHARACTERS + 1]
                self.rejected.append(Rejected(first_place(offset), text))
            elif isinstance(entry, Reported):
                reported = max(reported, entry.place)
            elif isinstance(entry, Examples):
                entries += [(offset, entry)] if entry.examples else []
            elif isinstance(entry, Remembered):
                self.remembered = stream_values(entry.settings)
            elif isinstance(entry, Due):  # It bears on no label, so those need not be learned first.
                assert self.learner
                with self._lock:
                    self.learner.confirm(answers_of(entry))
            else:
                self._learn(entries)
                entries = []
                self._execute(entry, offset)
        self._learn(entries)
        if reported:
            self.rejected = [each for each in self.rejected if each.place >= reported]
        if self.position:
            self.position.fingerprint = int(records.places[-1]), crc32c(records.values[-1] or b"")
        self.midway = False

    def _begin(self, bootstrap: Bootstrap) -> None:
        self._install(learner_in(Checkpoint(self._examples.download(bootstrap.model))))
        self.position, self._numbering = (
            ReplicaPosition(bootstrap.origin, format=bootstrap.format),
            Numbering(bootstrap.origin.serial),
        )
        self.remembered = stream_values(bootstrap.remembered)

    def _learn(self, entries: Entries) -> None:
        if entries:
            assert self.learner
            keys = keys_of(entries)  # First, since numbering overwrites the places.
            numbered = [(self._numbering.number(offset, entry), entry) for offset, entry in entries]
            operations = operations_of(numbered, self.learner.settings)
            operations.keys, operations.previous_keys = keys
            with self._lock:
                decisions = self.learner.apply(operations)
            self._reject(entries, decisions.refused)
            self.on_learned(entries, decisions)

    def _reject(self, entries: Entries, refused: Sequence[tuple[int, str]]) -> None:
        firsts = [0, *accumulate(len(entry.examples) for _, entry in entries)]
        for row, detail in refused:
            n = bisect_right(firsts, row) - 1
            (offset, entry), i = entries[n], row - firsts[n]
            if entry.format > 1:  # The author of an earlier one has written its dead letter.
                alone = Examples(entry.author, entry.fields, entry.examples[i : i + 1])
                self.rejected.append(Rejected(first_place(offset) + i, detail, alone))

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
            case Rollback(model=model):
                earlier = self._examples.download(model)
                try:
                    self._install(rolled_back(self.learner, earlier))
                except SettingsError as error:
                    self.refusal = str(error)
            case Reconfiguration(after=after) if after != self.position.last_command:
                self.refusal = "another operator changed the model at the same time"
            case Reconfiguration(settings=settings):
                self._install(Learner(settings_from(settings), self.learner.snapshot()))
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
