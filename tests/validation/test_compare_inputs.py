"""`compare` on the ways to pass data, on chains, and at its limits."""

import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app
from workbench.validation.comparing import comparison, pool, sides


@pytest.fixture
def g():
    return np.random.default_rng(0)


def codes(report):
    return {note.code for note in report.notes}


def replaying(x):
    """A function that returns these draws in turn."""
    left = x

    def draw(size):
        nonlocal left
        drawn, left = left[:size], left[size:]
        return drawn

    return draw


def as_words(x):
    return np.char.add("class ", x.astype(str))


def as_items(x):
    return [tuple(draw) if x.ndim > 1 else draw for draw in x.tolist()]


def as_pandas(x):
    return pd.DataFrame(x) if x.ndim > 1 else pd.Series(x)


FORMS = {
    "list": np.ndarray.tolist,
    "tuples": as_items,
    "floats": lambda x: x.astype("f4"),
    "objects": lambda x: x.astype(object),
    "pandas": as_pandas,
    "labels": as_words,
    "labels in pandas": lambda x: as_pandas(as_words(x)),
    "counts": lambda x: Counter(as_items(x)),
    "counts of labels": lambda x: Counter(as_items(as_words(x))),
    "function": replaying,
    "function of labels": lambda x: replaying(as_items(as_words(x))),
}


@settings(max_examples=6)
@given(
    seed=st.integers(0, 2**32),
    classes=st.sampled_from([2, 12, 70]),
    row=st.sampled_from([(), (3,)]),
    n=st.integers(70, 300),
    tilt=st.sampled_from([1, 1.5, 3]),
)
def test_the_same_data_gets_the_same_verdict(seed, classes, row, n, tilt):
    g = np.random.default_rng(seed)
    a, b = ((g.random((n, *row)) ** power * classes).astype(int) for power in (1, tilt))
    a.flat[g.permutation(a.size)[:classes]] = range(classes)
    expected = wb.compare(a, b, ordered=False)
    for name, form in FORMS.items():
        options = {"n": n} if callable(form(a)) else {}
        report = wb.compare(form(a), form(b), ordered=False, **options)
        assert report.verdict == expected.verdict, name
        assert report.pvalue == pytest.approx(expected.pvalue, rel=1e-6, abs=0), name


@pytest.mark.parametrize("row", [(), (2,)])
def test_tensors_and_files_get_the_report_of_arrays(row, g, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = g.poisson(3, (300, *row)), g.poisson(4.5, (300, *row))
    expected = wb.compare(a, b, thin=2, ordered=False)
    columns = ["x", "y"][: a.ndim]
    chosen = [word for name in columns for word in ("--column", name)]
    for name, x in (("a", a), ("b", b)):
        np.save(name, x)
        table = pd.DataFrame(x, columns=columns)
        table.to_csv(f"{name}.csv", index=False)
        table[::2].value_counts().to_csv(f"{name}.counts")
    for words in (
        ["a.npy", "b.npy", "--thin", "2"],
        ["a.csv", "b.csv", "--thin", "2", *chosen],
        ["a.counts", "b.counts", "--counts", "count", *chosen],
    ):
        CliRunner().invoke(app, ["compare", *words, "--unordered", "--report", "out.json"])
        assert wb.Report.load("out.json").findings == expected.findings
        (tmp_path / "out.json").unlink()
    torch = pytest.importorskip("torch")
    assert wb.compare(torch.tensor(a), torch.tensor(b), thin=2, ordered=False) == expected


def test_testing_the_order_takes_no_alpha_from_the_distribution(g):
    a, b = g.integers(6, size=(2, 200))
    with_order = [row for row in wb.compare(a, b).findings if row.aspect == "distribution"]
    assert with_order == wb.compare(Counter(a), Counter(b)).findings


def test_rows_that_are_counted_too_often_to_write_out_are_labels():
    a = {(0, 0): 10**9, (0, 1): 10**9}
    assert wb.compare(a, {(0, 0): 10**9 + 10**6, (0, 1): 10**9}).verdict == "fail"
    assert wb.compare(a, [(0, 0), (0, 1)] * 200, ordered=False).passed


@pytest.mark.parametrize(
    ("sample", "verdict"),
    [
        ([1.5], "inconclusive"),
        (["cat", "dog"], "inconclusive"),
        ({"cat": 480, "dog": 520}, "pass"),
        (np.arange(200), "fail"),
        ([1.0, np.nan], "fail"),
        (np.random.default_rng(1).normal(size=(200, 3)), "pass"),
    ],
)
def test_identical_samples_get_a_note_whatever_the_verdict(sample, verdict):
    report = wb.compare(sample, sample)
    assert (report.verdict, "identical" in codes(report)) == (verdict, True)


@pytest.mark.parametrize(
    ("a", "b"), [([1, 2], [2, 1]), (["a", "b"], ["a", "c"]), ({"a": 2, "b": 3}, {"a": 3, "b": 2})]
)
def test_other_samples_get_no_such_note(a, b):
    assert "identical" not in codes(wb.compare(a, b))


def metropolis(g, n, stride, row=()):
    """A chain whose law is the standard normal."""
    x = g.normal(size=row)
    chain = np.empty((n, *row))
    for i, (move, luck) in enumerate(
        zip(g.normal(0, stride, chain.shape), g.random(n), strict=True)
    ):
        if 2 * np.log(luck) < np.sum(x**2 - (x + move) ** 2):
            x = x + move
        chain[i] = x
    return chain


@pytest.mark.parametrize(("row", "stride"), [((), 12), ((2,), 3)])
def test_a_sound_chain_is_inconclusive_until_it_is_thinned(row, stride, g):
    """Long strides are mostly rejected, so the chain repeats its draws."""
    chain = metropolis(g, 25_000, stride, row)
    independent = g.normal(size=chain.shape)
    report = wb.compare(chain, independent, ordered=False)
    assert report.verdict == "inconclusive"
    step, whole = report["dependent"].details["steps"]
    assert (report["dependent"].details["thin"], whole) == (step, 1)
    assert wb.compare(chain, independent, ordered=False, thin=(step, 1)).passed
    assert wb.compare(chain + 1.5, independent, ordered=False).verdict == "fail"


def test_a_chain_that_seldom_stays_put_does_not_fail(g):
    moves = np.cumsum(g.random(2000) > 0.04)
    chain = g.normal(size=(2001, 2))[moves]
    assert "dependent" in codes(wb.compare(chain, g.normal(size=(2000, 2)), ordered=False))


def test_a_chain_in_one_column_of_many_does_not_fail(g):
    a, b = g.normal(size=(2, 3000, 20))
    a[:, 11] = signal.lfilter([(1 - 0.998**2) ** 0.5], [1, -0.998], a[:, 11])
    assert wb.compare(a, b, ordered=False).verdict != "fail"


@pytest.mark.parametrize("thin", [0, 1.5, (1, 2, 3), 2])
def test_a_bad_step_is_refused(thin):
    with pytest.raises(ValueError, match="thin"):
        wb.compare({"a": 5}, {"a": 7}, thin=thin)


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (sides, pool):
        monkeypatch.setattr(module, "BLOCK", 2**10)


def test_the_size_of_a_block_changes_no_pvalue(g, request):
    a, b = g.integers(6000, size=(2, 9000))
    expected = [row.pvalue for row in wb.compare(a, b % 5800, ordered=False).findings]
    request.getfixturevalue("small_blocks")
    found = [row.pvalue for row in wb.compare(a, (b % 5800).tolist(), ordered=False).findings]
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_working_memory_is_a_few_copies_of_the_samples(g, small_blocks):
    a, b = g.normal(size=2**18), g.standard_normal(2**18, "f4")
    wb.compare(a[:99], b[:99], ordered=False)
    tracemalloc.start()
    wb.compare(a, b, ordered=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * a.nbytes


@pytest.mark.parametrize(
    "vast", [np.broadcast_to(0.5, 2**40), range(2**40), [["a"] * 2**15] * 2**15]
)
def test_too_many_values_are_refused_before_they_are_read(vast):
    with pytest.raises(ValueError, match="must hold 1 to 33,554,432"):
        wb.compare([1, 2], vast)


def test_running_out_of_memory_is_said_plainly(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(comparison, "compare_values", exhausted)
    with pytest.raises(MemoryError, match="pass fewer draws"):
        wb.compare([1, 2], [3, 4])
    file = str(tmp_path / "x.npy")
    np.save(file, [1, 2])
    monkeypatch.setattr(wb, "check", lambda *_, **__: exhausted())
    for words in (["compare", file, file], ["check", file, "--law", "normal"]):
        result = CliRunner().invoke(app, words)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert "out of memory" in result.stderr
