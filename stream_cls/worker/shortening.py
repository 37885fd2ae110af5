"""Cuts a review, a dead letter or a prediction to the room that its topic has, and leaves it valid."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from stream_cls.events import PAYLOAD_CUT, PREDICTION_FIELDS
from stream_cls.settings import Settings
from stream_cls.settings.input import FieldPath, field_path

log = logging.getLogger(__name__)


def shorten_letter(line: bytes, room: int) -> bytes:
    """The record's own bytes go last, since they let it be fed again."""
    letter = msgspec.json.decode(line)
    letter["detail"] = letter["detail"].removesuffix(PAYLOAD_CUT) + PAYLOAD_CUT
    if len(msgspec.json.encode(letter | {"payload": ""})) > room or "value" not in letter.get("record", ()):
        letter.pop("record", None)
    return longest_within(room, lambda length: letter | {"payload": letter["payload"][:length]})


def shorten_review(settings: Settings, line: bytes, room: int) -> bytes:
    """Cut the document's longest fields to one length. Its id stays whole, so that a label finds it."""
    document = msgspec.json.decode(line)
    key, review = document.popitem()
    mappings = [settings.for_labels(), settings, *map(settings.for_input, settings.inputs)]
    ids = {field_path(each.input.within(each.input.id_field)) for each in mappings}
    return longest_within(room, lambda length: _cut(document, length, ids) | {key: review | {"cut": True}})


def shorten_prediction(line: bytes, room: int) -> bytes:
    members = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    kept = {name: value for name, value in members.items() if name not in PREDICTION_FIELDS}
    return without_longest(kept, room, lambda rest: msgspec.json.encode(members | rest))


def without_longest(kept: dict[str, Any], room: int, encode: Callable[[dict[str, Any]], bytes]) -> bytes:
    """Put null for a prediction's longest kept fields until it fits. Half a value could pass for a whole."""
    value, dropped = encode(kept), []
    for name in sorted(kept, key=lambda name: -len(msgspec.json.encode(kept[name]))):
        if len(value) <= room:
            break
        dropped.append(name)
        value = encode(kept | dict.fromkeys(dropped))
    if dropped:
        log.warning("a prediction is too long for its topic, so it has null for %s", ", ".join(dropped)[:200])
    return value


def _cut(value: Any, length: int, spared: Collection[FieldPath], path: FieldPath = ()) -> Any:
    if isinstance(value, dict):
        return {key: _cut(each, length, spared, (*path, key)) for key, each in value.items()}
    return value[:length] if isinstance(value, str) and path not in spared else value


def longest_within(room: int, cut_to: Callable[[int], object]) -> bytes:
    """Encode the longest cut that fits, or else the shortest."""
    fitting = bisect_right(range(room), room, key=lambda length: len(msgspec.json.encode(cut_to(length))))
    return msgspec.json.encode(cut_to(max(0, fitting - 1)))
