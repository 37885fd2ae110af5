"""Turns JSON objects into rows, for a sink that is named as CSV or TSV."""

import csv
import io
from typing import Any

import msgspec

from stream_cls.streams.files.formulas import escaped

# A number keeps its digits, and may be beyond a float's range.
_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=msgspec.Raw)


class TableWriter:
    """The first object's fields are the columns. A last column takes, as JSON, any that it lacked."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self.columns: list[str] | None = None

    def rows(self, json_lines: memoryview) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter)
        for fields in _DECODER.decode_lines(json_lines):
            if self.columns is None:
                self.columns = list(fields)
                writer.writerow(map(escaped, [*self.columns, _last_column(self.columns)]))
            named = [fields.pop(column, None) for column in self.columns]
            writer.writerow(map(_cell, [*named, fields or None]))
        return text.getvalue().encode()


def _last_column(columns: list[str]) -> str:
    name, taken = "other", set(map(str.casefold, columns))
    while name in taken:
        name = f"_{name}"
    return name


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    return escaped(value)
