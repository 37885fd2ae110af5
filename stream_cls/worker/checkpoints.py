"""When a worker saves, and what it may forget afterwards."""

import contextlib
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from stream_cls.batch import Snapshot
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.worker.status import Status


class Needs(NamedTuple):
    """How far back a restart from some checkpoint reaches."""

    join: Snapshot | None  # For the remembered documents.
    commit_number: int  # For the journal.

    @staticmethod
    def of(checkpoint: Checkpoint | None) -> "Needs":
        if checkpoint is None:
            return Needs(None, 0)
        oldest = checkpoint.undo or checkpoint
        return Needs(oldest.join, checkpoint.commit.number if checkpoint.commit else 0)


class Checkpoints:
    """Without a folder nothing is ever due, and documents go to a scratch folder that lasts for the run."""

    def __init__(
        self, folder: Path | None, settings: Settings, status: Status, *, in_group: bool = False
    ) -> None:
        self._resources = contextlib.ExitStack()
        enter = self._resources.enter_context
        self.directory = enter(StateDirectory(folder, settings, in_group=in_group)) if folder else None
        if self.directory:
            documents = self.directory.documents_path
        else:
            documents = Path(enter(tempfile.TemporaryDirectory(prefix="stream-cls-")))
        self.documents = enter(contextlib.closing(DocumentFiles(documents)))
        self._background = enter(ThreadPoolExecutor(1, "documents"))
        self._syncing: Future[None] | None = None
        self._interval, self._status = settings.state.checkpoint_seconds, status
        self._saved_at, self._changed = 0.0, False
        self._durable = Needs(None, 0)
        self._writing: Needs | None = None

    def load(self) -> Checkpoint | None:
        stored = self.directory.load() if self.directory else None
        checkpoint = Checkpoint.of(stored) if stored else None
        self._durable = Needs.of(checkpoint)
        return checkpoint

    def note_change(self) -> None:
        self._changed = True

    def due(self) -> bool:
        """Whether to save now. The documents are first synced in the background, to keep the pause short."""
        if not self.directory or self._writing or time.monotonic() < self._saved_at + self._interval:
            return False
        if not self._changed:  # The last checkpoint is as good as a new one.
            self._saved_at = self._status.checkpointed_at = time.monotonic()
            return False
        self._syncing = self._syncing or self._background.submit(self.documents.sync)
        return self._syncing.done()

    def save(self, checkpoint: Checkpoint) -> None:
        """Make the documents durable, then start writing the checkpoint that refers to them."""
        assert self.directory and not self._writing
        syncing, self._syncing = self._syncing, None
        if syncing:
            syncing.result()
        self.documents.sync()
        self.directory.save(checkpoint.snapshot(), checkpoint.model_version, keep_model=checkpoint.clean)
        self._writing, self._saved_at, self._changed = Needs.of(checkpoint), time.monotonic(), False

    def settle(self, *, wait: bool) -> Needs | None:
        """If a save has now become durable, return the needs of the one before, which is its fallback."""
        if not self.directory or not self._writing or (self.directory.saving and not wait):
            return None
        self.directory.wait()
        fallback, self._durable, self._writing = self._durable, self._writing, None
        self._status.checkpointed_at = self._saved_at
        return fallback

    def close(self) -> None:
        self._resources.close()
