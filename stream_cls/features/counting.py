"""Turns tokens into word n-grams and prefixes, and merges repeated features into counts."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Floats, Int32s, Ints, Keys
from stream_cls.compiled import inlined, kernel
from stream_cls.features.intrinsics import signed, trailing_zeros
from stream_cls.features.kinds import Kind, scales_by_kind
from stream_cls.features.spelling import chain
from stream_cls.features.tokens import Table, named_key
from stream_cls.settings.features import FeatureSettings

TRACE = np.dtype(
    [("key", np.uint64), ("kind", np.int64), ("passage", np.int64), ("first", np.int64), ("last", np.int64)]
)

_START, _END, _PREFIX = named_key("start"), named_key("end"), named_key("prefix")

_FEWEST_SLOTS = 2048  # Few collisions in a short text, and still within the first cache.
_SLOTS_PER_FEATURE = 4
_ROOM_KEPT = 1 << 22
_WORD, _BIGRAM, _TRIGRAM, _PREFIXED = (
    int(kind) for kind in (Kind.WORD, Kind.BIGRAM, Kind.TRIGRAM, Kind.PREFIX)
)


class _Tally(NamedTuple):
    keys: Keys
    counts: Floats
    scales: Floats


class _Repeats(NamedTuple):
    """The hash table that finds one document's entries in the tally.

    A slot holds an entry's index plus a stamp that rises from batch to batch. So it is free if it is
    below the stamped index of the document's first entry, and the table is never cleared.
    """

    slots: Ints
    mask: np.uint64
    stamp: int
    first: int


class Counter:
    """Gathers a batch's features, chunk by chunk, in arrays that the next batch reuses."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._longest, self._boundaries = settings.word_ngrams, settings.boundary_marks
        self._scales = scales_by_kind(settings)
        self._most_in_a_document = self.most_ngrams(settings.max_tokens, 2)
        self._stamp = 0
        self._slots = np.empty(0, np.int64)
        self._resize(0, keep=0)

    def most_ngrams(self, tokens: int, passages: int) -> int:
        """Bound n-grams and prefixes: each token and each end mark closes at most one of each kind."""
        return (self._longest + 1) * (tokens + passages)

    def count(self, items: Table, passages: Int32s, others: Table, offsets: Ints, trace: Table | None) -> int:
        """See `_count_features`."""
        used = offsets.item(0)
        room = used + self.most_ngrams(passages.item(-1), len(passages)) + len(others)
        if room > len(self._tally.keys):
            self._resize(2 * room, keep=used)
        if (slots := 2 * (self._most_in_a_document + len(others))) > len(self._slots):
            self._slots = np.full(max(_FEWEST_SLOTS, 1 << slots.bit_length()), -1, np.int64)
        return _count_features(
            items,
            passages,
            others,
            self._longest,
            self._boundaries,
            self._scales,
            self._tally,
            self._slots,
            self._stamp,
            offsets,
            trace,
        )

    def finish(self, size: int) -> tuple[Keys, Floats, Floats]:
        """End the batch, and return its keys, counts and scales."""
        self._stamp += size
        keys, counts, scales = self._tally
        if len(keys) > max(_ROOM_KEPT, 8 * size):
            self._resize(0, keep=0)  # One huge batch must not hold its memory for ever.
        return keys[:size], counts[:size], scales[:size]

    def _resize(self, room: int, keep: int) -> None:
        tally = _Tally(np.empty(room, np.uint64), np.empty(room, np.float32), np.empty(room, np.float32))
        if keep:
            tally.keys[:keep] = self._tally.keys[:keep]
            tally.counts[:keep] = self._tally.counts[:keep]
            tally.scales[:keep] = self._tally.scales[:keep]
        self._tally: _Tally = tally


@inlined
def _add(tally: _Tally, repeats: _Repeats, size: int, key: np.uint64, weight: float, scale: float) -> int:
    """Count one occurrence, and return the new number of entries."""
    slots, mask, stamp, first = repeats
    slot = key & mask
    while slots[slot] >= stamp + first:
        entry = np.uint64(slots[slot] - stamp)
        if tally.keys[entry] == key:
            tally.counts[entry] += weight
            return size
        slot = (slot + np.uint64(1)) & mask
    slots[slot] = stamp + size
    new = np.uint64(size)
    tally.keys[new], tally.counts[new], tally.scales[new] = key, weight, scale
    return size + 1


@inlined
def _note(
    trace: Table | None, size: int, key: np.uint64, kind: int, passage: int, first: int, last: int
) -> int:
    """Record that a feature comes from the tokens `first` to `last`. Without a trace this is no code."""
    if trace is not None:
        noted = trace[size]
        noted["key"], noted["kind"], noted["passage"] = key, kind, passage
        noted["first"], noted["last"] = first, last
        return size + 1
    return size


@kernel
def _count_features(
    items: Table,
    passages: Int32s,
    others: Table,
    longest: int,
    boundaries: bool,
    scales: Floats,
    tally: _Tally,
    slots: Ints,
    stamp: int,
    offsets: Ints,
    trace: Table | None,
) -> int:
    """Append each document's entries from offsets[0] on, and write where they end.

    `others` are occurrences from other techniques, sorted by document. `trace`, if given, receives each
    n-gram and prefix with its range of tokens, in which a boundary mark lies just outside the passage.
    Returns the length of the trace.
    """
    size, other, noted = offsets[0], 0, signed(0)
    for d in range(len(passages) // 2):
        first_other = other
        while other < len(others) and others[other]["document"] == d:
            other += 1
        most = (longest + 1) * (passages[2 * d + 1, 1] - passages[2 * d, 0] + 2) + other - first_other
        width = _FEWEST_SLOTS
        while width < _SLOTS_PER_FEATURE * most and width < len(slots):
            width *= 2
        repeats = _Repeats(slots, np.uint64(width - 1), stamp, size)

        for p in range(2 * d, 2 * d + 2):
            first, last = signed(passages[p, 0]), signed(passages[p, 1])
            if first == last:
                continue
            for t in range(first, last):
                token = items[np.uint64(t)]
                size = _add(tally, repeats, size, token["key"], token["weight"], scales[_WORD])
                noted = _note(trace, noted, token["key"], _WORD, p, t, t)

            # Gathering the prefixed tokens into a mask first avoids an unpredictable branch for each.
            for block in range(first, last, 64):
                prefixed = np.uint64(0)
                for t in range(block, min(block + 64, last)):
                    prefixed |= np.uint64(items[np.uint64(t)]["prefix"] != 0) << np.uint64(t - block)
                while prefixed:
                    t = block + signed(trailing_zeros(prefixed))
                    prefixed &= prefixed - np.uint64(1)
                    key = items[t]["prefix"] ^ _PREFIX
                    size = _add(tally, repeats, size, key, items[t]["weight"], scales[_PREFIXED])
                    noted = _note(trace, noted, key, _PREFIXED, p, t, t)

            if longest == 1:
                continue
            before, pair = _START if boundaries else items[first]["key"], np.uint64(0)
            second = first + (not boundaries)
            for t in range(second, last + boundaries):
                token = items[np.uint64(min(t, last - 1))]
                key = token["key"] if t < last else _END
                if longest == 3 and t > second:
                    triple = chain(pair, key)
                    size = _add(tally, repeats, size, triple, token["weight"], scales[_TRIGRAM])
                    noted = _note(trace, noted, triple, _TRIGRAM, p, t - 2, t)
                before, pair = key, chain(before, key)
                size = _add(tally, repeats, size, pair, token["weight"], scales[_BIGRAM])
                noted = _note(trace, noted, pair, _BIGRAM, p, t - 1, t)

        for found in others[first_other:other]:
            size = _add(tally, repeats, size, found["key"], found["weight"], scales[found["kind"]])
        offsets[d + 1] = size
    return int(noted)
