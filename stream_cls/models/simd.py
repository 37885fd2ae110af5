"""Eight float32 values that compiled code handles as one, with + - * / and the functions here.

LLVM's own vectoriser gives up on loops as short as a row of classes. Only exactly rounded instructions
are used, and `log` and `exp` are built from them, so every processor computes the same bits.

With few classes most lanes of a row would be idle, so the shuffles at the end let a lane stand for a feature.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from stream_cls.compiled import inlined

LANES = 8
Lanes = Any
Real = Any  # A float32 or a float64: a piece is compiled for whichever its caller gives.

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)
_ROOT_OF_HALF = INTS([0x3F3504F3] * LANES)  # As the bits of a float32.

QUAD = 4

_QUAD = ir.VectorType(ir.FloatType(), QUAD)
_WORD = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes_type = _LanesType()
_untyped: Any = (register_model, type_callable, lower_builtin)
_register_model, _type_callable, _lower_builtin = _untyped
_register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def padded(count: int) -> int:
    """Round up to a whole number of lanes, at least one."""
    return max(LANES, -(-count // LANES) * LANES)


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == lanes_type:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTS(None))


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `emit(builder, *vectors)`, so that a plain number may stand for eight copies of itself."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return emit(builder, *(_spread(context, builder, kind, value) for kind, value in pairs))

    return generate


def _define_operator(function: Any, instruction: str) -> None:
    _type_callable(function)(lambda _: lambda a, b: lanes_type if lanes_type in (a, b) else None)
    generate = _lowered(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        _lower_builtin(function, *kinds)(generate)


for _function, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_function, _instruction)


def instruction_of(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _unary(emit: Callable[..., Any], result: Any = lanes_type) -> Callable[..., Any]:
    return instruction_of(lambda _, x: (result(x), _lowered(emit)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for index in (arguments[1], builder.add(arguments[1], arguments[1].type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, data.nitems)
    kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
    return builder.bitcast(builder.gep(data.data, [arguments[1]]), kind.as_pointer())


@instruction_of
def load(_: Any, array: Any, index: Any) -> Any:
    """load(array, i) gives the eight values from flat index i of a contiguous array of floats or unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments), align=2)
        if isinstance(array.dtype, types.Integer):
            return builder.uitofp(values, FLOATS)
        return values if array.dtype == types.float32 else builder.fptrunc(values, FLOATS)

    return lanes_type(array, types.int64), generate


@instruction_of
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.int64, lanes_type), generate


@instruction_of
def where_above(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """where_above(a, b, yes, no) gives `yes` in the lanes where a > b, and `no` in the others."""
    choose = _lowered(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(">", a, b), yes, no))
    return lanes_type(a, b, yes, no), choose


@instruction_of
def bits_above(_: Any, a: Any, b: Any) -> Any:
    """bits_above(a, b) gives a number whose bit i says that a > b in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), ir.IntType(64)
        )

    return types.int64(a, b), _lowered(emit)


def _indexed(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the address of array[indices[i + lane]] for each lane."""
    array, indices = (context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1))
    addresses, kind = [], arguments[2].type
    for lane in range(LANES):
        at = builder.add(arguments[2], kind(lane))
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, at, indices.nitems)
        index = builder.zext(builder.load(builder.gep(indices.data, [at])), kind)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, index, array.nitems)
        addresses.append(builder.gep(array.data, [index]))
    return addresses


@instruction_of
def take(_: Any, array: Any, indices: Any, i: Any) -> Any:
    """take(array, indices, i) has array[indices[i + lane]] in each lane. The indices are unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = FLOATS(None)
        for lane, at in enumerate(_indexed(context, builder, signature, arguments)):
            result = builder.insert_element(result, builder.load(at), _WORD(lane))
        return result

    return lanes_type(array, indices, types.int64), generate


@instruction_of
def add_at(_: Any, array: Any, indices: Any, i: Any, x: Any) -> Any:
    """add_at(array, indices, i, x) adds each lane of x where `take` takes it from, one after another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane, at in enumerate(_indexed(context, builder, signature, arguments)):
            amount = builder.extract_element(arguments[3], _WORD(lane))
            builder.store(builder.fadd(builder.load(at), amount), at)

    return types.none(array, indices, types.int64, lanes_type), generate


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        for half in (4, 2, 1):
            x = combine(builder, x, builder.shuffle_vector(x, x, INTS([i ^ half for i in range(LANES)])))
        return builder.extract_element(x, ir.IntType(32)(0))

    return _unary(emit, types.float32)


def _square_root(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v8f32"), [x])


def _fused(builder: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fma.v8f32"), operands)


@instruction_of
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """multiply_add(a, b, c) gives a · b + c, rounded once."""
    return lanes_type(a, b, c), _lowered(_fused)


def _nearest_exponent(builder: Any, x: Any) -> Any:
    bits = builder.sub(builder.bitcast(x, INTS), _ROOT_OF_HALF)
    return builder.sitofp(builder.ashr(bits, INTS([23] * LANES)), FLOATS)


def _mantissa_near_one(builder: Any, x: Any) -> Any:
    bits = builder.and_(builder.sub(builder.bitcast(x, INTS), _ROOT_OF_HALF), INTS([2**23 - 1] * LANES))
    return builder.bitcast(builder.add(bits, _ROOT_OF_HALF), FLOATS)


def _two_to_the(builder: Any, rounded: Any) -> Any:
    """Needs k + `_ROUNDER`, whose lowest bits are the exponent of 2^k."""
    return builder.bitcast(builder.shl(builder.bitcast(rounded, INTS), INTS([23] * LANES)), FLOATS)


spread = _unary(lambda builder, x: x)
sqrt = _unary(_square_root)
total = _folded(lambda builder, a, b: builder.fadd(a, b))
largest = _folded(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_exponent = _unary(_nearest_exponent)
_mantissa = _unary(_mantissa_near_one)
_power_of_two = _unary(_two_to_the)

_LN2 = float(np.log(2))
_ROUNDER = 1.5 * 2**23 + 127  # Adding and subtracting it rounds a float32 to a whole number.


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where_above(a, b, a, b)


@inlined
def log(x: Lanes) -> Lanes:
    """ln x = e ln 2 + ln(1 + f), where x = (1 + f) 2^e, by a minimax polynomial good to 3e-7. Needs x > 0."""
    f, series = _mantissa(x) - 1, spread(0.1198641)
    for coefficient in (-0.18761726, 0.2049257, -0.24897765, 0.33315545, -0.50001486, 1.0):
        series = multiply_add(series, f, coefficient)
    return multiply_add(series, f, _exponent(x) * _LN2)


@inlined
def exp(x: Lanes) -> Lanes:
    """e^x = 2^k e^r with |r| <= ln 2 / 2, by a minimax polynomial good to 1e-7. Needs x < 88.

    It gives 0 below -40, which keeps subnormals out.
    """
    bounded = maximum(x, -41)
    rounded = multiply_add(bounded, 1 / _LN2, _ROUNDER)
    r, series = multiply_add(rounded - _ROUNDER, -_LN2, bounded), spread(0.00829032)
    for coefficient in (0.04189795, 0.16667636, 0.4999915, 0.9999997, 1.0):
        series = multiply_add(series, r, coefficient)
    return where_above(x, -40, series * _power_of_two(rounded), 0)


@inlined
def scalar_log(x: float) -> np.float32:
    return np.float32(largest(log(spread(x))))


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
