"""Where a replica stands in the examples topic, as its checkpoints store it."""

import hashlib

import msgspec

from stream_cls.group.entries import FORMAT, LogExtent, Origin, Upload
from stream_cls.settings import Settings
from stream_cls.settings.stored import describe


class Replaced(msgspec.Struct, frozen=True):
    offset: int  # Of a `Replacement`.
    model: Upload
    log_offset: int  # Where it made the log begin.


class ReplicaPosition(msgspec.Struct):
    origin: Origin
    offset: int = 0  # The next to read.
    last_command: int = msgspec.field(default=-1, name="last_order")  # Its offset.
    # The last record's offset and checksum, which tell topics apart.
    fingerprint: tuple[int, int] = msgspec.field(default=(-1, 0), name="landmark")
    settings_hash: str = ""
    format: int = FORMAT  # The newest among the entries so far.
    log: LogExtent | None = None  # None in format 1, whose log begins with the topic.
    base: Replaced | None = None  # The one that last moved the log's beginning.
    purged: list[int] = []  # The tasks that are through with the purge in hand.


def settings_hash(settings: Settings) -> str:
    return hashlib.sha256(msgspec.json.encode(describe(settings), order="sorted")).hexdigest()[:16]
