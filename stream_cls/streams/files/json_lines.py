"""JSON Lines: one record a line."""

import io
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from stream_cls.events import MAX_EVENT_BYTES, TOO_LARGE_DETAIL, DeadLetter, Reason, payload_of
from stream_cls.streams.files.formats import Items, batches


class JsonLines:
    """Records keep their line endings, which JSON takes for white space."""

    def __init__(self, source: str, line: int = 1, skipping: bool = False) -> None:
        self._source = source
        self._line = line
        self._skipping = skipping  # The rest of an overlong line.

    def state(self) -> dict[str, Any]:
        return {"line": self._line, "skipping": self._skipping}

    def is_whole(self, rest: bytes) -> bool:
        """An event needs no line ending for that, since none is the beginning of another."""
        try:
            msgspec.json.decode(rest, type=dict[str, msgspec.Raw])
        except (ValueError, RecursionError):
            return not rest.strip() or rest.endswith(b"\n")
        return True

    def parse(self, data: bytes, *, last: bool) -> tuple[Items, int]:
        lines = io.BytesIO(data).readlines()  # Much faster than `split`, which looks at each byte.
        if not lines:
            return [], 0
        first = self._line
        unfinished = b"" if data.endswith(b"\n") else lines.pop()
        self._line += len(lines)
        if self._skipping:
            if not lines:
                return [], len(data)
            self._skipping, lines[0] = False, b"\n"
        if last and unfinished:
            lines.append(unfinished)
            unfinished = b""

        places = np.arange(first, first + len(lines))
        if any(map(bytes.isspace, lines)):
            filled = ~np.fromiter(map(bytes.isspace, lines), np.bool_, len(lines))
            lines, places = list(compress(lines, filled.tolist())), places[filled]
        items = batches(self._source, lines, places)
        if len(unfinished) > MAX_EVENT_BYTES + len(b"\r"):
            place = f"{self._source}:{self._line}"
            items.append(DeadLetter(Reason.TOO_LARGE, TOO_LARGE_DETAIL, place, payload_of(unfinished)))
            self._skipping, unfinished = True, b""
        return items, len(data) - len(unfinished)
