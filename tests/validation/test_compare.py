"""`compare` on samples of single values."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import BFLOAT16, failed

N = 100_000
ZIPF = 1 / np.arange(10, 5010) / (1 / np.arange(10, 5010)).sum()


def classes(g, kept=True, n=N):
    """In an order that says nothing about their chances."""
    probs = ZIPF * kept
    return g.choice(ZIPF.size, n, p=probs / probs.sum()) * 1237 % ZIPF.size


ALIKE = {
    "unequal sizes": lambda g: (g.normal(size=N), g.normal(size=300)),
    "ties": lambda g: (g.normal(size=N).round(1), g.normal(size=5000).round(1)),
    "float64 and float16": lambda g: (g.normal(size=N), g.normal(size=N).astype("f2")),
    "float16 and bfloat16": lambda g: (
        g.normal(size=10 * N).astype("f2"),
        g.normal(size=10 * N).astype(BFLOAT16),
    ),
    "integers and floats": lambda g: (g.poisson(3, N), g.poisson(3, N).astype("f4")),
    "truth values": lambda g: (g.random(N) < 0.3, g.binomial(1, 0.3, 999)),
    "64-bit words": lambda g: tuple(g.integers(2**64, size=(2, N), dtype="u8")),
    "many classes": lambda g: (classes(g), classes(g, n=N // 3)),
    "labels": lambda g: (g.choice(list("abc"), N), g.choice(list("abc"), 999).tolist()),
    "tuples": lambda g: tuple([*map(tuple, rows)] for rows in g.integers(3, size=(2, 999, 2))),
    "counts": lambda g: (Counter(g.integers(6, size=999).tolist()), g.integers(6, size=999)),
    "one value": lambda g: (np.ones(1000), np.ones(500)),
}
UNLIKE = {
    "too-low": lambda g: (g.normal(size=N), g.normal(0.05, 1, N)),
    "too-narrow": lambda g: (g.normal(size=N), g.normal(0, 1.04, N)),
    "tail-cut": lambda g: (g.normal(size=N), stats.truncnorm(-3.2, 3.2).rvs(N, g)),
    "value-too-seldom": lambda g: (g.normal(size=N), g.normal(size=N) * (g.random(N) > 0.001)),
    "value-too-often": lambda g: (classes(g), classes(g, np.arange(5000) != 100)),
    "rare-classes-off": lambda g: (classes(g), classes(g, ZIPF.cumsum() < 0.99)),
    "digits-off": lambda g: (g.integers(N, size=N), 2 * g.integers(N // 2, size=N)),
    "lumpy": lambda g: (g.integers(5000, size=3 * N), g.integers(2**14, size=3 * N) * 5000 >> 14),
    "counts-off": lambda g: (Counter(a=500, b=500), Counter(a=700, b=300)),
    "not-finite": lambda g: (g.normal(size=999), np.append(g.normal(size=999), np.nan)),
    "sorted": lambda g: (g.normal(size=999), np.sort(g.normal(size=999))),
    "cdf-gap": lambda g: (np.full(999, 2**60), 2**60 + g.integers(2, size=999)),
}


@pytest.fixture
def g():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ALIKE)
def test_samples_of_one_law_pass(name, g):
    report = wb.compare(*ALIKE[name](g))
    assert report.passed
    assert 0 < report.reach.cdf_gap < 0.5


@pytest.mark.parametrize("code", UNLIKE)
def test_a_difference_is_found_in_either_order(code, g):
    a, b = UNLIKE[code](g)
    report = wb.compare(a, b)
    assert code in {finding.code for finding in report.failures}
    assert failed(wb.compare(b, a)) == failed(report)


def test_a_uniform_may_round_down_and_a_step_may_be_stated(g):
    ours = wb.Generator(0, backend="numpy").uniform(size=10 * N, dtype="f2")
    assert wb.compare(g.random(10 * N), ours)
    fine, coarse = g.normal(size=N).round(2), g.normal(size=N).round(1)
    assert "rounding=" in wb.compare(fine, coarse)["single-values"].message
    assert wb.compare(fine, coarse, rounding=0.1)


@pytest.mark.parametrize("sizes", [(300, 300), (5000, 200), (20_000, 20_000)])
def test_the_reach_keeps_its_word(sizes, g):
    reach = wb.compare(g.random(sizes[0]), g.random(sizes[1])).reach
    for n, m in (sizes, sizes[::-1]):
        assert not wb.compare(g.random(n), g.random(m) + reach.cdf_gap)
        assert not wb.compare(g.random(n), g.random(m) * (1 - reach.tail_mass))


@pytest.mark.parametrize("draw", [lambda g, n: g.normal(size=n), lambda g, n: g.zipf(1.5, n)])
def test_false_alarms_stay_within_alpha(draw, g):
    alarms = sum(
        wb.compare(draw(g, 400), draw(g, 90), ordered=False).pvalue < 0.1 for _ in range(99)
    )
    assert stats.binom.sf(alarms - 1, 99, 0.1) > 1e-4


def test_too_few_values_are_inconclusive():
    assert wb.compare([1.5, 2, 3], [4, 5.5]).verdict == "inconclusive"


def test_two_functions_get_independent_streams_from_one_seed():
    firsts = []

    def draw(rng, size):
        values = rng.normal(size=size)
        firsts.append(values[0])
        return values

    report = wb.compare(draw, draw, n=10_000, rng_library="numpy", seed=5)
    assert (report.verdict, report.seed, len(set(firsts))) == ("pass", 5, len(firsts))
    assert wb.compare(draw, draw, n=10_000, rng_library="numpy", seed=5) == report

    def plain(rng, size):
        return [rng.gauss(0, 1) for _ in range(size)]

    assert wb.compare(draw, plain, n=10_000, rng_library=("numpy", "random"))


def test_a_report_is_saved_with_its_charts(g, tmp_path):
    report = wb.compare(*UNLIKE["tail-cut"](g))
    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report
    report.save(tmp_path / "report.html")
    assert "tails differ" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "other", [[3.2, -1.5], [2, 3, 4], ["a", "b"], np.random.default_rng().normal]
)
def test_check_points_here_when_its_law_is_a_sample(other):
    with pytest.raises((ValueError, TypeError), match=r"wb\.compare"):
        wb.check([1.0, 2.0], other)


@pytest.mark.parametrize(
    ("b", "options", "words"),
    [
        (stats.norm(), {}, r"wb\.check"),
        ({"a": 0.5, "b": 0.5}, {}, r"wb\.check"),
        ([], {}, "must hold 1 to"),
        ([1, 2], {"seed": 1}, "are functions"),
        (["a"], {"rounding": 1}, "labels"),
        (lambda key, size: 0, {}, "rng_library"),
    ],
)
def test_bad_input_is_refused(b, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        wb.compare([1.0, 2.0], b, **options)
