"""Knows a place in a file again, by the bytes at the file's start and just before the place."""

from typing import NamedTuple

from crc32c import crc32c

SAMPLE_BYTES = 4096


class Fingerprint(NamedTuple):
    offset: int = 0
    head: bytes = b""
    tail: bytes = b""

    def after(self, data: bytes | memoryview) -> "Fingerprint":
        return Fingerprint(
            self.offset + len(data),
            self.head + data[: SAMPLE_BYTES - len(self.head)],
            (self.tail + data[-SAMPLE_BYTES:])[-SAMPLE_BYTES:],
        )

    def stored(self) -> dict[str, int]:
        return {"offset": self.offset, "checksum": crc32c(self.head + self.tail)}

    def matches(self, stored: dict[str, int]) -> bool:
        return all(stored[key] == value for key, value in self.stored().items())
