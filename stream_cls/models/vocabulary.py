"""Gives each feature of a labelled document a row of its own, found again by the feature's key.

The index is an open-addressed table, in buckets of one cache line that fill from the left. A slot holds
the top 38 bits of a key above a 26-bit row number, so an unknown feature is told from a known one but for a
chance of rows / 2^38.
"""

from collections.abc import Callable

import numpy as np

from stream_cls.batch import LEARN, Bytes, Features, Flags, Int32s, Ints, Keys
from stream_cls.compiled import bound, inlined, long_kernel
from stream_cls.compiled.intrinsics import PROBED, choose, count_bits, first_empty_or_like, prefetch
from stream_cls.compiled.memory import aligned_zeros, prefault

UNKNOWN = 0  # The row of every feature that has none. It stays all zeros.
MAX_ROWS = 1 << 26
SLOTS_PER_ROW = 2

_ROW_BITS = np.uint64(MAX_ROWS - 1)
_FIRST_SLOTS = 1 << 10
_LOOKAHEAD = np.uint64(32)
_ONE, _BUCKET = np.uint64(1), np.uint64(PROBED)


class Vocabulary:
    def __init__(self) -> None:
        self.slots: Keys = aligned_zeros(_FIRST_SLOTS, np.uint64)
        self.rows = 1

    def assign(
        self, features: Features, actions: Bytes, start: int, end: int, capacity: int, rows: Int32s
    ) -> int:
        """Write the rows of the documents from `start` on, and return where that had to stop.

        It stops at a document to learn whose features might not fit in the index or in `capacity` rows.
        """
        stop, self.rows = _assign(
            self.slots, capacity, features.offsets, features.keys, actions, start, end, rows, self.rows
        )
        return stop

    def unassign(self, keys: Keys, rows: Int32s, kept: int) -> None:
        """Undo the last `assign` for these features, as far as it gave out rows beyond the first `kept`."""
        _unassign(self.slots, keys, rows, self.rows, kept)
        self.rows = kept

    def bind(self, features: Features, actions: Bytes, capacity: int, rows: Int32s) -> Callable[[], bool]:
        """Return a quick call that does `assign` for one document, and says whether it could."""
        fixed = self.slots, capacity, features.offsets, features.keys, actions, 0, 1, rows
        assign = bound(_assign, fixed, (self.rows,))

        def assign_one() -> bool:
            stop, self.rows = assign((self.rows,))
            return bool(stop == 1)

        return assign_one

    def restore(self, slots: Keys, rows: int) -> None:
        self.slots, self.rows = aligned_zeros(len(slots), np.uint64), rows
        self.slots[:] = slots

    def grow(self, capacity: int) -> bool:
        """Enlarge the index, unless it can already hold `capacity` rows."""
        if len(self.slots) >= capacity * SLOTS_PER_ROW:
            return False
        size = capacity * SLOTS_PER_ROW
        while size > 8 * len(self.slots):  # Counting down from the end keeps the last, dearest copy small.
            size //= 4
        self._resize(size)
        return True

    def keep(self, kept: Flags) -> None:
        """Forget the features of all other rows, and close up the numbers.

        A word has the flags of 32 rows below the count of those kept before them. So the words stay in the
        cache, where a new number for each row would not.
        """
        flags = np.zeros(len(kept) // 32 + 1, "<u4")
        flags.view(np.uint8)[: -(-len(kept) // 8)] = np.packbits(kept, bitorder="little")
        counts = np.bitwise_count(flags).astype(np.uint64)
        _renumber(self.slots, (counts.cumsum() - counts) << np.uint64(32) | flags)
        self.rows = int(counts.sum())

    def fit(self, capacity: int) -> None:
        """Give back the memory that `capacity` rows do not need."""
        if len(self.slots) >= capacity * SLOTS_PER_ROW + PROBED:
            self._resize(capacity * SLOTS_PER_ROW)

    def _resize(self, size: int) -> None:
        old, self.slots = self.slots, aligned_zeros(-(-size // PROBED) * PROBED, np.uint64)
        prefault(self.slots[len(self.slots) // 2 :])  # The copy gets there last.
        _copy_entries(old, self.slots)


@inlined
def _home(slots: Keys, key: np.uint64) -> np.uint64:
    """Return a bucket's first slot. Homes rise with keys, so a sweep of one index writes another in order."""
    slot = ((key >> np.uint64(32)) * np.uint64(len(slots))) >> np.uint64(32)
    return slot & ~(_BUCKET - _ONE)


@inlined
def _next(slots: Keys, bucket: np.uint64) -> np.uint64:
    return bucket + _BUCKET if bucket + _BUCKET < np.uint64(len(slots)) else np.uint64(0)


@inlined
def _find(slots: Keys, key: np.uint64) -> np.uint64:
    """Return the slot that holds the key, or the empty one where it belongs."""
    bucket = _home(slots, key)
    step = first_empty_or_like(slots, bucket, key, _ROW_BITS)
    while step >= PROBED:
        bucket = _next(slots, bucket)
        step = first_empty_or_like(slots, bucket, key, _ROW_BITS)
    return bucket + np.uint64(step)


@long_kernel
def _assign(
    slots: Keys,
    capacity: int,
    offsets: Ints,
    keys: Keys,
    actions: Bytes,
    start: int,
    end: int,
    rows: Int32s,
    used: int,
) -> tuple[int, int]:
    last, room = np.uint64(offsets[end] - 1), min(capacity, len(slots) // SLOTS_PER_ROW)
    for i in range(start, end):
        learns = (actions[i] & LEARN) != 0
        # One document takes at most a quarter of the rows; the rest of its new features stay unknown.
        limit = used + min(offsets[i + 1] - offsets[i], capacity // 4) if learns else 0
        if limit > room:
            return i, used
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            prefetch(slots, _home(slots, keys[min(j + _LOOKAHEAD, last)]))
            at = _find(slots, keys[j])
            new = (slots[at] == 0) & (used < limit)
            slots[at] = entry = choose(new, (keys[j] & ~_ROW_BITS) | np.uint64(used), slots[at])
            rows[j] = entry & _ROW_BITS
            used += new
    return end, used


@long_kernel
def _unassign(slots: Keys, keys: Keys, rows: Int32s, used: int, kept: int) -> None:
    """Newest first, which leaves the index exactly as it was."""
    for j in range(len(keys) - 1, -1, -1):
        if used > kept and rows[j] == used - 1:
            slots[_find(slots, keys[j])] = 0
            used -= 1


@long_kernel
def _copy_entries(old: Keys, new: Keys) -> None:
    for entry in old:
        if entry != 0:
            new[_find(new, entry)] = entry


@inlined
def _move_homeward(slots: Keys, bucket: np.uint64, end: np.uint64) -> None:
    """Move out of a bucket the entries for which there is now room nearer home."""
    at = bucket
    while at < end:
        place = _find(slots, slots[at])
        if place == at:
            at += _ONE
        else:
            end -= _ONE
            slots[place], slots[at] = slots[at], slots[end]
            slots[end] = 0


@inlined
def _renumbered(entry: np.uint64, words: Keys) -> np.uint64:
    """Return the entry with its new row, or 0 if it is empty or its row is not kept."""
    row = entry & _ROW_BITS
    word = words[row >> np.uint64(5)]
    up_to_own = word << (np.uint64(63) - (row & np.uint64(31)))  # Its own flag becomes the sign.
    new_row = (word >> np.uint64(32)) + count_bits(up_to_own) - _ONE
    kept: np.uint64 = choose(np.int64(up_to_own) < 0, entry - row + new_row, np.uint64(0))
    return kept


@long_kernel
def _renumber(slots: Keys, words: Keys) -> None:
    """Close up each bucket in turn. Starting after one with room keeps every probe sequence whole."""
    bucket, after_full = np.uint64(0), False
    while slots[bucket + _BUCKET - _ONE] != 0:
        bucket += _BUCKET
    for _ in range(len(slots) // PROBED):
        bucket = free = _next(slots, bucket)
        full = slots[bucket + _BUCKET - _ONE] != 0
        prefetch(slots, bucket + np.uint64(256))
        for k in range(np.uint64(0), _BUCKET):
            entry, slots[bucket + k] = _renumbered(slots[bucket + k], words), 0
            slots[free] = entry
            free += np.uint64(entry != 0)
        if after_full:
            _move_homeward(slots, bucket, free)
        after_full = full
