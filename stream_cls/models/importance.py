"""A label's weight counts relative to the usual one, up to a limit, so that no single label can dominate."""

import math
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Floats, Ints, Snapshot
from stream_cls.compiled import inlined

MOST_WEIGHT = 4.0  # Times the usual one.
REMEMBERED = 1 << 20
_OCTAVES = 64
_LEAST_LABELS = 10  # Before their median counts.
FIRST, LATEST = range(2)


class Importance(NamedTuple):
    octaves: Ints  # How many labels had a weight nearest to each power of two.
    usual: Floats  # One number.
    unit: Floats  # One number: what a label of the usual weight is learned with.
    applied: Floats  # A ring, by serial: the weight that each label was learned with, or 0.
    serials: Ints  # Of the FIRST label that was ever recorded, and of the LATEST.

    @staticmethod
    def opened(stored: Snapshot | None) -> "Importance":
        importance = Importance(
            np.zeros(_OCTAVES, np.int64),
            np.ones(1, np.float32),
            np.ones(1, np.float32),
            np.zeros(REMEMBERED, np.float32),
            np.zeros(2, np.int64),
        )
        for name, values in (stored or {}).items():
            getattr(importance, name)[: len(values)] = values
        return importance

    def take_over(self, labels: float, median: float) -> None:
        """Go on from labels that were learned at their own weights, so that new ones count as much."""
        octave = round(math.log2(median))
        self.octaves[_OCTAVES // 2 + octave] = labels
        self.usual[0] = self.unit[0] = 2.0**octave if abs(octave) > 1 else 1

    def snapshot(self) -> Snapshot:
        return self._asdict() | {"applied": self.applied[: self.serials[LATEST] + 1]}


@inlined
def _is_usual(importance: Importance, weight: float) -> bool:
    return bool(importance.usual[0] / 2 <= weight <= importance.usual[0] * 2)


@inlined
def observe(importance: Importance, weight: float) -> None:
    """The usual weight is the median, as a power of two. It stays put while that is within a factor of 2."""
    octave = _OCTAVES // 2
    if weight != 1:
        octave = min(max(octave + math.frexp(weight * math.sqrt(2))[1] - 1, 0), _OCTAVES - 1)
    importance.octaves[octave] += 1
    if _is_usual(importance, weight):
        return
    labels, below, octave = importance.octaves.sum(), 0, -1
    while 2 * below < labels:
        octave += 1
        below += importance.octaves[octave]
    median = math.ldexp(1.0, octave - _OCTAVES // 2)
    if labels >= _LEAST_LABELS and not _is_usual(importance, median):
        importance.usual[0] = median


@inlined
def relative(importance: Importance, weight: float) -> float:
    return float(np.float32(min(weight / importance.usual[0], MOST_WEIGHT) * importance.unit[0]))


@inlined
def record(importance: Importance, serial: int, weight: float) -> None:
    serials = importance.serials
    serials[FIRST], serials[LATEST] = serials[FIRST] or serial, max(serials[LATEST], serial)
    if serial > serials[LATEST] - REMEMBERED:
        importance.applied[serial & (REMEMBERED - 1)] = weight


@inlined
def applied_weight(importance: Importance, serial: int, given: float) -> float:
    """Return the weight that a label was learned with. For one that has left the ring, it is an estimate."""
    if not 0 < importance.serials[FIRST] <= serial:  # It is from a state of format 1.
        return float(given)
    if serial <= importance.serials[LATEST] - REMEMBERED:
        return relative(importance, given)
    return float(importance.applied[serial & (REMEMBERED - 1)])
