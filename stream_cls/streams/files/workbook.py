"""Reads one sheet of an Excel workbook, as the lines of `rows.Rows`."""

import datetime
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.header_search import (
    MAX_ROWS_ABOVE_HEADER,
    NO_HEADER_ADVICE,
    fields_named,
    is_header,
    no_header,
    note_skipped,
)
from stream_cls.streams.files.rows import lines_of

MAX_UNPACKED_BYTES = 512 << 20
MAX_ROWS = 1 << 20  # Excel's own limit.

# The library keeps a little of each row and shared string, and all of whatever lies within one or outside.
_MAX_ROWS_AND_STRINGS, _MAX_KEPT_TAGS, _MAX_KEPT_BYTES = 4_000_000, 1_000_000, 64 << 20
_UNREAD_PART = re.compile(r"xl/(media|embeddings|model|pivotCache|externalLinks|calcChain|comments)")

_Rows = Iterator[tuple[int, list[Any]]]

logger = logging.getLogger(__name__)


def read(file: BinaryIO, source: str, settings: Settings) -> Iterator[bytes]:
    """Take the first visible sheet that has a header."""
    _check_size(file, source)
    # They are about styles and drawings that would be lost on saving.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    filled = [sheet for sheet in sheets if any(cells for _, cells in _rows(sheet, source))]
    failure = None
    for sheet in filled:
        rows = _rows(sheet, source)
        top = list(islice(rows, MAX_ROWS_ABOVE_HEADER + 1))
        if found := _header_in([cells for _, cells in top], source, settings):
            if others := [repr(each.title) for each in filled if each is not sheet]:
                logger.warning("%s: reading the sheet %r, and not %s", source, sheet.title, ", ".join(others))
            header, first = found
            yield from lines_of(header, chain(top[first:], rows))
            return
        failure = failure or no_header(source, [cells for _, cells in top], settings, NO_HEADER_ADVICE)
    if failure:
        raise failure


def _header_in(top: list[list[Any]], source: str, settings: Settings) -> tuple[list[str], int] | None:
    """Return the names of the columns, and the index of the first row of data."""
    if settings.input.columns and fields_named(next(filter(None, top), []), settings) < 2:
        return list(settings.input.columns), 0
    for at, cells in enumerate(top):
        if is_header(cells, top[:at], settings):
            note_skipped(source, top[:at])
            return list(map(str, cells)), at + 1
    return None


def _rows(sheet: Any, source: str) -> _Rows:
    sheet.reset_dimensions()  # Some programs state too few, and the rows past them would be left out.
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise StreamError(f"{source} has a sheet of more than {MAX_ROWS:,} rows")
        cells = list(map(_value, row))
        while cells and not str(cells[-1]).strip():
            cells.pop()
        yield number, cells


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e":  # An error, such as #N/A, is no text and no label.
        return ""
    if isinstance(value, str):  # Excel writes a carriage return as _x000D_.
        return _whole_characters(unescape(value)) if "_x" in value else value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return value if isinstance(value, int | float) else str(value)


def _whole_characters(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _check_size(file: BinaryIO, source: str) -> None:
    """`zipfile` never unpacks more of a part than the archive states, so the stated sizes can be trusted."""
    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if not _UNREAD_PART.match(part.filename)]
        if (size := sum(part.file_size for part in parts)) > MAX_UNPACKED_BYTES:
            raise StreamError(
                f"{source} unpacks to {size >> 20:,} MiB, and the limit is {MAX_UNPACKED_BYTES >> 20}; "
                "save it as CSV"
            )
        items = tags = run = 0
        for part in parts:
            with archive.open(part) as content:
                while piece := content.read(1 << 16):
                    items += (ended := piece.count(b"row>") + piece.count(b"/si>") + piece.count(b":si>"))
                    tags += 0 if ended else piece.count(b"<")
                    run = 0 if ended else run + len(piece)
                    if items > _MAX_ROWS_AND_STRINGS or tags > _MAX_KEPT_TAGS or run > _MAX_KEPT_BYTES:
                        raise StreamError(
                            f"{source} has too many rows, texts or styles, or too large a row; save it as CSV"
                        )
