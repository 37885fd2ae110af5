"""The state directory: its one writer, its last two checkpoints, and where other parts keep files.

A checkpoint's review queue, and all else about unlearned documents, is in an attachment beside it. So keeping
a model for rollback takes only a hard link.
"""

import contextlib
import fcntl
import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

import filelock
import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.errors import StateError, explained
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import detached
from stream_cls.state.checkpoint_file import DamagedCheckpointError, Image, read_checkpoint
from stream_cls.state.durable import PARTIAL_SUFFIX, sync_path
from stream_cls.state.kept_models import KeptModel, kept_models, offer_model

KEPT_CHECKPOINTS = 2
ATTACHMENT_SUFFIX = ".attachment"
HAS_ATTACHMENT = "has_attachment"  # A key of the checkpoint, so that a lost attachment is noticed.
GROUP_FILE = "group.json"  # Only a group's worker has it.
_LOCK_SECONDS = 0.2  # A command that looks whether the directory is in use takes its lock for a moment.

logger = logging.getLogger(__name__)


class Purge(NamedTuple):
    """What a checkpoint's erasures make stale, which is deleted once that checkpoint is durable."""

    is_new: bool = False  # Since the checkpoint before, which then goes too.
    clean_from: int = 0  # Kept models of earlier versions go.


_NO_PURGE = Purge()


class DirectoryInUse(StateError):
    """Another process holds the state directory."""


class StateDirectory:
    """Holds the directory's lock from construction until `close`, unless it is read-only.

    Checkpoints are numbered upwards from 1. `save` gives a number, and `durable` lists those that a
    restart could load: whatever none of them needs may be deleted.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Settings,
        *,
        read_only: bool = False,
        in_group: bool = False,
    ) -> None:
        self.path = Path(path)
        self.documents_path = self.path / "documents"
        self.dead_letters_path = self.path / "dead-letters.jsonl"
        self.examples_path, self.requests_path = self.path / "examples", self.path / "requests"
        self.journal_path, self.replies_path = self.path / "journal", self.path / "replies.jsonl"
        self.before_last_line_path = self.path / "before-last-line.checkpoint"
        self._checkpoints = self.path / "checkpoints"
        self.models_path = self.path / "models"
        self._settings = settings.state
        self._buffer = np.empty(0, np.uint8)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._lock = filelock.FileLock(self.path / "lock", timeout=_LOCK_SECONDS, thread_local=False)
        try:
            if not read_only:
                self._check_owner(in_group)
                self._take_over()
            elif not self.path.is_dir():
                raise StateError(f"there is no state directory at {self.path}")
            self.durable = self._numbers(
                "checkpoint"
            )  # Oldest first. Replaced whole, so any thread may read it.
            self._last_number = max(self._numbers("*"), default=0)
        except OSError as error:
            self._lock.release()
            raise StateError(f"cannot use {self.path} as a state directory: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_in_use(self) -> bool:
        try:
            with Path(self._lock.lock_file).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def show_life(self) -> None:
        """Tell those who wait for an answer to a request that one will come."""
        with contextlib.suppress(OSError):
            Path(self._lock.lock_file).touch()

    @property
    def last_sign_of_life(self) -> int:
        with contextlib.suppress(OSError):
            return Path(self._lock.lock_file).stat().st_mtime_ns
        return 0

    def load(self) -> Snapshot | None:
        """Return the newest checkpoint that is whole, or None if none was ever written."""
        self.wait()
        while True:
            numbers = self.durable = self._numbers("checkpoint")
            try:
                return self._load_newest(numbers) if numbers else None
            except StateError:
                if numbers == self._numbers("checkpoint"):  # Otherwise the owner moved on under a reader.
                    raise

    def save(
        self, snapshot: Snapshot, model_version: int, *, keep_model: bool = False, purge: Purge = _NO_PURGE
    ) -> int:
        """Copy a snapshot, start writing it in the background, and return its number.

        This first waits for the save before, and raises its error. `keep_model` keeps the model for
        rollback however recent the last kept one is: ask for that at a clean stop and around a command.
        """
        if not self._lock.is_locked:
            raise StateError(f"{self.path} is not open for writing")
        self.wait()
        own, attachment = detached(snapshot)
        image = Image.of(own | {HAS_ATTACHMENT: True} if attachment else own)
        if len(self._buffer) < image.array_bytes:
            # Pages take memory only once written, and room to grow spares faulting them all in again.
            self._buffer = np.empty(image.array_bytes * 3 // 2, np.uint8)
        self._last_number += 1
        # The attachment's arrays are packed anew for each snapshot, so they need no copy.
        images = image.copied_into(self._buffer), Image.of(attachment) if attachment else None
        self._writing = self._writer.submit(
            self._write, *images, self._last_number, model_version, keep_model, purge
        )
        return self._last_number

    def replace(self, snapshot: Snapshot, model_version: int) -> None:
        """Put a changed or an earlier state in the present one's place, and drop any later kept models."""
        with explained(f"cannot drop a model in {self.models_path}"):
            for model in self.models():
                if model.model_version > model_version:
                    model.path.unlink()
        for _ in range(KEPT_CHECKPOINTS):  # So that those which stand by for a damaged one have it too.
            self.save(snapshot, model_version, keep_model=True)
        self.wait()

    def free_buffer(self) -> None:
        """Give up the memory that snapshots are copied into, until the next save."""
        self._buffer = np.empty(0, np.uint8)

    @property
    def saving(self) -> bool:
        """Whether a checkpoint is still being written. Raises the error of one that failed."""
        if self._writing is not None and self._writing.done():
            self.wait()
        return self._writing is not None

    def wait(self) -> None:
        """Return once the last save is durable, or raise its `StateError`, once."""
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    @property
    def newest_path(self) -> Path:
        return self._file(self.durable[-1])

    def models(self) -> list[KeptModel]:
        """List the models that are kept for rollback, oldest first."""
        return kept_models(self.models_path)

    def close(self) -> None:
        try:
            self.wait()
        finally:
            self._writer.shutdown()
            self._lock.release()

    def _check_owner(self, in_group: bool) -> None:
        of_group = (self.path / GROUP_FILE).exists()
        if of_group and not in_group:
            raise StateError(
                f"{self.path} belongs to a worker of a group, whose model changes only through the group's "
                "examples topic; give --group, or use another directory"
            )
        if in_group and not of_group and self._numbers("checkpoint"):
            raise StateError(
                f"{self.path} is a single worker's state. To start a group from it, "
                f"set group.initial_state={self.path} and give --state another directory"
            )

    def _take_over(self) -> None:
        self._checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise DirectoryInUse(
                f"another process is using the state directory {self.path}; stop it, or use another directory"
            ) from None
        for folder in (self.path, self._checkpoints, self.models_path):
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        sync_path(self.path)

    def _file(self, number: int) -> Path:
        return self._checkpoints / f"{number:010}.checkpoint"

    def _numbers(self, extension: str) -> tuple[int, ...]:
        paths = self._checkpoints.glob(f"{'[0-9]' * 10}.{extension}")
        return tuple(sorted(int(path.name[:10]) for path in paths))

    def _load_newest(self, numbers: tuple[int, ...]) -> Snapshot:
        damaged: dict[int, str] = {}
        for number in reversed(numbers):
            try:
                snapshot = _read_whole(self._file(number))
            except DamagedCheckpointError as error:
                damaged[number] = str(error)
                continue
            for later, problem in damaged.items():
                logger.warning("%s; using the checkpoint before it", problem)
                if self._lock.is_locked:  # Set aside, or it would count as one of those kept.
                    self._file(later).rename(self._file(later).with_suffix(".damaged"))
            self.durable = numbers[: len(numbers) - len(damaged)]
            return snapshot
        problems = "; ".join(damaged.values())
        raise StateError(f"no checkpoint can be used ({problems}); restore {self.path} from a backup")

    def _write(
        self,
        image: Image,
        attachment: Image | None,
        number: int,
        version: int,
        keep_model: bool,
        purge: Purge,
    ) -> None:
        file = self._file(number)
        if attachment:  # First, since the checkpoint counts as soon as it is there.
            attachment.write(file.with_suffix(ATTACHMENT_SUFFIX))
        image.write(file)
        with explained(f"cannot keep the checkpoints in {self.path}"):
            numbers = self._numbers("checkpoint")
            kept = 1 if purge.is_new else KEPT_CHECKPOINTS
            stale = [*map(self._file, numbers[:-kept])]
            unneeded = set(self._numbers(ATTACHMENT_SUFFIX[1:])).difference(numbers[-kept:])
            stale += (self._file(each).with_suffix(ATTACHMENT_SUFFIX) for each in unneeded)
            stale += (each.path for each in self.models() if each.model_version < purge.clean_from)
            if purge.is_new:
                stale += (*self._checkpoints.glob("*.damaged"), self.before_last_line_path)
            for path in stale:
                path.unlink(missing_ok=True)
            self.durable = numbers[-kept:]
            offer_model(self.models_path, file, version, datetime.now(UTC), self._settings, force=keep_model)


def _read_whole(file: Path) -> Snapshot:
    snapshot, attachment = read_checkpoint(file), file.with_suffix(ATTACHMENT_SUFFIX)
    if not snapshot.pop(HAS_ATTACHMENT, False):
        return snapshot
    if not attachment.exists():
        raise DamagedCheckpointError(f"{file} is not a whole checkpoint: {attachment.name} is missing")
    return snapshot | read_checkpoint(attachment)
