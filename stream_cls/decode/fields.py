"""Reads fields whose values may be anything, and which may lie within one another."""

import codecs
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, cast

import msgspec

from stream_cls.decode.faults import Faults
from stream_cls.decode.parser import PARSE_ERRORS, Column, check_name, diagnose, leniently
from stream_cls.settings.input import FieldPath, field_path

Row = dict[str, Any]


class FieldReader:
    """Parses records as far as the outermost objects of some fields or, given None, wholly."""

    def __init__(self, names: Iterable[str] | None, float_hook: Callable[[str], Any] = float) -> None:
        outermost = {field_path(check_name(name))[0]: Any for name in names or ()}
        kind: Any = Row if names is None else cast(Any, TypedDict)("Event", outermost, total=False)
        self._decode = msgspec.json.Decoder(kind, float_hook=float_hook).decode

    def rows(self, values: Sequence[bytes], faults: Faults) -> list[Row]:
        """Return an empty row for a record that cannot be parsed, and blame it."""
        rows: list[Row] = []
        remaining = iter(values)
        while len(rows) < len(values):
            try:
                rows.extend(map(self._decode, remaining))  # On an error, the rows before it stay.
            except PARSE_ERRORS:
                value = values[len(rows)].removeprefix(codecs.BOM_UTF8)
                try:
                    rows.append(leniently(self._decode, value))
                except PARSE_ERRORS as error:
                    faults.setdefault(len(rows), diagnose(value, error))
                    rows.append({})
        return rows


def column_at(rows: Sequence[Any], path: FieldPath) -> Column:
    for key in path:
        rows = [row.get(key) if type(row) is dict else None for row in rows]
    return list(rows)
