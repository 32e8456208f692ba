"""BTRS is exact if its acceptance rule is the pmf's ratio and its hat lies above that."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from workbench.backends.numba.binomial import log_pmf_ratio as fast_ratio
from workbench.backends.numpy.binomial import log_pmf_ratio, propose

from support import assert_same_bits, compiled

FAST_RATIO = compiled(fast_ratio)

CASES = [(20, 0.5), (21, 0.49), (100, 0.1), (1459, 0.4), (10**8, 0.5), (10**12, 0.3)]
CASES += [(2**40, p) for p in (0.5, 0.123, 1e-6, 1e-11)]


@pytest.mark.parametrize(("n", "p"), CASES)
def test_the_rule_is_within_1e_8_of_the_exact_ratio(n, p):
    mode, deviation = np.floor((n + 1) * p), np.sqrt(n * p * (1 - p))
    k = np.unique(np.clip(np.round(mode + deviation * np.linspace(-20, 20, 201)), 0, n))
    ours = log_pmf_ratio(k, np.full_like(k, mode), np.full_like(k, n), np.full_like(k, p))

    def log_pmf(k):
        odds = mp.mpf(p) / (1 - mp.mpf(p))
        return k * mp.log(odds) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)

    with mp.workdps(50):
        exact = [float(log_pmf(int(each)) - log_pmf(int(mode))) for each in k]
    np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-8)
    assert_same_bits([FAST_RATIO(each, mode, float(n), p) for each in k], ours)


@pytest.mark.parametrize(("n", "p"), [(20, 0.5), (21, 0.49), (100, 0.1), (10**6, 1e-5), (500, 0.3)])
def test_the_accepted_area_of_each_count_is_its_probability(n, p):
    u = (np.arange(100_000) + 0.5) / 100_000
    n_all, p_all, height = np.full_like(u, n), np.full_like(u, p), np.zeros_like(u)
    for bit in range(1, 21):  # the largest accepted v for each u, by bisection
        k, accepted = propose(u, height + 2.0**-bit, n_all, p_all)
        height += accepted * 2.0**-bit
    area = np.bincount(np.clip(k, 0, n).astype(int), height) / height.sum()
    # An edge between counts is placed to within one step of u.
    np.testing.assert_allclose(area, stats.binom.pmf(np.arange(area.size), n, p), atol=2e-5)
