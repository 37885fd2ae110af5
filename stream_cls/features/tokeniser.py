"""The tokeniser, with its tables and scratch space."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_cls.batch import Bytes, Documents, Flags
from stream_cls.compiled import bound
from stream_cls.features.characters import load_characters
from stream_cls.features.intrinsics import BLOCK
from stream_cls.features.scanning import tokenise
from stream_cls.features.spelling import MAX_SPELLING, spell
from stream_cls.features.tokens import TOKEN, Tokens
from stream_cls.settings.features import FeatureSettings

# A chunk is small enough for its tokens to stay in the processor's cache from step to step.
_CHUNK_TOKENS, _CHUNK_DOCUMENTS = 4096, 512


class Tokeniser:
    def __init__(self, settings: FeatureSettings) -> None:
        self.characters = load_characters(case=settings.fold_case, accents=settings.fold_accents)
        self.prefix_letters = settings.prefix_letters
        self.spelling = np.empty(MAX_SPELLING, np.int32)
        self._max_tokens = settings.max_tokens
        self._items = np.empty(_CHUNK_TOKENS + settings.max_tokens + BLOCK, TOKEN)
        self._passages = np.empty((2 * _CHUNK_DOCUMENTS, 2), np.int32)

    def take(self, documents: Documents, first: int, blank: Flags) -> Tokens:
        """Tokenise one or more documents from `first` on, and mark the blank. The next call overwrites."""
        taken = tokenise(*self._arguments(documents, first, blank))
        return Tokens(documents.data, self._items, self._passages[: 2 * taken])

    def bind(self, document: Documents, blank: Flags) -> tuple[Callable[[], object], Tokens]:
        """Return a quick call that tokenises whatever the one document holds by then, and its result."""
        arguments = self._arguments(document, 0, blank)
        tokens = Tokens(document.data, self._items, self._passages[:2])
        return partial(bound(tokenise, arguments), ()), tokens

    def chunks_of(self, texts: Sequence[str]) -> Iterator[Tokens]:
        """Tokenise each string as the text of a document without a title."""
        documents, blank = Documents.of([""] * len(texts), texts), np.empty(len(texts), np.bool_)
        first = 0
        while first < len(texts):
            yield (tokens := self.take(documents, first, blank))
            first += len(tokens.passages) // 2

    def spelled(self, data: Bytes, start: int, end: int) -> str:
        """Return the folded form of the token at data[start:end], with its marks decomposed."""
        length = spell(self.characters, data, start, end, self.spelling)
        return "".join(map(chr, self.spelling[:length].tolist()))

    def readable(self, data: Bytes, start: int, end: int) -> str:
        return unicodedata.normalize("NFC", self.spelled(data, start, end))

    def _arguments(self, documents: Documents, first: int, blank: Flags) -> tuple[Any, ...]:
        rules = self.characters, self.prefix_letters, self._max_tokens
        return documents, first, *rules, self.spelling, self._items, self._passages, blank
