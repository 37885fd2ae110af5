"""A bounded list of the words that labelled documents use most, by which hashes can be named again."""

import re
from collections import Counter

import numpy as np

from stream_cls.batch import LEARN, TEXT, TITLE, Bytes, Documents, Ints, Snapshot
from stream_cls.features import Featuriser

_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]{1,40}")
_CHARACTERS_READ = 2000
_LABELS_PER_STRIDE = 2048
_WORDS_PER_DOCUMENT = 200


class Lexicon:
    """It reads every early document, and later one in up to 128, which is enough to meet the common words."""

    def __init__(self, size: int, stored: Snapshot | None = None) -> None:
        self._size = size
        self._counts = Counter(dict(zip(stored["words"], stored["counts"], strict=True)) if stored else {})

    def observe(self, documents: Documents, actions: Bytes, serials: Ints, featuriser: Featuriser) -> None:
        if not self._size:
            return
        strides = np.minimum(1 + serials // _LABELS_PER_STRIDE, 128)
        documents = featuriser.cleaned(documents.take((actions & LEARN > 0) & (serials % strides == 0)))
        for i in range(documents.size):
            text = f"{documents.part(i, TITLE)} {documents.part(i, TEXT)}"[:_CHARACTERS_READ]
            self._counts.update(_WORD.findall(text.lower()))
            if len(self._counts) > self._size:
                common = self._counts.most_common()[: self._size // 2]  # Sorting is quicker than its heap.
                self._counts = Counter({word: (count + 1) // 2 for word, count in common})

    def words_by_key(self, featuriser: Featuriser, fields: int) -> dict[int, str]:
        words = list(self._counts)
        found: dict[int, str] = {}
        for start in range(0, len(words), _WORDS_PER_DOCUMENT):
            text = " ".join(words[start : start + _WORDS_PER_DOCUMENT])
            features = featuriser.describe(Documents.of([None], [text], *[[None]] * fields), 0)
            found |= {feature.key: feature.form for feature in features if feature.kind == "word"}
        return found

    def snapshot(self) -> Snapshot:
        return {"words": list(self._counts), "counts": list(self._counts.values())}
