"""The header of a CSV or TSV file, which says how each row becomes an event."""

import csv
import re
from typing import Any

import msgspec

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.streams.files.formulas import unescaped

# Pandas writes whole numbers so in a column with gaps. In JSON too, 1.0 is "1".
_WHOLE_NUMBER = re.compile(r"-?[0-9]+\.0")


def find_header(line: str, delimiters: str, settings: Settings) -> tuple[str, list[str]] | None:
    """Return the delimiter and the cells of a line that names a text column, or an id and its label."""
    roles = {name.casefold(): role for role, name in settings.input.field_names.items()}
    for delimiter in delimiters:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        named = {roles.get(cell.strip().casefold()) for cell in cells}
        # "Title" beside nothing else of ours is more likely to caption the sheet than to head a column.
        alone = sum(bool(cell.strip()) for cell in cells) == 1
        titles = "title" in named and (alone or len(named - {None}) > 1)
        if "text" in named or titles or ("id" in named and named & {"label", "labels", "retract"}):
            return delimiter, cells
    return None


class Header:
    """Columns match the settings' field names in any case. Others are passed on under their own names."""

    def __init__(self, source: str, cells: list[str], settings: Settings) -> None:
        roles = settings.input.field_names
        known = {name.casefold(): name for name in (*settings.event_fields, *roles.values())}
        self.cells = cells
        self._names = [known.get(cell.strip().casefold(), cell.strip()) for cell in cells]
        for name in known.values():
            if self._names.count(name) > 1:
                raise StreamError(f"{source} has more than one column named {name!r}; rename all but one")
        self._paths = {name: path for name in known.values() if (path := field_path(name)) != (name,)}
        self._id = roles.get("id")
        self._texts = self._present(roles, "text", "title")
        self._verdicts = self._present(roles, "label", "labels", "retract")
        self._identifiers = self._present(roles, "id", "label", "labels")
        self._lists = self._present(roles, "label", "labels") if settings.model.multi_label else []
        self._separator = re.compile(f"[{re.escape(settings.input.label_separators)}]")

    def event(self, cells: list[str]) -> bytes:
        """Return a row as a JSON text. Raise `ValueError`, with the cause, if it cannot be one."""
        if len(cells) > len(self.cells) and "".join(cells[len(self.cells) :]).strip():
            raise ValueError(
                f"the row has {len(cells)} cells and the header has {len(self.cells)}; "
                "a cell that holds the delimiter needs quotes"
            )
        event: dict[Any, Any] = dict(zip(self._names, map(str.strip, cells), strict=False))
        is_late_label = event.get(self._id) and any(map(event.get, self._verdicts))
        # A cell cannot be absent, so an empty one stands for that, except as the text of a document.
        kept = () if is_late_label else self._texts
        event = {
            name: unescaped(cell) if "'" in cell else cell  # Most cells are spared the call.
            for name, cell in event.items()
            if name and (cell or name in kept)
        }
        for name in self._identifiers:
            if _WHOLE_NUMBER.fullmatch(event.get(name, "")):
                event[name] = event[name].removesuffix(".0")
        for name in self._lists:
            if name in event:
                event[name] = self._labels_in(event[name])
        for name, path in self._paths.items():
            if name in event:
                _put(event, path, event.pop(name))
        return msgspec.json.encode(event)

    def _present(self, roles: dict[str, str], *wanted: str) -> list[str]:
        return list({roles[role]: None for role in wanted if roles.get(role) in self._names})

    def _labels_in(self, cell: str) -> Any:
        if not (cell.startswith("[") and cell.endswith("]")):
            return self._separator.split(cell)
        try:
            return msgspec.json.decode(cell, type=list[str | int | float | bool | None])
        except msgspec.DecodeError:
            raise ValueError('labels in brackets must be a JSON list, such as ["a", "b"]') from None


def _put(event: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(event.get(key), dict):
            event[key] = {}
        event = event[key]
    event[path[-1]] = value
