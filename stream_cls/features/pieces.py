"""Text that was rewritten, and the way back from each of its characters to the original."""

from collections.abc import Iterable

import numpy as np

from stream_cls.batch import Ints

Piece = tuple[str, int, int]
"""New text, and the start and end of the old characters that it stands for."""


class Rewritten:
    """A text, and the pieces of each rewriting that led to it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._steps: list[list[Piece]] = []

    def become(self, pieces: Iterable[Piece]) -> None:
        self._steps.append(list(pieces))
        self.text = "".join([piece[0] for piece in self._steps[-1]])

    def origins(self) -> tuple[Ints, Ints]:
        """Return, for each character, the start and end of what it stands for in the original.

        A piece that is as long as its source maps to it one to one. In any other, each stands for the whole.
        """
        firsts = lasts = np.arange(len(self.text))
        for pieces in reversed(self._steps):
            spans = np.array([(len(text), start, end) for text, start, end in pieces], np.int64)
            lengths, starts, ends = spans.reshape(-1, 3).T
            owners = np.repeat(np.arange(len(pieces)), lengths)
            exact = starts[owners] + np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
            is_exact = (lengths == ends - starts)[owners]
            firsts = np.where(is_exact, exact, starts[owners])[firsts]
            lasts = np.where(is_exact, exact, ends[owners] - 1)[lasts]
        return firsts, lasts + 1
