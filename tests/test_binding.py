import gc
import weakref
from typing import NamedTuple

import numba
import numpy as np
import pytest

from stream_cls.compiled import bound


class Rules(NamedTuple):
    negate: bool
    factor: float
    grid: np.ndarray


@numba.njit
def scaled(rules, nothing, result, row):
    if row >= len(rules.grid):
        raise IndexError("no such row")
    result[0] = rules.grid[row].sum() * (-rules.factor if rules.negate else rules.factor)
    return row + 1, nothing is None


def test_a_bound_kernel_sees_its_arrays_as_they_are_by_then():
    grid, result = np.ones((2, 3), np.float32), np.zeros(1)
    call = bound(scaled, (Rules(True, 0.5, grid), None, result), (0,))
    grid[1] = 4
    assert (call((1,)), result[0]) == ((2, True), -6)
    with pytest.raises(IndexError, match="no such row"):
        call((2,))


def test_the_arrays_live_as_long_as_the_call_and_no_longer():
    grid = np.ones((2, 3), np.float32)
    call, alive = bound(scaled, (Rules(False, 1.0, grid), None, np.zeros(1), 0)), weakref.ref(grid)
    del grid
    gc.collect()
    assert alive() is not None
    assert call(()) == (1, True)
    del call
    gc.collect()
    assert alive() is None
