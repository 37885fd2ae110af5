"""Cuts reads into pieces: to bound their memory, and to give requests over HTTP a turn."""

import time
from collections.abc import Iterator

from stream_cls.batch import Events, Records
from stream_cls.join import Join
from stream_cls.streams.kafka.budget import MOST_BYTES, count_within

_SECONDS = 0.007
_FEWEST = 32
_QUIET_SECONDS = 600  # Whole reads cost less, so they return after this long without a request.


def within_memory(events: Events, join: Join) -> list[Events]:
    """A label of a few bytes can bring back a large document, so cut by the size of those."""
    if len(events.kinds) < 2 or (sizes := join.recalled_bytes(events)).sum() <= MOST_BYTES:
        return [events]
    pieces, start = [], 0
    while start < len(sizes):
        end = start + count_within(sizes[start:], MOST_BYTES)
        pieces.append(events.take(slice(start, end)))
        start = end
    return pieces


class BatchSplitter:
    """Where the cuts fall depends on the clock, which is safe because no result depends on them."""

    def __init__(self) -> None:
        self._size, self._until = _FEWEST, 0.0

    def expect_requests(self) -> None:
        """Any thread may call this."""
        self._until = time.perf_counter() + _QUIET_SECONDS

    def of(self, records: Records) -> Iterator[Records]:
        """The time that the caller spends on each full piece sets the size of the next."""
        if time.perf_counter() >= self._until:
            yield records
            return
        start = 0
        while start < len(records.places):
            end, began = start + self._size, time.perf_counter()
            yield records.take(slice(start, end))
            if end <= len(records.places):
                factor = _SECONDS / max(time.perf_counter() - began, 1e-6)
                self._size = max(_FEWEST, int(self._size * min(max(factor, 0.5), 2)))
            start = end
