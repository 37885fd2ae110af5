"""The arrays that the tokeniser fills and that every later step reads, and the kinds of feature."""

import hashlib
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import Bytes, Floats, Int32s
from stream_cls.compiled import inlined
from stream_cls.compiled.hashing import mix
from stream_cls.settings.features import FeatureSettings

Table = NDArray[Any]
"""An array of records."""

WORD, PUNCTUATION, CHARACTER, EMOJI, CLASS = range(5)  # A CLASS stands for other tokens: a shape, a synonym.

TOKEN = np.dtype(
    [
        ("key", np.uint64),
        ("prefix", np.uint64),  # The key of its first letters, or 0 if it is too short.
        ("start", np.int64),  # It is data[start:end].
        ("end", np.int64),
        ("weight", np.float32),  # How many occurrences it counts for.
        ("kind", np.uint8),
        ("negated", np.bool_),
    ],
    align=True,
)


class Tokens(NamedTuple):
    """The tokens of some consecutive documents.

    Passage 2d is the title of document d, and passage 2d + 1 its text. Passage p has the tokens
    items[passages[p, 0]:passages[p, 1]].
    """

    data: Bytes
    items: Table
    passages: Int32s


@inlined
def touch(items: Table, t: int, last: int) -> bool:
    """Return whether token t + 1 comes before `last` and follows token t with no space."""
    return t + 1 < last and items[t]["end"] == items[t + 1]["start"]


@inlined
def is_mark(token: Any, mark: int) -> bool:
    """Return whether a token is an ASCII punctuation mark, or a form that folds to it."""
    return bool(token["key"] == mix(np.uint64(mark)))


@inlined
def is_wordlike(token: Any) -> bool:
    return bool(token["kind"] != PUNCTUATION and token["kind"] != EMOJI)


def named_key(name: str) -> np.uint64:
    """Return a fixed key for something that no text spells, such as a kind of feature."""
    return np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little"))


class Kind(IntEnum):
    WORD = 0
    BIGRAM = 1
    TRIGRAM = 2
    PREFIX = 3
    CHARACTERS = 4
    SOUNDEX = 5
    WORD_LIST = 6
    CAPITAL = 7
    LENGTH = 8
    FIELD = 9
    RULE = 10


def scales_by_kind(settings: FeatureSettings) -> Floats:
    scales = {
        Kind.BIGRAM: settings.bigram_scale,
        Kind.TRIGRAM: settings.trigram_scale,
        Kind.PREFIX: settings.prefix_scale,
        Kind.CHARACTERS: settings.character_scale,
        Kind.SOUNDEX: settings.soundex_scale,
        Kind.FIELD: settings.field_scale,
        Kind.RULE: settings.rule_scale,
    }
    return np.array([scales.get(kind, 1.0) for kind in Kind], np.float32)
