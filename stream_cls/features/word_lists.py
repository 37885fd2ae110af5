"""Lists of words: those that are left out, synonyms that become one token, and those that are counted.

The neighbours of a token that is left out become adjacent.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from stream_cls.batch import Documents, Keys
from stream_cls.compiled import kernel
from stream_cls.errors import SettingsError
from stream_cls.features.intrinsics import signed
from stream_cls.features.key_table import KeyTable
from stream_cls.features.phrases import PhraseReader, longest_phrase, phrase_table
from stream_cls.features.step import Chunk, Rewrite, Step, occur
from stream_cls.features.tokens import CLASS, Kind, Table, Tokens, named_key


class DropKind(Rewrite):
    def __init__(self, kind: int) -> None:
        self._kind = kind

    def rewrite(self, tokens: Tokens) -> None:
        _drop_kind(tokens, self._kind)


class DropPhrases(Rewrite):
    def __init__(self, phrases: KeyTable) -> None:
        self._phrases = phrases

    def rewrite(self, tokens: Tokens) -> None:
        _drop_phrases(tokens, self._phrases)


def stop_list(language: str) -> list[str]:
    import stop_words

    if language not in stop_words.AVAILABLE_LANGUAGES:
        known = ", ".join(sorted(stop_words.AVAILABLE_LANGUAGES))
        raise SettingsError(f"bad value for features.stop_language: {language!r}; choose from {known}")
    return list(stop_words.get_stop_words(language))


@kernel
def _drop_kind(tokens: Tokens, kind: int) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        kept = signed(passages[p, 0])
        for t in range(passages[p, 0], passages[p, 1]):
            items[kept] = items[t]
            kept += items[kept]["kind"] != kind
        passages[p, 1] = kept


@kernel
def _drop_phrases(tokens: Tokens, phrases: KeyTable) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        kept = t
        while t < last:
            end, _number = longest_phrase(phrases, items, t, last)
            if end == t:
                items[kept] = items[t]
                kept += 1
            t = max(end, t + 1)
        passages[p, 1] = kept


def synonym_classes(lines: Sequence[str]) -> list[list[str]]:
    """Split each line on commas, or on the semicolons or tabs that a spreadsheet may save instead."""
    cells = ([cell.strip(' "') for cell in re.split("[,;\t]", line)] for line in lines)
    return [members for row in cells if (members := [cell for cell in row if cell])]


class ReplaceSynonyms(Rewrite):
    """Replaces each member of a class, longest first, by one token for the class."""

    def __init__(self, reader: PhraseReader, classes: Sequence[Sequence[str]]) -> None:
        numbers = [number for number, members in enumerate(classes) for _ in members]
        keys = reader.keys_of([member for members in classes for member in members])
        self._phrases = phrase_table(zip(keys, numbers, strict=True))
        self._names = [members[0] for members in classes]
        self._keys = np.array([named_key(f"synonyms {number}") for number in range(len(classes))], np.uint64)

    def rewrite(self, tokens: Tokens) -> None:
        _replace_phrases(tokens, self._phrases, self._keys)

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        return f"<{self._names[self._keys.tolist().index(key)]}>"


class CountWordList(Step):
    """One feature, which occurs at each match of a list."""

    def __init__(self, phrases: KeyTable, number: int, name: str) -> None:
        self._phrases, self._key, self._name = phrases, named_key(f"word list {number}"), name

    def apply(self, chunk: Chunk) -> None:
        room = chunk.found.room(chunk.tokens.passages.item(-1))
        chunk.found.size += _find_phrases(chunk.tokens, self._phrases, self._key, room)

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return self._name


@kernel
def _replace_phrases(tokens: Tokens, phrases: KeyTable, keys: Keys) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        kept = t
        while t < last:
            end, number = longest_phrase(phrases, items, t, last)
            items[kept] = items[t]
            if end > t:
                token = items[kept]
                token["key"], token["prefix"], token["kind"] = keys[number], 0, CLASS
                token["end"] = items[end - 1]["end"]
            t, kept = max(end, t + 1), kept + 1
        passages[p, 1] = kept


@kernel
def _find_phrases(tokens: Tokens, phrases: KeyTable, key: np.uint64, found: Table) -> int:
    _, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        while t < last:
            end, number = longest_phrase(phrases, items, t, last)
            if end > t:
                occur(found[count], Kind.WORD_LIST, key, p, items[t], number)
                found[count]["end"] = items[end - 1]["end"]
                count += 1
            t = max(end, t + 1)
    return count
