"""The decorators that make kernels."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core import compiler_lock, registry
from numba.extending import register_jitable

from stream_cls.compiled import first_start
from stream_cls.compiled.cache import KernelCache
from stream_cls.compiled.pipeline import KernelCompiler, PieceCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_Dispatcher: Any = registry.CPUDispatcher
_register_jitable: Any = register_jitable
_compiler_lock: Any = compiler_lock.global_compiler_lock


class Kernel(_Dispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], *, nogil: bool) -> None:
        options = _OPTIONS | {"nopython": True, "nogil": nogil}
        super().__init__(function, {}, options, pipeline_class=KernelCompiler)
        self._cache = KernelCache(function)

    def compile(self, kinds: Any) -> Any:
        with _compiler_lock:
            if tuple(kinds) in self.overloads or self._cache.holds(kinds, self.targetctx):
                return super().compile(kinds)
            _say_compiling()
            if self._cache.create_folder() and first_start.hooks:
                first_start.hooks.pop()()
            with self._cache.turn(kinds, self.targetctx):
                return super().compile(kinds)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger(__name__).info("compiling for this installation, once; that can take a minute")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It cannot allocate or return arrays.

    Without allocation there is no reference counting, which would cost more than most loops here.
    A kernel may call compiled functions of its own folder, of `compiled/` and of `batch.py` only,
    because those are the sources that name its cache.
    """
    return cast(Function, Kernel(function, nogil=False))


def long_kernel(function: Function) -> Function:
    """A `kernel` that lets other threads run. A short one would lose more in waiting for its next turn."""
    return cast(Function, Kernel(function, nogil=True))


def inlined(function: Function) -> Function:
    """Compile a piece of a kernel into its callers. The limits of `kernel` apply."""
    register = _register_jitable(forceinline=True, pipeline_class=PieceCompiler, **_OPTIONS)
    return cast(Function, register(function))
