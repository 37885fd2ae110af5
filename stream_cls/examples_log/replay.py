"""Makes a learner again from the log, to take the present one's place.

The log has the labels. The present learner knows the rest: which labels came while it was frozen or were
rolled back, which were removed, and where class commands fell among them.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import LEARN, Flags, Snapshot
from stream_cls.distinct import distinct
from stream_cls.engine import Learner
from stream_cls.engine.commands import Command, Merge, Rehearse, Rename, execute
from stream_cls.engine.notices import Notices
from stream_cls.engine.removed import Removed, fingerprints
from stream_cls.errors import SettingsError, StateError
from stream_cls.examples_log.blocks import Block, ExampleLog, Examples
from stream_cls.examples_log.standing import took_effect
from stream_cls.examples_log.work import Work
from stream_cls.quality.scorecard import Scorecard
from stream_cls.settings import Settings, changed
from stream_cls.settings.reloading import differences, superseded_by
from stream_cls.settings.section import Scope

_AT_ONCE, _ENCODED_AT_ONCE = 2048, 8  # Labels, which take some tens of milliseconds.

Choose = Callable[[Examples], Flags]


class Selection(NamedTuple):
    """The labels to undo. Times are in milliseconds since 1970."""

    labellers: frozenset[str] = frozenset()  # Any, if it is empty.
    since: int | None = None
    until: int | None = None  # The first moment that is left out.

    def matches(self, examples: Examples) -> Flags:
        times, chosen = examples.facts["times"], np.ones(examples.size, np.bool_)
        if self.labellers:
            names, codes = distinct(examples.labellers)
            chosen = np.array([name in self.labellers for name in names], np.bool_)[codes]
        if self.since is not None:
            chosen &= times >= self.since
        return chosen if self.until is None else chosen & (times < self.until)


def remade(
    present: Learner, log: ExampleLog, settings: Settings, removing: Choose | None = None
) -> Work[Learner]:
    """Learn all that the log has, under these settings and without the labels that `removing` chooses."""
    if settings.model.multi_label != present.settings.model.multi_label:
        raise SettingsError(
            "model.multi_label cannot change, since labels and remembered documents are stored in its form; "
            "export the labels, and train a new state on them"
        )
    # A limit that was lowered since must not refuse a class that the model has.
    roomy = changed(settings, {"model.max_classes": max(settings.model.max_classes, present.most_classes)})
    learner, erased = (
        Learner(roomy, like=list(present.candidates.values())),
        Removed(present.removed.snapshot()),
    )
    learner.serial, gone = log.start, present.removed.serials.members
    learner.removed.serials.add(gone[gone > log.start])  # With those that were erased from the log.
    learner.skip(0, log.start)
    if present.serving in learner.candidates:
        learner.serving = present.serving
    commands, undone = _Commands(learner, log), []
    for *_, examples in log.read():
        serials = examples.serials
        removed = present.removed.serials.has(serials) | erased.has_erased(examples.ids)
        if removing and (chosen := removing(examples)).any():
            own = examples.take(chosen & ~erased.has_erased(examples.ids))
            undone.append(fingerprints(own.ids, own.documents, own.labels, own.labellers))
            removed |= chosen
        learner.removed.serials.add(serials[removed])
        done = 0
        while commands.done < len(present.commands) and examples.size:
            serial, command = present.commands[commands.done]
            if (cut := int(serials.searchsorted(serial, "right"))) == examples.size:
                break
            yield from teach(learner, present, examples.take(slice(done, cut)))
            yield from commands.repeat(command, serial)
            done = cut
        yield from teach(learner, present, examples.take(slice(done, None)))
    for serial, command in present.commands[commands.done :]:
        yield from commands.repeat(command, serial)
    commands.repeat_early_ones()
    serials_removed, learner.removed = learner.removed.serials, Removed(present.removed.snapshot())
    learner.removed.serials = serials_removed
    if undone:
        learner.removed.fingerprints.add(np.concatenate(undone))
    learner.commands = present.commands
    succeed(learner, present)
    is_other = differences(present.settings, settings, Scope.FIXED, Scope.REMEMBERED)
    learner.rebuilt = learner.version if is_other else present.rebuilt
    learner.superseded = superseded_by(settings, present.settings, present.superseded)
    return learner if roomy == settings else Learner(settings, learner.snapshot())


def teach(learner: Learner, present: Learner, examples: Examples) -> Work[None]:
    """A label that the present model did not accept is given as to a frozen one."""
    learning = present.standing.accepted.remaining(examples.serials) > 0
    most = _ENCODED_AT_ONCE if learner.settings.encodes else _AT_ONCE
    starts = np.union1d(np.arange(0, examples.size, most), np.flatnonzero(np.diff(learning)) + 1).tolist()
    for start, end in zip(starts, [*starts[1:], examples.size], strict=False):
        learner.frozen = not learning[start]
        learner.apply(examples.take(slice(start, end)).operations(learner.settings.event_fields))
        learner.frozen = learner.settings.model.frozen
        yield None
    yield None


def catch_up(learner: Learner, present: Learner, blocks: Iterable[Block]) -> Work[None]:
    """Teach a learner what has come since it was made, and have it succeed the present one as that is now."""
    for *_, examples in blocks:
        learner.removed.note_returns(examples.operations(()), examples.ids, examples.labellers)
        yield from teach(learner, present, examples)
    learner.removed.erase(present.removed.pending.members)  # The stream may have erased more meanwhile.
    succeed(learner, present)


def succeed(learner: Learner, present: Learner) -> None:
    """Put a learner at the present one's place in the stream, with the counts that no label can give back."""
    learner.serial, learner.version, learner.changes = (
        present.serial,
        present.version + 1,
        present.changes + 1,
    )
    learner.abandoned, learner.class_drifts = present.abandoned, present.class_drifts
    learner.notices = Notices(present.notices.snapshot())
    own = learner.scorecard.snapshot()
    learner.scorecard = Scorecard(
        learner.settings, present.scorecard.snapshot() | {name: own[name] for name in ("recent", "audited")}
    )


class _Commands:
    """Repeats a learner's commands on one that may lack some of its classes."""

    def __init__(self, learner: Learner, log: ExampleLog) -> None:
        self.done = 0
        self._learner, self._log = learner, log
        self._early: list[Rename | Merge] = []  # Those that came before their class did.

    def repeat(self, stored: Snapshot, serial: int) -> Work[None]:
        self.done += 1
        self._learner.serial = max(self._learner.serial, serial)
        command = msgspec.convert(stored, Command | Rehearse)
        if isinstance(command, Rehearse):
            yield from self._rehearse(command, serial)
        elif not self._execute(command) and isinstance(command, Rename | Merge):
            self._early.append(command)

    def repeat_early_ones(self) -> None:
        for command in self._early:
            self._execute(command)

    def _execute(self, command: Command) -> bool:
        """Without some labels, a merge may have become a rename, or the other way round."""
        forms = [command]
        if isinstance(command, Rename | Merge):
            label, name = msgspec.structs.astuple(command)
            forms += [Merge(label, name), Rename(label, name)]
        for form in forms:
            with contextlib.suppress(StateError):
                execute(self._learner, form)
                return True
        return False

    def _rehearse(self, command: Rehearse, through: int) -> Work[None]:
        """The order is shuffled within each block, since the log may not fit in memory."""
        learner, random = self._learner, np.random.default_rng(through + self.done)
        for after, _, examples in self._log.read():
            if after >= through:
                break
            serials = examples.serials
            chosen = (serials > command.after) & (serials <= through) & took_effect(learner, serials)
            rows = random.permutation(np.flatnonzero(chosen & (examples.facts["actions"] & LEARN > 0)))
            if len(rows):
                operations = examples.take(rows).operations(learner.settings.event_fields)
                learner.frozen = False
                learner.rehearse(dataclasses.replace(operations, serials=through + 1 + np.arange(len(rows))))
                learner.frozen = learner.settings.model.frozen
            yield None
