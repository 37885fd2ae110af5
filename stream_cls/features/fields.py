"""Whole values, such as those of event fields. Two are the same if they have the same tokens."""

import numpy as np

from stream_cls.batch import TEXT, TITLE, Documents, Int32s, Keys
from stream_cls.compiled import kernel
from stream_cls.features.characters import Characters
from stream_cls.features.intrinsics import signed
from stream_cls.features.spelling import chain
from stream_cls.features.step import Chunk, Step
from stream_cls.features.tokeniser import Tokeniser, take_token
from stream_cls.features.tokens import TOKEN, Kind, Table, named_key
from stream_cls.settings.features import FeatureSettings

BLANK = named_key("blank value")
_LONGEST_NAME = 100
_CLEANED_AT_ONCE = 1024


def value_keys(tokeniser: Tokeniser, documents: Documents, part: int) -> Keys:
    """Return a key for the whole value of one part of each document. BLANK if it has no tokens."""
    keys = np.empty(documents.size, np.uint64)
    _chain_tokens(documents, part, tokeniser.characters, tokeniser.spelling, np.empty(1, TOKEN), keys)
    return keys


def text_keys(documents: Documents, settings: FeatureSettings) -> Keys:
    """Return a row for each document: the keys of its title and of its text, once they are cleaned."""
    tokeniser, keys = Tokeniser(settings), np.empty((documents.size, 2), np.uint64)
    for start in range(0, documents.size, _CLEANED_AT_ONCE):
        some = slice(start, start + _CLEANED_AT_ONCE)
        cleaned = tokeniser.cleaner.documents(documents.take(some))
        for part in (TITLE, TEXT):
            keys[some, part] = value_keys(tokeniser, cleaned, part)
    return keys


class FieldValue(Step):
    """One feature for each value of a field."""

    def __init__(self, tokeniser: Tokeniser, name: str, part: int) -> None:
        self._tokeniser, self._name, self._part = tokeniser, name, part
        self._key = named_key(f"field {name}")

    def apply(self, chunk: Chunk) -> None:
        keys = value_keys(self._tokeniser, chunk.documents, self._part)
        filled = np.flatnonzero(keys != BLANK)
        added = chunk.found.add(Kind.FIELD, filled, keys[filled] ^ self._key, 0)
        added["start"] = chunk.documents.starts[filled, self._part]
        added["end"] = chunk.documents.ends[filled, self._part]

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return f"{self._name} = {documents.part(0, self._part).strip()[:_LONGEST_NAME]}"


@kernel
def _chain_tokens(
    documents: Documents, part: int, characters: Characters, spelling: Int32s, token: Table, keys: Keys
) -> None:
    none = signed(0)
    for d in range(len(keys)):
        at, end, keys[d] = documents.starts[d, part], documents.ends[d, part], BLANK
        while at < end:
            at, taken = take_token(documents.data, at, end, characters, none, spelling, token, none)
            if taken:
                keys[d] = chain(keys[d], token[0]["key"])
