"""Moves remembered documents from one join's log to another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Answers, Bytes, Ints, Snapshot, Strings
from stream_cls.compiled import kernel
from stream_cls.join import records
from stream_cls.join.index import LOCATOR, Index, find, index_of, key_of, latest_in_state, put
from stream_cls.join.records import FIRST_PART, HEADER_BYTES, ID, Buffer, cell, size_of, string_span, word
from stream_cls.join.rules import LEARNED, RETRACTED, UNLABELLED, WAITING
from stream_cls.join.store import DocumentStore, damage, read_windows

ABSENT = 1 << 20  # A part that no record has.


class WaitingLabel(NamedTuple):
    id: str
    label: str
    source: str
    labeller: str
    weight: float
    place: int
    time: int


class Contents(NamedTuple):
    """What still counts in a stretch of a log."""

    ids: Strings
    documents: Strings  # The whole record of each id.
    waiting: list[WaitingLabel]


def contents_of(store: DocumentStore, snapshot: Snapshot) -> Iterator[Contents]:
    """Read a stored join, oldest first, and change nothing."""
    extent = snapshot["tail"], snapshot["head"]
    index = index_of(read_windows(store, *extent), snapshot["held"])
    for position, window in read_windows(store, *extent):
        waiting, *documents = (
            _latest(index, window, position, state) for state in (WAITING, UNLABELLED, LEARNED, RETRACTED)
        )
        starts = np.sort(np.concatenate(documents))
        id_starts, id_ends, ends = np.empty((3, len(starts)), np.int64)
        _locate(window, starts, id_starts, id_ends, ends)
        labels = [_waiting_label(window, record) for record in waiting.tolist()]
        yield Contents(Strings(window.data, id_starts, id_ends), Strings(window.data, starts, ends), labels)


def adopted(data: bytes, parts: Ints, serial_shift: int, index: Index, head: int) -> Bytes:
    """Index the records whose ids are unknown, and return them as they must be appended at `head`.

    Part p of a new record is part `parts[p]` of the old one. The index must have room for all.
    """
    size = len(data)
    buffer = Buffer.over(np.zeros(2 * size + size // HEADER_BYTES * 8 * (len(parts) + 1), np.uint8))
    buffer.data[:size] = np.frombuffer(data, np.uint8)
    if (intact := records.intact_prefix(buffer)) != size:
        raise damage(head + intact)
    spans = np.empty((FIRST_PART + len(parts), 2), np.int64)
    end = _rewrite(buffer, size, parts, serial_shift, spans, index, head)
    records.seal(buffer, size, end, Answers.blank(0, 1))
    return buffer.data[size:end]


def _latest(index: Index, window: Buffer, position: int, state: int) -> Ints:
    found = np.empty(len(window.data) // HEADER_BYTES, np.int64)
    return found[: latest_in_state(index.slots, window, position, state, found)]


def _waiting_label(window: Buffer, record: int) -> WaitingLabel:
    spans, weight, place = records.waiting_label(window, record)
    id_, label, source, labeller = (window.data[start:end].tobytes().decode() for start, end in spans)
    time = int(window.words[record // 8 + records.TIME])
    return WaitingLabel(id_, label, source, labeller, weight, place, time)


@kernel
def _locate(buffer: Buffer, starts: Ints, id_starts: Ints, id_ends: Ints, ends: Ints) -> None:
    for i in range(len(starts)):
        id_starts[i], id_ends[i] = string_span(buffer, starts[i], ID)
        ends[i] = starts[i] + size_of(buffer, starts[i])


@kernel
def _rewrite(
    buffer: Buffer, end: int, parts: Ints, serial_shift: int, spans: Ints, index: Index, head: int
) -> int:
    """Write the new records after the old ones, and return where they end. No answer of theirs falls due."""
    old, new = 0, end
    while old < end:
        key = key_of(buffer, old)
        slot = find(index.slots, key)
        if not index.slots[slot, LOCATOR]:
            for s in range(len(spans)):
                string = s if s < FIRST_PART else FIRST_PART + parts[s - FIRST_PART]
                spans[s, 0], spans[s, 1] = string_span(buffer, old, string)
            state, width = int(buffer.data[old + records.STATE]), int(buffer.data[old + records.ANSWER_WIDTH])
            has_past = buffer.data[old + records.VERSION] > 1
            records.begin(buffer, new, state, spans, width, has_past)
            for field in (records.TIME, records.LABEL_KEY, records.SERIAL):
                buffer.words[word(new, field)] = buffer.words[word(old, field)]
            if state >= LEARNED:
                buffer.words[word(new, records.SERIAL)] += serial_shift
            for field in (records.DOCUMENT_WEIGHT, records.LABEL_WEIGHT, records.CONFIDENCE):
                buffer.floats[cell(new, field)] = buffer.floats[cell(old, field)]
            for field in range(records.CLASSES, records.CLASSES + width):
                buffer.words[word(new, field)] = buffer.words[word(old, field)]
            buffer.data[new + records.ANSWER_FLAGS] = buffer.data[old + records.ANSWER_FLAGS] & ~records.FIRST
            if has_past:
                for field in (records.OWN_LABEL_KEY, records.FIRST_KEY):
                    value = buffer.words[records.past_word(buffer, old, field)]
                    buffer.words[records.past_word(buffer, new, field)] = value
            put(index.slots, slot, key, head + new - end, size_of(buffer, new))
            index.held[state] += 1
            new += size_of(buffer, new)
        old += size_of(buffer, old)
    return new
