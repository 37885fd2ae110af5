"""The order in which partitions were read, kept so that a replay gives the same model.

Each line of the file is a CRC-32 in hexadecimal, a space, and one entry in JSON. The format version of the
checkpoint beside it covers the journal too.
"""

import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from stream_cls.errors import explained
from stream_cls.state.durable import PARTIAL_SUFFIX, append_durably, replacing


class Read(NamedTuple):
    """The next `records` records of a partition, which end before offset `end`."""

    partition: str
    end: int
    records: int


class Entry(msgspec.Struct, frozen=True):
    """What was read for one commit."""

    number: int  # Rises by one with each commit.
    # Also committed with the offsets, which shows afterwards whether the commit happened.
    metadata: str = msgspec.field(name="note")
    reads: list[Read]


class Journal:
    def __init__(self, path: Path) -> None:
        self._path, self._failure = path, f"cannot use the journal {path}"

    def entries(self, after: int) -> list[Entry]:
        """Return the entries that follow on from a number, as far as the first gap or damage."""
        with explained(self._failure):
            lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        found: list[Entry] = []
        for line in lines:
            checksum, _, text = line.partition(b" ")
            if checksum == _checksum(text):
                entry = msgspec.json.decode(text, type=Entry)
                if entry.number == after + len(found) + 1:
                    found.append(entry)
        return found

    def append(self, entry: Entry) -> None:
        """Add an entry durably. Call `keep` once before, to clear away what a crash left."""
        with explained(self._failure):
            append_durably(self._path, _line(entry))

    def keep(self, after: int, through: int) -> None:
        """Atomically drop all entries but those numbered in (after, through]."""
        kept = self.entries(after)[: through - after]
        with explained(self._failure):
            for leftover in self._path.parent.glob(f".{self._path.name}.*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            with replacing(self._path) as file:
                file.writelines(map(_line, kept))


def _line(entry: Entry) -> bytes:
    text = msgspec.json.encode(entry)
    return b"%b %b\n" % (_checksum(text), text)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)
