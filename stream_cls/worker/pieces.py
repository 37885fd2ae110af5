"""While questions come over HTTP, cuts reads into pieces of a few milliseconds, to give them a turn."""

import time
from collections.abc import Iterator

from stream_cls.batch import Records

_SECONDS = 0.007
_FEWEST = 32
_QUIET_SECONDS = 600  # Whole reads cost less, so they return after this long without a question.


class Pieces:
    """Where the cuts fall depends on the clock, which is safe because no result depends on them."""

    def __init__(self) -> None:
        self._size, self._until = _FEWEST, 0.0

    def expect_questions(self) -> None:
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
