"""What is wrong with the records of a batch, and which are too large or too deep to parse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Bytes, Flags, Ints
from stream_cls.compiled import kernel
from stream_cls.events import MAX_EVENT_BYTES, MAX_NESTING, TOO_LARGE_DETAIL, Reason


class Fault(NamedTuple):
    detail: str
    reason: Reason = Reason.INVALID_EVENT
    role: str | None = None  # The field at fault, such as "id", unless the event is wrong as a whole.


Faults = dict[int, Fault | None]
"""The first fault of each record that gives no event, by its index. None is for one that is just skipped."""


TOO_LARGE = Fault(TOO_LARGE_DETAIL, Reason.TOO_LARGE)
TOO_DEEP = Fault(f"the event is nested more than {MAX_NESTING} deep", Reason.TOO_LARGE)
FRAMED_DETAIL = (
    "the record is in a schema registry's framing; for Avro, Protobuf or JSON Schema, "
    'set input.format = "registry" and registry.url'
)

_QUOTE, _BACKSLASH, _OPENING, _CLOSING = b'"\\{}'
_BRACKET_TO_BRACE = 0x20


def past_limits(values: Sequence[bytes]) -> Faults:
    """The parser's own limit on depth varies with the caller's stack, so replay could not rely on it."""
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    long = np.flatnonzero(sizes > 2 * MAX_NESTING)
    if not len(long):
        return {}
    joined = np.frombuffer(bytearray().join(map(values.__getitem__, long.tolist())), np.uint8)
    deep = np.zeros(len(long), np.bool_)
    _find_deep(joined, np.cumsum(sizes[long]), MAX_NESTING, deep)
    faults: Faults = dict.fromkeys(long[deep].tolist(), TOO_DEEP)
    for i in np.flatnonzero(sizes > MAX_EVENT_BYTES).tolist():
        if len(values[i].rstrip(b"\r\n")) > MAX_EVENT_BYTES:
            faults[i] = TOO_LARGE
    return faults


@kernel
def _find_deep(data: Bytes, ends: Ints, limit: int, deep: Flags) -> None:
    """Mark each of some consecutive JSON texts that nests deeper than `limit`."""
    for i in range(len(ends)):
        text = data[ends[i - 1] if i else 0 : ends[i]]
        openings = 0
        for at in range(len(text)):  # This loop is vectorised, and clears nearly every text.
            openings += np.uint8(text[at] | _BRACKET_TO_BRACE) == np.uint8(_OPENING)
        if openings <= limit:
            continue
        depth, quoted, escaped = 0, False, False
        for at in range(len(text)):
            if escaped:
                escaped = False
            elif text[at] == _QUOTE:
                quoted = not quoted
            elif quoted:
                escaped = text[at] == _BACKSLASH
            elif text[at] | _BRACKET_TO_BRACE == _OPENING:
                depth += 1
                deep[i] |= depth > limit
            elif text[at] | _BRACKET_TO_BRACE == _CLOSING:
                depth -= 1
