"""Ids from the keys of Kafka records."""

from collections.abc import Sequence

from stream_cls.decode.columns import as_strings
from stream_cls.decode.faults import Fault, Faults, past_limits
from stream_cls.decode.fields import FieldReader, column_at
from stream_cls.decode.parser import Column
from stream_cls.settings.input import field_path


class KeyReader:
    """The id is the whole key or, if a field is named, that field of the JSON object that the key is."""

    def __init__(self, field: str) -> None:
        self._field, self._reader = field, FieldReader([field]) if field else None

    def ids(self, keys: Sequence[bytes | None], faults: Faults) -> Column:
        if not self._reader:
            return [key.decode(errors="backslashreplace") if key else None for key in keys]
        too_deep = past_limits([key or b"" for key in keys])
        texts = [key if key and i not in too_deep else b"{}" for i, key in enumerate(keys)]
        ids = as_strings(column_at(self._reader.rows(texts, {}), field_path(self._field)), "id", faults)
        lacking = Fault(f"the record's key has no field {self._field!r} (see input.key_field)", role="id")
        for i, (key, id_) in enumerate(zip(keys, ids, strict=True)):
            if key and id_ is None:
                faults.setdefault(i, lacking)
        return ids
