"""CSV and TSV as spreadsheets save them. Rows become JSON texts, so that there is one decoder."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stream_cls.errors import StreamError
from stream_cls.events import MAX_EVENT_BYTES, NOT_UTF8_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import Items, Row, delimiter_of, in_batches
from stream_cls.streams.files.header_search import (
    MAX_ROWS_ABOVE_HEADER,
    NO_HEADER_ADVICE,
    fields_named,
    is_header,
    no_header,
    note_skipped,
)
from stream_cls.streams.files.table_header import Header

DELIMITERS = "\t,;"

_LINE_ENDS = (b"\n", b"\r")
_TOO_LARGE = "the row that starts here is larger than 1 MiB, or has a quote that is never closed"

logger = logging.getLogger(__name__)


class _UnfinishedRowError(Exception):
    """The rest of the row has not been read yet."""


class _OversizedRowError(Exception):
    pass


class _Lines:
    """Feeds `csv.reader`, and knows which lines the row at hand has taken."""

    def __init__(self, data: bytes, *, last: bool) -> None:
        self.lines = data.splitlines(keepends=True)
        # A final carriage return may be half of a line ending.
        self.whole = len(self.lines) if last or data.endswith(b"\n") else max(0, len(self.lines) - 1)
        self.start = self.end = self._size = 0
        self._last = last

    def begin_row(self, at: int) -> None:
        self.start, self.end, self._size = at, at, 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self.lines[self.end] if self.end < len(self.lines) else b""
        self._size += len(line)
        if self._size > MAX_EVENT_BYTES:
            raise _OversizedRowError
        if self.end == self.whole:
            raise StopIteration if self._last else _UnfinishedRowError
        self.end += 1
        return line.decode(errors="surrogateescape")


class CsvFormat:
    def __init__(
        self,
        source: str,
        settings: Settings,
        line: int = 1,
        delimiter: str | None = None,
        header: list[str] | None = None,
        skipped_quotes: int | None = None,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_EVENT_BYTES))
        self._source = source
        self._settings = settings
        self._line = line
        self._delimiter = delimiter or delimiter_of(source) or ","
        self._header = None if header is None else Header(source, header, settings)
        self._skipped_quotes = skipped_quotes  # Counted while the rest of an oversized row is skipped.
        self._warned = False

    @property
    def columns(self) -> list[str] | None:
        return self._header.names if self._header else None

    def state(self) -> dict[str, Any]:
        return {
            "line": self._line,
            "delimiter": self._delimiter,
            "header": self._header and self._header.cells,
            "skipped_quotes": self._skipped_quotes,
        }

    def is_whole(self, rest: bytes) -> bool:
        """Only a line ending outside quotes ends a row."""
        if not rest.endswith(_LINE_ENDS):
            return not rest
        _, used = CsvFormat(self._source, self._settings, **self.state()).parse(rest + b"\n", last=False)
        return used > len(rest)

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        lines = _Lines(data, last=last)
        if self._header is None:
            self._seek_header(lines, last=last)
        items = in_batches(self._source, self._rows(lines, self._header)) if self._header else []
        used = lines.lines[: lines.start]
        self._line += len(used) - (bool(used) and not used[-1].endswith(_LINE_ENDS))
        return items, sum(map(len, used))

    def _seek_header(self, lines: _Lines, *, last: bool) -> None:
        """Take no line until the header has come, so that those above it can be shown if it never does."""
        settings, delimiters = self._settings, dict.fromkeys(self._delimiter + DELIMITERS)
        top = [_text(line) for line in lines.lines[: min(lines.whole, MAX_ROWS_ABOVE_HEADER + 1)]]
        first = next((line for line in top if line.strip()), None)
        columns = list(settings.input.columns)
        if (
            columns
            and first
            and all(fields_named(cells_of(first, each), settings) < 2 for each in delimiters)
        ):
            self._delimiter = max(delimiters, key=lambda each: _widths(top, each).count(len(columns)))
            self._header = Header(self._source, columns, settings)
            return
        above: dict[str, list[list[str]]] = {delimiter: [] for delimiter in delimiters}
        for at, line in enumerate(top):
            for delimiter, rows in above.items():
                if is_header(cells := cells_of(line, delimiter), rows, settings):
                    note_skipped(self._source, rows)
                    self._delimiter, self._header = delimiter, Header(self._source, cells, settings)
                    lines.begin_row(at + 1)
                    return
                rows.append(cells)
        hopeless = last or lines.whole > MAX_ROWS_ABOVE_HEADER or sum(map(len, lines.lines)) > MAX_EVENT_BYTES
        if hopeless and any(map(bytes.strip, lines.lines)):
            raise self._no_header(top or [_text(lines.lines[0])], list(delimiters))

    def _no_header(self, top: list[str], delimiters: list[str]) -> StreamError:
        def regularity(delimiter: str) -> int:
            return max(Counter(n for n in _widths(top, delimiter) if n > 1).values(), default=0)

        if any("\0" in line or "\ufffd" in line for line in top[:1]):
            encoding = self._settings.input.encoding
            return StreamError(f"{self._source} does not begin as text in {encoding}; set input.encoding")
        delimiter = max(delimiters, key=regularity)
        rows = [cells_of(line, delimiter) for line in top]
        return no_header(self._source, rows, self._settings, NO_HEADER_ADVICE)

    def _rows(self, lines: _Lines, header: Header) -> Iterator[Row | DeadLetter]:
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        while self._skip_oversized(lines) and lines.start < len(lines.lines):
            try:
                cells = list(map(str.strip, self._next_cells(reader, lines, len(header.cells))))
                if any(cells) and not header.is_repeat(cells):
                    yield self._line + lines.start, header.event(cells)
            except _UnfinishedRowError:
                return
            except _OversizedRowError:
                lines.end += 1
                yield self._dead_letter(Reason.TOO_LARGE, _TOO_LARGE, lines)
                self._skipped_quotes, lines.end = 0, lines.start
            except UnicodeError:
                yield self._dead_letter(Reason.INVALID_ROW, NOT_UTF8_DETAIL, lines)
            except ValueError as error:
                yield self._dead_letter(Reason.INVALID_ROW, str(error), lines)
            lines.begin_row(lines.end)

    def _next_cells(self, reader: Iterator[list[str]], lines: _Lines, width: int) -> list[str]:
        """A stray quote must not swallow the rows below it. Many programs write TSV with no quoting."""
        try:
            cells = next(reader)
            if lines.end == lines.start + 1 or self._delimiter != "\t":
                return cells
            if not self._are_rows(lines, width):
                if lines.lines[lines.start].count(b"\t") == width - 1 and "\t" in "".join(cells):
                    self._warn_once(lines, "one row")
                return cells
            self._warn_once(lines, "several rows")
            fault = "it joins rows"
        except csv.Error as error:
            fault = str(error)
        except _OversizedRowError:
            if not self._are_rows(lines, width):
                raise
            fault = "1 MiB follows it"
        lines.end = lines.start + 1
        if self._delimiter == "\t":
            cells = lines.lines[lines.start].decode(errors="surrogateescape").split("\t")
            if len(cells) == width:
                return cells
        raise ValueError(f"a quote is not closed, or not doubled inside a cell ({fault})")

    def _are_rows(self, lines: _Lines, width: int) -> bool:
        """Whether each of the lines that a quote holds together would be a whole row by itself.

        A tab that begins a line is no sign of that, since it may indent a stack trace or code. A doubled
        quote is a sign against it.
        """
        delimiter = self._delimiter.encode()
        taken = [line for line in lines.lines[lines.start : lines.end] if line.strip()]
        return (
            width > 1
            and all(line.count(delimiter) == width - 1 and b'""' not in line for line in taken)
            and not all(line.startswith(delimiter) for line in taken[1:])
        )

    def _warn_once(self, lines: _Lines, reading: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: the quotes of lines %d to %d may be text, or may hold one cell together; they are "
                "read as %s. If that is wrong, save the table as CSV. Later cases are not reported",
                *(self._source, self._line + lines.start, self._line + lines.end - 1, reading),
            )

    def _skip_oversized(self, lines: _Lines) -> bool:
        """Drop lines until one ends outside quotes. Return whether there is no more to drop."""
        while self._skipped_quotes is not None and lines.start < len(lines.lines):
            line = lines.lines[lines.start]
            if lines.start == lines.whole and line.endswith(b"\r"):
                break
            self._skipped_quotes += line.count(b'"')
            if self._skipped_quotes % 2 == 0 and line.endswith(_LINE_ENDS):
                self._skipped_quotes = None
            lines.begin_row(lines.start + 1)
        return self._skipped_quotes is None

    def _dead_letter(self, reason: Reason, detail: str, lines: _Lines) -> DeadLetter:
        payload = payload_of(b"".join(lines.lines[lines.start : lines.end]))
        return DeadLetter(reason, detail, f"{self._source}:{self._line + lines.start}", payload)


def cells_of(line: str, delimiter: str) -> list[str]:
    """Split one line, whatever its quotes."""
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _widths(lines: list[str], delimiter: str) -> list[int]:
    return [len(cells_of(line, delimiter)) for line in lines]


def _text(line: bytes) -> str:
    return line[:MAX_EVENT_BYTES].decode(errors="replace")
