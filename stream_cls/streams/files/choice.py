"""Chooses an input's format: by its extension or, if that names none, by how it begins."""

import re
from collections.abc import Callable
from typing import Any

from stream_cls.events import MAX_EVENT_BYTES
from stream_cls.settings import Settings
from stream_cls.streams.files.fasttext import LABEL, FastText
from stream_cls.streams.files.formats import LIBRARY_READERS, Format, JsonLines, delimiter_of, extension_of
from stream_cls.streams.files.header_search import fields_named
from stream_cls.streams.files.json_values import JsonValues
from stream_cls.streams.files.rows import Rows
from stream_cls.streams.files.table import DELIMITERS, CsvFormat, cells_of

# A position stores these names, as "kind".
FORMATS: dict[str, Callable[..., Format]] = {
    "json_lines": JsonLines,
    "json_values": JsonValues,
    "fasttext": FastText,
    "csv": CsvFormat,
    "rows": Rows,
}

_TOO_EARLY = re.compile(rb"\s*(\{\s*|\[\s*([\]{]\s*)?|(?!(\[\s*)?\{\s*[\x22}])\S[^\r\n]*)?")
_VALUES = re.compile(rb'\s*(\[\s*(\{|\]\s*\Z)|\{[ \t\r]*\n\s*")')
_JSON = re.compile(rb'\s*((\[\s*)?\{\s*["}]|\[\s*\]\s*\Z)')
_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)")


def kind_by_name(path: str) -> str | None:
    return "rows" if extension_of(path) in LIBRARY_READERS else "csv" if delimiter_of(path) else None


def kind_by_content(head: bytes, settings: Settings, *, last: bool) -> str | None:
    """Return None if more must be read first."""
    if not last and len(head) <= MAX_EVENT_BYTES and _TOO_EARLY.fullmatch(head):
        return None
    as_json = "json_values" if _VALUES.match(head) else "json_lines"
    first: Any = _FIRST_LINE.match(head)
    line = first[1][:MAX_EVENT_BYTES]
    if not line or _JSON.match(head):  # A text, too, may begin with a bracket.
        return as_json
    if LABEL.search(text := line.decode(errors="replace")):
        return "fasttext"
    if settings.input.columns or any(fields_named(cells_of(text, each), settings) > 1 for each in DELIMITERS):
        return "csv"
    return as_json
