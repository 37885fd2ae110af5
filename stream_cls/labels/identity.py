"""Gives every spelling of a label one id, which is the same on every machine."""

import functools
import hashlib
import re
import unicodedata

# Controls, and Unicode's default ignorable characters. Tags are left, since they tell one flag from another.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e001f\U000e0080-\U000e0fff]"
)
# Those of them that never change how the letter or emoji beside them is drawn.
_PADDING = r"[\s\x00\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]"
_PADDED = re.compile(rf"\A{_PADDING}+|(?<!{_PADDING}){_PADDING}++\Z")
_ZERO_FRACTION = re.compile(r"([+-]?[0-9]+)\.0+")


@functools.lru_cache(maxsize=8192)
def class_id(label: str) -> int:
    """Return 63 bits, never all 0, that are the same for each spelling of a label."""
    words = " ".join(_caseless(_INVISIBLE.sub("", label)).split())
    words = words.replace("i\u0307", "i").replace("ı", "i")  # Turkish pairs İ with i, and I with ı.
    return _hash(number[1] if (number := _ZERO_FRACTION.fullmatch(words)) else words)


@functools.lru_cache(maxsize=8192)
def spelling_id(label: str) -> int:
    """Return an id that overlooks only case and Unicode form. For most labels it is the `class_id`.

    Format 1 knew classes by it, so there `1` and `1.0` may be two. The join's records still hold it.
    """
    return _hash(_caseless(label).strip())


def trimmed(label: str) -> str:
    """Return a label as it is shown, or "" if nothing of it can be seen."""
    return _PADDED.sub("", label) if _INVISIBLE.sub("", label).strip() else ""


def _caseless(label: str) -> str:
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", label).casefold()).casefold()


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1 or 1
