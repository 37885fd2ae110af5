"""Words that hold an apostrophe, a hyphen or the dots of an acronym."""

from stream_cls.batch import Int32s
from stream_cls.compiled import inlined, kernel
from stream_cls.features.characters import Characters
from stream_cls.features.intrinsics import signed
from stream_cls.features.spelling import spell
from stream_cls.features.step import Rewrite
from stream_cls.features.tokeniser import Tokeniser, set_keys
from stream_cls.features.tokens import WORD, Table, Tokens, is_mark, touch

APOSTROPHE, HYPHEN, DOT = ord("'"), ord("-"), ord(".")


class JoinWords(Rewrite):
    """Makes one word of words with only `mark` between them, or of single letters if it is DOT."""

    def __init__(self, tokeniser: Tokeniser, mark: int) -> None:
        self._tokeniser, self._mark = tokeniser, mark

    def rewrite(self, tokens: Tokens) -> None:
        tokeniser = self._tokeniser
        _join(tokens, self._mark, tokeniser.characters, tokeniser.prefix_letters, tokeniser.spelling)


@inlined
def is_linked(items: Table, t: int, last: int, mark: int) -> bool:
    """Return whether the tokens from t on are a word, the mark and a word, with no space."""
    if not (touch(items, t, last) and touch(items, t + 1, last)):
        return False
    return bool(is_mark(items[t + 1], mark) and items[t]["kind"] == WORD and items[t + 2]["kind"] == WORD)


@kernel
def _join(tokens: Tokens, mark: int, characters: Characters, prefix_letters: int, spelling: Int32s) -> None:
    data, items, passages = tokens
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        kept = t
        while t < last:
            first = t
            while is_linked(items, t, last, mark) and (
                mark != DOT
                or (
                    _is_letter(tokens, t, characters, spelling)
                    and _is_letter(tokens, t + 2, characters, spelling)
                )
            ):
                t += 2
            if mark == DOT and t > first and touch(items, t, last) and is_mark(items[t + 1], DOT):
                t += 1
            items[kept] = items[first]
            if t > first:
                items[kept]["end"] = items[t]["end"]
                set_keys(items[kept], data, characters, prefix_letters, spelling)
            t, kept = t + 1, kept + 1
        passages[p, 1] = kept


@inlined
def _is_letter(tokens: Tokens, t: int, characters: Characters, spelling: Int32s) -> bool:
    token = tokens.items[t]
    return spell(characters, tokens.data, token["start"], token["end"], spelling) == 1 and spelling[0] > 57
