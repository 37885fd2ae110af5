"""How the labelled documents were chosen: whether most answers get a label, and whether only wrong ones do.

Labels that were chosen for being wrong, or by class, say nothing about how sure the model may be. It takes a
few of them to notice that, so what calibration learned from those few can be undone.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Doubles, Ints, Snapshot
from stream_cls.compiled import inlined
from stream_cls.models.simd import scalar_log

_FEW_UNLABELLED, _MOST_UNLABELLED = 16, 10_000
_SURE, _LEAST_DOUBT = 0.25, 0.02  # Doubt is 1 - confidence.
_ODDS = 8.0
_BAR, _MOST_EVIDENCE = 7.0, 14.0
_SAVE_EVERY = 16


class Selection(NamedTuple):
    unlabelled: Ints  # One number: the answered documents beyond two for each label.
    evidence: Doubles  # Of complaints: among sure answers, and among the others.

    @staticmethod
    def opened(stored: Snapshot | None) -> "Selection":
        if stored:
            return Selection(*(stored[name].copy() for name in Selection._fields))
        return Selection(np.zeros(1, np.int64), np.zeros(2))


@inlined
def observe_answered(selection: Selection, answered: int) -> None:
    """Take the documents answered since the last label. An unknown number, -1, may have been large."""
    unlabelled = selection.unlabelled[0] + answered - 2 if answered >= 0 else 2 * _FEW_UNLABELLED
    selection.unlabelled[0] = min(max(unlabelled, 0), _MOST_UNLABELLED)


@inlined
def observe_answer(selection: Selection, doubt: float, right: bool) -> None:
    """A CUSUM of wrong · ln λ - ln(1 + (λ - 1) · doubt): the log likelihood ratio of wrong answers being
    labelled λ = 8 times as often as right ones.

    Sure answers have a sum of their own, since labels from a review queue would hide complaints about them.
    """
    evidence = scalar_log((1.0 if right else _ODDS) / (1 + (_ODDS - 1) * max(doubt, _LEAST_DOUBT)))
    at = int(doubt > _SURE)
    selection.evidence[at] = min(max(selection.evidence[at] + evidence, 0.0), _MOST_EVIDENCE)


@inlined
def most_are_labelled(selection: Selection) -> bool:
    return bool(selection.unlabelled[0] < _FEW_UNLABELLED)


@inlined
def are_complaints(selection: Selection) -> bool:
    """Labels of most documents cannot have been chosen for being wrong."""
    return bool(max(selection.evidence[0], selection.evidence[1]) > _BAR and not most_are_labelled(selection))


class Undo(NamedTuple):
    """Two earlier copies of some parameters, of which the older is 16 to 31 steps behind."""

    copies: Doubles
    steps: Ints  # One number.

    @staticmethod
    def opened(values: Doubles, stored: Snapshot | None) -> "Undo":
        if stored:
            return Undo(*(stored[name].copy() for name in Undo._fields))
        return Undo(np.array([values.ravel(), values.ravel()]), np.zeros(1, np.int64))


@inlined
def note_step(undo: Undo, values: Doubles) -> None:
    undo.steps[0] += 1
    if undo.steps[0] % _SAVE_EVERY == 0:
        for k in range(values.size):
            undo.copies[0, k], undo.copies[1, k] = undo.copies[1, k], values.flat[k]


@inlined
def undo_steps(undo: Undo, values: Doubles) -> None:
    for k in range(values.size if undo.steps[0] else 0):
        values.flat[k] = undo.copies[1, k] = undo.copies[0, k]
    undo.steps[0] = 0
