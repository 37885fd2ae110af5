"""When a worker saves, and what it may forget afterwards."""

import contextlib
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stream_cls.batch import Snapshot
from stream_cls.engine.removed import Removed
from stream_cls.examples_log.work import WAIT, Work
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import Purge, StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.state.examples import ExampleFiles
from stream_cls.worker.status import Status

if TYPE_CHECKING:
    from stream_cls.state.replies import ReplyFile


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
        self.examples: ExampleFiles | None = None
        self._replies: ReplyFile | None = None
        self.is_hurried = self._keep_model = False
        self._begun = self._settled = self._purges = 0

    def load(self) -> Checkpoint | None:
        stored = self.directory.load() if self.directory else None
        checkpoint = Checkpoint.of(stored) if stored else None
        self._durable, self._purges = Needs.of(checkpoint), _removed(checkpoint).purges
        return checkpoint

    def open_examples(self, settings: Settings, stored: Checkpoint | None) -> None:
        """Open a single worker's examples log, cut back to the checkpoint."""
        if self.directory:
            if self._syncing:
                self._syncing.result()
            serial, blocks = (stored.learner["serial"], stored.blocks) if stored else (0, 0)
            self.examples = ExampleFiles(self.directory.examples_path, settings, blocks, serial)
            self._resources.callback(self.examples.close)

    @property
    def has_replies(self) -> bool:
        return bool(self._replies or (self.directory and self.directory.replies_path.exists()))

    @property
    def replies(self) -> "ReplyFile":
        """A single worker's store of the teacher's replies, which is made when it is first needed."""
        from stream_cls.state.replies import ReplyFile

        self._replies = self._replies or ReplyFile(self.directory.replies_path if self.directory else None)
        return self._replies

    def saved(self, *, keep_model: bool = False) -> Work[None]:
        """Make a checkpoint due now, and wait until it is durable."""
        self.is_hurried, self._keep_model, wanted = True, keep_model, self._begun + 1
        while self._settled < wanted:
            yield WAIT

    def note_change(self) -> None:
        self._changed = True

    def due(self) -> bool:
        """Whether to save now. The documents are first synced in the background, to keep the pause short."""
        is_time = self.is_hurried or time.monotonic() >= self._saved_at + self._interval
        if not self.directory or self._writing or not is_time:
            return False
        if not (self._changed or self.is_hurried):  # The last checkpoint is as good as a new one.
            self._saved_at = self._status.checkpointed_at = time.monotonic()
            return False
        self._syncing = self._syncing or self._background.submit(self._sync)
        return self._syncing.done()

    def save(self, checkpoint: Checkpoint) -> None:
        """Make the documents durable, then start writing the checkpoint that refers to them."""
        assert self.directory and not self._writing
        syncing, self._syncing = self._syncing, None
        if syncing:
            syncing.result()
        self._sync()
        removed, keep_model = _removed(checkpoint), checkpoint.clean or self._keep_model
        purge, self._purges = Purge(removed.purges != self._purges, removed.clean_from), removed.purges
        self.directory.save(
            checkpoint.snapshot(), checkpoint.model_version, keep_model=keep_model, purge=purge
        )
        self.is_hurried, self._keep_model, self._begun = False, False, self._begun + 1
        self._writing, self._saved_at, self._changed = Needs.of(checkpoint), time.monotonic(), False

    def settle(self, *, wait: bool) -> Needs | None:
        """If a save has now become durable, return the needs of the one before, which is its fallback."""
        if not self.directory or not self._writing or (self.directory.saving and not wait):
            return None
        self.directory.wait()
        fallback, self._durable, self._writing = self._durable, self._writing, None
        self._status.checkpointed_at, self._settled = self._saved_at, self._begun
        return fallback

    def close(self) -> None:
        self._resources.close()

    def _sync(self) -> None:
        self.documents.sync()
        if self.examples:
            self.examples.sync()


def _removed(checkpoint: Checkpoint | None) -> Removed:
    return Removed(checkpoint.learner.get("removed") if checkpoint else None)
