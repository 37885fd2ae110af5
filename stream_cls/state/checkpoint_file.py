"""The checkpoint file: a snapshot's JSON values and arrays, with a format version and checksums.

    preamble   magic number, format version         CRC-32C
    size       the manifest's length in bytes       CRC-32C
    manifest   JSON: the values, and a list of the arrays   CRC-32C
    arrays     their bytes, one after another       CRC-32C

Numbers are little-endian. The preamble is the same in every format, and has a checksum of its own so
that a flipped bit is never taken for a newer version.
"""

import json
import math
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from stream_cls.batch import Bytes, Snapshot
from stream_cls.errors import StateError, explained
from stream_cls.state.durable import replacing

MAGIC = b"\x89STRMCLS"
FORMAT_VERSION = 2

_PREAMBLE = struct.Struct("<8sI")
_SIZE = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


class DamagedCheckpointError(StateError):
    """A file that is not, or is no longer, a whole checkpoint."""


class _ArrayEntry(msgspec.Struct):
    place: Annotated[list[str | int], msgspec.Meta(min_length=1)]  # The keys that lead to it.
    dtype: Annotated[str, msgspec.Meta(pattern="^[<>|][biuf][1248]$")]
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]


class _Manifest(msgspec.Struct):
    values: dict[str, Any]  # With null in the place of each array.
    arrays: list[_ArrayEntry]


class Image(NamedTuple):
    """A snapshot, ready to be written."""

    manifest: bytes
    arrays: list[NDArray[Any]]

    @staticmethod
    def of(snapshot: Snapshot) -> "Image":
        found: list[tuple[list[str | int], NDArray[Any]]] = []
        values = _without_arrays(snapshot, [], found)
        entries = [{"place": place, "dtype": array.dtype.str, "shape": array.shape} for place, array in found]
        # Unlike msgspec, the standard library keeps infinities.
        manifest = json.dumps({"values": values, "arrays": entries}, separators=(",", ":"))
        return Image(manifest.encode(), [array for _, array in found])

    @property
    def array_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def copied_into(self, buffer: Bytes) -> "Image":
        """Return an image that no longer changes with the snapshot. Needs `array_bytes` of buffer."""
        at = 0
        for array in self.arrays:
            buffer[at : at + array.nbytes] = _bytes_of(array)
            at += array.nbytes
        return Image(self.manifest, [buffer[:at]])

    def write_to(self, file: BinaryIO) -> None:
        _write_section(file, [_PREAMBLE.pack(MAGIC, FORMAT_VERSION)])
        _write_section(file, [_SIZE.pack(len(self.manifest))])
        _write_section(file, [self.manifest])
        _write_section(file, (_bytes_of(array).data for array in self.arrays))

    def write(self, path: Path) -> None:
        with explained(f"cannot write {path}"), replacing(path) as file:
            self.write_to(file)


def write_checkpoint(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Write a snapshot atomically, and return once it is durable."""
    Image.of(snapshot).write(Path(path))


def read_checkpoint(path: str | os.PathLike[str]) -> Snapshot:
    """Return the snapshot in a file. Its arrays are writable, and its tuples have become lists."""
    with explained(f"cannot read {path}"), Path(path).open("rb") as file:
        return read_from(file, str(path))


def read_from(file: BinaryIO, name: str) -> Snapshot:
    try:
        return _read(file, name)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamagedCheckpointError(f"{name} is not a whole checkpoint: {error}") from None


def _without_arrays(value: Any, place: list[str | int], found: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf" or value.itemsize > 8:
            raise TypeError(f"a snapshot cannot hold the array of {value.dtype} at {place}")
        found.append((place, value))
        return None
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"a snapshot's keys must be strings, unlike those at {place}")
        return {key: _without_arrays(item, [*place, key], found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= {str, int, float}:
            return value
        return [_without_arrays(item, [*place, i], found) for i, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _bytes_of(array: NDArray[Any]) -> Bytes:
    return array.ravel().view(np.uint8)


def _write_section(file: BinaryIO, parts: Iterable[bytes | memoryview]) -> None:
    checksum = 0
    for part in parts:
        file.write(part)
        checksum = crc32c(part, checksum)
    file.write(_CHECKSUM.pack(checksum))


def _read(file: Any, name: str) -> Snapshot:
    file_size = os.fstat(file.fileno()).st_size
    if not MAGIC.startswith(file.read(len(MAGIC))):
        raise ValueError("it does not begin like one")
    file.seek(0)
    _, version = _PREAMBLE.unpack(_read_section(file, _PREAMBLE.size, file_size))
    if version > FORMAT_VERSION:
        raise StateError(
            f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade stream-cls"
        )
    (manifest_size,) = _SIZE.unpack(_read_section(file, _SIZE.size, file_size))
    manifest = msgspec.convert(json.loads(_read_section(file, manifest_size, file_size)), _Manifest)

    array_bytes = sum(math.prod(entry.shape) * np.dtype(entry.dtype).itemsize for entry in manifest.arrays)
    if (expected := file.tell() + array_bytes + _CHECKSUM.size) != file_size:
        raise ValueError(f"it has {file_size} bytes instead of {expected}")
    checksum = 0
    for entry in manifest.arrays:
        array = np.empty(entry.shape, entry.dtype)
        file.readinto(_bytes_of(array))
        checksum = crc32c(_bytes_of(array).data, checksum)
        parent: Any = manifest.values
        for key in entry.place[:-1]:
            parent = parent[key]
        parent[entry.place[-1]] = array
    _expect_checksum(file, checksum)
    return manifest.values


def _read_section(file: BinaryIO, size: int, file_size: int) -> bytes:
    if file.tell() + size + _CHECKSUM.size > file_size:
        raise ValueError("it is cut short")
    content = file.read(size)
    _expect_checksum(file, crc32c(content))
    return content


def _expect_checksum(file: BinaryIO, checksum: int) -> None:
    if file.read(_CHECKSUM.size) != _CHECKSUM.pack(checksum):
        raise ValueError("a checksum does not match")
