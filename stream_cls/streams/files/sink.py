"""Writes lines to a file or standard output, and takes back what a checkpoint does not cover."""

import gzip
import logging
import os
import select
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_cls.batch import Ints, Records, Strings
from stream_cls.errors import StreamError
from stream_cls.streams.files.fingerprint import SAMPLE_BYTES, Fingerprint
from stream_cls.streams.files.formats import LIBRARY_READERS, STANDARD_STREAM, delimiter_of, extension_of
from stream_cls.streams.files.table_writer import TableWriter
from stream_cls.streams.interface import Position

logger = logging.getLogger(__name__)


class FileSink:
    """A `Sink` for a path, or "-". Nothing is buffered. Pipes and devices have no position."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self.name = "standard output" if self._path == STANDARD_STREAM else self._path
        self._gzipped = self._path.lower().endswith(".gz")
        delimiter = delimiter_of(self._path)
        self._table = TableWriter(delimiter) if delimiter else None
        self._descriptor = -1
        self._regular = False

    def open(self, position: Position | None) -> None:
        """Start the file afresh or, given a position, cut it back to there."""
        self.close()
        if (extension := extension_of(self._path)) in LIBRARY_READERS:
            raise StreamError(f"cannot write to {self.name}: {extension} is only read; use .csv or .jsonl")
        with self._explaining_errors():
            if self._path == STANDARD_STREAM:
                self._descriptor = os.dup(sys.stdout.fileno())
                return
            path = Path(self._path)
            # Holding a pipe open for reading would hide that its reader has gone.
            access = os.O_RDWR if path.is_file() or not path.exists() else os.O_WRONLY
            self._descriptor = os.open(path, access | os.O_CREAT | os.O_APPEND, 0o666)
            self._regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
            if self._regular:
                length = 0 if position is None else self._length_at(position)
                os.ftruncate(self._descriptor, length)
                if self._table:
                    self._table.columns = position["columns"] if position and length else None

    def write(self, lines: Strings, origin: Records | None = None, records: Ints | None = None) -> None:
        if not lines.size:
            return
        data = lines.data[lines.starts[0] : lines.ends[-1] + 1].data
        if self._table:
            data = memoryview(self._table.rows(data))
        if self._gzipped:  # A whole member each time, so that the file can be cut after any write.
            data = memoryview(gzip.compress(data, compresslevel=1, mtime=0))
        with self._explaining_errors():
            while data:
                try:
                    data = data[os.write(self._descriptor, data) :]
                except BlockingIOError:  # The parent process left the pipe non-blocking.
                    select.select([], [self._descriptor], [])

    def flush(self) -> None:
        """Readers already see all that was written."""

    def position(self) -> Position:
        if not self._regular:
            return None
        with self._explaining_errors():
            os.fsync(self._descriptor)
            end = self._fingerprint(os.fstat(self._descriptor).st_size).stored()
        return end | {"columns": self._table.columns} if self._table else end

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with self._explaining_errors():
                os.close(descriptor)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError as error:
            raise StreamError(f"cannot write to {self.name}: its reader has closed the pipe") from error
        except OSError as error:
            raise StreamError(f"cannot write to {self.name}: {error.strerror or error}") from error

    def _fingerprint(self, offset: int) -> Fingerprint:
        size = min(offset, SAMPLE_BYTES)
        head, tail = (os.pread(self._descriptor, size, at) for at in (0, offset - size))
        return Fingerprint(offset, head, tail)

    def _length_at(self, position: Position) -> int:
        length: int = position["offset"]
        if self._fingerprint(length).matches(position):
            return length
        if os.fstat(self._descriptor).st_size == 0:
            logger.warning("%s was moved or emptied since the last checkpoint; starting it afresh", self.name)
            return 0
        raise StreamError(
            f"{self.name} is not the file that this state wrote: it was replaced, edited or cut. "
            "Move it away, or write to another file"
        )
