"""Reads and prepares the next part of a file on a second thread, while the first learns from the last."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from stream_cls.batch import Records
from stream_cls.events import DeadLetter
from stream_cls.streams.interface import Position, Source

Prepared = TypeVar("Prepared")

_READS_AHEAD = 3  # So that the second thread has work while the first makes room in the table.


class _Read(NamedTuple, Generic[Prepared]):
    items: Sequence[Records | DeadLetter]
    prepared: list[Prepared]
    position: Position
    finished: bool


class ReadAhead(Generic[Prepared]):
    """A `Source` around an open one that can be read again, since what lies ahead is dropped at a stop.

    Its position, its end and its errors are those of the last `read`, however far the thread has got.
    """

    def __init__(self, source: Source, prepare: Callable[[Records], Prepared]) -> None:
        self._source, self._prepare = source, prepare
        self._thread = ThreadPoolExecutor(1, "read-ahead")
        self._coming: deque[Future[_Read[Prepared]]] = deque()
        self._prepared: deque[Prepared] = deque()
        self._position, self.finished = source.position(), source.finished

    def open(self, position: Position | None) -> None:
        raise RuntimeError("the source is already open")

    def read(self, timeout: float) -> Sequence[Records | DeadLetter]:
        if not self._coming:
            self.top_up()
        items, prepared, self._position, self.finished = self._coming.popleft().result()
        self._prepared = deque(prepared)
        return items

    def top_up(self) -> None:
        """Set the thread to work. Parsing holds the GIL, so call this just before giving that up for long."""
        while len(self._coming) < _READS_AHEAD:
            self._coming.append(self._thread.submit(self._read))

    def next_prepared(self) -> Prepared:
        """Return what `prepare` made of each `Records` of the last read, in turn."""
        return self._prepared.popleft()

    def position(self) -> Position:
        return self._position

    def progress(self) -> tuple[int, int] | None:
        return self._source.progress()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._source.close()

    def _read(self) -> _Read[Prepared]:
        items = self._source.read(0)
        prepared = [self._prepare(item) for item in items if isinstance(item, Records)]
        return _Read(items, prepared, self._source.position(), self._source.finished)
