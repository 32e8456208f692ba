"""The audit on sound samplers, the gallery, real libraries, and faults that are in neither."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.gallery import FAULTS
from workbench.validation.auditing import effort
from workbench.validation.calling import sampler

import libraries
from support import skip_outside_ci


def text_of(findings):
    return " ".join(map(str, findings))


def our_samplers(rng):
    def dropout(x, rate, training):
        y, mask = rng.dropout(x, rate, training=training, return_mask=True)
        return y, mask.apply

    return {
        "uniform": lambda low, high, size: rng.uniform(low, high, size, dtype=np.float32),
        "normal": lambda loc, scale, size: rng.normal(loc, scale, size, dtype=np.float32),
        "bernoulli": rng.bernoulli,
        "binomial": rng.binomial,
        "categorical": rng.categorical,
        "logits": lambda logits, size: rng.categorical(logits=logits, draws=size),
        "multinomial": rng.multinomial,
        "dropout": dropout,
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", our_samplers(wb.Generator(0, backend="numpy")))
def test_our_samplers_pass_every_case(kind):
    report = wb.audit(kind, our_samplers(wb.Generator(0))[kind], seconds=None)
    report.assert_passed()
    assert report.notes + report.skipped == []


def test_a_case_alone_is_judged_as_in_the_whole_audit():
    """So a fault that fails one case fails the audit, and the test of a fault needs only that case.

    The case has the same share of alpha and the same stream. The fault is weak enough that its
    p-value is not 0, and so depends on every draw.
    """

    def coin(rng, p, size):
        return rng.random(size) < (0.52 if p == 0.5 else p)

    options = {"rng_library": "numpy", "seed": 0, "seconds": None}
    kind = wb.Kind("coin", stats.bernoulli, ordinary=[(0.25,), (0.5,)])
    whole = wb.audit(kind, coin, **options)
    alone = wb.audit(kind, coin, case="coin(0.5)", **options)
    assert (whole.verdict, alone.verdict) == ("fail", "fail")
    assert alone.failures == whole.failures
    assert alone.failures[0].pvalue > 0


def gallery_faults(symptom):
    return [name for name, fault in FAULTS.items() if fault.shows_as == symptom]


def audit_from_gallery(name, **options):
    fault = FAULTS[name]
    fn = fault.make(np.random.default_rng(0))
    effort = {} if "draws" in options else {"seconds": None}
    return wb.audit(fault.kind, fn, dtype=fault.dtype, **effort, **options)


#: For each of the gallery's failures, a case that shows it.
GALLERY_CASES = {
    "low-precision-rate": "p 0.0100098",
    "rejection-off-by-one": "n 20, p 0.5",
    "float32-binomial-too-wide": "n 100,000,000, p 0.5",
    "float32-cdf-loses-tail": "a long tail of tiny classes",
    "index-past-the-end": "probabilities that sum to 0.5",
    "index-cut-by-dtype": "301 classes",
    "first-draw-always-zero": "many calls of size 1",
    "logits-overflow": "logits near 1000",
    "rate-one-gives-nan": "rate 1",
    "scaled-by-rate": "rate 0.1",
    "same-mask-every-call": "many calls of size 129",
    "neighbours-share-mask": "a transposed view",
    "backward-redraws-mask": "the gradient",
    "strided-input-misplaced": "a transposed and strided view",
    "stride-ignored": "a strided view",
    "trailing-zeros-give-nan": "n 5, trailing zeros",
    "tails-cut": "loc 0, scale 1",
    "workers-repeat-each-other": "the halves of a call",
    "streams-are-shifted-copies": "many calls of size 9",
    "half-rounds-up-to-high": "[1, 2)",
    "scaling-reaches-high": "an interval of 16 floats",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", gallery_faults("failure"))
def test_the_gallery(name):
    report = audit_from_gallery(name, case=GALLERY_CASES[name])
    assert report.verdict == "fail"
    assert "To reproduce: " in text_of(report.failures)


@pytest.mark.slow
@pytest.mark.parametrize("name", gallery_faults("hang"))
def test_the_gallerys_hangs(name, monkeypatch):
    """The audit is whole, since alone the case would hang in the warm-up, which may take long."""
    monkeypatch.setattr(effort, "patience", lambda seconds: 2)
    report = audit_from_gallery(name)
    assert report.verdict == "fail"
    assert "To reproduce: " in text_of(report.failures)


@pytest.mark.slow
@pytest.mark.parametrize("name", gallery_faults("note"))
def test_the_gallerys_conventions_are_noted_and_fail_no_case(name):
    report = audit_from_gallery(name, draws=3_000_000)
    assert report.verdict == "pass"
    assert report.notes


@pytest.mark.slow
@pytest.mark.parametrize("name", libraries.ENTRIES)
def test_real_libraries(name):
    entry = libraries.ENTRIES[name]
    if not importlib.util.find_spec(entry.library):
        skip_outside_ci(f'this needs {entry.library}: pip install ".[peers]"')
    if not importlib.import_module(entry.library).__version__.startswith(entry.faulty_in):
        skip_outside_ci(f"this fault is known only in {entry.library} {entry.faulty_in}")
    # Sound samplers get the usual depth in docs/evidence.md, and here only a tenth of it.
    effort = {"seconds": None} if entry.faulty_in else {"draws": 5_000_000}
    report = libraries.run(entry, **effort)
    assert report.verdict == ("fail" if entry.faulty_in else "pass"), report
    assert [row for row in report.skipped if row.name != "search"] == []


def scaled(x, kept, rate):
    return np.where(kept, x, 0) / (1 - rate if rate < 1 else 1)


def in_place(g):
    def dropout(x, rate):
        x[...] = scaled(x, g.random(x.shape) >= rate, rate)
        return x

    return dropout


def exact_count(g):
    return lambda x, rate: scaled(
        x, g.permutation(x.size).reshape(x.shape) >= round(rate * x.size), rate
    )


def last_left_alone(g):
    return lambda x, rate: scaled(
        x,
        (g.random(x.size) >= rate * (np.arange(x.size) < x.size - (rate < 1))).reshape(x.shape),
        rate,
    )


def unscaled_gradient(g):
    def dropout(x, rate):
        kept = g.random(x.shape) >= rate
        return scaled(x, kept, rate), lambda grad: grad * kept

    return dropout


def mask_from_output(g):
    def dropout(x, rate):
        y = scaled(x, g.random(x.shape) >= rate, rate)
        return y, lambda grad: scaled(grad, y != 0, rate)

    return dropout


def antithetic(g):
    def normal(loc, scale, size):
        z = g.normal(size=size)
        if size > 64:
            z[size - size // 2 :] = -z[: size // 2]
        return loc + scale * z

    return normal


def choose(g, weights, size):
    return g.choice(weights.size, size, p=weights / weights.sum())


class OtherFault(NamedTuple):
    """`make(g)` gives a sampler of this `kind`, which must fail `case` in these `words`."""

    kind: str
    case: str
    words: str
    make: Callable


OTHER_FAULTS = {
    "mask from the output": OtherFault(
        kind="dropout",
        case="the gradient where x is 0",
        words="guesses the mask",
        make=mask_from_output,
    ),
    "antithetic": OtherFault(
        kind="normal", case="the halves of a call", words="halves of a call", make=antithetic
    ),
    "epsilon": OtherFault(
        kind="categorical",
        case="a vocabulary of zeros",
        words="vocabulary of zeros",
        make=lambda g: lambda p, n: choose(g, p.astype(float) + 1e-8, n),
    ),
    "half-precision logits": OtherFault(
        kind="logits",
        case="large logits that need every bit",
        words="fewer bits",
        make=lambda g: lambda x, n: choose(g, special.softmax(x.astype("f2").astype(float)), n),
    ),
    "Poisson shortcut": OtherFault(
        kind="binomial",
        case="n 100, p 0.0078125",
        words="Poisson",
        make=lambda g: (
            lambda n, p, s: (
                g.poisson(n * p, s) if p <= 0.01 and 100 <= n < 1e6 else g.binomial(n, p, s)
            )
        ),
    ),
    "sum of twelve": OtherFault(
        kind="normal",
        case="loc 0, scale 1",
        words="tail",
        make=lambda g: lambda m, s, n: m + s * (g.random((12, n)).sum(0) - 6),
    ),
    "variance for scale": OtherFault(
        kind="normal",
        case="loc 0, scale 4",
        words="variance",
        make=lambda g: lambda m, s, n: g.normal(m, s**0.5, n),
    ),
    "high for width": OtherFault(
        kind="uniform",
        case="[1, 2)",
        words="cannot occur",
        make=lambda g: lambda a, b, n: a + b * g.random(n),
    ),
    "one too few": OtherFault(
        kind="uniform",
        case="[0, 1)",
        words="shape",
        make=lambda g: lambda a, b, n: g.uniform(a, b, n - n // 1000),
    ),
    "percent": OtherFault(
        kind="bernoulli",
        case="p 7.62939e-05",
        words="rate is too",
        make=lambda g: lambda p, n: g.integers(100, size=n) < 100 * p,
    ),
    "normal approximation": OtherFault(
        kind="binomial",
        case="n 1,000, p 0.001",
        words="n 1,000",
        make=lambda g: (
            lambda n, p, s: (
                g.binomial(n, p, s)
                if n < 500
                else g.normal(n * p, (n * p * (1 - p)) ** 0.5, s).round()
            )
        ),
    ),
    "Gumbel's sign": OtherFault(
        kind="logits",
        case="four logits",
        words="Gumbel",
        make=lambda g: lambda x, n: (x[:9] - g.gumbel(size=(n, x[:9].size))).argmax(1),
    ),
    "sorted draws": OtherFault(
        kind="categorical",
        case="four classes",
        words="depend|sorted",
        make=lambda g: lambda p, n: np.sort(g.choice(p.size, n, p=p)),
    ),
    "independent counts": OtherFault(
        kind="multinomial",
        case="n 5, four classes",
        words="must be whole, sum",
        make=lambda g: lambda n, p, s: g.binomial(n, p, (s, p.size)),
    ),
    "unscaled": OtherFault(
        kind="dropout",
        case="rate 0.1",
        words="downgrade_in_infer",
        make=lambda g: lambda x, rate: x * (g.random(x.shape) >= rate),
    ),
    "changes x": OtherFault(kind="dropout", case="rate 0.1", words="inplace=True", make=in_place),
    "an exact count": OtherFault(
        kind="dropout", case="many calls of size 129", words="many calls", make=exact_count
    ),
    "last left alone": OtherFault(
        kind="dropout", case="many calls of size 129", words="last position", make=last_left_alone
    ),
    "shared rows": OtherFault(
        kind="dropout",
        case="three axes",
        words="axis",
        make=lambda g: lambda x, rate: scaled(x, g.random(x.shape[-1:]) >= rate, rate),
    ),
    "unscaled gradient": OtherFault(
        kind="dropout",
        case="the gradient",
        words="gradient is wrong.*no scaling",
        make=unscaled_gradient,
    ),
    "raises": OtherFault(
        kind="normal",
        case="loc 0, scale 1",
        words="It raised ZeroDivisionError",
        make=lambda g: lambda m, s, n: 1 / 0,
    ),
    "exits": OtherFault(
        kind="normal",
        case="loc 0, scale 1",
        words="It raised SystemExit",
        make=lambda g: lambda m, s, n: sys.exit(0),
    ),
    "returns nothing": OtherFault(
        kind="bernoulli", case="p 0.3", words="NoneType", make=lambda g: lambda p, n: None
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_FAULTS)
def test_faults_outside_the_gallery_are_named(name):
    kind, case, words, make = OTHER_FAULTS[name]
    report = wb.audit(kind, make(np.random.default_rng(0)), case=case, seconds=None)
    assert re.search(words, text_of(report.failures)), report


@pytest.mark.slow
def test_mode_and_inplace_describe_a_sound_dropout():
    g = np.random.default_rng(0)
    wb.audit("dropout", in_place(g), inplace=True, draws=300_000).assert_passed()
    report = wb.audit(
        "dropout", OTHER_FAULTS["unscaled"].make(g), mode="downgrade_in_infer", draws=300_000
    )
    report.assert_passed()
    assert "NaN stays NaN" in text_of(report.notes)
    assert "gives no gradient" in text_of(report.skipped)


@pytest.mark.slow
def test_what_is_not_implemented_is_skipped_and_a_missing_core_is_inconclusive():
    g = np.random.default_rng(0)

    def limited_to(most):
        def binomial(n, p, size):
            if n > most:
                raise NotImplementedError("n is too large")
            return g.binomial(n, p, size)

        return wb.audit("binomial", binomial, draws=500_000)

    report = limited_to(100)
    assert report.passed
    assert "n is too large" in text_of(report.skipped)
    assert limited_to(20).verdict == "inconclusive"


def test_a_slow_sampler_is_spared_large_cases(monkeypatch):
    """On a clock where a draw costs a microsecond for each trial."""
    g, clock, largest = np.random.default_rng(0), SimpleNamespace(now=1.0), []
    monkeypatch.setattr(sampler, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def binomial(n, p, size):
        clock.now += 1e-6 * max(n, 1) * size
        largest.append(n * size)
        return g.binomial(n, p, size)

    report = wb.audit("binomial", binomial, seconds=10)
    assert report.passed
    assert "would take too long" in text_of(report.skipped)
    assert clock.now < 12
    assert max(largest) < 1e6


@pytest.mark.slow
def test_cupy_arrays_are_built_and_read_through_cupy(monkeypatch):
    class OnDevice(np.ndarray):
        __cuda_array_interface__ = property(lambda self: {})

        def get(self):
            return np.array(self)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=lambda a: a.view(OnDevice)))
    g = np.random.default_rng(0)

    def choice(probs, size):
        return g.choice(probs.size, size, p=probs.get()).view(OnDevice)

    wb.audit("categorical", choice, arrays="cupy", draws=500_000).assert_passed()


def test_an_audits_report_saves_and_loads(tmp_path):
    report = wb.audit("normal", lambda *_: 1 / 0, seconds=None)
    for name in ("report.html", "report.json"):
        report.save(tmp_path / name)
    assert wb.Report.load(tmp_path / "report.json") == report


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "gaussian"}, "kind must be one of"),
        ({"fn": 3}, "fn must be a function"),
        ({"dtype": int}, "dtype must be one of"),
        ({"arrays": "tensorflow"}, "arrays must be one of"),
        ({"device": "cuda"}, "device is for"),
        ({"mode": "up"}, "mode must be"),
        ({"seconds": 0}, "seconds must be"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wb.audit(**{"kind": "normal", "fn": print} | change)
