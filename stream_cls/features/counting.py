"""Turns tokens into word n-grams and prefixes, and merges repeated features into counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import Floats, Int32s, Ints, Keys
from stream_cls.compiled import bound, inlined, long_kernel
from stream_cls.compiled.intrinsics import trailing_zeros
from stream_cls.features.intrinsics import signed
from stream_cls.features.spelling import chain
from stream_cls.features.tokens import Kind, Table, Tokens, named_key, scales_by_kind
from stream_cls.settings.features import FeatureSettings

TRACE = np.dtype(
    [("key", np.uint64), ("kind", np.int64), ("passage", np.int64), ("first", np.int64), ("last", np.int64)]
)

_START, _END, _PREFIX = named_key("start"), named_key("end"), named_key("prefix")

_FEWEST_SLOTS = 2048  # Few collisions in a short text, and still within the first cache.
_SLOTS_PER_FEATURE = 4
_ROOM_KEPT = 1 << 22


class _Tally(NamedTuple):
    keys: Keys
    counts: Floats
    scales: Floats


class _Output(NamedTuple):
    """Where one passage's features go.

    `slots` is a hash table that finds the document's entries in the tally. A slot holds an entry's index
    plus a stamp that rises from batch to batch. So it is free if it is below the stamped index of the
    document's first entry, and the table is never cleared.
    """

    tally: _Tally
    scales: Floats  # By kind.
    slots: Ints
    mask: np.uint64
    stamp: int
    first_entry: int
    trace: Table | None
    passage: int


_Filled = tuple[int, int]  # The lengths of the tally and of the trace.


class Counter:
    """Gathers a batch's features, chunk by chunk, in arrays that the next batch reuses."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._longest, self._boundaries = settings.word_ngrams, settings.boundary_marks
        self._scales, self._title_scale = scales_by_kind(settings), float(settings.title_scale)
        self._most_in_a_document = self.most_ngrams(settings.max_tokens, 2)
        self._stamp = 0
        self._slots = np.empty(0, np.int64)
        self._resize(0, keep=0)

    def most_ngrams(self, tokens: int, passages: int) -> int:
        """Bound n-grams and prefixes: each token and each end mark closes at most one of each kind."""
        return (self._longest + 1) * (tokens + passages)

    def count(self, tokens: Tokens, others: Table, offsets: Ints, trace: Table | None) -> int:
        """Append each document's entries from offsets[0] on, and write where they end.

        `others` are the occurrences that steps found, sorted by document. `trace`, if given, receives each
        n-gram and prefix with its tokens' indices in the passage, where a boundary mark lies just outside.
        Returns the length of the trace.
        """
        used, passages = offsets.item(0), tokens.passages
        self._reserve(used, self.most_ngrams(passages.item(-1), len(passages)), len(others))
        arguments: tuple[Any, ...] = (*self._arguments(tokens, others, offsets, trace), self._stamp)
        return _count_features(*arguments)

    def bind(self, tokens: Tokens, nothing: Table, offsets: Ints) -> tuple[Callable[[], None], _Tally]:
        """Return a quick call that counts one document's tokens as they are by then, and its result."""
        self._reserve(0, self._most_in_a_document, 0)
        count_features = bound(_count_features, self._arguments(tokens, nothing, offsets, None), (0,))

        def count() -> None:
            count_features((self._stamp,))
            self._stamp += self._most_in_a_document

        return count, self._tally

    def finish(self, size: int, *, lasting: bool = False) -> tuple[Keys, Floats, Floats]:
        """End the batch, and return its keys, counts and scales. If `lasting`, the next gets other arrays."""
        self._stamp += size
        keys, counts, scales = self._tally
        if len(keys) > max(_ROOM_KEPT, 8 * size):
            self._resize(0, keep=0)  # One huge batch must not hold its memory for ever.
        elif lasting:
            self._resize(len(keys), keep=0)
        return keys[:size], counts[:size], scales[:size]

    def _arguments(
        self, tokens: Tokens, others: Table, offsets: Ints, trace: Table | None
    ) -> tuple[Any, ...]:
        rules = self._longest, self._boundaries, self._scales, self._title_scale
        return tokens.items, tokens.passages, others, *rules, self._tally, self._slots, offsets, trace

    def _reserve(self, used: int, ngrams: int, others: int) -> None:
        if (room := used + ngrams + others) > len(self._tally.keys):
            self._resize(2 * room, keep=used)
        if (slots := 2 * (self._most_in_a_document + others)) > len(self._slots):
            self._slots = np.full(max(_FEWEST_SLOTS, 1 << slots.bit_length()), -1, np.int64)

    def _resize(self, room: int, keep: int) -> None:
        tally = _Tally(np.empty(room, np.uint64), np.empty(room, np.float32), np.empty(room, np.float32))
        if keep:
            tally.keys[:keep] = self._tally.keys[:keep]
            tally.counts[:keep] = self._tally.counts[:keep]
            tally.scales[:keep] = self._tally.scales[:keep]
        self._tally: _Tally = tally


@long_kernel
def _count_features(
    items: Table,
    passages: Int32s,
    others: Table,
    longest: int,
    boundaries: bool,
    scales: Floats,
    title_scale: float,
    tally: _Tally,
    slots: Ints,
    offsets: Ints,
    trace: Table | None,
    stamp: int,
) -> int:
    filled, other = (offsets[0], signed(0)), 0
    for d in range(len(passages) // 2):
        first_other = other
        while other < len(others) and others[other]["document"] == d:
            other += 1
        most = (longest + 1) * (passages[2 * d + 1, 1] - passages[2 * d, 0] + 2) + other - first_other
        width = _FEWEST_SLOTS
        while width < _SLOTS_PER_FEATURE * most and width < len(slots):
            width *= 2
        mask, first_entry = np.uint64(width - 1), filled[0]

        for p in range(2 * d, 2 * d + 2):
            out = _Output(tally, scales, slots, mask, stamp, first_entry, trace, p)
            passage = items[passages[p, 0] : passages[p, 1]]
            if len(passage):
                # Any entries so far are the title's. A title without a text stands in for one.
                for entry in range(first_entry, filled[0]):
                    tally.scales[entry] *= title_scale
                filled = _add_words(out, filled, passage)
                if longest > 1:
                    filled = _add_ngrams(out, filled, passage, longest == 3, boundaries)
        size = filled[0]
        for found in others[first_other:other]:
            size = _count(out, size, found["key"], found["weight"], scales[found["kind"]])
        offsets[d + 1], filled = size, (size, filled[1])
    return filled[1]


@inlined
def _add_words(out: _Output, filled: _Filled, passage: Table) -> _Filled:
    """Add tokens and their prefixes. A mask of those with a prefix saves an unpredictable branch for each."""
    for block in range(0, len(passage), 64):
        prefixed = np.uint64(0)
        for t in range(block, min(block + 64, len(passage))):
            token = passage[np.uint64(t)]
            filled = _add(out, filled, Kind.WORD, token["key"], token["weight"], t, t)
            prefixed |= np.uint64(token["prefix"] != 0) << np.uint64(t - block)
        while prefixed:
            t = block + signed(trailing_zeros(prefixed))
            filled = _add(
                out, filled, Kind.PREFIX, passage[t]["prefix"] ^ _PREFIX, passage[t]["weight"], t, t
            )
            prefixed &= prefixed - np.uint64(1)
    return filled


@inlined
def _add_ngrams(out: _Output, filled: _Filled, passage: Table, trigrams: bool, boundaries: bool) -> _Filled:
    """Add bigrams and trigrams. Each has the weight of its last token."""
    second, last = signed(not boundaries), len(passage) - 1
    before, pair = _START if boundaries else passage[0]["key"], np.uint64(0)
    for t in range(second, len(passage) + boundaries):
        token = passage[np.uint64(min(t, last))]
        key = token["key"] if t <= last else _END
        if trigrams and t > second:
            filled = _add(out, filled, Kind.TRIGRAM, chain(pair, key), token["weight"], t - 2, t)
        before, pair = key, chain(before, key)
        filled = _add(out, filled, Kind.BIGRAM, pair, token["weight"], t - 1, t)
    return filled


@inlined
def _add(
    out: _Output, filled: _Filled, kind: Kind, key: np.uint64, weight: float, first: int, last: int
) -> _Filled:
    """Count and trace a feature that comes from the tokens `first` to `last` of the passage."""
    size = _count(out, filled[0], key, weight, out.scales[kind.value])
    return size, _note(out.trace, filled[1], (key, kind.value, out.passage, first, last))


@inlined
def _count(out: _Output, size: int, key: np.uint64, weight: float, scale: float) -> int:
    """Count one occurrence, and return the new number of entries."""
    tally, slot = out.tally, key & out.mask
    while out.slots[slot] >= out.stamp + out.first_entry:
        entry = np.uint64(out.slots[slot] - out.stamp)
        if tally.keys[entry] == key:
            tally.counts[entry] += weight
            return size
        slot = (slot + np.uint64(1)) & out.mask
    out.slots[slot] = out.stamp + size
    new = np.uint64(size)
    tally.keys[new], tally.counts[new], tally.scales[new] = key, weight, scale
    return size + 1


@inlined
def _note(trace: Table | None, size: int, values: tuple[np.uint64, int, int, int, int]) -> int:
    """Append to the trace. Without one, this compiles to nothing."""
    if trace is not None:
        noted = trace[size]
        noted["key"], noted["kind"], noted["passage"], noted["first"], noted["last"] = values
        return size + 1
    return size
