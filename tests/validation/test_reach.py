"""A pass states its reach: the size of a fault that would have been caught.

Over many laws, sound data must pass, and a fault as large as the reach must fail.
"""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import workbench as wb

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=25)
SHAPES = st.floats(0.3, 30)
LAWS = st.one_of(
    st.builds(stats.norm, st.floats(-100, 100), SHAPES),
    st.builds(stats.gamma, SHAPES),
    st.builds(stats.beta, SHAPES, SHAPES),
    st.builds(stats.t, st.floats(2, 30)),
    st.builds(stats.poisson, st.floats(0.5, 1e7)),
    st.builds(stats.binom, st.integers(1, 10**6), st.floats(0.05, 0.95)),
    st.builds(stats.randint, st.integers(-99, 0), st.integers(2, 2**40)),
)
SIZES = st.sampled_from([500, 5000, 40_000])
SEEDS = st.integers(0, 2**32)
DTYPES = st.sampled_from([np.float64, np.float32])


def checked(law, u, dtype, streamed):
    """Check the law's values at the quantiles `u`, as an array or as a stream."""
    x = law.ppf(u)
    x = x.astype(dtype if isinstance(law.dist, stats.rv_continuous) else np.int64)
    parts = iter(np.array_split(x, 16))
    return wb.check(lambda size: next(parts), law, n=x.size) if streamed else wb.check(x, law)


def few_enough(law, n):
    """Limit the size for a discrete law, since SciPy's discrete quantiles are slow."""
    return n if isinstance(law.dist, stats.rv_continuous) else min(n, 2000)


@SEEDED
@given(LAWS, SIZES, SEEDS, DTYPES, st.booleans(), st.floats(0.05, 0.55))
def test_a_cdf_gap_as_large_as_the_reach_is_seen(law, n, seed, dtype, streamed, place):
    u = np.random.default_rng(seed).random((2, few_enough(law, n)))
    sound = checked(law, u[0], dtype, streamed)
    sound.assert_passed()
    # The CDF is lowered by the gap at one of the law's values, and by less everywhere else.
    gap = sound.reach.cdf_gap
    level = law.cdf(law.ppf(place + gap))
    bent = np.interp(u[1], [0, level - gap, 1], [0, level, 1])
    assert level > 1 - 1e-9 or checked(law, bent, dtype, streamed).verdict == "fail"


@SEEDED
@given(LAWS, SIZES, SEEDS, st.booleans(), st.booleans())
def test_a_missing_tail_as_large_as_the_reach_is_seen(law, n, seed, streamed, upper):
    u = np.random.default_rng(seed).random((2, few_enough(law, n)))
    mass = checked(law, u[0], np.float64, streamed).reach.tail_mass * 1.000001
    # A discrete law loses whole values.
    low, high = (0, law.cdf(law.ppf(1 - mass) - 1e-9)) if upper else (law.cdf(law.ppf(mass)), 1)
    if low < high:
        assert checked(law, low + (high - low) * u[1], np.float64, streamed).verdict == "fail"


@SEEDED
@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=200), SIZES, SEEDS, st.booleans())
def test_a_probability_that_is_off_by_the_reach_is_seen(weights, n, seed, labelled):
    g = np.random.default_rng(seed)
    probs = np.divide(weights, sum(weights))
    outcomes = [f"class {i}" for i in range(probs.size)] if labelled else probs.size
    law = dict(zip(outcomes, probs, strict=True)) if labelled else probs
    gap = wb.check(g.choice(outcomes, n, p=probs), law).reach.cdf_gap
    chosen = g.integers(probs.size)
    moved = probs[chosen] + (gap if probs[chosen] < 0.5 else -gap)
    wrong = probs * (1 - moved) / (1 - probs[chosen])
    wrong[chosen] = moved
    assert wb.check(g.choice(outcomes, n, p=wrong), law).verdict == "fail"


def test_a_stream_s_reach_allows_for_what_lies_between_its_points():
    """A stream cannot see a ripple in the CDF that leaves every cell's count right."""
    g = np.random.default_rng(0)
    n = 2**23
    report = wb.check(g.random, stats.uniform(), n=n)
    whole = np.sqrt(wb.draws_needed(cdf_gap=0.01) / n) * 0.01
    assert report.reach.cdf_gap > whole + 0.9 / 1024
