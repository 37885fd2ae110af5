"""Featurises one document after another in the same arrays, under settings that need no steps."""

import numpy as np

from stream_cls.batch import Documents, Features
from stream_cls.features.counting import Counter
from stream_cls.features.step import Occurrences
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.settings.features import FeatureSettings

_MOST_BYTES = 1 << 16


class OneDocument:
    def __init__(self, settings: FeatureSettings) -> None:
        data, spans = np.zeros(_MOST_BYTES, np.uint8), np.zeros((2, 1, 2), np.int64)
        offsets, blank = np.zeros(2, np.int64), np.zeros(1, np.bool_)
        self._tokenise, tokens = Tokeniser(settings).bind(Documents(data, *spans), blank)
        self._count, tally = Counter(settings).bind(tokens, Occurrences().by_document(), offsets)
        self.features = Features(offsets, *tally, blank, np.full(1, -1, np.int32))
        self._data, self._spans = data.data, spans.reshape(-1).data
        self._loaded: tuple[str, ...] = ()

    def load(self, parts: tuple[str, ...]) -> bool:
        """Make `features` those of a title and a text, unless these are too long."""
        if parts != self._loaded:
            title = parts[0].encode()
            both = title + parts[1].encode()
            if len(both) > _MOST_BYTES:
                return False
            self._loaded, self._data[: len(both)] = (), both
            self._spans[1] = self._spans[2] = len(title)
            self._spans[3] = len(both)
            self._tokenise()
            self._count()
            self._loaded = parts
        return True
