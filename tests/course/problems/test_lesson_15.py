"""The answers to lesson 15's pencil problems, found by SymPy, numerical search and quadrature."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, optimize, stats


def test_problem_1_a_mirrored_pair_can_help_or_harm(solution):
    u, v = sp.symbols("u v")

    def mean(term):
        return sp.integrate(sp.expand(term), (u, 0, 1), (v, 0, 1))

    def variances(f):
        pairs = [(f + f.subs(u, other)) / 2 for other in (v, 1 - u)]
        assert [mean(pair) for pair in pairs] == [mean(f), mean(f)]
        return [mean((pair - mean(f)) ** 2) for pair in pairs]

    plain, mirrored = variances(u**2)
    assert f"half of that, ${plain}$" in solution
    assert f"= {mirrored}$" in solution
    assert f"worth {plain / mirrored} plain pairs" in solution
    plain, mirrored = variances((u - sp.Rational(1, 2)) ** 2)
    assert f"is {mirrored / plain} times the plain" in solution


def test_problem_2_a_shrunken_estimate_beats_both_rivals(solution):
    def least_error(truth, variance):
        # Only the mean and the variance matter, so two equally likely values will do.
        estimates = truth + np.sqrt(variance) * np.array([-1, 1])
        return optimize.minimize_scalar(lambda c: np.mean((c * estimates - truth) ** 2))

    for truth, variance in [(1, 3), (2.5, 0.1), (0.3, 7)]:
        best = least_error(truth, variance)
        assert best.x == pytest.approx(truth**2 / (truth**2 + variance), rel=1e-5)
        assert best.fun == pytest.approx(truth**2 * variance / (truth**2 + variance))
        assert best.fun < min(truth**2, variance)
    assert r"\frac{t^2 v}{t^2 + v}" in solution
    example = least_error(1, 3)
    assert f"$c = {example.x:.2f}$ and an error of {example.fun:.2f}" in solution


def test_problem_3_a_narrow_proposal_has_infinite_variance(solution):
    def moment(power, rate, end=200):
        def integrand(x):
            proposal = stats.expon.logpdf(x, scale=1 / rate)
            return np.exp(power * (-x - proposal) + proposal)

        return integrate.fixed_quad(integrand, 0, end, n=200)[0]

    for rate in (0.5, 1.5):
        assert moment(1, rate) == pytest.approx(1)
        assert moment(2, rate) - 1 == pytest.approx((1 - rate) ** 2 / (rate * (2 - rate)))
    assert r"\frac{(1 - \lambda)^2}{\lambda\,(2 - \lambda)}" in solution
    assert f"{moment(2, 0.5) - 1:.3f}" in solution
    # At the rate 2, the mean square grows in proportion to the range that it is taken over.
    assert moment(2, 2, end=2000) == pytest.approx(10 * moment(2, 2, end=200))
    assert "the variance is infinite" in solution


def test_problem_4_a_ripple_swamps_the_slopes_but_not_the_values(solution):
    z = np.linspace(-10, 10, 20_001)
    chances = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    x = sp.Symbol("x")

    def variances(k):
        f = x + sp.sin(k * x)
        terms = [sp.lambdify(x, term)(z) for term in (f.diff(x), x * f)]
        assert chances @ terms[0] == pytest.approx(chances @ terms[1])
        return [chances @ (term - chances @ term) ** 2 for term in terms]

    for k in (0.3, 0.7, 1, 3, 10, 40):
        by_slopes, by_values = variances(k)
        assert by_slopes == pytest.approx(k**2 / 2 * (1 - np.exp(-(k**2))) ** 2)
        assert by_values <= 8
    assert r"\frac{k^2}{2}\,\big(1 - e^{-k^2}\big)^2" in solution
    assert f"this is {variances(10)[0]:.1f}" in solution
