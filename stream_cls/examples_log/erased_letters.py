"""Tells the dead letters that are about erased ids, though such a letter may hold anything at all.

| The payload is | An id is |
| A JSON object | The value of the id field. Failing that, of any field of that name, at any depth |
| JSON that is broken or cut | The value after any field of that name |
| Other text | Any cell |
| Binary | Any string of four bytes or more that follows its length, as in Avro and Protobuf |

The record's key counts too, if its input takes ids from keys. Such a letter keeps only its reason and source.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import Ints, Strings
from stream_cls.engine.removed import IntSet, Removed
from stream_cls.events import PAYLOAD_CUT, DeadLetter
from stream_cls.settings import Settings
from stream_cls.settings.input import FieldPath, field_path
from stream_cls.spans import hashes

_CELL = re.compile(r"""[^,;|\t\r\n"]+""")
_SHORTEST_BINARY_ID = 4


@dataclass(frozen=True)
class ErasedLetters:
    settings: Settings
    erased: IntSet
    in_doubt: bool = True  # Whether a letter counts that was cut before any id. It cannot be fed again.

    def has(self, letter: DeadLetter) -> bool:
        mapping = self.settings.for_input(letter.source.rpartition(":")[0]).input
        ids = _ids_in(letter.payload, field_path(mapping.field_names.get("id", "id")))
        keys = []
        if record := letter.record:
            if record.key and (mapping.id_from_key or mapping.key_field or record.value is None):
                key = record.key.decode(errors="replace")
                ids += [key, _unquoted(key), *_ids_in(key, field_path(mapping.key_field or "payload"))]
                keys.append(_binary_keys(record.key))
            if isinstance(record.value, bytes) and not letter.payload.startswith("{"):
                keys.append(_binary_keys(record.value))
        shows_id = ids and letter.payload.startswith("{")
        if self.in_doubt and letter.detail.endswith(PAYLOAD_CUT) and not shows_id:
            return True
        return bool(self.erased.has(np.concatenate([hashes(*Strings.of(ids)), *keys])).any())

    def blank_for(self, line: bytes) -> bytes | None:
        """Return what must take a stored letter's place, if it is one of them."""
        with contextlib.suppress(ValueError):
            if self.has(letter := msgspec.json.decode(line, type=DeadLetter)):
                return msgspec.json.encode(_blanked(letter))
        return None


def without_erased(letters: list[DeadLetter], settings: Settings, removed: Removed) -> list[DeadLetter]:
    if not (letters and removed.erased):
        return letters
    erased = ErasedLetters(settings, removed.erased, in_doubt=False)
    return [_blanked(letter) if erased.has(letter) else letter for letter in letters]


def _blanked(letter: DeadLetter) -> DeadLetter:
    return DeadLetter(letter.reason, "erased", letter.source, "")


def _ids_in(text: str, path: FieldPath) -> list[str]:
    try:
        event = inner = msgspec.json.decode(text, type=dict[str, Any])
        for name in path[:-1]:
            inner = inner.get(name) if isinstance(inner.get(name), dict) else {}  # type: ignore[assignment]
        own = list(_values_under({path[-1]}, {path[-1]: inner[path[-1]]} if path[-1] in inner else {}))
        return own or list(_values_under({path[-1]}, event))
    except (ValueError, RecursionError):
        if not text.lstrip().startswith("{"):
            return [cell.strip() for cell in _CELL.findall(text)]
    values = re.findall(
        rf"""\b{re.escape(path[-1])}["']?\s*:\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,\s}}]+)""", text
    )
    return [_unquoted(value) for value in values]


def _unquoted(value: str) -> str:
    try:
        return msgspec.json.decode(value, type=str)
    except ValueError:
        return value.strip("\"'")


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
