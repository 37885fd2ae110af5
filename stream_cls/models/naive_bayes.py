"""Naive Bayes: counting, and three ways from counts to scores.

N[j,c] is feature j's count in class c, N[j] its count in all documents, T[c] and T the sums of those over
features, and V the number of features.
"""

import numpy as np

from stream_cls.batch import Doubles, Floats
from stream_cls.compiled import inlined
from stream_cls.models.arrays import (
    CLOCK,
    FEATURES,
    LEARNED,
    LIKELIHOODS,
    MASS,
    WEIGHT,
    Columns,
    Update,
    Vector,
    Work,
)
from stream_cls.models.hyperparameters import COMPLEMENT, INTERPOLATED, Hyperparameters
from stream_cls.models.runs import (
    ABSENT,
    COUNTS,
    Layout,
    TableArrays,
    add_count,
    add_to_classes,
    enter,
    find,
    numbers,
    of_classes,
    place,
    prefetch_run,
    run_of,
)
from stream_cls.models.simd import (
    LANES,
    QUAD,
    Lanes,
    Real,
    bits_above,
    gather,
    load,
    log,
    maximum,
    multiply_add,
    scalar_log,
    scatter,
    spread,
    store,
    store_quad,
    total,
    totals_of,
    where_above,
)
from stream_cls.models.table import DOCUMENTS, TOTAL

COUNT_LIMIT = 2**23  # A float32 stops counting at 2^24, so all counts are halved before that.
_PRIOR_MASS = 30
_TRUST = 0.3
_ONE = np.float32(1)


@inlined
def _plus(count: Real, change: Real) -> Real:
    """Add, such that taking back all that was added leaves 0, and never less, whatever the rounding."""
    result, rounding = (
        count + change,
        max(change, np.float32(-1)) * np.float32(-1e-5) - change * np.float32(2e-7),
    )
    return result if result > rounding else np.float32(0)


@inlined
def _add_counts(
    params: Hyperparameters,
    table: TableArrays,
    now: Real,
    vector: Vector,
    size: int,
    update: Update,
) -> tuple[float, int, bool]:
    """Add a document that was just weighed.

    Return the sum added, the number of new features, and whether a count has passed the limit.
    """
    most, full, counted, new = COUNT_LIMIT * max(1.0, update.weight), 0, spread(0), spread(0)
    for j in range(0, size, LANES):
        # Where no row is held, zeros are written, so row 0 stays blank.
        held, before = load(vector.held, j), load(vector.documents, j)
        counts = load(vector.counts, j) * held if params.counts_repeats else held
        documents, totals = before + held, load(vector.totals, j) + counts * update.weight
        born = where_above(before, 0, load(vector.born, j), held * now)
        scatter(table.cells, vector.cells, j, 0, (documents, totals, load(vector.squares, j), born))
        store(vector.amounts, j, counts * update.weight)
        full |= bits_above(documents, COUNT_LIMIT) | bits_above(totals, most)
        counted += counts
        new += where_above(before, 0, 0, held)
    for c in update.targets:
        if table.layout.pooled:
            for j in range(size):
                k = enter(table, vector.cells[j], int(c)) if vector.held[j] else ABSENT
                if k != ABSENT:
                    add_count(table, vector.cells[j], k, vector.amounts[j])
        else:
            for j in range(size):
                table.cells[np.uint64(vector.cells[j] + table.layout.header + c)] += vector.amounts[j]
    return update.weight * total(counted), int(total(new)), full != 0


@inlined
def _take_counts(
    params: Hyperparameters, table: TableArrays, vector: Vector, size: int, update: Update
) -> tuple[float, int]:
    """Take out a document, by an update with negative amounts. Return the change in mass and in features."""
    cells, entries, counted, features = table.cells, table.entries, spread(0), 0
    for j in range(0, size, LANES):  # Rounded just as when it was added.
        counted += load(vector.held, j) * (load(vector.counts, j) if params.counts_repeats else spread(1))
    for j in range(size):
        row = vector.cells[j]
        if row == 0:
            continue
        amount = np.float32(update.weight) * (vector.counts[j] if params.counts_repeats else np.float32(1))
        before = cells[row + DOCUMENTS]
        after = _plus(before, np.float32(update.documents))
        features += int(after > 0) - int(before > 0)
        cells[row + DOCUMENTS], cells[row + TOTAL] = after, _plus(cells[row + TOTAL], amount)
        run = run_of(table, row)
        for c in update.targets:
            k = find(table, run, int(c))
            if k != ABSENT:
                entries[place(run, COUNTS, k)] = _plus(entries[place(run, COUNTS, k)], amount)
        if after == 0:  # No document is left, so whatever else is left is rounding.
            cells[row + TOTAL] = 0
            for k in range(run.size):
                entries[place(run, COUNTS, k)] = 0
    return update.weight * total(counted), features


@inlined
def count(
    params: Hyperparameters,
    table: TableArrays,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    update: Update,
) -> bool:
    """Add a document to its classes, or take it out. Return whether counts must now be halved."""
    _, targets, weight, documents, _ = update
    if documents > 0:
        mass, features, full = _add_counts(params, table, np.float32(totals[CLOCK]), vector, size, update)
    else:
        (mass, features), full = _take_counts(params, table, vector, size, update), False
    for c in targets:
        columns.labels[c], columns.mass[c] = _plus(columns.labels[c], weight), _plus(columns.mass[c], mass)
    totals[LEARNED], totals[WEIGHT] = _plus(totals[LEARNED], documents), _plus(totals[WEIGHT], weight)
    totals[MASS] = _plus(totals[MASS], mass)
    totals[FEATURES] += features
    return full


@inlined
def find_inverse_shares(columns: Columns, mass: float, inverse_shares: Floats) -> None:
    for c in range(0, len(inverse_shares), LANES):
        inverse = (mass + _PRIOR_MASS) / (load(columns.mass, c) + _PRIOR_MASS)
        store(inverse_shares, c, where_above(load(columns.labels, c), 0, inverse, 0))


@inlined
def _interpolated(scaled_counts: Lanes, rest: Real | Lanes) -> Lanes:
    """ln(1 + 0.3 · (N[j,c] / T[c]) / (N[j] / T)): the class's frequency mixed with that of all classes.

    Unlike add-α smoothing, it does not hold a class's small size against it.
    The caller splits the product in two factors, such that one of them stays the same in its loop.
    """
    return log(multiply_add(scaled_counts, rest, 1))


@inlined
def _likelihoods_in_rows(
    layout: Layout, cells: Floats, inverse_shares: Floats, vector: Vector, size: int, scores: Floats
) -> None:
    """The case of `likelihoods` in a blend of few classes, for four classes and eight features at a time."""
    for c in range(0, min(len(scores), layout.width), QUAD):
        w = x = y = z = spread(0)
        shares = inverse_shares[c : c + QUAD]
        first, second, third, fourth = (
            spread(shares[0]) * _TRUST,
            spread(shares[1]) * _TRUST,
            spread(shares[2]) * _TRUST,
            spread(shares[3]) * _TRUST,
        )
        for j in range(0, size, LANES):
            counts = gather(cells, vector.cells, j, layout.header + c)
            inverse, values = load(vector.inverse_totals, j), load(vector.known_values, j)
            w = multiply_add(_interpolated(counts[0] * inverse, first), values, w)
            x = multiply_add(_interpolated(counts[1] * inverse, second), values, x)
            if c + 2 < layout.width:
                y = multiply_add(_interpolated(counts[2] * inverse, third), values, y)
                z = multiply_add(_interpolated(counts[3] * inverse, fourth), values, z)
        store_quad(scores, c, totals_of(w, x, y, z))


@inlined
def _factor(params: Hyperparameters, vector: Vector, j: int) -> Real:
    """x[j] is the feature's value in the blend, and else its count."""
    return vector.known_values[j] if params.blends else vector.counts[j] if params.counts_repeats else _ONE


@inlined
def _interpolated_likelihoods(
    params: Hyperparameters, table: TableArrays, vector: Vector, size: int, work: Work
) -> None:
    inverse_shares, scores = work.inverse_shares, work.inputs[LIKELIHOODS]
    for j in range(size):
        if table.layout.pooled:  # This is the longest loop, so the memory has time to answer.
            prefetch_run(table, vector.coming[j])
        if vector.known_values[j] == 0:
            continue
        run = run_of(table, vector.cells[j])
        x, rest = _factor(params, vector, j), spread(vector.inverse_totals[j]) * _TRUST
        for k in range(0, run.counted if run.listed else 0, LANES):
            shares = of_classes(table, run, k, inverse_shares)
            term = _interpolated(numbers(table, run, COUNTS, k) * shares, rest)
            add_to_classes(table, run, k, scores, term * x)
        for c in range(0, 0 if run.listed else run.counted, LANES):  # One loop for both takes twice as long.
            term = _interpolated(numbers(table, run, COUNTS, c) * load(inverse_shares, c), rest)
            store(scores, c, multiply_add(term, x, load(scores, c)))


@inlined
def _smoothed_likelihoods(
    params: Hyperparameters,
    table: TableArrays,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    work: Work,
) -> None:
    """Complement takes -ln P(j | not c) for ln P(j | c); one class against the rest takes both terms.

    Each is split into a part that is 0 where N[j,c] is, and a rest that needs no entries:

        ln P(j | c)     = ln(1 + N[j,c] / α)                     - ln((T[c] + αV) / α)
        ln P(j | not c) = ln((N[j] - N[j,c] + α) / (N[j] + α))   - ln(T - T[c] + αV) + ln(N[j] + α)
    """
    scores, alpha = work.inputs[LIKELIHOODS], params.alpha
    of_own = params.bayes != COMPLEMENT or params.multi_label
    of_others = params.bayes == COMPLEMENT or params.multi_label
    length = commonness = 0.0
    for j in range(size):
        if table.layout.pooled:
            prefetch_run(table, vector.coming[j])
        if vector.known_values[j] == 0:
            continue
        run, everywhere, x = (
            run_of(table, vector.cells[j]),
            spread(vector.totals[j]),
            _factor(params, vector, j),
        )
        for k in range(0, run.counted, LANES):
            counts, term = numbers(table, run, COUNTS, k), spread(0)
            if of_own:
                term = log(multiply_add(counts, 1 / alpha, 1))
            if of_others:
                term = term - log((maximum(everywhere - counts, 0) + alpha) / (everywhere + alpha))
            add_to_classes(table, run, k, scores, term * x)
        length += float(x)
        if of_others:
            commonness += float(x * scalar_log(vector.totals[j] + alpha))
    smoothing = alpha * totals[FEATURES]
    for c in range(0, len(scores), LANES):
        score, mass = load(scores, c), load(columns.mass, c)
        if of_own:
            score = score - log((mass + smoothing) / alpha) * length
        if of_others:
            score += multiply_add(log(maximum(totals[MASS] - mass, 0) + smoothing), length, -commonness)
        store(scores, c, score)


@inlined
def likelihoods(
    params: Hyperparameters,
    table: TableArrays,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    work: Work,
) -> None:
    """scores[c] = Σ_j x[j] · ln P(j | c), and 0 for a class without labels."""
    scores, interpolates = work.inputs[LIKELIHOODS], params.bayes == INTERPOLATED
    if interpolates and params.blends and not table.layout.pooled:
        _likelihoods_in_rows(table.layout, table.cells, work.inverse_shares, vector, size, scores)
        return
    for c in range(0, len(scores), LANES):
        store(scores, c, spread(0))
    if interpolates:  # Its terms are 0 for a class without labels.
        _interpolated_likelihoods(params, table, vector, size, work)
        if table.layout.pooled:  # Lanes past the last class were 0 too.
            return
    else:
        _smoothed_likelihoods(params, table, columns, totals, vector, size, work)
    for c in range(0, len(scores), LANES):
        store(scores, c, where_above(load(work.inverse_shares, c), 0, load(scores, c), 0))
