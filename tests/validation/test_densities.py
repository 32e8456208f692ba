"""`Density` and `Mass`: their integrals, their refusals, and the verdicts that rest on them."""

import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.laws import Density, Mass
from workbench.validation.judging import pipeline, widening

from support import optional_library, run_python

INF = np.inf
TAILS = np.array([1e-18, 1e-12, 1e-6, 0.01, 0.3])


def bell(x):
    return -x * x / 2


def bell_and_spike(x, weight=0.3):
    """A standard normal, and a peak that is too narrow and far away for the quadrature to see."""
    spike = stats.norm.logpdf(x, 1234567.8, 1e-4)
    return np.logaddexp(np.log1p(-weight) + stats.norm.logpdf(x), np.log(weight) + spike)


def draw_bell_and_spike(rng, size, weight=0.3):
    z = rng.normal(size=size)
    return np.where(rng.random(size) < weight, 1234567.8 + 1e-4 * z, z)


def seeded_normal(size, seed):
    return np.random.default_rng(seed).normal(size=size)


DENSITIES = {
    "normal": (bell, -INF, INF, stats.norm()),
    "narrow and far": (lambda x: bell((x - 1e6) / 1e-3), -INF, INF, stats.norm(1e6, 1e-3)),
    "gamma 0.01": (lambda x: -0.99 * np.log(x) - x, 0, INF, stats.gamma(0.01)),
    "beta 0.001": (lambda x: -0.999 * np.log(x * (1 - x)), 0, 1, stats.beta(0.001, 0.001)),
    "inner pole": (stats.dgamma(0.1, 1.3).logpdf, -INF, INF, stats.dgamma(0.1, 1.3)),
    "cauchy": (lambda x: -np.log1p(x * x), -INF, INF, stats.cauchy()),
    "t 0.25": (lambda x: -0.625 * np.log1p(4 * x * x), -INF, INF, stats.t(0.25)),
    "kink": (lambda x: -abs(x - 3.3), -INF, INF, stats.laplace(3.3)),
    "jump": (lambda x: np.where(x > 3.3, -x, -INF), -INF, INF, stats.expon(3.3)),
    "tiny scale": (lambda x: -x * 1e200, 0, INF, stats.expon(scale=1e-200)),
    "overflows far out": (
        lambda x: np.log(np.exp(x) / (1 + np.exp(x)) ** 2),
        -INF,
        INF,
        stats.logistic(),
    ),
    "math.log": (lambda x: 2 * math.log(x) - x, 0, INF, stats.gamma(3)),
    "constant": (lambda x: 0, 2, 5, stats.uniform(2, 3)),
}
MASSES = {
    "poisson": (lambda k: k * np.log(3) - special.gammaln(k + 1), 0, INF, stats.poisson(3)),
    "factorial": (lambda k: math.log(3**k / math.factorial(k)), 0, INF, stats.poisson(3)),
    "table": (lambda k: np.log([1, 2, 1])[k], 0, 2, stats.binom(2, 0.5)),
    "wide": (lambda k: k * np.log1p(-1e-5), 1, INF, stats.geom(1e-5)),
    "two-sided": (lambda k: -0.01 * abs(k), -INF, INF, stats.dlaplace(0.01)),
}


@pytest.mark.parametrize("name", [*DENSITIES, *MASSES])
def test_both_tails_are_right_in_relative_terms(name):
    *arguments, exact = (DENSITIES | MASSES)[name]
    law = (Density if name in DENSITIES else Mass)(*arguments)
    low, high = law.ppf(TAILS), law.frozen.isf(TAILS)
    np.testing.assert_allclose(law.cdf(low), exact.cdf(low), rtol=1e-8, atol=1e-24)
    np.testing.assert_allclose(
        law.sf(high), exact.sf(high), rtol=1e-8, atol=1e-15 * (name in MASSES)
    )
    assert law.error < 1e-6


def test_sums_of_a_heavy_tail_and_of_a_wide_peak():
    k = np.array([1, 10, 1e3, 1e6, 1e15, 1e100, 1e200])
    zipf = Mass(lambda k: -1.1 * np.log(k), 1, INF)
    np.testing.assert_allclose(zipf.sf(k), special.zeta(1.1, k + 1) / special.zeta(1.1), rtol=1e-9)
    poisson = Mass(lambda k: k * np.log(1e9) - special.gammaln(k + 1), 0, INF)
    k = 1e9 + np.array([-1e5, 0, 3e4])
    np.testing.assert_allclose(poisson.cdf(k), stats.poisson(1e9).cdf(k), rtol=poisson.error)
    rng = np.random.default_rng(0)
    assert wb.check(rng.poisson(1e9, 20_000), poisson).passed
    assert wb.check(rng.poisson(1e9, 20_000) // 2 * 2, poisson).verdict == "fail"


@pytest.mark.parametrize(
    "noisy",
    [lambda x: 1e9 + bell(x), lambda x: bell(x.astype(np.float32)), lambda x: bell(x).round(4)],
)
def test_the_stated_error_covers_a_noisy_function(noisy):
    law = Density(noisy, -INF, INF)
    x = np.linspace(-3, 3, 61)
    assert abs(law.cdf(x) - stats.norm.cdf(x)).max() < law.error < 1e-3


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("narrow and far", np.float64),
        ("gamma 0.01", np.float32),
        ("beta 0.001", np.float64),
        ("inner pole", np.float64),
        ("jump", np.float32),
        ("normal", np.float16),
        ("wide", np.int64),
    ],
)
def test_sound_draws_pass_and_slightly_wrong_ones_fail(name, dtype):
    *arguments, exact = (DENSITIES | MASSES)[name]
    law = (Density if name in DENSITIES else Mass)(*arguments)
    rng = np.random.default_rng(0)
    draws, others = exact.rvs((2, 20_000), random_state=rng).astype(dtype)
    assert wb.check(draws, law, ordered=False).passed
    draws[::5] = np.maximum(draws, others)[::5]
    assert wb.check(draws, law, ordered=False).verdict == "fail"


def test_rounded_and_counted_draws():
    law = Density(bell, -INF, INF)
    values, counts = np.unique(seeded_normal(20_000, 0).round(1), return_counts=True)
    assert wb.check(values, law, counts=counts, rounding=0.1).passed
    assert wb.check(values, law, counts=counts).verdict == "fail"


@pytest.mark.parametrize(("zeros", "verdict"), [(1, "pass"), (20, "fail")])
def test_a_bound_without_density_is_allowed_as_often_as_scipys_law_allows_it(zeros, verdict):
    """A float32 uniform is 0 once in 2**24 draws, and so is its tenth root."""
    draws = np.random.default_rng(0).random(100_000, np.float32) ** 0.1
    draws[:: draws.size // zeros] = 0
    for law in (stats.powerlaw(10), Density(lambda x: 9 * np.log(x), 0, 1)):
        assert wb.check(draws, law, ordered=False).verdict == verdict


def test_a_value_in_a_hole_cannot_occur():
    holed = Density(lambda x: np.where(abs(x - 1) < 0.3, -INF, bell(x)), -INF, INF)
    z = seeded_normal(20_000, 0)
    kept = z[abs(z - 1) >= 0.3].astype(np.float32)
    assert wb.check(kept, holed).passed
    assert wb.check(np.append(kept, 1), holed)["support"].code == "impossible-value"
    even = Mass(lambda k: np.where(k % 2, -INF, 0), 0, 5000)
    draws = 2 * np.random.default_rng(0).integers(2501, size=20_000)
    assert wb.check(draws, even).passed
    assert wb.check(np.append(draws, 777), even)["support"].code == "impossible-value"


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (Density, (lambda x: 0 * x, 0, INF), "no finite integral.*towards inf"),
        (Density, (lambda x: -np.log(x), 0, 1), "no finite integral.*towards 0"),
        (Density, (lambda x: -np.log(abs(x - 0.3)), 0, 1), "no finite integral.*towards 0.3"),
        (Density, (lambda x: -np.log1p(x * x) / 2, -INF, INF), "no finite integral"),
        (Density, (lambda x: -np.log1p(x**4) / 4, -INF, INF), "overflowed"),
        (Density, (lambda x: x * x, -INF, INF), "no finite integral"),
        pytest.param(Density, (np.sin, -INF, INF), "irregular", marks=pytest.mark.slow),
        (Density, (np.log, -1, 1), "NaN"),
        (Density, (lambda x: np.where(x > 0.5, INF, 0), 0, 1), r"\+inf"),
        (Density, (lambda x: x * np.nan, 0, 1), "NaN.*wherever"),
        (Density, (lambda x: x - INF, 0, 1), "-inf wherever"),
        (Density, (lambda x: 1e17 + bell(x), -5, 5), "imprecise"),
        (Density, (lambda x: x - x.max(), 0, 1), "each point on its own"),
        (Density, (bell, 1, 1), "low must be below high"),
        (Density, (bell, np.nan, 1), "low must be below high"),
        (Mass, (lambda k: -np.log(k), 1, INF), "no finite sum"),
        (Mass, (lambda k: np.where(k == 3, np.nan, 0), 0, 9), "NaN.*at 3"),
        (Mass, (bell, 0.5, 9), "whole number"),
    ],
)
def test_what_cannot_be_integrated_is_refused(make, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(*arguments)


@pytest.mark.parametrize("arguments", [(3, 0, 1), (lambda x: "a", 0, 1), (bell, "0", 1)])
def test_arguments_of_the_wrong_type_are_refused(arguments):
    with pytest.raises(TypeError, match="must"):
        Density(*arguments)


def test_a_bare_function_is_pointed_to_density():
    with pytest.raises(TypeError, match=r"wb\.laws\.Density"):
        wb.check([0.0], bell)


@pytest.mark.parametrize("far", [5000, 10**7])
def test_a_mass_written_with_math_keeps_a_far_mode(far):
    def two_poissons(k):
        low, high = sorted(k * math.log(mean) - mean - math.lgamma(k + 1) for mean in (3, far))
        return high + math.log1p(math.exp(low - high))

    law = Mass(two_poissons, 0, INF)
    assert law.sf(1000) == pytest.approx(0.5)
    assert wb.check(np.random.default_rng(0).poisson(3, 1000), law).verdict == "fail"


def test_a_function_that_grows_slow_is_cut_only_where_its_mass_has_died_away():
    def poissons(*means):
        def log_mass(k):
            return max(k * math.log(mean) - mean for mean in means) - math.log(math.factorial(k))

        return log_mass

    law = Mass(poissons(3), 0, 10**9)
    assert law.sf(9) == pytest.approx(stats.poisson(3).sf(9))
    assert "could be searched only from 0 to" in law.name
    assert wb.check([3, 10**9], law).verdict == "fail"
    with pytest.raises(ValueError, match=r"may have mass beyond .* too slow.*lgamma"):
        Mass(poissons(10**7), 0, INF)
    with pytest.raises(ValueError, match="as far out as the point"):
        Mass(poissons(3), 0, INF, points=[10**8])


@pytest.mark.parametrize("make", [Density, Mass])
def test_a_function_that_has_changed_is_refused(make):
    laws = [make(lambda x: bell(x - mean), -20, 20) for mean in (0, 1)]  # noqa: B023
    with pytest.raises(ValueError, match="has changed since the law was made"):
        wb.check([0, 1], laws[0])
    assert wb.check([0, 1], laws[1]).verdict == "inconclusive"


def test_points_may_be_one_number_and_need_no_keyword():
    assert Density(bell_and_spike, -INF, INF, 1234567.8).sf(100) == pytest.approx(0.3)
    with pytest.raises(TypeError, match="points"):
        Density(bell, 0, 1, "middle")


def test_a_missed_peak_convicts_no_sound_sampler_and_excuses_no_wrong_one():
    law = Density(bell_and_spike, -INF, INF)
    assert law.sf(100) < 1e-20, "the quadrature must miss the peak, for this test to mean anything"
    rng = np.random.default_rng(0)
    assert wb.check(draw_bell_and_spike(rng, 20_000), law).passed
    assert wb.check(draw_bell_and_spike(rng, 20_000, weight=0.001), law).verdict == "fail"
    assert law.sf(100) < 1e-20, "a check must not change the user's law"
    told = Density(bell_and_spike, -INF, INF, points=[1234567.8])
    assert told.sf(100) == pytest.approx(0.3)
    assert wb.check(rng.normal(size=1000), told).verdict == "fail"


def test_a_missed_hole_or_single_value_convicts_no_sound_sampler():
    rng = np.random.default_rng(0)
    holed = Density(lambda x: np.where(abs(x - 0.6023) < 2e-4, -INF, 0), 0, 1)
    assert holed.cdf(0.6024) > holed.cdf(0.6022), "the quadrature must miss the hole"
    u = rng.random(300_000)
    assert wb.check(u[abs(u - 0.6023) >= 2e-4], holed, ordered=False).passed

    spiked = Mass(lambda k: np.where(k == 765_431, np.log(1001), 0), 1, 10**6)
    assert spiked.cdf(500_000) == pytest.approx(0.5, abs=1e-9), "the sum must miss the value"
    k = rng.integers(1, 10**6 + 1001, size=30_000)
    assert wb.check(np.where(k > 10**6, 765_431, k), spiked, ordered=False).passed


def test_a_stream_is_drawn_again_when_a_late_chunk_shows_a_missed_peak(monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 1000)
    law = Density(lambda x: bell_and_spike(x, 1e-6), -INF, INF)
    rng, sizes = np.random.default_rng(0), []

    def draw(size):
        sizes.append(min(size, 10_000))
        z = rng.normal(size=sizes[-1])
        z[0] = 1234567.8 if len(sizes) % 3 == 0 else z[0]
        return z

    assert wb.check(draw, law, n=30_000, ordered=False).passed
    assert sum(sizes) == 60_000


def test_widening_is_valid_for_a_biased_coin():
    n, error = 10**6, 1e-3
    heads = n // 2 + np.arange(0, 6000, 100)
    under_table = stats.binom.sf(heads, n, 0.5)
    under_truth = stats.binom.sf(heads, n, 0.5 * (1 + error))
    bounds = [widening.widened(p, widening.slack_of(error, n)) for p in under_table]
    assert (under_table < under_truth).all()
    assert (under_truth <= bounds).all()


def test_a_rough_function_widens_the_tests_until_nothing_can_pass():
    """An offset of 1e12 leaves errors of 1e-4 in the log density."""
    law = Density(lambda x: 1e12 + bell(x), -5, 5)
    values = np.arange(-50, 51) / 10
    probs = np.diff(stats.truncnorm(-5, 5).cdf(np.append(values - 0.05, 5.05)))

    def verdict(n):
        counts = np.random.default_rng(0).multinomial(n, probs)
        report = wb.check(values, law, counts=counts, rounding=0.1)
        return report.verdict, {note.code for note in report.notes} & {"widened", "too-coarse"}

    assert verdict(10**7) == ("pass", {"widened"})
    assert verdict(10**14) == ("inconclusive", {"too-coarse"})


def test_functions_written_in_torch():
    torch = optional_library("torch")
    scale = torch.tensor(2.0, requires_grad=True)
    law = Density(lambda x: -torch.square(x / scale) / 2, -INF, INF)
    assert law.sf(12) == pytest.approx(stats.norm.sf(6), rel=1e-9)


@pytest.mark.slow
def test_functions_written_in_jax_get_float64():
    jax = optional_library("jax")
    law = Density(lambda x: -jax.numpy.square(x) / 2, -INF, INF)
    assert law.sf(6) == pytest.approx(stats.norm.sf(6), rel=1e-9)
    assert jax.numpy.ones(1).dtype == np.float32


def test_a_law_survives_pickling():
    law = Density(bell, -INF, INF)
    assert pickle.loads(pickle.dumps(law)).sf(3) == law.sf(3)


@pytest.mark.slow
def test_a_stream_on_other_processes(monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 1000)
    options = {"n": 300_000, "seed": 0, "ordered": False}
    alone = wb.check(seeded_normal, Density(bell, -INF, INF), **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        spread = wb.check(seeded_normal, Density(bell, -INF, INF), executor=pool, **options)
        with pytest.raises(TypeError, match="cannot be sent to another process"):
            wb.check(seeded_normal, Density(lambda x: -x, 0, 1), executor=pool, **options)
    assert spread.passed
    assert spread.findings == alone.findings


@pytest.mark.slow
def test_a_sweep_finds_a_missed_peak_before_it_judges():
    def draw(rng, size):
        u = rng.integers(2**16, size=size) + 0.5
        z = special.ndtri(u % 2**15 / 2**15)
        return np.where(u > 2**15, 1234567.8 + 1e-4 * z, z)

    def rows(law):
        report = wb.sweep(draw, law, rng_library="numpy")
        return {row.name: row.status for row in report.findings}

    missed = Density(lambda x: bell_and_spike(x, 0.5), -INF, INF)
    exact = stats.Mixture([stats.Normal(), stats.Normal(mu=1234567.8, sigma=1e-4)])
    assert rows(missed) == rows(exact)
    assert "fail" in rows(Density(bell_and_spike, -INF, INF)).values()


@pytest.mark.slow
def test_a_density_as_the_law_of_a_kind():
    def law(shape):
        return Density(lambda x: (shape - 1) * np.log(x) - x, 0, INF)

    kind = wb.Kind("gamma", law, ordinary=[(2.0,), (0.1,)])
    rng = np.random.default_rng(0)
    options = {"seconds": None, "case": "gamma(0.1)"}
    assert wb.audit(kind, rng.standard_gamma, **options).passed
    clipped = wb.audit(kind, lambda a, size: rng.standard_gamma(a, size).clip(1e-20), **options)
    assert clipped.verdict == "fail"


@pytest.mark.slow
def test_a_density_imports_neither_torch_nor_jax():
    code = """
    import sys
    wb.check(np.linspace(0, 1, 100), wb.laws.Density(lambda x: 0, 0, 1))
    print({"torch", "jax"} & set(sys.modules))
    """
    assert run_python(code).strip() == "set()"
