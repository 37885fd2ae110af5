"""What an operator can do to a model. Each command checks before it changes, and counts as one change."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.engine.candidates import Candidate
from stream_cls.engine.learner import Learner
from stream_cls.engine.removed import Removed
from stream_cls.errors import StateError
from stream_cls.quality.scorecard import Scorecard
from stream_cls.settings.reloading import superseded_by, with_model_of
from stream_cls.settings.stored import settings_from

_AMPLE_LABELS = 50  # Of one class. More of it make up for no other class.
_TOLERATED_LOSS = 0.01  # Of accuracy.
_STANDARD_ERRORS = 2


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


class Rehearse(msgspec.Struct, tag="rehearse"):
    """A further pass of `train` over the labels after this serial."""

    after: int


def note(learner: Learner, command: Command | Rehearse) -> None:
    """Keep what was done, so that a rebuild does it at the same place among the labels."""
    learner.commands = [*learner.commands, (learner.serial, msgspec.to_builtins(command))]


def execute(learner: Learner, command: Command) -> None:
    classes, heads = learner.classes, [each.head for each in learner.candidates.values()]
    match command:
        case Rename(label, name):
            classes.check_name(classes.column(label), name)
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
    if not isinstance(command, Promote):
        note(learner, command)
    learner.version, learner.changes = learner.version + 1, learner.changes + 1
    learner.classes_changed()


def _column_of(learner: Learner, label: str) -> int:
    """An operator may also name a label on probation, such as a misspelling that is to be merged."""
    learner.end_probation(label)
    return learner.classes.require(label)


def rolled_back(learner: Learner, earlier: Snapshot) -> Learner:
    """Return the earlier model in the learner's place in the stream, with its settings and its scores.

    One from before a rebuild brings back the settings that it remembers. Raise `SettingsError` if any other
    cannot work under the learner's.
    """
    if earlier["version"] < learner.removed.clean_from:
        raise StateError(f"the model of version {earlier['version']} has learned a document that is erased")
    settings = learner.settings
    if earlier.get("rebuilt", 0) != learner.rebuilt:
        settings = with_model_of(settings, settings_from(earlier["settings"]))
    restored = Learner(settings, earlier)
    own, restored.removed = restored.removed, Removed(learner.removed.snapshot())
    restored.removed.serials, restored.removed.fingerprints = own.serials, own.fingerprints
    restored.superseded = superseded_by(settings, learner.settings, learner.superseded)
    restored.changes = learner.changes + 1
    restored.skip(restored.serial, learner.serial)
    restored.standing.take_over(learner.standing, restored.serial, restored.removed.serials)
    restored.abandoned = [*restored.abandoned[-100:], [restored.version, learner.version]]
    restored.serial, restored.version = learner.serial, learner.version + 1
    restored.class_drifts, restored.notices = learner.class_drifts, learner.notices
    restored.scorecard = Scorecard(restored.settings, learner.scorecard.snapshot())
    return restored


class Comparison(NamedTuple):
    scores: str  # Both models', as a sentence.
    objection: str | None


def compare(learner: Learner, name: str) -> Comparison:
    """Score a model and the serving one on the recent labels that both have seen.

    There is never an objection to the main model, since it is the way back from a shadow.
    """
    proposed, serving = candidate_named(learner, name), learner.served_by
    entries = learner.scorecard.recent.entries()
    hits = entries.hits[entries.serials > max(proposed.began, serving.began)]
    new, old = (hits >> each.bit & 1 for each in (proposed, serving))
    if len(hits):
        scores = (
            f"Accuracy over the last {len(hits):,} labels: {name} {new.mean():.1%}, "
            f"{learner.serving} {old.mean():.1%}."
        )
    else:
        scores = f"No label has scored both {name} and {learner.serving}."
    if name == learner.settings.model.kind:
        return Comparison(scores, None)
    if (known := _experience(serving)) > 0 and _experience(proposed) <= known / 2:
        return Comparison(scores, f"{name} has learned too little")
    # McNemar's test: only the labels on which the two differ tell them apart.
    loss, standard_error = int((old - new).sum()), math.sqrt(np.count_nonzero(old != new))
    if loss - _STANDARD_ERRORS * standard_error > _TOLERATED_LOSS * len(hits):
        return Comparison(scores, f"{name} scores clearly worse")
    return Comparison(scores, None)


def candidate_named(learner: Learner, name: str) -> Candidate:
    if name not in learner.candidates:
        raise StateError(f"there is no model {name!r}; the models are {', '.join(learner.candidates)}")
    return learner.candidates[name]


def _experience(candidate: Candidate) -> float:
    """Count labels class by class, since a shadow can score well on a stretch that lacks most classes."""
    return float(np.minimum(candidate.model.columns.labels, _AMPLE_LABELS).sum())
