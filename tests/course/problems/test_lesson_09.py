import itertools
import math
from fractions import Fraction

import numpy as np


def test_problem_1_a_team_with_copies(solution):
    def variance(seeds):
        """Try every outcome of estimates that are ±1, and so have mean 0 and variance 1."""
        outcomes = np.array(list(itertools.product((-1, 1), repeat=max(seeds) + 1)))
        return outcomes[:, seeds].mean(axis=1).var()

    for seeds in ([0, 0, 0, 0, 0, 1, 2, 3], [0, 1, 1, 2, 2, 2]):
        assert math.isclose(variance(seeds), np.sum(np.bincount(seeds) ** 2) / len(seeds) ** 2)
    assert rf"= {variance([0, 0, 0, 0, 0, 1, 2, 3])}\,\sigma^2" in solution
    assert rf"${variance([0, 1, 2, 3])}\,\sigma^2" in solution


def test_problem_2_rows_repeat_when_the_index_wraps(solution):
    rows = np.arange(2**21 + 1, dtype=np.uint32)  # The products wrap, as in the faulty kernel.
    for a, b in [(12, 3), (16, 1), (14, 5)]:
        repeats = np.flatnonzero(rows * np.uint32(2**a * b) == 0)
        assert repeats.tolist() == list(range(0, rows.size, 2 ** (32 - a)))
    period = np.flatnonzero(rows * np.uint32(12_288) == 0)[1]
    assert f"{period:,}".replace(",", "{,}") in solution

    starts = rows * np.uint32(12_289)
    assert starts[1:].all()
    row = np.flatnonzero(starts[1:] < starts[:-1])[0]
    assert f"row {row:,}, at column {2**32 - int(starts[row]):,}" in solution


def test_problem_3_exclusive_or_only_reorders_a_team(solution):
    def teams(seeds, workers):
        return {frozenset(seed ^ rank for rank in range(workers)) for seed in seeds}

    for workers in (1, 2, 8, 16):
        for first, second in itertools.combinations(teams(range(100), workers), 2):
            assert first.isdisjoint(second)
        for seed in range(100):
            start = seed // workers * workers
            assert teams([seed], workers) == {frozenset(range(start, start + workers))}
    assert f"five runs give just {len(teams(range(42, 47), 8))} result" in solution
    assert f"twenty runs give at most {len(teams(range(20), 8))} results" in solution


def test_problem_4_readers_of_one_tape_meet(solution):
    def bound(places, workers, length):
        return Fraction(math.comb(workers, 2) * (2 * length - 1), places)

    def exact(places, workers, length):
        """Count the ways to leave gaps between the workers' stretches of the loop."""
        apart = math.perm(places - workers * length + workers - 1, workers - 1)
        return 1 - Fraction(apart, places ** (workers - 1))

    for places, workers, length in [(10, 2, 5), (11, 2, 3), (16, 3, 2), (12, 4, 1)]:
        met = sum(
            len({(start + k) % places for start in (0, *others) for k in range(length)})
            < workers * length
            for others in itertools.product(range(places), repeat=workers - 1)
        )
        chance = Fraction(met, places ** (workers - 1))
        assert chance == exact(places, workers, length) <= bound(places, workers, length)
        assert workers > 2 or chance == bound(places, workers, length)

    job = 2**64, 1_000, 2**40
    assert f"= {float(bound(*job)):.3f}$" in solution
    assert f"one job out of {round(1 / exact(*job))}" in solution
    assert f"{1_000 * 2**40 / 2**64:.3%}" in solution
