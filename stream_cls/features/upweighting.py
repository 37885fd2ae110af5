"""Titles and sentences whose tokens count more than once. Where several apply, their weights multiply."""

from collections.abc import Callable

from stream_cls.batch import TEXT, TITLE
from stream_cls.compiled import inlined, kernel
from stream_cls.features.characters import decode
from stream_cls.features.intrinsics import signed
from stream_cls.features.step import Rewrite
from stream_cls.features.tokens import PUNCTUATION, WORD, Table, Tokens, is_wordlike, touch

_SPACED_STOPS = tuple(map(ord, ".!?"))
_OTHER_STOPS = tuple(map(ord, "。｡．！？…।॥؟۔։።။។"))
_LINE_FEED, _RETURN, _SPACE = 10, 13, 32

MAX_TITLE_TOKENS = 64  # Each is compared with every word of the text.


@kernel
def sentence_end(tokens: Tokens, first: int, last: int) -> int:
    """Return the token after the sentence that starts at `first`.

    A sentence ends with its paragraph, or at a full stop, ! or ? and the punctuation that touches it.
    The dots in `3.5` and `example.com` end nothing.
    """
    data, items, _ = tokens
    stopped = False
    for t in range(first, last - 1):
        touches = touch(items, t, last)
        if items[t]["kind"] == PUNCTUATION:
            code, _size = decode(data, items[t]["start"], items[t]["end"])
            stopped |= code in _OTHER_STOPS
            stopped |= code in _SPACED_STOPS and not (touches and items[t + 1]["kind"] == WORD)
        if (stopped and not (touches and items[t + 1]["kind"] == PUNCTUATION)) or starts_paragraph(
            tokens, t + 1
        ):
            return t + 1
    return last


@inlined
def starts_paragraph(tokens: Tokens, t: int) -> bool:
    """Return whether a blank line lies between token t and the one before it in its passage."""
    data, items, _ = tokens
    breaks = 0
    for at in range(items[t - 1]["end"], items[t]["start"]):
        breaks += data[at] == _RETURN or (data[at] == _LINE_FEED and data[at - 1] != _RETURN)
        if breaks == 2:
            return True
        if data[at] > _SPACE:  # A word that has been dropped.
            breaks = 0
    return False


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
