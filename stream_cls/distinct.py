"""Finds the distinct strings of a batch, so that Python handles each label once and not once an event."""

import numpy as np

from stream_cls.batch import Bytes, Ints, Keys, Strings
from stream_cls.compiled import kernel
from stream_cls.compiled.hashing import hash_bytes


def distinct(strings: Strings) -> tuple[list[str], Ints]:
    """Return the distinct strings in order of first appearance, and each string's index among them."""
    size = strings.size
    codes, firsts = np.empty(size, np.int64), np.empty(size, np.int64)
    slots = np.full(2 << size.bit_length(), -1, np.int64)
    count = _number_strings(*strings, slots, np.empty(size, np.uint64), codes, firsts)
    return [strings.text(first) for first in firsts[:count].tolist()], codes


@kernel
def _number_strings(
    data: Bytes, starts: Ints, ends: Ints, slots: Ints, hashes: Keys, codes: Ints, firsts: Ints
) -> int:
    count, mask = 0, len(slots) - 1
    for i in range(len(starts)):
        value = hash_bytes(data, starts[i], ends[i])
        slot = np.int64(value) & mask
        while slots[slot] >= 0 and hashes[slots[slot]] != value:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], hashes[count], firsts[count] = count, value, i
            count += 1
        codes[i] = slots[slot]
    return count
