"""Makes numba compile a kernel of many pieces in less time.

Left alone, it optimises each piece with all that the piece calls, and makes machine code for it that nothing
runs. Here a piece is only tidied. Its kernel links them all, and is optimised once.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, types
from numba.core.datamodel import models, registry

_Library: Any = codegen.JITCodeLibrary
_Compiler: Any = compiler.Compiler
_TupleModel: Any = models.TupleModel
_Tuple: Any = types.Tuple


class _KernelLibrary(_Library):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _PieceLibrary(_KernelLibrary):
    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _get_module_for_linking(self) -> Any:
        """Link what the piece calls, which any caller needs, be it a kernel or plain numba."""
        if self._shared_module is None:
            for library in dict.fromkeys(self._linking_libraries):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return super()._get_module_for_linking()

    @property
    def codegen(self) -> Any:
        return _WithoutMachineCode(self._codegen)


class _WithoutMachineCode:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def set_env(self, *_: Any) -> None:
        """It would write to a variable of the machine code. Only code that makes Python objects reads it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class KernelCompiler(_Compiler):  # type: ignore[misc]
    _library: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self._library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PieceCompiler(KernelCompiler):
    _library = _PieceLibrary


class _WholeModel(_TupleModel):  # type: ignore[misc]
    """Passes a tuple as one value. Numba would take a model's state apart into hundreds at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


class WholeTuple(_Tuple):  # type: ignore[misc]
    """A tuple without names that is passed like one of our named ones."""

    def __new__(cls, *_: Any) -> Any:
        return object.__new__(cls)  # Numba's turns equal members into a type of another layout.


def is_passed_whole(kind: Any) -> bool:
    """Only this package's tuples are, since other compiled code may be cached with numba's way."""
    return isinstance(kind, types.NamedTuple) and kind.instance_class.__module__.startswith("stream_cls.")


def _model_of_named(manager: Any, kind: Any) -> Any:
    return (_WholeModel if is_passed_whole(kind) else _TupleModel)(manager, kind)


_models: Any = registry.default_manager
_models.register(types.NamedTuple, _model_of_named)
_models.register(WholeTuple, _WholeModel)
