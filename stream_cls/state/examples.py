"""The examples log of a worker that is alone: files of blocks, each named after the number of its first.

A checkpoint says how many blocks were ever written. A start cuts off any later ones, and writes them again.
"""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from stream_cls.batch import Flags
from stream_cls.errors import explained
from stream_cls.examples_log.blocks import (
    HEADER,
    Block,
    Columns,
    DamagedLog,
    Examples,
    decode_block,
    encode_block,
)
from stream_cls.examples_log.work import Work
from stream_cls.settings import Settings
from stream_cls.settings.retention import examples_age_ms
from stream_cls.state.durable import PARTIAL_SUFFIX, replacing, sync_path
from stream_cls.wall_clock import now_ms

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_SEGMENTS = 32  # To fill the budget or the age limit, so that either is kept to within this part.
_NAME = re.compile(r"(\d{20})\.log")


class _Header(NamedTuple):
    offset: int
    size: int  # With the header.
    number: int
    after: int
    written: int


class _Segment:
    """It stays readable if its file is deleted or replaced."""

    def __init__(self, path: Path, mode: int) -> None:
        self.path, self.first_number = path, int(path.stem)
        self.descriptor = os.open(path, mode, 0o666)

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def headers(self) -> Iterator[_Header]:
        """They end at the first that is cut short or out of turn."""
        offset, expected = 0, self.first_number
        while len(raw := os.pread(self.descriptor, HEADER.size, offset)) == HEADER.size:
            _, size, number, after, written = HEADER.unpack(raw)
            if number != expected or offset + HEADER.size + size > self.size:
                return
            yield _Header(offset, HEADER.size + size, number, after, written)
            offset, expected = offset + HEADER.size + size, expected + 1

    def raw(self, header: _Header) -> bytes:
        return os.pread(self.descriptor, header.size, header.offset)

    def block(self, header: _Header) -> Block:
        return decode_block(self.raw(header), str(self.path))


class ExampleFiles:
    """An `ExampleLog` that ends with so many blocks, and with that serial. A reader needs no lock."""

    def __init__(
        self, folder: Path, settings: Settings, blocks: int, serial: int, *, read_only: bool = False
    ) -> None:
        self._folder, self._blocks, self._serial = folder, blocks, serial
        self._failure = f"cannot use the examples log in {folder}"
        self._budget, self._max_age = (
            int(settings.examples.max_mib * 2**20),
            examples_age_ms(settings.examples, settings.join),
        )
        self._waiting: list[Columns] = []  # For the next block, like the next two.
        self._waiting_bytes, self._waiting_since = 0, (0, 0)
        self._segments: list[_Segment] = []
        self._appending = False  # To the last segment.
        self._unsynced: list[Path] = []
        with explained(self._failure):
            self._open(read_only)

    @property
    def start(self) -> int:
        if self._segments and (first := next(self._segments[0].headers(), None)):
            return first.after
        return self._waiting_since[0] if self._waiting else self._serial

    @property
    def is_kept(self) -> bool:
        return self._budget > 0

    def pass_over(self, serial: int) -> None:
        """A log that is not kept only notes how far the labels have come."""
        self._serial = serial

    def append(self, examples: Examples) -> None:
        if not examples.size:
            return
        if self._budget:
            if self._waiting and self._waiting[0].fields != list(examples.fields):
                self.flush()
            if not self._waiting:
                self._waiting_since = self._serial, now_ms()
            self._waiting.append(examples.columns())
            self._waiting_bytes += self._waiting[-1].size
        self._serial = int(examples.facts["serials"][-1])
        if self._waiting_bytes >= min(_BLOCK_BYTES, self._budget // _SEGMENTS):
            self.flush()

    def flush(self) -> int:
        """Write what waits, and return the number of blocks, for a checkpoint. `sync` makes them durable."""
        if self._waiting:
            block = encode_block(self._blocks, *self._waiting_since, Columns.concatenated(self._waiting))
            with explained(self._failure):
                segment, rest = self._segment_to_write(), memoryview(block)
                while rest:
                    rest = rest[os.write(segment.descriptor, rest) :]
            self._unsynced.append(segment.path)
            self._blocks, self._waiting, self._waiting_bytes = self._blocks + 1, [], 0
        return self._blocks

    def sync(self) -> None:
        """Another thread may call this, but only one at a time."""
        count = len(self._unsynced)
        with explained(self._failure):
            for path in {*self._unsynced[:count], self._folder} if count else ():
                with contextlib.suppress(FileNotFoundError):  # Dropped since.
                    sync_path(path)
        del self._unsynced[:count]

    def read(self, first: int = 0) -> Iterator[Block]:
        """Yield the blocks from this number on. Call neither `trim` nor `remove` meanwhile."""
        self.flush()
        at = max(sum(each.first_number <= first for each in self._segments) - 1, 0)
        expected = self._segments[at].first_number if self._segments else self._blocks
        while expected < self._blocks:
            if at == len(self._segments) or self._segments[at].first_number != expected:
                raise DamagedLog(f"the examples log is damaged in {self._segments[at - 1].path}")
            for header in self._segments[at].headers():
                if first <= header.number < self._blocks:
                    yield self._segments[at].block(header)
                    self.flush()
                expected += 1
            at += 1

    def trim(self) -> None:
        """Drop the oldest segments, as far as the budget and the age limit ask."""
        too_old = now_ms() - self._max_age if self._max_age else 0
        if self._waiting and self._waiting_since[1] < too_old + (self._max_age or 0) * (1 - 1 / _SEGMENTS):
            self.flush()
        with explained(self._failure):
            size = sum(each.size for each in self._segments)
            while self._segments:
                oldest = next(self._segments[0].headers(), None)
                if oldest and size <= self._budget and oldest.written >= too_old:
                    break
                size -= self._segments[0].size
                self._drop(1)

    def drop_damaged(self) -> Work[None]:
        """Give up each damaged segment, with those before it."""
        self.flush()
        ends = [*(each.first_number for each in self._segments[1:]), self._blocks]
        for segment, end in list(zip(self._segments, ends, strict=False)):
            reached = segment.first_number
            with contextlib.suppress(DamagedLog):
                for header in segment.headers():
                    segment.block(header)
                    reached += 1
                    yield None
            if reached < end:
                log.warning("%s is damaged, so the examples log now begins after it", segment.path)
                self._drop(self._segments.index(segment) + 1)

    def remove(self, choose: Callable[[Examples], Flags]) -> Work[None]:
        """Write again each segment that has some of these examples, without them."""
        self.flush()
        self._appending = False
        for at, segment in list(enumerate(self._segments)):
            changed = set()
            for header in segment.headers():
                if choose(segment.block(header).examples).any():
                    changed.add(header.number)
                yield None
            if changed:
                with explained(self._failure):
                    yield from _write_without(segment, changed, choose)
                    self._segments[at] = _Segment(segment.path, os.O_RDONLY)
                os.close(segment.descriptor)

    def close(self) -> None:
        while self._segments:
            os.close(self._segments.pop().descriptor)

    def _open(self, read_only: bool) -> None:
        for path in sorted(self._folder.iterdir()) if self._folder.is_dir() else ():
            if _NAME.fullmatch(path.name) and int(path.stem) < self._blocks:
                with contextlib.suppress(FileNotFoundError):  # The worker has just dropped it.
                    self._segments.append(
                        _Segment(path, os.O_RDONLY if read_only else os.O_RDWR | os.O_APPEND)
                    )
            elif not read_only and (_NAME.fullmatch(path.name) or path.name.endswith(PARTIAL_SUFFIX)):
                path.unlink()
        if read_only or not self._segments:
            return
        last = self._segments[-1]
        if end := next((each for each in last.headers() if each.number == self._blocks - 1), None):
            os.ftruncate(last.descriptor, end.offset + end.size)
            self._appending = True
        else:
            log.warning("%s lacks its last labels, so the examples log begins again", last.path)
            self._drop(len(self._segments))

    def _segment_to_write(self) -> _Segment:
        if self._appending and self._segments:
            last = self._segments[-1]
            began = next(last.headers()).written
            is_old = self._max_age and self._waiting_since[1] > began + self._max_age / _SEGMENTS
            if last.size < self._budget / _SEGMENTS and not is_old:
                return last
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{self._blocks:020}.log"
        self._segments.append(_Segment(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC))
        self._appending = True
        return self._segments[-1]

    def _drop(self, count: int) -> None:
        for _ in range(count):
            self._segments[0].path.unlink(missing_ok=True)
            os.close(self._segments.pop(0).descriptor)


def _write_without(segment: _Segment, changed: set[int], choose: Callable[[Examples], Flags]) -> Work[None]:
    with replacing(segment.path) as file:
        for header in segment.headers():
            if header.number in changed:
                after, written, examples = segment.block(header)
                file.write(
                    encode_block(header.number, after, written, examples.take(~choose(examples)).columns())
                )
            else:
                file.write(segment.raw(header))
            yield None
