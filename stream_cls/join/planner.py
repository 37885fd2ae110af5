"""Applies the rules to a batch, event by event: writes operations and records, and expires old records.

The kernel cannot allocate or read the store, so it pauses when it needs either, and resumes where it was.
"""

from typing import NamedTuple

from stream_cls.batch import (
    DOCUMENT,
    LEARN,
    PREDICT,
    RETRACTION,
    TEXT,
    TITLE,
    UNLEARN,
    Bytes,
    Floats,
    Ints,
)
from stream_cls.compiled import inlined, kernel
from stream_cls.join import records, report
from stream_cls.join.clock import Clocks, horizon, tick
from stream_cls.join.index import LOCATOR, Index, find, is_at, key_of, position_of, put, remove
from stream_cls.join.plan import Incoming, Planned
from stream_cls.join.records import FIRST_PART, ID, LABEL_TEXT, Buffer, cell, size_of, string_span, word
from stream_cls.join.rules import LEARNED, UNKNOWN, UNLABELLED, WAITING, label_weight, transition

EXPIRIES_PER_EVENT = 16  # By age. Spreads the work, and the dead letters, when much falls due at once.

# The places in `Ledger.log`.
TAIL, HEAD, SERIAL = 0, 1, 2
# The places in `Progress.cursor`.
EVENT, OPERATIONS, ALLOWANCE, SUBJECT, CURSOR_SIZE = range(5)

# Why the kernel returned.
DONE = 0
NEEDS_ROOM = 1  # For a record of SUBJECT bytes.
NEEDS_WINDOW = 2  # That begins at the tail.
LABEL_EXPIRED = 3  # The record at SUBJECT in the window.
LABEL_DISPLACED = 4  # The record at SUBJECT in the buffer, by another id with the same 64-bit hash.
NOTHING_TO_RETRACT = 5  # For event SUBJECT.


class Ledger(NamedTuple):
    """What lasts from batch to batch, beside the index and the clocks."""

    log: Ints
    counts: Ints
    budget: int


class Progress(NamedTuple):
    """Where the work on a batch stands."""

    cursor: Ints
    spans: Ints  # (strings, 2): scratch space for the strings of the next record.
    first_new: int  # The position of the batch's first record,
    first_new_offset: int  # and its offset in the buffer.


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
        _count(counts, DOCUMENT, UNKNOWN, state, labelled, False)
    return True


@kernel
def plan_events(
    events: Incoming,
    buffer: Buffer,
    window: Buffer,
    window_position: int,
    index: Index,
    clocks: Clocks,
    ledger: Ledger,
    progress: Progress,
    planned: Planned,
) -> int:
    """Carry on with a batch, and say why it paused. The index must have room for every event."""
    cursor, log = progress.cursor, ledger.log
    while True:
        pause = _expire(window, window_position, index, horizon(clocks), ledger, cursor)
        if pause:
            return pause
        e = cursor[EVENT]
        if e == len(events.kinds):
            break
        pause = _plan_event(e, events, buffer, index, ledger, progress, planned)
        if pause in (NEEDS_ROOM, LABEL_DISPLACED):
            return pause
        cursor[EVENT] += 1
        if events.ends[e, ID] > events.starts[e, ID]:
            cursor[ALLOWANCE] = EXPIRIES_PER_EVENT
            if events.times[e] > 0:
                tick(clocks, events.clock_row, events.times[e], log[TAIL], log[HEAD])
        if pause:
            return pause
    for j in range(cursor[OPERATIONS]):
        if planned.served[j] < 0:
            planned.served[j] = cursor[OPERATIONS] + j
    return DONE


@inlined
def _expire(
    window: Buffer, window_position: int, index: Index, too_old: int, ledger: Ledger, cursor: Ints
) -> int:
    log = ledger.log
    while log[HEAD] - log[TAIL] > ledger.budget or (log[TAIL] < too_old and cursor[ALLOWANCE] > 0):
        record = log[TAIL] - window_position
        if record >= len(window.data):
            return NEEDS_WINDOW
        slot = find(index.slots, key_of(window, record))
        is_latest = is_at(index.slots, slot, log[TAIL])
        log[TAIL] += size_of(window, record)
        cursor[ALLOWANCE] -= 1
        if is_latest and _forget(window, record, index, slot) == WAITING:
            cursor[SUBJECT] = record
            return LABEL_EXPIRED
    cursor[ALLOWANCE] = 0
    return DONE


@inlined
def _forget(buffer: Buffer, record: int, index: Index, slot: int) -> int:
    state = int(buffer.data[record + records.STATE])
    remove(index.slots, slot)
    index.held[state] -= 1
    return state


@inlined
def _plan_event(
    e: int, events: Incoming, buffer: Buffer, index: Index, ledger: Ledger, progress: Progress, out: Planned
) -> int:
    cursor, log, spans = progress.cursor, ledger.log, progress.spans
    words, floats = buffer.words, buffer.floats
    kind, starts, ends = events.kinds[e], events.starts[e], events.ends[e]
    has_id, labelled = ends[ID] > starts[ID], ends[LABEL_TEXT] > starts[LABEL_TEXT]
    to_offset = progress.first_new_offset - progress.first_new

    # What is known about the id: `old` is its latest record.
    slot, old, old_state = 0, -1, UNKNOWN
    if has_id:
        slot = find(index.slots, events.id_keys[e])
        if index.slots[slot, LOCATOR]:
            position = position_of(index.slots[slot, LOCATOR])
            old = position + to_offset if position >= progress.first_new else events.stored[e]
            old_state = int(buffer.data[old + records.STATE])
            if not records.string_equals(buffer, old, ID, starts[ID], ends[ID]):
                if _forget(buffer, old, index, slot) == WAITING:
                    cursor[SUBJECT] = old
                    return LABEL_DISPLACED
                slot, old, old_state = find(index.slots, events.id_keys[e]), -1, UNKNOWN
    state = old_state
    if kind == DOCUMENT and state >= UNLABELLED and not _has_text(buffer, old, starts, ends):
        state = UNKNOWN
    if kind == RETRACTION and state == UNKNOWN:
        cursor[SUBJECT] = e
        return NOTHING_TO_RETRACT
    has_label = state in (WAITING, LEARNED)
    same_label = has_label and words[word(old, records.LABEL_KEY)] == events.label_keys[e]
    actions, next_state = transition(state, kind, labelled, same_label)
    if kind != DOCUMENT and next_state == state and (same_label or kind == RETRACTION):
        ledger.counts[report.REPEATS] += 1
        return DONE

    # Which of the event's and the old record's contents go on. A learned document stays as it was learned.
    keeps_label = has_label and kind == DOCUMENT and not actions & UNLEARN
    keeps_parts = state == LEARNED or (state >= UNLABELLED and kind != DOCUMENT)
    for s in range(len(spans)):
        kept = keeps_parts if s >= FIRST_PART else keeps_label and s == LABEL_TEXT
        spans[s, 0], spans[s, 1] = string_span(buffer, old, s) if kept else (starts[s], ends[s])
    if next_state < UNLABELLED:
        spans = spans[: records.SOURCE + 1]
        spans[records.SOURCE, 0], spans[records.SOURCE, 1] = events.source_start, events.source_end
    width = out.recalled.classes.shape[1] if next_state >= UNLABELLED else 0
    new, size = log[HEAD] + to_offset, records.size_for(spans, width)
    if has_id and new + size > len(buffer.data):
        cursor[SUBJECT] = size
        return NEEDS_ROOM
    document_weight = events.weights[e] if kind == DOCUMENT else 0.0
    if document_weight == 0 and state >= UNLABELLED:
        document_weight = floats[cell(old, records.DOCUMENT_WEIGHT)]
    weight = floats[cell(old, records.LABEL_WEIGHT)] if keeps_label else events.weights[e]
    if actions & LEARN:
        weight = label_weight(weight, document_weight)

    _count(ledger.counts, kind, state, next_state, labelled, same_label)
    if state == WAITING and kind == DOCUMENT:
        report.count_delay(ledger.counts, events.times[e], words[word(old, records.TIME)])
    elif state == UNLABELLED and next_state == LEARNED:
        report.count_delay(ledger.counts, words[word(old, records.TIME)], events.times[e])

    j, answered_by = cursor[OPERATIONS], -1
    if actions:
        cursor[OPERATIONS] += 1
        log[SERIAL] += actions != PREDICT
        out.events[j], out.actions[j], out.serials[j] = e, actions, log[SERIAL]
        for p in range(out.part_starts.shape[1]):
            s = FIRST_PART + p
            span = (starts[s], ends[s]) if actions == PREDICT else (spans[s, 0], spans[s, 1])
            out.part_starts[j, p], out.part_ends[j, p] = span
        if actions & LEARN:
            out.label_spans[0, j], out.label_spans[1, j] = spans[LABEL_TEXT, 0], spans[LABEL_TEXT, 1]
            out.weights[j] = weight
        if actions & UNLEARN:
            out.previous_spans[0, j], out.previous_spans[1, j] = string_span(buffer, old, LABEL_TEXT)
            out.previous_weights[j] = floats[cell(old, records.LABEL_WEIGHT)]
            out.previous_serials[j] = words[word(old, records.SERIAL)]
        if actions & PREDICT:
            answered_by = j
        elif old >= progress.first_new_offset:
            answered_by = words[word(old, records.ANSWERED_BY)]
        out.served[j] = answered_by
        if answered_by < 0:
            records.read_answer(buffer, old, out.recalled, j)

    if has_id:
        records.begin(buffer, new, next_state, spans, width)
        words[word(new, records.ANSWERED_BY)] = answered_by
        if actions and answered_by < 0:
            records.write_answer(buffer, new, out.recalled, j)
        words[word(new, records.TIME)] = (
            words[word(old, records.TIME)] if state >= UNLABELLED else events.times[e]
        )
        key = words[word(old, records.LABEL_KEY)] if keeps_label else events.label_keys[e]
        words[word(new, records.LABEL_KEY)] = key
        if next_state == WAITING:
            words[word(new, records.PLACE)] = events.places[e]
        elif next_state == LEARNED:
            words[word(new, records.SERIAL)] = (
                log[SERIAL] if actions & LEARN else words[word(old, records.SERIAL)]
            )
        floats[cell(new, records.DOCUMENT_WEIGHT)] = document_weight
        floats[cell(new, records.LABEL_WEIGHT)] = weight
        put(index.slots, slot, events.id_keys[e], log[HEAD], size)
        index.held[old_state] -= old >= 0
        index.held[next_state] += 1
        log[HEAD] += size
    return DONE


@inlined
def _has_text(buffer: Buffer, record: int, starts: Ints, ends: Ints) -> bool:
    for s in (FIRST_PART + TITLE, FIRST_PART + TEXT):
        if not records.string_equals(buffer, record, s, starts[s], ends[s]):
            return False
    return True


@inlined
def _count(counts: Ints, kind: int, state: int, next_state: int, labelled: bool, same_label: bool) -> None:
    """Count an event that is not a mere repeat."""
    counts[report.SEEN] += state < UNLABELLED <= next_state
    counts[report.LABELLED] += state < LEARNED == next_state
    counts[report.CORRECTIONS] += labelled and not same_label and state in (WAITING, LEARNED)
    counts[report.RETRACTIONS] += kind == RETRACTION
    counts[report.REPEATS] += same_label
