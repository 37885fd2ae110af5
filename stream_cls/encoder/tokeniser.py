"""Turns a text into token ids, with `tokenizers` 1 or with the 0.x that `transformers` requires."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers


class Tokeniser:
    def __init__(self, file: Path) -> None:
        self._own: Any = tokenizers.Tokenizer.from_file(str(file))
        self._is_old = hasattr(self._own, "enable_truncation")

    @property
    def truncation(self) -> int | None:
        """The length at which the file says to cut a text."""
        stated = self._own.truncation
        return (stated["max_length"] if self._is_old else stated.max_length) if stated else None

    def up_to(self, max_tokens: int) -> Callable[[str], list[int]]:
        """Nothing is padded, and a special token that is spelled out in a text stays text."""
        own = self._own
        if self._is_old:
            own.no_padding()
            own.enable_truncation(max_tokens)
            own.encode_special_tokens = True
            return lambda text: own.encode(text).ids
        own.padding, own.truncation = None, tokenizers.Truncation(max_length=max_tokens)
        compiled = own.compile()
        return lambda text: compiled.encode(text, encode_special_tokens=True).ids
