"""fastText's format: a document on each line, whose labels are the words that begin with `__label__`."""

import re
from typing import Any

import msgspec

from stream_cls.events import NOT_UTF8_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import Items, JsonLines, Row, in_batches

LABEL = re.compile(rb"(?<!\S)__label__(\S+)\s*")


class FastText:
    columns = None

    def __init__(self, source: str, settings: Settings, **state: Any) -> None:
        self._source, self._input = source, settings.input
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
        pieces = LABEL.split(line)
        try:
            text, labels = b"".join(pieces[::2]).decode().strip(), [each.decode() for each in pieces[1::2]]
        except UnicodeDecodeError:
            return DeadLetter(
                Reason.INVALID_ROW, NOT_UTF8_DETAIL, f"{self._source}:{place}", payload_of(line)
            )
        event = (
            {"text": text, "label": labels[0] if len(labels) == 1 else labels} if labels else {"text": text}
        )
        return place, msgspec.json.encode(self._input.event_of(event, {}))
