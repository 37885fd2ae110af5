"""Sets of words and phrases, matched on tokens.

A set is a `KeyTable`. It maps the chained keys of each phrase to a number, and those of each phrase's
beginning to PARTIAL, so a search stops as soon as no phrase can match.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stream_cls.compiled import inlined
from stream_cls.features.key_table import ABSENT, KeyTable, get
from stream_cls.features.spelling import chain
from stream_cls.features.step import Rewrite
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import WORD, Table, Tokens

PARTIAL = -2


class PhraseReader:
    """Reads the entries of a list as documents are read, up to the step that will use them."""

    def __init__(self, tokeniser: Tokeniser, rewrites: Sequence[Rewrite] = ()) -> None:
        self._tokeniser, self._rewrites = tokeniser, rewrites
        self.listed: set[int] = set()  # Each key that `keys_of` has returned.

    def keys_of(self, phrases: Sequence[str]) -> list[tuple[int, ...]]:
        keys: list[tuple[int, ...]] = []
        for tokens in self._read(phrases):
            every = tokens.items["key"]
            keys += (tuple(every[first:last].tolist()) for first, last in tokens.passages[1::2].tolist())
        self.listed.update(*keys)
        return keys

    def words_of(self, phrases: Sequence[str]) -> Iterator[str]:
        """Yield the folded spelling of each word, in order."""
        for data, items, passages in self._read(phrases):
            spans = items[["kind", "start", "end"]][: passages.item(-1)].tolist()
            for first, last in passages[1::2].tolist():
                for kind, start, end in spans[first:last]:
                    if kind == WORD:
                        yield self._tokeniser.spelled(data, start, end)

    def set_of(self, phrases: Sequence[str]) -> KeyTable:
        return phrase_table((keys, 0) for keys in self.keys_of(phrases))

    def _read(self, phrases: Sequence[str]) -> Iterator[Tokens]:
        for tokens in self._tokeniser.chunks_of(phrases):
            for step in self._rewrites:
                step.rewrite(tokens)
            yield tokens


def phrase_table(numbered: Iterable[tuple[Sequence[int], int]]) -> KeyTable:
    """Build a set from each phrase's keys and number. A phrase that comes twice keeps its first number."""
    values: dict[int, int] = {}
    for keys, number in numbered:
        with np.errstate(over="ignore"):  # Hashes wrap around.
            chained = list(itertools.accumulate(keys, lambda a, b: int(chain(np.uint64(a), np.uint64(b)))))
        for key in chained:
            values.setdefault(key, PARTIAL)
        if chained and values[chained[-1]] == PARTIAL:
            values[chained[-1]] = number
    return KeyTable.of(values)


@inlined
def longest_phrase(phrases: KeyTable, items: Table, first: int, last: int) -> tuple[int, int]:
    """Return the end and the number of the longest phrase that starts at `first`, or (first, ABSENT)."""
    end, number, key = first, ABSENT, items[first]["key"]
    for t in range(first, last):
        if t > first:
            key = chain(key, items[t]["key"])
        value = get(phrases, key)
        if value == ABSENT:
            break
        if value != PARTIAL:
            end, number = t + 1, value
    return end, number
