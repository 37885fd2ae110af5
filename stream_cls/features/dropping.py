"""Tokens that are left out: stop words, punctuation and emoji. Their neighbours become adjacent."""

from stream_cls.compiled import kernel
from stream_cls.errors import SettingsError
from stream_cls.features.intrinsics import signed
from stream_cls.features.key_table import KeyTable
from stream_cls.features.phrases import longest_phrase
from stream_cls.features.step import Rewrite
from stream_cls.features.tokens import Tokens


class DropKind(Rewrite):
    def __init__(self, kind: int) -> None:
        self._kind = kind

    def rewrite(self, tokens: Tokens) -> None:
        _drop_kind(tokens, self._kind)


class DropPhrases(Rewrite):
    def __init__(self, phrases: KeyTable) -> None:
        self._phrases = phrases

    def rewrite(self, tokens: Tokens) -> None:
        _drop_phrases(tokens, self._phrases)


def stop_list(language: str) -> list[str]:
    import stop_words

    if language not in stop_words.AVAILABLE_LANGUAGES:
        known = ", ".join(sorted(stop_words.AVAILABLE_LANGUAGES))
        raise SettingsError(f"bad value for features.stop_language: {language!r}; choose from {known}")
    return list(stop_words.get_stop_words(language))


@kernel
def _drop_kind(tokens: Tokens, kind: int) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        kept = signed(passages[p, 0])
        for t in range(passages[p, 0], passages[p, 1]):
            items[kept] = items[t]
            kept += items[kept]["kind"] != kind
        passages[p, 1] = kept


@kernel
def _drop_phrases(tokens: Tokens, phrases: KeyTable) -> None:
    _, items, passages = tokens
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        kept = t
        while t < last:
            end, _number = longest_phrase(phrases, items, t, last)
            if end == t:
                items[kept] = items[t]
                kept += 1
            t = max(end, t + 1)
        passages[p, 1] = kept
