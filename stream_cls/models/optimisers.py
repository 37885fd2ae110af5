"""One step on one row of weights, for the gradient value · g[c], over the entries of the active classes."""

import numpy as np

from stream_cls.batch import Floats, Ints
from stream_cls.compiled import inlined
from stream_cls.models.arrays import Vector, Work
from stream_cls.models.hyperparameters import ADAGRAD, ADAM, ADAMW, RMSPROP, SGD, Hyperparameters
from stream_cls.models.penalty import penalised
from stream_cls.models.runs import WEIGHTS, Layout, Run, TableArrays, class_of, place
from stream_cls.models.simd import LANES, Real, load, maximum, sqrt, store, where_above
from stream_cls.models.table import SQUARES

ADAGRAD_FLOOR = np.float32(0.2)  # Keeps a feature's first step in proportion to its gradient.
BETA1, BETA2, RMS_DECAY, EPSILON = 0.9, 0.999, 0.99, 1e-8


@inlined
def _add_squares(cells: Floats, row: int, value: Real, squares: Real) -> Real:
    """G += x² · ‖g‖², with one G for all of a feature's classes. Return G + 0.2, whose root divides the rate.

    Negative `squares` take a step back, at the size that it had.
    """
    before = cells[np.uint64(row + SQUARES)]
    after = cells[np.uint64(row + SQUARES)] = max(before + value * value * squares, np.float32(0))
    return max(before, after) + ADAGRAD_FLOOR


@inlined
def _rmsprop(cells: Floats, second: np.uint64, gradient: float) -> float:
    """v = 0.99 v + 0.01 g². Return g / √v."""
    cells[second] = RMS_DECAY * cells[second] + (1 - RMS_DECAY) * gradient * gradient
    return float(gradient / (np.sqrt(cells[second]) + EPSILON))


@inlined
def _adam(cells: Floats, first: np.uint64, second: np.uint64, gradient: float, steps: float) -> float:
    """m = 0.9 m + 0.1 g and v = 0.999 v + 0.001 g². Return m / √v, each corrected for its start at 0."""
    cells[first] = BETA1 * cells[first] + (1 - BETA1) * gradient
    cells[second] = BETA2 * cells[second] + (1 - BETA2) * gradient * gradient
    mean, square = cells[first] / (1 - BETA1**steps), cells[second] / (1 - BETA2**steps)
    return float(mean / (np.sqrt(square) + EPSILON))


@inlined
def step_document(
    params: Hyperparameters,
    layout: Layout,
    cells: Floats,
    vector: Vector,
    size: int,
    work: Work,
    active: int,
    squares: Real,
) -> None:
    """Do as `step_row` does for a whole document, with few classes and under AdaGrad without L1."""
    values, sizes, weights = vector.values, vector.step_sizes, layout.header + WEIGHTS * layout.width
    for j in range(0, size, LANES):
        own, before = load(values, j) * load(vector.held, j), load(vector.squares, j)
        after = maximum(before + own * own * squares, 0)
        store(vector.squares, j, after)
        store(sizes, j, where_above(own, 0, 1 / sqrt(maximum(before, after) + ADAGRAD_FLOOR), 0))
    for j in range(size):
        cells[np.uint64(vector.cells[j] + SQUARES)] = vector.squares[j]
    for c in work.active[:active]:
        rate, gradient = work.rates[c], work.gradient[c]
        for j in range(0, size, LANES):
            rates = load(sizes, j) * rate
            store(vector.amounts, j, rates * (load(values, j) * gradient))
            store(vector.decays, j, maximum(1 - rates * params.l2, 0))
        for j in range(size):
            at = np.uint64(vector.cells[j] + weights + c)
            cells[at] = cells[at] * vector.decays[j] - vector.amounts[j]


@inlined
def step_row(
    params: Hyperparameters,
    table: TableArrays,
    row: int,
    run: Run,
    stepped: Ints,
    value: Real,
    work: Work,
    squares: Real,
) -> None:
    """w[c] -= rates[c] · direction, with the penalty, unless that is applied late. `squares` is ‖g‖²."""
    layout, cells, entries, one, zero = table.layout, table.cells, table.entries, np.float32(1), np.float32(0)
    l2, l1 = (zero, zero) if params.lazy_penalty else (np.float32(params.l2), np.float32(params.l1))
    if params.optimiser in (ADAGRAD, SGD):
        size = one / np.sqrt(_add_squares(cells, row, value, squares)) if params.optimiser == ADAGRAD else one
        for k in stepped:
            at, c = place(run, WEIGHTS, k), class_of(table, run, k)
            rate = work.rates[c] * size
            weight = entries[at] * max(one - rate * l2, zero) - rate * value * work.gradient[c]
            entries[at] = penalised(weight, one, rate * l1)
        return
    cells[row + SQUARES] += 1  # These optimisers count the row's steps here.
    for k in stepped:
        at, c = place(run, WEIGHTS, k), class_of(table, run, k)
        weight, rate = entries[at], work.rates[c]
        gradient = value * work.gradient[c] + (0 if params.optimiser == ADAMW else l2 * weight)
        first, second = place(run, layout.first_moments, k), place(run, layout.second_moments, k)
        if params.optimiser == RMSPROP:
            direction = _rmsprop(entries, second, gradient)
        else:
            direction = _adam(entries, first, second, gradient, cells[row + SQUARES])
        decay = one if params.optimiser in (RMSPROP, ADAM) else max(one - rate * l2, zero)
        shrink = rate * l1 / (np.sqrt(entries[second]) + np.sqrt(EPSILON))
        entries[at] = penalised(weight * decay - rate * direction, 1.0, shrink)
