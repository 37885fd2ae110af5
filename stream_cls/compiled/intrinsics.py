"""Machine instructions that numba has no name for. Only compiled code can call them."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK = 32
_BYTE_POINTER = ir.IntType(8).as_pointer()


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _BYTE_POINTER)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, flag, flag, flag])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(instruction, [address, flag(0), flag(2), flag(1)])  # Read, into L2, data.

    return types.none(array, types.int64), generate


def _copy_block(_: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = []
        for kind, array, index in ((target, *arguments[:2]), (source, *arguments[2:])):
            view = context.make_array(kind)(context, builder, array)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(
                    context, builder, builder.add(index, index.type(BLOCK - 1)), view.nitems
                )
            block = ir.VectorType(ir.IntType(8), BLOCK).as_pointer()
            addresses.append(builder.bitcast(builder.gep(view.data, [index]), block))
        builder.store(builder.load(addresses[1], align=1), addresses[0], align=1)

    return types.none(target, types.int64, source, types.int64), generate


def _choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return yes(types.boolean, yes, yes), generate


choose = cast(Callable[[Any, Any, Any], Any], intrinsic(_choose))
"""choose(condition, yes, no) picks a value without a branch, which the processor might guess wrongly."""

prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""Start loading the element at a flat index of a contiguous array. Any index is safe."""

copy_block = cast(Callable[[Any, Any, Any, Any], None], intrinsic(_copy_block))
"""copy_block(target, at, source, start) copies `BLOCK` bytes, which both arrays must have."""
