"""Tells an edited document from another one that uses the same id, by the words that the two share."""

import numpy as np

from stream_cls.batch import Bytes, Ints
from stream_cls.compiled import inlined
from stream_cls.compiled.hashing import mix

MARKS = 1 << 15  # The size of the hashed set of words.
_MOST_WORDS = 2048  # Of each part, which leaves that set nearly empty.
_LEAST_CONTAINED = 6  # Words. Fewer are often found in an unrelated text.
_OLD, _NEW = 1, 2


@inlined
def is_revision(data: Bytes, old: Ints, new: Ints, marks: Bytes) -> bool:
    """Compare two documents, each given as the (start, end) pairs of its parts. `marks` is scratch space.

    With a and b distinct words, they are one document if shared / √(a · b) ≥ 2/3, or if one only adds to
    the other.
    """
    for i in range(MARKS):
        marks[i] = 0
    a, _ = _mark_words(data, old, marks, _OLD)
    b, shared = _mark_words(data, new, marks, _NEW)
    if shared == 0:
        return a == b == 0
    return 9 * shared * shared >= 4 * a * b or shared == min(a, b) >= _LEAST_CONTAINED


@inlined
def _mark_words(data: Bytes, parts: Ints, marks: Bytes, mark: int) -> tuple[int, int]:
    """Return the number of distinct words, and how many of them had the other mark.

    Each run of eight bytes in a longer word counts as one, which serves scripts that have no spaces.
    """
    count = shared = 0
    for p in range(len(parts)):
        at, end, words = parts[p, 0], parts[p, 1], 0
        last, length = np.uint64(0), 0
        while at <= end and words < _MOST_WORDS:
            size = _character_size(data[at]) if at < end else 1
            in_word = at < end and _is_in_word(data, at)
            if length >= 8 or (length and not in_word):
                slot = np.int64(mix(last)) & (MARKS - 1)
                if not marks[slot] & mark:
                    count += 1
                    shared += marks[slot] != 0
                    marks[slot] |= mark
                words += 1
            if in_word:
                for k in range(at, at + size):
                    last = last << np.uint64(8) | np.uint64(data[k] | 32 if size == 1 else data[k])
                length += size
            else:
                last, length = np.uint64(0), 0
            at += size
    return count, shared


@inlined
def _character_size(first_byte: int) -> int:
    return 1 + int(first_byte >= 0xC0) + int(first_byte >= 0xE0) + int(first_byte >= 0xF0)


@inlined
def _is_in_word(data: Bytes, at: int) -> bool:
    """Beyond ASCII, white space and punctuation are U+0080-00BF, U+2000-207F and U+3000-303F."""
    first = data[at]
    if first < 0x80:
        return bool(ord("0") <= first <= ord("9") or ord("a") <= first | 32 <= ord("z"))
    second = data[at + 1]
    return not (first == 0xC2 or (first == 0xE2 and second <= 0x81) or (first == 0xE3 and second == 0x80))
