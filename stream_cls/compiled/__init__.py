"""What every kernel builds on: the decorators, hashing and a few machine instructions."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_cls.compiled.binding import bound
    from stream_cls.compiled.jit import inlined, kernel, long_kernel

__all__ = ["bound", "inlined", "kernel", "long_kernel"]


def __getattr__(name: str) -> Any:
    """Import numba only when it is needed, which `first_start` does not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{'binding' if name == 'bound' else 'jit'}"), name)
