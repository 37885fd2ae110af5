"""How much of an earlier label is still in a model, so that no more than that is taken back."""

import numpy as np

from stream_cls.batch import Floats, Ints, Snapshot

_NEGLIGIBLE = 2.0**-24


class Ledger:
    """A step function from serial to share: shares[i] is left of the labels up to serials[i]."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        self._serials: Ints = stored["serials"].copy() if stored else np.zeros(0, np.int64)
        self._shares: Floats = stored["shares"].copy() if stored else np.ones(1, np.float32)

    def remaining(self, serials: Ints) -> Floats:
        return self._shares[np.searchsorted(self._serials, serials)]

    def scale(self, after: int, through: int, factor: float) -> None:
        """Record that the labels with after < serial <= through were multiplied by `factor`."""
        serials = np.union1d(self._serials, [after, through])
        shares = np.append(self.remaining(serials), np.float32(1))
        shares[:-1][(serials > after) & (serials <= through)] *= np.float32(factor)
        shares[shares < _NEGLIGIBLE] = 0
        steps = shares[:-1] != shares[1:]
        self._serials, self._shares = serials[steps], shares[np.append(steps, True)]

    def snapshot(self) -> Snapshot:
        return {"serials": self._serials, "shares": self._shares}
