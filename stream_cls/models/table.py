"""The numbers kept for each feature, within a budget of memory.

A feature has a row: a header, and then its numbers by class, as `runs` describes. When the budget is used up,
the features seen least often make way.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from stream_cls.batch import NO_CLASS, Flags, Floats, Ints, Snapshot
from stream_cls.compiled import long_kernel
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.compiled.memory import aligned_zeros, prefault
from stream_cls.models import runs
from stream_cls.models.runs import CELLS_PER_LINE, LIMIT, POINTER_CELLS, USED, Layout, TableArrays
from stream_cls.models.simd import LANES, load, store
from stream_cls.models.vocabulary import MAX_ROWS, SLOTS_PER_ROW, UNKNOWN, Vocabulary

# The header: in how many documents the feature was, its count over all classes, the sum of its squared
# gradients, and how many documents had been learned before it got its row.
DOCUMENTS, TOTAL, SQUARES, BORN = range(4)
HEADER = 4
CLOCKS = 4  # Two float64 after the header, for a penalty that is applied late.

FEW_CLASSES = (
    128  # Up to here, most of a document's features have met most classes, and a list only costs time.
)

_OPTIONAL_PLANES = ("weights", "first_moments", "second_moments", "pending")
_KEPT_SHARE, _MOST_KEPT, _NEARLY_FULL = 0.6, 0.7, 0.9
_POOL_OVERRUN = 1.25  # A document may pass the pool's limit. Room is made before the next one.
_LEAST_ROWS = 1024
_SAMPLE = 1 << 14
_CELLS_AHEAD = 1024


def width_for(classes: int) -> int:
    """Leave some spare columns, so that most new classes move nothing."""
    step = max(2, 1 << classes.bit_length() >> 3)
    return max(2, -(-classes // step) * step)


class Table:
    arrays: TableArrays  # Replaced whenever the table moves or the classes change.
    most_rows: int  # The rows' share of the budget.
    _ready_rows: int  # How far `expect_rows` has got.

    def __init__(self, megabytes: float, planes: tuple[str, ...], *, clocks: bool) -> None:
        self.plane_names = planes
        self._header = HEADER + CLOCKS * clocks
        self._budget = int(megabytes * 2**20)
        self.vocabulary = Vocabulary()
        self.has_lost = False  # Features have made way, and that has not been reported yet.
        self._allocate(self._layout_for(0, width_for(0), pooled=False))
        self._share_budget()

    @property
    def layout(self) -> Layout:
        return self.arrays.layout

    @property
    def rows(self) -> Floats:
        """The rows in use, as a matrix. Row 0 stands for unknown features."""
        return self.arrays.cells[: self.vocabulary.rows * self.layout.stride].reshape(-1, self.layout.stride)

    @property
    def bytes_used(self) -> int:
        return self.rows.nbytes + self.vocabulary.slots.nbytes + self._pool.nbytes

    @property
    def capacity(self) -> int:
        """How many rows the budget holds, if their runs are as long as the present ones."""
        return self._capacity_at(self.layout, self._pool.nbytes / self.vocabulary.rows)

    @property
    def overfull(self) -> bool:
        return self.vocabulary.rows > self.most_rows or runs.is_crowded(self.arrays)

    def plane(self, name: str, columns: list[int] | None = None) -> Floats:
        """Return a copy of some classes' numbers, or of all, as a matrix with a row for each feature."""
        chosen = range(self.layout.width) if columns is None else columns
        return np.column_stack([self.arrays.entries[self._places(name, c)] for c in chosen])

    def planes(self) -> list[Floats]:
        return [self.plane(name) for name in self.plane_names]

    def scale(self, name: str, factor: float) -> None:
        runs.scale_plane(self.arrays, self.vocabulary.rows, self.plane_names.index(name), np.float32(factor))

    def scale_class(self, name: str, column: int, factors: Floats) -> None:
        """Multiply one class's numbers, by a factor for each row."""
        self.arrays.entries[self._places(name, column)] *= factors

    def add_class(self, now: float) -> None:
        classes, width = self.layout.classes + 1, self.layout.width
        if classes <= width:
            self.arrays = self.arrays._replace(layout=self.layout._replace(classes=classes))
            return
        wider = self._layout_for(classes, width_for(classes), pooled=classes > FEW_CLASSES)
        if not wider.pooled and self.vocabulary.rows > (capacity := self._capacity_at(wider)):
            self._prune(capacity, now)
        self._copy(wider, np.arange(classes))
        self.fit(now)

    def move_classes(self, moved: Ints, heir: int = NO_CLASS) -> None:
        """Turn column c into moved[c], or forget it for `NO_CLASS`. Only `heir` may get several, summed."""
        layout = self.layout._replace(classes=int(moved.max()) + 1)
        self._copy(layout, moved, heir)

    def expect_rows(self, count: int) -> None:
        """Get the memory ready for so many more."""
        first = max(self.vocabulary.rows, self._ready_rows)
        self._ready_rows = max(first, min(self.vocabulary.rows + count, self.most_rows))
        prefault(self.arrays.cells[first * self.layout.stride : self._ready_rows * self.layout.stride])

    def make_room(self, now: float) -> int | None:
        """Share the budget anew between rows and pool. If that gains little, do as `prune` does."""
        before = self.most_rows
        self._share_budget()
        if self.most_rows != before and self.vocabulary.rows < _NEARLY_FULL * self.most_rows:
            return None
        return self.prune(now)

    def prune(self, now: float) -> int:
        """Return how many of the rows that are left have a count."""
        return self._prune(self.capacity, now)

    def keep(self, kept: Flags) -> None:
        """Forget the features of all other rows."""
        kept[UNKNOWN] = True
        rows, renumber = self.rows, partial(self.vocabulary.keep, kept)
        with ThreadPoolExecutor(1) as thread:  # Both wait on memory, and predictions wait on both.
            try:
                finish: Callable[[], None] = thread.submit(renumber).result
            except RuntimeError:  # No thread can start once the program's main one has ended.
                thread.shutdown(cancel_futures=True)
                finish = renumber
            old_rows = np.flatnonzero(kept)
            if self.layout.pooled:
                self._copy_rows(self.layout, old_rows, np.arange(self.layout.classes), NO_CLASS)
            else:
                _compact(self.arrays.cells, self.layout.stride, old_rows)
                rows[len(old_rows) :] = 0
            finish()
        self._share_budget()

    def snapshot(self) -> Snapshot:
        stored = {"width": self.layout.width, "rows": self.rows, "slots": self.vocabulary.slots}
        if self.layout.pooled:
            share = {"budget": self._budget, "most_rows": self.most_rows, "space": self.arrays.space}
            stored |= {"pool": self._pool, **share}
        return stored | {"has_lost": self.has_lost}

    def restore(self, stored: Snapshot, classes: int) -> bool:
        """Take over stored rows. Return whether they are more than the budget allows: then call `fit`."""
        layout = self._layout_for(classes, stored["width"], pooled="pool" in stored)
        self.vocabulary.restore(stored["slots"], len(stored["rows"]))
        self._allocate(layout, len(stored["rows"]), len(stored.get("pool", ())))
        self.rows[:], self.has_lost = stored["rows"], stored.get("has_lost", False)
        if layout.pooled:
            self.arrays.space[:] = stored["space"]
            self._pool[:] = stored["pool"]
            if stored["budget"] == self._budget:
                self.most_rows = stored["most_rows"]
                return False
        self._share_budget()
        overfull = self.overfull
        if layout.width > FEW_CLASSES and not layout.pooled:  # Format 1 had no pool.
            pooled = self._layout_for(classes, layout.width, pooled=True)
            self._copy(pooled, np.arange(classes))
        return overfull

    def fit(self, now: float) -> None:
        """Let the rarest features make way until the rest are within the budget."""
        while self.overfull:
            self.prune(now)
            if not self.layout.pooled:  # Pruning in place gives no memory back.
                self._copy(self.layout, np.arange(self.layout.classes))

    @property
    def _pool(self) -> Floats:
        return self.arrays.entries[: self.arrays.space[USED]]

    def _places(self, name: str, column: int) -> Ints:
        places = np.empty(self.vocabulary.rows, np.int64)
        runs.find_class(self.arrays, self.plane_names.index(name), column, places)
        return places

    def _layout_for(self, classes: int, width: int, *, pooled: bool) -> Layout:
        stride = self._header + (POINTER_CELLS if pooled else len(self.plane_names) * width)
        numbers = (
            self.plane_names.index(name) if name in self.plane_names else 0 for name in _OPTIONAL_PLANES
        )
        return Layout(pooled, stride, self._header, classes, width, len(self.plane_names), *numbers)

    def _capacity_at(self, layout: Layout, run_bytes: float = 0) -> int:
        if not layout.pooled:
            return min(MAX_ROWS, self._budget // _row_bytes(layout))
        each = _row_bytes(layout) + max(run_bytes, 4 * runs.length_of(layout, LANES))
        return min(MAX_ROWS, max(int(self._budget / each), _LEAST_ROWS))

    def _share_budget(self) -> None:
        """Set the limits of the rows and of the pool, such that both would be reached together."""
        self.most_rows = self.capacity
        if self.layout.pooled:
            self.arrays.space[LIMIT] = (self._budget - self.most_rows * _row_bytes(self.layout)) // 4
        self.vocabulary.fit(max(self.most_rows, self.vocabulary.rows))

    def _allocate(self, layout: Layout, rows: int = 0, pool_cells: int = 0) -> None:
        """Make blank arrays for the whole budget, or more if asked. Lanes may be read just past the end."""
        cells = aligned_zeros(max(rows, self._capacity_at(layout)) * layout.stride + 2 * LANES, np.float32)
        entries, space = cells, np.zeros(runs.SPACE, np.int64)
        if layout.pooled:
            size = min(
                max(pool_cells, int(self._budget * _POOL_OVERRUN) // 4) + 2 * CELLS_PER_LINE, runs.MOST_CELLS
            )
            entries, space[USED] = aligned_zeros(size, np.float32), CELLS_PER_LINE
        clocks, pointers, lists = cells.view(np.float64), cells.view(np.uint32), entries.view(np.uint16)
        self.arrays = TableArrays(layout, cells, clocks, pointers, entries, lists, space)
        self._ready_rows = 0

    def _copy(self, layout: Layout, moved: Ints, heir: int = NO_CLASS) -> None:
        self._copy_rows(layout, np.arange(self.vocabulary.rows), moved, heir)
        self._share_budget()

    def _copy_rows(self, layout: Layout, old_rows: Ints, moved: Ints, heir: int) -> None:
        old = self.arrays
        cells = len(self._pool) if old.layout.pooled else len(old_rows) * old.layout.stride
        self._allocate(layout, len(old_rows), -(-cells * layout.width // old.layout.width))
        runs.copy_rows(old, old_rows, moved, heir, self.arrays)

    def _prune(self, capacity: int, now: float) -> int:
        """Keep the features of highest documents / (age + the age of a row nine tenths down the table).

        That is an estimate of how often a feature comes, in which a newcomer's one sighting counts for
        little, and by which a feature that stopped coming gives way in the end.
        """
        rows, step = self.rows, self.vocabulary.rows // _SAMPLE + 1
        grace = now - float(rows[len(rows) * 9 // 10, BORN]) + 1
        frequencies = np.empty(len(rows), np.float32)
        _estimate_frequencies(rows, now + 4 * grace, frequencies)
        sample = frequencies[::step]
        wanted = self._rows_within_share(sample, step) if self.layout.pooled else int(capacity * _KEPT_SHARE)
        kept = frequencies >= np.quantile(sample, max(0, 1 - wanted / len(rows)))
        most = min(wanted * _MOST_KEPT / _KEPT_SHARE, (wanted + len(rows)) / 2)
        if np.count_nonzero(kept) > most:  # Ties, or an unlucky sample.
            kept[np.argsort(-frequencies, kind="stable")[wanted:]] = False
        self.has_lost |= not kept[1:].all()
        self.keep(kept)
        return int(np.count_nonzero(kept & (frequencies > 0)))

    def _rows_within_share(self, sample: Floats, step: int) -> int:
        """Return how many of the most frequent features fit in the kept share of the budget.

        It counts what the others free. Their runs are short and alike, so a sample tells that well.
        """
        layout, rows = self.layout, self.vocabulary.rows
        sizes = _row_bytes(layout) + 4 * runs.lengths_in(self.rows, layout)
        freed = step * np.cumsum(sizes[::step][np.argsort(-sample, kind="stable")[::-1]])
        excess = sizes.sum() - _KEPT_SHARE * self._budget
        return max(rows - step * (int(np.searchsorted(freed, excess)) + 1), 0) if excess > 0 else rows


def _row_bytes(layout: Layout) -> int:
    """With its share of the index."""
    return 4 * layout.stride + 8 * SLOTS_PER_ROW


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
