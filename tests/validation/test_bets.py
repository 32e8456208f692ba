"""The searches' p-values are valid: bets are fair, shares sum to 1, and sound data passes."""

import math
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.battery import betting


@pytest.fixture
def g():
    return np.random.default_rng(0)


def test_a_bet_is_a_fair_game_over_every_order(g):
    """The chance that the wealth ever reaches w is at most 1 / w, by counting all the orders."""
    values = (0, 0, 0, 1, 1, 2, 2)
    log_weights = 2 * g.normal(size=(3, 3))
    peaks = []
    for order in map(np.array, set(permutations(values))):
        urn = np.bincount(order[1:], minlength=3)
        peaks.append(math.exp(betting._peak_wealth(order[:-1], order[1:], urn, log_weights)))
    assert max(peaks) > 3
    assert all(np.mean(np.array(peaks) >= peak) <= 1 / peak + 1e-12 for peak in peaks)


@pytest.mark.parametrize("n", [1, 7, 64, 1000])
def test_the_shares_of_a_search_sum_to_at_most_one(n):
    assert sum(betting.share_of_start(start, n) for start in range(n)) <= 1
    assert sum(betting.share_of_length(length, n) for length in range(1, n + 1)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "law", [stats.norm(), stats.bernoulli(0.01), stats.poisson(2), stats.zipf(1.5)]
)
def test_the_searches_raise_false_alarms_within_alpha(g, law):
    """Each test's p-value must be valid by itself, whatever the test's share of alpha."""
    runs = 60
    pvalues = {}
    for _ in range(runs):
        for row in wb.check(law.rvs((80, 50), random_state=g), law).findings:
            pvalues.setdefault(row.name, []).append(row.pvalue)
    for name, of_one_test in pvalues.items():
        alarms = np.sum(np.array(of_one_test) <= 0.05)
        assert stats.binom.sf(alarms - 1, runs, 0.05) > 1e-5, name


@pytest.mark.parametrize(
    ("law", "shape"),
    [
        (stats.bernoulli(0.01), (5000, 30)),
        (stats.poisson(3), (3000, 2)),
        (stats.zipf(2), (9, 99, 5)),
    ],
)
def test_rows_that_repeat_by_chance_pass(g, law, shape):
    assert wb.check(law.rvs(shape, random_state=g), law)["repeated-rows"].pvalue > 1e-4


def test_rows_of_rounded_measurements_may_repeat(g):
    for _ in range(20):
        report = wb.check(g.normal(size=(40, 2)).round(1), stats.norm())
        assert report["repeated-rows"].status != "fail"
