"""The content of an open file or pipe, unpacked and in UTF-8."""

import codecs
import errno
import gzip
import os
import select
import stat
import sys
import zlib

from stream_cls.errors import StreamError
from stream_cls.streams.files.formats import STANDARD_STREAM

READ_BYTES = 1 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_WITNESS_BYTES = 256

# What cannot be decoded becomes a byte that UTF-8 forbids, so that only its own record is rejected.
_MARK_INVALID = "stream_cls.mark_invalid"
codecs.register_error(_MARK_INVALID, lambda error: ("\udcff", error.end))


class Content:
    def __init__(self, path: str, encoding: str) -> None:
        self.path = path
        self.ended = False  # The last read met the end, though a regular file may yet grow.
        descriptor = (
            os.dup(sys.stdin.fileno())
            if path == STANDARD_STREAM
            else os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A named pipe would wait for its writer.
        )
        self._status = os.fstat(descriptor)
        if stat.S_ISDIR(self._status.st_mode):
            os.close(descriptor)
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self.regular = path != STANDARD_STREAM and stat.S_ISREG(self._status.st_mode)
        self.gzipped = self.regular and os.pread(descriptor, 2, 0) == _GZIP_MAGIC
        self._gzip = gzip.GzipFile(fileobj=self._file) if self.gzipped else None
        self._encoding = encoding
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        self._decoder = None if is_utf8 else codecs.getincrementaldecoder(encoding)(_MARK_INVALID)
        self._witness = b""  # The last bytes read, by which an overwritten file is known.
        self._failure: StreamError | None = None

    def read(self, timeout: float, size: int = READ_BYTES) -> bytes:
        """Return about `size` bytes, or what there is. Only a pipe waits."""
        if self._failure:
            raise self._failure
        if self._gzip:
            data = self._read_gzip(self._gzip, size)
        elif self.regular:
            data = self._file.read(size)
            self.ended = not data
            self._witness = (self._witness + data[-_WITNESS_BYTES:])[-_WITNESS_BYTES:]
        else:
            data = self._read_pipe(timeout, size)
        if self._decoder is None:
            return data
        try:
            return self._decoder.decode(data).encode(errors="surrogateescape")
        except UnicodeError as error:
            raise StreamError(
                f"{self.path} is not {self._encoding} ({error}); check input.encoding"
            ) from None

    def jump(self, count: int) -> int:
        """Pass over `count` bytes if that can be done without reading them. Return how many were passed."""
        if self._gzip or self._decoder or count <= 0:
            return 0
        self._file.seek(count, os.SEEK_CUR)
        self._witness = b""
        return count

    def progress(self) -> tuple[int, int]:
        return self._file.tell(), self.status().st_size

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def overwritten(self) -> bool:
        """Whether the file was truncated since the last read, even if it has grown again."""
        size = len(self._witness)
        return os.pread(self._file.fileno(), size, self._file.tell() - size) != self._witness

    def succeeded_by(self, path: str) -> bool:
        """Whether another file has the name, and its writer has turned to it."""
        try:
            status = os.stat(path)  # noqa: PTH116
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, self._status)

    def close(self) -> None:
        self._file.close()

    def _read_pipe(self, timeout: float, size: int) -> bytes:
        data = bytearray()
        while len(data) < size and not self.ended and select.select([self._file], [], [], timeout)[0]:
            piece = self._file.read(size - len(data))
            self.ended, timeout = piece == b"", 0
            data += piece or b""
        return bytes(data)

    def _read_gzip(self, file: gzip.GzipFile, size: int) -> bytes:
        """A fault is raised by the next read, so that everything before it is used."""
        data = bytearray()
        try:
            while len(data) < size and (piece := file.read1(size - len(data))):
                data += piece
            self.ended = not data
        except EOFError:
            self._failure = StreamError(f"{self.path} is cut short: its gzip stream has no end")
        except (gzip.BadGzipFile, zlib.error) as error:
            self._failure = StreamError(f"{self.path} is a damaged gzip file: {error}")
        return bytes(data)
