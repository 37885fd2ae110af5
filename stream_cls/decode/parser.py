"""Parses the JSON texts of a batch, and gives the fields that matter as columns."""

import codecs
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from stream_cls.decode.faults import FRAMED_DETAIL, Fault, Faults, past_limits
from stream_cls.errors import SettingsError
from stream_cls.events import NOT_UTF8_DETAIL, Reason
from stream_cls.settings.input import FieldPath, field_path

Column = list[Any]
"""One field's JSON value in each record, or None."""

PARSE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError)
_SURROGATE_PAIR = re.compile(rb"\\ud[89ab]..\\ud[c-f]..", re.IGNORECASE)
_SURROGATE = re.compile(rb"\\ud[89a-f]", re.IGNORECASE)
# Python's `json` writes these, NaN for a missing value. An infinity stays a number that is out of range.
_CONSTANTS = {"NaN": None, "Infinity": msgspec.Raw(b"1e999"), "-Infinity": msgspec.Raw(b"-1e999")}


@dataclass(slots=True)
class Parsed:
    rows: list[Any]
    values: Sequence[bytes]  # The texts, with an empty object for each that must not be parsed.
    faults: Faults
    unparsed: list[int]
    plain: bool  # Every usual field is a string or absent, and every rare one is absent.
    attributes: Mapping[str, list[str]]
    absent: Container[str] = ()  # Fields that no record has.

    def column(self, name: str | None) -> Column | None:
        """Return a field's values, or None if no record has it."""
        if name is None or name in self.absent:
            return None
        outermost, *inner = self.attributes[name]
        values = list(map(attrgetter(outermost), self.rows))
        for attribute in inner:
            values = list(map(getattr, values, repeat(attribute), repeat(None)))
        absent = not values or (values[0] is None and values.count(None) == len(values))
        return None if absent else values


class _Strict(NamedTuple):
    decode: Callable[[bytes], Any]
    absent: frozenset[str]  # It allows only null in these fields, and a string in the others.


class Parser:
    """Reads the named fields and skips all others.

    Most streams hold strings in a few of the `usual` fields, and nothing in the rest. A strict schema allows
    just those that have been met so far. A batch that it parses needs no further look at its columns.
    """

    def __init__(self, usual: Iterable[str], rare: Iterable[str]) -> None:
        rare = list(rare)
        self._usual = frozenset(usual).difference(rare)
        self._paths = paths = {name: field_path(name) for name in (*sorted(self._usual), *rare)}
        _check_paths(paths)
        keys = sorted({key for path in paths.values() for key in path})
        self._attribute_of = attribute_of = {key: f"field{i}" for i, key in enumerate(keys)}
        self._attributes = {name: [attribute_of[key] for key in path] for name, path in paths.items()}
        lenient = _schema(dict.fromkeys(paths.values(), Any), attribute_of)
        # With the hook, a number beyond float's range spoils its own field and not the record.
        self._lenient = msgspec.json.Decoder(lenient, float_hook=float).decode
        self._nothing, self._strict = lenient(), self._strict_without(frozenset(paths))

    def parse(self, records: Sequence[bytes | None], unreadable: Faults) -> Parsed:
        values, faults = _screened(records, unreadable)
        rows: list[Any] = []
        strict: _Strict | None = self._strict
        remaining = iter(values)
        while len(rows) < len(values):
            try:
                rows.extend(map(strict.decode if strict else self._lenient, remaining))
            except PARSE_ERRORS:  # The rows before it stay.
                value = values[len(rows)].removeprefix(codecs.BOM_UTF8)
                try:
                    rows.append(leniently(self._lenient, value))
                    strict = strict and self._widened(strict, rows[-1])
                except PARSE_ERRORS as error:
                    faults[len(rows)] = diagnose(value, error)
                    rows.append(self._nothing)
        absent = strict.absent if strict else ()
        return Parsed(rows, values, faults, list(faults), strict is not None, self._attributes, absent)

    def _widened(self, strict: _Strict, row: Any) -> _Strict | None:
        """Return a schema that also allows the fields of this row, unless one of them is not usual."""
        parsed = Parsed([row], (), {}, [], False, self._attributes)
        found = {name: column[0] for name in self._paths if (column := parsed.column(name))}
        if not all(name in self._usual and isinstance(value, str) for name, value in found.items()):
            return None
        if strict.absent & found.keys():
            self._strict = strict = self._strict_without(strict.absent.difference(found))
        return strict

    def _strict_without(self, absent: frozenset[str]) -> _Strict:
        types = {path: None if name in absent else str | None for name, path in self._paths.items()}
        return _Strict(msgspec.json.Decoder(_schema(types, self._attribute_of)).decode, absent)


def leniently(decode: Callable[[bytes], Any], value: bytes) -> Any:
    """Decode JSON, which may hold Python's constants."""
    try:
        return decode(value)
    except msgspec.DecodeError:
        if b"NaN" not in value and b"Infinity" not in value:
            raise
        return decode(_without_constants(value))


def _without_constants(value: bytes) -> bytes:
    """Return standard JSON, or the value as it is if Python cannot read it either."""
    try:
        return msgspec.json.encode(
            json.loads(value.decode(), parse_constant=_CONSTANTS.get, parse_float=msgspec.Raw)
        )
    except ValueError:
        return value


def _screened(records: Sequence[Any], unreadable: Faults) -> tuple[Sequence[bytes], Faults]:
    """Put an empty object in the place of each record that must not be parsed."""
    try:
        faults = past_limits(records)
    except TypeError:  # A tombstone, which is skipped like a blank line.
        records = list(map({None: b""}.get, records, records))
        faults = past_limits(records)
    faults |= unreadable
    if faults:
        records = list(records)
        for i in faults:
            records[i] = b"{}"
    return records, faults


def diagnose(value: bytes, error: Exception) -> Fault | None:
    if not value.strip():
        return None
    if value.startswith((b"\0\0", b"\1")) and len(value) > 5:  # UTF-16 never begins with two zeros.
        return Fault(FRAMED_DETAIL, Reason.INVALID_JSON)
    try:
        looks_like_utf8 = "\0" not in value.decode()[:4]
    except UnicodeDecodeError:
        looks_like_utf8 = False
    if not looks_like_utf8:
        return Fault(NOT_UTF8_DETAIL, Reason.INVALID_JSON)
    text, detail = value.strip(), str(error)
    if not (text.startswith(b"{") and text.endswith(b"}")) or b"}\r{" in text:
        detail += "; an event is one JSON object, and in a file a line feed follows each"
    if isinstance(error, msgspec.ValidationError):
        return Fault(detail)
    if _SURROGATE.search(_SURROGATE_PAIR.sub(b"", value.replace(b"\\\\", b""))):
        return Fault("a string holds half of a surrogate pair, such as a cut emoji", Reason.INVALID_JSON)
    return Fault(detail, Reason.INVALID_JSON)


def check_name(name: str) -> str:
    if re.search(r'["\\\x00-\x1f]', "".join(field_path(name))):
        raise SettingsError(f"the field name {name!r} holds a quote, backslash or control character")
    return name


def _check_paths(paths: Mapping[str, FieldPath]) -> None:
    for name, path in paths.items():
        check_name(name)
        for other, longer in paths.items():
            if len(longer) > len(path) and longer[: len(path)] == path:
                raise SettingsError(
                    f"the field {name!r} cannot be both a value and the object around {other!r}; "
                    "check the input.*_field settings"
                )


def _schema(types: Mapping[FieldPath, Any], attribute_of: Mapping[str, str]) -> Any:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        if (key,) in types:
            kind = types[key,]
        else:
            inner = _schema({path[1:]: kind for path, kind in types.items() if path[0] == key}, attribute_of)
            kind = inner | list | str | int | float | bool | None  # Only an object has the inner fields.
        fields.append((attribute_of[key], kind, msgspec.field(default=None, name=key)))
    return msgspec.defstruct("Event", fields, gc=False)
