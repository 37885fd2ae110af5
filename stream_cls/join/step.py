"""Applies the rules to one event: reads the last record of its id, and writes an operation and a record."""

from typing import NamedTuple

from stream_cls.batch import (
    DOCUMENT,
    FIRST_FIELD,
    LABEL,
    LEARN,
    PREDICT,
    REPEAT,
    RETRACTION,
    TAUGHT,
    TEXT,
    TITLE,
    UNLEARN,
    UNSERVED,
    Ints,
)
from stream_cls.compiled import inlined
from stream_cls.join import records, report
from stream_cls.join.conditions import revision_of
from stream_cls.join.counters import (
    DONE,
    HEAD,
    LABEL_DISPLACED,
    NEEDS_ROOM,
    NOTHING_TO_RETRACT,
    OPERATIONS,
    SERIAL,
    SUBJECT,
    BatchProgress,
    JoinCounters,
)
from stream_cls.join.index import LOCATOR, Index, find, forget, position_of, put
from stream_cls.join.plan import Incoming, Planned
from stream_cls.join.records import FIRST_PART, ID, LABEL_TEXT, Buffer, cell, string_span, word
from stream_cls.join.revisions import is_revision
from stream_cls.join.rules import (
    LEARNED,
    RETRACTED,
    UNKNOWN,
    UNLABELLED,
    WAITING,
    is_overruled,
    label_weight,
    outranks_teacher,
    transition,
    unmet_condition,
    without_taught,
)


class Transition(NamedTuple):
    """What one event does to its id."""

    event: int
    old: int  # The id's last record. It means nothing if `state` is UNKNOWN.
    state: int
    next_state: int
    actions: int
    keeps_label: bool  # The old record's label goes on, and not the event's.
    keeps_parts: bool  # Likewise for its document.
    brings_document: bool


@inlined
def plan_event(
    e: int,
    events: Incoming,
    buffer: Buffer,
    index: Index,
    counters: JoinCounters,
    progress: BatchProgress,
    out: Planned,
) -> int:
    """Return DONE or a reason to pause. After NEEDS_ROOM and LABEL_DISPLACED, plan the event again."""
    cursor, log, kind, key = progress.cursor, counters.log, int(events.kinds[e]), events.id_keys[e]
    has_id = events.ends[e, ID] > events.starts[e, ID]
    labelled = events.ends[e, LABEL_TEXT] > events.starts[e, LABEL_TEXT]
    to_offset = progress.first_new_offset - progress.first_new

    slot, old = find(index.slots, key), -1
    if has_id and index.slots[slot, LOCATOR]:
        position = position_of(index.slots[slot, LOCATOR])
        old = position + to_offset if position >= progress.first_new else events.stored[e]
        if not _same_string(e, events, buffer, old, ID):
            if forget(index, slot, buffer.data[old + records.STATE]) == WAITING:
                cursor[SUBJECT] = old
                return LABEL_DISPLACED
            slot, old = find(index.slots, key), -1
    state, brings_document = _state_for(e, events, buffer, old, progress)
    unanswered = False
    if events.conditional[e]:
        unmet = _unmet_condition(e, events, buffer, old, state, out.part_starts.shape[1])
        if unmet:
            cursor[SUBJECT] = e
            return unmet
        if _replaces_text(e, events, buffer, old, state, out.part_starts.shape[1]):
            state = UNKNOWN
        if state < UNLABELLED:
            kind, unanswered = DOCUMENT, True
    if kind == RETRACTION and state == UNKNOWN:
        cursor[SUBJECT] = e
        return NOTHING_TO_RETRACT

    old_key = buffer.words[word(old, records.LABEL_KEY)] if state in (WAITING, LEARNED) else 0
    same_label, state_before = labelled and old_key == events.label_keys[e], state
    if events.label_keys[e] < 0 and outranks_teacher(state, old_key < 0):
        if kind != DOCUMENT:
            counters.counts[report.REPEATS] += 1
            return DONE
        labelled = False
    if old_key < 0:
        parts = out.part_starts.shape[1]
        edited = state == LEARNED and brings_document and not _same_parts(e, events, buffer, old, parts)
        state = without_taught(state, labelled, same_label, edited)
    has_label = state in (WAITING, LEARNED)
    same_label = has_label and same_label
    same_as_own = (
        brings_document and labelled and state >= UNLABELLED and _is_own_label(e, events, buffer, old)
    )
    overruled = is_overruled(state, same_label, same_as_own)
    labelled = labelled and not overruled
    actions, next_state = transition(state, kind, labelled, same_label)
    if unanswered:
        actions &= ~PREDICT
    is_repeat = kind != DOCUMENT and next_state == state and (same_label or kind == RETRACTION)
    if is_repeat and not actions:
        counters.counts[report.REPEATS] += 1
        return DONE
    keeps_label = next_state == RETRACTED or (
        has_label and (kind == DOCUMENT or is_repeat) and not actions & UNLEARN
    )
    # A learned document stays as it was learned, so that it can be unlearned.
    keeps_parts = state == LEARNED or (state >= UNLABELLED and not brings_document)
    writes_record = has_id and not is_repeat
    change = Transition(e, old, state, next_state, actions, keeps_label, keeps_parts, brings_document)

    spans = progress.spans[: _choose_strings(change, events, buffer, progress.spans)]
    width = out.recalled.classes.shape[1] if next_state >= UNLABELLED else 0
    has_past = state != UNKNOWN and next_state >= UNLABELLED
    new, size = log[HEAD] + to_offset, records.size_for(spans, width, has_past)
    if writes_record and new + size > len(buffer.data):
        cursor[SUBJECT] = size
        return NEEDS_ROOM

    taught = (old_key if keeps_label else events.label_keys[e]) < 0 and next_state == LEARNED
    if taught:
        report.count_event(counters.counts, kind, state, UNLABELLED, False, False)
    else:
        report.count_event(counters.counts, kind, state, next_state, labelled, same_label or overruled)
        if state == WAITING and kind == DOCUMENT:
            report.count_delay(counters.counts, events.times[e], buffer.words[word(old, records.TIME)])
        elif state == UNLABELLED and next_state == LEARNED:
            report.count_delay(counters.counts, buffer.words[word(old, records.TIME)], events.times[e])
    if state_before == LEARNED != state:
        log[SERIAL] += 1
        _write_unlearning(e, old, buffer, log[SERIAL], out, cursor[OPERATIONS])
        _point_at_answer(change, buffer, progress.first_new_offset, out, cursor[OPERATIONS])
        cursor[OPERATIONS] += 1
    j, left = cursor[OPERATIONS], actions
    # An operation has one document, so a new version is predicted apart from the one that has the label.
    apart = (
        keeps_parts and kind == DOCUMENT and not _same_parts(e, events, buffer, old, out.part_starts.shape[1])
    )
    while left:
        j, own = cursor[OPERATIONS], PREDICT if apart and left & PREDICT else left
        left -= own
        cursor[OPERATIONS] += 1
        log[SERIAL] += own != PREDICT
        _write_operation(change, own, events, buffer, spans, log[SERIAL], out, j)
        awaits_label = brings_document if taught else next_state != LEARNED and not keeps_parts
        out.unlabelled[j] = kind == DOCUMENT and awaits_label
        if taught and own != PREDICT:
            out.actions[j] |= TAUGHT
        if unanswered:
            out.served[j], out.recalled.flags[j] = -1, UNSERVED
        else:
            _point_at_answer(change, buffer, progress.first_new_offset, out, j)
    if writes_record:
        records.begin(buffer, new, next_state, spans, width, has_past)
        _write_header(change, events, buffer, log[SERIAL], new)
        if has_past:
            _write_past(change, events, buffer, new)
        if counters.confirming and state < UNLABELLED <= next_state and not unanswered:
            buffer.data[new + records.ANSWER_FLAGS] = records.FIRST
        if actions and out.served[j] >= 0:
            buffer.words[word(new, records.ANSWERED_BY)] = out.served[j]
        elif actions:
            records.write_answer(buffer, new, out.recalled, j)
        if old >= 0:
            index.held[buffer.data[old + records.STATE]] -= 1
        index.held[next_state] += 1
        put(index.slots, slot, key, log[HEAD], size)
        log[HEAD] += size
    return DONE


@inlined
def _unmet_condition(e: int, events: Incoming, buffer: Buffer, old: int, state: int, parts: int) -> int:
    """The teacher's label counts as none."""
    has_text = _has_part(e, events, TITLE) or _has_part(e, events, TEXT)
    same_text = state >= UNLABELLED and revision_of(buffer, old, parts) == events.seen[e, 0]
    standing = max(buffer.words[word(old, records.LABEL_KEY)], 0) if state == LEARNED else 0
    return unmet_condition(state, has_text, same_text, standing, events.seen[e, 1], events.label_keys[e])


@inlined
def _replaces_text(e: int, events: Incoming, buffer: Buffer, old: int, state: int, parts: int) -> bool:
    """Whether a conditional label brings another text than the remembered one. It then starts afresh."""
    has_text = _has_part(e, events, TITLE) or _has_part(e, events, TEXT)
    is_label = bool(events.kinds[e] == LABEL)
    return is_label and has_text and state >= UNLABELLED and not _same_parts(e, events, buffer, old, parts)


@inlined
def _same_string(e: int, events: Incoming, buffer: Buffer, record: int, string: int) -> bool:
    return records.string_equals(buffer, record, string, events.starts[e, string], events.ends[e, string])


@inlined
def _same_parts(e: int, events: Incoming, buffer: Buffer, record: int, parts: int) -> bool:
    same = True
    for p in range(parts):
        same = same and _same_string(e, events, buffer, record, FIRST_PART + p)
    return same


@inlined
def _is_own_label(e: int, events: Incoming, buffer: Buffer, record: int) -> bool:
    return bool(records.own_label_key(buffer, record) == events.label_keys[e])


@inlined
def _has_part(e: int, events: Incoming, part: int) -> bool:
    return bool(events.ends[e, FIRST_PART + part] > events.starts[e, FIRST_PART + part])


@inlined
def _state_for(
    e: int, events: Incoming, buffer: Buffer, old: int, progress: BatchProgress
) -> tuple[int, bool]:
    """Return the state that the event meets, and whether the event brings a whole document.

    A document with unrelated text starts afresh. One without text stands for the remembered one, unless
    its title is another.
    """
    is_document = bool(events.kinds[e] == DOCUMENT)
    state = int(buffer.data[old + records.STATE]) if old >= 0 else UNKNOWN
    if not is_document or state < UNLABELLED or _same_parts(e, events, buffer, old, FIRST_FIELD):
        return state, is_document
    has_title, has_text = _has_part(e, events, TITLE), _has_part(e, events, TEXT)
    if not has_title and not has_text:
        return state, False
    before, now = progress.spans[:FIRST_FIELD], progress.spans[FIRST_FIELD : 2 * FIRST_FIELD]
    for p in (TITLE, TEXT):
        before[p, 0], before[p, 1] = string_span(buffer, old, FIRST_PART + p)
        now[p, 0], now[p, 1] = events.starts[e, FIRST_PART + p], events.ends[e, FIRST_PART + p]
    had_title, had_text = before[TITLE, 1] > before[TITLE, 0], before[TEXT, 1] > before[TEXT, 0]
    by_title = had_title and has_title and had_text != has_text
    compared = 1 if by_title else 2
    if is_revision(buffer.data, before[:compared], now[:compared], progress.marks):
        return state, has_text or not by_title
    return UNKNOWN, True


@inlined
def _choose_strings(change: Transition, events: Incoming, buffer: Buffer, spans: Ints) -> int:
    """Take each string from the event or the old record, and return their number."""
    e = change.event
    for s in range(len(spans)):
        if change.keeps_parts if s >= FIRST_PART else change.keeps_label and s == LABEL_TEXT:
            spans[s, 0], spans[s, 1] = string_span(buffer, change.old, s)
        else:
            spans[s, 0], spans[s, 1] = events.starts[e, s], events.ends[e, s]
    if change.next_state >= UNLABELLED:
        return len(spans)
    spans[records.SOURCE, 0], spans[records.SOURCE, 1] = events.source_starts[e], events.source_ends[e]
    spans[records.LABELLER, 0], spans[records.LABELLER, 1] = (
        events.labeller_starts[e],
        events.labeller_ends[e],
    )
    return records.LABELLER + 1


@inlined
def _weights(change: Transition, events: Incoming, buffer: Buffer) -> tuple[float, float]:
    """Return the weights of the document and of its label."""
    given = events.weights[change.event]
    of_document = given if change.brings_document else 0.0
    if of_document == 0 and change.state >= UNLABELLED:
        of_document = buffer.floats[cell(change.old, records.DOCUMENT_WEIGHT)]
    own = buffer.floats[cell(change.old, records.LABEL_WEIGHT)] if change.keeps_label else given
    return of_document, label_weight(own, of_document) if change.actions & LEARN else own


@inlined
def _write_operation(
    change: Transition,
    actions: int,
    events: Incoming,
    buffer: Buffer,
    spans: Ints,
    serial: int,
    out: Planned,
    j: int,
) -> None:
    e, old = change.event, change.old
    out.events[j], out.actions[j], out.serials[j] = e, actions, serial
    for p in range(out.part_starts.shape[1]):
        s = FIRST_PART + p
        span = (events.starts[e, s], events.ends[e, s]) if actions == PREDICT else (spans[s, 0], spans[s, 1])
        out.part_starts[j, p], out.part_ends[j, p] = span
    if actions & (LEARN | REPEAT):
        out.label_spans[0, j], out.label_spans[1, j] = spans[LABEL_TEXT, 0], spans[LABEL_TEXT, 1]
        out.weights[j] = _weights(change, events, buffer)[1]
    labeller, out.times[j] = (events.labeller_starts[e], events.labeller_ends[e]), events.times[e]
    if change.state == WAITING:
        labeller = string_span(buffer, old, records.LABELLER)
        out.times[j] = buffer.words[word(old, records.TIME)]
    out.labeller_spans[0, j], out.labeller_spans[1, j] = labeller
    if actions & (UNLEARN | REPEAT):
        _write_previous(old, buffer, out, j)


@inlined
def _write_unlearning(e: int, old: int, buffer: Buffer, serial: int, out: Planned, j: int) -> None:
    """It has the document's time, so that undoing the label that came after it leaves this in force."""
    out.events[j], out.actions[j], out.serials[j], out.unlabelled[j] = e, UNLEARN | TAUGHT, serial, False
    for p in range(out.part_starts.shape[1]):
        out.part_starts[j, p], out.part_ends[j, p] = string_span(buffer, old, FIRST_PART + p)
    out.labeller_spans[0, j] = out.labeller_spans[1, j] = 0
    out.times[j] = buffer.words[word(old, records.TIME)]
    _write_previous(old, buffer, out, j)


@inlined
def _write_previous(old: int, buffer: Buffer, out: Planned, j: int) -> None:
    out.previous_spans[0, j], out.previous_spans[1, j] = string_span(buffer, old, LABEL_TEXT)
    out.previous_weights[j] = buffer.floats[cell(old, records.LABEL_WEIGHT)]
    out.previous_serials[j] = buffer.words[word(old, records.SERIAL)]


@inlined
def _point_at_answer(change: Transition, buffer: Buffer, first_new_offset: int, out: Planned, j: int) -> None:
    """Name the operation that first answered the document, or write -1 and recall the stored answer."""
    if change.state < UNLABELLED:
        out.served[j] = j
    elif change.old >= first_new_offset:
        out.served[j] = buffer.words[word(change.old, records.ANSWERED_BY)]
    else:
        out.served[j] = -1
    if out.served[j] < 0:
        records.read_answer(buffer, change.old, out.recalled, j)


@inlined
def _write_header(change: Transition, events: Incoming, buffer: Buffer, serial: int, new: int) -> None:
    e, old, words = change.event, change.old, buffer.words
    time = words[word(old, records.TIME)] if change.state >= UNLABELLED else events.times[e]
    label_key = words[word(old, records.LABEL_KEY)] if change.keeps_label else events.label_keys[e]
    words[word(new, records.TIME)], words[word(new, records.LABEL_KEY)] = time, label_key
    if change.next_state == WAITING:
        words[word(new, records.PLACE)] = events.places[e]
    elif change.next_state >= LEARNED:
        words[word(new, records.SERIAL)] = (
            serial if change.actions & LEARN else words[word(old, records.SERIAL)]
        )
    of_document, of_label = _weights(change, events, buffer)
    buffer.floats[cell(new, records.DOCUMENT_WEIGHT)] = of_document
    buffer.floats[cell(new, records.LABEL_WEIGHT)] = of_label


@inlined
def _write_past(change: Transition, events: Incoming, buffer: Buffer, new: int) -> None:
    e, old, words = change.event, change.old, buffer.words
    own_label = max(events.label_keys[e], 0) if change.brings_document else 0
    words[records.past_word(buffer, new, records.OWN_LABEL_KEY)] = own_label or records.own_label_key(
        buffer, old
    )
    if change.state >= UNLABELLED:
        edited = not change.keeps_parts and not _same_parts(e, events, buffer, old, FIRST_FIELD)
        key = records.document_key(buffer, old) if edited else records.first_key(buffer, old)
        words[records.past_word(buffer, new, records.FIRST_KEY)] = key
