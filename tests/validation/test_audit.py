"""The audit on sound samplers, the gallery, real libraries, and faults that are in neither."""

import importlib
import importlib.util
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import workbench as wb
from workbench.gallery import FAULTS
from workbench.validation.auditing import runner
from workbench.validation.calling import sampler

import libraries
from support import skip_outside_ci


def text_of(findings):
    return " ".join(map(str, findings))


def our_samplers(rng):
    def dropout(x, rate):
        y, mask = rng.dropout(x, rate, return_mask=True)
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, f in FAULTS.items() if f.shows_as != "forced bits"]
)
def test_the_gallery(name, monkeypatch):
    fault = FAULTS[name]
    if fault.shows_as == "hang":
        monkeypatch.setattr(runner, "patience", lambda seconds: 2)
    report = wb.audit(
        fault.kind, fault.make(np.random.default_rng(0)), dtype=fault.dtype, seconds=None
    )
    assert report.verdict == ("pass" if fault.shows_as == "note" else "fail")
    assert (
        report.notes if fault.shows_as == "note" else "To reproduce: " in text_of(report.failures)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", libraries.ENTRIES)
def test_real_libraries(name):
    entry = libraries.ENTRIES[name]
    if not importlib.util.find_spec(entry.library):
        skip_outside_ci(f'this needs {entry.library}: pip install ".[peers]"')
    if not importlib.import_module(entry.library).__version__.startswith(entry.faulty_in):
        skip_outside_ci(f"this fault is known only in {entry.library} {entry.faulty_in}")
    report = libraries.run(entry, seconds=None)
    assert report.verdict == ("fail" if entry.faulty_in else "pass"), report
    assert report.skipped == []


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


#: Each fault has a kind, a pattern that its failures must match, and a maker of the sampler.
OTHER_FAULTS = {
    "mask from the output": ("dropout", "guesses the mask", mask_from_output),
    "antithetic": ("normal", "halves of a call", antithetic),
    "epsilon": (
        "categorical",
        "vocabulary of zeros",
        lambda g: lambda p, n: choose(g, p.astype(float) + 1e-8, n),
    ),
    "half-precision logits": (
        "logits",
        "fewer bits",
        lambda g: lambda x, n: choose(g, special.softmax(x.astype("f2").astype(float)), n),
    ),
    "Poisson shortcut": (
        "binomial",
        "Poisson",
        lambda g: (
            lambda n, p, s: (
                g.poisson(n * p, s) if p <= 0.01 and 100 <= n < 1e6 else g.binomial(n, p, s)
            )
        ),
    ),
    "sum of twelve": (
        "normal",
        "tail",
        lambda g: lambda m, s, n: m + s * (g.random((12, n)).sum(0) - 6),
    ),
    "variance for scale": ("normal", "variance", lambda g: lambda m, s, n: g.normal(m, s**0.5, n)),
    "high for width": ("uniform", "cannot occur", lambda g: lambda a, b, n: a + b * g.random(n)),
    "one too few": ("uniform", "shape", lambda g: lambda a, b, n: g.uniform(a, b, n - n // 1000)),
    "percent": (
        "bernoulli",
        "rate is too",
        lambda g: lambda p, n: g.integers(100, size=n) < 100 * p,
    ),
    "normal approximation": (
        "binomial",
        "n 1,000",
        lambda g: (
            lambda n, p, s: (
                g.binomial(n, p, s)
                if n < 500
                else g.normal(n * p, (n * p * (1 - p)) ** 0.5, s).round()
            )
        ),
    ),
    "Gumbel's sign": (
        "logits",
        "Gumbel",
        lambda g: lambda x, n: (x[:9] - g.gumbel(size=(n, x[:9].size))).argmax(1),
    ),
    "sorted draws": (
        "categorical",
        "depend|sorted",
        lambda g: lambda p, n: np.sort(g.choice(p.size, n, p=p)),
    ),
    "independent counts": (
        "multinomial",
        "must be whole, sum",
        lambda g: lambda n, p, s: g.binomial(n, p, (s, p.size)),
    ),
    "unscaled": (
        "dropout",
        "downgrade_in_infer",
        lambda g: lambda x, rate: x * (g.random(x.shape) >= rate),
    ),
    "changes x": ("dropout", "inplace=True", in_place),
    "an exact count": ("dropout", "many calls", exact_count),
    "last left alone": ("dropout", "last position", last_left_alone),
    "shared rows": (
        "dropout",
        "axis",
        lambda g: lambda x, rate: scaled(x, g.random(x.shape[-1:]) >= rate, rate),
    ),
    "unscaled gradient": ("dropout", "gradient is wrong.*no scaling", unscaled_gradient),
    "raises": ("normal", "It raised ZeroDivisionError", lambda g: lambda m, s, n: 1 / 0),
    "exits": ("normal", "It raised SystemExit", lambda g: lambda m, s, n: sys.exit(0)),
    "returns nothing": ("bernoulli", "NoneType", lambda g: lambda p, n: None),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_FAULTS)
def test_faults_outside_the_gallery_are_named(name):
    kind, words, make = OTHER_FAULTS[name]
    report = wb.audit(kind, make(np.random.default_rng(0)), seconds=None)
    assert re.search(words, text_of(report.failures)), report


def test_mode_and_inplace_describe_a_sound_dropout():
    g = np.random.default_rng(0)
    wb.audit("dropout", in_place(g), inplace=True, seconds=None).assert_passed()
    report = wb.audit(
        "dropout", OTHER_FAULTS["unscaled"][2](g), mode="downgrade_in_infer", seconds=None
    )
    report.assert_passed()
    assert "NaN stays NaN" in text_of(report.notes)
    assert "gives no gradient" in text_of(report.skipped)


def test_what_is_not_implemented_is_skipped_and_a_missing_core_is_inconclusive():
    g = np.random.default_rng(0)

    def limited_to(most):
        def binomial(n, p, size):
            if n > most:
                raise NotImplementedError("n is too large")
            return g.binomial(n, p, size)

        return wb.audit("binomial", binomial, seconds=None)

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


def test_cupy_arrays_are_built_and_read_through_cupy(monkeypatch):
    class OnDevice(np.ndarray):
        __cuda_array_interface__ = property(lambda self: {})

        def get(self):
            return np.array(self)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=lambda a: a.view(OnDevice)))
    g = np.random.default_rng(0)

    def choice(probs, size):
        return g.choice(probs.size, size, p=probs.get()).view(OnDevice)

    wb.audit("categorical", choice, arrays="cupy", seconds=None).assert_passed()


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
