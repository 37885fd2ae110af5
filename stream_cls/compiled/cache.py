"""Keeps machine code on disk, in files that are named after everything that shapes it.

Numba's own cache misses edits to a callee in another file, and forgets all when a package is installed again.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

_PACKAGE = Path(__file__).parent.parent
_config: Any = numba.config
_NullCache: Any = caching.NullCache
_CompileResult: Any = compiler.CompileResult
_dumps: Any = serialize.dumps


class KernelCache(_NullCache):  # type: ignore[misc]
    """Unlike numba's, it loads without importing all that numba can compile: a third of the start-up.

    Kernels do not allocate, so they need none of that, and a compilation still imports it by itself.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.folder = function, folder_for(Path(inspect.getfile(function)).parent)

    def path(self, kinds: Any, context: Any) -> Path:
        key = repr((list(map(str, kinds)), context.codegen().magic_tuple(), self._constants))
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        return self.folder / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    @functools.cached_property
    def _constants(self) -> list[object]:
        return list(_constants_in(self._function, set()))

    def holds(self, kinds: Any, context: Any) -> bool:
        return os.access(self.path(kinds, context), os.R_OK)

    def create_folder(self) -> bool:
        """Tell whether that was done, so that the folder is new and can be written."""
        try:
            self.folder.mkdir(parents=True)
        except OSError:
            return False
        return True

    def load_overload(self, kinds: Any, context: Any) -> Any:
        try:
            stored_kinds, parts = pickle.loads(self.path(kinds, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return _CompileResult._rebuild(context, *parts) if stored_kinds == tuple(kinds) else None

    def save_overload(self, kinds: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses of this process.
            return
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=self.folder) as beside:
            with (partial := Path(beside, "partial")).open("wb") as file:
                file.write(_dumps((tuple(kinds), result._reduce())))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path(kinds, result.target_context))

    @contextlib.contextmanager
    def turn(self, kinds: Any, context: Any) -> Iterator[None]:
        """Wait for any other process that is compiling the same."""
        from filelock import FileLock

        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError, NotImplementedError):  # Some file systems have no locks.
                held.enter_context(FileLock(f"{self.path(kinds, context)}.lock"))
            yield


@functools.cache
def folder_for(sources: Path) -> Path:
    """Return the cache's folder for the kernels of one folder of sources."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    digest = hashlib.sha256(f"{versions} {_config.BOUNDSCHECK} {_config.OPT:d}".encode())
    shared = [*sorted((_PACKAGE / "compiled").glob("*.py")), _PACKAGE / "batch.py"]
    for source in (*shared, *sorted(sources.glob("*.py"))):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("stream-cls")
    return Path(root, digest.hexdigest()[:16])


def _constants_in(value: Any, seen: set[Any]) -> Iterator[object]:
    """Find the global values that are compiled into a function. They may come from any folder."""
    value = getattr(value, "py_func", value) if callable(value) else value
    if isinstance(value, int | float | str | bytes | np.generic):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple):
        for each in value:
            yield from _constants_in(each, seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        names, scope = value.__code__.co_names, value.__globals__
        modules = [each for each in map(scope.get, names) if isinstance(each, ModuleType)]
        for own in (scope, *(vars(each) for each in modules if each.__name__.startswith("stream_cls."))):
            yield from _constants_in(tuple(own[name] for name in names if name in own), seen)
