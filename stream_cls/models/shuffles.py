"""Moves numbers between lanes, so that a lane can stand for a feature although a row holds its classes.

With few classes, most lanes of a row would be idle. Only compiled code can call these.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from stream_cls.models.lanes import FLOATS, INTS, LANES, instruction_of, lanes_type

QUAD = 4

_QUAD = ir.VectorType(ir.FloatType(), QUAD)
_WORD = ir.IntType(32)


def _shuffled(builder: Any, a: Any, b: Any, *sources: int) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_WORD, len(sources))(sources))


def _in_each_half(builder: Any, a: Any, b: Any, *sources: int) -> Any:
    return _shuffled(builder, a, b, *sources, *(source + QUAD for source in sources))


def _transposed(builder: Any, four: Any) -> list[Any]:
    """Transpose the 4 × 4 matrix of the lower halves, and that of the upper ones."""
    a, b, c, d = four
    pairs = [
        (_in_each_half(builder, a, b, *sources), _in_each_half(builder, c, d, *sources))
        for sources in ((0, 8, 1, 9), (2, 10, 3, 11))
    ]
    return [
        _in_each_half(builder, *pair, *sources)
        for pair in pairs
        for sources in ((0, 1, 8, 9), (2, 3, 10, 11))
    ]


def _quads(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the address of cells[starts[j + lane] + offset] for each lane."""
    cells, starts = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1))
    first, offset, addresses = arguments[2], arguments[3], []
    for lane in range(LANES):
        j = builder.add(first, first.type(lane))
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, j, starts.nitems)
        start = builder.load(builder.gep(starts.data, [j]))
        if context.enable_boundscheck:
            last = builder.add(builder.add(start, offset), offset.type(QUAD - 1))
            cgutils.do_boundscheck(context, builder, last, cells.nitems)
        address = builder.gep(builder.gep(cells.data, [offset]), [start])
        addresses.append(builder.bitcast(address, _QUAD.as_pointer()))
    return addresses


@instruction_of
def gather(_: Any, cells: Any, starts: Any, j: Any, offset: Any) -> Any:
    """gather(cells, starts, j, offset) gives four lanes. The kth has cells[starts[j + lane] + offset + k]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quads = [builder.load(at, align=4) for at in _quads(context, builder, signature, arguments)]
        joined = [_shuffled(builder, quads[k], quads[k + QUAD], *range(LANES)) for k in range(QUAD)]
        return context.make_tuple(builder, signature.return_type, _transposed(builder, joined))

    return types.UniTuple(lanes_type, QUAD)(cells, starts, types.int64, types.int64), generate


@instruction_of
def scatter(_: Any, cells: Any, starts: Any, j: Any, offset: Any, four: Any) -> Any:
    """scatter(cells, starts, j, offset, four) puts four lanes where `gather` takes them from."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        joined = _transposed(builder, cgutils.unpack_tuple(builder, arguments[4]))
        for lane, at in enumerate(_quads(context, builder, signature, arguments)):
            both, first = joined[lane % QUAD], lane - lane % QUAD
            builder.store(_shuffled(builder, both, both, *range(first, first + QUAD)), at, align=4)

    return types.none(cells, starts, types.int64, types.int64, four), generate


@instruction_of
def totals_of(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """totals_of(a, b, c, d) has the sum of each in the first four lanes, and again in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pair_sums(x: Any, y: Any) -> Any:
            return builder.fadd(*(_in_each_half(builder, x, y, k, k + 2, k + 8, k + 10) for k in (0, 1)))

        halves = pair_sums(pair_sums(*arguments[:2]), pair_sums(*arguments[2:]))
        return builder.fadd(halves, _shuffled(builder, halves, halves, *(i ^ QUAD for i in range(LANES))))

    return lanes_type(a, b, c, d), generate


@instruction_of
def store_quad(_: Any, array: Any, index: Any, x: Any) -> Any:
    """store_quad(array, i, x) does as `store` does, with the first four lanes alone."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view, at = context.make_array(array)(context, builder, arguments[0]), arguments[1]
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(at, at.type(QUAD - 1)), view.nitems)
        address = builder.bitcast(builder.gep(view.data, [at]), _QUAD.as_pointer())
        builder.store(_shuffled(builder, arguments[2], arguments[2], *range(QUAD)), address, align=4)

    return types.none(array, types.int64, lanes_type), generate


@instruction_of
def turned(_: Any, x: Any, steps: Any) -> Any:
    """turned(x, steps) has in lane i what x has in lane (i + steps) mod 8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(INTS(None), builder.trunc(arguments[1], _WORD), _WORD(0))
        sources = builder.add(builder.shuffle_vector(first, first, INTS(None)), INTS(list(range(LANES))))
        sources, result = builder.and_(sources, INTS([LANES - 1] * LANES)), FLOATS(None)
        for lane in map(_WORD, range(LANES)):  # LLVM makes one permutation of these.
            value = builder.extract_element(arguments[0], builder.extract_element(sources, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return lanes_type(lanes_type, types.int64), generate
