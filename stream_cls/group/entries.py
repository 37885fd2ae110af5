"""The format of the examples topic. Each record is one JSON entry, or a piece of an upload."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from stream_cls.engine.commands import Command
from stream_cls.engine.review_queue import Change, Claim
from stream_cls.errors import StateError
from stream_cls.streams.kafka.history import History
from stream_cls.teacher.replies import Update

FORMAT = 2  # Of all that a group stores.
EXAMPLES_PER_ENTRY = 1024
SEED_SERIALS = 1 << 61  # Added to the serial of a seed's label, which has no place in the log.
PIECE_KEY = b"model:"  # Followed by the id of an upload.


class Example(NamedTuple):
    """One operation on a label, with the answer that its document was served."""

    actions: int
    id: str
    parts: list[str]  # The title, the text, then the entry's fields.
    label: str
    weight: float
    previous_label: str
    previous_weight: float
    previous: int  # Its place in the log, -k for the example k earlier in the same entry, or 0 for none.
    served_classes: list[int]
    served_confidence: float
    served_flags: int
    answered: int = -1  # Documents of its task since that task's last label. Format 1 does not say.
    labeller: str = ""
    time: int = 0  # In milliseconds since 1970. Without one, it is that of the entry's record.


class Upload(msgspec.Struct, frozen=True):
    """A checkpoint file or an archive, in the records from `start` up to `end` whose key has this id."""

    id: str
    start: int
    end: int


class LogExtent(msgspec.Struct, kw_only=True):
    """The examples log is an archive of blocks, if any, and then the entries from `offset` on."""

    start: int  # The serial after which it has every label.
    offset: int
    serial: int  # The last before that offset.
    archive: Upload | None = None
    size: int = 0  # In bytes.
    oldest: int = 0  # When its first text was written, in milliseconds since 1970. 0 while it has none.
    spent: int = 0  # The bytes of the entries that hold no labels, which a compaction leaves behind.


class Origin(msgspec.Struct, frozen=True):
    """What is fixed when a group is founded."""

    inputs: list[str]
    offsets: dict[str, int] = {}  # Where a seed had got to, or else where `kafka.start` is.
    serial: int = 0  # The last that a seed had used.
    seeded: bool = False
    topic_ids: dict[str, str] = {}  # Those that the offsets belong to.
    seed: str = ""  # What marks a seed's documents in the repartition topic.
    history: History = History()


class _Entry(msgspec.Struct, kw_only=True, tag=str.lower):
    format: int = FORMAT


class Bootstrap(_Entry, tag="founding"):
    """The model to begin with. Only the topic's first counts."""

    origin: Origin
    model: Upload
    remembered: dict[str, Any] = {}  # The first worker's, as in `Remembered`.
    log: LogExtent | None = None  # A seed's, like the next two.
    reviews: Upload | None = None
    replies: Upload | None = None


class Remembered(_Entry):
    """The `input` and `join` settings of a worker that started with new ones, for those that start later."""

    settings: dict[str, Any]


class ExamplesEntry(_Entry, tag="examples"):
    author: str  # The process that counts them.
    fields: list[str]
    examples: list[Example]


class Due(_Entry):
    """Some of a batch's `DueAnswers`, for the quality figures alone."""

    keys: list[int] = []
    served_classes: list[list[int]] = []
    served_confidences: list[float] = []
    served_flags: list[int] = []
    labels: list[tuple[int, list[int] | None]] = []


class Reviews(_Entry):
    changes: list[Change]


class Claimed(_Entry):
    claim: Claim


class Taught(_Entry):
    """Reservations of the teacher's calls, and its replies. Those that are learned come again as examples."""

    update: Update


class Reported(_Entry):
    """The dead letters for all that was rejected before this place are in the same transaction."""

    place: int


class ModelCommand(_Entry, tag="change"):
    command: Command


class Rollback(_Entry):
    model: Upload


class Reconfiguration(_Entry):
    """Its author tried these settings on the model, so it is void if another command came since `after`."""

    settings: dict[str, Any]
    after: int


class Replacement(_Entry):
    """A replica's checkpoint, which catches up with this entry and then serves. Void like the above."""

    model: Upload
    after: int


class Base(_Entry):
    """The topic may be truncated at this offset: a new worker starts from this `Replacement`'s model."""

    offset: int
    model: Upload


class Erasure(_Entry):
    keys: list[int]  # The hashes of ids, whose retractions come just before.


class Purge(_Entry):
    """The erasures so far are to be carried out, unless earlier ones still are."""


class Purged(_Entry):
    """The documents topic has nothing left of the purge of this number, in these tasks."""

    tasks: list[int]
    number: int


OperatorEntry = ModelCommand | Rollback | Reconfiguration | Replacement
Entry = (
    Bootstrap
    | Remembered
    | ExamplesEntry
    | Due
    | Reviews
    | Claimed
    | Taught
    | Reported
    | Base
    | Erasure
    | Purge
    | Purged
    | OperatorEntry
)


class _Versioned(msgspec.Struct):
    format: int


_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
_ENTRY_START = re.compile(rb'\{"type":"[a-z]+","')  # As the encoder writes it.


def first_place(offset: int) -> int:
    """Return the place in the log of the first example of the entry at this offset. The others follow it."""
    return offset * EXAMPLES_PER_ENTRY


def decode_entry(value: bytes, place: str) -> Entry | None:
    """Return None for a record that no release wrote. Going on past a damaged entry would lose its labels."""
    try:
        entry = _decoder.decode(value)
    except ValueError as error:
        refuse_if_newer(value, msgspec.json.decode, place)
        if _ENTRY_START.match(value):
            raise StateError(
                f"{place} is a damaged entry, so the group cannot go on learning: {error}"
            ) from None
        return None
    require_known_format(entry.format, place)
    return entry


def refuse_if_newer(value: bytes, decode: Callable[..., Any], place: str) -> None:
    """Look at a record's format alone, since a later release may have given the rest another shape."""
    with contextlib.suppress(ValueError):
        require_known_format(decode(value, type=_Versioned).format, place)


def require_known_format(version: int, place: str) -> None:
    if version > FORMAT:
        raise StateError(
            f"{place} has format {version}, and this release reads up to {FORMAT}; upgrade stream-cls"
        )
