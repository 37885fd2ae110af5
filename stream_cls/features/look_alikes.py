"""Letters that pass for Latin ones: those of other scripts within a Latin word, and small capitals."""

import functools
import unicodedata
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import Bytes, Flags
from stream_cls.compiled import inlined, kernel
from stream_cls.features import characters as ch
from stream_cls.features.characters import Characters, decode
from stream_cls.features.pieces import Piece

LookAlikes = NDArray[np.uint16]
"""For each code point of the first plane, the Latin letter that it passes for, less any accent, or 0."""

# The Latin letters that stray into Cyrillic and Greek words, because they look like letters of those.
_TWINS = np.array([chr(code) in "aceiopxyABCEHIKMOPTX" for code in range(128)])


@functools.cache
def load_look_alikes() -> LookAlikes:
    table = np.zeros(0x10000, np.uint16)
    with np.load(ch.TABLES) as tables:
        codes, letters = tables["look_alikes"]
    table[codes] = letters
    return table


def undisguised(text: str, characters: Characters) -> Iterator[Piece]:
    """Put Latin letters in the place of the look-alikes of each disguised word."""
    table, data = load_look_alikes(), np.frombuffer(bytearray(text.encode()), np.uint8)
    disguised, done = np.zeros(len(data), np.bool_), 0
    if _mark_disguised(data, characters, table, disguised):
        for at in np.flatnonzero(disguised[data & 0xC0 != 0x80]).tolist():
            if ord(text[at]) < len(table) and (letter := table.item(ord(text[at]))):
                yield text[done:at], done, at
                yield chr(letter) + unicodedata.normalize("NFD", text[at])[1:], at, at + 1
                done = at + 1
    yield text[done:], done, len(text)


@kernel
def _mark_disguised(data: Bytes, characters: Characters, table: LookAlikes, disguised: Flags) -> bool:
    at, found = 0, False
    while at < len(data):
        end, is_disguised = read_word(data, at, len(data), characters, table)
        for place in range(at, end):
            disguised[place] = is_disguised and data[place] > 127
        at, found = end, found or is_disguised
    return found


@inlined
def read_word(data: Bytes, at: int, end: int, characters: Characters, table: LookAlikes) -> tuple[int, bool]:
    """Read letters, and the character that ends them. Return the new place, and whether they are disguised.

    They are if all are Latin or look so, some only look so, and the word is a Latin one: it has a letter that
    no other script has, or at least as many Latin letters as others.
    """
    latin = foreign = 0
    only_latin = only_foreign = odd = False
    while at < end:
        code, size = decode(data, at, end)
        at += size
        entry = characters.table[code]
        kind, passes = entry & ch.CLASS_MASK, code < len(table) and table[code] != 0
        odd |= passes
        if kind == ch.LATIN:
            form = entry >> ch.FORM_SHIFT
            if (characters.table[form + ch.CODE_POINTS] if form else code) > ord("9"):
                latin += 1
                only_latin |= code >= len(_TWINS) or not _TWINS[code]
        elif kind == ch.LETTER and code != ord("_"):
            foreign += 1
            only_foreign |= not passes
        elif kind not in (ch.INVISIBLE, ch.FLAG_TAG, ch.MARK, ch.ACCENT):
            break
    return at, odd and not only_foreign and (only_latin or latin >= foreign)
