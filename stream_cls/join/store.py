"""Where the join keeps its log."""

from typing import Protocol

from stream_cls.errors import StateError


class DocumentStore(Protocol):
    """An append-only run of bytes. A position counts every byte appended since the first.

    A method that cannot do its work raises `StateError`.
    """

    def append(self, data: memoryview) -> None:
        """Add whole records at the end."""

    def read(self, position: int, size: int) -> bytes:
        """Return exactly these bytes."""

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
