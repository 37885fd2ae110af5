"""Cuts a review or a dead letter to the room that its topic has, and leaves it valid JSON."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import msgspec

from stream_cls.settings.input import FieldPath, InputSettings, field_path

_PAYLOAD_CUT = " (payload cut)"


def shorten_letter(line: bytes, room: int) -> bytes:
    letter = msgspec.json.decode(line)
    letter["detail"] = letter["detail"].removesuffix(_PAYLOAD_CUT) + _PAYLOAD_CUT
    return _longest_within(room, lambda length: letter | {"payload": letter["payload"][:length]})


def shorten_review(fields: InputSettings, line: bytes, room: int) -> bytes:
    """Cut the document's longest fields to one length. Its id stays whole, so that a label finds it."""
    document = msgspec.json.decode(line)
    key, review = document.popitem()
    id_path = field_path(fields.id_field)
    return _longest_within(
        room, lambda length: _cut(document, length, id_path) | {key: review | {"cut": True}}
    )


def _cut(value: Any, length: int, spared: FieldPath, path: FieldPath = ()) -> Any:
    if isinstance(value, dict):
        return {key: _cut(each, length, spared, (*path, key)) for key, each in value.items()}
    return value[:length] if isinstance(value, str) and path != spared else value


def _longest_within(room: int, cut_to: Callable[[int], object]) -> bytes:
    """Encode the longest cut that fits, or else the shortest."""
    fitting = bisect_right(range(room), room, key=lambda length: len(msgspec.json.encode(cut_to(length))))
    return msgspec.json.encode(cut_to(max(0, fitting - 1)))
