"""CSV and TSV as spreadsheets save them. Rows become JSON texts, so that there is one decoder."""

import csv
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from stream_cls.errors import StreamError
from stream_cls.events import MAX_EVENT_BYTES, NOT_UTF8_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import Items, batches, delimiter_of
from stream_cls.streams.files.table_header import Header, find_header

MAX_LINES_ABOVE_HEADER = 100

_LINE_ENDS = (b"\n", b"\r")
_TOO_LARGE = "the row that starts here is larger than 1 MiB, or has a quote that is never closed"

_Row = tuple[int, bytes]  # A line number and a JSON text.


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
        items: Items = []
        if self._header is not None:
            for is_row, group in groupby(
                self._rows(lines, self._header), lambda item: isinstance(item, tuple)
            ):
                run: list[Any] = list(group)
                if is_row:
                    places, values = zip(*run, strict=True)
                    run = batches(self._source, values, np.array(places, np.int64))
                items += run
        used = lines.lines[: lines.start]
        self._line += len(used) - (bool(used) and not used[-1].endswith(_LINE_ENDS))
        return items, sum(map(len, used))

    def _seek_header(self, lines: _Lines, *, last: bool) -> None:
        """Take no line until the header has come, so that those above it can be shown if it never does."""
        candidates = lines.lines[: min(lines.whole, MAX_LINES_ABOVE_HEADER + 1)]
        for at, line in enumerate(candidates):
            text = line[:MAX_EVENT_BYTES].decode(errors="replace")
            if found := find_header(text, f"{self._delimiter},;\t", self._settings):
                self._delimiter, cells = found
                self._header = Header(self._source, cells, self._settings)
                lines.begin_row(at + 1)
                return
        first = next((line for line in lines.lines if line.strip()), None)
        hopeless = (
            last or lines.whole > MAX_LINES_ABOVE_HEADER or sum(map(len, lines.lines)) > MAX_EVENT_BYTES
        )
        if first and hopeless:
            raise StreamError(
                f"{self._source} has no header row with a column named {self._settings.input.text_field!r}; "
                f"it begins {first.strip()[:100].decode(errors='replace')!r}. Name the text's column with "
                f"input.text_field or, if the file is not {self._settings.input.encoding}, set input.encoding"
            )

    def _rows(self, lines: _Lines, header: Header) -> Iterator[_Row | DeadLetter]:
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        while self._skip_oversized(lines) and lines.start < len(lines.lines):
            try:
                cells = self._next_cells(reader, lines, header)
                if "".join(cells).strip() and cells != header.cells:  # Joined exports repeat the header.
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

    def _next_cells(self, reader: Iterator[list[str]], lines: _Lines, header: Header) -> list[str]:
        try:
            return next(reader)
        except csv.Error as error:
            lines.end = lines.start + 1  # A stray quote must not swallow the rows below it.
            if self._delimiter == "\t":  # Many programs write TSV with no quoting at all.
                cells = lines.lines[lines.start].decode(errors="surrogateescape").split("\t")
                if len(cells) == len(header.cells):
                    return cells
            raise ValueError(f"a quote is not closed, or not doubled inside a cell ({error})") from None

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
