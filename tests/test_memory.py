import ctypes
import mmap
import sys
import threading

import numpy as np
import pytest

from stream_cls.compiled.memory import prefault

SIZE = 16 << 20


def resident(array):
    """Tell for each page whether it is in memory."""
    flags = (ctypes.c_ubyte * (array.nbytes // mmap.PAGESIZE))()
    assert ctypes.CDLL(None).mincore(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(SIZE), flags) == 0
    return np.frombuffer(flags, np.uint8) & 1 > 0


def can_populate():
    with mmap.mmap(-1, mmap.PAGESIZE) as probe:
        try:
            probe.madvise(23)
        except OSError:
            return False
    return True


@pytest.mark.skipif(sys.platform != "linux" or not can_populate(), reason="needs Linux 5.14")
def test_prefault_gets_the_pages_of_its_part_and_changes_no_value():
    block = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    block.madvise(mmap.MADV_NOHUGEPAGE)
    array, pages = np.frombuffer(block, np.uint8), SIZE // mmap.PAGESIZE
    array[SIZE // 4] = 7
    prefault(array[5 : SIZE // 2 - 5])
    for thread in threading.enumerate():
        if thread.name == "prefault":
            thread.join()
    assert resident(array).tolist() == [True] * (pages // 2) + [False] * (pages // 2)
    assert np.flatnonzero(array).tolist() == [SIZE // 4]
