"""What each character is, and what it folds to. `tools/generate_characters.py` makes the tables."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Bytes, Int32s
from stream_cls.compiled import inlined
from stream_cls.features.intrinsics import signed

TABLES = Path(__file__).with_name("characters.npz")
CODE_POINTS = 0x110000
FIRST_HANGUL, LAST_HANGUL = 0xAC00, 0xD7A3
JOINER, EMOJI_STYLE, KEYCAP = 0x200D, 0xFE0F, 0x20E3

# A character's entry holds its class, whether it is a capital, its canonical combining class, and
# where its folded form starts (0 if it folds to itself).
CLASS_MASK, CAPITAL, ORDER_SHIFT, FORM_SHIFT = 15, 16, 5, 13
SPACE, INVISIBLE, FLAG_TAG, LATIN, LETTER, MARK, ACCENT = range(7)
UNSPACED, SYMBOL, PICTURE, SKIN_TONE, FLAG_HALF = range(7, 12)


class Characters(NamedTuple):
    """The tables for one choice of folding."""

    table: Int32s  # An entry for each code point, and after those the folded forms, each ended by 0.
    fold_case: bool
    fold_accents: bool
    fold_marks: bool = False


def folding_name(*, case: bool, accents: bool) -> str:
    return f"{'caseless' if case else 'cased'}_{'plain' if accents else 'accented'}"


@functools.cache
def load_characters(*, case: bool, accents: bool) -> Characters:
    name = folding_name(case=case, accents=accents)
    with np.load(TABLES) as tables:
        entries = np.repeat(tables["run_values"].astype(np.int32), tables["run_lengths"])
        forms = tables[f"{name}_forms"]
        entries[np.cumsum(tables[f"{name}_steps"])] |= (np.flatnonzero(forms == 0) + 1) << FORM_SHIFT
    return Characters(np.concatenate([entries, forms, np.zeros(1, np.int32)]), case, accents)


@inlined
def decode(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return the code point at data[at] and its size. Broken UTF-8 gives nonsense, but stays in bounds."""
    code = signed(data[at])
    if code < 0xC0:
        return code, 1
    size = min(2 + (code >= 0xE0) + (code >= 0xF0), end - at)
    code &= 0x7F >> size
    for following in range(at + 1, at + size):
        code = code << 6 | data[following] & 0x3F
    return min(code, CODE_POINTS - 1), size


@inlined
def combining_order(characters: Characters, code: int) -> int:
    """Return the canonical combining class, which is 0 for a letter."""
    return int(characters.table[code] >> ORDER_SHIFT & 255)
