"""Counts near copies among recent labelled documents, so that one campaign cannot take over a class.

A document's signature is a one-permutation MinHash: the least of its keys in each of 32 bins. It is filed
under the least key of each quarter, so a near copy is almost sure to meet it in one of four slots.
That costs a third as much as learning it, so only a sample is filed until a campaign shows in that.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import Features, Int32s, Snapshot
from stream_cls.compiled import inlined
from stream_cls.compiled.hashing import mix

Signatures = NDArray[np.uint16]

_BINS, _BANDS = 32, 4
_SLOTS = 1 << 11
_EMPTY = np.uint16(0xFFFF)
_SHARED = 0.6  # Of all the features of two near copies.
_FREE_COPIES = 4
_MOST_COPIES = 1 << 30
_MOST_LIVES = 4
_SAMPLED = np.uint64(8)  # One document in this many.
_WATCH = 64  # Labels after a campaign's last copy, of which all are filed.


class Copies(NamedTuple):
    signatures: Signatures  # The last row is scratch.
    labels: Int32s
    counts: Int32s
    lives: Int32s  # How many other documents it outlasts in its slot.
    watch: Int32s  # One number: for how many more labels every document is filed.

    @staticmethod
    def opened(stored: Snapshot | None) -> "Copies":
        if stored:
            return Copies(*(stored[name].copy() for name in Copies._fields))
        labels, counts, lives = np.zeros((3, _SLOTS), np.int32)
        return Copies(np.zeros((_SLOTS + 1, _BINS), np.uint16), labels, counts, lives, np.zeros(1, np.int32))


@inlined
def _are_near(a: Signatures, b: Signatures) -> bool:
    """The share of equal bins, among those that either fills, estimates the share of common features."""
    filled = differing = np.int32(0)
    for k in range(_BINS):
        filled += np.int32((a[k] & b[k]) != _EMPTY)
        differing += np.int32(a[k] != b[k])
    return bool(filled - differing >= _SHARED * filled)


@inlined
def count(copies: Copies, features: Features, i: int, label: int) -> int:
    """File document i. Return how many near copies of it have lately had this label, itself included."""
    own = copies.signatures[_SLOTS]
    for k in range(_BINS):
        own[k] = _EMPTY
    for key in features.keys[features.offsets[i] : features.offsets[i + 1]]:
        at = key & np.uint64(_BINS - 1)
        own[at] = min(own[at], np.uint16(key >> np.uint64(48)))
    most = 1
    for band in range(_BANDS):
        least = _EMPTY
        for k in range(_BINS // _BANDS):
            least = min(least, own[band * (_BINS // _BANDS) + k])
        slot = (np.int64(least) + 97 * label) * _BANDS + band & (_SLOTS - 1)
        if copies.labels[slot] == label and _are_near(own, copies.signatures[slot]):
            copies.counts[slot] = min(copies.counts[slot] + 1, _MOST_COPIES - 1)
            copies.lives[slot] = min(copies.lives[slot] + 2, _MOST_LIVES)
            most = max(most, copies.counts[slot])
        elif copies.lives[slot]:
            copies.lives[slot] -= 1
        else:
            copies.labels[slot], copies.counts[slot] = label, 1
            for k in range(_BINS):
                copies.signatures[slot, k] = own[k]
    return most


@inlined
def is_saturated(copies: Copies, features: Features, i: int, label: int, serial: int) -> bool:
    """Of the copies that are filed, the first few are to be learned, and then the 8th, 16th and so on."""
    if copies.watch[0] == 0 and mix(np.uint64(~serial)) % _SAMPLED:
        return False
    met = count(copies, features, i, label)
    copies.watch[0] = _WATCH if met >= _FREE_COPIES else max(copies.watch[0] - 1, 0)
    return met > _FREE_COPIES and met & (met - 1) != 0
