"""A single worker's store of the teacher's replies: a synced line of JSON for each update."""

import contextlib
from pathlib import Path

import msgspec

from stream_cls.engine.removed import IntSet
from stream_cls.errors import explained
from stream_cls.state.durable import append_durably, replacing
from stream_cls.teacher.replies import MOST_REPLIES, Reply, ReplyCache, Reservation, Update

_updates = msgspec.json.Decoder(Update)


def read_replies(path: Path) -> ReplyCache:
    """Return what the file holds, if there is one, and leave it as it is."""
    with explained(f"cannot read the teacher's replies in {path}"):
        lines = path.read_bytes().splitlines() if path.exists() else []
    cache = ReplyCache()
    for line in lines:
        with contextlib.suppress(ValueError):  # A crash may have cut the last one short.
            cache.apply(_updates.decode(line))
    return cache


class ReplyFile:
    """Without a path it lasts for the run. Checkpoints do not cut it back: a reply is paid for."""

    def __init__(self, path: Path | None) -> None:
        self.cache, self._path, self._written = read_replies(path) if path else ReplyCache(), path, 0
        self._failure = f"cannot write the teacher's replies in {path}"
        self._rewrite()

    def reserve(self, reservation: Reservation) -> int:
        self._append(Update(reservation))
        return self.cache.grants[reservation.id]

    def record(self, replies: list[Reply]) -> None:
        self._append(Update(replies=replies))

    def forget(self, erased: IntSet) -> None:
        self.cache.forget(erased)
        self._rewrite()

    def forget_records(self) -> None:
        self.cache.forget_records()
        self._rewrite()

    def _append(self, update: Update) -> None:
        if self._path:
            with explained(self._failure):
                append_durably(self._path, msgspec.json.encode(update) + b"\n")
        self.cache.apply(update)
        self._written += 1 + len(update.replies)
        if self._written > 2 * MOST_REPLIES:
            self._rewrite()

    def _rewrite(self) -> None:
        self._written = 0
        if self._path:
            with explained(self._failure), replacing(self._path) as file:
                file.write(msgspec.json.encode(self.cache.whole()) + b"\n")
