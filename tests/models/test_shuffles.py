import numba
import numpy as np
import pytest

from stream_cls.models.simd import LANES, QUAD, gather, load, scatter, store, store_quad, totals_of, turned


@numba.njit
def shuffled(cells, starts, steps):
    four = gather(cells, starts, 1, 2)
    columns, copy = np.empty((QUAD, LANES), np.float32), np.zeros_like(cells)
    for k in range(QUAD):
        store(columns[k], 0, four[k])
    scatter(copy, starts, 1, 2, four)
    totals, rolled = np.zeros(LANES, np.float32), np.empty(LANES, np.float32)
    store_quad(totals, 1, totals_of(four[0], four[1], four[2], four[3]))
    store(rolled, 0, turned(load(cells, 0), steps))
    return columns, copy, totals, rolled


@pytest.mark.parametrize("steps", [-7, -2, 0, 3])
def test_the_shuffles_match_numpy(steps):
    rng = np.random.default_rng(steps + 7)
    cells, starts = rng.random(200, np.float32), 6 * rng.permutation(30)[: LANES + 1]
    columns, copy, totals, rolled = shuffled(cells, starts, steps)
    places = starts[1:] + 2 + np.arange(QUAD)[:, None]
    assert np.array_equal(columns, cells[places])
    assert np.array_equal(copy, np.where(np.isin(np.arange(200), places), cells, 0))
    assert totals == pytest.approx([0, *cells[places].sum(axis=1), 0, 0, 0])
    assert np.array_equal(rolled, np.roll(cells[:LANES], -steps))
