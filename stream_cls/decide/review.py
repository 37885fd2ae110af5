"""Picks the unlabelled documents that are most worth a label, within a budget."""

import numpy as np

from stream_cls.batch import AUDITED, DOUBTED, FORCED, PREDICT, Bytes, Doubles, Flags, Floats, Snapshot
from stream_cls.compiled import kernel
from stream_cls.compiled.hashing import mix
from stream_cls.settings.decide import ReviewSettings

_MOST_CREDIT = 20  # Unspent budget that may be saved up for a burst.
_STEP = 0.1
_SEEN, _CREDIT, _BAR = range(3)


class ReviewSampler:
    def __init__(self, settings: ReviewSettings, stored: Snapshot | None = None) -> None:
        self._settings = settings
        self._state: Doubles = stored["state"].copy() if stored else np.array([0.0, 0.0, 0.1])
        if settings.share == 1:
            self._state[_BAR] = 1

    def apply(self, actions: Bytes, blank: Flags, margins: Floats, flags: Bytes) -> None:
        if self._settings.share:
            _fold(
                actions, blank, margins, flags, self._settings.share, self._settings.random_share, self._state
            )

    def snapshot(self) -> Snapshot:
        return {"state": self._state}


@kernel
def _fold(
    actions: Bytes, blank: Flags, margins: Floats, flags: Bytes, share: float, random: float, state: Doubles
) -> None:
    """Flag a random few, and those whose margin is under a bar that tracks the budget's quantile."""
    for i in range(len(actions)):
        if actions[i] != PREDICT or blank[i]:
            continue
        state[_SEEN] += 1
        state[_CREDIT] = min(state[_CREDIT] + share, _MOST_CREDIT)
        draw = (mix(np.uint64(state[_SEEN])) >> np.uint64(11)) / 2**53
        doubtful = margins[i] <= state[_BAR] and not flags[i] & FORCED
        # The draw comes first and ignores the document, so that the random sample is unbiased.
        if draw < share * random and state[_CREDIT] >= 1:
            flags[i] |= AUDITED
            state[_CREDIT] -= 1
        elif doubtful and random < 1 and state[_CREDIT] >= (1 if share == 1 else 2):
            flags[i] |= DOUBTED
            state[_CREDIT] -= 1
        wanted = 1.0 if share == 1 else share * (1 - random)
        state[_BAR] = 1 if wanted == 1 else min(max(state[_BAR] * (1 + _STEP * (wanted - doubtful)), 1e-4), 1)
