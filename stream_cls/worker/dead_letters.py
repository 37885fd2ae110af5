"""The state directory's own dead letters, of which only the latest are kept."""

import contextlib
import logging
import os
import re
from pathlib import Path

from stream_cls.errors import explained
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.examples_log.work import Work
from stream_cls.state.directory import KEPT_CHECKPOINTS
from stream_cls.state.durable import sync_path
from stream_cls.streams.files import FileSink
from stream_cls.streams.files.fingerprint import SAMPLE_BYTES, Fingerprint
from stream_cls.streams.interface import Position

log = logging.getLogger(__name__)

FULL_BYTES = 64 << 20


class DeadLetterFiles(FileSink):
    """At a checkpoint, a full file is set aside under the next number, and an empty one takes its name."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._current, self._filled = path, 0

    def open(self, position: Position | None) -> None:
        """Also take back the files that were set aside after this position."""
        self._filled = position.get("filled", 0) if position else 0
        with self._explaining_errors():
            for number in reversed(self._numbers()):
                if number > self._filled:
                    self._full(number).replace(self._current)
            if position and self._current.exists() and self._current.stat().st_size >= position["offset"]:
                # An erasure may have written over letters since, so the length is all that must fit.
                with self._current.open("rb") as file:
                    size = min(end := position["offset"], SAMPLE_BYTES)
                    head, tail = (os.pread(file.fileno(), size, at) for at in (0, end - size))
                position = position | Fingerprint(end, head, tail).stored()
        super().open(position)

    def position(self) -> Position:
        position = super().position()
        if position and position["offset"] >= FULL_BYTES:
            with self._explaining_errors():
                self._set_aside()
            position = super().position()
        return position and position | {"filled": self._filled}

    def _set_aside(self) -> None:
        self._filled += 1
        self._current.replace(self._full(self._filled))
        super().open(None)
        sync_path(self._current.parent)
        for number in self._numbers():
            if number <= self._filled - KEPT_CHECKPOINTS:  # A kept checkpoint may end in any later one.
                log.warning(
                    "deleting the oldest dead letters, %s; to keep them all, give --dead-letter",
                    self._full(number),
                )
                self._full(number).unlink()

    def _full(self, number: int) -> Path:
        return self._current.with_suffix(f".{number}{self._current.suffix}")

    def _numbers(self) -> list[int]:
        name = re.compile(rf"{re.escape(self._current.stem)}\.([1-9]\d*){re.escape(self._current.suffix)}")
        paths = self._current.parent.iterdir()
        return sorted(int(match[1]) for path in paths if (match := name.fullmatch(path.name)))


def erase_letters(current: Path, erased: ErasedLetters) -> Work[None]:
    """Write over the letters about erased ids. Each keeps its length, since a checkpoint has the file's."""
    with explained(f"cannot erase from {current}"), contextlib.ExitStack() as stack:
        paths = current.parent.glob(f"{current.stem}*{current.suffix}")
        for file in [stack.enter_context(path.open("r+b")) for path in paths]:
            offset = 0
            for line in file:
                if blank := erased.blank_for(line):
                    os.pwrite(file.fileno(), blank.ljust(len(line) - 1), offset)
                offset += len(line)
                yield None
            os.fsync(file.fileno())
