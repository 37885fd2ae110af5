"""Protobuf data as JSON, under the field names of its `.proto` file. A field that is not set is absent."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  It loads the files that are built in.
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

_OWN_JSON_FORM = {f"google/protobuf/{name}.proto" for name in ("wrappers", "timestamp", "duration", "struct")}


class ProtobufReader:
    def __init__(self, descriptor: str, references: Mapping[str, str]) -> None:
        self._pool, self._references = descriptor_pool.DescriptorPool(), references
        self._added: set[str] = set()
        self._file = self._add("the record's own.proto", base64.b64decode(descriptor))
        self._classes: dict[tuple[int, ...], Any] = {}

    def __call__(self, data: bytes) -> bytes:
        """The data begins with a count, and that many indexes that lead to its message in the file."""
        rest = iter(data)
        count = _varint(rest)
        path = tuple([_varint(rest) for _ in range(count)]) or (0,)
        if path not in self._classes:
            self._classes[path] = self._class_at(path)
        start = len(data) - rest.__length_hint__()  # type: ignore[attr-defined]
        return msgspec.json.encode(_plain(self._classes[path].FromString(data[start:])))

    def _add(self, name: str, serialised: bytes) -> Any:
        file = descriptor_pb2.FileDescriptorProto.FromString(serialised)
        file.name = name
        for needed in file.dependency:
            if needed not in self._added:
                self._added.add(needed)
                if needed in self._references:
                    self._add(needed, base64.b64decode(self._references[needed]))
                else:
                    self._add(needed, descriptor_pool.Default().FindFileByName(needed).serialized_pb)
        self._pool.Add(file)
        return file

    def _class_at(self, path: tuple[int, ...]) -> Any:
        names, messages = [self._file.package], self._file.message_type
        for index in path:
            if not 0 <= index < len(messages):
                raise ValueError("it names a message that the schema lacks")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(
            self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        )


def _varint(data: Iterator[int]) -> int:
    """Read a signed number in zigzag form."""
    value = 0
    for shift, byte in zip(range(0, 35, 7), data, strict=False):
        value |= (byte & 127) << shift
        if byte < 128:
            return value >> 1 ^ -(value & 1)
    raise ValueError("it does not say which message it is")


def _plain(message: Any) -> Any:
    """The library's own JSON is slower, and fails on an `Any` whose type it does not know."""
    if message.DESCRIPTOR.file.name in _OWN_JSON_FORM:
        return json_format.MessageToDict(message)
    members: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            members[field.name] = {str(key): _value(inner, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            members[field.name] = [_value(field, item) for item in value]
        else:
            members[field.name] = _value(field, value)
    return members


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _plain(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value
