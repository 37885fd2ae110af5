"""The header of a table, which says how each row becomes an event."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_cls.errors import StreamError
from stream_cls.labels import parse_printed
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.settings.root import ALL_FIELDS
from stream_cls.streams.files.formulas import unescaped

# Pandas writes whole numbers so in a column with gaps. In JSON too, 1.0 is "1".
_WHOLE_NUMBER = re.compile(r"-?[0-9]+\.0")

logger = logging.getLogger(__name__)


class Header:
    """Columns match the settings' field names in any case. Others are passed on under their own names."""

    def __init__(self, source: str, cells: list[str], settings: Settings) -> None:
        roles = settings.input.field_names
        known = {name.casefold(): name for name in (*settings.fields_read, *roles.values())}
        self.cells, self._trimmed = cells, [cell.strip() for cell in cells]
        self.names = [known.get(cell.casefold(), cell) for cell in self._trimmed]
        labels = self._present(roles, "label", "labels")
        keeps_all, read = ALL_FIELDS in settings.prediction.keep_fields, set(known.values())
        # Jira exports a list as one column for each item.
        self._repeated = {
            name: [i for i, each in enumerate(self.names) if each == name]
            for name, count in Counter(filter(None, self.names)).items()
            if count > 1 and (keeps_all or name in read)
        }
        for name in self._repeated:
            if name in roles.values() and name not in labels:
                raise StreamError(f"{source} has more than one column named {name!r}; rename all but one")
        self._paths = {name: path for name in known.values() if (path := field_path(name)) != (name,)}
        self._source, self._warned_of_blank = source, False
        self._id = roles.get("id")
        texts = (*settings.input.text_fields, *self._present(roles, "title"))
        self._texts = [name for name in texts if name in self.names]
        self._verdicts = self._present(roles, "label", "labels", "retract", "erase")
        # Exports write these for any value that is missing. The decoder knows them only as labels.
        self._missing = {each.casefold() for each in settings.input.missing_labels}
        self._nullable = self._present(
            roles, "weight", "time", "retract", "erase", "labeller", "if_unchanged"
        )
        self._lists = labels if settings.model.multi_label else self._present(roles, "labels")
        # Predictions that copy every column are to have the same fields, however many cells are empty.
        self._nulls = dict.fromkeys(filter(None, self.names)) if keeps_all else {}
        self._separator = re.compile(f"[{re.escape(settings.input.label_separators)}]")

    def is_repeat(self, cells: Sequence[Any]) -> bool:
        """Joined exports repeat the header. In a table of one column, that would as likely be a text."""
        if len(cells) != len(self.cells) or len(cells) < 2 or cells[-1] != self._trimmed[-1]:
            return False
        return [str(cells[0]).removeprefix("\ufeff").strip('"'), *cells[1:]] == self._trimmed

    def event(self, cells: Sequence[Any]) -> bytes:
        """Return a row of trimmed cells as a JSON text. Raise `ValueError` if it cannot be one."""
        if len(cells) > len(self.cells) and any(cell != "" for cell in cells[len(self.cells) :]):
            raise ValueError(
                f"the row has {len(cells)} cells and the header has {len(self.cells)}; "
                "a cell that holds the delimiter needs quotes"
            )
        event: dict[Any, Any] = {
            name: unescaped(cell) if type(cell) is str and "'" in cell else cell  # Most are spared the call.
            for name, cell in zip(self.names, cells, strict=False)
            if name and (cell != "" or name in self._texts)
        }
        for name in self._nullable:
            if str(event.get(name, "")).casefold() in self._missing:
                event.pop(name, None)
        for name, places in self._repeated.items():
            if items := [cells[i] for i in places if i < len(cells) and cells[i] != ""]:
                event[name] = [unescaped(item) if type(item) is str else item for item in items]
        if self._id in event:
            if type(event[self._id]) is str and _WHOLE_NUMBER.fullmatch(event[self._id]):
                event[self._id] = event[self._id].removesuffix(".0")
            # A cell cannot be absent, so an empty one stands for that, except as the text of a document.
            for name in self._texts:
                if event.get(name) == "" and any(map(event.__contains__, self._verdicts)):
                    del event[name]
        if self._texts and event.get(self._texts[0]) == "":
            self._warn_if_blank(event)
        for name in self._lists:
            if type(event.get(name)) is str:
                event[name] = self._labels_in(event[name])
        if self._nulls:
            event = self._nulls | event
        for name, path in self._paths.items():
            if name in event:
                put(event, path, event.pop(name))
        return msgspec.json.encode(event)

    def _warn_if_blank(self, event: dict[str, Any]) -> None:
        if not self._warned_of_blank and all(event.get(name, "") == "" for name in self._texts):
            self._warned_of_blank = True
            logger.warning(
                "%s has a row with no text, perhaps one of totals; such rows are answered, but not learned",
                self._source,
            )

    def _present(self, roles: dict[str, str], *wanted: str) -> list[str]:
        return list({roles[role]: None for role in wanted if roles.get(role) in self.names})

    def _labels_in(self, cell: str) -> Any:
        if (value := parse_printed(cell)) is not cell:
            return value
        if cell[0] + cell[-1] in ("[]", "{}"):
            raise ValueError("labels in brackets must be a JSON list or a Python one, such as ['a', 'b']")
        return self._separator.split(cell)


def put(event: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(event.get(key), dict):
            event[key] = {}
        event = event[key]
    event[path[-1]] = value
