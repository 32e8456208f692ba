"""The validator, judged on NumPy's samplers so that ours play no part."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special, stats

import workbench as wb

from support import failed, recorded

N = 200_000
DIE = np.full(6, 1 / 6)


@pytest.fixture
def g():
    return np.random.default_rng(11)


SOUND = {
    "normal": lambda g: (g.normal(3, 2, N), stats.norm(3, 2)),
    "unfrozen": lambda g: (g.normal(size=(100, 50)).tolist(), stats.norm),
    "float16": lambda g: (g.normal(size=10 * N).astype(np.float16), stats.norm()),
    "bfloat16": lambda g: (g.normal(size=10 * N).astype(ml_dtypes.bfloat16), stats.norm()),
    "float64 at its limit": lambda g: (g.normal(1e15, 1, N), stats.norm(1e15)),
    "uniform on a grid": lambda g: (
        np.append(g.random(N, np.float32), np.float32(0)),
        stats.uniform(),
    ),
    "uniform to nearest": lambda g: (
        g.random(5 * N).astype(np.float16).clip(0, 1 - 2**-11),
        stats.uniform(),
    ),
    "narrow float64 uniform": lambda g: (g.uniform(1e15, 1e15 + 1, N), stats.uniform(1e15, 1)),
    "mass piled on the ends": lambda g: (g.beta(0.1, 0.1, N), stats.beta(0.1, 0.1)),
    "underflow to zero": lambda g: (g.gamma(0.005, size=N), stats.gamma(0.005)),
    "heavy tails": lambda g: (g.standard_cauchy(N), stats.cauchy()),
    "poisson, shifted": lambda g: (g.poisson(3, N) + 0.5, stats.poisson(3, loc=0.5)),
    "wide binomial": lambda g: (g.binomial(10**8, 0.5, N), stats.binom(10**8, 0.5)),
    "certain": lambda g: (np.zeros(99), stats.binom(5, 0)),
    "rare event": lambda g: (g.random(N) < 1e-5, [1 - 1e-5, 1e-5]),
    "more classes than draws": lambda g: (g.integers(10**6, size=N), np.full(10**6, 1e-6)),
    "table": lambda g: (g.choice([-1.5, 7], N), stats.rv_discrete(values=([-1.5, 7], [0.5, 0.5]))),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_samplers_pass(g, name):
    wb.check(*SOUND[name](g)).assert_passed()


def with_value(x, value):
    x[7] = value
    return x


def shared_radius(g):
    angle = g.uniform(0, 2 * np.pi, (N // 2, 2))
    return np.sqrt(g.chisquare(2, (N // 2, 1))) * np.cos(angle)


def from_coarse_uniform(g):
    return special.ndtri((g.integers(2048, size=N) + 0.5) / 2048).astype(np.float16)


FAULTY = {
    "shifted": ("kolmogorov-smirnov", "too small", lambda g: (g.normal(0.03, 1, N), stats.norm())),
    "too wide": ("chi-square", "should", lambda g: (g.normal(0, 1.04, N), stats.norm())),
    "cut tails": ("tails", "A tail is cut", lambda g: (from_coarse_uniform(g), stats.norm())),
    "outlier": ("tails", "too heavy", lambda g: (with_value(g.normal(size=N), 9), stats.norm())),
    "nan": (
        "support",
        "1 of 200,000",
        lambda g: (with_value(g.random(N), np.nan), stats.uniform()),
    ),
    "only nan": ("support", "NaN", lambda g: (np.full(5, np.nan), stats.norm())),
    "negative": (
        "support",
        "-1e-09",
        lambda g: (with_value(g.exponential(size=N), -1e-9), stats.expon()),
    ),
    "cast": (
        "support",
        "upper bound 1",
        lambda g: (g.random(N).astype(np.float16), stats.uniform()),
    ),
    "scaled": (
        "support",
        "upper bound",
        lambda g: (1e6 + g.random(999, np.float32), stats.uniform(1e6, 1)),
    ),
    "index K": ("support", "such as 6", lambda g: (with_value(g.integers(6, size=N), 6), DIE)),
    "zero weight": ("support", "such as 0", lambda g: (with_value(np.ones(N), 0), [0, 1])),
    "fraction": (
        "support",
        "2.5",
        lambda g: (with_value(1.0 * g.poisson(3, N), 2.5), stats.poisson(3)),
    ),
    "rate": ("chi-square", "equal 1", lambda g: (g.random(5 * N) < 0.0119, [0.99, 0.01])),
    "lost tail": (
        "tails",
        "cut",
        lambda g: (g.integers(50_000, size=N), np.repeat([1, 0.001], 50_000) / 50_050),
    ),
    "twins": (
        "serial-dependence",
        "1 apart",
        lambda g: (np.repeat(g.random(500), 2), stats.uniform()),
    ),
    "shared radius": ("serial-dependence", "1 apart", lambda g: (shared_radius(g), stats.norm())),
    "sorted": (
        "serial-dependence",
        "ordered=False",
        lambda g: (np.sort(g.random(N)), stats.uniform()),
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_faults_are_named(g, name):
    test, words, make = FAULTY[name]
    report = wb.check(*make(g))
    assert (report.verdict, bool(report)) == ("fail", False)
    assert report.pvalue <= report.alpha
    assert test in failed(report)
    assert words in report[test].message


def test_distribution_and_order_are_judged_apart(g):
    x = g.normal(size=N)
    assert {row.aspect for row in wb.check(np.sort(x), stats.norm()).failures} == {"independence"}
    assert {row.aspect for row in wb.check(x + 1, stats.norm()).failures} == {"distribution"}
    unordered = wb.check(np.sort(x), stats.norm(), ordered=False)
    assert unordered.passed
    assert [finding.name for finding in unordered.skipped] == ["serial-dependence"]


@pytest.mark.parametrize("case", recorded("mxnet_samplers.json")["binomial_counts"])
def test_mxnets_recorded_binomials(case):
    law = stats.binom(case["n"], case["p"])
    report = wb.check(range(case["n"] + 1), law, counts=case["counts"])
    assert report.verdict == ("fail" if case["faulty"] else "pass")


@pytest.mark.parametrize("n", [1, 2, 50, 5000, N])
@pytest.mark.parametrize(
    "law", [stats.norm(), stats.norm(0.3, 1.1), stats.expon(-2), stats.uniform()]
)
def test_ks_equals_scipys(g, n, law):
    x = g.normal(size=n)
    ours, theirs = wb.check(x, law)["kolmogorov-smirnov"], stats.kstest(x, law.cdf)
    assert ours.statistic == pytest.approx(theirs.statistic, rel=1e-12)
    assert ours.pvalue == pytest.approx(theirs.pvalue, rel=0.02)


def test_ks_on_discrete_data_is_the_largest_gap_at_any_value(g):
    x, grid = g.poisson(30, 3000), np.arange(100)
    gaps = (x[:, None] <= grid).mean(axis=0) - stats.poisson.cdf(grid, 30)
    assert wb.check(x, stats.poisson(30))["kolmogorov-smirnov"].statistic == pytest.approx(
        abs(gaps).max()
    )


@pytest.mark.parametrize("n", [30, 6000])
def test_chi_square_on_classes_equals_scipys(g, n):
    x = g.integers(6, size=n)
    ours, theirs = wb.check(x, DIE)["chi-square"], stats.chisquare(np.bincount(x, minlength=6))
    assert (ours.statistic, ours.textbook_pvalue) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize("law", [stats.binom(40, 0.1), stats.gamma(2)])
def test_sparse_cells_are_pooled_and_reported(g, law):
    x = law.rvs(700, random_state=g)
    finding = wb.check(x, law)["chi-square"]
    edges = finding.details["edges"]
    observed = np.bincount(np.searchsorted(edges, x), minlength=len(edges) + 1)
    expected = 700 * np.diff(law.cdf(edges), prepend=0, append=1)
    assert expected.min() >= 5
    assert finding.details["observed"] == observed.tolist()
    assert finding.statistic == pytest.approx(stats.chisquare(observed, expected).statistic)


def test_rounding_names_the_grid(g):
    x = g.normal(170, 8, N)
    report = wb.check(5 * (x / 5).round(), stats.norm(170, 8))
    assert not report
    assert "rounding=5" in str(report.notes[0])
    assert wb.check(x.round(), stats.norm(170, 8), rounding=1)
    assert wb.check(x.round(1), stats.norm(170, 8), rounding=0.1)
    assert wb.check(
        x.astype(ml_dtypes.bfloat16).astype(float), stats.norm(170, 8), rounding="bfloat16"
    )
    assert not wb.check(np.floor(x), stats.norm(170, 8), rounding=1)


@pytest.mark.parametrize("n", [0, 1, 20])
def test_too_few_values_are_inconclusive(g, n):
    report = wb.check(g.normal(size=n), stats.norm())
    assert (report.verdict, report.passed) == ("inconclusive", False)
    with pytest.raises(AssertionError, match="too few"):
        report.assert_passed()


def test_an_unusual_result_is_suspicious_and_fails_at_a_usual_alpha():
    coin = {"source": [0, 1], "law": [0.5, 0.5], "counts": [5200, 4800]}
    report = wb.check(**coin)
    assert (report.verdict, report["chi-square"].status) == ("pass", "suspicious")
    assert "alpha=0.05" in report.notes[0].message
    assert wb.check(**coin, alpha=0.05).verdict == "fail"


def test_a_fault_of_the_size_that_a_pass_rules_out_is_caught(g):
    reach = wb.check(g.random(N), stats.uniform()).notes[-1].details
    assert not wb.check(g.random(N) < 0.5 + reach["cdf_gap"], [0.5, 0.5])
    assert not wb.check(g.random(N) * (1 - reach["tail_mass"]), stats.uniform())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"source": ["a"]}, TypeError, "source must be an array of real numbers"),
        ({"source": [[1], [1, 2]]}, ValueError, "source must be rectangular"),
        ({"source": np.ma.ones(3)}, TypeError, "masked"),
        ({"law": "gaussian"}, TypeError, "law must be a scipy.stats"),
        ({"law": stats.binom}, TypeError, r"write binom\(n, p\)"),
        ({"law": stats.norm(0, -1)}, ValueError, "scale=-1"),
        ({"law": stats.norm(np.nan)}, ValueError, "loc=nan"),
        ({"law": stats.norm([0, 1, 2])}, ValueError, r"\(3,\)"),
        ({"law": [0.2, 0.2]}, ValueError, "sum to 0.4"),
        ({"law": [1.5, -0.5]}, ValueError, r"law\[1\] is -0.5"),
        ({"law": np.eye(3)}, ValueError, r"\(3,\)"),
        ({"alpha": 0}, ValueError, "alpha"),
        ({"alpha": "5%"}, TypeError, "alpha"),
        ({"counts": [1]}, ValueError, "counts must have"),
        ({"counts": [1, 0.5]}, ValueError, r"counts\[1\] is 0.5"),
        ({"rounding": -1}, ValueError, "rounding"),
        ({"rounding": np.int8}, TypeError, "rounding"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        wb.check(**{"source": [0, 1], "law": stats.norm()} | arguments)


@pytest.mark.parametrize("n", [2000, 20_000, 65_448, 99_999])
def test_a_very_close_fit_is_no_failure(n):
    """SciPy's exact KS tail overflows at some such gaps."""
    for extra in range(0, 40, 3):
        ones = round(0.05 * n) + extra
        report = wb.check([0, 1], [0.95, 0.05], counts=[n - ones, ones])
        assert report["kolmogorov-smirnov"].pvalue > 0.3
