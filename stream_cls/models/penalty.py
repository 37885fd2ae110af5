"""L2 and L1 penalties: w ← sign(w) · max(0, |w| · factor - shrink), which makes true zeros.

Under SGD every weight is penalised at every step, but only on paper. Two running totals hold the
penalty so far, each row notes their values when it was last brought up to date, and the difference
is applied when the row is next read.
"""

import numpy as np

from stream_cls.batch import Doubles
from stream_cls.compiled import inlined
from stream_cls.models.arrays import DECAY, SHRINK
from stream_cls.models.simd import Real
from stream_cls.models.table import HEADER


@inlined
def penalised(weight: Real, factor: Real, shrink: Real) -> Real:
    weight *= factor
    return weight - min(max(weight, -shrink), shrink)


@inlined
def decay_factor(rate: float, l2: float) -> float:
    return max(1 - rate * l2, 1e-9)


@inlined
def advance(totals: Doubles, rate: float, l2: float, l1: float) -> None:
    """Charge all rows for one more step."""
    factor = decay_factor(rate, l2)
    totals[DECAY] += np.log(factor)
    totals[SHRINK] = totals[SHRINK] * factor + rate * l1


@inlined
def owed(clocks: Doubles, row: int, totals: Doubles) -> tuple[float, float]:
    """Return the one factor and shrink that equal all those that the row has missed."""
    at = (row + HEADER) // 2
    factor = np.exp(totals[DECAY] - clocks[at])
    return factor, max(totals[SHRINK] - factor * clocks[at + 1], 0.0)


@inlined
def mark_paid(clocks: Doubles, row: int, totals: Doubles) -> None:
    at = (row + HEADER) // 2
    clocks[at], clocks[at + 1] = totals[DECAY], totals[SHRINK]
