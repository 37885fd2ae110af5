"""Labelled documents in memory, to be taken in any order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_cls.batch import DOCUMENT, Documents, Events, Flags, Floats, Ints, Strings
from stream_cls.features import text_keys
from stream_cls.settings.features import FeatureSettings


class Pairs(NamedTuple):
    """A sparse matrix of labels: document `rows[k]` has the class `classes[k]`. The rows never fall."""

    rows: Ints
    classes: Ints


class LabelSets:
    """The classes of a file, and each distinct set of them that a document has."""

    def __init__(self, names: list[str], sets: list[tuple[int, ...]]) -> None:
        self.names, self.sets = names, sets
        self._sizes = np.array([len(each) for each in sets], np.int64)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._members = np.array([c for each in sets for c in each], np.int64)

    def pairs(self, codes: Ints) -> Pairs:
        """Spell out the labels of documents whose sets are `sets[codes[i]]`."""
        sizes = self._sizes[codes]
        rows = np.repeat(np.arange(len(codes)), sizes)
        within = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]
        return Pairs(rows, self._members[self._starts[codes[rows]] + within])

    def names_of(self, code: int) -> list[str]:
        return [self.names[c] for c in self.sets[code]]


@dataclass(frozen=True)
class Dataset:
    """Each document once, with the label that it had in the end."""

    source: str
    places: Ints  # The line of each document.
    ids: Strings
    documents: Documents
    labels: Strings  # As a batch holds them, in their first spelling.
    weights: Floats
    labellers: Strings  # Who gave each label, or empty.
    times: Ints  # When, in milliseconds since 1970, or 0.
    codes: Ints  # Each document's place in `classes.sets`.
    classes: LabelSets
    features: FeatureSettings  # By which texts are cleaned and folded.

    @property
    def size(self) -> int:
        return len(self.codes)

    @cached_property
    def texts(self) -> Ints:
        """For each document, the number of its title and text. Copies, which have the same tokens, share one.

        They are numbered in the order of the file.
        """
        keys = text_keys(self.documents, self.features).view("V16").ravel()
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[inverse]

    @property
    def distinct_texts(self) -> int:
        return int(self.texts.max()) + 1

    def first_copies(self, rows: Ints) -> Flags:
        """Return whether each row is the first among these with its text."""
        firsts = np.zeros(len(rows), np.bool_)
        firsts[np.unique(self.texts[rows], return_index=True)[1]] = True
        return firsts

    @property
    def may_be_empty(self) -> bool:
        """Whether some document has an empty list of labels."""
        return () in self.classes.sets

    def events(self, rows: Ints) -> Events:
        return Events(
            source=self.source,
            records=np.arange(len(rows)),
            places=self.places[rows],
            kinds=np.full(len(rows), DOCUMENT, np.uint8),
            ids=self.ids.take(rows),
            documents=self.documents.take(rows),
            labels=self.labels.take(rows),
            weights=self.weights[rows],
            times=np.zeros(len(rows), np.int64),  # Shuffled times would mean nothing to expiry.
            labellers=self.labellers.take(rows),
        )

    @property
    def commonest(self) -> int:
        """The code of the commonest label, or set of labels."""
        return int(np.bincount(self.codes).argmax())

    @property
    def grouped_by_label(self) -> bool:
        """Whether the label changes from one document to the next a fifth as often as by chance, or less."""
        by_chance = self.size * (1 - np.square(np.bincount(self.codes) / self.size).sum())
        return bool(by_chance >= 10 and 5 * np.count_nonzero(np.diff(self.codes)) <= by_chance)
