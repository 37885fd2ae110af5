"""What a worker has lately rejected, for those who watch it."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from stream_cls.events import DeadLetter, Reason

RECENT_EVENTS = 100


@dataclass
class Rejection:
    time: float  # Seconds since 1970.
    letter: DeadLetter | None  # None once it may be about an erased document.


class Rejections:
    """The worker writes it, and any thread may read it."""

    def __init__(self) -> None:
        self.latest: dict[Reason, Rejection] = {}  # Replaced, and never changed.
        self.recent = (
            0,
            0,
        )  # The events in the last batches that hold RECENT_EVENTS, and their dead letters.
        self._totals = deque([(0, 0)], maxlen=2 * RECENT_EVENTS)  # The same two, from the start.

    def note(self, letters: Sequence[DeadLetter], events: int) -> None:
        """Take a batch's dead letters, and the number of events that have been read so far."""
        totals = self._totals
        if not letters and events == totals[-1][0]:
            return
        if letters:
            last = {letter.reason: letter for letter in letters}
            self.latest = self.latest | {
                reason: Rejection(time.time(), each) for reason, each in last.items()
            }
        totals.append((events, totals[-1][1] + len(letters)))
        while events - totals[1][0] >= RECENT_EVENTS:
            totals.popleft()
        read = events - totals[0][0]
        # A label that has waited in vain becomes a dead letter long after it was read.
        self.recent = read, min(totals[-1][1] - totals[0][1], read)
