"""What all file formats share, and the plainest of them: JSON Lines."""

import io
from collections.abc import Iterable, Sequence
from itertools import compress, groupby
from pathlib import PurePath
from typing import Any, Protocol

import msgspec
import numpy as np

from stream_cls.batch import Ints, Records
from stream_cls.events import MAX_EVENT_BYTES, TOO_LARGE_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings

STANDARD_STREAM = "-"
RECORDS_PER_BATCH = 16_384
# By extension, the module whose `read` turns a file that is not text into the lines of `rows.Rows`.
LIBRARY_READERS = {".xlsx": "workbook", ".xlsm": "workbook", ".parquet": "parquet"}

Items = list[Records | DeadLetter]
Row = tuple[int, bytes]  # A line number and a JSON text.


class Format(Protocol):
    """Cuts a stream of UTF-8 into records. How the stream arrives in pieces changes nothing."""

    @property
    def columns(self) -> list[str] | None:
        """A table's columns, once its header has been read."""

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        """Return the whole records in `data` and the bytes that they took. The rest is offered again."""

    def is_whole(self, rest: bytes) -> bool:
        """Whether what `parse` has left would be the same record however the stream went on."""

    def state(self) -> dict[str, Any]:
        """Return the keyword arguments with which a new instance carries on from here, "line" among them."""


def extension_of(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def delimiter_of(name: str) -> str | None:
    """Return the delimiter that a file's extension implies, if any."""
    return {".csv": ",", ".tsv": "\t"}.get(extension_of(name))


def batches(source: str, values: Sequence[bytes], places: Ints) -> Items:
    cuts = (slice(at, at + RECORDS_PER_BATCH) for at in range(0, len(values), RECORDS_PER_BATCH))
    return [Records(source, values[cut], places[cut]) for cut in cuts]


def in_batches(source: str, rows: Iterable[Row | DeadLetter]) -> Items:
    items: Items = []
    for is_row, group in groupby(rows, lambda row: isinstance(row, tuple)):
        run: list[Any] = list(group)
        if is_row:
            places, values = zip(*run, strict=True)
            run = batches(source, values, np.array(places, np.int64))
        items += run
    return items


class JsonLines:
    """Records keep their line endings, which JSON takes for white space."""

    columns = None

    def __init__(self, source: str, settings: Settings, line: int = 1, skipping: bool = False) -> None:
        self._source = source
        self._line = line
        self._skipping = skipping  # The rest of an overlong line.

    def state(self) -> dict[str, Any]:
        return {"line": self._line, "skipping": self._skipping}

    def is_whole(self, rest: bytes) -> bool:
        """An event needs no line ending for that, since none is the beginning of another."""
        try:
            msgspec.json.decode(rest, type=dict[str, msgspec.Raw])
        except (ValueError, RecursionError):
            return not rest.strip() or rest.endswith(b"\n")
        return True

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        lines = io.BytesIO(data).readlines()  # Much faster than `split`, which looks at each byte.
        if not lines:
            return [], 0
        first = self._line
        unfinished = b"" if data.endswith(b"\n") else lines.pop()
        self._line += len(lines)
        if self._skipping:
            if not lines:
                return [], len(data)
            self._skipping, lines[0] = False, b"\n"
        if last and unfinished:
            lines.append(unfinished)
            unfinished = b""

        places = np.arange(first, first + len(lines))
        if any(map(bytes.isspace, lines)):
            filled = ~np.fromiter(map(bytes.isspace, lines), np.bool_, len(lines))
            lines, places = list(compress(lines, filled.tolist())), places[filled]
        items = batches(self._source, lines, places)
        if len(unfinished) > MAX_EVENT_BYTES + len(b"\r"):
            place = f"{self._source}:{self._line}"
            items.append(DeadLetter(Reason.TOO_LARGE, TOO_LARGE_DETAIL, place, payload_of(unfinished)))
            self._skipping, unfinished = True, b""
        return items, len(data) - len(unfinished)
