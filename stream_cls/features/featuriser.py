"""Runs the tokeniser, the chosen steps and the counter: over a batch, or over one document after another."""

from collections.abc import Sequence

import numpy as np

from stream_cls.batch import FIRST_FIELD, Documents, Features, Snapshot
from stream_cls.features.counting import Counter
from stream_cls.features.description import Feature, describe
from stream_cls.features.lists import Lists
from stream_cls.features.pieces import Rewritten
from stream_cls.features.pipeline import steps_for
from stream_cls.features.step import Chunk, Occurrences
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.settings import Settings
from stream_cls.settings.features import FeatureSettings

_MOST_BYTES = 1 << 16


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

    def transform(self, documents: Documents, *, lasting: bool = False) -> Features:
        """Return the features of a batch. Unless `lasting`, the next call overwrites their arrays."""
        size, parts = documents.starts.shape
        if parts < len(self._part_names):
            raise ValueError(f"documents need the parts {self._part_names}, but have only {parts}")
        offsets, blank, forced = (
            np.zeros(size + 1, np.int64),
            np.empty(size, np.bool_),
            np.empty(size, np.int32),
        )
        forced.fill(-1)
        documents = self.cleaned(documents)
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
        return Features(offsets, *self._counter.finish(offsets.item(size), lasting=lasting), blank, forced)

    def describe(self, documents: Documents, i: int) -> list[Feature]:
        """Return the entries that `transform` gives document i, in that order, with names and places.

        It leaves the result of an earlier `transform` as it is.
        """
        rewritten = self._tokeniser.cleaner.rewritten
        parts = [
            (name, rewritten(documents.part(i, p), p) if p < FIRST_FIELD else Rewritten(documents.part(i, p)))
            for p, name in enumerate(self._part_names)
        ]
        return describe(parts, self._tokeniser, self._steps, self._describing_counter)

    def cleaned(self, documents: Documents) -> Documents:
        """Return the documents as they are split into tokens: without markup, for one."""
        return self._tokeniser.cleaner.documents(documents)

    def snapshot(self) -> Snapshot:
        """Return what shapes features beyond the values of the settings: the lists that those refer to."""
        return {"lists": self._lists.snapshot()}


class OneDocument:
    def __init__(self, settings: FeatureSettings) -> None:
        data, spans = np.zeros(_MOST_BYTES, np.uint8), np.zeros((2, 1, 2), np.int64)
        offsets, blank = np.zeros(2, np.int64), np.zeros(1, np.bool_)
        document, tokeniser = Documents(data, *spans), Tokeniser(settings)
        self._tokenise, tokens = tokeniser.bind(document, blank)
        self._cleaner, self._may_change = tokeniser.cleaner, tokeniser.cleaner.bind(document)
        self._count, tally = Counter(settings).bind(tokens, Occurrences().by_document(), offsets)
        self.features = Features(offsets, *tally, blank, np.full(1, -1, np.int32))
        self._data, self._spans = data.data, spans.reshape(-1).data
        self._loaded: tuple[str, ...] = ()

    def load(self, parts: tuple[str, ...]) -> bool:
        """Make `features` those of a title and a text, unless these are too long."""
        if parts != self._loaded:
            if not self._hold(parts):
                return False
            if self._may_change() and not self._hold(
                [self._cleaner.rewritten(parts[p], p).text for p in (0, 1)]
            ):
                return False
            self._tokenise()
            self._count()
            self._loaded = parts
        return True

    def _hold(self, parts: Sequence[str]) -> bool:
        title = parts[0].encode()
        both = title + parts[1].encode()
        if len(both) > _MOST_BYTES:
            return False
        self._loaded, self._data[: len(both)] = (), both
        self._spans[1] = self._spans[2] = len(title)
        self._spans[3] = len(both)
        return True
