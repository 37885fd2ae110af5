"""Negation scope: the words from a negator to the next punctuation mark become other words.

It takes two steps, because stop lists and stemming come between them: those remove the negators, and
must still recognise the words.
"""

from collections.abc import Mapping

from stream_cls.compiled import kernel
from stream_cls.features.intrinsics import signed
from stream_cls.features.joining import APOSTROPHE, HYPHEN, is_linked
from stream_cls.features.key_table import KeyTable
from stream_cls.features.phrases import longest_phrase
from stream_cls.features.step import Rewrite
from stream_cls.features.tokens import PUNCTUATION, Tokens, is_wordlike, named_key

NEGATED_NAME = "NOT_"
_NEGATED = named_key("negated")


class FindNegations(Rewrite):
    def __init__(self, negators: KeyTable) -> None:
        self._negators = negators

    def rewrite(self, tokens: Tokens) -> None:
        _find_scopes(tokens, self._negators)


class MarkNegations(Rewrite):
    def rewrite(self, tokens: Tokens) -> None:
        _change_keys(tokens)

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        return NEGATED_NAME + names[key ^ int(_NEGATED)]


@kernel
def _find_scopes(tokens: Tokens, negators: KeyTable) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        in_scope = False
        while t < last:
            end, _number = longest_phrase(negators, items, t, last)
            if end > t:
                t, in_scope = end, True
                continue
            if in_scope and items[t]["kind"] == PUNCTUATION:
                in_scope = is_linked(items, t - 1, last, APOSTROPHE) or is_linked(items, t - 1, last, HYPHEN)
            items[t]["negated"] = in_scope and is_wordlike(items[t])
            t += 1


@kernel
def _change_keys(tokens: Tokens) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        for token in items[passages[p, 0] : passages[p, 1]]:
            if token["negated"]:
                token["key"] ^= _NEGATED
                if token["prefix"]:
                    token["prefix"] ^= _NEGATED
