"""Features that a misspelled word shares with the right one: character n-grams and Soundex codes."""

import numpy as np

from stream_cls.batch import Documents, Int32s
from stream_cls.compiled import inlined, kernel, long_kernel
from stream_cls.compiled.hashing import mix
from stream_cls.features.characters import Characters
from stream_cls.features.spelling import spell
from stream_cls.features.step import Chunk, Step, occur
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import WORD, Kind, Table, Tokens, named_key

MAX_LETTERS = 32  # Character n-grams read no further into a word.
_CHARACTERS, _SOUNDEX = named_key("characters"), named_key("soundex")
_OPEN, _CLOSE, _SMALL_A = ord("<"), ord(">"), ord("a")
_PRIME = np.uint64(0x100000001B3)

# The digit of each letter. A vowel (0) separates equal digits; h and w (7) do not.
#                                           abcdefghijklmnopqrstuvwxyz
_DIGITS = np.array([int(digit) for digit in "01230127022455012623017202"])
_SILENT = 7


class CharacterNgrams(Step):
    """Each run of n code points in `<word>`."""

    def __init__(self, tokeniser: Tokeniser, n: int) -> None:
        self._characters, self._n = tokeniser.characters, n
        self._marked = np.empty(MAX_LETTERS + 2, np.int32)

    def apply(self, chunk: Chunk) -> None:
        room = chunk.found.room(chunk.tokens.passages.item(-1) * (MAX_LETTERS + 1))
        chunk.found.size += _find_ngrams(chunk.tokens, self._characters, self._n, self._marked, room)

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return f"<{spelled[:MAX_LETTERS]}>"[detail : detail + self._n]


class Soundex(Step):
    """The American Soundex code of each word that holds only the letters a to z."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._tokeniser = tokeniser

    def apply(self, chunk: Chunk) -> None:
        room = chunk.found.room(chunk.tokens.passages.item(-1))
        chunk.found.size += _find_codes(
            chunk.tokens, self._tokeniser.characters, self._tokeniser.spelling, room
        )

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return f"{chr(ord('A') + detail // 1000)}{detail % 1000:03}"


@long_kernel
def _find_ngrams(tokens: Tokens, characters: Characters, n: int, marked: Int32s, found: Table) -> int:
    data, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        for token in items[passages[p, 0] : passages[p, 1]]:
            if token["kind"] != WORD:
                continue
            length = spell(characters, data, token["start"], token["end"], marked[1:-1])
            marked[0], marked[length + 1] = _OPEN, _CLOSE
            for first in range(length + 3 - n):
                key = _CHARACTERS
                for at in range(first, first + n):
                    key = (key ^ np.uint64(marked[at])) * _PRIME
                occur(found[count], Kind.CHARACTERS, mix(key), p, token, first)
                count += 1
    return count


@kernel
def _find_codes(tokens: Tokens, characters: Characters, spelling: Int32s, found: Table) -> int:
    data, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        for token in items[passages[p, 0] : passages[p, 1]]:
            if token["kind"] != WORD:
                continue
            code = _soundex(spelling[: spell(characters, data, token["start"], token["end"], spelling)])
            if code >= 0:
                occur(found[count], Kind.SOUNDEX, mix(_SOUNDEX ^ np.uint64(code)), p, token, code)
                count += 1
    return count


@inlined
def _soundex(word: Int32s) -> int:
    """Return 1000 * the first letter's place in the alphabet + the three digits, or -1 if it has none."""
    code, place, previous = -1, 100, 0
    for at in range(len(word)):
        letter = (word[at] | 32) - _SMALL_A
        if not 0 <= letter < 26:
            return -1
        digit = _DIGITS[letter]
        if at == 0:
            code = 1000 * letter
        elif digit == _SILENT:
            continue
        elif digit != 0 and digit != previous:
            code, place = code + digit * place, place // 10
        previous = digit
    return code
