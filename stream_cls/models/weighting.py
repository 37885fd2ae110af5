"""Turns a document's counts into values: x = scale · term(count) · idf^power · √specificity, normalised."""

import numpy as np

from stream_cls.batch import Features, Floats, Int32s
from stream_cls.compiled import inlined
from stream_cls.models.arrays import Vector
from stream_cls.models.hyperparameters import COUNT, FREQUENCY, LOG_COUNT, Hyperparameters
from stream_cls.models.runs import COUNTS, Layout, TableArrays, numbers, of_classes, overhang, run_of
from stream_cls.models.simd import (
    LANES,
    QUAD,
    Lanes,
    Real,
    exp,
    gather,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    sqrt,
    store,
    total,
    totals_of,
    turned,
    where_above,
)

_LEAST_COUNT = np.float32(1e-6)


@inlined
def locate(features: Features, rows: Int32s, i: int, stride: int, vector: Vector) -> int:
    """Copy document i into the vector, and return its size."""
    first, last = features.offsets[i], features.offsets[i + 1]
    own_rows, counts, scales = rows[first:last], features.counts[first:last], features.scales[first:last]
    size = last - first
    for j in range(size):
        vector.cells[j], vector.held[j] = own_rows[j] * stride, own_rows[j] != 0
    for j in range(size):
        vector.counts[j], vector.scales[j] = counts[j], scales[j]
    for j in range(LANES):
        vector.cells[np.uint64(size + j)] = 0
    store(vector.held, size, spread(0))
    store(vector.counts, size, spread(1))
    store(vector.scales, size, spread(0))  # So that the lanes past the end have the value 0.
    return int(size)


@inlined
def _read_headers(params: Hyperparameters, cells: Floats, learned: float, vector: Vector, size: int) -> None:
    """Also strike out the features that are in too few documents or too many."""
    low, high = params.min_df, params.max_df * learned if params.max_df < 1 else np.inf
    for j in range(0, size, LANES):
        documents, totals, squares, born = gather(cells, vector.cells, j, 0)
        store(vector.documents, j, documents)
        store(vector.totals, j, totals)
        store(vector.squares, j, squares)
        store(vector.born, j, born)
        store(vector.inverse_totals, j, 1 / maximum(totals, _LEAST_COUNT))
        scales = where_above(low, documents, 0, where_above(documents, high, 0, load(vector.scales, j)))
        store(vector.scales, j, scales)


@inlined
def _add_lift(cells: Floats, at: int, inverse_shares: Lanes, so_far: Lanes) -> Lanes:
    return multiply_add(load(cells, at) * inverse_shares, load(cells, at), so_far)


@inlined
def _find_lifts_in_rows(
    params: Hyperparameters, layout: Layout, cells: Floats, inverse_shares: Floats, vector: Vector, size: int
) -> None:
    """The case of `_find_lifts` with few classes, for four features at a time."""
    # Before the counts may lie the float64 clocks. Read as float32 they may be NaN, and 0 · NaN is not 0.
    back = 0 if params.lazy_penalty else overhang(layout, layout.header)
    first_shares, starts = turned(load(inverse_shares, 0), -back), vector.cells
    for j in range(0, size, QUAD):
        w = x = y = z = spread(0)
        c, shares = 0, first_shares
        rows = starts[j], starts[j + 1], starts[j + 2], starts[j + 3]
        while True:  # Only the first lanes are turned.
            at = layout.header + c - back
            w, x = _add_lift(cells, rows[0] + at, shares, w), _add_lift(cells, rows[1] + at, shares, x)
            y, z = _add_lift(cells, rows[2] + at, shares, y), _add_lift(cells, rows[3] + at, shares, z)
            c += LANES
            if c >= len(inverse_shares):
                break
            shares = load(inverse_shares, c)
        inverse = load(vector.inverse_totals, j)
        store(vector.lifts, j, totals_of(w, x, y, z) * (inverse * inverse))


@inlined
def _find_lifts(
    params: Hyperparameters, table: TableArrays, inverse_shares: Floats, vector: Vector, size: int
) -> None:
    """lift = Σ_c P(c | feature)² / P(c): 1 for a feature that is spread like the classes, and else more."""
    if table.layout.pooled:
        for j in range(size):
            run, lift = run_of(table, vector.cells[j]), spread(0)
            for k in range(0, run.counted, LANES):
                counts = numbers(table, run, COUNTS, k)
                lift = multiply_add(counts * of_classes(table, run, k, inverse_shares), counts, lift)
            vector.lifts[j] = total(lift) * (vector.inverse_totals[j] * vector.inverse_totals[j])
    else:
        _find_lifts_in_rows(params, table.layout, table.cells, inverse_shares, vector, size)
    for j in range(size * params.multi_label):  # There, a count may be in several classes or in none.
        run, counted = run_of(table, vector.cells[j]), spread(0)
        for k in range(0, run.counted, LANES):
            counted += where_above(
                of_classes(table, run, k, inverse_shares), 0, numbers(table, run, COUNTS, k), 0
            )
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
    params: Hyperparameters,
    table: TableArrays,
    learned: float,
    inverse_shares: Floats,
    vector: Vector,
    size: int,
) -> float:
    """Fill in the values. Return the share of Σ x² that is known.

    In that share a feature counts by how few documents have it: knowing a full stop is no knowledge.
    """
    _read_headers(params, table.cells, learned, vector, size)
    length = np.float32(0)
    for j in range(size if params.term == FREQUENCY else 0):
        length += vector.counts[j]
    if params.specificity:
        _find_lifts(params, table, inverse_shares, vector, size)

    squares, known_squares = spread(0), spread(0)
    for j in range(0, size, LANES):
        frequencies = load(vector.documents, j)
        idf = 1 + log(maximum((learned + 1) / (frequencies + 1), 1))
        square = idf if params.idf_power == 0.5 else exp(log(idf) * (2 * params.idf_power))
        if params.specificity:
            square = square * _specificity(load(vector.lifts, j), load(vector.totals, j))
        values = load(vector.scales, j) * _term(params.term, load(vector.counts, j), length) * sqrt(square)
        store(vector.values, j, values)
        squares += values * values
        known_squares += where_above(frequencies, 0, values * values * (1 - frequencies / (learned + 2)), 0)
    norm = total(squares)
    scale = np.float32(1) / np.sqrt(norm) if params.normalise and norm > 0 else np.float32(1)
    for j in range(0, size, LANES):
        values = load(vector.values, j) * scale
        store(vector.values, j, values)
        store(vector.known_values, j, where_above(load(vector.documents, j), 0, values, 0))
    return float(total(known_squares) / norm) if norm > 0 else 0.0
