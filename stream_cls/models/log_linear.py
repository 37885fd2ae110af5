"""The log-linear model: its scores, and a step from one example or from a mini-batch."""

import numpy as np

from stream_cls.batch import Doubles, Floats, Int32s, Ints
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
from stream_cls.models.newcomers import labelled_classes
from stream_cls.models.optimisers import step_document, step_row
from stream_cls.models.runs import (
    WEIGHTS,
    Run,
    TableArrays,
    add_plane,
    add_to_classes,
    class_of,
    enter,
    numbers,
    of_classes,
    overhang,
    place,
    run_of,
)
from stream_cls.models.simd import (
    LANES,
    Lanes,
    Real,
    bits_above,
    exp,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    store,
    turned,
    where_above,
)
from stream_cls.models.state import ModelState

_LOWEST_PRIOR = -3.0
_ENTERING = 5  # Times `min_gradient`.


@inlined
def _sum_runs(
    params: Hyperparameters, table: TableArrays, totals: Doubles, vector: Vector, size: int, sums: Floats
) -> None:
    """sums[c] = Σ_j x[j] · w[j,c], after any penalty that a row still owes."""
    for c in range(0, len(sums), LANES):
        store(sums, c, spread(0))
    for j in range(size):
        row, value = vector.cells[j], vector.known_values[j]
        if value == 0:
            continue
        run = run_of(table, row)
        if not params.lazy_penalty:
            add_plane(table, run, WEIGHTS, value, sums)
            continue
        factor, shrink = penalty.owed(table.clocks, row, totals)
        for k in range(0, run.size, LANES):
            weights = numbers(table, run, WEIGHTS, k)
            weights = maximum(weights * factor - shrink, 0) - maximum(0 - weights * factor - shrink, 0)
            add_to_classes(table, run, k, sums, weights * value)


@inlined
def _sums_in_rows(table: TableArrays, vector: Vector, size: int, c: int) -> Lanes:
    """The case of `_sum_runs` with few classes and nothing owed, for the classes from c on."""
    layout, cells, starts, values = table.layout, table.cells, vector.cells, vector.known_values
    first = layout.header + WEIGHTS * layout.width + c
    back, even, odd = overhang(layout, first), spread(0), spread(0)
    at = first - back
    for pair in range((size + 1) // 2):  # Two sums, since each addition waits for the last.
        even = multiply_add(load(cells, starts[2 * pair] + at), values[2 * pair], even)
        odd = multiply_add(load(cells, starts[2 * pair + 1] + at), values[2 * pair + 1], odd)
    return turned(even + odd, back)


@inlined
def logits(
    params: Hyperparameters,
    table: TableArrays,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    work: Work,
) -> None:
    """scores[c] = bias[c] + Σ_j x[j] · w[j,c]

    One class against the rest, it starts from the class's log odds, but from no lower than -3.
    """
    scores, by_runs = work.inputs[LOGITS], table.layout.pooled or params.lazy_penalty
    if by_runs:
        _sum_runs(params, table, totals, vector, size, scores)
    for c in range(0, len(scores), LANES):
        score = load(columns.bias, c)
        if params.multi_label:
            labels = load(columns.labels, c)
            score += maximum(log((labels + 1) / (maximum(totals[WEIGHT] - labels, 0) + 1)), _LOWEST_PRIOR)
        score += load(scores, c) if by_runs else _sums_in_rows(table, vector, size, c)
        store(scores, c, where_above(load(work.live, c), 0, score, 0))


@inlined
def _scheduled_rate(params: Hyperparameters, totals: Doubles) -> float:
    if not params.schedule_power:
        return params.rate
    slowing = 1 + totals[STEPS] / params.schedule_steps
    return float(params.rate / (slowing if params.schedule_power == 1 else np.sqrt(slowing)))


@inlined
def _set_rates(state: ModelState, rate: float, classes: int, first: int, work: Work) -> None:
    """rates[c] = rate · ((n + 5k) / 4(n[c] + 5))^rarity_power among k classes, for the lanes from `first`."""
    rarity = (state.totals[WEIGHT] + 5 * max(classes, 1)) / (4 * (load(state.columns.labels, first) + 5))
    store(work.rates, first, rate * exp(log(rarity) * state.params.rarity_power))


@inlined
def _step(
    state: ModelState, row: int, run: Run, stepped: Ints, value: Real, work: Work, squares: Real, rate: float
) -> None:
    """With a late penalty: catch up, then w ← shrink(w · decay - step), as if every row were visited."""
    params, table, _, totals = state[:4]
    if params.lazy_penalty:
        factor, shrink = penalty.owed(table.clocks, row, totals)
        for k in range(run.size):
            at = place(run, WEIGHTS, k)
            table.entries[at] = penalty.penalised(table.entries[at], factor, shrink)
        penalty.mark_paid(table.clocks, row, totals)
        # This step's own decay comes with the next catch-up, and must not touch what is added now.
        value = np.float32(value / penalty.decay_factor(rate, params.l2))
    step_row(params, table, row, run, stepped, value, work, squares)


@inlined
def _end_step(params: Hyperparameters, totals: Doubles, rate: float) -> None:
    totals[STEPS] += 1
    if params.lazy_penalty:
        penalty.advance(totals, rate, params.l2, params.l1)


@inlined
def _find_gradient(
    state: ModelState, targets: Int32s, weight: float, rate: float, work: Work
) -> tuple[int, float]:
    """Set up a step against the loss's gradient times `weight`. Return its number of classes, and ‖g‖²."""
    params, scores, live, gradient = state.params, work.inputs[LOGITS], work.live, work.gradient
    classes = labelled_classes(state.columns)
    # A class that is alone is set against a score of 0. It could never catch up on these steps later.
    alone = params.multi_label or classes < 2
    if params.hinge:
        hinge_gradient(scores, live, targets, params.margin, alone, gradient)
    else:
        log_gradient(scores, live, targets, params.margin, alone, gradient)
    # Among very many classes, even a rival that matters has a small gradient.
    least = np.float32(min(params.min_gradient, 2 / max(classes, 1)))
    active, squares, strongest = 0, 0.0, spread(0)
    for first in range(0, len(gradient), 64):
        large = 0
        for c in range(first, min(first + 64, len(gradient)), LANES):
            magnitudes = maximum(load(gradient, c), 0 - load(gradient, c))
            store(gradient, c, load(gradient, c) * where_above(magnitudes, least, 1, 0))
            strongest = maximum(strongest, magnitudes)
            large |= bits_above(magnitudes, least) << (c - first)
        while large:
            work.active[active] = first + trailing_zeros(large)
            active, large = active + 1, large & (large - 1)
    if not bits_above(strongest, params.min_gradient):  # The label is known well enough.
        return 0, 0.0
    rated = 0  # Classes come in order, and most lanes have none that needs a rate.
    for c in work.active[:active]:
        gradient[c] *= weight
        squares += gradient[c] * gradient[c]
        if c >= rated:
            _set_rates(state, rate, classes, c & -LANES, work)
            rated = (c & -LANES) + LANES
    return active, squares


@inlined
def _enter_rivals(
    state: ModelState, vector: Vector, size: int, weight: float, work: Work, active: int
) -> None:
    """Give each feature an entry for the classes with g > 5 · min_gradient · max(1, Σ|g| / 2).

    Weaker rivals are stepped only where they have one. The last factor is 1 under a softmax. One class
    against the rest, it keeps a step from entering every class.
    """
    summed = 0.0
    for c in work.active[:active]:
        summed += abs(work.gradient[c])
    least = _ENTERING * state.params.min_gradient * max(weight, summed / 2)
    for c in work.active[:active]:
        for j in range(size if work.gradient[c] > least else 0):
            if vector.held[j] and vector.values[j]:
                enter(state.table, vector.cells[j], c)


@inlined
def _find_stepped(table: TableArrays, run: Run, work: Work) -> int:
    """Write which of a listed run's entries are of active classes, and count them."""
    found = 0
    for first in range(0, run.size, 64):
        active = 0
        for k in range(first, min(first + 64, run.size), LANES):
            gradients = of_classes(table, run, k, work.gradient)
            active |= bits_above(maximum(gradients, 0 - gradients), 0) << (k - first)
        while active and first + trailing_zeros(active) < run.size:
            work.stepped[np.uint64(found)] = first + trailing_zeros(active)
            found, active = found + 1, active & (active - 1)
    return found


@inlined
def descend(state: ModelState, vector: Vector, size: int, update: Update, work: Work) -> None:
    """Make the update's step, or add it to the mini-batch."""
    params, table, columns, totals = state[:4]
    layout, history, rate = table.layout, state.history, _scheduled_rate(params, totals)
    if update.kind == TAKING_BACK and gradient_history.holds(history, update.serial):
        active, squares = gradient_history.reverse(
            history, update.serial, columns.since, -update.documents, rate, work
        )
    else:
        active, squares = _find_gradient(state, update.targets, update.weight, rate, work)
    if update.kind == NEW_LABEL:
        gradient_history.note(history, update.serial, work, active, squares, rate)
    for c in work.active[:active]:
        columns.bias[c] -= params.bias_rate * work.gradient[c]

    if layout.pooled:
        if update.kind != TAKING_BACK:
            _enter_rivals(state, vector, size, update.weight, work, active)
    elif active and params.optimiser == ADAGRAD and params.batch_size == 1 and params.l1 == 0:
        step_document(params, layout, table.cells, vector, size, work, active, np.float32(squares))
        active = 0
    for j in range(size if active else 0):
        row, value = vector.cells[j], vector.values[j]
        if row == 0 or value == 0:
            continue
        run = run_of(table, row)
        stepped = work.stepped[: _find_stepped(table, run, work)] if run.listed else work.active[:active]
        if params.batch_size == 1:
            _step(state, row, run, stepped, value, work, np.float32(squares), rate)
            continue
        for k in stepped:
            table.entries[place(run, layout.pending, k)] += value * work.gradient[class_of(table, run, k)]
        state.pending[int(totals[PENDING_ROWS])] = row // layout.stride
        totals[PENDING_ROWS] += 1
    if params.batch_size == 1:
        _end_step(params, totals, rate)
    else:
        totals[PENDING_EXAMPLES] += 1


@kernel
def flush(state: ModelState, work: Work) -> None:
    """Step on the mini-batch's mean gradient. A row that is listed again has nothing left to apply."""
    params, table, columns, totals = state[:4]
    rate, classes = _scheduled_rate(params, totals), labelled_classes(columns)
    for first in range(0, len(work.rates), LANES):
        _set_rates(state, rate, classes, first, work)
    value = np.float32(1 / totals[PENDING_EXAMPLES])
    for number in state.pending[: int(totals[PENDING_ROWS])]:
        row, found, squares = number * table.layout.stride, 0, np.float32(0)
        run = run_of(table, row)
        for k in range(run.size):
            at, c = place(run, table.layout.pending, k), class_of(table, run, k)
            work.gradient[c], table.entries[at] = table.entries[at], 0
            work.stepped[found] = k
            found += work.gradient[c] != 0
            squares += work.gradient[c] * work.gradient[c]
        if found:
            _step(state, row, run, work.stepped[:found], value, work, squares, rate)
    _end_step(params, totals, rate)
    totals[PENDING_EXAMPLES] = totals[PENDING_ROWS] = 0
