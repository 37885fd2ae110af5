"""Where an operator's command reads a model and its examples, and has a change made."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from stream_cls.engine import Engine, Learner
from stream_cls.engine.commands import Command
from stream_cls.errors import StateError
from stream_cls.examples_log.blocks import ExampleLog
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import describe
from stream_cls.state.checkpoint_file import write_checkpoint
from stream_cls.state.directory import DirectoryInUse, StateDirectory
from stream_cls.state.examples import ExampleFiles
from stream_cls.state.kept_models import KeptModel
from stream_cls.state.models import kept_models, read_state
from stream_cls.state.requests import (
    Change,
    Erase,
    Replace,
    Reply,
    Request,
    RequestFolder,
    RollBack,
    Save,
    new_request,
)
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.keeper import Keeper
from stream_cls.worker.status import Status

PATIENCE_SECONDS = 60.0  # With a worker that was killed, or that shows no sign of life.
_POLL_SECONDS = 0.02


class Site(Protocol):
    """`learner` and `log` are as of when it was opened. A change returns the version that it gave."""

    @property
    def learner(self) -> Learner: ...

    @property
    def log(self) -> ExampleLog: ...

    def execute(self, command: Command) -> int: ...

    def roll_back(self, kept: KeptModel) -> int: ...

    def replace(self, successor: Learner) -> int:
        """Have it catch up with the stream and serve, unless another change has come first."""

    def erase(self, ids: Sequence[str]) -> int:
        """Return once they are gone, with the number of labels that the log lacked."""

    def close(self) -> None: ...


class LocalSite:
    """A single worker's state directory. If no worker holds it, this process does the worker's part."""

    def __init__(self, folder: Path, *, changing: bool = False) -> None:
        """Before `changing` it, a worker that is running keeps its model for a rollback."""
        self._folder, self._worker_seen_at = folder, -math.inf
        with StateDirectory(folder, Settings(), read_only=True) as directory:
            self._directory = directory
        if directory.is_in_use:
            self._ask(Save(keep_model=changing))
        checkpoint = read_state(folder)
        if changing and not (checkpoint.clean or directory.is_in_use or self._worker_seen_at > -math.inf):
            raise self._not_clean()
        settings, self._blocks = checkpoint.all_settings(), checkpoint.blocks
        self.learner = Learner(settings, checkpoint.learner)
        self.log = ExampleFiles(
            directory.examples_path, settings, self._blocks, self.learner.serial, read_only=True
        )

    def execute(self, command: Command) -> int:
        return self._ask(Change(command)).version

    def roll_back(self, kept: KeptModel) -> int:
        return self._ask(RollBack(kept.path.name)).version

    def replace(self, successor: Learner) -> int:
        return self._ask(Replace(self._blocks), successor).version

    def erase(self, ids: Sequence[str]) -> int:
        return self._ask(Erase(list(ids))).missing

    def close(self) -> None:
        self.log.close()

    def _ask(self, request: Request, model: Learner | None = None) -> Reply:
        with new_request(self._directory.requests_path) as folder:
            if model:
                write_checkpoint(folder.model_path, model.snapshot())
            folder.send(request)
            sign, silent_since = self._directory.last_sign_of_life, time.monotonic()
            while not (reply := folder.reply()):
                if self._directory.is_in_use:
                    self._worker_seen_at = time.monotonic()
                elif isinstance(request, Save):
                    return Reply()
                else:
                    with contextlib.suppress(DirectoryInUse):
                        self._stand_in(folder)
                    silent_since = time.monotonic()
                if sign != (sign := self._directory.last_sign_of_life):
                    silent_since = time.monotonic()
                if time.monotonic() > silent_since + PATIENCE_SECONDS:
                    raise StateError(
                        f"another process is using {self._folder}, and takes no request: it is starting, "
                        "waiting out an outage, or no worker. It will finish only a change that it has begun"
                    )
                time.sleep(_POLL_SECONDS)
        if reply.error:
            raise StateError(reply.error)
        return reply

    def _not_clean(self) -> StateError:
        return StateError(
            f"the worker of {self._folder} did not stop cleanly, and has events to replay; "
            "start it again, and repeat this command"
        )

    def _stand_in(self, folder: RequestFolder) -> None:
        """Carry out the request if the worker has stopped cleanly. One that was killed may soon be back."""
        if not read_state(self._folder).clean:
            while time.monotonic() < self._worker_seen_at + PATIENCE_SECONDS:
                if self._directory.is_in_use:
                    return
                time.sleep(10 * _POLL_SECONDS)
            raise self._not_clean()
        # The worker's own limit on kept models is not known here, so none is dropped.
        settings = changed(Settings(), {"state.keep_models": len(kept_models(self._folder)) + 1})
        with contextlib.closing(Checkpoints(self._folder, settings, Status())) as checkpoints:
            if not (stored := checkpoints.load()) or not stored.clean or not folder.is_open:
                return
            engine = Engine(stored.all_settings(), checkpoints.documents, stored.engine)
            checkpoints.open_examples(engine.settings, stored)
            stored.learner = {}
            keeper = Keeper(engine, checkpoints, stored, contextlib.nullcontext())
            for _ in keeper.carry_out(folder):
                if checkpoints.is_hurried:
                    checkpoint = dataclasses.replace(stored, **engine.snapshot(), undo=None)
                    checkpoint.settings = stored.settings | describe(engine.settings)
                    keeper.annotate(checkpoint)
                    checkpoints.save(checkpoint)
                    checkpoints.settle(wait=True)
