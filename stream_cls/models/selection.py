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
_BAR, _BAR_IN_STREAK, _MOST_EVIDENCE = 11.0, 7.0, 18.0
_SAVE_EVERY = 16
_WRONG_IN_A_ROW, _RIGHT_COUNTS = 12, 8  # A right answer makes up for eight wrong ones.
_LEAST_RIGHT, _MATURE = 100, 300  # Right answers.
_MATURE_CLASS_SIZE = 10  # Labels.
_ELSEWHERE_FOR = 256

# The entries of `Selection.doubts`: running means, and how many answers the first two rest on.
_OF_RIGHT, _OF_WRONG, _OF_STREAK, _RIGHT, _WRONG = range(5)
# Those of `Selection.counts`: wrong answers in a row, and for how many more labels it is assumed that right
# ones are given elsewhere. That must lapse, or noisy labels would keep the model from calibrating for good.
_STREAK, _ELSEWHERE = range(2)
_COUNTED = 2  # 1 if the last label said how many documents were answered before it.


class Selection(NamedTuple):
    unlabelled: Ints  # One number: the answered documents beyond two for each label.
    evidence: Doubles  # Of complaints: among sure answers, and among the others.
    counts: Ints
    doubts: Doubles

    @staticmethod
    def opened(stored: Snapshot | None) -> "Selection":
        if stored:
            return Selection(*(stored[name].copy() for name in Selection._fields))
        return Selection(
            np.zeros(1, np.int64), np.zeros(2), np.zeros(3, np.int64), np.array([0.1, 0.3, 0.3, 2, 4])
        )

    def start_late(self) -> None:
        """The model has given many right answers that were not seen here."""
        self.doubts[_RIGHT] = _MATURE


@inlined
def observe_answered(selection: Selection, answered: int) -> None:
    """Take the documents answered since the last label. An unknown number, -1, may have been large."""
    unlabelled = selection.unlabelled[0] + answered - 2 if answered >= 0 else 2 * _FEW_UNLABELLED
    selection.unlabelled[0] = min(max(unlabelled, 0), _MOST_UNLABELLED)
    selection.counts[_COUNTED] = answered >= 0


@inlined
def observe_answer(selection: Selection, doubt: float, right: bool, class_size: float) -> None:
    """A CUSUM of wrong · ln λ - ln(1 + (λ - 1) · doubt): the log likelihood ratio of wrong answers being
    labelled λ = 8 times as often as right ones.

    Sure answers have a sum of their own, since labels from a review queue would hide complaints about them.
    """
    evidence = scalar_log((1.0 if right else _ODDS) / (1 + (_ODDS - 1) * max(doubt, _LEAST_DOUBT)))
    at = int(doubt > _SURE)
    selection.evidence[at] = min(max(selection.evidence[at] + evidence, 0.0), _MOST_EVIDENCE)
    doubts, counts, evidence = (
        selection.doubts,
        selection.counts,
        max(selection.evidence[0], selection.evidence[1]),
    )
    counts[_STREAK] = min(max(counts[_STREAK] + (-_RIGHT_COUNTS if right else 1), 0), 2 * _WRONG_IN_A_ROW)
    if not right:
        doubts[_OF_STREAK] += (doubt - doubts[_OF_STREAK]) / counts[_STREAK]
    # Where the right answers were given elsewhere, nearly all that the model sees are wrong, and doubtful.
    only_mistakes = counts[_STREAK] >= _WRONG_IN_A_ROW and doubts[_OF_STREAK] > dividing_doubt(selection)
    if only_mistakes and evidence > _BAR_IN_STREAK and doubts[_RIGHT] >= _LEAST_RIGHT:
        counts[_ELSEWHERE] = _ELSEWHERE_FOR
    else:
        counts[_ELSEWHERE] = max(counts[_ELSEWHERE] - 1, 0)
    if right or evidence < _BAR / 3:
        mean, count = (_OF_RIGHT, _RIGHT) if right else (_OF_WRONG, _WRONG)
        young = right and class_size < _MATURE_CLASS_SIZE  # Among many classes, 100 right answers come early.
        doubts[count] = min(doubts[count] + 1, _LEAST_RIGHT - 1 if young else _MATURE)
        doubts[mean] += (doubt - doubts[mean]) / doubts[count]


@inlined
def dividing_doubt(selection: Selection) -> float:
    """Return the mean doubt below which answers are like the model's right ones, and not like its mistakes.

    Complaints are its usual mistakes. A change of meaning contradicts answers that used to be right.
    """
    of_right, of_wrong = selection.doubts[_OF_RIGHT], selection.doubts[_OF_WRONG]
    return float(max((of_right + of_wrong) / 2, 1.15 * of_right))


@inlined
def most_are_labelled(selection: Selection) -> bool:
    return bool(selection.unlabelled[0] < _FEW_UNLABELLED)


@inlined
def are_complaints(selection: Selection) -> bool:
    """Labels of most documents were not chosen for being wrong, unless others were answered elsewhere.

    A young model is too sure of itself, so without a count of its answers its mistakes prove nothing.
    """
    evidence = max(selection.evidence[0], selection.evidence[1])
    if selection.counts[_ELSEWHERE] > 0:
        return bool(evidence > _BAR_IN_STREAK)
    credible = selection.counts[_COUNTED] > 0 or selection.doubts[_RIGHT] >= _MATURE
    return bool(evidence > _BAR and credible and not most_are_labelled(selection))


class EarlierValues(NamedTuple):
    """Two earlier copies of some parameters, of which the older is 16 to 31 steps behind."""

    copies: Doubles
    steps: Ints  # One number.

    @staticmethod
    def opened(values: Doubles, stored: Snapshot | None) -> "EarlierValues":
        if stored:
            return EarlierValues(*(stored[name].copy() for name in EarlierValues._fields))
        return EarlierValues(np.array([values.ravel(), values.ravel()]), np.zeros(1, np.int64))


@inlined
def note_step(undo: EarlierValues, values: Doubles) -> None:
    undo.steps[0] += 1
    if undo.steps[0] % _SAVE_EVERY == 0:
        for k in range(values.size):
            undo.copies[0, k], undo.copies[1, k] = undo.copies[1, k], values.flat[k]


@inlined
def undo_steps(undo: EarlierValues, values: Doubles) -> None:
    for k in range(values.size if undo.steps[0] else 0):
        values.flat[k] = undo.copies[1, k] = undo.copies[0, k]
    undo.steps[0] = 0
