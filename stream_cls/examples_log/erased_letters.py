"""Tells the dead letters that are about erased ids, though such a letter may hold anything at all.

| The payload is | An id is |
| A JSON object | The value of a field that has the id field's name, at any depth |
| Other text | Any cell, or any quoted string |
| Binary | Any string of four bytes or more that follows its length, as in Avro and Protobuf |

The record's key counts too, if its input takes ids from keys.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import Ints, Strings
from stream_cls.engine.removed import IntSet, Removed
from stream_cls.events import MAX_ID_BYTES, DeadLetter
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.spans import hashes

_QUOTED = re.compile(rf"""(?=["']([^"']{{1,{MAX_ID_BYTES}}})["'])""")
_CELL = re.compile(r"""[^,;|\t\r\n"'{}\[\]]+""")
_SHORTEST_BINARY_ID = 4


@dataclass(frozen=True)
class ErasedLetters:
    settings: Settings
    erased: IntSet

    def has(self, letter: DeadLetter) -> bool:
        mapping = self.settings.for_input(letter.source.rpartition(":")[0]).input
        keys = [_keys_in(letter.payload, {field_path(mapping.id_field)[-1], "id"})]
        if record := letter.record:
            if record.key and (mapping.id_from_key or mapping.key_field):
                names = {field_path(mapping.key_field)[-1]}
                keys += [_keys_in(record.key.decode(errors="replace"), names), _binary_keys(record.key)]
            if isinstance(record.value, bytes) and not letter.payload.startswith("{"):
                keys.append(_binary_keys(record.value))
        return bool(self.erased.has(np.concatenate(keys)).any())

    def letter_in(self, line: bytes) -> DeadLetter | None:
        """Return the letter that a stored line holds, if it is one of them."""
        with contextlib.suppress(ValueError):
            if self.has(letter := msgspec.json.decode(line, type=DeadLetter)):
                return letter
        return None


def without_erased(letters: list[DeadLetter], settings: Settings, removed: Removed) -> list[DeadLetter]:
    if not (letters and removed.erased):
        return letters
    return list(filterfalse(ErasedLetters(settings, removed.erased).has, letters))


def _keys_in(text: str, id_fields: set[str]) -> Ints:
    try:
        ids = list(_values_under(id_fields, msgspec.json.decode(text, type=dict[str, Any])))
    except (ValueError, RecursionError):
        cells = _CELL.findall(text)
        ids = [
            text,
            *_QUOTED.findall(text),
            *(cell.strip() for cell in cells),
            *(c.strip(": ") for c in cells),
        ]
    return hashes(*Strings.of(ids))


def _values_under(names: set[str], value: Any) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from _values_under(names, inner)
        elif name in names:
            yield str(int(inner) if isinstance(inner, float) and inner.is_integer() else inner)


def _binary_keys(value: bytes) -> Ints:
    data = np.frombuffer(bytearray(value), np.uint8)
    starts, lengths = np.tile(np.arange(1, len(data) + 1), 2), np.concatenate([data, data >> 1])
    fits = (lengths >= _SHORTEST_BINARY_ID) & (starts + lengths <= len(data))
    return hashes(data, starts[fits], (starts + lengths)[fits])
