"""Places whose tokens count more than once. Where several apply, their weights multiply."""

from collections.abc import Callable

from stream_cls.batch import TEXT, TITLE
from stream_cls.compiled import inlined, kernel
from stream_cls.features.intrinsics import signed
from stream_cls.features.sentences import sentence_end, starts_paragraph
from stream_cls.features.step import Rewrite
from stream_cls.features.tokens import Table, Tokens, is_wordlike

MAX_TITLE_TOKENS = 64  # Each is compared with every word of the text.


class Upweight(Rewrite):
    def __init__(self, places: Callable[[Tokens, float], None], weight: float) -> None:
        self._places, self._weight = places, float(weight)

    def rewrite(self, tokens: Tokens) -> None:
        self._places(tokens, self._weight)


@kernel
def titles(tokens: Tokens, weight: float) -> None:
    _, items, passages = tokens
    for p in range(TITLE, len(passages), 2):
        _multiply(items[passages[p, 0] : passages[p, 1]], weight)


@kernel
def first_sentences(tokens: Tokens, weight: float) -> None:
    """The first sentence of each paragraph of the text."""
    _, items, passages = tokens
    for p in range(TEXT, len(passages), 2):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        while t < last:
            end = sentence_end(tokens, t, last)
            if t == passages[p, 0] or starts_paragraph(tokens, t):
                _multiply(items[t:end], weight)
            t = end


@kernel
def title_sentences(tokens: Tokens, weight: float) -> None:
    """Each sentence of the text that holds a word of the title."""
    _, items, passages = tokens
    for p in range(TEXT, len(passages), 2):
        title = items[passages[p - 1, 0] : passages[p - 1, 1]][:MAX_TITLE_TOKENS]
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        while t < last and len(title):
            end = sentence_end(tokens, t, last)
            if _share_a_word(title, items[t:end]):
                _multiply(items[t:end], weight)
            t = end


@inlined
def _share_a_word(title: Table, sentence: Table) -> bool:
    for word in title:
        if is_wordlike(word):
            for token in sentence:
                if token["key"] == word["key"]:
                    return True
    return False


@inlined
def _multiply(items: Table, weight: float) -> None:
    for token in items:
        token["weight"] *= weight
