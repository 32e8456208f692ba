"""Faults that cells and quartiles hide, and sound data that looks faulty."""

import collections
import math

import ml_dtypes
import mpmath
import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.validation.laws.reading import sound_laws
from workbench.validation.values.grids import Recording

from support import failed

N, FEW = 1_000_000, 20_000
BFLOAT16 = ml_dtypes.bfloat16
VOCABULARY = special.softmax(-np.log(np.arange(10, 50_010)))
PAIRS = {(0, 1): 0.5, (1, 0): 0.5}


@pytest.fixture
def g():
    return np.random.default_rng(0)


def with_atom(x, value=0):
    """Set one value in 200, at random places, to `value`."""
    x[np.random.default_rng(1).choice(x.size, x.size // 200, replace=False)] = value
    return x


def without(x, value):
    return x[x != value]


def printed(x):
    """Round the values as printing them with three significant digits does."""
    return np.array([float(f"{each:.3g}") for each in x])


def fitted(x, family):
    """Return the values, and the law of this family that SciPy fits to them."""
    return x, family(*family.fit(x))


class Evens(stats.rv_discrete):
    """A law that a user might write: the even numbers below 1,000, all equally likely."""

    def _pmf(self, k):
        return (k % 2 == 0) / 500


#: For each fault, the code of its first finding, and a function that makes the data and the law.
FAULTY = {
    "only even": ("digits-off", lambda g: (2 * g.integers(0, 50_000, N), stats.randint(0, 10**5))),
    "scaled from 15 bits": (
        "lumpy",
        lambda g: (g.integers(0, 2**15, N) * 10_000 // 2**15, stats.randint(0, 10_000)),
    ),
    "scaled from 30 bits": (
        "lumpy",
        lambda g: (
            (g.integers(0, 2**30, N) * (10**12 / 2**30)).astype(int),
            stats.randint(0, 10**12),
        ),
    ),
    "an empty low byte": (
        "digits-off",
        lambda g: (g.integers(0, 2**24, FEW) << 8, stats.randint(0, 2**32)),
    ),
    "a stuck middle bit": (
        "digits-off",
        lambda g: (g.integers(0, 2**62, 500) | 2**31, stats.randint(0, 2**62)),
    ),
    "64 bits from a double": (
        "digits-off",
        lambda g: ((g.random(500) * 2**64).astype("u8"), stats.randint(0, 2**64)),
    ),
    "an even Poisson": ("digits-off", lambda g: (g.poisson(1e6, FEW) // 2 * 2, stats.poisson(1e6))),
    "through float32": (
        "digits-off",
        lambda g: (g.binomial(10**8, 0.5, FEW).astype("f4").astype(int), stats.binom(10**8, 0.5)),
    ),
    "coarser than float32": (
        "lumpy",
        lambda g: ((g.binomial(10**8, 0.5, FEW) // 16 * 16).astype("f4"), stats.binom(10**8, 0.5)),
    ),
    "one far value": (
        "too-narrow",
        lambda g: (np.full(10_000, 5_000_000), stats.betabinom(10**7, 50, 50)),
    ),
    "a clipped Zipf": ("tail-cut", lambda g: (g.zipf(1.5, N).clip(max=2**20), stats.zipf(1.5))),
    "a lost class": (
        "value-too-seldom",
        lambda g: (without(g.choice(50_000, N, p=VOCABULARY), 280), VOCABULARY),
    ),
    "a lost integer": (
        "value-too-seldom",
        lambda g: (without(g.integers(0, 10**4, N), 777), stats.randint(0, 10**4)),
    ),
    "a favoured integer": (
        "value-too-often",
        lambda g: (with_atom(g.integers(0, 2**40, 1000), 2**39), stats.randint(0, 2**40)),
    ),
    "an atom": ("atom", lambda g: (with_atom(g.normal(size=FEW)), stats.norm())),
    "an atom, rounded": ("atom", lambda g: (with_atom(g.normal(size=FEW)).round(3), stats.norm())),
    "an atom in bfloat16": (
        "atom",
        lambda g: (with_atom(g.normal(size=FEW)).astype(BFLOAT16), stats.norm()),
    ),
    "an atom among the repeats that a 23-bit uniform makes": (
        "atom",
        lambda g: (
            np.where(g.random(2**21) > 2**-15, g.integers(2**23, size=2**21) / 2**23, 0.3),
            stats.uniform(),
        ),
    ),
    "a 16-bit uniform": (
        "ties",
        lambda g: (special.ndtri((g.integers(0, 2**16, FEW) + 0.5) / 2**16), stats.norm()),
    ),
    "a drifting mean": ("drift", lambda g: (g.normal(np.linspace(-0.3, 0.3, FEW)), stats.norm())),
    "a drifting rate": (
        "drift",
        lambda g: (g.random(N) < np.linspace(0.008, 0.012, N), [0.99, 0.01]),
    ),
    "a bad start": ("drift", lambda g: (g.normal(0.5 * (np.arange(10**5) < 1000)), stats.norm())),
    "a shuffle": ("too-even", lambda g: (g.permutation(FEW), np.full(FEW, 1 / FEW))),
    "a shuffled die": ("too-even", lambda g: (g.permutation(6000) % 6, np.full(6, 1 / 6))),
    "no replacement": (
        "too-even",
        lambda g: (g.choice(N, FEW, replace=False), stats.randint(0, N)),
    ),
    "strata": ("too-even", lambda g: ((g.permutation(FEW) + g.random(FEW)) / FEW, stats.uniform())),
    "one of two large keys": (
        "too-low",
        lambda g: (np.full(1000, 2**60), {2**60: 0.5, 2**60 + 1: 0.5}),
    ),
    "one of two large integers": (
        "too-low",
        lambda g: (np.full(1000, 2**60), stats.randint(2**60, 2**60 + 2)),
    ),
    "the excluded large bound": (
        "impossible-value",
        lambda g: (np.append(g.integers(0, 10**18, 99), 10**18), stats.randint(0, 10**18)),
    ),
    "a gap in a user's own law": (
        "impossible-value",
        lambda g: (np.append(2 * g.integers(0, 500, 99), 7), Evens(a=0, b=999)()),
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_hidden_fault_is_the_first_finding(g, name):
    code, make = FAULTY[name]
    report = wb.check(*make(g))
    assert (report.verdict, report.findings[0].code) == ("fail", code), report


@pytest.mark.parametrize(
    "name",
    ["only even", "scaled from 15 bits", "a lost class", "an atom", "a drifting mean", "strata"],
)
def test_a_stream_shows_it_too(g, name, long_streams):
    code, make = FAULTY[name]
    data, law = make(g)
    parts = iter(np.array_split(data, 16))
    assert wb.check(lambda size: next(parts), law, n=data.size).failures[0].code == code


def test_evenness_is_a_matter_of_independence(g):
    shuffle, law = g.permutation(FEW), np.full(FEW, 1 / FEW)
    assert wb.check(shuffle, law, ordered=False)
    assert wb.check(shuffle, law, counts=np.ones(FEW))


#: Functions that make sound data, its law and, in some cases, options for the check.
SOUND = {
    "tuples": lambda g: ([(0, 1), (1, 0)] * 50, PAIRS, {"ordered": False}),
    "rows as tuples": lambda g: (g.permuted(np.tile([0, 1], (99, 1)), axis=1), PAIRS),
    "a Counter of tuples": lambda g: (collections.Counter([(0, 1), (1, 0)] * 50), PAIRS),
    "underflow": lambda g: (g.gamma(0.001, 1000, 10**5), stats.gamma(0.001, scale=1000)),
    "held at the least float": lambda g: (
        g.gamma(0.01, 1, 10**5).astype("f4").clip(2.0**-126),
        stats.gamma(0.01),
    ),
    "held below 1": lambda g: (
        g.beta(0.5, 0.5, N).astype("f4").clip(max=1 - 2**-24),
        stats.beta(0.5, 0.5),
    ),
    "a fractional loc far below 0": lambda g: (
        g.poisson(3, FEW) + (0.5 - 1e6),
        stats.poisson(3, loc=0.5 - 1e6),
    ),
    "a fractional loc": lambda g: (g.poisson(3, FEW) + 0.1, stats.poisson(3, loc=0.1)),
    "the same in float32": lambda g: (
        g.poisson(3, FEW).astype("f4") + 0.1,
        stats.poisson(3, loc=0.1),
    ),
    "tenths in float32": lambda g: (
        g.integers(1, 4, 999).astype("f4") * 0.1,
        dict.fromkeys([0.1, 0.2, 0.3], 1 / 3),
    ),
    "a fitted exponential": lambda g: fitted(3 + g.exponential(2, 1000), stats.expon),
    "a fitted uniform": lambda g: fitted(g.uniform(2, 7, 1000), stats.uniform),
    "a fitted Pareto": lambda g: fitted(1 + g.pareto(3, 1000), stats.pareto),
    "all of uint64": lambda g: (g.integers(0, 2**64, 10**5, "u8"), stats.randint(0, 2**64)),
    "all of int64": lambda g: (g.integers(-(2**63), 2**63, 10**5), stats.randint(-(2**63), 2**63)),
    "uint64 as floats": lambda g: (
        g.integers(0, 2**64, FEW, "u8").astype(float),
        stats.randint(0, 2**64),
    ),
    "far integers": lambda g: (g.integers(2**60, 2**60 + 5, 999), stats.randint(2**60, 2**60 + 5)),
    "negative integers": lambda g: (
        g.integers(-(10**5), 10**4, 10**5),
        stats.randint(-(10**5), 10**4),
    ),
    "unequal coins": lambda g: (
        (g.random((FEW, 3)) < [0.1, 0.5, 0.7]).sum(1),
        stats.poisson_binom([0.1, 0.5, 0.7]),
    ),
    "a huge Poisson": lambda g: (g.poisson(1e12, 10**5), stats.poisson(1e12)),
    "a huge gamma": lambda g: (g.gamma(1e10, 1, N), stats.gamma(1e10)),
    "a wide beta-binomial": lambda g: (
        g.binomial(10**7, g.beta(50, 50, FEW)),
        stats.betabinom(10**7, 50, 50),
    ),
    "Poisson in steps": lambda g: (g.poisson(1e4, N) // 2 * 2, stats.poisson(1e4), {"rounding": 2}),
    "a binomial in float32": lambda g: (
        g.binomial(10**8, 0.5, 10**5).astype("f4"),
        stats.binom(10**8, 0.5),
    ),
    "angles": lambda g: (g.vonmises(2, 4, 2000), stats.vonmises(4, loc=2)),
    "angles from 0": lambda g: (g.vonmises(2, 4, 2000) % math.tau, stats.vonmises(4, loc=2)),
    "a very heavy tail": lambda g: (
        stats.yulesimon(0.3).rvs(2000, random_state=g),
        stats.yulesimon(0.3),
    ),
    "a user's own law": lambda g: (2 * g.integers(0, 500, FEW), Evens(a=0, b=999)()),
    "stated digits": lambda g: (printed(g.normal(size=10**5)), stats.norm(), {"rounding": "%.3g"}),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_data_passes(g, name):
    if name == "unequal coins" and not hasattr(stats, "poisson_binom"):
        pytest.skip("poisson_binom came with SciPy 1.15")
    data, law, *options = SOUND[name](g)
    wb.check(data, law, **dict(*options)).assert_passed()


@pytest.mark.parametrize(
    ("coarsen", "words"),
    [
        (lambda z: z.round(3), "rounding=0.001"),
        (printed, "rounding='%.3g'"),
        (lambda z: z.astype(BFLOAT16).astype("f4"), "rounding='bfloat16'"),
        (lambda z: (z / 0.00254).round() * 0.00254 + 1e-4, "steps of 0.00254"),
    ],
)
def test_ties_on_the_data_s_own_grid_are_no_atoms(g, coarsen, words):
    report = wb.check(coarsen(g.normal(size=FEW)), stats.norm())
    report.assert_passed()
    assert words in report["resolution"].message


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(), stats.t(3)])
@pytest.mark.parametrize(("steps", "n"), [(256, 250), (100, 90), (2**11, 1000)])
@pytest.mark.parametrize("recorded", [np.float64, np.float32, lambda x: x.round(5)])
def test_a_few_quantiles_of_a_coarse_uniform_fail(g, law, steps, n, recorded):
    coarse = law.ppf((g.integers(0, steps, n) + 0.5) / steps)
    assert "atoms" in failed(wb.check(recorded(coarse), law))
    assert wb.check(recorded(law.rvs(n, random_state=g)), law)


def test_a_uniform_that_reaches_its_bound_is_offered_closed(g):
    x, law = g.uniform(-1 / 16, 1 / 16, 10**5).astype(BFLOAT16), stats.uniform(-1 / 16, 1 / 8)
    assert "closed=True" in wb.check(x, law).failures[0].message
    assert wb.check(x, law, closed=True)
    assert not wb.check(np.append(x, BFLOAT16(0.063)), law, closed=True)
    with pytest.raises(ValueError, match="closed=True is for a uniform"):
        wb.check(x, stats.norm(), closed=True)


def test_a_fit_and_a_missing_one_are_noted(g):
    x = g.exponential(2, 1000)
    assert wb.check(*fitted(x, stats.expon))["on-the-bound"].status == "note"
    assert "scale 1" in wb.check(x, stats.expon)["unfrozen"].message
    assert not wb.check(np.append(g.lognormal(size=1000), 0), stats.lognorm(1))


def test_integers_say_too_little_of_a_continuous_law(g):
    coin = g.integers(0, 2, FEW)
    report = wb.check(coin, stats.uniform())
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "too-coarse")
    assert wb.check(coin, stats.uniform(), rounding=1).reach.cdf_gap > 0.5


def test_numpy_s_largest_poisson_is_too_wide(g):
    assert wb.check(g.poisson(1e16, FEW), stats.poisson(1e16))["spread"].code == "too-wide"


def poisson_tail(mean, k):
    """Return P(X <= k) if k is below the mean and else P(X > k), as an integral over the mean."""
    with mpmath.workdps(50):
        k, sd = mpmath.mpf(k), mpmath.sqrt(mean) * (1 if k < mean else -1)
        log_factorial = mpmath.loggamma(k + 1)

        def density(t):
            return mpmath.exp(k * mpmath.log(mean + sd * t) - mean - sd * t - log_factorial)

        return float(abs(sd) * mpmath.quad(density, [0, 0.25, 1, 3, 6, 14]))


@pytest.mark.parametrize("mean", [10**3, 10**5, 10**10, 10**12, 10**16])
def test_poisson_tails_equal_mpmath_s_to_8_sigma(mean):
    (law,) = sound_laws(stats.poisson(mean), Recording(np.dtype(np.int64)))
    for sigmas in (-8, -5, -1, 1, 5, 8):
        k = np.array([mean + sigmas * math.isqrt(mean) // 2 * 2], float)
        ours = law.at_most(k) if sigmas < 0 else law.above(k)
        assert ours[0] == pytest.approx(poisson_tail(mean, k[0]), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    "law", [stats.binom(10**12, 0.3), stats.nbinom(5, 1e-7), stats.geom(1e-9), stats.yulesimon(0.3)]
)
def test_summed_cdfs_equal_the_closed_forms(law):
    ours = sound_laws(law, Recording(np.dtype(np.int64)))[0]
    low, high = (
        ours.lower_quantile(np.array([1e-9, 0.3])),
        ours.upper_quantile(np.array([1e-4, 0.3])),
    )
    assert ours.at_most(low) == pytest.approx(law.cdf(low), rel=1e-5, abs=0)
    assert ours.above(high) == pytest.approx(law.sf(high), rel=1e-5, abs=0)


class Broken(stats.rv_continuous):
    """A law whose CDF leaves the range from 0 to 1."""

    def _cdf(self, x):
        return 3 * special.ndtr(x) - 1


class Short(stats.rv_discrete):
    """A law whose probabilities, on ten values, sum to only one half."""

    def _pmf(self, k):
        return 0.05 + 0 * k


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (Broken()(), "SciPy cannot compute"),
        (Short(a=0, b=9)(), "sum to 0.5"),
        (stats.vonmises(4, scale=2), "must have scale 1"),
        (stats.randint(2**60, 2**60 + 5), "pass them as integers"),
    ],
)
def test_what_cannot_be_judged_is_refused(g, law, message):
    with pytest.raises(ValueError, match=message):
        wb.check(g.normal(size=999), law)


def test_an_impossible_value_is_not_counted_as_its_neighbour(g):
    x = g.choice(4, 10**5, p=[0.32, 0.04, 0.32, 0.32])
    report = wb.check(x, [1 / 3, 0, 1 / 3, 1 / 3])
    assert failed(report) == {"support"}
    assert report["chi-square"].details["observed"] == np.bincount(x)[[0, 2, 3]].tolist()


def test_a_shifted_multinomial_is_blamed_on_a_class(g):
    report = wb.check(
        g.multinomial(10, [0.25, 0.3, 0.45], FEW), stats.multinomial(10, [0.2, 0.3, 0.5])
    )
    assert "class 0" in report.failures[0].message
    assert (report["location"].code, "class 0" in report["location"].message) == ("too-high", True)
    assert "too-wide" not in {finding.code for finding in report.findings}


@pytest.mark.parametrize("law", [VOCABULARY, dict(zip("abcd", [0.4, 0.3, 0.2, 0.1], strict=True))])
def test_classes_and_labels_have_no_tails(g, law):
    outcomes, probs = (list(law), list(law.values())) if isinstance(law, dict) else (law.size, law)
    x = g.choice(outcomes, FEW, p=probs)
    for report in (wb.check(x, law), wb.check(without(x, "d" if x.dtype.kind == "U" else 0), law)):
        assert not any("tail" in row.message for row in report.findings + report.notes)
