"""`compare` on samples whose draws are rows."""

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.comparing.rows import pairs

ZIPF = 1 / np.arange(1, 2001)


@pytest.fixture
def g():
    return np.random.default_rng(0)


def codes(findings):
    return {finding.code for finding in findings}


def bivariate(g, correlation, n=400):
    return g.multivariate_normal([0, 5], [[1, correlation], [correlation, 1]], n)


def tokens(g, kept=True, shape=(1000, 32)):
    """The ids say nothing about their chances."""
    probs = ZIPF * kept
    return g.choice(ZIPF.size, shape, p=probs / probs.sum()) * 1237 % ZIPF.size


def decks(g, n=300):
    return g.random((n, 52)).argsort(axis=1)


def centred(x):
    return x - x.mean(axis=1, keepdims=True)


def with_column(x, column, make):
    x[:, column] = make(x)
    return x


def sentences(g, longest=8):
    return [list(g.choice(list("abc"), g.integers(1, longest + 1))) for _ in range(400)]


def with_successors(g):
    """One step in twenty goes to the next token, which changes no token's rate."""
    x = g.integers(200, size=(600, 30))
    for place in range(1, 30):
        x[:, place] = np.where(g.random(600) < 0.05, x[:, place - 1] * 7 % 200, x[:, place])
    return x


ALIKE = {
    "dependent columns": lambda g: (bivariate(g, 0.9), bivariate(g, 0.9, 150)),
    "totals that differ by rounding": lambda g: (
        centred(g.normal(size=(600, 5))),
        centred(g.standard_normal((600, 5), "f4")),
    ),
    "shuffles": lambda g: (decks(g), decks(g)),
    "three axes": lambda g: tuple(g.random((2, 200, 2, 3)) < 0.3),
    "sequences of any length": lambda g: (sentences(g), sentences(g)),
}
#: For each fault: the test that must fail, a sound sampler, and what spoils its output.
FAULTS = {
    "a correlation's sign": (
        "pairs-of-columns",
        lambda g: bivariate(g, 0.9),
        lambda g, x: bivariate(g, -0.9),
    ),
    "equal magnitudes": (
        "pairs-of-columns",
        lambda g: g.normal(size=(600, 40)),
        lambda g, x: with_column(x, 7, lambda x: x[:, 31] * g.choice([-1, 1], 600)),
    ),
    "a token that is copied": (
        "pairs-of-columns",
        lambda g: g.integers(5000, size=(600, 20)),
        lambda g, x: with_column(x, 15, lambda x: np.where(g.random(600) < 0.2, x[:, 2], x[:, 15])),
    ),
    "centred rows": ("row-totals", lambda g: g.normal(size=(150, 90)), lambda g, x: centred(x)),
    "rows of one length": (
        "row-totals",
        lambda g: g.normal(size=(150, 100)),
        lambda g, x: 10 * x / np.linalg.norm(x, axis=1, keepdims=True),
    ),
    "an exact count": (
        "row-totals",
        lambda g: g.random((150, 200)) < 0.1,
        lambda g, x: g.random(x.shape).argsort(axis=1) < 20,
    ),
    "a banned token": ("values-in-rows", tokens, lambda g, x: tokens(g, np.arange(2000) != 40)),
    "a cut vocabulary": ("values-in-rows", tokens, lambda g, x: tokens(g, np.arange(2000) < 1500)),
    "a likelier step": (
        "successions",
        lambda g: g.integers(200, size=(600, 30)),
        lambda g, x: with_successors(g),
    ),
    "a product of three signs": (
        "parities",
        lambda g: g.normal(size=(300, 50)),
        lambda g, x: with_column(x, 20, lambda x: abs(x[:, 20]) * np.sign(x[:, 1] * x[:, 44])),
    ),
    "a noisy parity": (
        "parities",
        lambda g: g.integers(2, size=(600, 12)),
        lambda g, x: with_column(x, 0, lambda x: (x[:, 3::2].sum(1) + (g.random(600) < 0.1)) % 2),
    ),
    "a checksum": (
        "parities",
        lambda g: g.integers(2, size=(400, 90)),
        lambda g, x: with_column(x, 0, lambda x: x[:, 5::9].sum(axis=1) % 2),
    ),
    "rows that repeat": ("repeated-rows", decks, lambda g, x: g.permutation(np.r_[x, x[:30]])),
    "a common row": (
        "whole-rows",
        decks,
        lambda g, x: np.where(g.random((300, 1)) < 0.25, np.arange(52), x),
    ),
    "many small shifts": (
        "held-out-rows",
        lambda g: g.normal(size=(400, 200)),
        lambda g, x: x + g.choice([-0.13, 0.13], 200),
    ),
    "a shared factor": (
        "held-out-rows",
        lambda g: g.normal(size=(600, 100)),
        lambda g, x: x + g.normal(size=(600, 1)) * g.choice([-0.3, 0.3], 100),
    ),
}
COLUMN_FAULTS = {
    "shifted": lambda g, n: g.normal(0.9, 1, n),
    "wider": lambda g, n: g.normal(0, 2.2, n),
    "of another shape": lambda g, n: g.exponential(size=n) - 1,
    "rounded": lambda g, n: g.normal(size=n).round(1),
}


@pytest.mark.parametrize("name", ALIKE)
def test_rows_of_one_law_pass_and_say_what_was_seen(name, g):
    report = wb.compare(*ALIKE[name](g))
    assert report.passed
    assert 0 < report.reach.cdf_gap < 0.8
    assert "not-examined" in codes(report.notes)


@pytest.mark.parametrize("name", FAULTS)
def test_a_difference_between_rows_is_found(name, g):
    test, sound, spoil = FAULTS[name]
    assert wb.compare(sound(g), spoil(g, sound(g)), ordered=False)[test].status == "fail"


@pytest.mark.parametrize("name", COLUMN_FAULTS)
def test_one_column_among_many_is_named(name, g):
    a, b = g.normal(size=(2, 700, 120))
    column = int(g.integers(120))
    b[:, column] = COLUMN_FAULTS[name](g, 700)
    finding = wb.compare(a, b, ordered=False).failures[0]
    assert (finding.name, finding.details) == ("single-columns", {"columns": [column]})


def test_a_pair_is_named_across_tiles_and_a_budget_is_owned_up_to(g, monkeypatch):
    monkeypatch.setattr(pairs, "_TILE", 16)
    monkeypatch.setattr(pairs, "_PRODUCTS", 2**21)
    a, b = g.normal(size=(2, 600, 40))
    assert "all but 654 of the rows" in wb.compare(a, b, ordered=False)["not-examined"].message
    b[:, 37] = 0.8 * b[:, 3] + 0.6 * b[:, 37]
    assert wb.compare(a, b, ordered=False)["pairs-of-columns"].details == {"columns": [3, 37]}


@pytest.mark.parametrize("spoil", [np.sort, lambda x: (x + np.roll(x, 37)) / 2**0.5])
def test_the_order_of_any_one_column_is_tested(spoil, g):
    a, b = g.normal(size=(2, 1000, 40))
    b[:, 23] = spoil(b[:, 23])
    finding = wb.compare(a, b).failures[0]
    assert (finding.aspect, "b, down column 23" in finding.message) == ("independence", True)


def test_rows_whose_lengths_are_steadier_in_one_stretch_fail(g):
    a, b = g.normal(size=(2, 8000, 20))
    part = b[5000:5300]
    part *= np.sqrt(20 / (part**2).sum(axis=1, keepdims=True))
    finding = wb.compare(a, b).failures[0]
    assert (finding.aspect, finding.message.startswith("In b")) == ("independence", True)


def test_sequences_that_end_early_fail(g):
    assert wb.compare(sentences(g), sentences(g, longest=5), ordered=False).verdict == "fail"


@pytest.mark.parametrize("alpha", [1e-6, 0.05])
def test_few_long_rows_are_inconclusive(alpha, g):
    a, b = (g.random((4, 100_000)) < rate for rate in (0.1, 0.2))
    report = wb.compare(a, b, alpha=alpha)
    assert report.verdict == "inconclusive"
    assert codes(report.notes) >= {"too-few", "differ-if-ravelled"}


def test_rows_are_never_ravelled_in_silence(g):
    assert "ravelled" in codes(wb.compare(g.random((40, 5)), g.random(300)).notes)
    with pytest.raises(ValueError, match="ravel both"):
        wb.compare(g.random((40, 5)), g.random((50, 4)))
    for columns in (lambda size: g.random((3, size)), lambda size: [*g.random((3, size))]):
        with pytest.raises(ValueError, match="one shape"):
            wb.compare(columns, g.random((50, 3)))


def test_a_function_s_n_counts_rows():
    def draw(rng, size):
        return rng.normal(size=(size, 3))

    report = wb.compare(draw, draw, n=200, rng_library="numpy", ordered=False)
    assert (report.verdict, report.n) == ("pass", 400)
    with pytest.raises(ValueError, match="n counts draws"):
        wb.compare(draw, draw, n=2**24, rng_library="numpy")


def test_a_report_on_rows_is_saved(g, tmp_path):
    report = wb.compare(bivariate(g, 0.9), bivariate(g, -0.9) + 1, ordered=False)
    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report


@pytest.mark.parametrize(
    "draw",
    [
        lambda g, n: g.normal(size=(n, 3)).cumsum(axis=1) ** [1, 2, 3],
        lambda g, n: g.zipf(2, (n, 1)) + (g.random((n, 20)) < 0.1),
    ],
)
def test_false_alarms_on_rows_stay_within_alpha(draw, g):
    """Every test's own p-value is held to the level, which is stricter than the report's."""
    runs, level = 20, 0.05
    reports = [wb.compare(draw(g, 120), draw(g, 70), ordered=False) for _ in range(runs)]
    for finding in reports[0].findings:
        alarms = sum(report[finding.name].pvalue < level for report in reports)
        assert stats.binom.sf(alarms - 1, runs, level) > 1e-4, finding.name
