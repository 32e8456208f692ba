"""The searches find a fault of order wherever it lies, and name it."""

import math

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.data import arrangement

from contrasts import lcg
from support import failed

NORMAL = stats.norm()
UNIFORM = stats.uniform()
COIN = [0.5, 0.5]


@pytest.fixture
def g():
    return np.random.default_rng(0)


def averaged(g, n, lag, start=0, stop=None):
    """Return normals, of which those from `start` to `stop` depend on the one `lag` on."""
    z = g.normal(size=n + lag)
    z[:n][start:stop] = ((z[lag:] + z[:-lag]) / math.sqrt(2))[start:stop]
    return z[:n]


def echoed(g, x, lag, rate):
    """Copy a share `rate` of the values to the place `lag` further on."""
    places = np.flatnonzero(g.random(x.size - lag) < rate)
    x[places + lag] = x[places]
    return x


def shared_magnitudes(g):
    """Return normals 777 apart whose signs are independent, but whose sizes are not."""
    x = g.normal(size=(20, 2, 777))
    x[:, 1] = np.sign(x[:, 1]) * NORMAL.isf((2 * NORMAL.sf(abs(x[:, 0])) + 0.05) % 1 / 2)
    return x.ravel()


def signs_multiply(g, width):
    """Return groups of normals in which the last sign is the product of the others."""
    x = g.normal(size=(3000, width))
    x[:, -1] = abs(x[:, -1]) * np.sign(x[:, :-1]).prod(axis=1)
    return x.ravel()


def lagged_fibonacci(g, near=24, far=55, n=10_000):
    u = list(g.random(far))
    while len(u) < n:
        u.append((u[-near] + u[-far]) % 1)
    return u


def changed(g, change, shape=(1000, 100)):
    """Return normals, of which `change` gives an index and the values to put there."""
    x = g.normal(size=shape)
    index, values = change(x)
    x[index] = values
    return x


def strata(g, shape):
    """Return rows of uniforms that each hold exactly one value from every equal slice."""
    return (g.random(shape).argsort(axis=1) + g.random(shape)) / shape[1]


def with_copied_rows(x, count):
    """Copy the first rows over the last ones, in an order that no single lag describes."""
    x[-count:] = x[np.arange(count) ** 2]
    return x


def mirrored(g):
    before, half = g.normal(size=70), g.normal(size=2000)
    return np.r_[before, half, -half[::-1]]


def symmetric(g):
    upper = np.triu(g.random((60, 60)) < 0.5)
    return upper | upper.T


def centred(x):
    return (x - x.mean(axis=1, keepdims=True)) / math.sqrt(1 - 1 / x.shape[1])


COLUMN = np.s_[:, 85]
#: Each fault has a law, a maker of its data, and the code and some words of a finding that fails.
FAULTS = {
    "lag 10": (NORMAL, lambda g: averaged(g, 20_000, 10), "dependent-at-a-lag", "10 apart"),
    "a long lag": (NORMAL, lambda g: averaged(g, 10**5, 70_001), "dependent-at-a-lag", "70,001"),
    "a lag in a short stretch": (
        NORMAL,
        lambda g: averaged(g, 400_000, 13, 300_032, 301_056),
        "dependent-at-a-lag",
        "13 apart depend on each other from about position ",
    ),
    "magnitudes alone": (NORMAL, shared_magnitudes, "dependent-at-a-lag", "777 apart"),
    "antithetic halves": (
        NORMAL,
        lambda g: np.outer([1, -1], g.normal(size=501)).ravel(),
        "dependent-at-a-lag",
        "501 apart",
    ),
    "batches that come twice": (
        COIN,
        lambda g: g.integers(2, size=(100, 24)).repeat(2, axis=0).ravel(),
        "dependent-at-a-lag",
        "24 apart",
    ),
    "a rare event's echo": (
        [0.998, 0.002],
        lambda g: echoed(g, g.random(10**5) < 0.002, 333, 0.3),
        "dependent-at-a-lag",
        "333 apart",
    ),
    "a few copies among many classes": (
        stats.randint(0, 1000),
        lambda g: echoed(g, g.integers(1000, size=50_000), 37, 0.006),
        "dependent-at-a-lag",
        "37 apart are too often equal",
    ),
    "a few copies at a long lag, beside a common class": (
        np.r_[0.2, np.full(400, 0.002)],
        lambda g: echoed(g, (g.integers(500, size=80_000) - 99).clip(0), 20_011, 0.015),
        "dependent-at-a-lag",
        "20,011 apart are too often equal",
    ),
    "short rows that come twice": (
        COIN,
        lambda g: with_copied_rows(g.integers(2, size=(3000, 50)), 3),
        "repeated-row",
        "repeats row",
    ),
    "short columns that come twice": (
        COIN,
        lambda g: with_copied_rows(g.integers(2, size=(3000, 50)), 3).T,
        "repeated-row",
        "repeats column",
    ),
    "pairs of normals that come twice": (
        NORMAL,
        lambda g: with_copied_rows(g.normal(size=(20_000, 2)), 5),
        "repeated-row",
        "repeats row",
    ),
    "short slices that come twice": (
        stats.randint(0, 1000),
        lambda g: with_copied_rows(g.integers(1000, size=(2000, 4)), 8).reshape(50, 40, 4),
        "repeated-row",
        "Slice [49, ",
    ),
    "RANDU": (
        UNIFORM,
        lambda g: np.array(lcg(65539, 0, 2**31, 1, 2000)) / 2**31,
        "dependent-in-tuples",
        "9 u[i] - 6 u[i + 1] + u[i + 2]",
    ),
    "a third sign": (NORMAL, lambda g: signs_multiply(g, 3), "dependent-in-tuples", "i + 1"),
    "a seventh sign": (NORMAL, lambda g: signs_multiply(g, 7), "dependent-in-tuples", "i + 6"),
    "a sum of two far values": (UNIFORM, lagged_fibonacci, "dependent-in-tuples", "i + 55"),
    "a sum of two near values, in a short stretch": (
        UNIFORM,
        lambda g: np.r_[g.random(9000), lagged_fibonacci(g, 5, 17, 500), g.random(9000)],
        "dependent-in-tuples",
        "i + 17",
    ),
    "the signs of three columns": (
        NORMAL,
        lambda g: changed(g, lambda x: (COLUMN, abs(x[COLUMN]) * np.sign(x[:, 4] * x[:, 33]))),
        "dependent-in-tuples",
        "Columns 4, 33 and 85",
    ),
    "a short sorted run": (
        NORMAL,
        lambda g: changed(g, lambda x: (np.s_[700:750], np.sort(x[700:750])), 50_000),
        "dependent-at-a-lag",
        "sorted from about position",
    ),
    "a band that goes missing for a while": (
        UNIFORM,
        lambda g: np.r_[g.random(40_000), (0.32 + 0.98 * g.random(20_000)) % 1, g.random(40_000)],
        "drift",
        "0 of those from about",
    ),
    "a sum of two values that lie far apart": (
        UNIFORM,
        lambda g: np.r_[g.random(5000), lagged_fibonacci(g, 273, 607, 20_000)],
        "dependent-in-tuples",
        "i + 607",
    ),
    "a column that is a function of another": (
        UNIFORM,
        lambda g: NORMAL.cdf(
            changed(g, lambda x: (COLUMN, NORMAL.ppf(16 * NORMAL.cdf(x[:, 33]) % 1)))
        ),
        "dependent-pair",
        "Columns 33 and 85",
    ),
    "a mirror image": (NORMAL, mirrored, "dependent-at-a-lag", "i and 4,139 - i"),
    "antithetic pairs, shuffled": (
        NORMAL,
        lambda g: g.permutation(np.outer([1, -1], g.normal(size=5000)).ravel()),
        "too-even",
        "mirrors",
    ),
    "a symmetric matrix": (COIN, symmetric, "dependent-pair", "[j, i]"),
    "a shifted column, flattened": (
        NORMAL,
        lambda g: changed(g, lambda x: (COLUMN, x[COLUMN] + 0.5)).ravel(),
        "line-off",
        "rows of 100, the data's column 85",
    ),
    "a sorted line along a middle axis": (
        NORMAL,
        lambda g: changed(g, lambda x: (np.s_[7, :, 3], np.sort(x[7, :, 3])), (20, 60, 40)),
        "line-in-order",
        "Slice [7, :, 3]",
    ),
    "four signs that are evenly spaced": (
        NORMAL,
        lambda g: signs_multiply(g, 4)[:2800].reshape(100, 7, 4).swapaxes(1, 2).ravel(),
        "dependent-in-tuples",
        "i + 21",
    ),
    "equal columns": (
        NORMAL,
        lambda g: changed(g, lambda x: (COLUMN, x[:, 33])),
        "dependent-pair",
        "Columns 33 and 85",
    ),
    "opposite columns among very many": (
        NORMAL,
        lambda g: changed(g, lambda x: (np.s_[:, 8500], -x[:, 33]), (64, 15_000)),
        "dependent-pair",
        "Columns 33 and 8500",
    ),
    "correlated rows": (
        NORMAL,
        lambda g: changed(g, lambda x: (70, 0.6 * x[3] + 0.8 * x[70]), (100, 1000)),
        "dependent-pair",
        "Rows 3 and 70",
    ),
    "a shifted column": (
        NORMAL,
        lambda g: changed(g, lambda x: (COLUMN, x[COLUMN] + 0.5)),
        "line-off",
        "Column 85 has values that are higher",
    ),
    "a uniform column of the right variance": (
        NORMAL,
        lambda g: changed(g, lambda x: (COLUMN, math.sqrt(12) * (g.random(len(x)) - 0.5))),
        "line-off",
        "Column 85",
    ),
    "a narrow slice": (
        NORMAL,
        lambda g: changed(g, lambda x: (np.s_[:, 7], 0.6 * x[:, 7]), (30, 40, 30)),
        "line-off",
        "Slice [:, 7, :] has values that are less spread out",
    ),
    "a sorted row": (
        NORMAL,
        lambda g: changed(g, lambda x: (85, np.sort(x[85])), (1000, 52)),
        "line-in-order",
        "Row 85",
    ),
    "masks of an exact count": (
        stats.bernoulli(0.032),
        lambda g: g.random((100, 2000)).argsort(axis=1) < 64,
        "totals-too-even",
        "totals of the rows",
    ),
    "centred columns": (
        NORMAL,
        lambda g: centred(g.normal(size=(100, 500))).T,
        "totals-too-even",
        "columns",
    ),
    "a few standardised columns": (
        NORMAL,
        lambda g: stats.zscore(g.normal(size=(5000, 6))),
        "totals-too-even",
        "6 columns are all but equal",
    ),
    "rows of one length": (
        NORMAL,
        lambda g: stats.uniform_direction(100).rvs(300, random_state=g) * 10,
        "totals-too-even",
        "sums of squares of the rows",
    ),
    "strata in flat blocks": (
        UNIFORM,
        lambda g: strata(g, (100, 370)).ravel(),
        "totals-too-even",
        "blocks of",
    ),
    "strata that begin part-way": (
        UNIFORM,
        lambda g: np.r_[g.random(20_011), strata(g, (60, 97)).ravel(), g.random(9000)],
        "totals-too-even",
        "blocks of 97 values",
    ),
    "rows of an exact count in one stretch": (
        COIN,
        lambda g: np.r_[g.random((331, 44)), strata(g, (70, 44)), g.random((99, 44))] < 0.5,
        "totals-too-even",
        "totals of the rows",
    ),
    "a short stretch that is off": (
        NORMAL,
        lambda g: changed(g, lambda x: (np.s_[77_000:77_100], x[77_000:77_100] + 1.5), 200_000),
        "stretch-off",
        "higher",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_named(g, name):
    law, make, code, words = FAULTS[name]
    report = wb.check(make(g), law)
    named = [row for row in report.failures if row.code == code and words in row.message]
    assert named, report
    assert report.failures[0].aspect == "independence"


@pytest.mark.parametrize(
    "name",
    [
        "a long lag",
        "RANDU",
        "equal columns",
        "masks of an exact count",
        "short rows that come twice",
    ],
)
def test_a_long_stream_shows_it_too(g, name, long_streams):
    law, make, code, _ = FAULTS[name]
    data = make(g)
    parts = iter(np.array_split(data, 10))
    report = wb.check(lambda size: next(parts), law, n=data.size)
    assert code in {row.code for row in report.failures}


def test_a_share_of_long_data_is_searched_and_the_report_says_so(g, monkeypatch):
    monkeypatch.setattr(arrangement, "MOST_KEPT", 20_000)
    monkeypatch.setattr("workbench.validation.judging.notes.MOST_KEPT", 20_000)
    assert "saw 20,000" in wb.check(g.normal(size=10**5), NORMAL)["not-examined"].message
    late = wb.check(averaged(g, 10**5, 10, start=85_000), NORMAL)["serial-dependence"]
    assert late.status == "fail"
    assert "from about position 8" in late.message


def test_a_lag_is_found_in_a_sequence_that_is_folded(g, monkeypatch):
    monkeypatch.setattr("workbench.validation.battery.lags._LONGEST_TRANSFORM", 2**13)
    report = wb.check(np.outer([1, -1], g.normal(size=2**15)).ravel(), NORMAL)
    assert "32,768 apart" in report.failures[0].message


def test_one_short_copy_in_a_long_array_is_found(g):
    x = g.normal(size=10**6)
    x[900_000:900_008] = x[123:131]
    assert "repeated-blocks" in failed(wb.check(x, NORMAL))


def test_rows_are_compared_within_a_slice_that_is_too_large_to_see_whole(g, monkeypatch):
    monkeypatch.setattr("workbench.validation.battery.repeated_rows._MOST_OF_AN_ARRAY", 20_000)
    x = g.integers(2, size=(2, 1000, 50))
    assert "short rows that repeat, after" in wb.check(x, COIN)["not-examined"].message
    with_copied_rows(x[0, :300], 3)
    assert "repeated-rows" in failed(wb.check(x, COIN))


def test_a_narrow_stretch_is_not_first_blamed_on_a_lag(g):
    x = g.normal(size=10_000)
    x[4000:4300] *= 0.05
    assert "less spread out" in wb.check(x, NORMAL).failures[0].message


def test_rows_that_repeat_because_the_law_is_wrong_are_not_blamed_on_order(g):
    report = wb.check(g.random((2000, 40)) < 0.02, COIN)
    assert {row.aspect for row in report.failures} == {"distribution"}


def test_a_short_cycle_is_not_blamed_on_a_seed(g):
    finding = wb.check(np.tile(g.normal(size=256), 40), NORMAL)["repeated-blocks"]
    assert (finding.status, finding.cause) == ("fail", "")
    assert "the same 256 values" in finding.message


def test_a_pass_says_what_it_did_not_look_at(g):
    x = g.normal(size=(100, 50))
    assert "tuples, other than" in wb.check(x, NORMAL)["not-examined"].message
    assert "order" in wb.check(x, NORMAL, ordered=False)["not-examined"].message


@pytest.mark.parametrize(("n", "widest"), [(1600, "100"), (50_000, "2,048")])
def test_a_pass_claims_only_the_hidden_widths_that_were_sought(g, n, widest):
    assert wb.check(g.normal(size=n), NORMAL)["rows-and-columns"].message.endswith(f" {widest}.")


@pytest.mark.parametrize("law", [stats.cauchy(), stats.gamma(0.01), stats.poisson(300)])
def test_the_quick_grades_are_those_of_a_binary_search(g, law):
    values = law.rvs(200_000, random_state=g).astype(float)
    cuts = np.unique(np.quantile(values, np.linspace(0.001, 0.999, 150), method="lower"))
    assert np.array_equal(arrangement._grades(values, cuts), np.searchsorted(cuts, values))


@pytest.mark.parametrize("law", [NORMAL, stats.pareto(2.7), stats.randint(0, 10**9)])
def test_a_narrow_band_that_never_comes_is_found(g, law):
    u = g.random(30_000)
    whole, holed = law.ppf(u), law.ppf(u[abs(u - 0.8137) > 0.002])
    assert wb.check(whole, law)
    assert wb.check(holed, law)["gaps"].code == "gap"
    assert "gaps" in failed(wb.check(holed, law))
    assert "gaps" in failed(wb.compare(holed, law.ppf(g.random(60_000))))


def test_copies_are_found_in_a_later_window(g, monkeypatch):
    monkeypatch.setattr("workbench.validation.battery.dependence._WINDOW", 2**13)
    x = g.integers(10**5, size=40_000)
    echoed(g, x[30_000:], 77, 0.004)
    report = wb.check(x, stats.randint(0, 10**5))
    assert "77 apart are too often equal" in report.failures[0].message


def test_rows_that_are_a_little_alike_in_every_column_fail_a_comparison(g):
    alike, sound = g.normal(size=(2, 300, 200))
    alike[7:] = math.sqrt(0.99) * alike[7:] + 0.1 * alike[:-7]
    assert "Rows 7 apart" in wb.compare(alike, sound).failures[0].message
