"""The default features of Latin, Greek, Cyrillic and Han text, computed slowly from strings."""

import collections
import re
import unicodedata

_TOKEN = re.compile(r"[一-鿿]|(?:[^\W一-鿿][\u0300-\u036f]*)+|\S")


def tokens(text):
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    return _TOKEN.findall(re.sub(r"(?<=[a-z0-9α-ω])[\u0300-\u036f]+", "", folded))


def features(title, text, longest=2, max_tokens=3000):
    """Count each (kind, readable form)."""
    found = collections.Counter()
    for part in (title, text):
        words = [unicodedata.normalize("NFC", word) for word in tokens(part)[:max_tokens]]
        max_tokens -= len(words)
        found.update(("word", word) for word in words)
        found.update(("prefix", word[:5] + "-") for word in words if len(word) >= 5)
        marked = ["<start>", *words, "<end>"] if words else []
        for n, kind in [(2, "bigram"), (3, "trigram")][: longest - 1]:
            found.update((kind, " ".join(marked[at : at + n])) for at in range(len(marked) - n + 1))
    return found


def key(spelling):
    encoded = bytearray()
    for code in map(ord, spelling):
        while code > 127:
            code, low = divmod(code, 128)
            encoded.append(128 + low)
        encoded.append(code)
    value = 0
    for at in range(0, len(encoded), 8):
        value ^= int.from_bytes(encoded[at : at + 8], "little")
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        value ^= value >> 31
    return value
