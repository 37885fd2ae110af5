"""Checkpoints in a place that all workers reach, from which a new one starts."""

import contextlib
import logging
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import fsspec

from stream_cls.batch import Snapshot
from stream_cls.errors import SettingsError, StateError
from stream_cls.settings.process import GroupSettings
from stream_cls.state.checkpoint_file import read_from
from stream_cls.state.directory import ATTACHMENT_SUFFIX, HAS_ATTACHMENT

log = logging.getLogger(__name__)

_KEPT = 2
_RETRY_SECONDS = 10.0
_NAME = re.compile(r"(\d{20})\.checkpoint")


class SharedCheckpoints:
    """They are named after their offsets. They only save time, so a failure is logged and stops nobody."""

    def __init__(self, group: str, settings: GroupSettings) -> None:
        try:
            self._files, root = fsspec.url_to_fs(settings.checkpoints)
        except (ImportError, ValueError) as error:
            raise SettingsError(f"group.checkpoints cannot be used: {error}") from None
        self._folder = f"{root.rstrip('/')}/{group}"
        self._in_bucket = not root.startswith("/")
        self._interval, self._due_at = settings.checkpoint_seconds, 0.0
        self._shared_offset: int | None = None
        self._deleted_through = -1
        self._sharing: threading.Thread | None = None

    def later_than(self, offset: int) -> Iterator[Snapshot]:
        """Yield the checkpoints that can be read, newest first."""
        try:
            offsets = [each for each in self._offsets() if each > offset]
        except Exception as error:  # Each kind of storage has errors of its own.
            log.warning("cannot list group.checkpoints at %s: %s", self._folder, error)
            return
        for each in reversed(offsets):
            try:
                checkpoint = self._read(self._path(each))
                if checkpoint.pop(HAS_ATTACHMENT, False):
                    checkpoint |= self._read(self._path(each) + ATTACHMENT_SUFFIX)
            except Exception as error:
                log.warning("cannot use the shared checkpoint %s: %s", self._path(each), error)
            else:
                yield checkpoint

    @property
    def is_busy(self) -> bool:
        return bool(self._sharing and self._sharing.is_alive())

    def delete_through(self, offset: int) -> None:
        """Delete the checkpoints up to this offset, and refuse any more of them. Raise if that fails."""
        self._deleted_through, self._due_at = offset, 0.0
        try:
            for name in self._names():
                if (match := _NAME.match(name)) and int(match[1]) <= offset:
                    self._files.rm_file(f"{self._folder}/{name}")
        except Exception as error:
            raise StateError(f"cannot delete from group.checkpoints at {self._folder}: {error}") from None

    def offer(self, checkpoint: Path, offset: int) -> None:
        """Copy a checkpoint in the background, if it is time for one and this one was not yet copied."""
        is_new = self._deleted_through < offset != self._shared_offset
        if is_new and time.monotonic() >= self._due_at and not self.is_busy:
            self._due_at = time.monotonic() + self._interval
            attachment = checkpoint.with_suffix(ATTACHMENT_SUFFIX)
            files = (
                {ATTACHMENT_SUFFIX: attachment, "": checkpoint} if attachment.exists() else {"": checkpoint}
            )
            # Once open, they may be deleted.
            arguments = {suffix: path.open("rb") for suffix, path in files.items()}, offset
            self._sharing = threading.Thread(target=self._share, args=arguments, name="share", daemon=True)
            self._sharing.start()

    def _read(self, path: str) -> Snapshot:
        with tempfile.TemporaryFile() as copy, self._files.open(path, "rb") as stored:
            shutil.copyfileobj(stored, copy, 1 << 20)
            copy.seek(0)
            return read_from(copy, "it")

    def _share(self, files: dict[str, BinaryIO], offset: int) -> None:
        """Copy files in order, each under its suffix."""
        partial = f"{self._path(offset)}.{secrets.token_hex(4)}.partial"
        try:
            with contextlib.ExitStack() as opened:
                for file in files.values():
                    opened.enter_context(file)
                if not self._in_bucket:  # An object store has no folders, and would create the bucket.
                    self._files.makedirs(self._folder, exist_ok=True)
                for suffix, file in files.items():
                    with self._files.open(partial, "wb") as copy:
                        shutil.copyfileobj(file, copy, 1 << 20)
                    self._files.mv(partial, self._path(offset) + suffix)
            self._shared_offset = offset
            # A later one may be left from an earlier group of this name, and must not push this one out.
            oldest = f"{[each for each in self._offsets() if each <= offset][-_KEPT:][0]:020}"
            for name in self._names():
                if _NAME.match(name) and name < oldest:  # With what was left half written.
                    self._files.rm_file(f"{self._folder}/{name}")
        except Exception as error:
            self._due_at = max(self._due_at, time.monotonic() + _RETRY_SECONDS)
            log.warning("cannot share a checkpoint in group.checkpoints at %s: %s", self._folder, error)

    def _path(self, offset: int) -> str:
        return f"{self._folder}/{offset:020}.checkpoint"

    def _names(self) -> list[str]:
        self._files.invalidate_cache(self._folder)
        try:
            paths = self._files.ls(self._folder, detail=False)
        except FileNotFoundError as error:
            if self._in_bucket and self._folder not in str(error):  # It is the bucket that is missing.
                raise
            return []
        return [path.rpartition("/")[2] for path in paths]

    def _offsets(self) -> list[int]:
        return sorted(int(match[1]) for name in self._names() if (match := _NAME.fullmatch(name)))
