"""Lesson 14's pencil problems, each answered by another route than its solution's."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest


def checkpointed_step(layers, block):
    """Walk through a step, and return its peak memory and its cost in layers' forward passes."""
    blocks = [range(start, min(start + block, layers)) for start in range(0, layers, block)]
    peak, cost = 0, layers
    while blocks:
        peak = max(peak, len(blocks) + len(blocks[-1]))
        cost += (1 + 2) * len(blocks.pop())
    return peak, cost


def test_problem_1_blocks_of_root_n_layers_are_best(solution):
    for layers in (16, 100, 400):
        peak, _ = checkpointed_step(layers, math.isqrt(layers))
        assert peak == 2 * math.isqrt(layers)
        assert peak == min(checkpointed_step(layers, k)[0] for k in range(1, layers + 1))
    peak, cost = checkpointed_step(100, 10)
    assert f"{peak} units" in solution
    assert f"{cost / (3 * 100) - 1:.0%} longer" in solution


def test_problem_2_a_wrong_mask_points_downhill(solution):
    rng = np.random.default_rng(0)
    gradient = rng.uniform(-1, 1, 1_000_000)
    for p in (0.5, 0.1):
        true, faulty = gradient * (rng.random((2, gradient.size)) >= p) / (1 - p)
        cosine = true @ faulty / np.linalg.norm(true) / np.linalg.norm(faulty)
        # Each margin is more than six standard errors.
        assert true @ faulty == pytest.approx(gradient @ gradient, rel=0.02)
        assert true @ true == pytest.approx(gradient @ gradient / (1 - p), rel=0.02)
        assert cosine == pytest.approx(1 - p, abs=0.006)
        assert (true * faulty).min() >= 0
        assert f"{math.degrees(math.acos(1 - p)):.0f}° at $p = {p}$" in solution


def test_problem_3_float16_gains_at_smaller_rates(solution):
    p, steps = 2**-10, 2**24
    # Only the two ends of the ruler can be dropped. The midpoints of fine steps never tie.
    fine = (np.r_[: steps // 256, steps - steps // 256 : steps] + 0.5) / steps
    rounded = fine.astype(np.float16)
    rate = np.count_nonzero(np.where(rounded == 1, 0, rounded) < p) / steps
    assert rate == 2**-10 + 2**-12 - 2**-22
    assert f"{rate:.5f}" in solution
    assert f"{rate / p - 1:.0%} too high" in solution
    assert f"{round(36 * p * (1 - p) / (rate - p) ** 2, -4):,.0f} draws" in solution


def mean_first_weight(a, p):
    masks = [mask for mask in itertools.product((0, 1), repeat=2) if any(mask)]
    chances = [math.prod(1 - p if kept else p for kept in mask) for mask in masks]
    weights = [first * a / (first * a + second * (1 - a)) for first, second in masks]
    return np.dot(chances, weights) / sum(chances)


def test_problem_4_summing_to_one_flattens_a_row(solution):
    tenths, half = [Fraction(k, 10) for k in range(1, 10)], Fraction(1, 2)
    for a, p in itertools.product(tenths, repeat=2):
        mean = mean_first_weight(a, p)
        assert mean == ((1 - p) * a + p) / (1 + p)
        assert mean == a == half or min(a, half) < mean < max(a, half)
    assert r"\frac{(1 - p)\,a + p}{1 + p}" in solution
    assert f"{mean_first_weight(0.9, 0.5):.3f}" in solution
