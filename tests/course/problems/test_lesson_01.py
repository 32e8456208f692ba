"""Lesson 01's pencil problems, on generators, the standard error and chi-square."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats


def test_problem_1_a_die_from_low_bits_alternates_between_two_faces(solution):
    states = [2 * np.random.default_rng(0).integers(2**30, size=1000) + 1]
    for _ in range(50):
        states.append(65539 * states[-1] % 2**31)
    faces = np.array(states) % 8

    assert np.array_equal(faces[2:], faces[:-2])
    pairs = sorted({tuple(np.unique(rolls).tolist()) for rolls in faces.T})
    wording = ", or ".join(f"between {low} and {high}" for low, high in pairs)
    assert f"for ever {wording}." in solution


def test_problem_2_the_bias_of_the_grid_takes_weeks_to_see(solution):
    size = 2**24
    gap = Fraction(1, 2) - Fraction(int(np.arange(size).sum()), size**2)
    assert gap == Fraction(1, 2**25)
    assert r"\frac12 - 2^{-25}" in solution

    draws = optimize.brentq(lambda n: 6 * stats.uniform.std() / math.sqrt(n) / gap - 1, 1, 1e20)
    assert draws == pytest.approx(3 * 2**50)
    assert rf"3 \cdot 2^{{50}} \approx {draws / 1e15:.1f} \times 10^{{15}}" in solution
    assert f"{draws / 1e9 / (24 * 60 * 60):.0f} days" in solution


def test_problem_3_independent_words_repeat(solution):
    # The formula for the pairs is checked on every list of four words from five.
    lists = itertools.product(range(5), repeat=4)
    pairs = [sum(a == b for a, b in itertools.combinations(words, 2)) for words in lists]
    assert np.mean(pairs) == pytest.approx(math.comb(4, 2) / 5)

    draws, size = 400_000, 2**32
    expected_pairs = math.comb(draws, 2) / size
    all_differ = np.prod(1 - np.arange(draws) / size)
    assert all_differ == pytest.approx(math.exp(-expected_pairs), rel=1e-3)
    assert rf"\approx {expected_pairs:.1f}" in solution
    assert rf"\approx {all_differ * 1e9:.0f} \times 10^{{-9}}" in solution


@pytest.mark.parametrize("empty", [1, 2, 3])
def test_problem_4_empty_cells_put_a_floor_under_chi_square(solution, empty):
    points, cells = 12, 5
    tallies = [
        [*counts, *[0] * empty]
        for counts in itertools.product(range(points + 1), repeat=cells - empty)
        if sum(counts) == points
    ]
    share = empty / cells
    least = stats.chisquare(tallies, axis=1).statistic.min()
    assert least == pytest.approx(points * share / (1 - share))
    assert r"= \frac{n f}{1 - f}" in solution

    n = sp.symbols("n")
    due = n / 4096
    most_even_score = 256 * due + 3840 * (n / 3840 - due) ** 2 / due
    [enough] = sp.solve(most_even_score - (4095 + 6 * stats.chi2.std(4095)), n)
    assert f"{math.ceil(float(enough)):,} points" in solution
