"""The fields that pass from an event into its prediction."""

from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import Strings
from stream_cls.decode.fields import FieldReader, Row, column_at
from stream_cls.decode.parser import Parsed
from stream_cls.events import PREDICTION_FIELDS
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.settings.root import ALL_FIELDS


class KeptFields:
    """A named field is always there, if only as null, so that all predictions have the same fields."""

    def __init__(self, settings: Settings) -> None:
        names, own = settings.prediction.keep_fields, settings.input
        self._keeps_all, self._envelope = (
            ALL_FIELDS in names,
            field_path(own.envelope) if own.envelope else (),
        )
        # The prediction has the event's id already.
        self._left_out = "id" if own.field_names.get("id") == own.within("id") else None
        named = [name for name in names if name not in (ALL_FIELDS, self._left_out)]
        self._paths = {".".join(field_path(name)): field_path(name) for name in named}
        # A number keeps its digits, of which a float could lose some.
        self._reader = FieldReader(None if self._keeps_all else map(own.within, named), msgspec.Raw)

    def members(self, parsed: Parsed) -> Strings:
        """Return the JSON members of each record, without braces around them."""
        events = column_at(self._reader.rows(parsed.values, parsed.faults), self._envelope)
        rows: list[Row] = [dict(e) if self._keeps_all and type(e) is dict else {} for e in events]
        for name, path in self._paths.items():
            for row, value in zip(rows, column_at(events, path), strict=True):
                row.setdefault(name, value)
        if self._keeps_all or not PREDICTION_FIELDS.isdisjoint(self._paths):
            rows = list(map(self._renamed, rows))
        data = np.frombuffer(bytearray(msgspec.json.Encoder().encode_lines(rows)), np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        return Strings(data, np.concatenate(([0], ends + 1))[:-1] + 1, ends - 1)

    def _renamed(self, row: Row) -> Row:
        """A name that a prediction uses gets underscores before it, until it is free."""
        renamed: dict[str, Any] = {}
        for name, value in row.items():
            if name != self._left_out:
                if name in PREDICTION_FIELDS:
                    name = f"_{name}"
                    while name in row:
                        name = f"_{name}"
                renamed[name] = value
        return renamed
