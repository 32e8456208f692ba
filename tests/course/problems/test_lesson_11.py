"""Lesson 11's pencil problems, each answered by another route than its solution's."""

import functools
import math

import numpy as np
import pytest
from scipy import optimize, stats


def test_problem_1_a_clean_test_leaves_three_faults_in_n(solution):
    draws = 10**9
    expected = optimize.brentq(lambda mean: stats.binom.pmf(0, draws, mean / draws) - 0.05, 1, 9)
    assert expected == pytest.approx(math.log(20))
    assert f"{expected:.3f}" in solution
    assert f"about {round(expected / draws * 10**13, -3):,.0f}" in solution


def test_problem_2_the_penalty_must_exceed_the_range_of_the_noise(solution):
    noise = stats.gumbel_r.ppf((np.array([0, 2**23 - 1]) + 0.5) / 2**23)
    assert np.ptp(noise) == pytest.approx(24 * math.log(2) + math.log(24 * math.log(2)))
    for value in (*noise, np.ptp(noise)):
        assert f"= {value:.2f}" in solution


def test_problem_3_the_table_has_too_small_a_mean(solution):
    rows = 128
    mean = np.mean(-np.log(1 - np.arange(rows) / rows))
    assert mean == pytest.approx(math.log(rows) - math.lgamma(rows + 1) / rows)
    assert mean == pytest.approx(1 - math.log(2 * math.pi * rows) / (2 * rows), abs=1e-5)
    assert f"= {mean:.3f}" in solution


@functools.cache
def fewest_looks(tables):
    """Search all strategies for the least looks that tell these tables' counts in the worst case.

    A table is a whole number, whose set bits are its bad rows.
    """
    if len({table.bit_count() for table in tables}) == 1:
        return 0
    worst_cases = []
    for row in range(max(tables).bit_length()):
        bad = frozenset(table for table in tables if table >> row & 1)
        if bad and bad != tables:
            worst_cases.append(1 + max(fewest_looks(bad), fewest_looks(tables - bad)))
    return min(worst_cases)


def test_problem_4_no_strategy_beats_halving(solution):
    for bits in (1, 2, 3, 4):
        rows = 2**bits
        assert fewest_looks(frozenset(2**rows - 2**first for first in range(rows))) == bits
    for bits in (1, 2):
        assert fewest_looks(frozenset(range(2**2**bits))) == 2**bits
    assert r"$m \ge b$" in solution
    assert "all $2^b$ rows" in solution
