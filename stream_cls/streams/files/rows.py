"""A table whose cells a library has already parted, and which arrives as one JSON list for each row."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from stream_cls.events import MAX_EVENT_BYTES, TOO_LARGE_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import Items, Row, in_batches
from stream_cls.streams.files.table_header import Header

_SHOWN_CHARACTERS = 200


def lines_of(header: list[str], rows: Iterable[tuple[int, list[Any]]]) -> Iterator[bytes]:
    """Write the names of the columns, and then each row with its number. Of one too large, only a little."""
    encode = msgspec.json.Encoder(enc_hook=str).encode
    yield encode(header) + b"\n"
    for number, cells in rows:
        if sum([len(cell) for cell in cells if type(cell) is str]) > MAX_EVENT_BYTES:
            yield encode([number, False, [str(cell)[:_SHOWN_CHARACTERS] for cell in cells]]) + b"\n"
        else:
            yield encode([number, True, cells]) + b"\n"


class Rows:
    def __init__(
        self, source: str, settings: Settings, line: int = 1, header: list[str] | None = None
    ) -> None:
        self._source, self._settings, self._line = source, settings, line
        self._header = None if header is None else Header(source, header, settings)

    @property
    def columns(self) -> list[str] | None:
        return self._header.names if self._header else None

    def state(self) -> dict[str, Any]:
        return {"line": self._line, "header": self._header and self._header.cells}

    def is_whole(self, rest: bytes) -> bool:
        return True

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        *lines, rest = data.split(b"\n")
        rows: list[Row | DeadLetter] = []
        for line in lines:
            if self._header is None:
                self._header = Header(self._source, msgspec.json.decode(line), self._settings)
                continue
            number, fits, cells = msgspec.json.decode(line)
            self._line = number + 1
            cells = [cell.strip() if type(cell) is str else "" if cell is None else cell for cell in cells]
            if not fits:
                rows.append(self._dead_letter(Reason.TOO_LARGE, TOO_LARGE_DETAIL, number, cells))
            elif cells.count("") < len(cells) and not self._header.is_repeat(cells):
                try:  # Cells past the last column are notes: no delimiter can have split one.
                    rows.append((number, self._header.event(cells[: len(self._header.cells)])))
                except ValueError as error:
                    rows.append(self._dead_letter(Reason.INVALID_ROW, str(error), number, cells))
        return in_batches(self._source, rows), len(data) - len(rest)

    def _dead_letter(self, reason: Reason, detail: str, number: int, cells: list[Any]) -> DeadLetter:
        return DeadLetter(reason, detail, f"{self._source}:{number}", payload_of(msgspec.json.encode(cells)))
