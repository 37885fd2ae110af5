"""Which label stands in the model for a document, where that is not the one that the join remembers.

The join never hears what became of a label: in a group it has moved on before the label is learned. So the
learner keeps the exceptions, each under the key by which the join will name the label again, and `reconcile`
brings the join's operations into line with them.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import (
    IF_STANDING,
    LABEL_ACTIONS,
    LEARN,
    PREDICT,
    REPEAT,
    UNLEARN,
    Bytes,
    Operations,
    Snapshot,
)
from stream_cls.engine.classes import Classes
from stream_cls.engine.probation import Probation
from stream_cls.engine.removed import IntSet
from stream_cls.engine.targets import Targets
from stream_cls.labels import class_id, spelling_id
from stream_cls.models.label_decay import LabelDecay

MOST_SERIALS, MOST_LABELS = 1 << 20, 1 << 16


class Label(NamedTuple):
    """A document's label, as it was learned."""

    names: list[str]
    weight: float
    serial: int


class Correction(NamedTuple):
    """A correction, a retraction or a label after one, as the join gave it, whatever the learner then did."""

    key: int
    old_key: int
    old: Label
    was_retracted: bool


class StandingLabels:
    def __init__(
        self, classes: Classes, probation: Probation, accepted: LabelDecay, stored: Snapshot | None = None
    ) -> None:
        self.classes, self._probation = classes, probation
        self.accepted = accepted  # Unlike a model's own record of its labels, it does not fade.
        # Labels that were discarded, sent again, and learned under a later serial.
        self._serials: dict[int, int] = dict(stored["serials"].tolist()) if stored else {}
        # Labels that were not learned, each with the one that it left standing, if any.
        self._labels: dict[int, Label | None] = {
            key: label and Label(*label) for key, label in (stored["labels"] if stored else ())
        }
        # The recent ones by serial, for a rollback.
        self._corrections: dict[int, Correction] = {
            serial: Correction(key, old_key, Label(*old), was_retracted)
            for serial, key, old_key, was_retracted, *old in (stored["corrections"] if stored else ())
        }
        # The serials of the labels that recent ones took out of this model, in order.
        self._replaced: dict[int, None] = dict.fromkeys(stored["replaced"].tolist() if stored else ())

    def get(self, key: int, remembered: Label, *, gone: bool) -> Label | None:
        """Return what stands for the label that the join remembers. A retracted or removed one is `gone`."""
        if key in self._serials:
            return remembered._replace(serial=self._serials[key])
        return self._labels.get(key, None if gone else remembered)

    def was_replaced(self, serial: int) -> bool:
        return serial in self._replaced

    def holds(self, label: Label) -> bool:
        """Whether a label was accepted, and not discarded since. One that a model set aside still counts."""
        names, _, serial = label
        held = self._probation.held.get(serial)
        waiting = set(map(class_id, held.waiting)) if held else ()
        if not all(self.classes.covers(name, serial) or class_id(name) in waiting for name in names):
            return False
        return bool(self.accepted.remaining(np.array(serial)))

    def learned_again(self, key: int, serial: int) -> None:
        self.forget(key)
        self._serials[key] = serial
        _trim(self._serials, MOST_SERIALS)

    def not_learned(self, key: int, standing: Label | None) -> None:
        self.forget(key)
        self._labels[key] = standing
        _trim(self._labels, MOST_LABELS)

    def forget(self, key: int) -> None:
        self._serials.pop(key, None)
        self._labels.pop(key, None)

    def note_correction(self, serial: int, correction: Correction) -> None:
        self._corrections[serial] = correction
        _trim(self._corrections, MOST_LABELS)

    def note_replaced(self, serial: int) -> None:
        self._replaced[serial] = None
        _trim(self._replaced, MOST_LABELS)

    def take_over(self, later: "StandingLabels", last: int, removed: IntSet) -> None:
        """After a rollback to the serial `last`, follow the later corrections as a frozen model would."""
        for serial, correction in later._corrections.items():
            if serial > last:
                key, old_key, old, was_retracted = correction
                standing = self.get(old_key, old, gone=was_retracted or old.serial in removed)
                self.note_correction(serial, correction)
                self.forget(old_key)
                if standing and standing.serial <= last:
                    self.not_learned(key, standing)

    def snapshot(self) -> Snapshot:
        return {
            "serials": np.fromiter(self._serials.items(), np.dtype((np.int64, 2)), len(self._serials)),
            "labels": [[key, label and list(label)] for key, label in self._labels.items()],
            "corrections": [
                [serial, key, old_key, was_retracted, *old]
                for serial, (key, old_key, old, was_retracted) in self._corrections.items()
            ],
            "replaced": np.fromiter(self._replaced, np.int64, len(self._replaced)),
        }


def _trim(entries: dict[int, Any], most: int) -> None:
    """Drop the oldest, many at once, since a dictionary is slow to find its first key after deletions."""
    if len(entries) > most:
        for key in list(islice(entries, most // 8)):
            del entries[key]


def reconcile(
    standing: StandingLabels,
    operations: Operations,
    targets: Targets,
    previous: Targets,
    actions: Bytes,
    part: slice,
    alone: bool,
    frozen: bool,
    removed: IntSet,
) -> tuple[int, bool]:
    """Rewrite the actions and previous labels in a part, so that each replaces the label that stands.

    A label that is `removed` or stands already is struck out. One that was discarded corrects itself.
    That may bring in a label which is no class, and has to be carried out alone. So return where the part
    now ends, and whether it is such an operation.
    """
    for i in (part.start + np.flatnonzero(actions[part] & (REPEAT | UNLEARN))).tolist():
        asked, old_key = int(actions[i]), _previous_key(operations, i)
        remembered = _previous_label(operations, previous, i)
        gone = bool(asked & IF_STANDING) or remembered.serial in removed
        old = standing.get(old_key, remembered, gone=gone)
        actions[i] = asked & ~IF_STANDING
        if not asked & REPEAT:
            correction = Correction(
                _key(operations, i), old_key, remembered, bool(operations.actions[i] & IF_STANDING)
            )
            standing.note_correction(operations.serials.item(i), correction)
        if operations.serials.item(i) in removed:
            if not asked & REPEAT:
                standing.forget(old_key)
                standing.not_learned(_key(operations, i), old)
            actions[i] &= PREDICT
        elif asked & IF_STANDING and not old:
            actions[i] = asked & (PREDICT | LEARN)
            standing.forget(old_key)
        elif frozen and asked & REPEAT:
            actions[i] &= PREDICT
        elif frozen or (old and _stands_already(standing, asked, old, remembered, targets.labels(i))):
            if not asked & REPEAT:
                standing.forget(old_key)
                standing.not_learned(_key(operations, i), old)
            if not frozen:  # A frozen model still scores the label.
                actions[i] &= PREDICT
        else:
            names = [*targets.labels(i), *(old.names if old else ())]
            if any(standing.classes.column(name) < 0 for name in names):
                if i > part.start:
                    return i, False
                alone, part = True, slice(i, i + 1)
            if old and (old.names != targets.labels(i) or not asked & (LEARN | REPEAT)):
                standing.note_replaced(old.serial)
            _replace_standing(standing, operations, previous, actions, i, old)
        if alone:
            break
    return part.stop, alone


def refuse(
    standing: StandingLabels, operations: Operations, previous: Targets, actions: Bytes, i: int
) -> None:
    """Strike out the label of operation i, and leave the one before it standing."""
    old = _previous_label(operations, previous, i) if actions[i] & UNLEARN else None
    standing.not_learned(_key(operations, i), old)
    actions[i] &= PREDICT


def _stands_already(
    standing: StandingLabels, asked: int, old: Label, remembered: Label, names: list[str]
) -> bool:
    """A correction can name the standing label only if the label between them was not learned."""
    if old.names != remembered.names:
        same = bool(asked & (LEARN | REPEAT)) and _ids(standing, old.names) == _ids(standing, names)
    else:
        same = bool(asked & REPEAT) or (bool(asked & LEARN) and _is_respelled(standing, old.names, names))
    return same and standing.holds(old)


def _is_respelled(standing: StandingLabels, old: list[str], new: list[str]) -> bool:
    """The join takes `1.0` after `1` for a correction, since format 1 may have them as two classes."""
    return (
        set(map(spelling_id, old)) != set(map(spelling_id, new))
        and set(map(class_id, old)) == set(map(class_id, new))
        and _ids(standing, old) == _ids(standing, new)
    )


def _replace_standing(
    standing: StandingLabels,
    operations: Operations,
    previous: Targets,
    actions: Bytes,
    i: int,
    old: Label | None,
) -> None:
    asked, classes = int(actions[i]), standing.classes
    if asked & REPEAT:
        standing.learned_again(_key(operations, i), int(operations.serials[i]))
    else:
        standing.forget(_previous_key(operations, i))
    actions[i] = asked & ~LABEL_ACTIONS | (LEARN if asked & (LEARN | REPEAT) else 0) | (UNLEARN if old else 0)
    if old:
        # The name of a dropped class may have gone to another, which never learned this label.
        previous.replace(i, [n for n in old.names if classes.covers(n, old.serial) or classes.column(n) < 0])
        operations.previous_weights[i], operations.previous_serials[i] = old.weight, old.serial


def _ids(standing: StandingLabels, names: list[str]) -> set[int]:
    return set(map(standing.classes.id_of, names))


def _previous_label(operations: Operations, previous: Targets, i: int) -> Label:
    return Label(previous.labels(i), operations.previous_weights.item(i), operations.previous_serials.item(i))


def _previous_key(operations: Operations, i: int) -> int:
    assert operations.previous_keys is not None
    return operations.previous_keys.item(i)


def _key(operations: Operations, i: int) -> int:
    """Return what the join calls the document's label after operation i. Only a new label changes that."""
    if not operations.actions[i] & LEARN:
        return _previous_key(operations, i)
    return (operations.serials if operations.keys is None else operations.keys).item(i)
