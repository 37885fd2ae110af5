"""Gives each feature of a labelled document a row of its own, found again by the feature's key.

The index is an open-addressed table. A slot holds the top 38 bits of a key above a 26-bit row number,
so an unknown feature is told from a known one but for a chance of rows / 2^38.
"""

from collections.abc import Callable

import numpy as np

from stream_cls.batch import LEARN, Bytes, Features, Int32s, Ints, Keys
from stream_cls.compiled import inlined, long_kernel, unchecked
from stream_cls.compiled.intrinsics import PROBED, choose, first_empty_or_like, prefetch

UNKNOWN = 0  # The row of every feature that has none. It stays all zeros.
MAX_ROWS = 1 << 26
SLOTS_PER_ROW = 2

_ROW_BITS = np.uint64(MAX_ROWS - 1)
_FIRST_SLOTS = 1 << 10
_LOOKAHEAD = np.uint64(32)
_SWEPT = 512  # Slots at a time.


class Vocabulary:
    def __init__(self) -> None:
        self.slots: Keys = np.zeros(_FIRST_SLOTS, np.uint64)
        self.rows = 1

    def assign(
        self, features: Features, actions: Bytes, start: int, end: int, capacity: int, rows: Int32s
    ) -> int:
        """Write the rows of the documents from `start` on, and return where that had to stop.

        It stops at a document to learn whose features might not fit in the index or in `capacity` rows.
        """
        stop, self.rows = _assign(
            self.slots, self.rows, capacity, features.offsets, features.keys, actions, start, end, rows
        )
        return stop

    def bind(self, features: Features, actions: Bytes, capacity: int, rows: Int32s) -> Callable[[], bool]:
        """Return a quick call that does `assign` for one document, and says whether it could."""
        rest = capacity, features.offsets, features.keys, actions, 0, 1, rows
        assign = unchecked(_assign, self.slots, self.rows, *rest)

        def assign_one() -> bool:
            stop, self.rows = assign(self.slots, self.rows, *rest)
            return stop == 1

        return assign_one

    def grow(self, capacity: int) -> bool:
        """Enlarge the index, unless it can already hold `capacity` rows."""
        if len(self.slots) >= capacity * SLOTS_PER_ROW:
            return False
        size = capacity * SLOTS_PER_ROW
        while size > 8 * len(self.slots):  # Counting down from the end keeps the last, dearest copy small.
            size //= 4
        self._resize(size)
        return True

    def renumber(self, new_rows: Int32s, rows: int, capacity: int) -> None:
        """Move each feature to new_rows[its row], or forget it where that is `UNKNOWN`."""
        _renumber(self.slots, new_rows, np.empty(_SWEPT, np.uint64))
        self.rows = rows
        self.fit(capacity)

    def fit(self, capacity: int) -> None:
        """Give back the memory that `capacity` rows do not need."""
        if len(self.slots) > capacity * SLOTS_PER_ROW:
            self._resize(capacity * SLOTS_PER_ROW)

    def _resize(self, size: int) -> None:
        old, self.slots = self.slots, np.zeros(size, np.uint64)
        _copy_entries(old, self.slots)


@inlined
def _home(slots: Keys, key: np.uint64) -> np.int64:
    """Homes rise with keys, so a sweep over one index writes to another in order."""
    return np.int64(((key >> np.uint64(32)) * np.uint64(len(slots))) >> np.uint64(32))


@inlined
def _find(slots: Keys, key: np.uint64) -> np.uint64:
    """Return the slot that holds the key, or the empty one where it belongs."""
    at = np.uint64(_home(slots, key))
    while slots[at] != 0 and (slots[at] ^ key) > _ROW_BITS:
        at += np.uint64(1)
        if at == np.uint64(len(slots)):
            at = np.uint64(0)
    return at


@inlined
def _find_quickly(slots: Keys, key: np.uint64) -> np.uint64:
    """Do as `_find` does, trying several slots at once, to spare a branch that is hard to guess."""
    home = _home(slots, key)
    if home + PROBED <= len(slots):
        step = first_empty_or_like(slots, home, key, _ROW_BITS)
        if step < PROBED:
            return np.uint64(home + step)
    return _find(slots, key)


@long_kernel
def _assign(
    slots: Keys,
    used: int,
    capacity: int,
    offsets: Ints,
    keys: Keys,
    actions: Bytes,
    start: int,
    end: int,
    rows: Int32s,
) -> tuple[int, int]:
    last, room = np.uint64(offsets[end] - 1), min(capacity, len(slots) // SLOTS_PER_ROW)
    for i in range(start, end):
        learns = (actions[i] & LEARN) != 0
        # One document takes at most a quarter of the rows; the rest of its new features stay unknown.
        limit = used + min(offsets[i + 1] - offsets[i], capacity // 4) if learns else 0
        if limit > room:
            return i, used
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            coming = _home(slots, keys[min(j + _LOOKAHEAD, last)])
            prefetch(slots, coming)
            prefetch(slots, coming + PROBED - 1)
            at = _find_quickly(slots, keys[j])
            new = (slots[at] == 0) & (used < limit)
            slots[at] = entry = choose(new, (keys[j] & ~_ROW_BITS) | np.uint64(used), slots[at])
            rows[j] = entry & _ROW_BITS
            used += new
    return end, used


@long_kernel
def _copy_entries(old: Keys, new: Keys) -> None:
    for entry in old:
        if entry != 0:
            new[_find(new, entry)] = entry


@long_kernel
def _renumber(slots: Keys, new_rows: Int32s, taken: Keys) -> None:
    """Take the entries out and put them back. Starting at a gap keeps every probe sequence whole."""
    gap = 0
    while slots[gap] != 0:
        gap += 1
    for start, end in ((gap, len(slots)), (0, gap)):
        for first in range(start, end, len(taken)):
            block, count, kept = slots[first : min(first + len(taken), end)], 0, 0
            for at in range(len(block)):
                taken[np.uint64(count)] = entry = block[at]
                prefetch(new_rows, np.int64(entry & _ROW_BITS))
                block[at] = 0
                count += entry != 0
            for k in range(count):
                row = new_rows[taken[k] & _ROW_BITS]
                taken[np.uint64(kept)] = (taken[k] & ~_ROW_BITS) | np.uint64(row)
                kept += row != UNKNOWN
            for entry in taken[:kept]:
                slots[_find(slots, entry)] = entry
