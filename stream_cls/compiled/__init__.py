"""What every kernel builds on: the decorators, hashing and a few machine instructions."""

from stream_cls.compiled.jit import inlined, kernel, long_kernel, unchecked

__all__ = ["inlined", "kernel", "long_kernel", "unchecked"]
