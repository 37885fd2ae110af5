"""How labels are written in a batch, and when two are the same.

A batch holds one string for an event's label. It is the trimmed label or, in multi-label mode, a JSON
list of them. The empty string means that the event has none.
"""

import functools
import hashlib
import unicodedata
from collections.abc import Iterable

import msgspec


@functools.lru_cache(maxsize=8192)
def class_id(label: str) -> int:
    """Return 63 bits, never all 0, that are the same for each spelling of a label, on every machine."""
    caseless = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", label).casefold()).casefold()
    digest = hashlib.blake2b(caseless.strip().encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1 or 1


def pack_labels(labels: Iterable[str]) -> str:
    return msgspec.json.encode(list(labels)).decode()


def unpack_labels(packed: str, *, multi_label: bool) -> list[str]:
    return msgspec.json.decode(packed, type=list[str]) if multi_label else [packed]
