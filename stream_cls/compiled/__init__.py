"""What every kernel builds on: the decorators, hashing and a few machine instructions."""

from stream_cls.compiled.binding import bound
from stream_cls.compiled.jit import inlined, kernel, long_kernel

__all__ = ["bound", "inlined", "kernel", "long_kernel"]
