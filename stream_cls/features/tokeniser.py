"""Splits UTF-8 into tokens: words, characters of unspaced scripts, emoji and punctuation marks.

`take_token` is the definition. `_take_ascii` gives the same tokens for plain ASCII, a block at a time.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_cls.batch import Bytes, Documents, Flags, Int32s
from stream_cls.compiled import bound, inlined, kernel, long_kernel
from stream_cls.compiled.hashing import mix
from stream_cls.compiled.intrinsics import trailing_zeros
from stream_cls.features import characters as ch
from stream_cls.features.characters import Characters, decode, load_characters
from stream_cls.features.cleaning import Cleaner
from stream_cls.features.intrinsics import BLOCK, bytes_between, eight_bytes, signed
from stream_cls.features.spelling import MAX_SPELLING, prefix_key, spell, spelling_key
from stream_cls.features.tokens import CHARACTER, EMOJI, PUNCTUATION, TOKEN, WORD, Table, Tokens
from stream_cls.settings.features import FeatureSettings

_LONGEST_ASCII_WORD = 16
_ZERO, _ONE = np.uint64(0), np.uint64(1)
_EACH_BYTE = 0x0101010101010101
_FIRST_BYTES = np.array([(1 << 8 * min(max(count, 0), 8)) - 1 for count in range(-8, 17)], np.uint64)

# A chunk is small enough for its tokens to stay in the processor's cache from step to step.
_CHUNK_TOKENS, _CHUNK_DOCUMENTS = 4096, 512


@long_kernel
def tokenise(
    documents: Documents,
    first: int,
    characters: Characters,
    prefix_letters: int,
    max_tokens: int,
    spelling: Int32s,
    items: Table,
    passages: Int32s,
    blank: Flags,
) -> int:
    """Tokenise the title and text of documents from `first` on, while they surely fit. Return how many.

    `items` needs room for max_tokens + BLOCK.
    """
    data, count = documents.data, signed(0)
    size = min(len(documents.starts) - first, len(passages) // 2)
    for d in range(size):
        limit = count + max_tokens
        if limit + BLOCK > len(items):
            return d
        for part in range(2):
            at, end = documents.starts[first + d, part], documents.ends[first + d, part]
            passages[2 * d + part, 0] = count
            while at < end and count < limit:
                before = at
                if data[at] < 128 and at + BLOCK + _LONGEST_ASCII_WORD <= len(data):
                    at, count = _take_ascii(data, at, end, characters.fold_case, prefix_letters, items, count)
                if at == before:
                    at, count = take_token(data, at, end, characters, prefix_letters, spelling, items, count)
            count = min(count, limit)
            passages[2 * d + part, 1] = count
        blank[first + d] = count == passages[2 * d, 0]
    return size


@inlined
def _take_ascii(
    data: Bytes, at: int, end: int, fold_case: bool, prefix_letters: int, items: Table, count: int
) -> tuple[int, int]:
    """Take a block's tokens, up to one that is long or may not be plain. Return the new place and count.

    Bit i of each mask stands for data[at + i].
    """
    letters = bytes_between(data, at, 97, 122) | bytes_between(data, at, 65, 90)
    letters |= bytes_between(data, at, 48, 57) | bytes_between(data, at, 95, 95)
    visible = bytes_between(data, at, 33, 126)
    spaces = bytes_between(data, at, 9, 13) | bytes_between(data, at, 32, 32)
    size = min(signed(trailing_zeros(~(visible | spaces))), end - at)
    if size == 0:
        return at, count
    inside = ~_ZERO >> np.uint64(BLOCK - size)
    letters &= inside
    marks = visible & ~letters & inside
    starts = letters & ~(letters << _ONE) | marks
    lasts = letters & ~(letters >> _ONE) | marks
    if at + size < end:
        lasts &= inside >> _ONE  # What follows may belong to a token that touches the edge.

    case_bits = np.uint64(0x20 * _EACH_BYTE * fold_case)
    prefix_mask = _FIRST_BYTES[8 + prefix_letters]
    while lasts:
        start = trailing_zeros(starts)
        length = trailing_zeros(lasts) + _ONE - start
        if length > np.uint64(_LONGEST_ASCII_WORD):
            break
        place = at + signed(start)
        head = _lower(eight_bytes(data, place) & _FIRST_BYTES[length + np.uint64(8)], case_bits)
        tail = _lower(eight_bytes(data, place + 8) & _FIRST_BYTES[length], case_bits)
        key = mix(head)
        # Masks stand in for branches, which word lengths would make unpredictable.
        is_long = _ZERO - np.uint64(tail != _ZERO)
        is_mark = marks >> start & _ONE
        has_prefix = _ZERO - (np.uint64(length >= np.uint64(prefix_letters)) & ~is_mark)
        token = items[np.uint64(count)]
        token["key"] = key & ~is_long | mix(key ^ tail) & is_long
        token["prefix"] = mix(head & prefix_mask) & has_prefix
        token["start"], token["end"] = place, place + signed(length)
        token["weight"], token["negated"] = 1, False
        token["kind"] = is_mark  # WORD or PUNCTUATION.
        count += 1
        starts &= starts - _ONE
        lasts &= lasts - _ONE
    return at + min(signed(trailing_zeros(starts)), size), count


@inlined
def _lower(word: np.uint64, case_bits: np.uint64) -> np.uint64:
    """Lower the case of eight ASCII bytes. Each sum sets a byte's top bit if it has reached a bound."""
    from_a, past_z = word + np.uint64((128 - 65) * _EACH_BYTE), word + np.uint64((128 - 91) * _EACH_BYTE)
    return word | (from_a & ~past_z) >> np.uint64(2) & case_bits


@kernel
def take_token(
    data: Bytes,
    at: int,
    end: int,
    characters: Characters,
    prefix_letters: int,
    spelling: Int32s,
    items: Table,
    count: int,
) -> tuple[int, int]:
    """Take one token, or skip one character that starts none. Return the new place and count."""
    code, size = decode(data, at, end)
    first = _class_of(characters, code, data, at + size, end)
    if first <= ch.FLAG_TAG:
        return at + size, count
    kind = WORD if first <= ch.ACCENT else CHARACTER if first == ch.UNSPACED else PUNCTUATION
    kind = EMOJI if first >= ch.PICTURE else kind

    start, last_end, joined, half_flag = at, at + size, False, first == ch.FLAG_HALF
    at += size
    while at < end:
        code, size = decode(data, at, end)
        following = _class_of(characters, code, data, at + size, end)
        if following == ch.INVISIBLE or (following == ch.FLAG_TAG and kind != EMOJI):
            joined |= code == ch.JOINER
        elif (
            following == ch.MARK
            or following == ch.ACCENT
            or (kind == WORD and (following == ch.LATIN or following == ch.LETTER))
            or (kind == EMOJI and (following == ch.SKIN_TONE or following == ch.FLAG_TAG))
            or (kind == EMOJI and joined and following == ch.PICTURE)
            or (half_flag and following == ch.FLAG_HALF)
        ):
            last_end, joined, half_flag = at + size, False, False
        else:
            break
        at += size

    token = items[count]
    token["start"], token["end"] = start, last_end
    token["weight"], token["kind"], token["negated"] = 1, kind, False
    set_keys(token, data, characters, prefix_letters, spelling)
    return at, count + 1


@inlined
def set_keys(token: Any, data: Bytes, characters: Characters, prefix_letters: int, spelling: Int32s) -> None:
    """Give a token the key and prefix of the bytes that it spans."""
    length = spell(characters, data, token["start"], token["end"], spelling)
    token["key"] = spelling_key(spelling[:length])
    token["prefix"] = prefix_key(characters, spelling, length, prefix_letters * (token["kind"] == WORD))


@inlined
def _class_of(characters: Characters, code: int, data: Bytes, after: int, end: int) -> int:
    """Return a character's class. A digit, # or * is an emoji if a keycap follows it."""
    if (48 <= code <= 57 or code == 35 or code == 42) and after < end and data[after] > 127:
        following, size = decode(data, after, end)
        if following == ch.EMOJI_STYLE and after + size < end:
            following, size = decode(data, after + size, end)
        if following == ch.KEYCAP:
            return ch.PICTURE
    return int(characters.table[code] & ch.CLASS_MASK)


class Tokeniser:
    def __init__(self, settings: FeatureSettings) -> None:
        characters = load_characters(case=settings.fold_case, accents=settings.fold_accents)
        self.characters = characters._replace(fold_marks=settings.fold_marks)
        self.cleaner = Cleaner(settings)
        self.prefix_letters = settings.prefix_letters
        self.spelling = np.empty(MAX_SPELLING, np.int32)
        self._max_tokens = settings.max_tokens
        self._items = np.empty(_CHUNK_TOKENS + settings.max_tokens + BLOCK, TOKEN)
        self._passages = np.empty((2 * _CHUNK_DOCUMENTS, 2), np.int32)

    def take(self, documents: Documents, first: int, blank: Flags) -> Tokens:
        """Tokenise one or more documents from `first` on, and mark the blank. The next call overwrites."""
        taken = tokenise(*self._arguments(documents, first, blank))
        return Tokens(documents.data, self._items, self._passages[: 2 * taken])

    def bind(self, document: Documents, blank: Flags) -> tuple[Callable[[], object], Tokens]:
        """Return a quick call that tokenises whatever the one document holds by then, and its result."""
        arguments = self._arguments(document, 0, blank)
        tokens = Tokens(document.data, self._items, self._passages[:2])
        return partial(bound(tokenise, arguments), ()), tokens

    def chunks_of(self, texts: Sequence[str]) -> Iterator[Tokens]:
        """Tokenise each string as the text of a document without a title."""
        texts = [self.cleaner.entry(text) for text in texts]
        documents, blank = Documents.of([""] * len(texts), texts), np.empty(len(texts), np.bool_)
        first = 0
        while first < len(texts):
            yield (tokens := self.take(documents, first, blank))
            first += len(tokens.passages) // 2

    def spelled(self, data: Bytes, start: int, end: int) -> str:
        """Return the folded form of the token at data[start:end], with its marks decomposed."""
        length = spell(self.characters, data, start, end, self.spelling)
        return "".join(map(chr, self.spelling[:length].tolist()))

    def readable(self, data: Bytes, start: int, end: int) -> str:
        return unicodedata.normalize("NFC", self.spelled(data, start, end))

    def _arguments(self, documents: Documents, first: int, blank: Flags) -> tuple[Any, ...]:
        rules = self.characters, self.prefix_letters, self._max_tokens
        return documents, first, *rules, self.spelling, self._items, self._passages, blank
