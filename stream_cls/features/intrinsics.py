"""Wide loads, with which the tokeniser reads many bytes in one step. Only compiled code can call them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK = 64
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, BLOCK)


def _load(context: Any, builder: Any, array: Any, arguments: Any, kind: Any, size: int) -> Any:
    data, at = context.make_array(array)(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        for index in (at, builder.add(at, _WORD(size - 1))):
            cgutils.do_boundscheck(context, builder, index, data.nitems)
    return builder.load(builder.bitcast(builder.gep(data.data, [at]), kind.as_pointer()), align=1)


def _eight_bytes(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, data, arguments, _WORD, 8)

    return types.uint64(data, types.int64), generate


def _bytes_between(_: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def repeated(byte: Any) -> Any:
            first = builder.insert_element(_BLOCK(None), byte, _WORD(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))

        block = _load(context, builder, data, arguments, _BLOCK, BLOCK)
        above = builder.sub(block, repeated(arguments[2]))
        inside = builder.icmp_unsigned("<=", above, repeated(builder.sub(arguments[3], arguments[2])))
        return builder.bitcast(inside, _WORD)

    return types.uint64(data, types.int64, types.uint8, types.uint8), generate


eight_bytes = cast(Callable[[Any, int], np.uint64], intrinsic(_eight_bytes))
"""Return data[at:at + 8] as a little-endian number. All eight must exist."""

bytes_between = cast(Callable[[Any, int, int, int], np.uint64], intrinsic(_bytes_between))
"""Return a mask whose bit i says that low <= data[at + i] <= high. All BLOCK bytes must exist."""

signed = cast(Callable[[Any], int], np.int64)
"""Convert to a 64-bit integer. Numba's own `int` keeps an unsigned type, which then spreads."""
