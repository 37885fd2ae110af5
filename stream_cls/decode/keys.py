"""Ids from the keys of Kafka records."""

from collections.abc import Sequence

import msgspec

from stream_cls.decode.columns import as_strings, spell
from stream_cls.decode.faults import Fault, Faults, past_limits
from stream_cls.decode.fields import FieldReader, column_at
from stream_cls.decode.parser import PARSE_ERRORS, Column
from stream_cls.settings.input import InputSettings, field_path

_COMPOUND = Fault(
    "the record's key is an object or a list; name its field that holds the id in input.key_field", role="id"
)
_BINARY = Fault('the record\'s key is not text; if it has a schema, set input.format = "registry"', role="id")


class KeyReader:
    """The id is the whole key or, if a field is named, that field of the JSON object that the key is."""

    def __init__(self, mapping: InputSettings) -> None:
        self._field = mapping.key_field
        self._reader = FieldReader([self._field]) if self._field else None
        self._verbatim = mapping.id_from_key and not mapping.envelope

    def ids(self, keys: Sequence[bytes | None], values: Sequence[bytes | None], faults: Faults) -> Column:
        if self._reader:
            return self._fields(self._reader, keys, faults)
        ids: Column = [key.decode(errors="backslashreplace") if key else None for key in keys]
        for i, (key, value) in enumerate(zip(keys, values, strict=True)):
            if key and (value is None or not self._verbatim):
                if isinstance(id_ := self._whole(key), Fault):
                    faults.setdefault(i, id_)
                else:
                    ids[i] = id_
        return ids

    def _whole(self, key: bytes) -> str | Fault | None:
        """Return the id that a key spells, as plain text or as Kafka Connect's JSON converter writes it."""
        text = key.decode(errors="backslashreplace")
        if not self._verbatim and (text.encode() != key or key[0] < ord("\t")):
            return _BINARY
        if not key.lstrip().startswith((b'"', b"{", b"[")):
            return text
        if past_limits([key]):
            return _COMPOUND
        try:
            value = msgspec.json.decode(key)
        except PARSE_ERRORS:
            return text
        if not self._verbatim and isinstance(value, dict) and value.keys() == {"schema", "payload"}:
            value = value["payload"]
        if isinstance(value, dict | list):
            return _COMPOUND
        return text if self._verbatim else None if value is None else spell(value)

    def _fields(self, reader: FieldReader, keys: Sequence[bytes | None], faults: Faults) -> Column:
        too_deep = past_limits([key or b"" for key in keys])
        texts = [key if key and i not in too_deep else b"{}" for i, key in enumerate(keys)]
        ids = as_strings(column_at(reader.rows(texts, {}), field_path(self._field)), "id", faults)
        lacking = Fault(f"the record's key has no field {self._field!r} (see input.key_field)", role="id")
        for i, (key, id_) in enumerate(zip(keys, ids, strict=True)):
            if key and id_ is None:
                faults.setdefault(i, lacking)
        return ids
