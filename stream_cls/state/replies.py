"""A single worker's store of the teacher's replies: a line of JSON for each note, synced as it is written."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from stream_cls.engine.removed import IntSet
from stream_cls.errors import StateError
from stream_cls.state.durable import replacing
from stream_cls.teacher.ledger import MOST_REPLIES, Claim, Ledger, Note, Reply

_notes = msgspec.json.Decoder(Note)


class ReplyFile:
    """Without a path it lasts for the run. Checkpoints do not cut it back: a reply is paid for."""

    def __init__(self, path: Path | None) -> None:
        self.ledger, self._path, self._written = Ledger(), path, 0
        with self._explained():
            lines = path.read_bytes().splitlines() if path and path.exists() else []
        for line in lines:
            with contextlib.suppress(ValueError):  # A crash may have cut the last one short.
                self.ledger.apply(_notes.decode(line))
        self._rewrite()

    def claim(self, claim: Claim) -> int:
        self._append(Note(claim))
        return self.ledger.grants[claim.id]

    def record(self, replies: list[Reply]) -> None:
        self._append(Note(replies=replies))

    def forget(self, erased: IntSet) -> None:
        self.ledger.forget(erased)
        self._rewrite()

    def _append(self, note: Note) -> None:
        if self._path:
            with self._explained(), self._path.open("ab") as file:
                file.write(msgspec.json.encode(note) + b"\n")
                file.flush()
                os.fsync(file.fileno())
        self.ledger.apply(note)
        self._written += 1 + len(note.replies)
        if self._written > 2 * MOST_REPLIES:
            self._rewrite()

    def _rewrite(self) -> None:
        self._written = 0
        if self._path:
            with self._explained(), replacing(self._path) as file:
                file.write(msgspec.json.encode(self.ledger.whole()) + b"\n")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(f"cannot use the teacher's replies in {self._path}: {error.strerror}") from None
