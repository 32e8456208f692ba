"""Lesson 06's pencil problems, each worked by another route than its solution's."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats


def test_problem_1_a_fair_coin_from_bent_ones(solution):
    def miss(n):
        tosses = np.array(list(itertools.product((0, 1), repeat=n)))
        chances = np.where(tosses, 0.4, 0.6).prod(axis=1)
        return chances[tosses.sum(axis=1) % 2 == 0].sum() - 0.5

    for n in range(1, 10):
        assert miss(n) == pytest.approx(0.2**n / 2)
    fewest = next(n for n in itertools.count(1) if miss(n) < 1e-6)
    assert rf"{miss(fewest - 1) * 1e6:.1f} \times 10^{{-6}}$ after {fewest - 1}" in solution
    assert rf"{miss(fewest) * 1e7:.1f} \times 10^{{-7}}$ after {fewest}" in solution
    assert f"So {fewest} tosses will do" in solution


def test_problem_2_the_price_of_a_box(solution):
    def tries(n):
        law = stats.binom.pmf(np.arange(n + 1), n, 0.5)
        return stats.geom.mean(np.mean(law / law.max()))

    assert tries(20) == pytest.approx(21 * math.comb(20, 10) / 2**20)
    assert tries(10**6) == pytest.approx(math.sqrt(2 * 10**6 / math.pi), rel=1e-5)
    assert r"\sqrt{2n / \pi}" in solution
    assert f"{tries(10**6):.0f} tries" in solution


def test_problem_3_a_coin_that_wobbles(solution):
    coin = stats.beta(2, 5)
    mean, variance = stats.betabinom.stats(9, 2, 5)
    assert mean == pytest.approx(9 * coin.mean())
    assert variance == pytest.approx(9 * coin.mean() * (1 - coin.mean()) + 9 * 8 * coin.var())

    n = 2501
    heads = np.arange(n + 1)
    law = (stats.binom.pmf(heads, n, 0.49) + stats.binom.pmf(heads, n, 0.51)) / 2
    assert law @ (heads - n / 2) ** 2 == pytest.approx(2 * n / 4)
    assert f"n = {n:,}".replace(",", "{,}") in solution


def test_problem_4_set_the_counts_free(solution):
    mean, probs = 3.5, np.array([0.5, 0.3, 0.2])
    for tally in itertools.product(range(4), repeat=3):
        rolls = sum(tally)
        joint = stats.poisson.pmf(rolls, mean) * stats.multinomial.pmf(tally, rolls, probs)
        assert joint == pytest.approx(stats.poisson.pmf(tally, mean * probs).prod())
    assert r"Poisson with mean $\lambda p_k$" in solution
