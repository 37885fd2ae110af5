"""Takes the records of erased ids out of the log, and leaves all others where they are.

Clocks and the index know records by their positions, so a void record of the same size takes the place.
"""

import numpy as np

from stream_cls.batch import Answers, Ints
from stream_cls.compiled import kernel
from stream_cls.join import records
from stream_cls.join.index import Index, find, forget, is_at, key_of
from stream_cls.join.records import HEADER_BYTES, Buffer, size_of
from stream_cls.join.rules import UNKNOWN

POSITION, SIZE, KEY, STATE = range(4)
"""The columns that describe records."""

NO_RECORDS = np.zeros((0, 4), np.int64)


def records_in(window: Buffer, position: int) -> Ints:
    """Describe each record that is not void, in a window that begins at this position."""
    found = np.empty((len(window.data) // HEADER_BYTES, 4), np.int64)
    return found[: _describe(window, position, found)]


def void_record(size: int) -> memoryview:
    buffer = Buffer.over(np.zeros(size, np.uint8))
    buffer.words[records.ANSWERED_BY], buffer.cells[records.SIZE] = -1, size
    records.seal(buffer, 0, size, Answers.blank(0, 1))
    return buffer.data.data


@kernel
def _describe(window: Buffer, position: int, found: Ints) -> int:
    record = count = 0
    while record < len(window.data):
        size, state = size_of(window, record), window.data[record + records.STATE]
        if state != UNKNOWN:
            found[count, POSITION], found[count, SIZE] = position + record, size
            found[count, KEY], found[count, STATE] = key_of(window, record), state
            count += 1
        record += size
    return count


@kernel
def forget_records(index: Index, described: Ints) -> None:
    """Drop each id whose latest record is among these."""
    for i in range(len(described)):
        slot = find(index.slots, described[i, KEY])
        if is_at(index.slots, slot, described[i, POSITION]):
            forget(index, slot, described[i, STATE])
