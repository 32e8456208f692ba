"""Lesson 03's pencil problems, each answered by another route than its solution's."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats


def test_problem_1_masks_never_repeat_but_weights_are_shared(solution):
    def log_agreement(rate, size):
        kept = np.arange(size + 1)
        log_chance = kept * math.log(1 - rate) + (size - kept) * math.log(rate)
        return special.logsumexp(2 * log_chance, b=special.comb(size, kept)) / math.log(10)

    one_pair = log_agreement(0.2, 64) + log_agreement(0.5, 256)
    pairs = math.log10(math.comb(200 * 128, 2))
    assert one_pair == pytest.approx(math.log10(0.68**64 * 0.5**256))
    assert f"= {one_pair:.2f}$" in solution
    assert f"10^{{{pairs:.2f}}}" in solution
    assert f"10^{{{one_pair + pairs:.0f}}}" in solution
    assert f"{stats.binom(200 * 128, 0.8 * 0.5).mean():,.0f} passes" in solution


def fit_over_every_mask(inputs, rate):
    """The best weights and their error, by weighted least squares with a row for each mask."""
    masks = np.array(list(itertools.product((0, 1), repeat=inputs)))
    roots = np.sqrt(np.where(masks, 1 - rate, rate).prod(axis=1))
    weights, (error,), *_ = np.linalg.lstsq(roots[:, None] * masks / (1 - rate), roots)
    return weights, error


def test_problem_2_equal_weights_share_the_job(solution):
    for inputs, rate in itertools.product((1, 3, 8), (0.2, 0.5, 0.9)):
        odds = rate / (1 - rate)
        weights, error = fit_over_every_mask(inputs, rate)
        assert weights == pytest.approx(np.full(inputs, 1 / (inputs + odds)))
        assert error == pytest.approx(odds / (inputs + odds))
    assert r"each weight is $1 / (k + \lambda)$" in solution
    assert r"= \frac{\lambda}{k + \lambda} ." in solution

    def least_error(inputs):
        kept = stats.binom(inputs, 0.5)
        return 1 - kept.mean() ** 2 / kept.moment(2)

    assert f"needs {next(k for k in itertools.count(1) if least_error(k) < 0.0501)} " in solution


def test_problem_3_the_best_nudge(solution):
    def scientific(value):
        digit, power = f"{value:.0e}".split("e")
        return rf"{digit} \times 10^{{{int(power)}}}"

    nudges = np.geomspace(1e-8, 1, 20_001)
    for rounding in (1e-16, 1e-7):
        bounds = nudges**2 / 6 + rounding / nudges
        best = nudges[bounds.argmin()]
        assert best == pytest.approx((3 * rounding) ** (1 / 3), rel=1e-3)
        assert scientific(best) in solution
        assert scientific(bounds.min()) in solution

    # The sine in float32 meets the problem's conditions, and nearly reaches the bound.
    def worst_error(nudge):
        w = np.linspace(0, 1, 1000)
        rise = np.float32(np.sin(w + nudge)) - np.float32(np.sin(w - nudge))
        return np.abs(rise / (2 * nudge) - np.cos(w)).max()

    for nudge in (1e-6, 7e-3, 0.1):
        assert 0.2 < worst_error(nudge) / (nudge**2 / 6 + 1e-7 / nudge) <= 1


def gains(members):
    """For each true class, the members' mean loss less the loss of their mean scores' softmax."""
    scores = np.log(members).mean(axis=0)
    return special.log_softmax(scores) - scores


def test_problem_4_a_committee_beats_its_average_member(solution):
    for members in np.random.default_rng(0).dirichlet(np.ones(5), (50, 4)):
        assert gains(members) == pytest.approx(np.full(5, -np.log(stats.gmean(members).sum())))
        assert gains(members).min() > 0
    assert gains([[0.3, 0.7]] * 3) == pytest.approx([0, 0], abs=1e-12)
    gain = gains([[0.9, 0.1], [0.5, 0.5]])[0]
    assert f"the gain is {gain:.3f}" in solution
    assert f"= {math.exp(-gain):.3f}$" in solution
