"""JSON that is not one event a line: an array of events, or indented objects one after another."""

import json
import re
from typing import Any

import numpy as np

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import Items, batches

MAX_VALUE_BYTES = 4 << 20  # Up to this size an event that is too large can be passed over.

_GAP = re.compile(r"[ \t\r\n,]*")
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
# It only finds where a value ends. What the value holds is for the decoder to judge.
_scan = json.JSONDecoder(strict=False, parse_int=len, object_pairs_hook=len).raw_decode


class JsonValues:
    """Takes an array's closing bracket only if more follows, so that a longer array is the same file."""

    columns = None

    def __init__(self, source: str, settings: Settings, line: int = 1, in_array: bool = False) -> None:
        self._source, self._line, self._in_array = source, line, in_array

    def state(self) -> dict[str, Any]:
        return {"line": self._line, "in_array": self._in_array}

    def is_whole(self, rest: bytes) -> bool:
        """Half a value is never used."""
        return True

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        text, used = data.decode("latin-1"), 0  # One character a byte, so that their offsets agree.
        values: list[bytes] = []
        places: list[int] = []
        while (start := _after_gap(text, used)) < len(text):
            line = self._line + text.count("\n", used, start)
            if text[start] == ("]" if self._in_array else "["):
                if self._in_array and _after_gap(text, start + 1) == len(text):
                    break
                self._in_array, end = not self._in_array, start + 1
            else:
                try:
                    end = self._end_of_value(text, start, line, last=last)
                except StreamError:
                    if not values:
                        raise
                    break  # The next call raises it, once everything before it has been used.
                if not end:
                    break
                values.append(data[start:end].translate(_ONE_LINE))
                places.append(line)
            self._line, used = line + text.count("\n", start, end), end
        if last and self._in_array and not values and not text.startswith("]", start):
            raise StreamError(f"{self._source} is cut short: its JSON array has no end")
        return batches(self._source, values, np.array(places, np.int64)), used

    def _end_of_value(self, text: str, start: int, line: int, *, last: bool) -> int:
        """Return 0 if the rest of the value may be yet to come."""
        try:
            _, end = _scan(text, start)
        except RecursionError:
            raise StreamError(f"{self._source}:{line}: the JSON is nested too deeply to be read") from None
        except json.JSONDecodeError as error:
            if not last and len(text) - start <= MAX_VALUE_BYTES:
                return 0
            if error.pos < len(text) - len(r"\u0000") and not error.msg.startswith("Unterminated"):
                line += text.count("\n", start, error.pos)
                raise StreamError(f"{self._source}:{line} is not valid JSON ({error.msg})") from None
            if last:
                raise StreamError(
                    f"{self._source}:{line}: the JSON that begins here is cut short or not valid"
                ) from None
            end = len(text)
        if end - start > MAX_VALUE_BYTES:
            raise StreamError(
                f"{self._source}:{line}: the JSON value that begins here is larger than "
                f"{MAX_VALUE_BYTES >> 20} MiB; a file is an array of events, or has one on each line"
            )
        may_go_on = text[end - 1].isdigit() and text[end : end + 1] in ("", ".", "e", "E")
        return 0 if may_go_on and (self._in_array or not last) and len(text) - end < len("e+0") else end


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    assert gap is not None
    return gap.end()
