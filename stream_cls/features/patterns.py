"""Shapes and emoticons: stretches of ASCII that a regular expression finds, and one token replaces."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from stream_cls.batch import Ints, Keys
from stream_cls.compiled import kernel
from stream_cls.features.intrinsics import signed
from stream_cls.features.step import Rewrite
from stream_cls.features.tokens import CLASS, EMOJI, Tokens, named_key

# The first pattern that matches wins. None may search far from each of many places: text can be hostile.
_SHAPES = {
    "url": r"""(?i:https?://|ftp://|www\.)[!#-;=?-~]{0,2000}[\w/=]""",
    "email": r"(?<![.+-])\w[\w.+-]{0,63}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,8}",
    "ip": r"\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)",
    "date": r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d))(?!\.\d)",
    "time": r"\d\d?:\d\d(?::\d\d)?",
    "number": r"\d{1,40}+(?:[.,]\d{1,40}+){0,12}",
}
_EMOTICONS = {
    "smile": r"[:=]-?[)\]]+|\^_?\^",
    "laugh": r"[:=]-?D+|[xX]D+",
    "wink": r";-?[)D]+",
    "frown": r"[:=]['-]?[(\[]+",
    "tongue": r"[:;=]-?[pP]",
    "doubt": r":-?[/\\|](?![/\\])",
    "surprise": r":-?[oO]",
    "heart": r"<3+",
}


class ReplacePatterns(Rewrite):
    """Replaces each match that covers whole tokens by one token, named after its pattern."""

    def __init__(self, patterns: Mapping[str, str], before: str, kind: int) -> None:
        choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
        self._pattern = re.compile(rf"{before}(?:{choices})(?!\w)".encode())
        self._keys = {name: int(named_key(f"pattern {name}")) for name in patterns}
        self._kind = kind

    @staticmethod
    def shapes(chosen: Iterable[str]) -> "ReplacePatterns":
        return ReplacePatterns({name: _SHAPES[name] for name in _SHAPES if name in chosen}, r"(?<!\w)", CLASS)

    @staticmethod
    def emoticons() -> "ReplacePatterns":
        return ReplacePatterns(_EMOTICONS, "", EMOJI)

    def rewrite(self, tokens: Tokens) -> None:
        data, items, passages = tokens
        filled = np.flatnonzero(passages[:, 1] > passages[:, 0])
        starts, ends = items["start"][passages[filled, 0]], items["end"][passages[filled, 1] - 1]
        spans, keys = [], []
        for p, start, end in zip(filled.tolist(), starts.tolist(), ends.tolist(), strict=True):
            for found in self._pattern.finditer(data.data[start:end]):
                spans.append((p, start + found.start(), start + found.end()))
                keys.append(self._keys[str(found.lastgroup)])
        _replace(tokens, np.array(spans, np.int64).reshape(-1, 3), np.array(keys, np.uint64), self._kind)

    def name_token(self, key: int, spelled: str, names: Mapping[int, str]) -> str:
        return next(f"<{name}>" for name, each in self._keys.items() if each == key)


@kernel
def _replace(tokens: Tokens, spans: Ints, keys: Keys, kind: int) -> None:
    """`spans` holds a passage, a start and an end for each match, in order."""
    _, items, passages = tokens
    match = 0
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        kept = t
        while t < last:
            start = items[t]["start"]
            while match < len(spans) and (spans[match, 0], spans[match, 1]) < (p, start):
                match += 1
            items[kept] = items[t]
            if match < len(spans) and spans[match, 0] == p and spans[match, 1] == start:
                end, final = spans[match, 2], t
                while final + 1 < last and items[final]["end"] < end:
                    final += 1
                if items[final]["end"] == end:
                    token, t = items[kept], final
                    token["key"], token["prefix"], token["end"], token["kind"] = keys[match], 0, end, kind
            t, kept = t + 1, kept + 1
        passages[p, 1] = kept
