"""Sets up the interpreter and the C allocator for a process that works in batches."""

import atexit
import contextlib
import ctypes
import gc
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_LARGEST_FROM_HEAP = 32 << 20


def set_up() -> None:
    # Imports make many objects that last. Looking through them for cycles slows the start and the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if not any(name.startswith("MALLOC_") and name.endswith("THRESHOLD_") for name in os.environ):
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc would return each batch's buffers to the system, and fault them in again for the next.

    It raises both thresholds by itself as larger blocks are freed. These are the values at which it stops.
    """
    with contextlib.suppress(AttributeError):  # Another C library.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_FROM_HEAP)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_FROM_HEAP)
