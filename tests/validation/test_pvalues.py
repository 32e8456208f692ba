"""The battery's p-values are valid: P(p <= alpha) <= alpha. Small cases sum over every outcome."""

import itertools

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.battery.exact import independence_pvalue, multinomial_pvalue


def assert_valid(pvalues, chances):
    order = np.argsort(pvalues)
    assert np.sum(chances) == pytest.approx(1)
    assert (np.cumsum(np.take(chances, order)) <= np.take(pvalues, order) * (1 + 1e-9)).all()
    assert min(pvalues) < 1e-4


@pytest.mark.parametrize(
    ("n", "probs"), [(200, [0.97, 0.03]), (25, [0.2, 0.3, 0.5]), (25, [0.01, 0.9, 0.09])]
)
def test_multinomial_pvalues_are_valid_at_every_alpha(n, probs):
    heads = itertools.product(range(n + 1), repeat=len(probs) - 1)
    outcomes = np.array([(*head, n - sum(head)) for head in heads if sum(head) <= n])
    pvalues = [multinomial_pvalue(counts, np.array(probs)) for counts in outcomes]
    assert_valid(pvalues, stats.multinomial.pmf(outcomes, n, probs))


def test_independence_pvalues_are_valid_at_every_alpha():
    columns = np.array([4, 12, 20])
    tops = [top for top in itertools.product(*map(range, columns + 1)) if sum(top) == 15]
    pvalues = [independence_pvalue(np.array([top, columns - top])) for top in tops]
    assert_valid(pvalues, stats.multivariate_hypergeom.pmf(tops, columns, 15))


def test_with_large_counts_the_bound_is_near_the_textbook_value():
    counts = np.array([250_900, 249_000, 251_500, 248_600])
    assert 1 < multinomial_pvalue(counts, np.full(4, 0.25)) / stats.chisquare(counts).pvalue < 4
    table = counts.reshape(2, 2) + np.array([[2000, -2000], [-2000, 2000]])
    assert 1 < independence_pvalue(table) / stats.chi2_contingency(table).pvalue < 4


@pytest.mark.slow
@pytest.mark.parametrize("law", [stats.lognorm(1), stats.binom(9, 0.1)])
def test_whole_reports_keep_their_budget(law):
    g, runs, alpha = np.random.default_rng(0), 300, 0.2
    alarms = sum(not wb.check(law.rvs(200, random_state=g), law, alpha=alpha) for _ in range(runs))
    assert 0 < alarms <= stats.binom.isf(1e-4, runs, alpha)
