"""The same data gets the same verdict however it is passed, and a chain is not misjudged."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

import workbench as wb
from workbench.cli.reading.files import read_file
from workbench.cli.reading.request import FileRequest

from support import BFLOAT16, failed

NORMAL = stats.norm()
quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)


@pytest.fixture
def g():
    return np.random.default_rng(0)


def served(values):
    """A function that hands out these values in turn."""
    left = iter(values)
    return lambda size: [value for _, value in zip(range(size), left, strict=False)]


def through_a_file(values, path, form):
    np.savetxt(path, values, fmt=form)
    return read_file(path, FileRequest()).values


def distribution_rows(report):
    rows = (row for row in report.findings if row.aspect == "distribution")
    return {row.name: (row.status, pytest.approx(row.pvalue, rel=1e-6)) for row in rows}


@quick
@given(
    seed=seeds,
    dtype=st.sampled_from([np.int64, np.int16, np.float16, BFLOAT16, np.float32, np.float64]),
    n=st.integers(200, 20_000),
    shift=st.floats(0, 8),
)
def test_numbers_in_any_container(seed, dtype, n, shift, tmp_path_factory):
    """A shift of up to 8 standard errors gives verdicts on both sides of the threshold."""
    law, path = stats.norm(100, 15), tmp_path_factory.mktemp("data") / "values.csv"
    exact = np.random.default_rng(seed).normal(100 + 15 * shift / np.sqrt(n), 15, n)
    values = (exact.round() if np.dtype(dtype).kind == "i" else exact).astype(dtype)
    wide, report = values.astype(float), wb.check(values, law)
    others = [wide, values.tolist(), pd.Series(wide), through_a_file(wide, path, "%.18e")]
    reports = [wb.check(other, law) for other in others] + [wb.check(served(wide), law, n=n)]
    for other in reports:
        assert (other.verdict, other.pvalue) == (report.verdict, pytest.approx(report.pvalue))
    assert distribution_rows(wb.check(Counter(wide.tolist()), law)) == distribution_rows(report)


@quick
@given(seed=seeds, classes=st.sampled_from([2, 3, 10, 100]), n=st.integers(40, 3000))
def test_labels_and_integers(seed, classes, n):
    g = np.random.default_rng(seed)
    probs = g.dirichlet(np.full(classes, 0.5))
    drawn = g.choice(classes, n, p=g.dirichlet(1000 * probs + 0.3))
    names = np.array([f"label {k}" for k in range(classes)])
    by_name, report = dict(zip(names.tolist(), probs, strict=True)), wb.check(drawn, probs)
    for labels in (names[drawn], names[drawn].tolist(), pd.Series(names[drawn], dtype="category")):
        other = wb.check(labels, by_name)
        assert (other.verdict, other.pvalue) == (report.verdict, pytest.approx(report.pvalue))
    counted = wb.check(Counter(names[drawn].tolist()), by_name)
    assert distribution_rows(counted) == distribution_rows(report)


def test_a_rare_label_among_two():
    report = wb.check({"drop": 30, "none": 370}, {"drop": 0.01, "none": 0.99})
    assert "7.5% of the values are 'drop'" in report.failures[0].message


@pytest.mark.parametrize("form", ["%d", "%.18e"])
def test_rounded_measurements_pass_from_a_file(g, form, tmp_path):
    scores = g.normal(100, 15, 20_000).round().astype(int)
    assert wb.check(through_a_file(scores, tmp_path / "scores.csv", form), stats.norm(100, 15))


@pytest.mark.parametrize(
    ("values", "law"),
    [
        (np.zeros(500), stats.norm(0, 0.02)),
        (np.full(500, 1024.0), stats.norm(1024, 1)),
        (np.tile(np.arange(8.0), (500, 1)), stats.norm(np.arange(8), 0.01)),
    ],
)
def test_values_that_never_vary_are_not_excused_as_rounded(values, law):
    assert wb.check(values, law).verdict == "fail"


def autoregression(g, correlation, shape=100_000):
    noise = g.normal(size=shape)
    noise[1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=0)


def metropolis(g, step, n=50_000):
    x, chain = g.normal(), []
    for move, luck in zip(g.normal(0, step, n), g.exponential(size=n), strict=True):
        x += move * ((x + move) ** 2 - x**2 < 2 * luck)
        chain.append(x)
    return np.array(chain)


CHAINS = {
    "slow": (NORMAL, lambda g: autoregression(g, 0.99)),
    "too slow to thin": (NORMAL, lambda g: autoregression(g, 0.9999)),
    "Metropolis": (NORMAL, lambda g: metropolis(g, 2.4)),
    "Metropolis, mostly stuck": (NORMAL, lambda g: metropolis(g, 20)),
    "interleaved": (NORMAL, lambda g: autoregression(g, 0.995, (20_000, 8)).ravel()),
    "one chain in each row": (NORMAL, lambda g: autoregression(g, 0.995, (50_000, 4)).T),
    "more chains than steps": (NORMAL, lambda g: autoregression(g, 0.99, (300, 1000))),
    "many very short chains": (NORMAL, lambda g: autoregression(g, 0.999, (20, 2000)).T),
    "vectors": (stats.norm(np.zeros(3)), lambda g: autoregression(g, 0.995, (50_000, 3))),
    "labels": (
        {"up": 0.5, "down": 0.5},
        lambda g: np.where(autoregression(g, 0.9995) > 0, "up", "down"),
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_sound_chain_does_not_fail_when_its_order_is_waived(g, name):
    law, make = CHAINS[name]
    assert wb.check(make(g), law, ordered=False).verdict != "fail"


def test_the_step_that_is_given_makes_a_chain_pass(g):
    chain = metropolis(g, 2.4)
    report = wb.check(chain, NORMAL, ordered=False)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "dependent")
    step = report.main_finding.details["thin"]
    assert f"thin={step}" in report.main_finding.message
    assert wb.check(chain, NORMAL, thin=step) == wb.check(chain[::step], NORMAL)
    assert wb.check(chain, NORMAL, thin=step)
    assert {row.aspect for row in wb.check(chain, NORMAL).failures} == {"independence"}


def test_a_long_stream_is_thinned_across_its_chunks(g, long_streams):
    chain = autoregression(g, 0.9, 100_003)
    report = wb.check(served(chain), NORMAL, n=chain.size, thin=97)
    assert report.passed
    assert report["chi-square"] == wb.check(chain[::97], NORMAL)["chi-square"]


def test_dependence_excuses_nothing_else(g):
    wrong_target = wb.check(metropolis(g, 2.4) * 1.3, NORMAL, ordered=False)
    assert "still fail" in wrong_target["thinned"].message
    assert "location" in failed(wb.check(np.sort(g.normal(0.1, 1, 10**4)), NORMAL, ordered=False))
    grouped = ["b"] * 300 + ["a"] * 300 + ["c"] * 400
    assert wb.check(grouped, {"a": 0.4, "b": 0.4, "c": 0.2}, ordered=False).verdict == "fail"
    shards = np.sort(g.poisson(4, (4, 5000))).ravel()
    assert wb.check(shards, stats.poisson(3), ordered=False).verdict == "fail"
    two_laws = np.r_[g.normal(size=20_000), g.normal(0.4, 1, 20_000)]
    assert wb.check(two_laws, NORMAL, ordered=False).verdict == "fail"
    with_nan = np.append(autoregression(g, 0.99), np.nan)
    assert "support" in failed(wb.check(with_nan, NORMAL, ordered=False))


@pytest.mark.parametrize("options", [{"thin": 0}, {"thin": 1.5}, {"thin": 2, "counts": [1, 1]}])
def test_a_bad_step_is_refused(options):
    with pytest.raises(ValueError, match="thin"):
        wb.check([0, 1], [0.5, 0.5], **options)


def test_half_floats_are_compared_alike_in_a_list(g):
    half, other = g.normal(size=300_000).astype(np.float16), g.normal(size=300_000)
    as_array, as_list = wb.compare(half, other), wb.compare(half.tolist(), other)
    assert (as_list.verdict, as_list.against) == ("pass", as_array.against)
    assert not wb.compare(g.choice([0.5, 1.25], 500), g.choice([0.5, 1.2501], 500))
