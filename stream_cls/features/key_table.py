"""A hash table from keys to integers that kernels can read."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Ints, Keys
from stream_cls.compiled import inlined, kernel

ABSENT = -1


class KeyTable(NamedTuple):
    """Linear probing in a power of two of slots, at most half of them used. The key 0 marks a free one."""

    keys: Keys
    values: Ints

    @staticmethod
    def empty(room: int) -> "KeyTable":
        slots = 2 << max(room - 1, 0).bit_length()
        return KeyTable(np.zeros(slots, np.uint64), np.full(slots, ABSENT, np.int64))

    @staticmethod
    def of(values: Mapping[int, int]) -> "KeyTable":
        table = KeyTable.empty(len(values))
        put_all(table, np.array(list(values), np.uint64), np.array(list(values.values()), np.int64))
        return table


@inlined
def _slot_of(table: KeyTable, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(table.keys) - 1)
    slot = key & mask
    while table.keys[slot] != key and table.keys[slot] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def get(table: KeyTable, key: np.uint64) -> int:
    """Return the key's value, or ABSENT."""
    return int(table.values[_slot_of(table, key)])


@kernel
def put_all(table: KeyTable, keys: Keys, values: Ints) -> None:
    for i in range(len(keys)):
        slot = _slot_of(table, keys[i])
        table.keys[slot], table.values[slot] = keys[i], values[i]
