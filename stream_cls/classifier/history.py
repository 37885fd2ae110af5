"""What each recent document was taught as, so that its label can be taken back without an id."""

import hashlib
from collections import OrderedDict
from typing import NamedTuple

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.classifier.arguments import Parts


class Lesson(NamedTuple):
    label: str
    weight: float
    serial: int


class History:
    def __init__(self, size: int, stored: Snapshot | None = None) -> None:
        self._size = size
        self._lessons = OrderedDict(
            (key, tuple(rest)) for key, *rest in (stored["lessons"] if stored else ())
        )

    def add(self, key: int, lesson: tuple[str, float, int]) -> None:
        """Take the fields of a `Lesson`, since making one is a cost that a short text would notice."""
        self._lessons[key] = lesson
        self._lessons.move_to_end(key)
        if len(self._lessons) > self._size:
            self._lessons.popitem(last=False)

    def last(self, key: int) -> Lesson:
        if key not in self._lessons:
            raise ValueError(f"the document is not among the last {self._size:,} that were learned")
        return Lesson(*self._lessons[key])

    def remove(self, key: int) -> None:
        del self._lessons[key]

    def snapshot(self) -> Snapshot:
        return {"lessons": [[key, *lesson] for key, lesson in self._lessons.items()]}


def key_of(parts: Parts) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=8).digest()) >> 1
