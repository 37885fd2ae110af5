"""Where the join keeps its log, and how checked records are read from there."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from stream_cls.batch import Bytes, Ints
from stream_cls.errors import StateError
from stream_cls.join.index import SIZE_BITS
from stream_cls.join.records import HEADER_BYTES, SIZE, Buffer, intact_prefix

_WINDOW_BYTES = 1 << 18
_GAP_BYTES = 2048  # Reading across a gap this small costs less than a second call.


class DocumentStore(Protocol):
    """A run of bytes that grows at its end. A position counts every byte appended since the first.

    A method that cannot do its work raises `StateError`.
    """

    def append(self, data: memoryview) -> None:
        """Add whole records at the end."""

    def read(self, position: int, size: int) -> bytes:
        """Return exactly these bytes."""

    def overwrite(self, position: int, data: memoryview) -> None:
        """Replace bytes that were appended, as far as they are still kept."""

    def truncate(self, end: int) -> None:
        """Drop everything from `end` on, and append there from now on."""

    def release(self, position: int) -> None:
        """Nothing before `position` will be read again, so its space may be freed."""

    def sync(self) -> None:
        """Make durable what was appended before this call. Another thread may call it at any time."""

    def close(self) -> None: ...


class MemoryStore:
    """A store that lasts as long as the process."""

    def __init__(self) -> None:
        self._start = 0
        self._data = bytearray()

    def append(self, data: memoryview) -> None:
        self._data += data

    def read(self, position: int, size: int) -> bytes:
        at = position - self._start
        if at < 0 or at + size > len(self._data):
            raise StateError("the remembered documents of this state are not in memory")
        return bytes(memoryview(self._data)[at : at + size])

    def overwrite(self, position: int, data: memoryview) -> None:
        if position >= self._start:
            self._data[position - self._start : position - self._start + len(data)] = data

    def truncate(self, end: int) -> None:
        del self._data[max(end - self._start, 0) :]
        self._start = end - len(self._data)

    def release(self, position: int) -> None:
        if position > self._start:
            del self._data[: position - self._start]
            self._start = position

    def sync(self) -> None:
        pass

    def close(self) -> None:
        pass


def damage(position: int) -> StateError:
    return StateError(f"the remembered documents are damaged at byte {position} of their log")


def read_window(store: DocumentStore, start: int, end: int) -> Buffer:
    """Return some whole records from `start` on, and at least one."""
    window = _read(store, start, min(_WINDOW_BYTES, end - start))
    if len(window.data) >= HEADER_BYTES and len(window.data) < int(window.cells[SIZE]) <= end - start:
        window = _read(store, start, int(window.cells[SIZE]) & ~7)
    if not (size := intact_prefix(window)):
        raise damage(start)
    return Buffer.over(window.data[:size])


def read_windows(store: DocumentStore, start: int, end: int) -> Iterator[tuple[int, Buffer]]:
    while start < end:
        window = read_window(store, start, end)
        yield start, window
        start += len(window.data)


def read_scattered(store: DocumentStore, locators: Ints, end: int) -> tuple[Bytes, Ints]:
    """Return bytes that hold these records, yet to be checked, and each record's offset among them."""
    wanted, order = np.unique(locators, return_inverse=True)
    starts = wanted >> SIZE_BITS
    reaches = np.minimum(np.maximum.accumulate(starts + (1 << wanted % (1 << SIZE_BITS))), end)
    opens = np.append(True, starts[1:] > reaches[:-1] + _GAP_BYTES)
    read_starts = starts[opens]
    read_sizes = reaches[np.append(opens[1:], True)] - read_starts
    data = b"".join(map(store.read, read_starts.tolist(), read_sizes.tolist()))
    shifts = read_sizes.cumsum() - read_sizes - read_starts
    return np.frombuffer(data, np.uint8), (starts + shifts[opens.cumsum() - 1])[order]


def _read(store: DocumentStore, position: int, size: int) -> Buffer:
    return Buffer.over(np.frombuffer(store.read(position, size), np.uint8).copy())
