import itertools

import numpy as np
import pytest
from scipy import stats


def test_problem_1_two_cells_score_the_square_of_one_miss(solution):
    for n, p, heads in [(100, 0.5, 60), (37, 0.2, 3)]:
        score = stats.chisquare([heads, n - heads], [n * p, n * (1 - p)]).statistic
        assert np.isclose(score, (heads - n * p) ** 2 / stats.binom.var(n, p))
    assert r"\frac{(h - np)^2}{np\,(1 - p)}" in solution
    assert f"p-value {stats.chisquare([60, 40]).pvalue:.4f}" in solution


def test_problem_2_the_widest_gaps_have_a_simple_law(solution):
    samples = np.sort(np.random.default_rng(0).random((100_000, 3)))
    gaps = np.maximum(np.arange(1, 4) / 3 - samples, samples - np.arange(3) / 3).max(axis=1)
    due = 2 * (1 - 0.7) ** 3
    assert abs(np.mean(gaps >= 0.7) - due) < 6 * np.sqrt(due / len(gaps))

    exact = stats.kstwo.sf(0.9, 5)
    limit = stats.kstwobign.sf(np.sqrt(5) * 0.9)
    assert f"= {exact:.5f}$" in solution
    assert f"= {limit:.5f}$, which is {limit / exact:.0f} times too large" in solution


def test_problem_3_pooling_beats_retrying(solution):
    threshold = stats.norm.isf(0.05)
    push = threshold + stats.norm.ppf(0.8)
    false_alarm, by_retrying = (
        stats.binom.pmf(3, 3, stats.norm.sf(threshold, loc=shift)) for shift in (0, push)
    )
    # Pooling three runs adds their scores, and their variances.
    pooled_threshold = stats.norm.isf(false_alarm, scale=np.sqrt(3))
    by_pooling = stats.norm.sf(pooled_threshold, loc=3 * push, scale=np.sqrt(3))

    assert f"= {false_alarm:.6f}$" in solution
    assert f"threshold at {pooled_threshold / np.sqrt(3):.3f}" in solution
    assert f"{100 * by_pooling:.0f} times in 100, against {100 * by_retrying:.0f}" in solution


@pytest.mark.parametrize(("n", "k"), [(2, 5), (5, 3), (6, 4)])
def test_problem_4_the_exact_variance_of_chi_square(solution, n, k):
    draws = np.array(list(itertools.product(range(k), repeat=n)))
    counts = np.sum(draws[:, :, None] == np.arange(k), axis=1)
    scores = stats.chisquare(counts, axis=1).statistic
    pairs = sum(draws[:, i] == draws[:, j] for i, j in itertools.combinations(range(n), 2))

    assert np.allclose(scores, k - n + 2 * k / n * pairs)
    assert np.isclose(scores.var(), 2 * (k - 1) * (1 - 1 / n))
    assert r"2\,(k - 1) \left(1 - \frac{1}{n}\right)" in solution
