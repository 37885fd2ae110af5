"""Turns tokens into word n-grams and prefixes, and merges repeated features into counts."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Floats, Int32s, Ints, Keys
from stream_cls.compiled import inlined, kernel
from stream_cls.features.intrinsics import trailing_zeros
from stream_cls.features.kinds import Kind
from stream_cls.features.spelling import chain
from stream_cls.features.tokens import Table, named_key

START, END, _PREFIX = named_key("start"), named_key("end"), named_key("prefix")

OCCURRENCE = np.dtype(
    [
        ("key", np.uint64),
        ("start", np.int64),  # It comes from data[start:end].
        ("end", np.int64),
        ("weight", np.float32),
        ("document", np.int32),
        ("kind", np.int32),
        ("detail", np.int32),  # What its kind needs to name it.
    ],
    align=True,
)
"""One feature in one place."""

_FEWEST_SLOTS = 2048  # Few collisions in a short text, and still within the first cache.
_SLOTS_PER_FEATURE = 4
_WORD, _BIGRAM, _TRIGRAM, _PREFIXED = (
    int(kind) for kind in (Kind.WORD, Kind.BIGRAM, Kind.TRIGRAM, Kind.PREFIX)
)


class Tally(NamedTuple):
    """The entries of a batch, and the hash table that finds a document's repeats among them.

    A slot holds an entry's index plus a stamp that rises from call to call. So it is free if it is
    below the stamped index of the document's first entry, and the table is never cleared.
    """

    keys: Keys
    counts: Floats
    scales: Floats
    slots: Ints  # A power of two of them.

    @staticmethod
    def empty(room: int, slots: Ints) -> "Tally":
        return Tally(np.empty(room, np.uint64), np.empty(room, np.float32), np.empty(room, np.float32), slots)


def most_features(tokens: int, documents: int, longest: int) -> int:
    """Bound the n-grams and prefixes: each token, and each passage's end mark, closes one of each length."""
    return (longest + 1) * (tokens + 2 * documents)


def empty_slots(most_in_a_document: int) -> Ints:
    return np.full(max(_FEWEST_SLOTS, 1 << (2 * most_in_a_document).bit_length()), -1, np.int64)


@inlined
def _add(
    tally: Tally, window: tuple[int, int, np.uint64], size: int, key: np.uint64, weight: float, scale: float
) -> int:
    """Count one occurrence, and return the new number of entries."""
    stamp, first, mask = window
    slot = key & mask
    while tally.slots[slot] >= stamp + first:
        entry = np.uint64(tally.slots[slot] - stamp)
        if tally.keys[entry] == key:
            tally.counts[entry] += weight
            return size
        slot = (slot + np.uint64(1)) & mask
    tally.slots[slot] = stamp + size
    new = np.uint64(size)
    tally.keys[new], tally.counts[new], tally.scales[new] = key, weight, scale
    return size + 1


@inlined
def _note(trace: Table | None, size: int, key: np.uint64, kind: int, first: int, last: int) -> int:
    """Record that a feature comes from the tokens `first` to `last`. Without a trace this is no code."""
    if trace is not None:
        noted = trace[size]
        noted["key"], noted["kind"], noted["start"], noted["end"] = key, kind, first, last + 1
        return size + 1
    return size


@kernel
def count_features(
    items: Table,
    passages: Int32s,
    others: Table,
    longest: int,
    boundaries: bool,
    scales: Floats,
    tally: Tally,
    stamp: int,
    offsets: Ints,
    trace: Table | None,
) -> int:
    """Append each document's entries from offsets[0] on, and write where they end.

    `others` are occurrences from other techniques, sorted by document. `trace`, if given, receives each
    n-gram and prefix with its range of tokens, in which a boundary mark lies just outside the passage.
    Returns the length of the trace. The tally needs the room that `most_features` gives.
    """
    size, other, noted = offsets[0], 0, np.int64(0)
    for d in range(len(passages) // 2):
        first_other = other
        while other < len(others) and others[other]["document"] == d:
            other += 1
        most = (longest + 1) * (passages[2 * d + 1, 1] - passages[2 * d, 0] + 2) + other - first_other
        slots = _FEWEST_SLOTS
        while slots < _SLOTS_PER_FEATURE * most and slots < len(tally.slots):
            slots *= 2
        window = (stamp, size, np.uint64(slots - 1))

        for p in range(2 * d, 2 * d + 2):
            first, last = np.int64(passages[p, 0]), np.int64(passages[p, 1])
            if first == last:
                continue
            for t in range(first, last):
                token = items[np.uint64(t)]
                size = _add(tally, window, size, token["key"], token["weight"], scales[_WORD])
                noted = _note(trace, noted, token["key"], _WORD, t, t)

            # Gathering the prefixed tokens into a mask first avoids an unpredictable branch for each.
            for block in range(first, last, 64):
                prefixed = np.uint64(0)
                for t in range(block, min(block + 64, last)):
                    prefixed |= np.uint64(items[np.uint64(t)]["prefix"] != 0) << np.uint64(t - block)
                while prefixed:
                    t = block + np.int64(trailing_zeros(prefixed))
                    prefixed &= prefixed - np.uint64(1)
                    key = items[t]["prefix"] ^ _PREFIX
                    size = _add(tally, window, size, key, items[t]["weight"], scales[_PREFIXED])
                    noted = _note(trace, noted, key, _PREFIXED, t, t)

            if longest == 1:
                continue
            before, pair = START if boundaries else items[first]["key"], np.uint64(0)
            second = first + (not boundaries)
            for t in range(second, last + boundaries):
                token = items[np.uint64(min(t, last - 1))]
                key = token["key"] if t < last else END
                if longest == 3 and t > second:
                    triple = chain(pair, key)
                    size = _add(tally, window, size, triple, token["weight"], scales[_TRIGRAM])
                    noted = _note(trace, noted, triple, _TRIGRAM, t - 2, t)
                before, pair = key, chain(before, key)
                size = _add(tally, window, size, pair, token["weight"], scales[_BIGRAM])
                noted = _note(trace, noted, pair, _BIGRAM, t - 1, t)

        for found in others[first_other:other]:
            size = _add(tally, window, size, found["key"], found["weight"], scales[found["kind"]])
        offsets[d + 1] = size
    return int(noted)
