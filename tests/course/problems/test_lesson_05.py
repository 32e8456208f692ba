"""The answers to lesson 05's pencil problems, found by real sums, simulation and search."""

import numpy as np
import pytest
from scipy import optimize, special


def test_problem_1_the_favourite_usually_loses_to_the_crowd(solution):
    logits = np.append(10.0, np.zeros(50_000))

    def chance(temperature):
        return special.softmax(logits / temperature)[0]

    temperature = optimize.brentq(lambda t: chance(t) - 0.99, 0.1, 1)
    assert f"about {chance(1):.2f}" in solution
    assert f"$T = {temperature:.2f}$" in solution


def test_problem_2_a_running_sum_of_ones_stops(solution):
    sums = np.cumsum(np.ones(10_000, np.float16))
    possible = np.count_nonzero(np.diff(sums, prepend=0))
    assert f"only {possible:,} classes" in solution
    assert f"the other {sums.size - possible:,}" in solution

    # Sums of whole numbers below 2**23 are exact, so the float32 sum can skip to there.
    ones = np.ones(10_000_000, np.float32)
    ones[0] = 2**23
    assert f"{int(np.cumsum(ones)[-1]):,}" in solution


def test_problem_3_the_winning_time_is_independent_of_the_winner(solution):
    weights = np.array([1.0, 2.0, 7.0])
    times = np.random.default_rng(0).exponential(1 / weights, (400_000, 3))
    winners = times.argmin(axis=1)
    winning_times = times.min(axis=1)

    for runner, weight in enumerate(weights):
        for wait in (0, 0.05, 0.2):
            share = np.mean((winners == runner) & (winning_times > wait))
            due = weight / weights.sum() * np.exp(-weights.sum() * wait)
            assert share == pytest.approx(due, abs=6 * np.sqrt(due / winners.size))
    assert r"\frac{w_k}{W}\,e^{-Ws}" in solution
    # The standard error is 0.0005, so ten of them would be needed to change the second decimal.
    assert f"that is {winning_times[winners == 0].mean():.2f}" in solution


def variance_of_estimate(baseline, p, rewards, step=1e-5):
    """Enumerate both arms, with each one's score found by nudging the logit."""
    above, below = (special.log_softmax([special.logit(p) + h, 0]) for h in (step, -step))
    estimates = (np.array(rewards) - baseline) * (above - below) / (2 * step)
    chances = np.array([p, 1 - p])
    return chances @ (estimates - chances @ estimates) ** 2


def test_problem_4_the_best_baseline_leans_towards_the_rare_arm(solution):
    for p, (reward_a, reward_b), baseline in [(0.3, (2, 5), 1), (0.8, (-1, 4), 6)]:
        best = (1 - p) * reward_a + p * reward_b
        variance = variance_of_estimate(baseline, p, (reward_a, reward_b))
        assert variance == pytest.approx(p * (1 - p) * (best - baseline) ** 2)
    assert r"p\,(1 - p)\,\big[(1 - p)\,r_A + p\,r_B - b\big]^2" in solution

    least = optimize.minimize_scalar(variance_of_estimate, args=(0.9, (1, 0)))
    assert f"best baseline is {least.x:.1f}" in solution
    assert f"variance of {variance_of_estimate(0.9, 0.9, (1, 0)):.4f}" in solution
    assert f"at all gives {variance_of_estimate(0, 0.9, (1, 0)):.4f}" in solution
