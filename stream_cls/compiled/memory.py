"""Arrays laid out for the processor's cache."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE_BYTES = 64


def aligned_zeros(size: int, kind: DTypeLike) -> NDArray[Any]:
    """Return an array that starts at a cache line. Its pages cost memory only once they are written."""
    length = size * np.dtype(kind).itemsize
    block = np.zeros(length + _LINE_BYTES, np.uint8)
    return block[-block.ctypes.data % _LINE_BYTES :][:length].view(kind)
