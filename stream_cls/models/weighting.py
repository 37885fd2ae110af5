"""Turns a document's counts into values: x = scale · term(count) · idf^power · √specificity, normalised."""

import numpy as np

from stream_cls.batch import Features, Floats, Int32s
from stream_cls.compiled import inlined
from stream_cls.models.arrays import Vector
from stream_cls.models.lanes import (
    LANES,
    Lanes,
    Real,
    exp,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    sqrt,
    store,
    total,
    where_above,
)
from stream_cls.models.recipe import COUNT, FREQUENCY, LOG_COUNT, Recipe
from stream_cls.models.table import DOCUMENTS, TOTAL, Layout

_LEAST_COUNT = np.float32(1e-6)


@inlined
def locate(features: Features, rows: Int32s, i: int, stride: int, vector: Vector) -> int:
    """Copy document i into the vector, and return its size."""
    first, last = features.offsets[i], features.offsets[i + 1]
    own_rows, counts, scales = rows[first:last], features.counts[first:last], features.scales[first:last]
    for j in range(last - first):
        vector.cells[j], vector.counts[j], vector.scales[j] = own_rows[j] * stride, counts[j], scales[j]
    store(vector.counts, last - first, spread(1))
    store(vector.scales, last - first, spread(0))  # So that the lanes past the end have the value 0.
    return int(last - first)


@inlined
def _find_lifts(
    cells: Floats, counts_at: int, inverse_shares: Floats, multi_label: bool, vector: Vector, known: int
) -> None:
    """lift = Σ_c P(c | feature)² / P(c): 1 for a feature that is spread like the classes, and else more."""
    first_shares = load(inverse_shares, 0)
    for j in vector.known[:known]:
        at = vector.cells[j] + counts_at
        squares, c = load(cells, at) * first_shares * load(cells, at), LANES
        while c < len(inverse_shares):
            counts = load(cells, at + c)
            squares, c = multiply_add(counts * load(inverse_shares, c), counts, squares), c + LANES
        vector.lifts[j] = total(squares * (vector.inverse_totals[j] * vector.inverse_totals[j]))
    for j in vector.known[: known * multi_label]:  # There, a count may be in several classes or in none.
        at, counted = vector.cells[j] + counts_at, spread(0)
        for c in range(0, len(inverse_shares), LANES):
            counted += where_above(load(inverse_shares, c), 0, load(cells, at + c), 0)
        vector.lifts[j] *= (vector.totals[j] / max(total(counted), _LEAST_COUNT)) ** 2


@inlined
def _term(kind: int, counts: Lanes, length: Real) -> Lanes:
    if kind == LOG_COUNT:
        return where_above(counts, 1, 1 + log(counts), counts)
    if kind == COUNT:
        return counts
    return counts / length if kind == FREQUENCY else spread(1)


@inlined
def _specificity(lifts: Lanes, totals: Lanes) -> Lanes:
    """0.2 + ln lift, trusted more with every sighting; 0.5 before the first."""
    return where_above(totals, 0, 0.2 + log(maximum(lifts, 1)) * totals / (totals + 4), 0.5)


@inlined
def weigh(
    recipe: Recipe,
    layout: Layout,
    cells: Floats,
    learned: float,
    inverse_shares: Floats,
    vector: Vector,
    size: int,
) -> tuple[int, float]:
    """Fill in the values and list the known features. Return their number, and their share of Σ x².

    In that share a feature counts by how few documents have it: knowing a full stop is no knowledge.
    """
    known, length = 0, np.float32(0)
    low, high = (
        np.float32(recipe.min_df),
        np.float32(recipe.max_df * learned if recipe.max_df < 1 else np.inf),
    )
    for j in range(size):
        row = vector.cells[j]
        vector.documents[j], vector.totals[j] = (
            cells[np.uint64(row + DOCUMENTS)],
            cells[np.uint64(row + TOTAL)],
        )
    for j in range(0, size, LANES):
        frequencies = load(vector.documents, j)
        scales = where_above(low, frequencies, 0, where_above(frequencies, high, 0, load(vector.scales, j)))
        store(vector.scales, j, scales)
        store(vector.inverse_totals, j, 1 / maximum(load(vector.totals, j), _LEAST_COUNT))
    for j in range(size):
        vector.known[np.uint64(known)] = j
        known += (vector.documents[j] > 0) & (vector.scales[j] > 0)
    for j in range(size if recipe.term == FREQUENCY else 0):
        length += vector.counts[j]
    if recipe.specificity:
        _find_lifts(cells, layout.counts, inverse_shares, recipe.multi_label, vector, known)

    squares, known_squares = spread(0), spread(0)
    for j in range(0, size, LANES):
        frequencies = load(vector.documents, j)
        idf = 1 + log(maximum((learned + 1) / (frequencies + 1), 1))
        square = idf if recipe.idf_power == 0.5 else exp(log(idf) * (2 * recipe.idf_power))
        if recipe.specificity:
            square = square * _specificity(load(vector.lifts, j), load(vector.totals, j))
        values = load(vector.scales, j) * _term(recipe.term, load(vector.counts, j), length) * sqrt(square)
        store(vector.values, j, values)
        squares += values * values
        known_squares += where_above(frequencies, 0, values * values * (1 - frequencies / (learned + 2)), 0)
    norm = total(squares)
    if norm == 0:
        return known, 0.0
    if recipe.normalise:
        scale = np.float32(1) / np.sqrt(norm)
        for j in range(0, size, LANES):
            store(vector.values, j, load(vector.values, j) * scale)
    return known, float(total(known_squares) / norm)
