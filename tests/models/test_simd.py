import numba
import numpy as np
import pytest

from stream_cls.models.simd import LANES, exp, largest, load, log, store, total


@numba.njit
def logs_and_exps(x, y):
    logs, exps = np.empty_like(x), np.empty_like(y)
    for at in range(0, len(x), LANES):
        store(logs, at, log(load(x, at)))
        store(exps, at, exp(load(y, at)))
    return logs, exps, total(load(y, 0)), largest(load(y, 0))


def test_the_vector_functions_match_numpy():
    x = np.geomspace(1e-30, 1e30, 8000, dtype=np.float32)
    y = np.random.default_rng(0).uniform(-39, 40, 8000).astype(np.float32)
    y[-1] = -1e30
    logs, exps, first_total, first_largest = logs_and_exps(x, y)
    assert logs == pytest.approx(np.log(x.astype(float)), rel=1e-6, abs=1e-6)
    assert exps == pytest.approx(np.exp(y.astype(float)), rel=1e-5, abs=0)
    assert (first_total, first_largest) == pytest.approx((y[:8].sum(), y[:8].max()), rel=1e-5)
