"""Runs the tokeniser, the chosen steps and the counter over a batch."""

import numpy as np

from stream_cls.batch import Documents, Features, Snapshot
from stream_cls.features.counting import Counter
from stream_cls.features.description import Feature, describe
from stream_cls.features.lists import Lists
from stream_cls.features.pipeline import steps_for
from stream_cls.features.step import Chunk, Occurrences
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.settings import Settings


class Featuriser:
    """Turns documents into sparse raw counts. A document's features depend on nothing but itself.

    `stored` is an earlier `snapshot()`. Scratch space is reused, so only one thread may call at a time.
    """

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self._part_names = ("title", "text", *settings.event_fields)
        self._tokeniser = Tokeniser(settings.features)
        self._lists = Lists(stored and stored.get("lists"))
        self._steps = steps_for(settings, self._tokeniser, self._lists)
        self._found = Occurrences()
        self._nothing_found = self._found.by_document()
        self._counter, self._describing_counter = Counter(settings.features), Counter(settings.features)

    def transform(self, documents: Documents) -> Features:
        """Return the features of a batch. The next call overwrites their arrays."""
        size, parts = documents.starts.shape
        if parts < len(self._part_names):
            raise ValueError(f"documents need the parts {self._part_names}, but have only {parts}")
        offsets, blank, forced = (
            np.zeros(size + 1, np.int64),
            np.empty(size, np.bool_),
            np.empty(size, np.int32),
        )
        forced.fill(-1)
        first, others = 0, self._nothing_found
        while first < size:
            tokens = self._tokeniser.take(documents, first, blank)
            last = first + len(tokens.passages) // 2
            if self._steps:
                chunk = Chunk(documents.take(slice(first, last)), tokens, self._found, forced[first:last])
                self._found.size = 0
                for step in self._steps:
                    step.apply(chunk)
                others = self._found.by_document()
            self._counter.count(tokens, others, offsets[first:], None)
            first = last
        return Features(offsets, *self._counter.finish(offsets.item(size)), blank, forced)

    def describe(self, documents: Documents, i: int) -> list[Feature]:
        """Return the entries that `transform` gives document i, in that order, with names and places.

        It leaves the result of an earlier `transform` as it is.
        """
        document = Documents.of(*([documents.part(i, p)] for p in range(len(self._part_names))))
        return describe(document, self._part_names, self._tokeniser, self._steps, self._describing_counter)

    def snapshot(self) -> Snapshot:
        """Return what shapes features beyond the values of the settings: the lists that those refer to."""
        return {"lists": self._lists.snapshot()}
