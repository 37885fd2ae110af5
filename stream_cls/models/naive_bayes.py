"""Naive Bayes: counting, and three ways from counts to scores.

N[j,c] is feature j's count in class c, N[j] its count in all documents, T[c] and T the sums of those over
features, and V the number of features.
"""

import numpy as np

from stream_cls.batch import Doubles, Floats
from stream_cls.compiled import inlined
from stream_cls.compiled.intrinsics import choose
from stream_cls.models.arrays import CLOCK, FEATURES, LEARNED, MASS, WEIGHT, Columns, Lesson, Vector
from stream_cls.models.lanes import (
    LANES,
    Lanes,
    Real,
    bits_above,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    store,
    where_above,
)
from stream_cls.models.recipe import COMPLEMENT, INTERPOLATED, Recipe
from stream_cls.models.table import BORN, DOCUMENTS, TOTAL, Layout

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
    recipe: Recipe, layout: Layout, cells: Floats, now: Real, vector: Vector, size: int, lesson: Lesson
) -> tuple[float, int, bool]:
    """Add a document that was just weighed.

    Return the sum added, the number of new features, and whether a count has passed the limit.
    """
    amounts, most, full = vector.amounts, COUNT_LIMIT * max(1.0, lesson.weight), 0
    for j in range(0, size, LANES):
        added = (load(vector.counts, j) if recipe.counts_repeats else spread(1)) * lesson.weight
        store(amounts, j, added)
        past = bits_above(load(vector.documents, j) + 1, COUNT_LIMIT)
        past |= bits_above(load(vector.totals, j) + added, most)
        full |= past & ((1 << min(size - j, LANES)) - 1)
    mass, features = 0.0, 0
    for j in range(size):
        row, before = np.uint64(vector.cells[j]), vector.documents[j]
        if row == 0:
            amounts[j] = 0
            continue
        born = row + np.uint64(BORN)
        cells[born] = choose(before > 0, cells[born], now)
        cells[row + np.uint64(DOCUMENTS)] = before + np.float32(1)
        cells[row + np.uint64(TOTAL)] = vector.totals[j] + amounts[j]
        features += before == 0
        mass += amounts[j]
    for c in lesson.targets:
        for j in range(size):
            cells[np.uint64(vector.cells[j] + layout.counts + c)] += amounts[j]
    return mass, features, full != 0


@inlined
def _take_counts(
    recipe: Recipe, layout: Layout, cells: Floats, vector: Vector, size: int, lesson: Lesson
) -> tuple[float, int, bool]:
    """Return what `_add_counts` does, for a lesson with negative amounts."""
    mass, features = 0.0, 0
    for j in range(size):
        row = vector.cells[j]
        if row == 0:
            continue
        amount = np.float32(lesson.weight) * (vector.counts[j] if recipe.counts_repeats else np.float32(1))
        before = cells[row + DOCUMENTS]
        after = _plus(before, np.float32(lesson.documents))
        features += int(after > 0) - int(before > 0)
        cells[row + DOCUMENTS], cells[row + TOTAL] = after, _plus(cells[row + TOTAL], amount)
        mass += amount
        for c in lesson.targets:
            cells[row + layout.counts + c] = _plus(cells[row + layout.counts + c], amount)
        if after == 0:  # No document is left, so whatever else is left is rounding.
            cells[row + TOTAL] = 0
            for c in range(layout.width):
                cells[row + layout.counts + c] = 0
    return mass, features, False


@inlined
def count(
    recipe: Recipe,
    layout: Layout,
    cells: Floats,
    columns: Columns,
    totals: Doubles,
    vector: Vector,
    size: int,
    lesson: Lesson,
) -> bool:
    """Add a document to its classes, or take it out. Return whether counts must now be halved."""
    targets, weight, documents, _ = lesson
    if documents > 0:
        mass, features, full = _add_counts(
            recipe, layout, cells, np.float32(totals[CLOCK]), vector, size, lesson
        )
    else:
        mass, features, full = _take_counts(recipe, layout, cells, vector, size, lesson)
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
def _interpolated(counts: Lanes, inverse_total: Real, inverse_shares: Lanes) -> Lanes:
    """ln(1 + 0.3 · (N[j,c] / T[c]) / (N[j] / T)): the class's frequency mixed with that of all classes.

    Unlike add-α smoothing, it does not hold a class's small size against it.
    """
    return log(multiply_add(counts * inverse_total, inverse_shares * _TRUST, 1))


@inlined
def _multinomial(counts: Lanes, alpha: float, smoothed_mass: Lanes) -> Lanes:
    """ln((N[j,c] + α) / (T[c] + αV))"""
    return log((maximum(counts, 0) + alpha) / smoothed_mass)


@inlined
def likelihoods(
    recipe: Recipe,
    layout: Layout,
    cells: Floats,
    columns: Columns,
    totals: Doubles,
    inverse_shares: Floats,
    vector: Vector,
    known: int,
    scores: Floats,
) -> None:
    """scores[c] = Σ_j x[j] · ln P(j | c), where x is the value in the blend, and else the count.

    Complement takes -ln P(j | not c) instead; one class against the rest takes both terms.
    """
    smoothing = recipe.alpha * totals[FEATURES]
    for c in range(0, len(scores), LANES):
        score, inverse, mass = spread(0), load(inverse_shares, c), load(columns.mass, c)
        own_mass, other_mass = mass + smoothing, maximum(totals[MASS] - mass, 0) + smoothing
        usual = recipe.bayes == INTERPOLATED and recipe.blends
        for j in vector.known[: known if usual else 0]:  # The loop below, without its choices.
            term = _interpolated(
                load(cells, vector.cells[j] + layout.counts + c), vector.inverse_totals[j], inverse
            )
            score = multiply_add(term, vector.values[j], score)
        for j in vector.known[: 0 if usual else known]:
            counts, everywhere = load(cells, vector.cells[j] + layout.counts + c), vector.totals[j]
            if recipe.bayes == INTERPOLATED:
                term = _interpolated(counts, vector.inverse_totals[j], inverse)
            elif recipe.bayes == COMPLEMENT and not recipe.multi_label:
                term = 0 - _multinomial(everywhere - counts, recipe.alpha, other_mass)
            else:
                term = _multinomial(counts, recipe.alpha, own_mass)
                if recipe.multi_label:
                    term = term - _multinomial(everywhere - counts, recipe.alpha, other_mass)
            if recipe.blends:
                score += term * vector.values[j]
            else:
                score += term * vector.counts[j] if recipe.counts_repeats else term
        store(scores, c, where_above(inverse, 0, score, 0))
