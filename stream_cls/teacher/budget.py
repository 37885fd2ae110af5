"""Chooses the documents to ask about: the most doubtful ones, within a share of all."""

import bisect
from collections import deque

from stream_cls.batch import Snapshot

_RECENT = 128  # Few, since margins widen quickly while a model is young.
_LEAST_SCALE, _MOST_CREDIT = 4.0, 64.0
_USUAL_CREDIT, _LEAN = 0.15, 1.5


class Budget:
    """Each document earns the share as credit and each call spends 1, so the share holds at all times."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        self.credit: float = stored["credit"] if stored else 0.0
        self._earned: float = stored["earned"] if stored else 0.0
        self._margins: deque[float] = deque(stored["margins"] if stored else ())
        self._sorted = sorted(self._margins)

    def earn(self, share: float) -> None:
        self.credit = min(self.credit + share, _MOST_CREDIT)
        self._earned += share

    def wants(self, margin: float, share: float) -> bool:
        """Note a margin, and say whether it is among the lowest of late.

        The bar moves with the credit, so that all of that is spent, and evenly. At first it moves
        more: margins then widen fastest, and a reply is worth most.
        """
        scale = min(max(self._earned / 8, _LEAST_SCALE), _MOST_CREDIT)
        lean = _LEAN * (self.credit / scale - _USUAL_CREDIT) * min(share, 1 - share)
        rank = bisect.bisect_left(self._sorted, margin)
        wanted = share > 0 and rank <= (share + lean) * len(self._sorted)
        self._margins.append(margin)
        self._sorted.insert(rank, margin)
        if len(self._margins) > _RECENT:
            del self._sorted[bisect.bisect_left(self._sorted, self._margins.popleft())]
        return wanted

    def snapshot(self) -> Snapshot:
        return {"credit": self.credit, "earned": self._earned, "margins": list(self._margins)}
