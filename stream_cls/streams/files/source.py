"""Reads records from a file or standard input, from a stored position, and through rotation."""

import codecs
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.choice import FORMATS, kind_by_content, kind_by_name
from stream_cls.streams.files.columns import check_columns
from stream_cls.streams.files.content import READ_BYTES, Content
from stream_cls.streams.files.fingerprint import SAMPLE_BYTES, Fingerprint
from stream_cls.streams.files.formats import STANDARD_STREAM, Format, Items, extension_of
from stream_cls.streams.files.rotation import file_after, rotated_files
from stream_cls.streams.interface import Position

_UNREAD_SPREADSHEETS = ".xls", ".xlsb", ".ods", ".numbers"
_NOTHING_NEW = (
    "%s has nothing new: this state has read all of it. To read it again, use another --state, or "
    "`stream-cls predict --input`"
)
_POLL_SECONDS = 0.01
_READ_BYTES_TO_ENCODE = 1 << 16  # A stop waits for the work on one read.
_READ_BYTES_TO_ASK = 1 << 13  # With a teacher, a document can take a second.

logger = logging.getLogger(__name__)


def format_of(path: str, settings: Settings | None = None) -> Callable[..., Format]:
    """Return the format of a regular file. Only the settings can tell a table that has no header."""
    if not (kind := kind_by_name(path)):
        with suppress(OSError), Path(path).open("rb") as file:
            head = file.read(SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
            kind = kind_by_content(head, settings or Settings(), last=True)
    return FORMATS[kind or "json_lines"]


class FileSource:
    """A `Source` for a path, or "-". A pipe has no position, and ends when its writer closes it.

    A file's last line may be half written. Unless the file is followed, that line is all of the last read,
    and the position after it has "provisional", whose "start" is the position before it.
    Opening there goes back to that start if the line has grown, or may yet grow under a follower.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: Settings, follow: bool = False, *, mapped_as: str = ""
    ) -> None:
        """`mapped_as` names another input, by whose mapping the file is to be read."""
        self._path = os.fspath(path)
        self.name = "stdin" if self._path == STANDARD_STREAM else os.fsencode(path).decode(errors="replace")
        self.finished = False
        self.reopened: dict[str, Any] | None = None  # The "provisional" of a line that `open` went back over.
        self._provisional: dict[str, Any] | None = None
        self._settings = settings.narrowed_to(mapped_as or self.name)
        self._follow = follow
        self._read_bytes = _READ_BYTES_TO_ENCODE if settings.encodes else READ_BYTES
        if settings.teacher.url:
            self._read_bytes = _READ_BYTES_TO_ASK
        self._opened: Content | None = None
        self._fingerprint = Fingerprint()  # Just after the last whole record.
        self._pending = b""  # Read, and not yet a whole record.
        self._use_format(None, {})
        self._resumed_at = 0
        self._checks_columns = True  # Until the first records, unless an earlier run has had those.

    def open(self, position: Position | None) -> None:
        if extension_of(self._path) in _UNREAD_SPREADSHEETS:
            raise StreamError(f"{self.name} is in a format that is not read; save it as .xlsx or .csv")
        with self._explaining_errors():
            self._start(self._path)
            if self._follow and self._content.packing:
                raise StreamError(f"{self.name} is {self._content.packing}, so it cannot be followed")
            found = position is not None and self._content.regular and self._resume(position)
            if found and position and "provisional" in position:
                self._check_last_line(position["provisional"])
            self._resumed_at = self._fingerprint.offset
            self._checks_columns = not self._resumed_at

    def read(self, timeout: float) -> Items:
        deadline = time.monotonic() + timeout
        with self._explaining_errors():
            while not self.finished:
                left = max(0.0, deadline - time.monotonic())
                items = self._read_followed(left) if self._following else self._read_once(left)
                if self.finished and 0 < self._resumed_at == self._fingerprint.offset:
                    logger.info(_NOTHING_NEW, self.name)
                if items or time.monotonic() >= deadline:
                    return items
        return []

    def position(self) -> Position:
        if not self._content.regular:
            return None
        position: Position = self._fingerprint.stored() | {"kind": self._kind, "format": self._format.state()}
        return position | {"provisional": dict(self._provisional)} if self._provisional else position

    def progress(self) -> tuple[int, int] | None:
        return (
            self._content.progress() if self._opened and self._opened.regular and not self._follow else None
        )

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    @property
    def _content(self) -> Content:
        assert self._opened is not None, "the source is not open"
        return self._opened

    @property
    def _following(self) -> bool:
        return self._follow and self._content.regular

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamError(f"cannot read {self.name}: {error.strerror or error}") from error

    def _use_format(self, kind: str | None, state: dict[str, Any]) -> None:
        """With no kind, and no name that tells, the first bytes will."""
        self._kind = kind or kind_by_name(self._path)
        self._format = FORMATS[self._kind or "json_lines"](self.name, self._settings, **state)

    def _start(self, path: str) -> None:
        content = Content(path, self.name, self._settings)
        self.close()
        self._opened, self.finished = content, False
        self._fingerprint, self._pending = Fingerprint(), b""
        self._use_format(None, {})

    def _read_once(self, timeout: float) -> Items:
        if self._provisional:  # Whatever has come since `open` is left for the next one to judge.
            self.finished = True
            return []
        items = self._parse(self._content.read(timeout, self._read_bytes), last=False)
        if items or not self._content.ended:
            return items
        self.finished = True
        if self._content.regular and not self._format.is_whole(self._pending):
            lacks_only_ending = self._format.is_whole(self._pending + b"\n")
            self._provisional = {"start": self.position(), "lacks_only_ending": lacks_only_ending}
        return self._parse(b"", last=True)

    def _read_followed(self, timeout: float) -> Items:
        if self._content.overwritten():
            logger.warning("%s was truncated; reading it again from its start", self.name)
            self._start(self._path)
        rotated = self._content.succeeded_by(self._path)  # Asked first, so that no last line is missed.
        data = self._content.read(0, self._read_bytes)
        items = self._parse(data, last=rotated and self._content.ended)
        if items or not self._content.ended:
            return items
        if not rotated:
            time.sleep(min(timeout, _POLL_SECONDS))
            return []
        following = file_after(self._content.status(), Path(self._path))
        logger.info("%s was rotated; going on with %s", self.name, following)
        self._start(str(following))
        # Read at once, since a position at the very start would not tell this file from a later one.
        return self._parse(self._content.read(0, self._read_bytes), last=False)

    def _parse(self, data: bytes, *, last: bool) -> Items:
        data = self._pending + data
        if self._fingerprint.offset == 0 and data.startswith(codecs.BOM_UTF8):
            self._fingerprint, data = self._fingerprint.after(codecs.BOM_UTF8), data[len(codecs.BOM_UTF8) :]
        if not self._kind and data:
            self._use_format(kind_by_content(data, self._settings, last=last), {})
        items, used = self._format.parse(data, last=last) if self._kind else ([], 0)
        if self._checks_columns and (records := [each for each in items if isinstance(each, Records)]):
            self._checks_columns = False
            check_columns(records[0], self._format.columns, self._settings)
        self._fingerprint, self._pending = self._fingerprint.after(memoryview(data)[:used]), data[used:]
        return items

    def _check_last_line(self, provisional: dict[str, Any]) -> None:
        """By what now follows it, a line stays provisional, stands as it was read, or is read again."""
        while not self._pending and not self._content.ended:
            self._pending = self._content.read(0, SAMPLE_BYTES)
        if not self._pending and not self._follow:
            self._provisional = provisional
        elif not (provisional["lacks_only_ending"] and self._pending.startswith((b"\n", b"\r"))):
            self._start(self._content.path)
            self._resume(provisional["start"])
            self.reopened = provisional

    def _resume(self, position: Position) -> bool:
        """Return whether the position was found."""
        if self._find(position):
            return True
        if not self._follow:
            raise StreamError(
                f"{self.name} is not the file that this state read up to line {position['format']['line']}: "
                "it was replaced or edited. To read it as new input, give it another name"
            )
        for rotated in rotated_files(Path(self._path)):
            with suppress(OSError, StreamError):
                self._start(str(rotated))
                if self._find(position):
                    logger.info("%s was rotated; first reading the rest of %s", self.name, rotated)
                    return True
        logger.warning("%s was replaced, and the old file is gone; reading it from its start", self.name)
        self._start(self._path)
        return False

    def _find(self, position: Position) -> bool:
        """Go to a position, and return whether the content up to it is what it was."""
        while (left := position["offset"] - self._fingerprint.offset) > 0:
            if len(self._fingerprint.head) == SAMPLE_BYTES:
                jumped = self._content.jump(left - SAMPLE_BYTES)
                self._fingerprint = self._fingerprint._replace(offset=self._fingerprint.offset + jumped)
                left -= jumped
            data = self._content.read(0, min(left, READ_BYTES))
            if self._content.ended:
                return False
            self._fingerprint, self._pending = self._fingerprint.after(data[:left]), data[left:]
        # Format 1 does not say, and read as JSON Lines whatever its name did not make a table.
        self._use_format(position.get("kind", kind_by_name(self._path) or "json_lines"), position["format"])
        return self._fingerprint.matches(position)
