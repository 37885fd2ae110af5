"""The decorators that compile kernels, and the disk cache that keeps them between runs."""

import functools
import hashlib
import inspect
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_config: Any = numba.config  # Its attributes are made at run time.
_njit: Any = numba.njit
_FunctionCache: Any = FunctionCache
_register_jitable: Any = register_jitable


class _QuickCache(_FunctionCache):  # type: ignore[misc]
    """Before it loads machine code, numba imports all that it can compile: a third of the start-up.

    Kernels do not allocate, so they need none of that, and a compilation still imports it by itself.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context) or _say_compiling()


@functools.cache
def _say_compiling() -> None:
    logging.getLogger(__name__).info("compiling for this installation; a first start takes about a minute")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It cannot allocate or return arrays.

    Without allocation there is no reference counting, which would cost more than most loops here.
    A kernel may call compiled functions of its own folder, of `compiled/` and of `batch.py` only,
    because those are the sources that name its cache.
    """
    return _compiled(function, nogil=False)


def long_kernel(function: Function) -> Function:
    """A `kernel` that lets other threads run. A short one would lose more in waiting for its next turn."""
    return _compiled(function, nogil=True)


def _compiled(function: Function, *, nogil: bool) -> Function:
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    users_folder, _config.CACHE_DIR = _config.CACHE_DIR, folder
    try:
        dispatcher = _njit(nogil=nogil, **_OPTIONS)(function)
        if folder:
            dispatcher._cache = _QuickCache(function)
        return cast(Function, dispatcher)
    finally:
        _config.CACHE_DIR = users_folder


def inlined(function: Function) -> Function:
    """Compile a piece of a kernel into its callers. The limits of `kernel` apply."""
    return cast(Function, _register_jitable(forceinline=True, **_OPTIONS)(function))


@functools.cache
def _cache_folder(source_folder: Path) -> str:
    """Return a writable folder named after everything that shapes the machine code, or "" if none.

    Numba's own check misses edits to a callee in another file, and changes to bounds checking.
    """
    digest = hashlib.sha256(f"{numba.__version__} {_config.BOUNDSCHECK}".encode())
    sources = {*source_folder.glob("*.py"), *(_PACKAGE / "compiled").glob("*.py"), _PACKAGE / "batch.py"}
    for source in sorted(sources):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("stream-cls")
    folder = Path(root, digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)
