"""Copies and hashes the strings of a batch, with no Python for each."""

import numpy as np

from stream_cls.batch import Bytes, Ints, Strings
from stream_cls.compiled import kernel
from stream_cls.compiled.hashing import hash_bytes


def packed(data: Bytes, starts: Ints, ends: Ints) -> Bytes:
    """Return these spans, one after another."""
    result = np.empty((ends - starts).sum(), np.uint8)
    _copy(data, starts.ravel(), ends.ravel(), result)
    return result


def hashes(data: Bytes, starts: Ints, ends: Ints) -> Ints:
    """Return the hash of each span, which for an id is the key that the join knows it by."""
    result = np.empty(starts.shape, np.int64)
    _hash(data, starts.ravel(), ends.ravel(), result.ravel())
    return result


def texts(strings: Strings) -> list[str]:
    data = strings.data.data
    spans = zip(strings.starts.tolist(), strings.ends.tolist(), strict=True)
    return [str(data[start:end], "utf-8") if start < end else "" for start, end in spans]


def empty_strings(size: int) -> Strings:
    return Strings(np.zeros(1, np.uint8), np.zeros(size, np.int64), np.zeros(size, np.int64))


@kernel
def _copy(data: Bytes, starts: Ints, ends: Ints, result: Bytes) -> None:
    at = 0
    for span in range(len(starts)):
        source, target = data[starts[span] : ends[span]], result[at:]
        for i in range(len(source)):
            target[i] = source[i]
        at += len(source)


@kernel
def _hash(data: Bytes, starts: Ints, ends: Ints, result: Ints) -> None:
    for span in range(len(starts)):
        result[span] = np.int64(hash_bytes(data, starts[span], ends[span]))
