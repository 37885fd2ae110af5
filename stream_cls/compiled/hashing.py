"""Hashes of byte strings. Stored state depends on their values, so they never change."""

import numpy as np
from numpy.typing import NDArray

from stream_cls.compiled.jit import inlined

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)


@inlined
def mix(value: np.uint64) -> np.uint64:
    """Spread each bit over the whole word, one to one (the SplitMix64 finaliser)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def hash_bytes(data: NDArray[np.uint8], start: int, end: int) -> np.uint64:
    """Return the mixed FNV-1a hash of data[start:end]. Meant for short strings."""
    value = _FNV_OFFSET
    for at in range(start, end):
        value = (value ^ np.uint64(data[at])) * _FNV_PRIME
    return mix(value)
