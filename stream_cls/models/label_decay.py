"""How much of an earlier label is still in a model, and in which class, so that just that is taken back."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import NO_CLASS, Floats, Int32s, Ints, Snapshot

_NEGLIGIBLE = 2.0**-24
_MOST_SWAPS = 256


class Swap(NamedTuple):
    serial: int  # The last label before it.
    moved: Ints  # What column c knew went to moved[c].
    late: Ints  # The serials of earlier labels that were held back, and learned after it.


class LabelDecay:
    """A step function from serial to share, in which shares[i] is left of the labels up to serials[i]."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        self._serials: Ints = stored["serials"].copy() if stored else np.zeros(0, np.int64)
        self._shares: Floats = stored["shares"].copy() if stored else np.ones(1, np.float32)
        self._swaps = [
            Swap(serial, np.array(moved, np.int64), np.array(late, np.int64))
            for serial, moved, late in (stored or {}).get("swaps", ())
        ]

    def remaining(self, serials: Ints) -> Floats:
        return self._shares[np.searchsorted(self._serials, serials)]

    def columns_now(self, targets: Int32s, serials: Ints) -> Int32s:
        """Return the columns that hold what these labels taught."""
        for serial, moved, late in (each for each in self._swaps if len(each.moved)):
            chosen = ((serials <= serial) & ~np.isin(serials, late))[:, None] & (targets != NO_CLASS)
            chosen &= targets < len(moved)
            targets = np.where(chosen, moved[targets * chosen], targets).astype(np.int32)
        return -np.sort(-targets, axis=1) if self._swaps else targets

    @property
    def last_cycle(self) -> list[int]:
        """The classes of the last swap in order, if they all still exist."""
        moved = self._swaps[-1].moved if self._swaps else np.zeros(0, np.int64)
        cycle: list[int] = np.flatnonzero(moved != np.arange(len(moved)))[:1].tolist()
        while cycle and moved[cycle[-1]] not in (*cycle, NO_CLASS):
            cycle.append(int(moved[cycle[-1]]))
        return cycle if cycle and moved[cycle[-1]] == cycle[0] else []

    def scale(self, after: int, through: int, factor: float) -> None:
        """Record that the labels with after < serial <= through were multiplied by `factor`."""
        serials = np.union1d(self._serials, [after, through])
        shares = np.append(self.remaining(serials), np.float32(1))
        shares[:-1][(serials > after) & (serials <= through)] *= np.float32(factor)
        shares[shares < _NEGLIGIBLE] = 0
        steps = shares[:-1] != shares[1:]
        self._serials, self._shares = serials[steps], shares[np.append(steps, True)]

    def swap(self, serial: int, moved: Ints) -> None:
        self._swaps.append(Swap(serial, moved, np.zeros(0, np.int64)))
        if len(self._swaps) > _MOST_SWAPS:
            self.scale(0, self._swaps.pop(0).serial, 0)

    def learned_late(self, serials: Ints) -> None:
        self._swaps = [
            each._replace(late=np.union1d(each.late, serials[serials <= each.serial])) for each in self._swaps
        ]

    def remove_class(self, column: int, heir: int) -> None:
        for k, each in enumerate(self._swaps):
            if column < len(each.moved):
                moved = np.delete(np.where(each.moved == column, heir, each.moved), column)
                self._swaps[k] = each._replace(
                    moved=np.where(moved == column, NO_CLASS, moved - (moved > column))
                )

    def snapshot(self) -> Snapshot:
        swaps = [[serial, moved.tolist(), late.tolist()] for serial, moved, late in self._swaps]
        return {"serials": self._serials, "shares": self._shares, "swaps": swaps}
