"""Walks a batch event by event, and expires old records between them.

The kernel cannot allocate or read the store, so it pauses when it needs either, and resumes where it was.
"""

from stream_cls.batch import DOCUMENT, PREDICT, Bytes, Floats, Ints
from stream_cls.compiled import inlined, kernel
from stream_cls.join.clock import CONFIRMATION, EXPIRY, Clocks, horizon, tick
from stream_cls.join.counters import (
    ALLOWANCE,
    ANSWERS_DUE,
    DONE,
    EVENT,
    HEAD,
    LABEL_DISPLACED,
    LABEL_EXPIRED,
    NEEDS_ROOM,
    NEEDS_WINDOW,
    NOT_YET_DUE,
    OPERATIONS,
    SERIAL,
    SUBJECT,
    TAIL,
    BatchProgress,
    JoinCounters,
)
from stream_cls.join.index import Index, find, forget, is_at, key_of, prefetch_after
from stream_cls.join.plan import Incoming, Planned
from stream_cls.join.records import ID, STATE, Buffer, size_of
from stream_cls.join.report import count_event
from stream_cls.join.rules import UNKNOWN, WAITING, label_weight, transition
from stream_cls.join.step import plan_event

EXPIRIES_PER_EVENT = 16  # By age. Spreads the work, and the dead letters, when much falls due at once.


@kernel
def plan_without_ids(
    id_starts: Ints,
    id_ends: Ints,
    label_starts: Ints,
    label_ends: Ints,
    given_weights: Floats,
    log: Ints,
    counts: Ints,
    actions: Bytes,
    weights: Floats,
    serials: Ints,
) -> bool:
    """Plan a batch in which no event has an id, or else return False and change nothing."""
    for e in range(len(actions)):
        if id_ends[e] > id_starts[e]:
            return False
    for e in range(len(actions)):
        labelled = label_ends[e] > label_starts[e]
        actions[e], state = transition(UNKNOWN, DOCUMENT, labelled, False)
        weights[e] = label_weight(given_weights[e], 0.0) if labelled else 1.0
        log[SERIAL] += actions[e] != PREDICT
        serials[e] = log[SERIAL]
        count_event(counts, DOCUMENT, UNKNOWN, state, labelled, False)
    return True


@kernel
def plan_events(
    events: Incoming,
    buffer: Buffer,
    window: Buffer,
    window_position: int,
    index: Index,
    clocks: Clocks,
    counters: JoinCounters,
    progress: BatchProgress,
    planned: Planned,
) -> int:
    """Carry on with a batch, and say why it paused. The index must have room for every event."""
    cursor, log = progress.cursor, counters.log
    while True:
        if horizon(clocks, CONFIRMATION) > log[NOT_YET_DUE]:
            return ANSWERS_DUE
        pause = _expire(window, window_position, index, horizon(clocks, EXPIRY), counters, cursor)
        if pause:
            return pause
        e = cursor[EVENT]
        if e == len(events.kinds):
            break
        prefetch_after(index.slots, events.id_keys, e)
        pause = plan_event(e, events, buffer, index, counters, progress, planned)
        if pause in (NEEDS_ROOM, LABEL_DISPLACED):
            return pause
        cursor[EVENT] += 1
        if events.ends[e, ID] > events.starts[e, ID]:
            cursor[ALLOWANCE] = EXPIRIES_PER_EVENT
            if events.times[e] > 0:
                tick(clocks, events.clock_rows[e], events.times[e], log[TAIL], log[HEAD])
        if pause:
            return pause
    for j in range(cursor[OPERATIONS]):
        if planned.served[j] < 0:
            planned.served[j] = cursor[OPERATIONS] + j
    return DONE


@inlined
def _expire(
    window: Buffer, window_position: int, index: Index, too_old: int, counters: JoinCounters, cursor: Ints
) -> int:
    log = counters.log
    while log[HEAD] - log[TAIL] > counters.budget or (log[TAIL] < too_old and cursor[ALLOWANCE] > 0):
        record = log[TAIL] - window_position
        if record >= len(window.data):
            return NEEDS_WINDOW
        slot = find(index.slots, key_of(window, record))
        is_latest = is_at(index.slots, slot, log[TAIL])
        log[TAIL] += size_of(window, record)
        cursor[ALLOWANCE] -= 1
        if is_latest and forget(index, slot, window.data[record + STATE]) == WAITING:
            cursor[SUBJECT] = record
            return LABEL_EXPIRED
    cursor[ALLOWANCE] = 0
    return DONE
