"""Brings the join's operations into line with the labels that the learner really holds."""

import numpy as np

from stream_cls.batch import LABEL_ACTIONS, LEARN, PREDICT, REPEAT, UNLEARN, Bytes, Operations
from stream_cls.engine.standing import Label, StandingLabels
from stream_cls.engine.targets import Targets


def reconcile(
    standing: StandingLabels,
    operations: Operations,
    targets: Targets,
    previous: Targets,
    actions: Bytes,
    part: slice,
    alone: bool,
    frozen: bool,
) -> tuple[int, bool]:
    """Rewrite the actions and previous labels in a part, so that each replaces the label that stands.

    A label that stands already is struck out, and one that was discarded becomes a correction of itself.
    That may bring in a label which is no class, and has to be carried out alone. So return where the part
    now ends, and whether it is such an operation.
    """
    for i in (part.start + np.flatnonzero(actions[part] & (REPEAT | UNLEARN))).tolist():
        asked, old_key = int(actions[i]), _previous_key(operations, i)
        remembered = _previous_label(operations, previous, i)
        old = standing.get(old_key, remembered)
        if frozen and asked & REPEAT:
            actions[i] &= PREDICT
        elif frozen or (old and _stands_already(standing, asked, old, remembered, targets.labels(i))):
            if not asked & REPEAT:
                standing.forget(old_key)
                if asked & LEARN:
                    standing.not_learned(_key(operations, i), old)
            if not frozen:  # A frozen model still scores the label.
                actions[i] &= PREDICT
        else:
            names = [*targets.labels(i), *(old.names if old else ())]
            if any(standing.classes.column(name) < 0 for name in names):
                if i > part.start:
                    return i, False
                alone, part = True, slice(i, i + 1)
            if old and asked & (LEARN | REPEAT) and old.names != targets.labels(i):
                standing.corrected(_key(operations, i), operations.serials.item(i), old)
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
        same = bool(asked & REPEAT)
    return same and standing.holds(old)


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
    """Return what the join calls the document's label after operation i. A repeat leaves that as it was."""
    if operations.actions[i] & REPEAT:
        return _previous_key(operations, i)
    return (operations.serials if operations.keys is None else operations.keys).item(i)
