"""Turns framed records into JSON, each by the schema that it was written with.

A frame is a zero byte and the schema's id in four bytes, or a one and its GUID in sixteen. It stands before
the data, or in a header. A record with no frame is taken to be JSON already.
"""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from stream_cls.batch import Records
from stream_cls.decode.faults import TOO_DEEP, TOO_LARGE, Fault, Faults
from stream_cls.decode.registry import UnknownSchema
from stream_cls.events import KEY_SCHEMA_HEADER, MAX_EVENT_BYTES, VALUE_SCHEMA_HEADER, Reason

if TYPE_CHECKING:
    from stream_cls.decode.registry.client import Registry, Resolved

Reader = Callable[[bytes], bytes]
"""Turns what follows the schema's id into JSON. Bad data may raise anything."""

_FRAME_BYTES = {b"\0": 5, b"\1": 17}
_MOST_UNUSABLE, _UNUSABLE_SECONDS = 10_000, 10.0


class Framing:
    def __init__(self, registry: "Registry") -> None:
        from cachetools import TTLCache

        self._registry = registry
        self._readers: dict[bytes, Reader] = {}
        self._unusable: TTLCache[bytes, Fault] = TTLCache(_MOST_UNUSABLE, _UNUSABLE_SECONDS)

    def fetch_schemas(self, records: Records, *, keys: bool) -> None:
        framed = _framed(records, records.values, VALUE_SCHEMA_HEADER)
        if keys and records.keys:
            framed = [*framed, *_framed(records, records.keys, KEY_SCHEMA_HEADER)]
        for frame in set(map(_frame_of, framed)) - {None}:
            self._reader_for(frame or b"")

    def as_json(self, records: Records, *, keys: bool) -> tuple[Records, Faults]:
        """Return the records as JSON, and what is wrong with those that stay as they were."""
        values, faults = list(records.values), Faults()
        for i, framed in enumerate(_framed(records, records.values, VALUE_SCHEMA_HEADER)):
            if isinstance(result := self._read(framed), Fault):
                faults[i] = result
            else:
                values[i] = result
        as_json = dataclasses.replace(records, values=values)
        if keys and records.keys:
            pairs = zip(_framed(records, records.keys, KEY_SCHEMA_HEADER), records.keys, strict=True)
            as_json.keys = [self._key(framed, key) for framed, key in pairs]
        return as_json, faults

    def _key(self, framed: bytes | None, key: bytes | None) -> bytes | None:
        """Keys have serialisers of their own, so one may only look framed, as a binary number does."""
        if not _frame_of(framed) or not isinstance(text := self._read(framed), bytes):
            return key
        try:
            return msgspec.json.decode(text, type=str).encode()
        except ValueError:
            return text

    def _read(self, framed: bytes | None) -> bytes | Fault | None:
        if not framed or not (frame := _frame_of(framed)):
            return framed
        reader = self._readers.get(frame) or self._reader_for(frame)
        if isinstance(reader, Fault):
            return reader
        if len(framed) > MAX_EVENT_BYTES + len(frame):
            return TOO_LARGE
        try:
            return reader(framed[len(frame) :])
        except RecursionError:
            return TOO_DEEP
        except Exception as error:
            detail = f"the record does not fit its schema, {_id_of(frame)}: {error or type(error).__name__}"
            return Fault(detail[:300], Reason.INVALID_RECORD)

    def _reader_for(self, frame: bytes) -> Reader | Fault:
        if known := self._readers.get(frame) or self._unusable.get(frame):
            return known
        id_ = _id_of(frame)
        try:
            schema = self._registry.schema(id_)
        except UnknownSchema as error:
            detail = f"the registry lacks the schema {id_}, or one that it refers to: {error}"
            fault = Fault(f"{detail} (see registry.url)", Reason.UNKNOWN_SCHEMA)
        else:
            try:
                return self._readers.setdefault(frame, _reader_of(schema))
            except ImportError:
                raise
            except Exception as error:
                fault = Fault(f"the schema {id_} cannot be used: {error}"[:300], Reason.UNKNOWN_SCHEMA)
        self._unusable[frame] = fault
        return fault


def schema_in_header(records: Records, i: int, name: str) -> bytes | None:
    return dict((records.headers and records.headers[i]) or ()).get(name)


def _framed(records: Records, parts: Sequence[bytes | None], header: str) -> Sequence[bytes | None]:
    """Put each frame that is in a header before its data. There, no bytes can be a whole message."""
    if not records.headers:
        return parts
    frames = (schema_in_header(records, i, header) for i in range(len(parts)))
    return [
        frame + part if frame and part is not None else part
        for frame, part in zip(frames, parts, strict=True)
    ]


def _frame_of(framed: bytes | None) -> bytes | None:
    size = _FRAME_BYTES.get(framed[:1]) if framed else None
    return framed[:size] if framed and size and len(framed) >= size else None


def _id_of(frame: bytes) -> int | uuid.UUID:
    # The registry's ids are signed, and it answers one that is out of range as a proxy might.
    return uuid.UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:], signed=True)


def _reader_of(schema: "Resolved") -> Reader:
    if schema.encrypts:
        raise ValueError("its rules encrypt the data")
    if schema.kind == "AVRO":
        from stream_cls.decode.registry.avro import avro_reader

        return avro_reader(schema.text, schema.references.values())
    if schema.kind == "PROTOBUF":
        from stream_cls.decode.registry.protobuf import ProtobufReader

        return ProtobufReader(schema.text, schema.references)
    if schema.kind == "JSON":
        return bytes
    raise ValueError(f"its type is {schema.kind}")
