"""Snowball stemming."""

import unicodedata
from collections.abc import Callable, Mapping

from stream_cls.errors import SettingsError
from stream_cls.features.step import Rewrite
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import Tokens
from stream_cls.features.word_cache import WordCache


class Stem(Rewrite):
    """`respell` gives the word that earlier steps took a spelling for."""

    def __init__(self, tokeniser: Tokeniser, language: str, respell: Callable[[str], str]) -> None:
        import Stemmer

        if language not in Stemmer.algorithms():
            known = ", ".join(Stemmer.algorithms())
            raise SettingsError(f"bad value for features.stemmer: {language!r}; choose from {known}")
        self._stemmer = Stemmer.Stemmer(language, 0)
        self._cache = WordCache(tokeniser, lambda spelled: self._stem(respell(spelled)), prefixes=False)

    def rewrite(self, tokens: Tokens) -> None:
        self._cache.rewrite(tokens)

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        return self._stem(spelled)

    def _stem(self, spelled: str) -> str:
        word = unicodedata.normalize("NFC", spelled)
        return str(self._stemmer.stemWord(word) or word)
