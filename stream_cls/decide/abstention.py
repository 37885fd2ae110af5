"""Answers null below a confidence, which is fixed or moves to hold a target precision."""

import numpy as np

from stream_cls.batch import (
    ABSTAINED,
    AUDITED,
    FORCED,
    LEARN,
    PREDICT,
    UNLEARN,
    Answers,
    Bytes,
    Doubles,
    Flags,
    Ints,
    Snapshot,
)
from stream_cls.compiled import inlined, kernel
from stream_cls.settings.decide import AbstainSettings

_BINS = 512
_EVERY = 16  # Labels between two choices of the bar.
_MEMORY = 2000  # Labels over which the evidence fades to 1/e.
_PAYBACK = 500  # Answers over which a surplus or shortfall of right answers is evened out.
_BAR, _SURPLUS, _LABELS = range(3)


class Abstention:
    def __init__(self, settings: AbstainSettings, stored: Snapshot | None = None) -> None:
        self._settings = settings
        self._evidence: Doubles = stored["evidence"].copy() if stored else np.zeros((_BINS, 2))
        self._state: Doubles = np.array([settings.target_precision, 0.0, 0.0])
        if stored and stored["target"] == settings.target_precision:
            self._state = stored["state"].copy()

    @property
    def bar(self) -> float:
        """The least confidence that gets an answer now."""
        return max(self._settings.min_confidence, float(self._state[_BAR]))

    def flag(self, actions: Bytes, familiar: Flags, answers: Answers, first: int) -> None:
        """Flag the answers of the operations from `first` on, and leave the bar where it is."""
        size = len(actions)
        no_labels = np.zeros((size, 1), np.int64), np.full(size, -1), np.zeros(size, np.bool_)
        self.apply(actions, familiar, *no_labels, answers, first)

    def apply(
        self,
        actions: Bytes,
        familiar: Flags,
        truths: Ints,
        served: Ints,
        complaints: Flags,
        answers: Answers,
        first: int,
    ) -> None:
        """Flag the answers of the operations from `first` on, and learn from their labels."""
        floor, target = self._settings.min_confidence, self._settings.target_precision
        if floor or target:
            labels = truths, served, complaints
            _fold(actions, familiar, *labels, answers, first, floor, target, self._evidence, self._state)

    def snapshot(self) -> Snapshot:
        return {"evidence": self._evidence, "state": self._state, "target": self._settings.target_precision}


@inlined
def _lowest_bar(evidence: Doubles, wanted: float) -> float:
    """Return the lowest confidence at and above which recent answers had the wanted precision."""
    labels, right, bar = 0.0, 0.0, 2.0
    for b in range(_BINS - 1, -1, -1):
        labels += evidence[b, 0]
        right += evidence[b, 1]
        if labels >= 4 and right >= wanted * labels:
            bar = 1 - (1 - b / _BINS) ** 2
        evidence[b, 0] *= 1 - _EVERY / _MEMORY
        evidence[b, 1] *= 1 - _EVERY / _MEMORY
    return bar


@kernel
def _fold(
    actions: Bytes,
    familiar: Flags,
    truths: Ints,
    served: Ints,
    complaints: Flags,
    answers: Answers,
    first: int,
    floor: float,
    target: float,
    evidence: Doubles,
    state: Doubles,
) -> None:
    classes, confidences, flags = answers
    for i in range(len(actions)):
        unsure = confidences[first + i] < max(floor, state[_BAR]) or not familiar[i]
        if actions[i] & PREDICT and unsure and not flags[first + i] & FORCED:
            flags[first + i] |= ABSTAINED
        j = served[i]
        if target == 0 or (actions[i] & (LEARN | UNLEARN)) != LEARN or j < 0:
            continue
        if complaints[i] and not flags[j] & AUDITED:  # Only a random draw is then typical of all answers.
            continue
        # A withheld answer is evidence too, or a bar that was once too high would stay there.
        right = classes[j, 0] == truths[i, 0]
        b = min(int((1 - np.sqrt(1 - confidences[j])) * _BINS), _BINS - 1)  # Finer toward 1.
        evidence[b, 0] += 1
        evidence[b, 1] += right
        if not flags[j] & ABSTAINED:
            limit = _PAYBACK * (1 - target)
            state[_SURPLUS] = min(max(state[_SURPLUS] + right - target, -0.8 * limit), limit)
        state[_LABELS] += 1
        if state[_LABELS] % _EVERY == 0:
            state[_BAR] = _lowest_bar(evidence, target - state[_SURPLUS] / _PAYBACK)
