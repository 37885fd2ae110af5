"""Turns the labels of a batch into columns, reading each distinct label once."""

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
        lists = self.lists
        shape = len(lists), max([1, *map(len, lists)])
        self._columns: Int32s = np.empty(shape, np.int32)
        self._ids: Ints = np.empty(shape, np.int64)
        self.unknown: Flags = np.empty(len(lists), np.bool_)  # The list has a label that is no class.
        self._waiting: dict[int, list[int]] = {}
        for code in range(len(lists)):
            for id_ in self._resolve(code):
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
            for code in self._waiting.pop(class_id(label), ()):
                self._resolve(code)

    def _resolve(self, code: int) -> list[int]:
        """Fill in a list's rows, and return the ids of its labels that are no class."""
        classes, width = self._classes, self._ids.shape[1]
        found = {classes.id_of(label): classes.column(label) for label in self.lists[code]}
        columns = [column for column in found.values() if column != NO_CLASS]
        self._columns[code] = columns + [NO_CLASS] * (width - len(columns))
        self._ids[code] = [*found] + [0] * (width - len(found))
        self.unknown[code] = len(columns) < len(found)
        return [id_ for id_, column in found.items() if column == NO_CLASS]
