import itertools
import math
from fractions import Fraction

import numpy as np
import sympy as sp


def test_problem_1_idle_threads(solution):
    def passes_and_idle_share(pieces, threads):
        turns = [len(range(thread, pieces, threads)) for thread in range(threads)]
        return max(turns), 1 - Fraction(sum(turns), max(turns) * threads)

    for pieces, threads in itertools.product(range(1, 40), range(1, 12)):
        passes, idle = passes_and_idle_share(pieces, threads)
        assert passes == math.ceil(pieces / threads)
        assert idle < Fraction(1, passes)
    passes, idle = passes_and_idle_share(250_000, 120 * 256)
    assert f"$P = {passes}$" in solution
    assert f"{float(idle):.1%}" in solution


def test_problem_2_what_a_faster_step_is_worth(solution):
    step, rest, s = sp.symbols("step rest s", positive=True)
    gain, f = (step + rest) / (step / s + rest), step / (step + rest)
    assert sp.cancel(gain - 1 / (1 - f + f / s)) == 0
    for speed in (2, sp.oo):
        assert f"= {float(gain.subs({step: 15, rest: 85, s: speed})):.2f}$" in solution
    (needed,) = sp.solve(gain.subs(s, 4) - 2, step)
    assert f"$f = {f.subs(step, needed)}$" in solution


def test_problem_3_memory_or_arithmetic(solution):
    elements = 10**9  # The seconds for this many are the nanoseconds for one.
    moving = 8 * elements / 20e9
    computing = (elements // 4 * 10 * 8 + 2 * elements) / 4e9
    times = [max(moving, computing / lanes) for lanes in range(1, 100)]
    assert f"which is {times[0]} ns" in solution
    assert f"which is {min(times)} ns" in solution
    assert f"from {1 + times.index(min(times))} lanes on" in solution


def test_problem_4_how_often_a_median_lies(solution):
    for n in (5, 9):
        readings = np.array(list(itertools.product((1, 51), repeat=n)))
        chances = np.where(readings == 51, 0.1, 0.9).prod(axis=1)
        lies = chances[np.median(readings, axis=1) != 1].sum()
        terms = (math.comb(n, k) * 0.1**k * 0.9 ** (n - k) for k in range((n + 1) // 2, n + 1))
        assert math.isclose(lies, sum(terms))
        assert f"{lies:.5f}" in solution
        assert f"= {chances @ readings.mean(axis=1):.6g}$ ms" in solution
