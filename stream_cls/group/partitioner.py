"""Which lane joins an id. It is part of a group's stored format."""

import numpy as np

from stream_cls.batch import Bytes, Ints, Strings
from stream_cls.compiled import kernel

_MASK, _SEED, _FACTOR = 0xFFFFFFFF, 0x9747B28C, 0x5BD1E995


def lanes_of(ids: Strings, lanes: int) -> Ints:
    """As Java's producer partitions keys, so that input which it keyed by id need not move."""
    hashes = np.empty(ids.size, np.int64)
    _murmur2(*ids, hashes)
    return (hashes & 0x7FFFFFFF) % lanes


@kernel
def _murmur2(data: Bytes, starts: Ints, ends: Ints, hashes: Ints) -> None:
    """Each product is below 2**63."""
    for i in range(len(starts)):
        at, end = starts[i], ends[i]
        value = _SEED ^ (end - at)
        while at < end:
            size, word = min(4, end - at), 0
            for byte in range(size):
                word |= int(np.int64(data[at + byte])) << 8 * byte
            if size == 4:
                word = word * _FACTOR & _MASK
                value = (value * _FACTOR & _MASK) ^ ((word ^ word >> 24) * _FACTOR & _MASK)
            else:
                value = (value ^ word) * _FACTOR & _MASK
            at += size
        value = (value ^ value >> 13) * _FACTOR & _MASK
        hashes[i] = value ^ value >> 15
