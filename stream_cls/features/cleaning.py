"""Turns titles and texts into what a person would read, before they are split into tokens.

A kernel picks out the few that may change. Python rewrites those, and the rest cost nothing more.
"""

import functools
from collections.abc import Callable, Iterable
from functools import partial
from html.entities import html5
from typing import Any

import numpy as np

from stream_cls.batch import TEXT, Bytes, Documents, Flags, Keys, Strings
from stream_cls.compiled import bound, inlined, kernel, long_kernel
from stream_cls.compiled.intrinsics import trailing_zeros
from stream_cls.features import markup
from stream_cls.features.characters import Characters, decode, load_characters
from stream_cls.features.intrinsics import BLOCK, bytes_between, signed
from stream_cls.features.look_alikes import LookAlikes, load_look_alikes, read_word, undisguised
from stream_cls.features.pieces import Rewritten
from stream_cls.settings.features import FeatureSettings

_BRACKET, _AMPERSAND = ord("<"), ord("&")


def without_markup(text: str) -> Rewritten:
    result = Rewritten(text)
    if source := "<" in text and markup.as_html(text):
        from stream_cls.features.visible import visible_pieces

        result.become(visible_pieces(source))
    if "&" in result.text:
        result.become(markup.decoded(result.text, in_html=bool(source)))
    return result


class Cleaner:
    """It keeps no state, so any thread may call it."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._settings = settings
        self._characters = load_characters(case=settings.fold_case, accents=settings.fold_accents)

    def documents(self, documents: Documents) -> Documents:
        """Return the documents with their titles and texts rewritten. Further fields stay as they are."""
        suspect = np.zeros((documents.size, 2), np.bool_)
        count = _find_suspects(*self._arguments(documents, suspect))
        if self._settings.trim_mail:
            suspect[:, TEXT], count = True, documents.size
        if not count:
            return documents
        rows, parts = np.nonzero(suspect)
        spans = zip(documents.starts[rows, parts].tolist(), documents.ends[rows, parts].tolist(), strict=True)
        data = documents.data.data
        texts = [
            self.rewritten(str(data[start:end], "utf-8", "replace"), part).text
            for (start, end), part in zip(spans, parts.tolist(), strict=True)
        ]
        return _with_parts(documents, (rows, parts), Strings.of(texts))

    def rewritten(self, text: str, part: int) -> Rewritten:
        settings = self._settings
        result = without_markup(text) if settings.html else Rewritten(text)
        if settings.trim_mail and part == TEXT:
            from stream_cls.features.mail import own_words

            result.become(own_words(result.text))
        if settings.fold_look_alikes and not result.text.isascii():
            result.become(undisguised(result.text, self._characters))
        return result

    def entry(self, text: str) -> str:
        """Rewrite the letters of a list's entry as those of a document, so that the two still match."""
        result = Rewritten(text)
        if self._settings.html and "&" in text:
            result.become(markup.decoded(text, in_html=False))
        if self._settings.fold_look_alikes and not result.text.isascii():
            result.become(undisguised(result.text, self._characters))
        return result.text

    def bind(self, document: Documents) -> Callable[[], int]:
        """Return a quick call that says whether markup or look-alikes may change the one document by then."""
        return partial(bound(_find_suspects, self._arguments(document, np.zeros((1, 2), np.bool_))), ())

    def _arguments(self, documents: Documents, suspect: Flags) -> tuple[Any, ...]:
        wanted = self._settings.html, self._settings.fold_look_alikes
        return documents, *wanted, *_names(), self._characters, load_look_alikes(), suspect


def _numbered(names: Iterable[str]) -> Keys:
    """Return the first eight letters of each name, in lower case, as sorted numbers."""
    return np.sort(np.array([name.rstrip(";").lower() for name in names], "S8").view("<u8"))


_TELLING = _numbered(["a", "br", "doctype", "html", "img"])


@functools.cache
def _names() -> tuple[Keys, Keys]:
    return _numbered(markup.ELEMENTS), _numbered(html5)


@long_kernel
def _find_suspects(
    documents: Documents,
    html: bool,
    fold_look_alikes: bool,
    elements: Keys,
    entities: Keys,
    characters: Characters,
    look_alikes: LookAlikes,
    suspect: Flags,
) -> int:
    """Mark each title and text that has a tag, an entity or a disguised word. Return how many."""
    data, count = documents.data, 0
    for d in range(len(suspect)):
        for part in range(2):
            start, end = documents.starts[d, part], documents.ends[d, part]
            at, found, may_be_disguised = _next_sign(data, start, end), False, fold_look_alikes
            while at < end and not found:
                if data[at] == _BRACKET:
                    found = html and _starts_tag(data, at + 1, end, elements, _is_blank(data, start, at))
                elif data[at] == _AMPERSAND:
                    found = html and _starts_entity(data, at + 1, end, entities)
                elif may_be_disguised and look_alikes[decode(data, at, end)[0] & 0xFFFF]:
                    word, may_be_disguised = start, False
                    while word < end and not found:
                        word, found = read_word(data, word, end, characters, look_alikes)
                at = _next_sign(data, at + 1, end)
            suspect[d, part] = found
            count += found
    return count


@inlined
def _next_sign(data: Bytes, at: int, end: int) -> int:
    """Return the place of the next `<`, `&` or first byte that a look-alike may have, or one past `end`."""
    while at < end and at + BLOCK <= len(data):
        signs = bytes_between(data, at, _BRACKET, _BRACKET) | bytes_between(data, at, _AMPERSAND, _AMPERSAND)
        signs |= bytes_between(data, at, 0xC6, 0xD6)
        signs |= bytes_between(data, at, 0xE1, 0xE1) | bytes_between(data, at, 0xEA, 0xEA)
        if signs:
            return at + signed(trailing_zeros(signs))
        at += BLOCK
    while at < end:
        byte = data[at]
        if byte in (_BRACKET, _AMPERSAND, 0xE1, 0xEA) or 0xC6 <= byte <= 0xD6:
            break
        at += 1
    return at


@inlined
def _starts_tag(data: Bytes, at: int, end: int, elements: Keys, leads: bool) -> bool:
    """Return whether a tag follows that no HTML is without: an end tag, or one that makes HTML by itself."""
    if at == end:
        return False
    closes, declares = data[at] == ord("/"), data[at] == ord("!")
    name, after = _read_name(data, at + (closes or declares), end)
    if after == end or not (data[after] <= 32 or data[after] == ord(">") or data[after] == ord("/")):
        return False
    return _has(_TELLING, name) or ((closes or leads) and _has(elements, name))


@inlined
def _is_blank(data: Bytes, start: int, end: int) -> bool:
    while start < end and data[end - 1] <= 32:
        end -= 1
    return start == end


@inlined
def _starts_entity(data: Bytes, at: int, end: int, entities: Keys) -> bool:
    is_number = at < end and data[at] == ord("#")
    name, after = _read_name(data, at + is_number, end)
    return bool(after < end and data[after] == ord(";") and (is_number or _has(entities, name)))


@inlined
def _read_name(data: Bytes, start: int, end: int) -> tuple[np.uint64, int]:
    """Return the number of a run of letters and digits, as `_numbered` has it, and where the run ends."""
    name, at = np.uint64(0), start
    while at < end and (97 <= data[at] | 32 <= 122 or 48 <= data[at] <= 57):
        if at - start < 8:
            name |= np.uint64(data[at] | 32) << np.uint64(8 * (at - start))
        at += 1
    return name, at


@inlined
def _has(names: Keys, name: np.uint64) -> bool:
    low, high = 0, len(names) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if names[middle] < name else (low, middle)
    return bool(names[low] == name)


def _with_parts(documents: Documents, places: tuple[Any, Any], texts: Strings) -> Documents:
    """Copy the documents, which may be few in a large buffer, with other texts at some places."""
    lengths = documents.ends - documents.starts
    lengths[places] = 0
    ends = len(texts.data) + np.cumsum(lengths).reshape(lengths.shape)
    data = np.empty(ends.item(-1), np.uint8)
    data[: len(texts.data)] = texts.data
    result = Documents(data, ends - lengths, ends)
    _copy_parts(documents, result)
    result.starts[places], result.ends[places] = texts.starts, texts.ends
    return result


@kernel
def _copy_parts(source: Documents, target: Documents) -> None:
    for d in range(len(target.starts)):
        for part in range(target.starts.shape[1]):
            old = source.data[source.starts[d, part] :]
            new = target.data[target.starts[d, part] : target.ends[d, part]]
            for at in range(len(new)):
                new[at] = old[at]
