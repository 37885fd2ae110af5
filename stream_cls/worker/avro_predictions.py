"""Predictions as Avro, in a schema registry's framing."""

import io
import json
from typing import Any

import fastavro
import msgspec

from stream_cls.events import PREDICTION_FIELDS
from stream_cls.worker.shortening import without_longest

_TEXT = ["null", "string"]
_LONGS = range(-(2**63), 2**63)

SCHEMA = {
    "type": "record",
    "name": "Prediction",
    "namespace": "stream_cls",
    "fields": [
        {"name": "id", "type": _TEXT, "default": None},
        {"name": "label", "type": _TEXT, "default": None},
        {"name": "labels", "type": ["null", {"type": "array", "items": "string"}], "default": None},
        {"name": "confidence", "type": "double"},
        {"name": "probabilities", "type": {"type": "map", "values": "double"}},
        {"name": "model_version", "type": "long"},
        {"name": "rule", "type": _TEXT, "default": None},
        {
            "name": "fields",
            "type": {"type": "map", "values": ["null", "string", "boolean", "long", "double"]},
            "default": {},
        },
        {"name": "answered_by", "type": _TEXT, "default": None},
    ],
}
"""One schema serves every setting, so that none is an incompatible change for the topic's readers."""
SCHEMA_TEXT = json.dumps(SCHEMA, separators=(",", ":"))


class AvroPredictions:
    def __init__(self, schema_id: int) -> None:
        self._frame, self._schema = b"\0" + schema_id.to_bytes(4), fastavro.parse_schema(SCHEMA)
        self._decode = msgspec.json.Decoder(dict[str, Any], float_hook=float).decode

    def serialise(self, lines: list[bytes]) -> list[bytes]:
        values = []
        for prediction in map(self._decode, lines):
            kept = [name for name in prediction if name not in PREDICTION_FIELDS]
            prediction["fields"] = {name: _scalar(prediction.pop(name)) for name in kept}
            values.append(self._encode(prediction))
        return values

    def shorten(self, value: bytes, room: int) -> bytes:
        record: Any = fastavro.schemaless_reader(io.BytesIO(value[len(self._frame) :]), self._schema, None)
        return without_longest(record["fields"], room, lambda kept: self._encode(record | {"fields": kept}))

    def _encode(self, record: dict[str, Any]) -> bytes:
        stream = io.BytesIO()
        stream.write(self._frame)
        fastavro.schemaless_writer(stream, self._schema, record)
        return stream.getvalue()


def _scalar(value: Any) -> Any:
    """What the schema cannot hold is given as its JSON."""
    fits = not isinstance(value, list | dict) and (not isinstance(value, int) or value in _LONGS)
    return value if fits else msgspec.json.encode(value).decode()
