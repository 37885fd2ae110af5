"""Naive Bayes: counting, and three ways from counts to scores.

N[j,c] is feature j's count in class c, N[j] its count in all documents, T[c] and T the sums of those over
features, and V the number of features.
"""

import numpy as np

from stream_cls.batch import Doubles, Floats
from stream_cls.compiled import inlined
from stream_cls.models.arrays import CLOCK, FEATURES, LEARNED, MASS, WEIGHT, Columns, Update, Vector
from stream_cls.models.hyperparameters import COMPLEMENT, INTERPOLATED, Hyperparameters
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
    scatter,
    spread,
    store,
    store_quad,
    total,
    totals_of,
    where_above,
)
from stream_cls.models.table import DOCUMENTS, TOTAL, Layout

COUNT_LIMIT = 2**23  # A float32 stops counting at 2^24, so all counts are halved before that.
_PRIOR_MASS = 30
_TRUST = 0.3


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
    layout: Layout,
    cells: Floats,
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
        scatter(cells, vector.cells, j, 0, (documents, totals, load(vector.squares, j), born))
        store(vector.amounts, j, counts * update.weight)
        full |= bits_above(documents, COUNT_LIMIT) | bits_above(totals, most)
        counted += counts
        new += where_above(before, 0, 0, held)
    for c in update.targets:
        for j in range(size):
            cells[np.uint64(vector.cells[j] + layout.counts + c)] += vector.amounts[j]
    return update.weight * total(counted), int(total(new)), full != 0


@inlined
def _take_counts(
    params: Hyperparameters, layout: Layout, cells: Floats, vector: Vector, size: int, update: Update
) -> tuple[float, int]:
    """Take out a document, by a update with negative amounts. Return the change in mass and in features."""
    counted, features = spread(0), 0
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
        for c in update.targets:
            cells[row + layout.counts + c] = _plus(cells[row + layout.counts + c], amount)
        if after == 0:  # No document is left, so whatever else is left is rounding.
            cells[row + TOTAL] = 0
            for c in range(layout.width):
                cells[row + layout.counts + c] = 0
    return update.weight * total(counted), features


@inlined
def count(
    params: Hyperparameters,
    layout: Layout,
    cells: Floats,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    update: Update,
) -> bool:
    """Add a document to its classes, or take it out. Return whether counts must now be halved."""
    _, targets, weight, documents, _ = update
    if documents > 0:
        mass, features, full = _add_counts(
            params, layout, cells, np.float32(totals[CLOCK]), vector, size, update
        )
    else:
        (mass, features), full = _take_counts(params, layout, cells, vector, size, update), False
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
def _interpolated(counts: Lanes, inverse_total: Real | Lanes, inverse_shares: Lanes) -> Lanes:
    """ln(1 + 0.3 · (N[j,c] / T[c]) / (N[j] / T)): the class's frequency mixed with that of all classes.

    Unlike add-α smoothing, it does not hold a class's small size against it.
    """
    return log(multiply_add(counts * inverse_total, inverse_shares * _TRUST, 1))


@inlined
def _multinomial(counts: Lanes, alpha: float, smoothed_mass: Lanes) -> Lanes:
    """ln((N[j,c] + α) / (T[c] + αV))"""
    return log((maximum(counts, 0) + alpha) / smoothed_mass)


@inlined
def _blended_likelihoods(
    layout: Layout, cells: Floats, inverse_shares: Floats, vector: Vector, size: int, scores: Floats
) -> None:
    """The usual case of `likelihoods`, for four classes and eight features at a time."""
    for c in range(0, min(len(scores), layout.width), QUAD):
        w = x = y = z = spread(0)
        shares = inverse_shares[c : c + QUAD]
        first, second, third, fourth = (
            spread(shares[0]),
            spread(shares[1]),
            spread(shares[2]),
            spread(shares[3]),
        )
        for j in range(0, size, LANES):
            counts = gather(cells, vector.cells, j, layout.counts + c)
            inverse, values = load(vector.inverse_totals, j), load(vector.known_values, j)
            w = multiply_add(_interpolated(counts[0], inverse, first), values, w)
            x = multiply_add(_interpolated(counts[1], inverse, second), values, x)
            if c + 2 < layout.width:
                y = multiply_add(_interpolated(counts[2], inverse, third), values, y)
                z = multiply_add(_interpolated(counts[3], inverse, fourth), values, z)
        store_quad(scores, c, totals_of(w, x, y, z))


@inlined
def likelihoods(
    params: Hyperparameters,
    layout: Layout,
    cells: Floats,
    columns: Columns,
    totals: Doubles,
    inverse_shares: Floats,
    vector: Vector,
    size: int,
    scores: Floats,
) -> None:
    """scores[c] = Σ_j x[j] · ln P(j | c), where x is the value in the blend, and else the count.

    Complement takes -ln P(j | not c) instead; one class against the rest takes both terms.
    """
    if params.bayes == INTERPOLATED and params.blends:
        _blended_likelihoods(layout, cells, inverse_shares, vector, size, scores)
        return
    smoothing = params.alpha * totals[FEATURES]
    for c in range(0, len(scores), LANES):
        score, inverse, mass = spread(0), load(inverse_shares, c), load(columns.mass, c)
        own_mass, other_mass = mass + smoothing, maximum(totals[MASS] - mass, 0) + smoothing
        for j in range(size):
            if vector.known_values[j] == 0:
                continue
            counts, everywhere = load(cells, vector.cells[j] + layout.counts + c), vector.totals[j]
            if params.bayes == INTERPOLATED:
                term = _interpolated(counts, vector.inverse_totals[j], inverse)
            elif params.bayes == COMPLEMENT and not params.multi_label:
                term = 0 - _multinomial(everywhere - counts, params.alpha, other_mass)
            else:
                term = _multinomial(counts, params.alpha, own_mass)
                if params.multi_label:
                    term = term - _multinomial(everywhere - counts, params.alpha, other_mass)
            if params.blends:
                score += term * vector.known_values[j]
            else:
                score += term * vector.counts[j] if params.counts_repeats else term
        store(scores, c, where_above(inverse, 0, score, 0))
