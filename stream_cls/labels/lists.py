"""Lists of labels as text: in a batch, and as other programs print them.

A batch holds one string for an event's label. It is the trimmed label or, in multi-label mode, a JSON
list of them. The empty string means that the event has none.
"""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_SCALAR = rf"{_QUOTED}|-?[0-9]++(?:\.[0-9]*+)?+|True|False|None|nan"
_ITEM = re.compile(rf"(?:np\.\w+\()?({_SCALAR})\)?")
# NumPy puts no commas between items, so Python itself would read ['a' 'b'] as ['ab'].
_SEQUENCE = re.compile(rf"\s*+(?:{_ITEM.pattern}(?:\s*+,\s*+|\s++|\Z))*+")
_CLOSING = {"[": "]", "{": "}", "(": ")"}
_PRINTED_START = re.compile(r"""[\[{]+\s*['"]""")
_UNREADABLE = ValueError, SyntaxError, TypeError, RecursionError, MemoryError  # All raised by `literal_eval`.


def pack_labels(labels: Iterable[str]) -> str:
    return msgspec.json.encode(list(labels)).decode()


def unpack_labels(packed: str, *, multi_label: bool) -> list[str]:
    return msgspec.json.decode(packed, type=list[str]) if multi_label else [packed]


def parse_printed(text: str) -> Any:
    """Return the list or the object that JSON, Python or NumPy prints so, or else the text itself.

    Raise `ValueError` if it begins like one but is none, as when a cell was cut short.
    """
    if text[:1] not in _CLOSING:
        return text
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(text)
    with suppress(*_UNREADABLE):
        value = _parse_python(text)
        msgspec.json.encode(value)  # An escape can spell half of a surrogate pair.
        return value
    if _PRINTED_START.match(text):
        raise ValueError('the label begins like a list or an object, such as ["a", "b"], but is neither')
    return text


def _parse_python(text: str) -> Any:
    inside = text[1:-1]
    is_tuple = "," in inside and inside.startswith(("'", '"'))  # Unlike the labels (1) and (0, 5).
    if text[-1] == _CLOSING[text[0]] and (text[0] != "(" or is_tuple) and _SEQUENCE.fullmatch(inside):
        return [None if item == "nan" else ast.literal_eval(item) for item in _ITEM.findall(inside)]
    if text.startswith("{'") and isinstance(value := ast.literal_eval(text), dict):
        return value
    raise ValueError
