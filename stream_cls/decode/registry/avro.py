"""Avro data as JSON. A union gives its value alone, bytes give base 64, and a time stays a number."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import fastavro
import msgspec

_encode = msgspec.json.Encoder(decimal_format="number").encode


def avro_reader(schema_text: str, references: Iterable[str]) -> Callable[[bytes], bytes]:
    named: dict[str, Any] = {}
    for text in references:
        fastavro.parse_schema(_loaded(text), named)
    # Only a record carries the named types along, and a topic of several kinds of event has a union.
    whole = {"type": "record", "name": "__Whole", "fields": [{"name": "value", "type": _loaded(schema_text)}]}
    schema = fastavro.parse_schema(whole, named)
    read: Any = fastavro.schemaless_reader
    if _is_recursive(
        schema, named, ()
    ):  # Data that is deep enough would overflow the compiled reader's stack.
        from fastavro import _read_py

        read = _read_py.schemaless_reader

    def as_json(data: bytes) -> bytes:
        stream = io.BytesIO(data)
        value = read(stream, schema)["value"]
        if stream.tell() < len(data):
            raise ValueError("bytes are left over")
        return _encode(value)

    return as_json


def _loaded(text: str) -> Any:
    return json.loads(text, object_hook=_without_conversions)


def _without_conversions(node: dict[str, Any]) -> dict[str, Any]:
    """Python's dates hold less than Avro's, and no event should be lost over a field that nobody reads."""
    if node.get("logicalType") != "decimal":
        node.pop("logicalType", None)
    node.pop("default", None)  # Only a reader's schema has use for it, and many a writer's is invalid.
    return node


def _is_recursive(schema: Any, named: dict[str, Any], outer: tuple[str, ...]) -> bool:
    """Also refuse an array whose items take no bytes, of which a few bytes could ask for any number."""
    if isinstance(schema, str):
        return schema in outer or (schema in named and _is_recursive(named[schema], named, outer))
    if isinstance(schema, dict):
        if schema["type"] == "array" and _takes_no_bytes(schema["items"], named, ()):
            raise ValueError("it has an array of items that hold nothing")
        outer = (*outer, schema["name"]) if "name" in schema else outer
    return True in [_is_recursive(inner, named, outer) for inner in _inner(schema)]


def _takes_no_bytes(schema: Any, named: dict[str, Any], outer: tuple[str, ...]) -> bool:
    if isinstance(schema, str):
        is_new = schema in named and schema not in outer
        return schema == "null" or (is_new and _takes_no_bytes(named[schema], named, (*outer, schema)))
    if isinstance(schema, list):
        return False
    if "fields" in schema:
        return all(_takes_no_bytes(inner, named, outer) for inner in _inner(schema))
    return bool(schema["type"] == "null" or schema.get("size") == 0)


def _inner(schema: Any) -> Iterator[Any]:
    if isinstance(schema, list):
        yield from schema
    else:
        yield from (field["type"] for field in schema.get("fields", ()))
        yield from (schema[key] for key in ("items", "values") if key in schema)
