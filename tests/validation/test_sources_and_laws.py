"""Streams, other libraries' arrays, and laws beyond one SciPy distribution."""

import importlib
import importlib.util
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import failed, skip_outside_ci

DIE = np.full(6, 1 / 6)


@pytest.fixture
def g():
    return np.random.default_rng(3)


def library(name):
    """Import an optional library. If it is missing, skip the test, or fail it in CI."""
    if not importlib.util.find_spec(name):
        skip_outside_ci(f'this needs {name}: pip install ".[peers]"')
    return importlib.import_module(name)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.uniform(), stats.poisson(4), stats.binom(10**7, 0.5)]
)
def test_a_stream_gets_the_counts_that_its_whole_array_gets(g, law, long_streams):
    data = law.rvs(100_003, random_state=g).astype(np.float32)
    parts = iter(np.array_split(data, 7))
    streamed, whole = wb.check(lambda size: next(parts), law, n=data.size), wb.check(data, law)
    streamed.assert_passed()
    assert streamed.subject == whole.subject
    for name in ("support", "chi-square", "tails", "location", "spread"):
        assert streamed[name] == whole[name]
    gap = streamed["kolmogorov-smirnov"]
    assert 0.5 < gap.statistic / whole["kolmogorov-smirnov"].statistic <= 1 + 1e-9
    assert "lower bound" in gap.message


def test_seeds_are_distinct_and_repeatable():
    seeds = []

    def draw(size, seed):
        seeds.append(seed)
        return np.random.default_rng(seed).normal(size=size)

    first = wb.check(draw, stats.norm(), n=1e5, seed=0)
    assert first.passed
    assert len(set(seeds)) == len(seeds) > 1
    assert (
        first
        == wb.check(draw, stats.norm(), n=1e5, seed=0)
        != wb.check(draw, stats.norm(), n=1e5, seed=1)
    )


def test_faults_in_a_stream(g, long_streams):
    reseeded = wb.check(lambda size: np.random.default_rng(0).normal(size=size), stats.norm())
    assert "repeated-blocks" in failed(reseeded)
    clipped = wb.check(lambda size: g.normal(size=size).clip(-4, 4), stats.norm())
    assert [finding.name for finding in clipped.failures] == ["tails", "atoms"]
    assert failed(wb.check(lambda size: np.full(size, np.nan), stats.norm(), n=99)) == {"support"}


def test_a_streams_memory_does_not_grow(g):
    peaks = []
    for n in (2**24, 2**25):
        tracemalloc.start()
        wb.check(lambda size: g.random(size) < 0.5, [0.5, 0.5], n=n)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_pytorch_and_jax_arrays(g):
    torch, jax, z = library("torch"), library("jax"), g.normal(size=2_000_000)
    for array, dtype in (
        (torch.tensor(z, dtype=torch.bfloat16, requires_grad=True), "bfloat16"),
        (torch.tensor(z, dtype=torch.float32).reshape(1000, -1).T, "float32"),
        ((1j * torch.tensor(z).float()).conj().imag, "float32"),
        (jax.numpy.asarray(z, "bfloat16"), "bfloat16"),
    ):
        report = wb.check(array, stats.norm())
        report.assert_passed()
        assert report.against.endswith(dtype)


def test_dependence_along_an_axis_is_told_from_the_distribution(g):
    x = g.random((40, 3, 3001))
    x[1::2] = np.where(g.random(x[::2].shape) < 0.1, x[::2], x[1::2])
    report = wb.check(x, stats.uniform())
    assert "axis-dependence" in failed(report)
    assert "axis 0" in report["axis-dependence"].message
    assert report.by_aspect == "Distribution: no departure found. Independence: FAILS."


@pytest.mark.parametrize(("law", "length"), [(stats.norm(), 500), (stats.bernoulli(0.1), 30_000)])
def test_a_block_copied_to_any_place_is_found(g, law, length):
    x = law.rvs(1_000_000, random_state=g)
    x[777_777:][:length] = x[12_345:][:length]
    assert wb.check(x, law).failures[0].name == "repeated-blocks"


def test_rare_classes_are_judged_together_wherever_they_lie(g):
    weights = np.tile([1, 1e-3], 20_000)
    report = wb.check(2 * g.integers(20_000, size=100_000), weights / weights.sum())
    assert failed(report) == {"rare-classes", "digits"}


def test_location_and_spread_are_sized(g):
    assert "0.1 standard" in wb.check(g.normal(0.1, 1, 10**6), stats.norm())["location"].message
    assert "1.2" in wb.check(g.normal(0, 1.24**0.5, 10**6), stats.norm())["spread"].message


def test_labels(g):
    law = {"heads": 0.5, "<tails>": 0.5}
    flips = g.choice(list(law), 500).tolist()
    assert wb.check(flips, law)
    assert wb.check(lambda size: g.choice(list(law), size), law, n=999)
    assert "'edge'" in wb.check([*flips, "edge"], law)["support"].message
    assert "equal 'heads'" in wb.check(list(law), law, counts=[700, 300])["chi-square"].message


def test_die_rolls_from_1_get_the_call_that_was_meant(g):
    source, law = g.integers(1, 7, 600), DIE
    message = wb.check(source, law)["support"].message
    for call in (
        "check(np.asarray(source) - 1, law)",
        "check(source, dict(enumerate(law, start=1)))",
    ):
        assert call in message
        assert eval(f"wb.{call}")


def test_common_slips_get_advice(g):
    assert "counts=source" in wb.check([8, 12, 9, 11, 10, 10], DIE)["support"].message
    coin = wb.check({"H": 65, "T": 35}, {"H": 0.5, "T": 0.5})
    assert (coin.n, coin["chi-square"].status) == (100, "suspicious")
    heights = g.normal(170, 8, 5000).round()
    assert "Rounding may be the cause" in wb.check(heights / 100, "normal").failures[0].message
    assert wb.check(heights.astype(int), "normal")
    assert wb.check([18, 32, 50], stats.multinomial(100, [0.2, 0.3, 0.5]), alpha=0.05)
    with pytest.raises(ValueError, match="it must take the size"):
        wb.check(g.normal, stats.norm())


def test_a_small_table_gets_nearly_its_textbook_pvalue():
    finding = wb.check(range(6), DIE, counts=[5, 8, 9, 8, 10, 20], alpha=0.05)["chi-square"]
    assert finding.pvalue == pytest.approx(finding.textbook_pvalue, rel=0.2)


def test_the_normal_family(g):
    x = g.normal(170, 8, 200)
    report = wb.check(x, "normal")
    assert report.passed
    assert report["kolmogorov-smirnov"].statistic == pytest.approx(
        stats.kstest(stats.zscore(x, ddof=1), "norm").statistic
    )
    lilliefors = stats.goodness_of_fit(stats.norm, x, statistic="ks", random_state=0).pvalue
    assert report["kolmogorov-smirnov"].pvalue == pytest.approx(lilliefors, abs=0.03)
    assert wb.check(g.normal(0, 1, 10**6).round(), "normal", rounding=1)
    assert wb.check(lambda size: g.normal(3, 2, size), "normal", n=5000)
    assert not wb.check(g.exponential(size=100), "normal", alpha=0.05)
    assert not wb.check(np.ones(100), "normal")


def test_multinomial_rows(g):
    probs = [0.1, 0.2, 0.3, 0.15, 0.25, 0]
    law = stats.multinomial(20, probs)
    assert wb.check(g.multinomial(20, probs, (100, 50)), law)
    assert wb.check(lambda size: g.multinomial(20, probs, size), law, n=5000)
    rows, counts = np.unique(g.multinomial(20, probs, 5000), axis=0, return_counts=True)
    assert wb.check(rows, law, counts=counts)
    assert "spread" in failed(wb.check(2 * g.multinomial(10, probs, 5000), law))
    assert "support" in failed(wb.check(g.multinomial(19, probs, 50), law))
    with pytest.raises(ValueError, match="rows of 6 counts"):
        wb.check(np.ones((9, 5)), law)


def test_heavy_tailed_and_rounded_discrete_laws(g):
    assert wb.check(g.zipf(1.5, 100_000), stats.zipf(1.5))
    assert not wb.check(g.zipf(1.52, 100_000), stats.zipf(1.5))
    assert wb.check(g.binomial(10**4, 0.5, 100_000).astype(np.float16), stats.binom(10**4, 0.5))


@pytest.mark.parametrize(
    ("coarsen", "advice"),
    [
        (lambda x: x.round(2), "rounding=0.01"),
        (lambda x: x.astype(np.float16).astype(float), "rounding='float16'"),
        (lambda x: x.astype(np.float32).astype(float), "rounding='float32'"),
        (lambda x: (np.floor(x * 2**16) / 2**16).astype(np.float32), "rounding=2**-16"),
    ],
)
def test_a_coarse_grid_is_named(g, coarsen, advice):
    assert advice in wb.check(coarsen(g.random(1000)), stats.uniform())["resolution"].message


def test_sound_grids_get_no_note(g):
    for x, law in (
        (g.random(9999), stats.uniform()),
        (2 * g.random(9999, "f4") - 1, stats.uniform(-1, 2)),
    ):
        assert [note.name for note in wb.check(x, law).notes if note.name == "resolution"] == []


def test_the_draws_needed_are_enough_and_not_ten_times_too_many(g):
    faults = [
        ({"cdf_gap": 0.01}, lambda n: (g.random(n) < 0.51, [0.5, 0.5])),
        ({"tail_mass": 1e-4}, lambda n: (g.random(n) * (1 - 1e-4), stats.uniform())),
        ({"rate": 0.01, "rate_error": 0.002}, lambda n: (g.random(n) < 0.012, [0.99, 0.01])),
    ]
    for fault, make in faults:
        n = wb.draws_needed(**fault)
        assert not wb.check(*make(n))
        assert wb.check(*make(n // 50))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.draws_needed(), "pass cdf_gap"),
        (lambda: wb.draws_needed(rate=0.1), "go together"),
        (lambda: wb.draws_needed(cdf_gap=0), "cdf_gap must be"),
        (lambda: wb.check([1], DIE, n=5), "for a source that is a function"),
        (lambda: wb.check(np.zeros, DIE, counts=[1]), "for a source that is an array"),
        (lambda: wb.check(np.zeros, DIE, n=0.5), "n must be a whole number"),
        (lambda: wb.check(lambda size: [], DIE), "returned no values"),
        (lambda: wb.check(np.broadcast_to(0, 2**40), DIE), "pass a function"),
        (lambda: wb.check([1], np.broadcast_to(0, 2**40)), "law may have"),
        (lambda: wb.check([1], stats.binom(1e18, 0.5)), "may reach"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_digits_of_negative_whole_numbers_pass():
    draws = np.random.default_rng(0).integers(-10_000, -724, 500_000)
    wb.check(draws, stats.randint(-10_000, -724), ordered=False).assert_passed()


@pytest.mark.parametrize(("a", "b"), [(1.44, 0.0258), (3000, 0.0086)])
def test_the_last_bit_does_not_count_where_a_density_soars_at_its_end(a, b):
    """NumPy's x / (x + y) favours some of the last floats below 1, each of which is likely here."""
    g = np.random.default_rng(0)
    wb.check(g.beta(a, b, 1_000_000), stats.beta(a, b), ordered=False).assert_passed()
    assert not wb.check(g.beta(a, 1.05 * b, 1_000_000), stats.beta(a, b), ordered=False)
