"""A token's folded spelling, and the key made from it. Stored models depend on these values.

key = mix(... mix(mix(w1) ^ w2) ... ^ wn), where w1 ... wn are the spelling's code points in LEB128
(so ASCII as it stands), taken eight bytes at a time, little-endian.
"""

import numpy as np

from stream_cls.batch import Bytes, Int32s
from stream_cls.compiled import inlined, kernel
from stream_cls.compiled.hashing import mix
from stream_cls.features import characters as ch
from stream_cls.features.characters import Characters, combining_order, decode
from stream_cls.features.intrinsics import signed

MAX_SPELLING = 128  # Code points. The rest of a longer token is ignored.
_FIRST_MARK, _LAST_MARK = 0x300, 0x6FF
_ALEF, _ALEF_WASLA, _ALEF_MAKSURA, _YEH = 0x627, 0x671, 0x649, 0x64A
_ODD = np.uint64(0x9E3779B97F4A7C15)


@inlined
def chain(before: np.uint64, key: np.uint64) -> np.uint64:
    """Return the key of one thing followed by another. The order matters."""
    value = (before * _ODD + key) * _ODD
    return value ^ (value >> np.uint64(32))


@inlined
def _append(characters: Characters, code: int, spelling: Int32s, length: int) -> int:
    """Add a code point, keeping combining marks in canonical order."""
    if length == len(spelling):
        return length
    at, order = length, combining_order(characters, code)
    while order and at and combining_order(characters, spelling[at - 1]) > order:
        spelling[at] = spelling[at - 1]
        at -= 1
    spelling[at] = code
    return length + 1


@inlined
def _without_optional_mark(characters: Characters, code: int, letter: int) -> int:
    """Return what is written for a code point after a letter, where optional marks are left out, or 0."""
    kind = characters.table[code] & ch.CLASS_MASK
    if kind == ch.ACCENT:
        return 0 if 0x370 <= letter <= 0x3FF else code  # Greek.
    if kind == ch.MARK and letter:
        if 0x653 <= code <= 0x655:  # Madda and hamza make other letters of all but alef.
            return 0 if letter == _ALEF else code
        return 0 if 0x591 <= code <= 0x6FF else code  # Hebrew and Arabic.
    return _ALEF if code == _ALEF_WASLA else _YEH if code == _ALEF_MAKSURA else code


@kernel
def spell(characters: Characters, data: Bytes, at: int, end: int, spelling: Int32s) -> int:
    """Write the folded code points of data[at:end] and return their number.

    A symbol after the first place is left out: it is the hyphen, apostrophe or dot of a joined word.
    """
    table = characters.table
    length, letter, drop_accents, in_emoji = signed(0), signed(0), False, False
    while at < end and length < len(spelling):
        code, size = decode(data, at, end)
        at += size
        kind, form = table[code] & ch.CLASS_MASK, table[code] >> ch.FORM_SHIFT
        if kind == ch.INVISIBLE or kind == ch.FLAG_TAG:
            if not (in_emoji and (kind == ch.FLAG_TAG or code == ch.JOINER)):
                continue
        elif kind == ch.SYMBOL and length:
            continue
        elif kind != ch.ACCENT and kind != ch.MARK:
            drop_accents, in_emoji = kind == ch.LATIN and characters.fold_accents, kind >= ch.PICTURE
        if ch.FIRST_HANGUL <= code <= ch.LAST_HANGUL:
            syllable = code - ch.FIRST_HANGUL
            for jamo in (0x1100 + syllable // 588, 0x1161 + syllable % 588 // 28, 0x11A7 + syllable % 28):
                if jamo != 0x11A7 and length < len(spelling):
                    spelling[length] = jamo
                    length, letter = length + 1, signed(jamo)
            continue
        if form:
            form += ch.CODE_POINTS
            code = table[form]
        while code:
            kept = signed(code)
            if characters.fold_marks and _FIRST_MARK <= code <= _LAST_MARK:
                kept = _without_optional_mark(characters, kept, letter)
            if kept and not (drop_accents and table[code] & ch.CLASS_MASK == ch.ACCENT):
                length = _append(characters, kept, spelling, length)
                if table[kept] & ch.CLASS_MASK not in (ch.MARK, ch.ACCENT):
                    letter = kept
            form += form > 0
            code = table[form] if form else 0
    return length


@kernel
def spelling_key(spelling: Int32s) -> np.uint64:
    key, word, shift = np.uint64(0), np.uint64(0), 0
    for at in range(len(spelling)):
        code = signed(spelling[at])
        while code:
            if shift == 64:
                key, word, shift = mix(key ^ word), np.uint64(0), 0
            word |= np.uint64(code & 127 | (code > 127) << 7) << np.uint64(shift)
            shift += 8
            code >>= 7
    return mix(key ^ word)


@inlined
def prefix_key(characters: Characters, spelling: Int32s, length: int, letters: int) -> np.uint64:
    """Return the key of the first letters with their marks, or 0 if the spelling has too few."""
    if 0 < letters <= length:
        for at in range(1, length + 1):
            letters -= at == length or combining_order(characters, spelling[at]) == 0
            if letters == 0:
                return spelling_key(spelling[:at])
    return np.uint64(0)
