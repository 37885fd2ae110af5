"""Replaces words by what a slow function makes of them. It sees each word once, and a table then answers."""

import unicodedata
from collections.abc import Callable

import numpy as np

from stream_cls.batch import Int32s, Ints, Keys
from stream_cls.compiled import kernel
from stream_cls.features.characters import Characters
from stream_cls.features.key_table import ABSENT, KeyTable, get, put_all
from stream_cls.features.spelling import prefix_key, spelling_key
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import WORD, Tokens

CACHED_WORDS = 1 << 17  # More than a chunk can hold.


class WordCache:
    """`replace` is given the folded spelling, so its result depends on the token's key alone."""

    def __init__(self, tokeniser: Tokeniser, replace: Callable[[str], str], *, prefixes: bool) -> None:
        self._tokeniser, self._replace, self._prefixes = tokeniser, replace, prefixes
        self._rows, self._cached = KeyTable.empty(CACHED_WORDS), 0
        self._results = np.empty((CACHED_WORDS, 2), np.uint64)  # A key and a prefix in each row.

    def rewrite(self, tokens: Tokens) -> None:
        data, items, passages = tokens
        missed = np.empty(passages[-1, 1], np.int64)
        missed = missed[: _replace_cached(tokens, self._rows, self._results, self._prefixes, missed)]
        if not len(missed):
            return
        words, firsts, inverse = np.unique(items["key"][missed], return_index=True, return_inverse=True)
        if self._cached + len(words) > CACHED_WORDS:
            self._rows, self._cached = KeyTable.empty(CACHED_WORDS), 0
        tokeniser, rows = self._tokeniser, np.arange(self._cached, self._cached + len(words))
        results = self._results[self._cached :]
        for result, span in zip(results, items[["start", "end"]][missed[firsts]].tolist(), strict=False):
            spelling = code_points(self._replace(tokeniser.spelled(data, *span)))
            _write_keys(tokeniser.characters, spelling, tokeniser.prefix_letters, result)
        items["key"][missed] = results[inverse, 0]
        if self._prefixes:
            items["prefix"][missed] = results[inverse, 1]
        put_all(self._rows, words, rows)
        self._cached += len(words)


def code_points(word: str) -> Int32s:
    return np.array(list(map(ord, unicodedata.normalize("NFD", word))), np.int32)


@kernel
def _write_keys(characters: Characters, spelling: Int32s, prefix_letters: int, result: Keys) -> None:
    result[0] = spelling_key(spelling)
    result[1] = prefix_key(characters, spelling, len(spelling), prefix_letters)


@kernel
def _replace_cached(tokens: Tokens, rows: KeyTable, results: Keys, prefixes: bool, missed: Ints) -> int:
    """List the other words in `missed`, and return their number."""
    _, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        for t in range(passages[p, 0], passages[p, 1]):
            if items[t]["kind"] != WORD:
                continue
            row = get(rows, items[t]["key"])
            if row == ABSENT:
                missed[count] = t
                count += 1
            else:
                items[t]["key"] = results[row, 0]
                if prefixes:
                    items[t]["prefix"] = results[row, 1]
    return count
