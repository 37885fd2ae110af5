"""The counters that the join's kernels share, and the reasons for which they pause."""

from typing import NamedTuple

from stream_cls.batch import Bytes, Ints

# The places in `JoinCounters.log`.
TAIL, HEAD, SERIAL = 0, 1, 2
NOT_YET_DUE = 3  # The position from which answers still wait to be confirmed.
# The places in `BatchProgress.cursor`.
EVENT, OPERATIONS, ALLOWANCE, SUBJECT, CURSOR_SIZE = range(5)

# Why a kernel returned.
DONE = 0
NEEDS_ROOM = 1  # For a record of SUBJECT bytes.
NEEDS_WINDOW = 2  # That begins at the tail.
LABEL_EXPIRED = 3  # The record at SUBJECT in the window.
LABEL_DISPLACED = 4  # The record at SUBJECT in the buffer, by another id with the same 64-bit hash.
NOTHING_TO_RETRACT = 5  # For event SUBJECT.
ANSWERS_DUE = 6  # From NOT_YET_DUE up to the horizon of confirmation.
# Why the conditional label or retraction of event SUBJECT does not count.
FORGOTTEN, TEXT_CHANGED, LABEL_CHANGED, LABEL_STANDS = 7, 8, 9, 10


class JoinCounters(NamedTuple):
    """What lasts from batch to batch, beside the index and the clocks."""

    log: Ints
    counts: Ints
    budget: int
    confirming: bool


class BatchProgress(NamedTuple):
    """Where the work on a batch stands."""

    cursor: Ints
    spans: Ints  # (strings, 2): scratch space for the spans of strings, at least four.
    marks: Bytes  # Scratch space for `is_revision`.
    first_new: int  # The position of the batch's first record,
    first_new_offset: int  # and its offset in the buffer.
