"""fastText's format: a document on each line, whose labels are the words that begin with `__label__`."""

import re
from typing import Any

import msgspec

from stream_cls.events import NOT_UTF8_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.streams.files.formats import Items, JsonLines, Row, in_batches
from stream_cls.streams.files.table_header import put

LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


class FastText:
    columns = None

    def __init__(self, source: str, settings: Settings, **state: Any) -> None:
        names = {"text": "_text", "labels": "_labels"} | settings.input.field_names
        self._source = source
        self._text, self._label = field_path(names["text"]), field_path(names.get("label", names["labels"]))
        self._lines = JsonLines(source, settings, **state)  # It cuts lines, and never looks inside them.

    def state(self) -> dict[str, Any]:
        return self._lines.state()

    def is_whole(self, rest: bytes) -> bool:
        return not rest.strip() or rest.endswith(b"\n")

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        items, used = self._lines.parse(data, last=last)
        rows: list[Row | DeadLetter] = []
        for item in items:
            rows += (
                [item] if isinstance(item, DeadLetter) else map(self._row, item.places.tolist(), item.values)
            )
        return in_batches(self._source, rows), used

    def _row(self, place: int, line: Any) -> Row | DeadLetter:
        try:
            pieces = LABEL.split(line.decode())
        except UnicodeDecodeError:
            return self._dead_letter(NOT_UTF8_DETAIL, place, line)
        if b"\r__label__" in line.lstrip():
            return self._dead_letter("lines must end with a line feed, not a carriage return", place, line)
        event: dict[str, Any] = {}
        put(event, self._text, "".join(pieces[::2]).strip())
        if labels := pieces[1::2]:
            put(event, self._label, labels if len(labels) > 1 else labels[0])
        return place, msgspec.json.encode(event)

    def _dead_letter(self, detail: str, place: int, line: bytes) -> DeadLetter:
        return DeadLetter(Reason.INVALID_ROW, detail, f"{self._source}:{place}", payload_of(line))
