import numpy as np
from scipy import stats


def test_problem_1_most_of_the_accused_are_innocent(solution):
    # Count the samplers in a crowd so large that every group is a whole number.
    faulty, sound = 10**6, 99 * 10**6
    for caught, wronged in [(faulty // 2, sound // 20), (faulty // 10, sound // 10**6)]:
        assert f"{caught / (caught + wronged):.3f}" in solution


def test_problem_2_copies_are_caught_no_more_often_with_more_draws(solution):
    rng = np.random.default_rng(0)
    tests = 40_000
    for n in (6000, 600_000):
        counts = 2 * rng.multinomial(n // 2, [1 / 3] * 3, tests)
        caught = np.mean(stats.chisquare(counts, axis=1).pvalue <= 0.01)
        assert abs(caught - 0.01 ** (1 / 2)) < 7 * np.sqrt(0.1 * 0.9 / tests)

    assert r"\alpha^{1/c}" in solution
    loose, strict = (stats.chi2.sf(stats.chi2.isf(alpha, 2), 2, scale=2) for alpha in (0.01, 1e-6))
    assert rf"{loose:.1f} at $\alpha = 0.01$, and {strict:.3f} at" in solution


def test_problem_3_overlapping_sums_double_the_variance_of_the_mean(solution):
    for n in (1, 2, 50):
        mixing = (np.eye(n, n + 1) + np.eye(n, n + 1, k=1)) / np.sqrt(2)
        covariance = mixing @ mixing.T
        assert np.allclose(covariance.diagonal(), 1)
        assert np.isclose(covariance.mean(), (2 * n - 1) / n**2)

    assert r"\frac{2n - 1}{n^2}" in solution
    covered = 1 - 2 * stats.norm.sf(1.96, scale=np.sqrt(2))
    assert f"with chance {covered:.3f}" in solution


def test_problem_4_a_sweep_can_be_too_narrow_or_too_shallow(solution):
    def chance_of_catching(inputs):
        in_window = np.arange(inputs + 1)
        noticed = stats.norm.sf(6, loc=0.2 * np.sqrt(1e6 / inputs))
        return stats.binom.pmf(in_window, inputs, 0.02) @ (1 - (1 - noticed) ** in_window)

    deep, balanced, wide = map(chance_of_catching, (1, 200, 10_000))
    assert f"{deep:.0%}, {balanced:.0%} or {wide:.1%} of the time" in solution
