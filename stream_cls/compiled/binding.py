"""Calls a kernel again and again on the same arrays.

Numba checks and unpacks each argument at every call, which takes longer than a short text does. Here they are
unpacked once, into a buffer, from which a small kernel hands them to the other's machine code.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from stream_cls.compiled.jit import kernel
from stream_cls.compiled.pipeline import WholeTuple, is_passed_whole

Arguments = tuple[Any, ...]


def bound(function: Callable[..., Any], fixed: Arguments, varying: Arguments = ()) -> Callable[..., Any]:
    """Return a quick call of a kernel. It takes a tuple of the last arguments, typed like `varying`.

    The arrays among the first arguments may change their contents between calls.
    """
    dispatcher: Any = function
    return _binder(dispatcher, tuple(map(dispatcher.typeof_pyval, (*fixed, *varying))), len(fixed))(fixed)


@functools.cache
def _binder(dispatcher: Any, kinds: Arguments, count: int) -> Callable[[Arguments], Callable[..., Any]]:
    dispatcher.compile(kinds)
    code = dispatcher.overloads[kinds]
    address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
    of_fixed, rest = (_nameless(types.Tuple(each)) for each in (kinds[:count], kinds[count:]))
    words, of_buffer, result = (
        _words_in(of_fixed),
        types.int64[::1],
        types.TypeRef(code.signature.return_type),
    )
    pack = cast(Any, _pack).compile((of_buffer, of_fixed))
    call = cast(Any, _call).compile((types.int64, of_buffer, types.TypeRef(of_fixed), result, rest))

    def bind(fixed: Arguments) -> Callable[..., Any]:
        buffer = np.zeros(words, np.int64)
        pack(buffer, fixed)
        # Nothing is read where a type is expected, so that place keeps the arrays alive.
        return functools.partial(call, address, buffer, fixed, None)

    return bind


def _nameless(kind: Any) -> Any:
    """A named tuple is laid out like a plain one. Its name would tie this folder's cache to other folders."""
    if not isinstance(kind, types.BaseTuple):
        return kind
    members = [_nameless(each) for each in cast(Any, kind)]
    return WholeTuple(members) if is_passed_whole(kind) else types.Tuple(members)


def _words_in(kind: Any) -> int:
    """Numba's array is five words, then its shape and its strides."""
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words_in, cast(Any, kind)))
    return 5 + 2 * int(kind.ndim) if isinstance(kind, types.Array) else 1


def _place(context: Any, builder: Any, of_buffer: Any, buffer: Any, kind: Any) -> Any:
    held = context.get_value_type(kind)
    assert context.get_abi_sizeof(held) <= 8 * _words_in(kind)
    return builder.bitcast(context.make_array(of_buffer)(context, builder, buffer).data, held.as_pointer())


def _store(_: Any, buffer: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _place(context, builder, buffer, arguments[0], value))

    return types.none(buffer, value), generate


def _jump(_: Any, address: Any, buffer: Any, of_fixed: Any, result: Any, rest: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, returned = (*of_fixed.instance_type, *rest), result.instance_type
        held = builder.load(_place(context, builder, buffer, arguments[1], of_fixed.instance_type))
        values = cgutils.unpack_tuple(builder, held) + cgutils.unpack_tuple(builder, arguments[4], len(rest))
        convention = context.call_conv
        code = builder.inttoptr(arguments[0], convention.get_function_type(returned, kinds).as_pointer())
        status, value = convention.call_function(builder, code, returned, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return result.instance_type(address, buffer, of_fixed, result, rest), generate


_store_in, _jump_to = (cast(Callable[..., Any], intrinsic(each)) for each in (_store, _jump))


@kernel
def _pack(buffer: Any, arguments: Any) -> None:
    _store_in(buffer, arguments)


@kernel
def _call(address: int, buffer: Any, of_fixed: Any, result: Any, rest: Any) -> Any:
    return _jump_to(address, buffer, of_fixed, result, rest)
