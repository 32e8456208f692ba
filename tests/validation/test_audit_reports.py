"""An audit's report, as someone who must act on it reads it."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import workbench as wb
from workbench.validation.calling import sampler


@pytest.fixture
def g():
    return np.random.default_rng(0)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(sampler, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def by_inversion(g, bits, dtype=float):
    def draw(probs, size):
        u = (g.integers(2**bits, size=size) + 0.5) / 2**bits
        return np.searchsorted(np.cumsum(probs, dtype=dtype)[:-1], u, "right")

    return draw


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "verdict"), [(20, "fail"), (23, "pass")])
def test_a_fast_sampler_s_vocabularies_get_enough_draws_to_count_its_bits(g, clock, bits, verdict):
    report = wb.audit("categorical", by_inversion(g, bits), seconds=None, case="a flat vocabulary")
    assert report.verdict == verdict


def test_a_call_that_outgrows_memory_is_made_smaller_again(g, clock):
    def draw(probs, size):
        clock.now += 0.1
        if size * probs.size > 2**26:
            raise RuntimeError("out of memory")
        return by_inversion(g, 53)(probs, size)

    wb.audit("categorical", draw, seconds=None, case="a flat vocabulary").assert_passed()


def test_too_few_draws_are_inconclusive_and_the_advised_seconds_do(g, clock):
    def slow(p, size):
        clock.now += 1e-3 * size
        return g.random(size) < p

    report = wb.audit("bernoulli", slow)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "too-little-time")
    assert wb.audit("bernoulli", slow, seconds=report.main_finding.details["seconds"])


@pytest.mark.slow
def test_a_sampler_that_compiles_each_shape_is_called_in_few(g, clock):
    shapes = set()

    def clipped(logits, size):
        clock.now += 0.001 + 2e-6 * size + 0.4 * ((logits.size, size) not in shapes)
        shapes.add((logits.size, size))
        probs = special.softmax(np.maximum(logits, logits.max() - 5).astype(float))
        return g.choice(probs.size, size, p=probs)

    assert wb.audit("logits", clipped).failures[0].name == "logits 8 apart"


def test_a_witness_repeats_its_failure(g):
    fn, name = by_inversion(g, 53, np.float32), "a long tail of tiny classes"
    first = wb.audit("categorical", fn, case=name, seconds=2).failures[0]
    assert first.witness in first.message
    again = eval(first.witness).failures[0]
    assert (again.code, again.details["sizes"]) == (first.code, first.details["sizes"])


def test_an_exception_appears_once_with_its_traceback():
    def broken_normal(loc, scale, size):
        return {}["state"]

    report = wb.audit("normal", broken_normal)
    assert (len(report.failures), report.function) == (1, "broken_normal")
    for shown in (str(report), report._repr_html_()):
        assert (shown.count("KeyError"), shown.count("in broken_normal")) == (1, 1)
    with pytest.raises(AssertionError, match=r"^FAIL: loc 0, scale 1: It raised KeyError"):
        report.assert_passed()


@functools.cache
def report_on_nan_at_rate_1(*, has_gradient):
    g = np.random.default_rng(0)

    def dropout(x, rate):
        kept = g.random(x.shape) >= rate
        y = x * kept / (1 - rate)
        return (y, lambda grad: grad * kept / (1 - rate)) if has_gradient else y

    return wb.audit("dropout", dropout, draws=300_000)


@pytest.mark.slow
@pytest.mark.parametrize("has_gradient", [False, True])
def test_one_fault_is_counted_once(has_gradient):
    report = report_on_nan_at_rate_1(has_gradient=has_gradient)
    assert [row.name for row in report.failures] == ["rate 1"]


def test_an_audit_s_rows_have_codes_causes_and_reach():
    report = report_on_nan_at_rate_1(has_gradient=False)
    assert report["rate 1"].code == "not-finite"
    assert report["rate 1"].cause == "dividing by 1 - rate, which is 0"
    assert report["the gradient"].code == "no-gradient"
    assert 0 < report["rate 0.1"].reach.cdf_gap < report["three axes"].reach.cdf_gap


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (special.softmax, "probabilities that are used as logits"),
        (lambda p: p[::-1], "classes that are counted from the end"),
        (lambda p: p**1.1 / (p**1.1).sum(), ""),
    ],
)
def test_a_cause_is_given_only_where_the_evidence_singles_it_out(g, wrong, cause):
    def draw(probs, size):
        return g.choice(probs.size, size, p=wrong(probs.astype(float)))

    assert wb.audit("categorical", draw, case="four classes").failures[0].cause == cause


def test_a_closed_uniform(g):
    def nearest(low, high, size):
        return g.uniform(low, high, size).astype(np.float16)

    assert not wb.audit("uniform", nearest, case="[-3, 5)")
    assert wb.audit("uniform", nearest, case="[-3, 5)", closed=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case": "none"}, "case must be one of"),
        ({"sizes": [9]}, "need case="),
        ({"case": "p 0.5", "sizes": [0]}, "sizes must list"),
    ],
)
def test_a_bad_replay_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.audit("bernoulli", pytest.fail, **options)
