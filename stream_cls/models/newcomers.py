"""Holds back a late class until it has been trained against.

Its first labels raise its weights for every word that they have, the commonest too, and nothing lowers
those until other labels come. So it is served with a handicap: the score that its steps have added to an
average document, and a charge for the evidence that the others are ahead by. Each other label lifts 5%.
"""

import numpy as np

from stream_cls.batch import Doubles, Floats
from stream_cls.compiled import inlined
from stream_cls.compiled.intrinsics import count_bits
from stream_cls.models.arrays import LEARNED, WEIGHT, Columns, Vector
from stream_cls.models.runs import ABSENT, WEIGHTS, TableArrays, find, place, run_of
from stream_cls.models.simd import LANES, bits_above, load, scalar_log, store, where_above

SUSPENDED = 40.0  # The handicap of a class that is no longer answered. Only a label of its own lifts it.
_MOST_LABELS = 30
_KEPT = 0.95
_ESTABLISHED = 150  # Labels a class.


@inlined
def labelled_classes(columns: Columns) -> int:
    labelled = 0
    for c in range(0, len(columns.labels), LANES):
        labelled += count_bits(bits_above(load(columns.labels, c), 0))
    return labelled


@inlined
def mean_class_size(columns: Columns, totals: Doubles) -> float:
    return float(totals[WEIGHT] / max(labelled_classes(columns), 1))


@inlined
def is_newcomer(columns: Columns, totals: Doubles, c: int) -> bool:
    return bool(
        columns.labels[c] <= _MOST_LABELS and 4 * columns.labels[c] < mean_class_size(columns, totals)
    )


@inlined
def first_handicap(columns: Columns, totals: Doubles) -> float:
    return float(scalar_log(max(mean_class_size(columns, totals) / _ESTABLISHED, 1.0)))


@inlined
def average_score(table: TableArrays, c: int, totals: Doubles, vector: Vector, size: int) -> float:
    """Σ_j x[j] · w[j,c] · df[j] / n: what this document's features give the class in an average one."""
    score = 0.0
    for j in range(size):
        run = run_of(table, vector.cells[j])
        k = find(table, run, c)
        if k != ABSENT:
            score += vector.values[j] * table.entries[place(run, WEIGHTS, k)] * vector.documents[j]
    return float(score / np.maximum(totals[LEARNED], 1))


@inlined
def ease_others(handicaps: Floats, target: int) -> None:
    own = handicaps[target]
    for c in range(0, len(handicaps), LANES):
        before = load(handicaps, c)
        if bits_above(before, 0):
            eased = where_above(before, 1e-3, before * _KEPT, 0)
            store(handicaps, c, where_above(SUSPENDED, before, eased, before))
    handicaps[target] = own


@inlined
def reinstate(handicaps: Floats, c: int) -> None:
    if handicaps[c] >= SUSPENDED:
        handicaps[c] = 0
