"""The content of an open file or pipe, unpacked and in UTF-8."""

import codecs
import errno
import gzip
import importlib
import os
import select
import stat
import sys
import zlib
from collections.abc import Iterator

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import LIBRARY_READERS, STANDARD_STREAM, extension_of

READ_BYTES = 1 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_PIECE_BYTES = 1 << 16
_WITNESS_BYTES = 256

# What cannot be decoded becomes a byte that UTF-8 forbids, so that only its own record is rejected.
_MARK_INVALID = "stream_cls.mark_invalid"
codecs.register_error(_MARK_INVALID, lambda error: ("\udcff", error.end))


class Content:
    def __init__(self, path: str, source: str, settings: Settings) -> None:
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
        self._pieces: Iterator[bytes] | None = None  # Of a file that is packed.
        self.packing: str | None = None  # What it is then, as in "the file is …".
        self._encoding = encoding = settings.input.encoding
        if reader := LIBRARY_READERS.get(extension_of(path)):
            self._pieces, self.packing = self._read_by_library(reader, source, settings), "not text"
            encoding = "utf-8"
        elif self.regular and os.pread(descriptor, 2, 0) == _GZIP_MAGIC:
            self._pieces, self.packing = self._read_gzip(), "gzipped"
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        self._decoder = None if is_utf8 else codecs.getincrementaldecoder(encoding)(_MARK_INVALID)
        self._witness = b""  # The last bytes read, by which an overwritten file is known.
        self._failure: StreamError | None = None

    def read(self, timeout: float, size: int = READ_BYTES) -> bytes:
        """Return about `size` bytes, or what there is. Only a pipe waits."""
        if self._failure:
            raise self._failure
        if self._pieces:
            data = self._read_pieces(self._pieces, size)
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
        if self._pieces or self._decoder or count <= 0:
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

    def _read_pieces(self, pieces: Iterator[bytes], size: int) -> bytes:
        """A fault is raised by the next read, so that everything before it is used."""
        data = bytearray()
        try:
            while len(data) < size and (piece := next(pieces, b"")):
                data += piece
            self.ended = not data
        except StreamError as error:
            self._failure = error
            if not data:
                raise
        return bytes(data)

    def _read_gzip(self) -> Iterator[bytes]:
        file = gzip.GzipFile(fileobj=self._file)
        try:
            while piece := file.read1(_GZIP_PIECE_BYTES):
                yield piece
        except EOFError:
            raise StreamError(f"{self.path} is cut short: its gzip stream has no end") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise StreamError(f"{self.path} is a damaged gzip file: {error}") from None

    def _read_by_library(self, reader: str, source: str, settings: Settings) -> Iterator[bytes]:
        try:
            yield from importlib.import_module(f"{__package__}.{reader}").read(self._file, source, settings)
        except StreamError:
            raise
        except MemoryError:
            raise StreamError(f"there is too little memory to read {source}") from None
        except Exception as error:  # On a damaged file these libraries raise errors of every kind.
            cause = str(error.__cause__ or error) or type(error).__name__
            raise StreamError(f"{source} cannot be read as a {extension_of(source)} file: {cause}") from error
