"""Runs the tokeniser, the chosen techniques and the counter over a batch."""

import numpy as np

from stream_cls.batch import Documents, Features, Snapshot
from stream_cls.features.characters import load_characters
from stream_cls.features.counting import OCCURRENCE, Tally, count_features, empty_slots, most_features
from stream_cls.features.intrinsics import BLOCK
from stream_cls.features.kinds import scales_by_kind
from stream_cls.features.spelling import MAX_SPELLING
from stream_cls.features.tokeniser import tokenise
from stream_cls.features.tokens import TOKEN
from stream_cls.settings import Settings


class Featuriser:
    """Turns documents into sparse raw counts. A document's features depend on nothing but itself."""

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self._settings = features = settings.features
        self._characters = load_characters(case=features.fold_case, accents=features.fold_accents)
        self._scales = scales_by_kind(features)
        self._spelling = np.empty(MAX_SPELLING, np.int32)
        self._items = np.empty(4096 + features.max_tokens + BLOCK, TOKEN)
        self._passages = np.empty((1024, 2), np.int32)
        self._others = np.empty(0, OCCURRENCE)
        self._tally = Tally.empty(0, empty_slots(most_features(features.max_tokens, 1, features.word_ngrams)))
        self._stamp = 0

    def snapshot(self) -> Snapshot:
        return {}

    def transform(self, documents: Documents) -> Features:
        """Return the features of a batch, as views that the next call overwrites."""
        s, size = self._settings, documents.size
        offsets, blank = np.zeros(size + 1, np.int64), np.empty(size, np.bool_)
        first = 0
        while first < size:
            taken = tokenise(
                documents,
                first,
                self._characters,
                s.prefix_letters,
                s.max_tokens,
                self._spelling,
                self._items,
                self._passages,
                blank,
            )
            passages, used = self._passages[: 2 * taken], offsets.item(first)
            room = used + most_features(passages.item(-1), taken, s.word_ngrams)
            if room > len(self._tally.keys):
                old, self._tally = self._tally, Tally.empty(2 * room, self._tally.slots)
                for source, target in zip(old[:3], self._tally[:3], strict=True):
                    target[:used] = source[:used]
            count_features(
                self._items,
                passages,
                self._others,
                s.word_ngrams,
                s.boundary_marks,
                self._scales,
                self._tally,
                self._stamp,
                offsets[first:],
                None,
            )
            first += taken
        used = offsets.item(size)
        self._stamp += used
        keys, counts, scales, _ = self._tally
        return Features(
            offsets, keys[:used], counts[:used], scales[:used], blank, np.full(size, -1, np.int32)
        )
