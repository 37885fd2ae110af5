"""What an operator can do to a model. Each command checks before it changes, and counts as one change."""

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.engine.learner import Learner
from stream_cls.engine.promotion import candidate_named
from stream_cls.errors import StateError
from stream_cls.quality.scorecard import Scorecard


class Rename(msgspec.Struct, tag="rename"):
    label: str
    name: str


class Merge(msgspec.Struct, tag="merge"):
    label: str
    into: str


class Drop(msgspec.Struct, tag="drop"):
    label: str


class Promote(msgspec.Struct, tag="promote"):
    model: str


Command = Rename | Merge | Drop | Promote


def execute(learner: Learner, command: Command) -> None:
    classes, heads = learner.classes, [each.head for each in learner.candidates.values()]
    match command:
        case Rename(label, name):
            column = _column_of(learner, label)
            classes.rename(column, name, min([learner.serial + 1, *learner.probation.serials(name)]))
            learner.end_probation(name)
        case Merge(label, into):
            heir, column = classes.require(into), _column_of(learner, label)
            if column == heir:
                raise StateError(f"{label!r} and {into!r} are already one class")
            for head in heads:
                head.merge_class(column, heir)
            learner.scorecard.replace_class(int(classes.ids[column]), int(classes.ids[heir]))
            classes.remove(column, heir)
        case Drop(label):
            column = _column_of(learner, label)
            for head in heads:
                head.drop_class(column)
            classes.remove(column)
        case Promote(name):
            candidate_named(learner, name)
            learner.serving = name
    learner.version += 1
    learner.classes_changed()


def _column_of(learner: Learner, label: str) -> int:
    """An operator may also name a label on probation, such as a misspelling that is to be merged."""
    learner.end_probation(label)
    return learner.classes.require(label)


def rolled_back(learner: Learner, earlier: Snapshot) -> Learner:
    """Return the earlier model in the learner's place in the stream, with its settings and its scores.

    Raise `SettingsError` if the earlier model cannot work under them.
    """
    restored = Learner(learner.settings, earlier)
    restored.skip(restored.serial, learner.serial)
    restored.standing.take_over(learner.standing, restored.serial)
    restored.abandoned = [*restored.abandoned[-100:], [restored.version, learner.version]]
    restored.serial, restored.version = learner.serial, learner.version + 1
    restored.class_drifts, restored.notices = learner.class_drifts, learner.notices
    restored.scorecard = Scorecard(restored.settings, learner.scorecard.snapshot())
    return restored
