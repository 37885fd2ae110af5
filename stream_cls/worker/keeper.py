"""Changes the state of a worker that is alone: at an operator's request, for an erasure, for a new shadow.

A running worker does this between its batches. For a stopped one, `worker/site.py` does the same.
"""

import contextlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from stream_cls.batch import Events, Strings
from stream_cls.engine import Engine, Learner, Outcome
from stream_cls.engine.admission import erasure_events
from stream_cls.engine.commands import rolled_back
from stream_cls.engine.removed import IntSet
from stream_cls.errors import SettingsError, StateError
from stream_cls.examples_log.blocks import Examples
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.examples_log.erasure import is_purged, purged, say_erased
from stream_cls.examples_log.replay import catch_up
from stream_cls.examples_log.shadows import late_shadow, taught_shadow
from stream_cls.examples_log.standing import missing_labels
from stream_cls.examples_log.work import Work
from stream_cls.join.erasure import KEY, NO_RECORDS
from stream_cls.settings.stored import OF_MODEL, settings_from, with_values
from stream_cls.spans import hashes
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.checkpoint_file import read_checkpoint
from stream_cls.state.requests import (
    Change,
    Erase,
    Replace,
    Reply,
    RequestFolder,
    RollBack,
    Save,
    delete_abandoned,
    next_request,
)
from stream_cls.wall_clock import now_ms
from stream_cls.worker.checkpoints import Checkpoints
from stream_cls.worker.dead_letters import erase_letters
from stream_cls.worker.upkeep import Deadline, Overtaken, Upkeep, while_unchanged

log = logging.getLogger(__name__)
T = TypeVar("T")


class Keeper:
    """It changes the engine only while it holds the lock, and calls `on_learner` after installing one."""

    def __init__(
        self,
        engine: Engine,
        checkpoints: Checkpoints,
        stored: Checkpoint | None,
        lock: AbstractContextManager[object],
        on_learner: Callable[[], None] = lambda: None,
    ) -> None:
        self._engine, self._checkpoints, self._lock, self._on_learner = engine, checkpoints, lock, on_learner
        self._examples, self._directory = checkpoints.examples, checkpoints.directory
        self.last_request = stored.request if stored else ""
        self._deadline, self._input_has_ended = Deadline(), False
        self._upkeep, self._teaching = Upkeep(self._find_work), Upkeep(self._find_shadow)

    @property
    def is_eager(self) -> bool:
        return (self._upkeep if self._upkeep.is_busy else self._teaching).is_eager

    def log(self, events: Events, outcome: Outcome) -> None:
        if self._examples and not self._examples.is_kept:
            self._examples.pass_over(self._engine.learner.serial)
        elif self._examples:
            fields = self._engine.settings.event_fields
            self._examples.append(Examples.learned_in(events, outcome, fields, now_ms()))

    def attend(self, batch_seconds: float) -> None:
        self._upkeep.run(batch_seconds)
        if self._directory and self._upkeep.is_busy:
            self._directory.show_life()
        if not self._upkeep.is_busy:
            self._teaching.run(batch_seconds)

    def has_last_work(self) -> bool:
        """Call this once the input has ended. Erasures then wait no longer."""
        self._input_has_ended = True
        return self._upkeep.look()

    def teach_shadows(self) -> None:
        if self._examples:
            self._examples.trim()
        while self._teaching.look():
            self._teaching.run(0)

    def annotate(self, checkpoint: Checkpoint) -> None:
        checkpoint.request = self.last_request
        checkpoint.blocks = self._examples.flush() if self._examples else 0
        learner = self._engine.learner
        for position in checkpoint.positions.values() if learner.removed.erased else ():
            # A file's unfinished last line keeps its labels with their text, until they are taken back.
            if isinstance(position, dict) and (line := position.get("provisional")):
                line["labels"] = [
                    each
                    for each in line.get("labels", ())
                    if each["serial"] not in learner.removed.serials
                    and not learner.standing.was_replaced(each["serial"])
                ]

    def install(self, learner: Learner) -> None:
        with self._lock:
            self._engine.install(learner)
            self._on_learner()
        self._checkpoints.note_change()

    def close(self) -> None:
        self._upkeep.drop()
        self._teaching.drop()

    def carry_out(self, folder: RequestFolder) -> Work[None]:
        """The answer comes once the change is durable. A crash before that leaves the request open."""
        reply = Reply()
        try:
            if folder.id != self.last_request:
                yield from self._change(folder, reply)
        except (SettingsError, StateError) as error:
            reply.error = str(error)
        reply.version = reply.version or self._engine.learner.version
        folder.answer(reply)

    def _change(self, folder: RequestFolder, reply: Reply) -> Work[None]:
        assert self._directory and self._examples
        request, engine = folder.request(), self._engine
        match request:
            case Save(keep_model):
                yield from self._checkpoints.saved(keep_model=keep_model)
                return
            case Erase(ids):
                yield from self._erase(ids)
                reply.missing = missing_labels(engine.learner, self._examples)
                return
            case Change(command):
                with self._lock:
                    engine.execute(command)
            case RollBack(file):
                if not (kept := [each for each in self._directory.models() if each.path.name == file]):
                    raise Overtaken
                self.install(rolled_back(engine.learner, kept[0].learner()))
            case Replace(blocks):
                yield from self._replace(folder, blocks)
        self.last_request, reply.version = folder.id, engine.learner.version
        log.info("an operator's %s gave version %d", request.__struct_config__.tag, reply.version)
        yield from self._saved_twice()

    def _replace(self, folder: RequestFolder, blocks: int) -> Work[None]:
        assert self._examples and self._directory
        self._directory.free_buffer()  # The file's copy of the model takes its place for a moment.
        present, stored = self._engine.learner, read_checkpoint(folder.model_path)
        if stored["changes"] != present.changes + 1 or self._examples.start > stored["serial"]:
            raise Overtaken
        yield None
        learner = Learner(with_values(present.settings, settings_from(stored["settings"]), *OF_MODEL), stored)
        del stored
        yield from self._unless_overtaken(catch_up(learner, present, self._examples.read(blocks)))
        self.install(learner)

    def _erase(self, ids: list[str]) -> Work[None]:
        keys = hashes(*Strings.of(ids))
        for events in erasure_events(ids, self._engine.settings):
            with self._lock:
                outcome = self._engine.process(events)
            self.log(events, outcome)
            yield None
        while (removed := self._engine.learner.removed).purging or removed.pending.has(keys).any():
            with contextlib.suppress(Overtaken):
                yield from self._purge()

    def _find_work(self) -> Work[None] | None:
        removed = self._engine.learner.removed
        seconds = 0 if self._input_has_ended else self._engine.settings.examples.erase_within_seconds
        if removed.purging or self._deadline.is_due(bool(removed.pending), seconds):
            return self._purge()
        if self._directory and (folder := next_request(self._directory.requests_path)):
            return self.carry_out(folder)
        if self._examples and not self._teaching.is_busy:
            self._examples.trim()
        return None

    def _find_shadow(self) -> Work[None] | None:
        name = late_shadow(self._engine.learner, self._examples) if self._examples else None
        return self._teach(name) if name else None

    def _teach(self, name: str) -> Work[None]:
        assert self._examples
        learner = self._engine.learner
        log.info("teaching the shadow %s from the examples log", name)
        yield from self._examples.drop_damaged()
        shadow = yield from self._unless_overtaken(taught_shadow(learner, self._examples, name))
        with self._lock:
            learner.candidates[name] = shadow
            learner.classes_changed()
            self._on_learner()
        self._checkpoints.note_change()

    def _purge(self) -> Work[None]:
        """Each step can be done again, and `purging` is cleared last, so a restart takes it up."""
        engine, examples, documents = self._engine, self._examples, self._checkpoints.documents
        self._teaching.drop()
        engine.learner.removed.begin_purge()
        self._deadline.is_due(False, 0)
        purging, found, position, missing = engine.learner.removed.purging, [NO_RECORDS], 0, 0
        while (position := max(position, engine.join.extent[0])) < engine.join.extent[1]:
            described, position = engine.join.records_from(position)
            found.append(described[purging.has(described[:, KEY])])
            yield None
        if examples:
            yield from examples.drop_damaged()
            missing = missing_labels(engine.learner, examples)
            self.install((yield from self._unless_overtaken(purged(engine.learner, examples))))
        with self._lock:
            engine.join.forget(np.concatenate(found))
        tail, removed = engine.join.extent[0], engine.learner.removed
        if self._directory:
            yield from self._checkpoints.saved()  # Which deletes the earlier checkpoints.
        engine.join.void()
        documents.wipe_before(tail)
        if self._checkpoints.has_replies:
            self._checkpoints.replies.forget(purging)
        if self._directory and examples:
            yield from examples.remove(lambda each: is_purged(removed, each))
            yield from erase_letters(
                self._directory.dead_letters_path, ErasedLetters(engine.settings, purging)
            )
            delete_abandoned(self._directory.requests_path)
        engine.learner.removed.purging = IntSet()
        if self._directory:
            yield from self._saved_twice()
        say_erased(len(purging), missing)

    def _unless_overtaken(self, work: Work[T]) -> Work[T]:
        return while_unchanged(work, lambda: (self._engine.learner, self._engine.learner.changes))

    def _saved_twice(self) -> Work[None]:
        """So that the checkpoint which stands by for a damaged one has the change too."""
        yield from self._checkpoints.saved()
        yield from self._checkpoints.saved()
