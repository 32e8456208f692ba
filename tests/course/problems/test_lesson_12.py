"""Lesson 12's pencil problems, each worked by another route than its solution's."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import workbench as wb


def adjusted(law, **settings):
    with np.errstate(divide="ignore"):
        return wb.token_probs(np.log(law), backend="numpy", **settings)


def test_problem_1_four_tokens_in_two_orders(solution):
    p = np.array([4, 2, 1, 1]) / 8
    cut_first = adjusted(adjusted(p, top_p=0.7), temperature=0.5)
    cooled_first = adjusted(p, temperature=0.5, top_p=0.7)
    for law in (cut_first, cooled_first):
        assert f"({', '.join(f'{chance:g}' for chance in law)})" in solution
    assert f"= {np.exp(stats.entropy(p)):.2f}$" in solution
    assert f"perplexity is {np.exp(stats.entropy(cut_first)):.2f}" in solution


def test_problem_2_the_length_of_the_tail(solution):
    weights = 1 / np.arange(1, 50_001)
    plain, cooled = (
        np.count_nonzero(adjusted(weights, temperature=temperature, top_p=0.9))
        for temperature in (1, 0.5)
    )
    assert f"about {round(plain, -2):,} tokens" in solution
    assert f"takes {cooled} tokens" in solution


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_problem_3_heat_adds_variety(solution, temperature):
    logits, step = np.array([2, 0.5, -1, 0.25]), 1e-5
    colder, law, hotter = (special.softmax(logits / (temperature + s)) for s in (-step, 0, step))
    slope = (stats.entropy(hotter) - stats.entropy(colder)) / (2 * step)
    variance = law @ (logits - law @ logits) ** 2
    assert slope == pytest.approx(variance / temperature**3, rel=1e-6)
    assert r"dH / dT = \operatorname{Var}[z] / T^3" in solution


@pytest.mark.parametrize("p", [(0.4, 0.3, 0.3), (0.9, 0.05, 0.05)])
@pytest.mark.parametrize("q", [(0.6, 0.3, 0.1), (1, 0, 0)])
def test_problem_4_no_better_bargain(solution, p, q):
    # A procedure is a joint law of the guess and the result, so the best is a linear programme.
    margins = np.vstack([np.kron(np.eye(3), np.ones(3)), np.kron(np.ones(3), np.eye(3))])
    best = -optimize.linprog(-np.eye(3).ravel(), A_eq=margins, b_eq=[*q, *p]).fun
    terms = np.minimum(p, q)
    assert best == pytest.approx(terms.sum())
    assert f"{' + '.join(f'{term:g}' for term in terms)} = {best:.2f}" in solution
