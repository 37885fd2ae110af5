"""Arrays laid out for the processor's cache, and the pages behind them."""

import contextlib
import ctypes
import mmap
import sys
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE_BYTES = 64
_HUGE_PAGE_BYTES = 2 << 20
_MADV_POPULATE_WRITE = 23  # From Linux's mman-common.h. Before 5.14 it is refused, which does no harm.


def aligned_zeros(size: int, kind: DTypeLike) -> NDArray[Any]:
    """Return an array that starts at a cache line. Its pages cost memory only once they are written."""
    length = size * np.dtype(kind).itemsize
    block = np.zeros(length + _LINE_BYTES, np.uint8)
    return block[-block.ctypes.data % _LINE_BYTES :][:length].view(kind)


def prefault(array: NDArray[Any]) -> None:
    """Have another thread get the pages of a contiguous array that will soon be written. No value changes.

    In a virtual machine, the first write to a page can cost more than all later work on it.
    """
    if array.nbytes >= _HUGE_PAGE_BYTES and sys.platform == "linux":
        with contextlib.suppress(RuntimeError):  # No thread can start once the program's main one has ended.
            threading.Thread(target=_populate, args=(array,), name="prefault", daemon=True).start()


def _populate(array: NDArray[Any]) -> None:
    """A little at a time, since other threads cannot map memory meanwhile."""
    madvise, end = ctypes.CDLL(None).madvise, array.ctypes.data + array.nbytes
    for start in range(array.ctypes.data & -mmap.PAGESIZE, end, _HUGE_PAGE_BYTES):
        size = min(_HUGE_PAGE_BYTES, end - start)
        madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_POPULATE_WRITE)
