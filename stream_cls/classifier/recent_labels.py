"""What each recent document was taught as, so that its label can be taken back without an id."""

import hashlib
from collections import OrderedDict
from typing import NamedTuple

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.classifier.arguments import Parts


class RecentLabel(NamedTuple):
    label: str
    weight: float
    serial: int


class RecentLabels:
    def __init__(self, size: int, stored: Snapshot | None = None) -> None:
        self._size = size
        kept = stored["lessons"][max(0, len(stored["lessons"]) - size) :] if stored else ()
        self._labels = OrderedDict((key, tuple(rest)) for key, *rest in kept)

    def add(self, key: int, recent: tuple[str, float, int]) -> None:
        """Take the fields of a `RecentLabel`, since making one is a cost that a short text would notice."""
        self._labels[key] = recent
        self._labels.move_to_end(key)
        if len(self._labels) > self._size:
            self._labels.popitem(last=False)

    def last(self, key: int) -> RecentLabel:
        if key not in self._labels:
            raise ValueError(f"the document is not among the last {self._size:,} that were learned")
        return RecentLabel(*self._labels[key])

    def remove(self, key: int) -> None:
        del self._labels[key]

    def snapshot(self) -> Snapshot:
        return {"lessons": [[key, *recent] for key, recent in self._labels.items()]}


def document_hash(parts: Parts) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=8).digest()) >> 1
