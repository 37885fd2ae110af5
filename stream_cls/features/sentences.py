"""Where sentences and paragraphs end."""

from stream_cls.compiled import inlined, kernel
from stream_cls.features.characters import decode
from stream_cls.features.tokens import PUNCTUATION, WORD, Tokens, touch

_SPACED_STOPS = tuple(map(ord, ".!?"))
_OTHER_STOPS = tuple(map(ord, "。｡．！？…।॥؟۔։።။។"))
_LINE_FEED, _RETURN, _SPACE = 10, 13, 32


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
