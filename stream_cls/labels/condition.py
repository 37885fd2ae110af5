"""What a label from the review queue depends on. An event has it as text, in `if_unchanged`."""

import re
import struct
from typing import NamedTuple

_NUMBERS = struct.Struct(">qqq")
_SPELLING = re.compile(rf"[0-9a-f]{{{2 * _NUMBERS.size}}}")


class Condition(NamedTuple):
    revision: int  # Of the document that the labeller saw.
    label_key: int  # Of the label that it had then, or 0 for none.
    request: int  # Under which the outcome is kept for the labeller.

    @staticmethod
    def of(text: str) -> "Condition":
        return Condition(*_NUMBERS.unpack(bytes.fromhex(text)))

    @property
    def text(self) -> str:
        return _NUMBERS.pack(*self).hex()


def is_condition(value: object) -> bool:
    return isinstance(value, str) and bool(_SPELLING.fullmatch(value))
