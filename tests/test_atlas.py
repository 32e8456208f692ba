"""tools/atlas: its witnesses show what its sentences say, and it lists nothing unconfirmed."""

import contextlib
import io
import re
import time

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from tools.atlas.bands import Band, RecordedLaw
from tools.atlas.calls import all_entries, torch_distributions
from tools.atlas.confirming import confirm
from tools.atlas.entry import Entry
from tools.atlas.faults import Constant, ImpossibleValue, Result, Setting, Witness, WrongCount
from tools.atlas.findings import Section, findings_of
from tools.atlas.judging import Judgement, NotJudged, judge
from tools.atlas.page import page
from tools.atlas.sentences import sentence
from tools.atlas.source import short_call

from support import optional_library


def checked(entry, n=200_000):
    """Confirm the failures of a plain check, which is quicker than the tool's sweep."""
    report = wb.check(entry.function(), entry.built_law(), rng_library="numpy", n=n)
    assert report.failures
    return confirm(entry, Judgement(report))


def run_alone(witness):
    """Run a witness as its reader would, require what it is said to print, and return its names."""
    assert not re.search(r"\b(workbench|wb|fn)\b", witness.source)
    names = {}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(witness.source, names)
    assert printed.getvalue().strip() == witness.printed
    return names


def numbers_in(text):
    """Return the numbers of a sentence that stand outside its quoted call."""
    prose = re.sub(r"`.*?`|float\d+", "", text)
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,.e+-]*\d|-?\d", prose)]


@pytest.mark.parametrize(
    ("library", "call", "short"),
    [
        ("numpy", "rng.poisson(lam=3, size=size)", "Generator.poisson(lam=3)"),
        ("random", "[rng.gauss(0, -1) for _ in range(size)]", "random.gauss(0, -1)"),
        ("scipy", "stats.t(4).rvs(size=size, random_state=rng)", "stats.t(4)"),
        ("torch", "torch.empty(size, dtype=dtype).uniform_(2, 3)", "Tensor.uniform_(2, 3)"),
        ("torch", "torch.poisson(torch.full([size], 2**-2))", "torch.poisson(0.25)"),
        (
            "torch",
            "D.Uniform(low=torch.tensor(2, dtype=dtype), high=3).sample([size])",
            "D.Uniform(low=2, high=3)",
        ),
        (
            "jax",
            "f(rng, lower=(6.0 - 0.0) / 2.0, upper=float('inf'), shape=(size,)) * 1.0 + 0.0",
            "f(lower=3.0, upper=inf)",
        ),
        ("jax", "f(rng, (size,)) * 0.5 + 3.0", "f() * 0.5 + 3.0"),
    ],
)
def test_a_sentence_quotes_the_sampler_and_its_parameters(library, call, short):
    assert short_call(library, call) == short


def test_an_upper_bound_is_told_in_the_samplers_own_terms():
    call = "rng.uniform(low=2, high=3, size=size).astype(dtype)"
    entry = Entry("numpy", "float16", call, law="stats.uniform(loc=2, scale=1)")
    (fault,) = checked(entry).faults
    assert run_alone(fault.witness)["x"].max() == fault.value == 3
    assert fault.chance == pytest.approx(2**-10, rel=0.1)
    assert "(low=2, high=3)" in sentence(entry, fault)
    assert "gives 3, the upper bound" in sentence(entry, fault)


@pytest.mark.slow
def test_a_rare_value_gets_the_seed_and_the_chance_that_forced_words_found():
    call = "-np.log(rng.random(size, dtype=dtype))"
    entry = Entry("numpy", "float32", call, law="stats.expon()")
    (fault,) = confirm(entry, judge(entry)).faults
    run_alone(fault.witness)
    assert (fault.value, fault.chance) == (np.inf, 2**-24)
    assert sentence(entry, fault).endswith("gives inf about once in 17,000,000 draws.")


NORMALS = "rng.standard_normal(size)"


@pytest.mark.parametrize(
    ("call", "law"),
    [
        (f"{NORMALS} * 1.05", "stats.norm()"),
        (f"np.fmod({NORMALS}, 3.3)", "stats.norm()"),
        (f"np.where(rng.random(size) < 0.001, 0.123456789, {NORMALS})", "stats.norm()"),
        (f"np.where(abs((z := {NORMALS}) - 0.3) < 0.004, {NORMALS}, z)", "stats.norm()"),
        ("rng.integers(2**8, size=size) % 100", "stats.randint(0, 100)"),
        ("2**60 + rng.integers(8, size=size) % 6", "stats.randint(2**60, 2**60 + 6)"),
    ],
    ids=["too wide", "cut tails", "an atom", "a gap", "a remainder", "huge integers"],
)
def test_each_number_in_a_sentence_is_true_of_the_witnesss_draws(call, law):
    entry = Entry("numpy", "float64", call, law=law)
    (fault,) = checked(entry).faults
    x = run_alone(fault.witness)["x"]
    low, high = fault.band
    assert x.size == fault.draws
    assert sum(low < value <= high for value in x.tolist()) == fault.count

    cuts = [fault.only_value] if fault.only_value else [c for c in fault.band if np.isfinite(c)]
    told = numbers_in(sentence(entry, fault))
    assert told[0] == fault.draws
    assert set(map(float, cuts)) <= set(told)
    assert fault.count in (0, told[1])
    if "randint" in law:
        first, end = entry.built_law().args
        due = sum(low < value <= high for value in range(first, end)) / (end - first)
    else:
        due = stats.norm.cdf(high) - stats.norm.cdf(low)
    assert fault.expected == pytest.approx(fault.draws * due, abs=1e-3)


def test_draws_that_are_all_equal_are_told_with_every_digit():
    call = "np.full(size, 6.9999995, dtype)"
    entry = Entry("numpy", "float32", f"{call} + 0 * rng.random(1, dtype)", "stats.truncnorm(6, 7)")
    (fault,) = checked(entry, n=1000).faults
    assert isinstance(fault, Constant)
    assert sentence(entry, fault).endswith(" equal 6.999999523162842.")


@pytest.mark.parametrize("code", ["cdf-gap", "not-finite"])
def test_a_false_alarm_is_not_confirmed(code):
    entry = Entry("numpy", "float16", f"{NORMALS}.astype(dtype)", law="stats.norm()")
    wrong = np.full(1000, 1.0 if code == "cdf-gap" else np.nan)
    alarm = wb.check(wrong, stats.norm())
    alarm.findings[:] = [row for row in alarm.failures if row.code == code]
    assert len(alarm.failures) == 1
    assert confirm(entry, Judgement(alarm)) == Result("unconfirmed")


@pytest.mark.parametrize(
    ("call", "outcome"),
    [("rng.random(size)", "wrong-reference"), ("rng.random(size) ** 2", "faulty")],
)
def test_a_cdf_that_contradicts_its_density_is_blamed_only_if_the_draws_fit_the_density(
    call, outcome
):
    methods = "{'_pdf': lambda _, x: x**0, '_cdf': lambda _, x: x**2, '_ppf': lambda _, p: p**0.5}"
    law = f"type('Inconsistent', (stats.rv_continuous,), {methods})(a=0, b=1)()"
    result = checked(Entry("scipy", "float64", call, law=law), n=1000)
    assert result.outcome == outcome
    run_alone(result.faults[0].witness)


def test_an_audits_failure_gets_a_witness_with_the_whole_of_a_long_vector():
    search = "np.cumsum(probs).searchsorted(rng.random(size, dtype) * np.cumsum(probs)[-1])"
    entry = Entry("numpy", "float32", search, kind="categorical")
    options = {"rng_library": "numpy", "seconds": None, "case": "a long tail of tiny classes"}
    report = wb.audit("categorical", entry.function(), **options)
    (fault,) = confirm(entry, Judgement(report)).faults
    run_alone(fault.witness)
    assert "* 262144" in fault.witness.source
    assert fault.count == 0
    assert fault.setting.is_extreme


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_short_cut_parts_the_same_values_as_the_long_one(dtype):
    law = RecordedLaw(stats.norm(), np.dtype(dtype))
    for value in np.random.default_rng(0).normal(size=50).astype(dtype):
        following = np.nextafter(value, dtype(np.inf))
        assert float(value) <= law.shortest(float(value)) < float(following)


def faulty(call, dtype="float32", *, is_extreme=False, overflows=False):
    setting = Setting(call, is_extreme=is_extreme)
    fault = ImpossibleValue(setting, Witness("", ""), 0.5, np.inf, False, overflows=overflows)
    return Entry("numpy", dtype, call), Result("faulty", (fault,))


def test_the_faults_of_ordinary_calls_come_first():
    results = [
        faulty("half(1)", "float16"),
        faulty("heavy(1)", overflows=True),
        faulty("tiny(0.001)"),
        faulty("long([0.5] * 2000)"),
        faulty("far(6, 7)", is_extreme=True),
        faulty("both(1e16)"),
        faulty("both(-2, 0, 1000)"),
    ]
    findings = findings_of(dict(results))
    assert [(each.lead.entry.call, each.lead.section) for each in findings] == [
        ("both(-2, 0, 1000)", Section.ORDINARY),
        ("tiny(0.001)", Section.AWKWARD),
        ("long([0.5] * 2000)", Section.AWKWARD),
        ("far(6, 7)", Section.AWKWARD),
        ("half(1)", Section.DTYPE),
        ("heavy(1)", Section.DTYPE),
    ]


def test_the_page_accounts_for_every_entry():
    gap = WrongCount(
        Setting("rng.b(2)"), Witness("print(0)", "0"), 0.1, Band(low=3), None, 1000, 0, 99.6, True
    )
    results = {
        Entry("numpy", "float64", "rng.a(1)"): Result("clean", exhaustive=True),
        Entry("numpy", "float64", "rng.b(2)"): Result("faulty", (gap,)),
        Entry("numpy", "float64", "rng.c(3)"): Result("unconfirmed"),
        Entry("numpy", "float64", "rng.d(4)"): Result("too-slow"),
    }
    text = page(results)
    assert "| 4 | 1 | 1 | 1 | 1 | 1 |" in text
    assert "`Generator.b(2)` never gives a value above 3, where about 100 of 1,000" in text
    assert "print(0)  # 0" in text
    assert re.findall(r"Generator\.\w", text.partition("## Left out")[2]) == [
        "Generator.c",
        "Generator.d",
    ]


def test_a_sampler_that_only_waits_is_not_too_slow():
    """A busy machine makes a sampler wait, and must not change the page."""
    clock = time.monotonic
    call = "__import__('time').sleep(0.03 * (size == 1000)) or rng.random(size)"
    assert judge(Entry("scipy", "float64", call, law="stats.uniform()")).report.passed
    working = "sum(range(10**7)) and rng.random(size)"
    assert judge(Entry("scipy", "float64", working, law="stats.uniform()")) == NotJudged("too-slow")
    assert time.monotonic is clock


def test_each_entry_is_listed_once():
    entries = all_entries()
    assert len(set(entries)) == len(entries)


def test_a_class_of_torch_distributions_with_no_entry_is_noticed(monkeypatch):
    optional_library("torch")
    assert torch_distributions.classes_without_an_entry() == set()
    monkeypatch.delitem(torch_distributions._FAMILIES, "Chi2")
    assert torch_distributions.classes_without_an_entry() == {"Chi2"}
