"""Lesson 13's pencil problems, each answered by another route than its solution's."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats


def test_problem_1_a_seed_reaches_few_orders(solution):
    largest = max(n for n in range(1, 53) if math.factorial(n) <= 2**32)
    assert f"has {largest} cards" in solution
    assert f"{math.log(math.factorial(52)):.1f}" in solution
    assert f"needs {math.factorial(52).bit_length()} bits" in solution


def test_problem_2_rejection_draws_under_two_words(solution):
    costs = {}
    for n in range(1, 257):
        accepted = n * np.bincount(np.arange(256) % n).min()
        costs[n] = stats.geom.mean(accepted / 256) if accepted < 256 else 1
        assert costs[n] == pytest.approx(1 + 256 % n / (256 // n * n))
    worst = max(costs, key=costs.get)
    assert costs[worst] < 2
    assert f"the worst is $n = {worst}$" in solution
    assert f"{costs[worst]:.3f}" in solution


def is_fair(n):
    orders = Counter()
    for run in itertools.product(range(n), repeat=n):
        deck = list(range(n))
        for i, j in enumerate(run):
            deck[i], deck[j] = deck[j], deck[i]
        orders[tuple(deck)] += 1
    return set(orders.values()) == {n**n / math.factorial(n)}


def test_problem_3_swapping_with_any_position_is_fair_only_for_two(solution):
    assert [n for n in range(2, 7) if is_fair(n)] == [2]
    assert all(n**n % math.factorial(n) for n in range(3, 200))
    assert "$n!$ would divide $n^n$" in solution
    assert "that shuffle is fair" in solution


def test_problem_4_a_cut_places_each_card_fairly_but_keeps_its_ascents(solution):
    decks = np.array([np.roll(np.arange(52), -k) for k in range(52)])
    assert (np.sort(decks, axis=0) == np.arange(52)[:, None]).all()
    fewest = (np.diff(decks) > 0).sum(axis=1).min()
    assert f"at least {fewest} ascents" in solution
    assert f"= {(fewest - 51 / 2) / math.sqrt(53 / 12):.1f}$" in solution
