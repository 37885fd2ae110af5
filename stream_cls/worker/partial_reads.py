"""Lets a file take back the end of a read, as topics can, so that a batch can be one round of calls."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from stream_cls.batch import Records
from stream_cls.events import DeadLetter
from stream_cls.streams.interface import Position, Source
from stream_cls.worker.runtime import READ_SECONDS, Batch

DONE = "done"  # In a position: the records after it that are dealt with too.


class _Done(NamedTuple):
    records: int = 0
    checksum: int = 0  # So that none is passed over in a file that was replaced.

    def after(self, items: Batch, count: int) -> "_Done":
        checksum = self.checksum
        for value in islice(_values(items), count):
            checksum = zlib.crc32(value, checksum)
        return _Done(self.records + count, checksum)


class PartialReads:
    """A `Source` around an open file. While it holds records, its position is that before their read."""

    def __init__(self, source: Source, opened_at: Position | None, *, follow: bool) -> None:
        self._source, self._before, self._done = source, source.position(), _Done()
        self._given: Batch = ()
        self.held: Batch = ()
        done = _Done(*(opened_at or {}).get(DONE, ()))
        while _count(self.held) < done.records and not source.finished:
            if not (items := source.read(READ_SECONDS)) and follow:
                break
            self.held = [*self.held, *items]
        if _count(self.held) >= done.records and self._done.after(self.held, done.records) == done:
            self.held, self._done = _without_first(self.held, done.records), done

    @property
    def finished(self) -> bool:
        return self._source.finished and not self.held

    def open(self, position: Position | None) -> None:
        raise RuntimeError("the source is already open")

    def read(self, timeout: float) -> Batch:
        if not self.held:
            self._before, self._done = self._source.position(), _Done()
        self._given, self.held = self.held or self._source.read(timeout), ()
        return self._given

    def put_back(self, rest: Batch) -> None:
        """Undo the last read for the records at its end."""
        self._done, self.held = self._done.after(self._given, _count(self._given) - _count(rest)), rest

    def position(self) -> Position:
        if not self.held or self._before is None:
            return self._source.position()
        return self._before | {DONE: list(self._done)}

    def progress(self) -> tuple[int, int] | None:
        return self._source.progress()

    def close(self) -> None:
        self._source.close()


def _values(items: Batch) -> Iterator[bytes]:
    for item in items:
        yield from (value or b"" for value in item.values) if isinstance(item, Records) else [b""]


def _count(items: Batch) -> int:
    return sum(len(item.places) if isinstance(item, Records) else 1 for item in items)


def _without_first(items: Batch, count: int) -> Sequence[Records | DeadLetter]:
    rest: list[Records | DeadLetter] = []
    for item in items:
        if count < (size := _count([item])):
            rest.append(item.take(slice(count, None)) if isinstance(item, Records) else item)
        count = max(count - size, 0)
    return rest
