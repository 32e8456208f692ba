import math

import numpy as np
import sympy as sp
from scipy import stats


def test_problem_1_the_logistic_reaches_in_proportion_to_its_bits(solution):
    def largest(bits):
        return stats.logistic.isf(2.0 ** -(bits + 1))

    u = np.linspace(0.01, 0.99, 9)
    assert np.allclose(stats.logistic.ppf(u), np.log(u / (1 - u)))
    assert r"\ln \frac{u}{1 - u}" in solution
    assert f"that is {largest(24):.2f}" in solution
    bits = min(range(24, 100), key=lambda bits: abs(largest(bits) - 2 * largest(24)))
    assert f"or {bits} bits" in solution


def test_problem_2_twelve_uniforms_have_too_small_a_fourth_moment(solution):
    t = sp.symbols("t")
    # The moment generating function of a sum is the product of its terms'.
    one = sp.series(sp.sinh(t / 2) / (t / 2), t, 0, 5).removeO()
    twelve = sp.expand(one**12)
    mean, variance, fourth = (twelve.coeff(t, k) * math.factorial(k) for k in (1, 2, 4))
    assert (mean, variance) == (0, 1)
    assert f"= {float(fourth)} ." in solution

    spread = stats.norm.moment(8) - stats.norm.moment(4) ** 2
    draws = 36 * spread / float(3 - fourth) ** 2
    assert f"{draws:,.0f}".replace(",", "{,}") in solution


def test_problem_3_the_bound_on_the_tail_holds_and_is_close(solution):
    z = np.geomspace(0.01, 30, 200)
    assert (stats.norm.sf(z) <= stats.norm.pdf(z) / z).all()

    n = 2_000_000
    bounds = {limit: 2 * n * stats.norm.pdf(limit) / limit for limit in (6, 8)}
    for limit, bound in bounds.items():
        exact = stats.binom.sf(0, n, 2 * stats.norm.sf(limit))
        assert 0.95 * bound < exact <= bound
    assert f"that is {bounds[6]:.4f}" in solution
    assert rf"{bounds[8] * 1e9:.1f} \times 10^{{-9}}" in solution


def test_problem_4_a_group_waits_for_its_unluckiest_thread(solution):
    # From `left` unfinished threads, a round leaves a binomial number of them unfinished.
    rounds = [0.0]
    for left in range(1, 33):
        chances = stats.binom.pmf(np.arange(left + 1), left, 0.2)
        rounds.append((1 + chances[:-1] @ rounds) / (1 - chances[-1]))

    assert np.isclose(rounds[32], sum(1 - (1 - 0.2**k) ** 32 for k in range(40)))
    assert f"{rounds[1]:.2f}$ tries" in solution
    assert f"{rounds[32]:.1f} rounds" in solution
    assert f"{rounds[32] / rounds[1]:.1f} times as long" in solution
