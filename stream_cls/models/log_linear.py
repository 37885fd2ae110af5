"""The log-linear model: its scores, and a step from one example or from a mini-batch."""

import numpy as np

from stream_cls.batch import Doubles, Floats, Int32s
from stream_cls.compiled import inlined, kernel
from stream_cls.compiled.intrinsics import trailing_zeros
from stream_cls.models import gradient_history, penalty
from stream_cls.models.arrays import (
    LOGITS,
    NEW_LABEL,
    PENDING_EXAMPLES,
    PENDING_ROWS,
    STEPS,
    TAKING_BACK,
    WEIGHT,
    Columns,
    Update,
    Vector,
    Work,
)
from stream_cls.models.hyperparameters import ADAGRAD, Hyperparameters
from stream_cls.models.losses import hinge_gradient, log_gradient
from stream_cls.models.optimisers import step_document, step_row
from stream_cls.models.simd import (
    LANES,
    Real,
    bits_above,
    exp,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    store,
    total,
    turned,
    where_above,
)
from stream_cls.models.state import ModelState
from stream_cls.models.table import Layout, overhang

_LOWEST_PRIOR = -3.0


@inlined
def logits(
    params: Hyperparameters,
    layout: Layout,
    cells: Floats,
    clocks: Doubles,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    scores: Floats,
) -> None:
    """scores[c] = bias[c] + Σ_j x[j] · w[j,c]

    One class against the rest, it starts from the class's log odds, but from no lower than -3.
    """
    starts, values = vector.cells, vector.known_values
    for c in range(0, len(scores), LANES):
        score, labels = load(columns.bias, c), load(columns.labels, c)
        if params.multi_label:
            score += maximum(log((labels + 1) / (maximum(totals[WEIGHT] - labels, 0) + 1)), _LOWEST_PRIOR)
        if params.lazy_penalty:
            for j in range(size):
                factor, shrink = penalty.owed(clocks, starts[j], totals)
                weights = load(cells, starts[j] + layout.weights + c) * factor
                score += (maximum(weights - shrink, 0) - maximum(0 - weights - shrink, 0)) * values[j]
        else:
            back, even, odd = overhang(layout, layout.weights + c), spread(0), spread(0)
            at = layout.weights + c - back
            for pair in range((size + 1) // 2):  # Two sums, since each addition waits for the last.
                even = multiply_add(load(cells, starts[2 * pair] + at), values[2 * pair], even)
                odd = multiply_add(load(cells, starts[2 * pair + 1] + at), values[2 * pair + 1], odd)
            score += turned(even + odd, back)
        store(scores, c, where_above(labels, 0, score, 0))


@inlined
def _set_rates(params: Hyperparameters, columns: Columns, totals: Doubles, work: Work) -> tuple[float, float]:
    """rates[c] = rate · schedule · ((n + 5k) / 4(n[c] + 5))^rarity_power. Return rate · schedule, and k."""
    rate, live = params.rate, spread(0)
    if params.schedule_power:
        slowing = 1 + totals[STEPS] / params.schedule_steps
        rate /= slowing if params.schedule_power == 1 else np.sqrt(slowing)
    for c in range(0, len(work.rates), LANES):
        live += where_above(load(columns.labels, c), 0, 1, 0)
    classes = total(live)
    for c in range(0, len(work.rates), LANES):
        rarity = (totals[WEIGHT] + 5 * max(classes, 1)) / (4 * (load(columns.labels, c) + 5))
        store(work.rates, c, rate * exp(log(rarity) * params.rarity_power))
    return rate, classes


@inlined
def _step(
    params: Hyperparameters,
    layout: Layout,
    cells: Floats,
    clocks: Doubles,
    totals: Doubles,
    row: int,
    value: Real,
    work: Work,
    active: int,
    squares: Real,
    rate: float,
) -> None:
    """With a late penalty: catch up, then w ← shrink(w · decay - step), as if every row were visited."""
    weights = cells[row + layout.weights : row + layout.weights + layout.width]
    if params.lazy_penalty:
        factor, shrink = penalty.owed(clocks, row, totals)
        for c in range(len(weights)):
            weights[c] = penalty.penalised(weights[c], factor, shrink)
        penalty.mark_paid(clocks, row, totals)
        # This step's own decay comes with the next catch-up, and must not touch what is added now.
        value = np.float32(value / penalty.decay_factor(rate, params.l2))
    step_row(params, layout, cells, row, value, work, active, squares)


@inlined
def _end_step(params: Hyperparameters, totals: Doubles, rate: float) -> None:
    totals[STEPS] += 1
    if params.lazy_penalty:
        penalty.advance(totals, rate, params.l2, params.l1)


@inlined
def _find_gradient(
    state: ModelState, targets: Int32s, weight: float, classes: float, work: Work
) -> tuple[int, float]:
    """Set up a step against the loss's gradient times `weight`. Return its number of classes, and ‖g‖²."""
    params, scores, live, gradient = state.params, work.inputs[LOGITS], work.live, work.gradient
    # A class that is alone is set against a score of 0. It could never catch up on these steps later.
    alone = params.multi_label or classes < 2
    if params.hinge:
        hinge_gradient(scores, live, targets, params.margin, alone, gradient)
    else:
        log_gradient(scores, live, targets, params.margin, alone, gradient)
    # Among very many classes, even a rival that matters has a small gradient.
    least = np.float32(min(params.min_gradient, 2 / max(classes, 1)))
    active, squares = 0, 0.0
    for first in range(0, len(gradient), 64):
        large = 0
        for c in range(first, min(first + 64, len(gradient)), LANES):
            large |= bits_above(maximum(load(gradient, c), 0 - load(gradient, c)), least) << (c - first)
        while large:
            work.active[active] = first + trailing_zeros(large)
            active, large = active + 1, large & (large - 1)
    for c in work.active[:active]:
        gradient[c] *= weight
        squares += gradient[c] * gradient[c]
    return active, squares


@inlined
def descend(state: ModelState, vector: Vector, size: int, update: Update, work: Work) -> None:
    """Make the update's step, or add it to the mini-batch."""
    params, layout, cells, clocks, columns, totals = state[:6]
    pending, steps = state.pending, state.history
    rate, classes = _set_rates(params, columns, totals, work)
    if update.kind == TAKING_BACK and gradient_history.holds(steps, update.serial):
        active, squares = gradient_history.reverse(
            steps, update.serial, columns.since, -update.documents, rate, work
        )
    else:
        active, squares = _find_gradient(state, update.targets, update.weight, classes, work)
    if update.kind == NEW_LABEL:
        gradient_history.note(steps, update.serial, work, active, squares, rate)
    for c in work.active[:active]:
        columns.bias[c] -= params.bias_rate * work.gradient[c]

    if active and params.optimiser == ADAGRAD and params.batch_size == 1 and params.l1 == 0:
        step_document(params, layout, cells, vector, size, work, active, np.float32(squares))
        active = 0
    for j in range(size if active else 0):
        row, value = vector.cells[j], vector.values[j]
        if row == 0 or value == 0:
            continue
        if params.batch_size == 1:
            _step(params, layout, cells, clocks, totals, row, value, work, active, np.float32(squares), rate)
            continue
        for c in work.active[:active]:
            cells[row + layout.pending + c] += value * work.gradient[c]
        pending[int(totals[PENDING_ROWS])] = row // layout.stride
        totals[PENDING_ROWS] += 1
    if params.batch_size == 1:
        _end_step(params, totals, rate)
    else:
        totals[PENDING_EXAMPLES] += 1


@kernel
def flush(state: ModelState, work: Work) -> None:
    """Step on the mini-batch's mean gradient. A row that is listed again has nothing left to apply."""
    params, layout, cells, clocks, columns, totals = state[:6]
    rate, _ = _set_rates(params, columns, totals, work)
    value = np.float32(1 / totals[PENDING_EXAMPLES])
    for number in state.pending[: int(totals[PENDING_ROWS])]:
        row, active, squares = number * layout.stride, 0, np.float32(0)
        for c in range(min(layout.width, len(work.gradient))):
            work.gradient[c], cells[row + layout.pending + c] = cells[row + layout.pending + c], 0
            work.active[active] = c
            active += work.gradient[c] != 0
            squares += work.gradient[c] * work.gradient[c]
        if active:
            _step(params, layout, cells, clocks, totals, row, value, work, active, squares, rate)
    _end_step(params, totals, rate)
    totals[PENDING_EXAMPLES] = totals[PENDING_ROWS] = 0
