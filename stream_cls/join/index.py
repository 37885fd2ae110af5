"""Finds the latest record of an id: a table with linear probing, 16 bytes a slot, rebuilt from the log.

A slot holds the hash of an id and a locator, or two zeros. A locator is a record's position, times 64,
plus the number of bits in its size, so that one read fetches the record.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Bytes, Ints
from stream_cls.compiled import inlined, kernel, long_kernel
from stream_cls.compiled.hashing import hash_bytes
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.errors import StateError
from stream_cls.join.records import ID, STATE, Buffer, size_of, string_span
from stream_cls.join.rules import STATES, UNKNOWN

KEY, LOCATOR = 0, 1
SIZE_BITS = 6
_MAX_LOAD = 0.7
_KEYS_AHEAD = 16


class Index(NamedTuple):
    slots: Ints  # (a power of two, 2)
    held: Ints  # How many ids are in each state.

    @staticmethod
    def empty() -> "Index":
        return Index(np.zeros((16, 2), np.int64), np.zeros(STATES, np.int64))

    def with_room_for(self, more: int) -> "Index":
        needed = (sum(self.held.tolist()) + more) / _MAX_LOAD
        if needed < len(self.slots):
            return self
        larger = Index(np.zeros((1 << int(needed).bit_length(), 2), np.int64), self.held)
        _rehash(self.slots, larger.slots)
        return larger


def index_of(windows: Iterable[tuple[int, Buffer]], held: list[int]) -> Index:
    """Index a stored log, which should have so many ids in each state."""
    index = Index.empty().with_room_for(sum(held))
    states = np.empty(len(index.slots), np.uint8)
    for position, window in windows:
        prefetch_records(index.slots, window)
        add_records(index, window, position, states)
    if index.held.tolist() != held:
        raise StateError("the remembered documents are not those that the checkpoint describes")
    return index


@inlined
def locator_of(position: int, size: int) -> int:
    bits = 6
    while 1 << bits < size:
        bits += 1
    return position << SIZE_BITS | bits


@inlined
def position_of(locator: int) -> int:
    return locator >> SIZE_BITS


@inlined
def key_of(buffer: Buffer, record: int) -> np.int64:
    start, end = string_span(buffer, record, ID)
    return np.int64(hash_bytes(buffer.data, start, end))


@inlined
def find(slots: Ints, key: np.int64) -> int:
    """Return the slot that holds the key, or the free one where it belongs."""
    mask = len(slots) - 1
    slot = int(key & mask)
    while slots[slot, LOCATOR] and slots[slot, KEY] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def is_at(slots: Ints, slot: int, position: int) -> bool:
    return bool(slots[slot, LOCATOR] != 0 and position_of(slots[slot, LOCATOR]) == position)


@inlined
def put(slots: Ints, slot: int, key: np.int64, position: int, size: int) -> None:
    slots[slot, KEY] = key
    slots[slot, LOCATOR] = locator_of(position, size)


@inlined
def forget(index: Index, slot: int, state: int) -> int:
    """Drop the id in a slot, and return the state that it is said to be in."""
    index.held[state] -= 1
    _remove(index.slots, slot)
    return int(state)


@inlined
def _remove(slots: Ints, gap: int) -> None:
    """Free a slot, and move later entries back so that no tombstone is needed (Knuth's algorithm R)."""
    mask = len(slots) - 1
    slot = (gap + 1) & mask
    while slots[slot, LOCATOR]:
        if (slot - slots[slot, KEY]) & mask >= (slot - gap) & mask:
            slots[gap, KEY], slots[gap, LOCATOR] = slots[slot, KEY], slots[slot, LOCATOR]
            gap = slot
        slot = (slot + 1) & mask
    slots[gap, KEY] = slots[gap, LOCATOR] = 0


@inlined
def _prefetch_slot(slots: Ints, key: np.int64) -> None:
    prefetch(slots, 2 * (key & (len(slots) - 1)))


@inlined
def prefetch_after(slots: Ints, keys: Ints, i: int) -> None:
    """Start loading the slot of a key that comes some way after key i."""
    _prefetch_slot(slots, keys[min(i + _KEYS_AHEAD, len(keys) - 1)])


@kernel
def look_up(slots: Ints, data: Bytes, starts: Ints, ends: Ints, keys: Ints, locators: Ints) -> int:
    """Write each id's key and locator (0 if it has no record), and return how many have one."""
    for i in range(len(starts)):
        keys[i] = np.int64(hash_bytes(data, starts[i], ends[i]))
    found = 0
    for i in range(len(starts)):
        prefetch_after(slots, keys, i)
        locators[i] = slots[find(slots, keys[i]), LOCATOR] if ends[i] > starts[i] else 0
        found += locators[i] != 0
    return found


@kernel
def prefetch_records(slots: Ints, buffer: Buffer) -> None:
    record = 0
    while record < len(buffer.data):
        _prefetch_slot(slots, key_of(buffer, record))
        record += size_of(buffer, record)


@long_kernel
def add_records(index: Index, buffer: Buffer, position: int, states: Bytes) -> None:
    """Index the records that begin at `position` of the log. `states` keeps the state in each slot."""
    record = 0
    while record < len(buffer.data):
        if buffer.data[record + STATE] == UNKNOWN:  # It is void.
            record += size_of(buffer, record)
            continue
        key = key_of(buffer, record)
        slot = find(index.slots, key)
        if index.slots[slot, LOCATOR]:
            index.held[states[slot]] -= 1
        elif index.held.sum() >= len(index.slots) - 1:
            return  # Far more ids than expected, which the caller will notice.
        states[slot] = buffer.data[record + STATE]
        index.held[states[slot]] += 1
        put(index.slots, slot, key, position + record, size_of(buffer, record))
        record += size_of(buffer, record)


@kernel
def latest_in_state(slots: Ints, buffer: Buffer, position: int, state: int, found: Ints) -> int:
    """Write the offsets of the records in this state that none has replaced, and return their number."""
    record = count = 0
    while record < len(buffer.data):
        if buffer.data[record + STATE] == state and is_at(
            slots, find(slots, key_of(buffer, record)), position + record
        ):
            found[count] = record
            count += 1
        record += size_of(buffer, record)
    return count


@long_kernel
def _rehash(old: Ints, new: Ints) -> None:
    for i in range(len(old)):
        if old[i, LOCATOR]:
            slot = find(new, old[i, KEY])
            new[slot, KEY], new[slot, LOCATOR] = old[i, KEY], old[i, LOCATOR]
