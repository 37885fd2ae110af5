"""Turns the labels of a batch into columns, reading each distinct label once."""

from collections.abc import Sequence

import numpy as np

from stream_cls.batch import NO_CLASS, Flags, Int32s, Ints, Strings
from stream_cls.distinct import distinct
from stream_cls.engine.classes import Classes
from stream_cls.labels import class_id


class Targets:
    """Operation i has the labels `lists[codes[i]]`, whose columns and class ids are rows of two matrices."""

    def __init__(self, lists: list[list[str]], codes: Ints, classes: Classes) -> None:
        self.lists, self.codes, self._classes = lists, codes, classes
        self._resolve_all()

    def _resolve_all(self) -> None:
        width = max([1, *map(len, self.lists)])
        self._waiting: dict[int, list[int]] = {}
        self._columns: Int32s = np.empty((len(self.lists), width), np.int32)
        self._ids: Ints = np.empty((len(self.lists), width), np.int64)
        self.unknown: Flags = np.empty(len(self.lists), np.bool_)  # The list has a label that is no class.
        for code, id_ in self._resolve(range(len(self.lists))):
            self._waiting.setdefault(id_, []).append(code)

    @property
    def all_known(self) -> bool:
        return not self._waiting

    @staticmethod
    def of(labels: Strings, classes: Classes) -> "Targets":
        texts, codes = distinct(labels)
        lists = [classes.labels_in(text) if text else [] for text in texts]
        return Targets(lists, codes, classes)

    def columns(self, part: slice) -> Int32s:
        return self._columns[self.codes[part]]

    def ids(self, part: slice) -> Ints:
        return self._ids[self.codes[part]]

    def labels(self, i: int) -> list[str]:
        return self.lists[self.codes[i]]

    def replace(self, i: int, labels: list[str]) -> None:
        if labels != self.labels(i):
            if labels not in self.lists:
                self.lists.append(labels)
                self._resolve_all()
            self.codes[i] = self.lists.index(labels)

    def note_class(self, label: str) -> None:
        """Look again at the lists that hold a label which has just become a class."""
        if self._classes.column(label) != NO_CLASS:
            self._resolve(self._waiting.pop(class_id(label), ()))

    def _resolve(self, codes: Sequence[int]) -> list[tuple[int, int]]:
        """Fill in the rows of some lists. Return the code and the id of each label that is no class."""
        width, columns, ids, unknown = self._ids.shape[1], [], [], []
        for code in codes:
            found = dict(map(self._classes.id_and_column, self.lists[code]))
            known = [column for column in found.values() if column != NO_CLASS]
            columns += known + [NO_CLASS] * (width - len(known))
            ids += [*found] + [0] * (width - len(found))
            if len(known) < len(found):
                unknown += [(code, id_) for id_, column in found.items() if column == NO_CLASS]
        rows = np.array(codes, np.int64)
        self._columns[rows] = np.array(columns, np.int32).reshape(-1, width)
        self._ids[rows] = np.array(ids, np.int64).reshape(-1, width)
        self.unknown[rows] = False
        self.unknown[[code for code, _ in unknown]] = True
        return unknown
