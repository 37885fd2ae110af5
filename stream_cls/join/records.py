"""The format of the log. A record holds all that is known about one id, and replaces any earlier one.

A record refers to no other and not to its own position, so it means the same in any log. It is
little-endian, and padded with zeros to a multiple of 8 bytes:

    header | the classes served (int64 each) | the end of each string (int32 each) | the strings | the past

The strings are the id, the label, and the document's parts or, for a waiting label, its source and labeller.
Only a record that replaces an earlier one of its document has the past, and its version is then 2.
The key of a label is negative if the teacher gave it.
A void record, which stands where an erased one was, has only its size and its checksum.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import TEXT, TITLE, Answers, Bytes, Floats, Int32s, Ints
from stream_cls.compiled import inlined, kernel
from stream_cls.compiled.hashing import hash_bytes, mix
from stream_cls.join.rules import LEARNED

FORMAT = 2

# The header's fields, by type. Each number is an index into the record seen as an array of that type.
CHECKSUM, TIME, LABEL_KEY, SERIAL, CLASSES = 0, 1, 2, 3, 7  # int64
SIZE, STRINGS = 8, 9  # int32
DOCUMENT_WEIGHT, LABEL_WEIGHT, CONFIDENCE = 10, 11, 12  # float32
VERSION, STATE, ANSWER_FLAGS, ANSWER_WIDTH = 52, 53, 54, 55  # uint8
HEADER_BYTES = 56

PLACE = SERIAL  # A waiting label has no serial yet, and keeps its line number or offset there.
ANSWERED_BY = CHECKSUM  # Until a record is sealed: the operation whose answer it awaits, or -1.
FIRST = 128  # Among the ANSWER_FLAGS, while answers are confirmed: the document has no earlier record.

# The fields of the past, which are int64 and count from the record's end.
OWN_LABEL_KEY = -1  # Of the last label that came inside the document, or 0.
FIRST_KEY = -2  # What `document_key` gave before the text was edited, or 0.
PAST_BYTES = 16

ID, LABEL_TEXT, FIRST_PART = 0, 1, 2  # The strings.
SOURCE, LABELLER = FIRST_PART, FIRST_PART + 1


class Buffer(NamedTuple):
    """The same memory as four types. A record is named by its offset in `data`."""

    data: Bytes
    words: Ints
    cells: Int32s
    floats: Floats

    @staticmethod
    def over(data: Bytes) -> "Buffer":
        return Buffer(data, data.view(np.int64), data.view(np.int32), data.view(np.float32))


@inlined
def word(record: int, field: int) -> int:
    """Return the index of an int64 field in `words`."""
    return (record >> 3) + field


@inlined
def cell(record: int, field: int) -> int:
    """Return the index of a field in `cells` or `floats`."""
    return (record >> 2) + field


@inlined
def size_of(buffer: Buffer, record: int) -> int:
    return int(buffer.cells[cell(record, SIZE)])


@inlined
def string_span(buffer: Buffer, record: int, string: int) -> tuple[int, int]:
    """Return where a string starts and ends in `data`. One that the record lacks is empty."""
    count = buffer.cells[cell(record, STRINGS)]
    if string >= count:
        return 0, 0
    table = record + HEADER_BYTES + 8 * int(buffer.data[record + ANSWER_WIDTH])
    start = record + buffer.cells[cell(table, string - 1)] if string else table + 4 * count
    return start, record + buffer.cells[cell(table, string)]


@inlined
def string_equals(buffer: Buffer, record: int, string: int, start: int, end: int) -> bool:
    own_start, own_end = string_span(buffer, record, string)
    if own_end - own_start != end - start:
        return False
    own, other = buffer.data[own_start:own_end], buffer.data[start:end]
    differences = 0
    for i in range(len(own)):
        differences += own[i] != other[i]
    return differences == 0


@inlined
def size_for(spans: Ints, width: int, has_past: bool) -> int:
    """Return the size of a record whose strings have these (start, end) pairs."""
    size = HEADER_BYTES + 8 * width + 4 * len(spans)
    for string in range(len(spans)):
        size += spans[string, 1] - spans[string, 0]
    return ((size + 7) & ~7) + PAST_BYTES * has_past


@inlined
def begin(buffer: Buffer, record: int, state: int, spans: Ints, width: int, has_past: bool) -> None:
    """Write a record with these strings from the same buffer, no answer, and 0 in its other fields."""
    size = size_for(spans, width, has_past)
    for field in range(CLASSES + width):
        buffer.words[word(record, field)] = 0
    for field in range(-1 - PAST_BYTES // 8 * has_past, 0):
        buffer.words[word(record + size, field)] = 0
    buffer.words[word(record, ANSWERED_BY)] = -1
    buffer.cells[cell(record, SIZE)] = size
    buffer.cells[cell(record, STRINGS)] = len(spans)
    buffer.data[record + VERSION] = 1 + has_past
    buffer.data[record + STATE] = state
    buffer.data[record + ANSWER_WIDTH] = width
    table = record + HEADER_BYTES + 8 * width
    at = table + 4 * len(spans)
    for string in range(len(spans)):
        source, target = buffer.data[spans[string, 0] : spans[string, 1]], buffer.data[at:]
        for i in range(len(source)):
            target[i] = source[i]
        at += len(source)
        buffer.cells[cell(table, string)] = at - record


@inlined
def past_word(buffer: Buffer, record: int, field: int) -> int:
    """Return the index of a field of the past in `words`."""
    return word(record + size_of(buffer, record), field)


@inlined
def own_label_key(buffer: Buffer, record: int) -> np.int64:
    if buffer.data[record + VERSION] > 1:
        return np.int64(buffer.words[past_word(buffer, record, OWN_LABEL_KEY)])
    return np.int64(buffer.words[word(record, LABEL_KEY)] if buffer.data[record + STATE] == LEARNED else 0)


@inlined
def first_key(buffer: Buffer, record: int) -> np.int64:
    has_past = buffer.data[record + VERSION] > 1
    return np.int64(buffer.words[past_word(buffer, record, FIRST_KEY)] if has_past else 0)


@inlined
def document_key(buffer: Buffer, record: int) -> np.int64:
    """Return a hash that all records of one document share. An id may be used again for another."""
    if first_key(buffer, record):
        return first_key(buffer, record)
    key = np.uint64(buffer.words[word(record, TIME)])
    for string in (ID, FIRST_PART + TITLE, FIRST_PART + TEXT):
        start, end = string_span(buffer, record, string)
        key = mix(key ^ hash_bytes(buffer.data, start, end))
    return np.int64(key | np.uint64(1))


@inlined
def read_answer(buffer: Buffer, record: int, answers: Answers, row: int) -> None:
    for c in range(answers.classes.shape[1]):
        answers.classes[row, c] = buffer.words[word(record, CLASSES + c)]
    answers.confidences[row] = buffer.floats[cell(record, CONFIDENCE)]
    answers.flags[row] = buffer.data[record + ANSWER_FLAGS] & ~FIRST


@inlined
def write_answer(buffer: Buffer, record: int, answers: Answers, row: int) -> None:
    for c in range(answers.classes.shape[1]):
        buffer.words[word(record, CLASSES + c)] = answers.classes[row, c]
    buffer.floats[cell(record, CONFIDENCE)] = answers.confidences[row]
    buffer.data[record + ANSWER_FLAGS] |= answers.flags[row]  # They start as 0 or FIRST.


@kernel
def waiting_label(buffer: Buffer, record: int) -> tuple[tuple[tuple[int, int], ...], float, int]:
    """Return the spans of a waiting label's id, text, source and labeller, then its weight and its place."""
    spans = (
        string_span(buffer, record, ID),
        string_span(buffer, record, LABEL_TEXT),
        string_span(buffer, record, SOURCE),
        string_span(buffer, record, LABELLER),
    )
    return spans, buffer.floats[cell(record, LABEL_WEIGHT)], buffer.words[word(record, PLACE)]


@inlined
def _checksum(buffer: Buffer, record: int) -> np.int64:
    """Each step is one to one, so any damage within one word shows, and nearly all other damage."""
    words = buffer.words[word(record, 1) : word(record + size_of(buffer, record), 0)]
    value = np.uint64(1)
    for i in range(len(words)):
        rotated = value << np.uint64(23) | value >> np.uint64(41)
        value = rotated + np.uint64(words[i]) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(value)


@kernel
def seal(buffer: Buffer, start: int, end: int, answers: Answers) -> None:
    """Give each new record the answer that it awaits, and then its checksum."""
    record = start
    while record < end:
        operation = buffer.words[word(record, ANSWERED_BY)]
        if operation >= 0:
            write_answer(buffer, record, answers, operation)
        buffer.words[word(record, CHECKSUM)] = _checksum(buffer, record)
        record += size_of(buffer, record)


@kernel
def renumber(buffer: Buffer, start: int, end: int, first: int, serials: Ints) -> None:
    """In unsealed records, replace each serial from `first` on: first + k becomes serials[k]."""
    record = start
    while record < end:
        serial = buffer.words[word(record, SERIAL)]
        if buffer.data[record + STATE] >= LEARNED and serial >= first:
            buffer.words[word(record, SERIAL)] = serials[serial - first]
        record += size_of(buffer, record)


@inlined
def _is_intact(buffer: Buffer, record: int, end: int) -> bool:
    if record + HEADER_BYTES > end:
        return False
    size = size_of(buffer, record)
    if size < HEADER_BYTES or size & 7 or record + size > end:
        return False
    return bool(buffer.words[word(record, CHECKSUM)] == _checksum(buffer, record))


@kernel
def intact_prefix(buffer: Buffer) -> int:
    """Return how many bytes at the start are whole, undamaged records."""
    record = 0
    while _is_intact(buffer, record, len(buffer.data)):
        record += size_of(buffer, record)
    return record


@kernel
def first_damaged(buffer: Buffer, records: Ints, end: int) -> int:
    """Return the index of the first record that is damaged or passes `end`, or -1. Skips offsets of -1."""
    for i in range(len(records)):
        if records[i] >= 0 and not _is_intact(buffer, records[i], end):
            return i
    return -1
