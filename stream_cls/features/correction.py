"""Corrects each word that a list lacks to the nearest word that it has."""

import functools
import unicodedata
from collections.abc import Container, Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from stream_cls.features.spelling import spelling_key
from stream_cls.features.step import Rewrite
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import Tokens
from stream_cls.features.word_cache import WordCache, code_points

ONE_EDIT_FROM, TWO_EDITS_FROM = 4, 8  # Letters. A shorter word is near too many others.


class CorrectSpelling(Rewrite):
    """An edit inserts, drops or changes a letter, or swaps two neighbours. Of equals, the earlier word wins.

    `spared` has the keys of words that other lists name, which are known too.
    """

    def __init__(self, tokeniser: Tokeniser, words: Iterable[str], spared: Container[int]) -> None:
        self._known = dict.fromkeys(unicodedata.normalize("NFC", word) for word in words)
        self._spared, self._longest = spared, max(map(len, self._known), default=0)
        self._candidates: dict[int, list[str]] = {}
        self._nearest = functools.lru_cache(4096)(self._search)  # The stemmer and `describe` ask again.
        self._cache = WordCache(tokeniser, self.respell, prefixes=True)

    def rewrite(self, tokens: Tokens) -> None:
        self._cache.rewrite(tokens)

    def respell(self, spelled: str) -> str:
        word = unicodedata.normalize("NFC", spelled)
        if word in self._known or not ONE_EDIT_FROM <= len(word) <= self._longest + 2:
            return spelled
        if not _is_spelled(word) or int(spelling_key(code_points(word))) in self._spared:
            return spelled
        return unicodedata.normalize("NFD", self._nearest(word))

    def _search(self, word: str) -> str:
        length, edits = len(word), 1 + (len(word) >= TWO_EDITS_FROM)
        if length not in self._candidates:
            near = (each for each in self._known if abs(len(each) - length) <= edits)
            self._candidates[length] = list(filter(_is_spelled, near))
        found = process.extractOne(word, self._candidates[length], scorer=OSA.distance, score_cutoff=edits)
        return found[0] if found else word


def _is_spelled(word: str) -> bool:
    """Numbers, codes and identifiers have no right spelling."""
    return not any(each in "0123456789_" for each in word)
