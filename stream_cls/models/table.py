"""The numbers kept for each feature, in one block of memory whose size is fixed by the budget.

A row is a header and then some planes, each with one float32 for every class. More classes make rows
longer and so fewer. When rows run out, those of the features seen least often make way.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Doubles, Flags, Floats, Ints, Snapshot
from stream_cls.compiled import inlined, long_kernel
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.compiled.memory import aligned_zeros
from stream_cls.models.simd import LANES, load, store
from stream_cls.models.vocabulary import MAX_ROWS, SLOTS_PER_ROW, UNKNOWN, Vocabulary

# The header: in how many documents the feature was, its count over all classes, the sum of its squared
# gradients, and how many documents had been learned before it got its row.
DOCUMENTS, TOTAL, SQUARES, BORN = range(4)
HEADER = 4
CLOCKS = 4  # Two float64 after the header, for a penalty that is applied late.

_KEPT_SHARE = 0.6
_SAMPLE = 1 << 14
_CELLS_AHEAD = 1024


class Layout(NamedTuple):
    """The lengths of a row and of a plane, and where each plane starts: at 0 if it is not kept."""

    stride: int
    width: int
    weights: int
    counts: int
    first_moments: int
    second_moments: int
    pending: int


@inlined
def overhang(layout: Layout, start: int) -> int:
    """How far lanes from `start` would reach past the row, into a cache line that was not fetched.

    Reading that much earlier puts each class that many lanes later.
    """
    return max(0, min(start + LANES - layout.stride, start))


def width_for(classes: int) -> int:
    """Leave some spare columns, so that most new classes move nothing."""
    step = max(2, 1 << classes.bit_length() >> 3)
    return max(2, -(-classes // step) * step)


class Table:
    def __init__(self, megabytes: float, planes: tuple[str, ...], *, clocks: bool) -> None:
        self._planes = planes
        self._header = HEADER + CLOCKS * clocks
        self._budget = int(megabytes * 2**20)
        self.vocabulary = Vocabulary()
        self._allocate(self._budget)
        self._set_width(width_for(0))

    @property
    def rows(self) -> Floats:
        """The rows in use, as a matrix. Row 0 stands for unknown features."""
        return self.cells[: self.vocabulary.rows * self.layout.stride].reshape(-1, self.layout.stride)

    @property
    def bytes_used(self) -> int:
        return self.rows.nbytes + self.vocabulary.slots.nbytes

    def plane(self, name: str) -> Floats:
        start = getattr(self.layout, name)
        return self.rows[:, start : start + self.width]

    def planes(self) -> list[Floats]:
        return [self.plane(name) for name in self._planes]

    @property
    def overfull(self) -> bool:
        return self.vocabulary.rows > self.capacity

    def prune(self, now: float) -> int:
        """Return how many of the rows that are left have a count."""
        return self._prune(self.capacity, now)

    def widen(self, classes: int, now: float) -> None:
        """Make rows long enough for this many classes."""
        old_width, width = self.width, width_for(classes)
        if width <= old_width:
            return
        capacity = self._capacity_at(width)
        if self.vocabulary.rows > capacity:
            self._prune(capacity, now)
        self._set_width(width)
        self.vocabulary.fit(capacity)
        _widen(self.cells, self.vocabulary.rows, self._header, len(self._planes), old_width, width)

    def keep(self, kept: Flags) -> None:
        """Forget the features of all other rows."""
        kept[UNKNOWN] = True
        rows, renumber = self.rows, partial(self.vocabulary.keep, kept, self.capacity)
        with ThreadPoolExecutor(1) as thread:  # Both wait on memory, and predictions wait on both.
            try:
                finish: Callable[[], None] = thread.submit(renumber).result
            except RuntimeError:  # No thread can start once the program's main one has ended.
                thread.shutdown(cancel_futures=True)
                finish = renumber
            old_rows = np.flatnonzero(kept)
            _compact(self.cells, self.layout.stride, old_rows)
            rows[len(old_rows) :] = 0
            finish()

    def snapshot(self) -> Snapshot:
        return {"width": self.width, "rows": self.rows, "slots": self.vocabulary.slots}

    def restore(self, stored: Snapshot) -> None:
        """Take over stored rows, even if they are more than the budget allows. Call `fit` next."""
        self._set_width(stored["width"])
        self.vocabulary.restore(stored["slots"], len(stored["rows"]))
        self._allocate(max(self._budget, stored["rows"].nbytes))
        self.rows[:] = stored["rows"]

    def fit(self, now: float) -> None:
        """Under a smaller budget than the rows were saved with, the rarest features make way."""
        if self.overfull:
            self.prune(now)
            rows = self.rows
            self._allocate(self._budget)
            self.rows[:] = rows
        self.vocabulary.fit(self.capacity)

    def _allocate(self, size: int) -> None:
        """Lanes may be read just past the last row."""
        self.cells: Floats = aligned_zeros(size // 8 * 2 + 2 * LANES, np.float32)
        self.clocks: Doubles = self.cells.view(np.float64)

    def _stride_at(self, width: int) -> int:
        return self._header + len(self._planes) * width

    def _capacity_at(self, width: int) -> int:
        return min(MAX_ROWS, self._budget // (4 * self._stride_at(width) + 8 * SLOTS_PER_ROW))

    def _set_width(self, width: int) -> None:
        starts = {name: self._header + width * p for p, name in enumerate(self._planes)}
        self.width, self.capacity = width, self._capacity_at(width)
        self.layout = Layout(
            self._stride_at(width), width, *(starts.get(name, 0) for name in Layout._fields[2:])
        )

    def _prune(self, capacity: int, now: float) -> int:
        """Keep the features of highest documents / (age + the age of a row nine tenths down the table).

        That is an estimate of how often a feature comes, in which a newcomer's one sighting counts for
        little, and by which a feature that stopped coming gives way in the end.
        """
        rows = self.rows
        grace = now - float(rows[len(rows) * 9 // 10, BORN]) + 1
        frequencies = np.empty(len(rows), np.float32)
        _estimate_frequencies(rows, now + 4 * grace, frequencies)
        wanted = int(capacity * _KEPT_SHARE)
        sample = frequencies[:: len(rows) // _SAMPLE + 1]
        kept = frequencies >= np.quantile(sample, max(0, 1 - wanted / len(rows)))
        if np.count_nonzero(kept) > capacity * 0.7:  # Ties, or an unlucky sample.
            kept[np.argsort(-frequencies, kind="stable")[wanted:]] = False
        self.keep(kept)
        return int(np.count_nonzero(kept & (frequencies > 0)))


@long_kernel
def _estimate_frequencies(rows: Floats, horizon: float, frequencies: Floats) -> None:
    ahead = max(_CELLS_AHEAD // rows.shape[1], 32)
    for row in range(len(rows)):
        prefetch(rows, (row + ahead) * rows.shape[1])
        frequencies[row] = rows[row, DOCUMENTS] / max(horizon - rows[row, BORN], 1)


@long_kernel
def _compact(cells: Floats, stride: int, old_rows: Ints) -> None:
    ahead = _CELLS_AHEAD // stride + 1
    for row in range(len(old_rows)):
        source, target = old_rows[row] * stride, row * stride
        if source == target:
            continue
        coming = old_rows[min(row + ahead, len(old_rows) - 1)] * stride
        if stride < LANES:
            for at in range(stride):
                cells[target + at] = cells[source + at]
            continue
        for at in range(0, stride - LANES, LANES):
            prefetch(cells, coming + at)
            store(cells, target + at, load(cells, source + at))
        store(cells, target + stride - LANES, load(cells, source + stride - LANES))


@long_kernel
def _widen(cells: Floats, rows: int, header: int, planes: int, old_width: int, width: int) -> None:
    """Spread the rows out in place, from the last number back."""
    source, target = rows * (header + planes * old_width), rows * (header + planes * width)
    for _ in range(rows):
        for plane in range(planes, -1, -1):
            for _ in range(width - old_width if plane else 0):
                target -= 1
                cells[target] = 0
            for _ in range(old_width if plane else header):
                source -= 1
                target -= 1
                cells[target] = cells[source]
