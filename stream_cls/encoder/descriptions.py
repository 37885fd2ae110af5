"""Cold start: how like each class's description a document is."""

import numpy as np

from stream_cls.batch import Doubles, Flags
from stream_cls.encoder.embedder import Embedder

_WORTH = 10  # The labels at which a description counts half.


class Descriptions:
    """Holds nothing that was learned, so descriptions may be added or reworded at any restart."""

    def __init__(self, embedder: Embedder, by_column: dict[int, str], classes: int) -> None:
        self.described: Flags = np.isin(np.arange(classes), list(by_column))
        # The empty text is one more rival, so that a lone description has something to beat.
        texts = [*(by_column[c] for c in sorted(by_column)), ""]
        self._vectors = np.array([embedder.text(text) for text in texts])

    def scores(self, embedding: Doubles, labels: Doubles) -> Doubles:
        """(cos[c] - mean cos) · 10 / (10 + labels[c]), and 0 for a class without a description."""
        cosines, scores = (self._vectors * embedding).sum(axis=1), np.zeros(len(self.described))
        scores[self.described] = cosines[:-1] - cosines.mean()
        return scores * _WORTH / (_WORTH + labels)
