"""The polynomials against mpmath. docs/stream.md states these bounds."""

import mpmath as mp
import numpy as np
import pytest

from workbench.backends.numba import elementary as fast
from workbench.backends.numpy import elementary as plain

from support import assert_same_bits, compiled

POINTS = 4000


def worst_ulps(computed, function, x):
    with mp.workdps(40):
        exact = [function(mp.mpf(float(each))) for each in x]
        errors = [float(abs(float(y) - e)) for y, e in zip(computed, exact, strict=True)]
    return max(errors / np.spacing(np.abs(np.array(exact, computed.dtype))).astype(float))


def spread(dtype, *intervals):
    rng = np.random.default_rng(0)
    return np.concatenate([rng.uniform(*ends, POINTS) for ends in intervals]).astype(dtype)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def test_log(dtype):
    x = np.exp(spread(dtype, (-80, 80), (-1, 1), (-1e-4, 1e-4)))
    assert worst_ulps(plain.log(x), mp.log, x) <= 2
    assert plain.log(np.ones(1, dtype)) == 0
    assert_same_bits(np.array([*map(compiled(fast.log), x)], dtype), plain.log(x))


def test_log1p():
    x = spread(float, (-0.99, 9), (-1e-8, 1e-8), (-1e-15, 1e-15), (-1e-300, 1e-300))
    assert worst_ulps(plain.log1p(x), mp.log1p, x) <= 2
    assert_same_bits([*map(compiled(fast.log1p), x)], plain.log1p(x))


def test_exp(dtype):
    x = spread(dtype, (-80, 0), (-1, 0))
    assert worst_ulps(plain.exp(x), mp.exp, x) <= 1.5
    assert plain.exp(np.zeros(1, dtype)) == 1
    assert_same_bits(np.array([*map(compiled(fast.exp), x)], dtype), plain.exp(x))


@pytest.mark.parametrize("quarters", range(4))
def test_cos_and_sin(dtype, quarters):
    t = spread(dtype, (-0.5, 0.5))
    cos, sin = plain.cos_sin(np.full(t.size, quarters), t)
    assert worst_ulps(cos, lambda t: mp.cospi((quarters + t) / 2), t) <= 2
    assert worst_ulps(sin, lambda t: mp.sinpi((quarters + t) / 2), t) <= 2
