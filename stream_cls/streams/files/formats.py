"""What all file formats share."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, Protocol

from stream_cls.batch import Ints, Records
from stream_cls.events import DeadLetter

STANDARD_STREAM = "-"
RECORDS_PER_BATCH = 16_384

Items = list[Records | DeadLetter]


class Format(Protocol):
    """Cuts a stream of UTF-8 into records. How the stream arrives in pieces changes nothing."""

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        """Return the whole records in `data` and the bytes that they took. The rest is offered again."""

    def is_whole(self, rest: bytes) -> bool:
        """Whether what `parse` has left would be the same record however the stream went on."""

    def state(self) -> dict[str, Any]:
        """Return the keyword arguments with which a new instance carries on from here."""


def delimiter_of(name: str) -> str | None:
    """Return the delimiter that a file's extension implies, or None for JSON Lines."""
    return {".csv": ",", ".tsv": "\t"}.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def batches(source: str, values: Sequence[bytes], places: Ints) -> Items:
    cuts = (slice(at, at + RECORDS_PER_BATCH) for at in range(0, len(values), RECORDS_PER_BATCH))
    return [Records(source, values[cut], places[cut]) for cut in cuts]
