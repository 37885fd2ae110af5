"""Keeps remembered documents readable when a change of settings adds or drops a field."""

from collections.abc import Sequence

import numpy as np

from stream_cls.batch import FIRST_FIELD, Documents


class FieldOrder:
    """Records hold the fields in the order in which the state first met them. A field not given is empty."""

    def __init__(self, wanted: Sequence[str], stored: Sequence[str] = ()) -> None:
        self.stored = [*stored, *(field for field in wanted if field not in stored)]
        self._same = self.stored == list(wanted)
        self._columns = [*range(FIRST_FIELD), *(FIRST_FIELD + self.stored.index(field) for field in wanted)]

    def to_stored(self, documents: Documents) -> Documents:
        if self._same:
            return documents
        starts, ends = np.zeros((2, documents.size, FIRST_FIELD + len(self.stored)), np.int64)
        starts[:, self._columns], ends[:, self._columns] = documents.starts, documents.ends
        return Documents(documents.data, starts, ends)

    def from_stored(self, documents: Documents) -> Documents:
        if self._same:
            return documents
        data, starts, ends = documents
        return Documents(data, starts.take(self._columns, axis=1), ends.take(self._columns, axis=1))
