"""Machine instructions that numba has no name for. Only compiled code can call them."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros as _trailing_zeros
from numba.extending import intrinsic

BLOCK = 32
PROBED = 8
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

    kind = types.unliteral(yes)
    return kind(types.boolean, kind, kind), generate


def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _first_empty_or_like(_: Any, slots: Any, start: Any, key: Any, ignored: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view, word = context.make_array(slots)(context, builder, arguments[0]), ir.IntType(64)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(arguments[1], word(PROBED - 1)), view.nitems)
        words = ir.VectorType(word, PROBED)
        found = builder.load(
            builder.bitcast(builder.gep(view.data, [arguments[1]]), words.as_pointer()), align=8
        )
        firsts = (builder.insert_element(words(None), each, word(0)) for each in arguments[2:])
        keys, low = (
            builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), PROBED)(None)) for x in firsts
        )
        like = builder.icmp_unsigned("==", builder.or_(builder.xor(found, keys), low), low)
        wanted = builder.or_(like, builder.icmp_unsigned("==", found, words(None)))
        mask = builder.zext(builder.bitcast(wanted, ir.IntType(PROBED)), word)
        return builder.cttz(mask, ir.IntType(1)(0))

    return types.int64(slots, types.int64, types.uint64, types.uint64), generate


first_empty_or_like = cast(Callable[[Any, Any, Any, Any], int], intrinsic(_first_empty_or_like))
"""first_empty_or_like(slots, start, key, ignored) looks at `PROBED` slots for one that is 0, or is the key
but for the ignored bits. It gives the distance from `start`, or 64."""

trailing_zeros = cast(Callable[[Any], Any], _trailing_zeros)
"""Return the index of the lowest bit that is set, or 64, in the type of the argument."""

count_bits = cast(Callable[[Any], Any], intrinsic(_count_bits))

choose = cast(Callable[[Any, Any, Any], Any], intrinsic(_choose))
"""choose(condition, yes, no) picks a value without a branch, which the processor might guess wrongly."""

prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""Start loading the element at a flat index of a contiguous array. Any index is safe."""

copy_block = cast(Callable[[Any, Any, Any, Any], None], intrinsic(_copy_block))
"""copy_block(target, at, source, start) copies `BLOCK` bytes, which both arrays must have."""
