"""Lesson 02's pencil problems, on masks and dropout."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from scipy import stats


def test_problem_1_two_masks_from_one_draw_never_both_drop(solution):
    u = (np.arange(1000) + 0.5) / 1000
    for rate in (0.1, 0.5, 0.3):
        first, second = u >= rate, 1 - u >= rate
        assert (first.mean(), second.mean()) == pytest.approx((1 - rate, 1 - rate))
        assert np.all(first | second)
        assert np.mean(first & second) == pytest.approx(1 - 2 * rate)
    assert "= 1 - 2r" in solution
    assert f"0 and {np.mean(first & second):.2f}." in solution

    # Independent masks pair every draw of the first with every draw of the second.
    assert f"= {np.outer(~first, ~second).mean():.2f}$" in solution
    assert f"= {np.outer(first, second).mean():.2f}$" in solution


def test_problem_2_a_narrow_layer_goes_dark(solution):
    def chance_of_a_dark_mask(units):
        return stats.binom.sf(0, 10**6, stats.binom.pmf(0, units, 0.5))

    fewest = next(units for units in itertools.count(1) if chance_of_a_dark_mask(units) < 0.01)
    assert f"= {chance_of_a_dark_mask(20):.2f}$" in solution
    assert f"{fewest} units will do" in solution


def test_problem_3_a_random_factor_only_adds_variance(solution):
    # Survivors get one of two factors, with any chances, scaled so that the mean is 1.
    r, a, b, share = sp.symbols("r a b share")
    scale = 1 / ((1 - r) * (share * a + (1 - share) * b))
    outcomes = [(0, r), (scale * a, (1 - r) * share), (scale * b, (1 - r) * (1 - share))]
    variance = sum((value - 1) ** 2 * chance for value, chance in outcomes)
    among_survivors = share * (1 - share) * (scale * (a - b)) ** 2

    assert sp.cancel(variance - r / (1 - r) - (1 - r) * among_survivors) == 0
    assert r"\frac{r}{1 - r} + (1 - r)\operatorname{Var}[S]" in solution
    assert f"= {np.var([0, 0, 1, 3]):.1f}$" in solution


@pytest.mark.parametrize("rate", [Fraction(3, 10), Fraction(1, 2), Fraction(1, 100)])
def test_problem_4_two_bits_make_any_coin(solution, rate):
    # Every string of 14 tosses is tried. One of them matches the rate throughout, and is left out.
    length = 14
    digits = [int(rate * 2**place) % 2 for place in range(1, length + 1)]
    differs = np.array(list(itertools.product((0, 1), repeat=length))) != digits
    stops = differs[differs.any(axis=1)].argmax(axis=1)

    assert np.mean(np.take(digits, stops)) == pytest.approx(float(rate), abs=2 * 2**-length)
    assert r"b_k\,2^{-k} = r" in solution
    assert np.mean(stops + 1) == pytest.approx(2, abs=0.001)
    assert rf"\dots = {np.mean(stops + 1):.0f} ." in solution
