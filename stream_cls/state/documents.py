"""The join's log on disk: files of a fixed size, named after the position of their first byte."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from stream_cls.errors import StateError
from stream_cls.state.durable import sync_path

SEGMENT_BYTES = 16 << 20
_MAX_OPEN_FILES = 128
_NAME = re.compile(r"(\d{20})\.log")


class DocumentFiles:
    """A `join.DocumentStore` in a folder. It touches nothing until it is first used."""

    def __init__(self, folder: Path | str, *, segment_bytes: int = SEGMENT_BYTES) -> None:
        self._folder = Path(folder)
        self._segment_bytes = segment_bytes
        self._end = 0
        self._released = 0  # The segments before this position are deleted.
        self._readers: dict[int, int] = {}  # The file descriptor of each open segment.
        self._unsynced: set[int] = set()
        self._unsynced_lock = threading.Lock()
        self._sync_lock = threading.Lock()

    def append(self, data: memoryview) -> None:
        self._write(self._end, data, creating=True)
        self._end += len(data)

    def overwrite(self, position: int, data: memoryview) -> None:
        self._write(position, data, creating=False)

    def put(self, position: int, data: memoryview) -> None:
        """Fill in a copy, in any order. Call `truncate` before appending to it."""
        with self._explained("write"):
            self._folder.mkdir(parents=True, exist_ok=True)
        self._write(position, data, creating=True)

    def read(self, position: int, size: int) -> bytes:
        offset = position % self._segment_bytes
        segment = position - offset
        try:
            data = os.pread(self._readers.get(segment) or self._open(segment), size, offset)
        except OSError as error:
            raise self._failure("read", error) from error
        if len(data) == size:
            return data
        if not data:
            raise StateError(f"the file of remembered documents {self._path(segment)} is cut short")
        pieces, position, end = [data], position + len(data), position + size
        while position < end:
            pieces.append(
                self.read(position, min(end - position, self._segment_bytes - position % self._segment_bytes))
            )
            position += len(pieces[-1])
        return b"".join(pieces)

    def truncate(self, end: int) -> None:
        self.close()
        with self._explained("write"):
            self._folder.mkdir(parents=True, exist_ok=True)
            for segment in self._segments():
                if segment >= end:
                    self._delete(segment)
            if offset := end % self._segment_bytes:
                with self._path(end - offset).open("ab") as last:
                    last.truncate(offset)
        self._end, self._released = end, 0

    def release(self, position: int) -> None:
        boundary = position - position % self._segment_bytes
        if boundary > self._released:
            with self._explained("delete"):
                for segment in self._segments():
                    if segment < boundary:
                        self._delete(segment)
            self._released = boundary

    def wipe_before(self, position: int) -> None:
        """Release all before a position, and put zeros in the place of what shares its segment."""
        self.release(position)
        offset = position % self._segment_bytes
        self.overwrite(position - offset, memoryview(bytes(offset)))

    def sync(self) -> None:
        # Uses descriptors of its own, so that appending and reading go on meanwhile.
        with self._sync_lock, self._explained("write"):
            with self._unsynced_lock:
                segments, self._unsynced = self._unsynced, set()
            try:
                for segment in segments:
                    with contextlib.suppress(FileNotFoundError):  # Released since.
                        sync_path(self._path(segment))
                if segments:
                    sync_path(self._folder)
            except OSError:
                with self._unsynced_lock:
                    self._unsynced |= segments
                raise

    def close(self) -> None:
        while self._readers:
            os.close(self._readers.popitem()[1])

    def _write(self, position: int, data: memoryview, *, creating: bool) -> None:
        with self._explained("write"):
            while data:
                offset = position % self._segment_bytes
                path, written = self._path(position - offset), self._segment_bytes - offset
                if creating or path.exists():
                    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
                    try:
                        written = os.pwrite(descriptor, data[:written], offset)
                    finally:
                        os.close(descriptor)
                    with self._unsynced_lock:
                        self._unsynced.add(position - offset)
                position, data = position + written, data[written:]

    def _path(self, segment: int) -> Path:
        return self._folder / f"{segment:020}.log"

    def _segments(self) -> list[int]:
        return [int(name[1]) for path in self._folder.iterdir() if (name := _NAME.fullmatch(path.name))]

    def _open(self, segment: int) -> int:
        if len(self._readers) >= _MAX_OPEN_FILES:
            os.close(self._readers.pop(next(iter(self._readers))))
        self._readers[segment] = os.open(self._path(segment), os.O_RDONLY)
        return self._readers[segment]

    def _delete(self, segment: int) -> None:
        if segment in self._readers:
            os.close(self._readers.pop(segment))
        with self._unsynced_lock:
            self._unsynced.discard(segment)
        self._path(segment).unlink()

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(verb, error) from error

    def _failure(self, verb: str, error: OSError) -> StateError:
        if isinstance(error, FileNotFoundError):
            return StateError(f"the file of remembered documents {error.filename} is missing")
        return StateError(f"cannot {verb} the remembered documents in {self._folder}: {error.strerror}")
