"""What a feature step is: it rewrites a chunk's tokens, or finds further features in them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import Documents, Int32s, Ints, Keys
from stream_cls.compiled import inlined
from stream_cls.features.tokens import Kind, Table, Tokens

OCCURRENCE = np.dtype(
    [
        ("key", np.uint64),
        ("start", np.int64),  # It comes from data[start:end], or from no place if that is empty.
        ("end", np.int64),
        ("weight", np.float32),
        ("document", np.int32),
        ("kind", np.int32),
        ("detail", np.int32),  # What its step needs to name it.
    ],
    align=True,
)


class Occurrences:
    """The features that steps have found in one chunk, repeats included."""

    def __init__(self) -> None:
        self._table = np.empty(0, OCCURRENCE)
        self.size = 0

    def room(self, most: int) -> Table:
        """Return space for a kernel to fill. The caller then adds the number used to `size`."""
        if self.size + most > len(self._table):
            found, self._table = self.since(0), np.empty(2 * (self.size + most), OCCURRENCE)
            self._table[: self.size] = found
        return self._table[self.size :]

    def add(self, kind: Kind, documents: Ints, keys: Keys | np.uint64, details: Ints | int) -> Table:
        """Add one occurrence, with no place, to each of the documents, and return them."""
        added = self.room(len(documents))[: len(documents)]
        added["key"], added["document"], added["kind"], added["detail"] = keys, documents, kind, details
        added["start"], added["end"], added["weight"] = 0, 0, 1
        self.size += len(documents)
        return added

    def since(self, first: int) -> Table:
        return self._table[first : self.size]

    def by_document(self) -> Table:
        """Return them all, sorted by document."""
        found = self.since(0)
        return found.take(found["document"].argsort(kind="stable"))


@inlined
def occur(found: Any, kind: Kind, key: np.uint64, passage: int, token: Any, detail: int) -> None:
    """Fill in an occurrence that comes from one token."""
    found["key"], found["kind"], found["document"], found["detail"] = key, kind.value, passage // 2, detail
    found["start"], found["end"], found["weight"] = token["start"], token["end"], token["weight"]


class Chunk(NamedTuple):
    """Some consecutive documents on their way through the steps."""

    documents: Documents
    tokens: Tokens
    found: Occurrences
    forced: Int32s


class Step(ABC):
    @abstractmethod
    def apply(self, chunk: Chunk) -> None: ...

    def respell(self, spelled: str) -> str:
        """Return the word that this step takes a folded spelling for."""
        return spelled

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        """Name a key that this step gave to a token, given its spelling and the names of earlier keys."""
        return spelled

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        """Name an occurrence that this step found in the first document, given the spelling of its place."""
        return spelled


class Rewrite(Step):
    """A step that only rewrites tokens, and so can be applied to the entries of a list as well."""

    @abstractmethod
    def rewrite(self, tokens: Tokens) -> None: ...

    def apply(self, chunk: Chunk) -> None:
        self.rewrite(chunk.tokens)
