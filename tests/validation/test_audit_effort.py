"""How an audit spends its effort, and the failures that a user waives."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.auditing import cases
from workbench.validation.calling import sampler

COIN = wb.Kind("coin", stats.bernoulli, [(0.25,), (0.375,), (0.5,)], ranges=())


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(sampler, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_every_case_is_seen_before_one_takes_all_the_time(clock):
    g = np.random.default_rng(0)

    def coin(p, size):
        clock.now += 100 * (size > 30_000)
        return g.random(size) < (0.55 if p == 0.5 else p)

    report = wb.audit(COIN, coin, seconds=10)
    assert [row.name for row in report.failures] == ["coin(0.5)"]


def test_a_suspicious_case_gets_more_draws():
    """The listed draws put this rate about 4.5 standard errors off, which is too little to fail."""
    g = np.random.default_rng(0)
    report = wb.audit(
        COIN,
        lambda p, size: g.random(size) < p + 0.0055 * (p == 0.5),
        case="coin(0.5)",
        seconds=None,
    )
    assert report.verdict == "fail"


@pytest.mark.parametrize(("options", "stretches"), [({}, True), ({"seconds": 10}, False)])
def test_only_the_default_seconds_stretch_on_a_busy_machine(clock, monkeypatch, options, stretches):
    """Here the processor spends a second on a check for every four that pass."""
    g = np.random.default_rng(0)
    judge_array = cases.judge_array

    def judge_slowly(*arguments, **keywords):
        clock.now += 0.04
        return judge_array(*arguments, **keywords)

    def coin(p, size):
        clock.now += 2e-5 * size
        return g.random(size) < p

    monkeypatch.setattr(cases, "judge_array", judge_slowly)
    monkeypatch.setattr(cases, "time", SimpleNamespace(thread_time=lambda: clock.now / 4))
    wb.audit(COIN, coin, **options).assert_passed()
    assert (clock.now > 12) == stretches
    assert clock.now < 42


@pytest.mark.parametrize(("options", "most"), [({}, 21), ({"seconds": 10}, 11)])
def test_only_a_default_audit_gives_its_search_seconds_of_its_own(clock, options, most):
    """Either the cases or the search could use all ten seconds of this slow sampler."""
    g = np.random.default_rng(0)
    spent = {"listed": 0, "searched": 0}

    def coin(p, size):
        clock.now += 2e-5 * size
        spent["listed" if p == 0.25 else "searched"] += 2e-5 * size
        return g.random(size) < p

    kind = wb.Kind("coin", stats.bernoulli, [(0.25,)], ranges=[(0.01, 0.2)])
    wb.audit(kind, coin, **options).assert_passed()
    assert clock.now < most
    assert (spent["searched"] > 6.7) == (not options)


@pytest.mark.parametrize("fault", [0, 0.05])
def test_draws_give_the_same_report_under_any_load(clock, fault):
    kind = wb.Kind("coin", stats.bernoulli, [(0.25,)], ranges=[(0.01, 0.5)])

    def report_with_delays(seconds_a_draw):
        def coin(rng, p, size):
            clock.now += seconds_a_draw * size
            return rng.random(size) < p + fault * (0.1 < p < 0.15)

        return wb.audit(kind, coin, rng_library="numpy", draws=300_000)

    idle, busy = report_with_delays(1e-9), report_with_delays(1e-2)
    assert idle.verdict == ("fail" if fault else "pass")
    assert str(idle.unfolded()) == str(busy.unfolded())


@pytest.mark.parametrize("draws", [400_000, 4_000_000])
def test_draws_are_about_the_total(draws):
    g, sizes = np.random.default_rng(0), []

    def coin(p, size):
        sizes.append(size)
        return g.random(size) < p

    wb.audit(wb.Kind("coin", stats.bernoulli, [(0.25,), (0.5,)]), coin, draws=draws)
    assert 0.8 * draws < sum(sizes) < 1.5 * draws


def test_too_few_draws_are_inconclusive_and_the_advised_ones_do():
    def coin(p, size):
        return g.random(size) < p

    g = np.random.default_rng(0)
    report = wb.audit(COIN, coin, draws=2000)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "too-little-time")
    wb.audit(COIN, coin, draws=report.main_finding.details["draws"]).assert_passed()


@pytest.mark.slow
def test_without_a_clock_a_sampler_that_makes_every_trial_is_spared_large_cases():
    g, largest = np.random.default_rng(0), []

    def binomial(n, p, size):
        largest.append(n * size)
        return np.count_nonzero(g.random((size, n)) < p, axis=1)

    kind = wb.Kind(
        "binomial", stats.binom, [(4, 0.5)], [(4000, 0.5), (2**40, 0.5)], cost=lambda n, p: n
    )
    report = wb.audit(kind, binomial, draws=100_000)
    assert report.passed
    assert [row.name for row in report.skipped] == [f"binomial({2**40}, 0.5)"]
    assert max(largest) < 2**25


def audit_coin(change, **options):
    g = np.random.default_rng(0)
    return wb.audit(COIN, lambda p, size: change(p, g.random(size) < p), draws=100_000, **options)


def refusing(*refused):
    def change(p, draws):
        if p in refused:
            raise ValueError("not this one")
        return draws

    return change


@pytest.mark.parametrize("accept", [["coin(0.5)"], "coin(0.5)", ("raised",)])
def test_a_waived_failure_is_a_note_and_the_headline_says_so(accept, tmp_path):
    report = audit_coin(refusing(0.5), accept=accept)
    assert report.passed
    assert "1 failure waived" in report.headline
    assert [(row.name, row.code, row.details["code"]) for row in report.notes] == [
        ("coin(0.5)", "accepted", "raised")
    ]
    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report


def test_a_waived_case_does_not_hide_the_same_fault_in_another():
    report = audit_coin(refusing(0.375, 0.5), accept=["coin(0.375)"])
    assert [row.name for row in report.failures] == ["coin(0.5)"]


def test_a_waived_code_does_not_hide_another_fault_of_the_same_case():
    def two_faults(p, draws):
        return np.where(np.arange(draws.size) == 5, 2, np.sort(draws)) if p == 0.5 else draws

    assert audit_coin(two_faults).failures[0].code == "impossible-value"
    (failure,) = audit_coin(two_faults, accept=["impossible-value"]).failures
    assert failure.code != "impossible-value"


def test_waiving_everything_is_no_pass():
    assert audit_coin(refusing(0.25, 0.375, 0.5), accept=["raised"]).verdict == "inconclusive"


def test_a_waiver_that_is_not_needed_is_noted():
    report = audit_coin(refusing(), accept=["tail-cut"])
    assert [row.code for row in report.notes] == ["nothing-to-accept"]


def test_the_search_s_failures_can_be_waived():
    kind = wb.Kind("coin", stats.bernoulli, [(0.25,)], ranges=[(0.05, 0.5)])
    g = np.random.default_rng(0)

    def coin(p, size):
        return g.random(size) < (2 * p if p < 0.2 else p)

    report = wb.audit(kind, coin, draws=200_000, accept=["search"])
    assert report.passed
    assert "1 failure waived" in report.headline


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be a whole number"),
        ({"draws": 1e30}, "draws must be a whole number"),
        ({"draws": 1000, "seconds": 10}, "only one of them"),
        ({"accept": [3]}, "accept must list"),
        ({"accept": ["coin(0.6)"]}, r"'coin\(0.6\)' is none of"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.audit(COIN, pytest.fail, **options)
