"""A feature's *run* holds its numbers by class: a plane of counts, then one of weights, and so on.

A *full* run has an entry for every class, in the order of the columns. With few classes all runs are full,
and each lies in its feature's row. With many, the row points into a pool, where a run starts out *listed*: it
has entries only for the classes that the feature has met, and ends with a list of those. It moves to twice
the room when it must, and becomes full once it would need a quarter of a full one's.

A class without an entry counts as one whose numbers are all 0. A listed run keeps the entries that have had a
count before those that have only been stepped, so that Naive Bayes can stop early.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import NO_CLASS, Doubles, Floats, Ints
from stream_cls.compiled import inlined, long_kernel
from stream_cls.compiled.intrinsics import prefetch, trailing_zeros
from stream_cls.models.simd import (
    LANES,
    Lanes,
    Real,
    add_at,
    bits_above,
    load,
    multiply_add,
    store,
    take,
)

COUNTS, WEIGHTS = range(2)  # The first planes.
ABSENT = -1
CELLS_PER_LINE = 16

# A row's pointer has four uint32. The start is in units of `_GRAIN` cells.
_START, _ROOM, _SIZE, _COUNTED = range(4)
POINTER_CELLS, _GRAIN = 4, 4
MOST_CELLS = _GRAIN << 32
_LISTED_SHARE = 4
_PREFETCHED_CELLS, _ROWS_AHEAD = 512, 16
_LINK_BITS = 20  # A float32 cannot hold a whole start, so a free run names the next in two.

# `TableArrays.space` has the pool's cells in use, its limit, and at k the first free run with the room 2^k.
USED, LIMIT = range(2)
SPACE = 16


class Layout(NamedTuple):
    pooled: bool
    stride: int  # The length of a row.
    header: int  # After it comes the run, or the pointer to it.
    classes: int
    width: int  # The room of a full run.
    planes: int
    weights: int  # This and the rest are numbers of planes: 0 for one that is not kept.
    first_moments: int
    second_moments: int
    pending: int


class TableArrays(NamedTuple):
    """A table as kernels see it. They know a row by its first cell."""

    layout: Layout
    cells: Floats
    clocks: Doubles  # The same memory as the cells.
    pointers: NDArray[np.uint32]  # And again.
    entries: Floats  # Where the runs are: the pool, or else the cells. The first is always 0.
    lists: NDArray[np.uint16]  # The same memory as the entries.
    space: Ints


class Run(NamedTuple):
    """Entry k has its number of plane p at start + p · room + k."""

    start: int
    room: int
    size: int
    counted: int  # The entries from here on have no count.
    listed: bool


@inlined
def length_of(layout: Layout, room: Any) -> Any:
    """Return the cells of a run in the pool. A listed class takes half of one."""
    return room * layout.planes + (room < layout.width) * (room >> 1)


def lengths_in(rows: Floats, layout: Layout) -> Ints:
    """Return the cells of each row's run in the pool."""
    lengths: Ints = length_of(layout, rows.view(np.uint32)[:, layout.header + _ROOM].astype(np.int64))
    return lengths


@inlined
def overhang(layout: Layout, start: int) -> int:
    """How far lanes from `start` would reach past the row, into a cache line that was not fetched.

    Reading that much earlier puts each class that many lanes later.
    """
    return max(0, min(start + LANES - layout.stride, start))


@inlined
def _field(table: TableArrays, row: int, field: int) -> np.uint64:
    return np.uint64(row + table.layout.header + field)


@inlined
def _read(table: TableArrays, row: int, field: int) -> int:
    return int(np.int64(table.pointers[_field(table, row, field)]))


@inlined
def run_of(table: TableArrays, row: int) -> Run:
    layout = table.layout
    if not layout.pooled:
        return Run(row + layout.header, layout.width, layout.classes, layout.classes, False)
    start, room = _GRAIN * _read(table, row, _START), _read(table, row, _ROOM)
    if room == layout.width:
        return Run(start, room, layout.classes, layout.classes, False)
    return Run(start, room, _read(table, row, _SIZE), _read(table, row, _COUNTED), True)


@inlined
def place(run: Run, plane: int, k: int) -> np.uint64:
    return np.uint64(run.start + plane * run.room + k)


@inlined
def _list_of(table: TableArrays, run: Run) -> int:
    return 2 * (run.start + table.layout.planes * run.room)


@inlined
def class_of(table: TableArrays, run: Run, k: int) -> np.uint64:
    return np.uint64(table.lists[np.uint64(_list_of(table, run) + k)]) if run.listed else np.uint64(k)


@inlined
def numbers(table: TableArrays, run: Run, plane: int, k: int) -> Lanes:
    """Return a plane's numbers of the entries from k on.

    Past the last entry of a listed run they are 0. Past that of a full one they are of no class.
    """
    return load(table.entries, run.start + plane * run.room + k)


@inlined
def of_classes(table: TableArrays, run: Run, k: int, by_class: Floats) -> Lanes:
    """Return what `by_class` has for the classes of the entries from k on."""
    return take(by_class, table.lists, _list_of(table, run) + k) if run.listed else load(by_class, k)


@inlined
def add_to_classes(table: TableArrays, run: Run, k: int, by_class: Floats, amounts: Lanes) -> None:
    """Add to `by_class` for the classes of the entries from k on. Needs an amount of 0 for a blank entry."""
    if run.listed:
        add_at(by_class, table.lists, _list_of(table, run) + k, amounts)
    else:
        store(by_class, k, load(by_class, k) + amounts)


@inlined
def add_plane(table: TableArrays, run: Run, plane: int, factor: Real, by_class: Floats) -> None:
    """by_class[c] += factor · the plane's number of class c."""
    if run.listed:
        for k in range(0, run.size, LANES):
            add_at(by_class, table.lists, _list_of(table, run) + k, numbers(table, run, plane, k) * factor)
    else:
        for c in range(0, run.size, LANES):
            store(by_class, c, multiply_add(numbers(table, run, plane, c), factor, load(by_class, c)))


@inlined
def find(table: TableArrays, run: Run, c: int) -> int:
    """Return the entry of class c, or `ABSENT`."""
    if not run.listed:
        return c
    for first in range(0, run.size, LANES):
        classes = load(table.lists, _list_of(table, run) + first)
        k = trailing_zeros(~(bits_above(classes, c) | bits_above(c, classes)))
        if k < LANES:
            return int(first + k) if first + k < run.size else ABSENT
    return ABSENT


@inlined
def _allocate(table: TableArrays, row: int, entries: int) -> bool:
    """Point the row to a blank run with room for this many entries, unless the pool has ended."""
    layout, pool, space, room = table.layout, table.entries, table.space, LANES
    while room < entries:
        room *= 2
    listed = room * _LISTED_SHARE <= layout.width
    start = space[trailing_zeros(room)] if listed else 0
    if start:
        space[trailing_zeros(room)] = int(pool[start]) << _LINK_BITS | int(pool[start + 1])
        pool[start] = pool[start + 1] = 0
    else:
        start, room = space[USED], room if listed else layout.width
        end = start + length_of(layout, room)
        if end + LANES > len(pool):
            return False
        space[USED] = end
    table.pointers[_field(table, row, _START)] = start // _GRAIN
    table.pointers[_field(table, row, _ROOM)], table.pointers[_field(table, row, _SIZE)] = room, 0
    for k in range(room * listed):  # Spare entries name different classes, so that `add_at` waits for none.
        table.lists[np.uint64(2 * (start + layout.planes * room) + k)] = k & LANES - 1
    return True


@inlined
def _release(table: TableArrays, run: Run) -> None:
    for k in range(length_of(table.layout, run.room)):
        table.entries[place(run, 0, k)] = 0
    following, table.space[trailing_zeros(run.room)] = table.space[trailing_zeros(run.room)], run.start
    table.entries[run.start] = following >> _LINK_BITS
    table.entries[run.start + 1] = following & (1 << _LINK_BITS) - 1


@inlined
def _append(table: TableArrays, row: int, run: Run, c: int) -> int:
    """Return a new entry for class c. Needs a run that has room, and lists no such entry."""
    if not run.listed:
        return c
    table.lists[_list_of(table, run) + run.size] = c
    table.pointers[_field(table, row, _SIZE)] = run.size + 1
    return run.size


@inlined
def _move_to_more_room(table: TableArrays, row: int, run: Run) -> bool:
    if not _allocate(table, row, run.size + 1):
        return False
    for old in range(run.size):
        larger = run_of(table, row)
        new = _append(table, row, larger, int(np.int64(class_of(table, run, old))))
        for plane in range(table.layout.planes):
            table.entries[place(larger, plane, new)] = table.entries[place(run, plane, old)]
    if run.room:
        _release(table, run)
    return True


@inlined
def enter(table: TableArrays, row: int, c: int) -> int:
    """Return the entry of class c, which is made if need be, or `ABSENT` if the pool has ended."""
    run = run_of(table, row)
    k = find(table, run, c)
    if k != ABSENT or (run.size == run.room and not _move_to_more_room(table, row, run)):
        return k
    return _append(table, row, run_of(table, row), c)


@inlined
def add_count(table: TableArrays, row: int, k: int, amount: np.float32) -> None:
    """Add to the count of entry k, which may move it."""
    run, entries, lists = run_of(table, row), table.entries, table.lists
    entries[place(run, COUNTS, k)] += amount
    if k < run.counted:
        return
    for plane in range(table.layout.planes):
        own, other = place(run, plane, k), place(run, plane, run.counted)
        entries[own], entries[other] = entries[other], entries[own]
    own_class, other_class = _list_of(table, run) + k, _list_of(table, run) + run.counted
    lists[own_class], lists[other_class] = lists[other_class], lists[own_class]
    table.pointers[_field(table, row, _COUNTED)] = run.counted + 1


@inlined
def is_crowded(table: TableArrays) -> bool:
    return bool(table.space[USED] > table.space[LIMIT])


@inlined
def prefetch_run(table: TableArrays, row: int) -> None:
    """Full runs are of common features, and are read in order, so the processor needs no hint for them."""
    run = run_of(table, row)
    length = min(length_of(table.layout, run.room), _PREFETCHED_CELLS) if run.listed else 0
    for at in range(run.start, run.start + length + CELLS_PER_LINE - 1, CELLS_PER_LINE):
        prefetch(table.entries, at)


@inlined
def _is_blank(table: TableArrays, run: Run, k: int) -> bool:
    blank = True
    for plane in range(table.layout.planes):
        blank &= table.entries[place(run, plane, k)] == 0
    return blank


@long_kernel
def copy_rows(source: TableArrays, old_rows: Ints, moved: Ints, heir: int, target: TableArrays) -> None:
    """Fill a blank table with some rows of another, less their blank entries. Column c becomes moved[c].

    Only `heir` may be given several columns, and it gets their sum. Needs a pool that is large enough.
    """
    for number in range(len(old_rows)):
        old_row, row = old_rows[number] * source.layout.stride, number * target.layout.stride
        coming = old_rows[min(number + _ROWS_AHEAD, len(old_rows) - 1)] * source.layout.stride
        prefetch(source.entries, run_of(source, coming).start)
        for at in range(source.layout.header):
            target.cells[row + at] = source.cells[old_row + at]
        old, entries = run_of(source, old_row), 0
        for k in range(old.size if target.layout.pooled else 0):
            entries += not _is_blank(source, old, k)
        if entries:
            _allocate(target, row, entries)
        for k in range(old.size):
            c = moved[class_of(source, old, k)]
            if c == NO_CLASS or _is_blank(source, old, k):
                continue
            run = run_of(target, row)
            new = find(target, run, c) if c == heir else ABSENT
            if new == ABSENT:
                new = _append(target, row, run, c)
            for plane in range(WEIGHTS, source.layout.planes):
                target.entries[place(run, plane, new)] += source.entries[place(old, plane, k)]
            if source.entries[place(old, COUNTS, k)]:
                add_count(target, row, new, source.entries[place(old, COUNTS, k)])


@long_kernel
def find_class(table: TableArrays, plane: int, c: int, places: Ints) -> None:
    """Write for each row the place of the class's number in a plane, or 0 if it has no entry."""
    for number in range(len(places)):
        run = run_of(table, number * table.layout.stride)
        k = find(table, run, c)
        places[number] = 0 if k == ABSENT else run.start + plane * run.room + k


@long_kernel
def scale_plane(table: TableArrays, rows: int, plane: int, factor: np.float32) -> None:
    for number in range(rows):
        run = run_of(table, number * table.layout.stride)
        for k in range(run.size):
            table.entries[place(run, plane, k)] *= factor
