"""Snowball stemming. The library sees each new word once; a bounded table answers for it after that."""

import unicodedata
from collections.abc import Mapping

import numpy as np

from stream_cls.batch import Ints
from stream_cls.compiled import kernel
from stream_cls.errors import SettingsError
from stream_cls.features.key_table import ABSENT, KeyTable, get, put_all
from stream_cls.features.spelling import spelling_key
from stream_cls.features.step import Rewrite
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import WORD, Tokens

CACHED_WORDS = 1 << 17  # More than a chunk can hold.


class Stem(Rewrite):
    """Stems the folded spelling, so that a stem depends on the token's key alone and can be cached by it."""

    def __init__(self, tokeniser: Tokeniser, language: str) -> None:
        import Stemmer

        if language not in Stemmer.algorithms():
            known = ", ".join(Stemmer.algorithms())
            raise SettingsError(f"bad value for features.stemmer: {language!r}; choose from {known}")
        self._stemmer = Stemmer.Stemmer(language, 0)
        self._tokeniser = tokeniser
        self._stems, self._cached = KeyTable.empty(CACHED_WORDS), 0

    def rewrite(self, tokens: Tokens) -> None:
        data, items, passages = tokens
        missed = np.empty(passages[-1, 1], np.int64)
        missed = missed[: _stem_known_words(tokens, self._stems, missed)]
        if not len(missed):
            return
        words, firsts, inverse = np.unique(items["key"][missed], return_index=True, return_inverse=True)
        spans = items[["start", "end"]][missed[firsts]].tolist()
        stems = np.array(
            [self._key_of_stem(self._tokeniser.spelled(data, *span)) for span in spans], np.uint64
        )
        items["key"][missed] = stems[inverse]
        if self._cached + len(words) > CACHED_WORDS:
            self._stems, self._cached = KeyTable.empty(CACHED_WORDS), 0
        put_all(self._stems, words, stems.view(np.int64))
        self._cached += len(words)

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        return self._stem(spelled)

    def _stem(self, spelled: str) -> str:
        word = unicodedata.normalize("NFC", spelled)
        return str(self._stemmer.stemWord(word) or word)

    def _key_of_stem(self, spelled: str) -> np.uint64:
        return spelling_key(
            np.array(list(map(ord, unicodedata.normalize("NFD", self._stem(spelled)))), np.int32)
        )


@kernel
def _stem_known_words(tokens: Tokens, stems: KeyTable, missed: Ints) -> int:
    """List the other words in `missed`, and return their number."""
    _, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        for t in range(passages[p, 0], passages[p, 1]):
            if items[t]["kind"] != WORD:
                continue
            stem = get(stems, items[t]["key"])
            if stem == ABSENT:
                missed[count] = t
                count += 1
            else:
                items[t]["key"] = np.uint64(stem)
    return count
