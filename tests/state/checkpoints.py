"""Builds checkpoint files from the format's description alone."""

import struct

from crc32c import crc32c


def checkpoint_bytes(manifest, arrays=b"", version=2):
    sections = [
        b"\x89STRMCLS" + struct.pack("<I", version),
        struct.pack("<Q", len(manifest)),
        manifest,
        arrays,
    ]
    return b"".join(section + struct.pack("<I", crc32c(section)) for section in sections)
