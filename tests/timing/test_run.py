"""What is timed, and what is kept from winning. No test here depends on a speed."""

import itertools
import math
import sys
import types
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench import timing
from workbench.catalogue.work import Prepared
from workbench.timing import clock, contenders, plan, verify
from workbench.timing.contenders import Contender
from workbench.timing.verify import fault_of, fault_on_card

from emulator.remote_arrays import RemoteCupy
from support import optional_library

RNG = np.random.default_rng(0)


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy := RemoteCupy())
    return cupy


def faults(library, size=2000):
    found = {}
    for name, work in timing.WORKS.items():
        job = work.job(size)
        for way, call in library.ways(name, job).items():
            if way != "rbg" or name == "dropout":  # JAX compiles slowly
                found[name, way] = fault_of(work, job, call, library.to_host)
    return found


@pytest.mark.parametrize(
    ("name", "module", "least"),
    [
        ("NumPy", "numpy", 16),
        ("SciPy", "scipy", 2),
        ("PyTorch", "torch", 18),
        pytest.param("JAX", "jax", 14, marks=pytest.mark.slow),
    ],
)
def test_each_peer_does_the_work_it_is_timed_on(name, module, least):
    optional_library(module)
    library, _copy = contenders.on_device("cpu", [], [name], [])
    found = faults(library)
    assert len(found) >= least
    if name == "PyTorch":
        # This way is truly wrong, though so few values show it only at times. See the next test.
        del found["uniform-bfloat16", "rand"]
    assert not any(found.values()), {way: fault for way, fault in found.items() if fault}


def test_pytorch_s_bfloat16_uniform_is_found_wrong():
    """It rounds to the nearest value and then turns 1 into 0, so one value in 512 is a zero."""
    if not optional_library("torch").__version__.startswith("2.13"):
        pytest.skip("the fault was seen in PyTorch 2.13")
    library, _copy = contenders.on_device("cpu", [], ["PyTorch"], [])
    work = timing.WORKS["uniform-bfloat16"]
    job = work.job(2**16)
    call = library.ways("uniform-bfloat16", job)["rand"]
    assert np.mean(library.to_host(call()) == 0) == pytest.approx(1 / 512, rel=0.5)
    assert fault_of(work, job, call, library.to_host)


@pytest.mark.slow
def test_the_compiled_peer_does_its_works(monkeypatch):
    optional_library("torch")
    for name in ("normal-float32", "torch-dropout"):
        monkeypatch.setitem(timing.WORKS, name, replace(timing.WORKS[name], headline=2000))
    library, _copy = contenders.on_device("cpu", [], ["torch.compile"], [])
    assert faults(library) == {
        ("normal-float32", "randn"): None,
        ("torch-dropout", "nn.Dropout"): None,
    }


@pytest.mark.slow
def test_our_backend_does_every_work():
    optional_library("torch")
    found = faults(contenders.backend("numba"))
    assert {work for work, _ in found} == set(timing.WORKS)
    assert not any(found.values()), found


def test_the_calls_meant_for_cupy_are_right_on_numpy(monkeypatch):
    stand_in = types.ModuleType("cupy")
    vars(stand_in).update({k: v for k, v in vars(np).items() if not k.startswith("_")})
    legacy = types.SimpleNamespace(random_sample=RNG.random, standard_normal=RNG.standard_normal)
    stand_in.random = types.SimpleNamespace(
        default_rng=np.random.default_rng,
        RandomState=lambda seed: legacy,
        permutation=RNG.permutation,
    )
    stand_in.asnumpy = np.asarray
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    found = faults(contenders.cupy_peer("gpu"))
    assert len(found) >= 19
    assert not any(found.values()), found


def cached(job):
    values = RNG.random(job.size, np.float32)
    return lambda: values


def unscaled_gradient(job):
    def call():
        mask = RNG.random(job.size) >= 0.3
        return job.x * mask / np.float32(0.7), job.x * mask

    return call


def cached_rows(job):
    drawn = contenders.backend("numpy").ways("categorical-probs", job)[""]()
    return lambda: drawn


def skips_a_tenth(job):
    def call():
        values = RNG.normal(size=job.size)
        values[job.size // 10 : job.size // 5] = 0
        return values

    return call


def dropping(rate, zeros_become=0):
    def build(job):
        scaled = np.where(job.x == 0, np.float32(zeros_become), job.x / np.float32(0.7))
        return lambda: scaled * (RNG.random(job.size) >= rate)

    return build


WRONG = {
    "cached rows": ("categorical-probs", cached_rows),
    "skips a tenth": ("normal-float64", skips_a_tenth),
    "doubled": ("bernoulli", lambda job: lambda: np.repeat(RNG.random(job.size // 2) < 0.3, 2)),
    "constant": ("uniform-float32", lambda job: lambda: np.full(job.size, 0.5, np.float32)),
    "cached": ("uniform-float32", cached),
    "narrower": ("uniform-float64", lambda job: lambda: RNG.random(job.size, np.float32)),
    "shorter": ("normal-float64", lambda job: lambda: RNG.normal(size=job.size - 1)),
    "wrong law": ("normal-float64", lambda job: lambda: RNG.uniform(-2, 2, job.size)),
    "unscaled": ("dropout-gradient", unscaled_gradient),
    "keeps all": ("dropout", lambda job: lambda: job.x / np.float32(0.7)),
    "keeps all but the zeros": ("dropout-half-zeros", dropping(0)),
    "drops all": ("dropout-half-zeros", dropping(1)),
    "drops too many": ("dropout-half-zeros", dropping(0.33)),
    "spoils the zeros": ("dropout-half-zeros", dropping(0.3, zeros_become=1e-30)),
    "argmax": ("categorical-probs", lambda job: lambda: job.x.argmax(axis=1)),
    "guess": ("categorical-logits", lambda job: lambda: RNG.integers(0, 50_257, job.shape)),
    "poisson": ("binomial", lambda job: lambda: RNG.poisson(300, job.size)),
}


@pytest.mark.parametrize("judge", [partial(fault_of, as_array=np.asarray), fault_on_card])
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_output_is_found(name, judge, remote):
    work, build = WRONG[name]
    job = timing.WORKS[work].job(10**6)
    assert judge(timing.WORKS[work], job, build(job))


def test_a_token_that_is_nearly_certain_may_be_drawn_by_every_call(monkeypatch):
    monkeypatch.setattr(verify, "_PATIENCE_SECONDS", 0)  # So there are 128 calls.
    work = timing.WORKS["top-p-peaked"]
    job = work.job(2000)
    assert work.greatest_chance(job) ** 128 > 0.01
    assert fault_of(work, job, lambda: job.x.argmax(axis=1), np.asarray) is None


@pytest.mark.parametrize("size", [10, 1000, 10**6])
@pytest.mark.parametrize("name", ["uniform-float32", "dropout-half-zeros", "categorical-logits"])
def test_a_call_that_is_stuck_is_found_at_any_size(name, size, monkeypatch):
    monkeypatch.setattr(verify, "_PATIENCE_SECONDS", math.inf)
    work = timing.WORKS[name]
    job = work.job(size)
    drawn = contenders.backend("numpy").ways(name, job)[""]()
    assert fault_of(work, job, lambda: drawn, np.asarray) == "every call gives the same values"


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize(
    "name", [name for name, work in timing.WORKS.items() if not isinstance(work.ours, Prepared)]
)
def test_no_output_is_likelier_than_its_work_says(name, size):
    work, calls = timing.WORKS[name], 400
    job = work.job(size)
    rng = wb.Generator(0, backend="numpy")
    outputs = Counter(np.asarray(work.ours(rng, job)).tobytes() for _ in range(calls))
    assert max(outputs.values()) <= stats.binom.isf(1e-9, calls, min(work.greatest_chance(job), 1))


def test_half_of_the_input_is_zeros_and_never_all_of_it():
    job = timing.WORKS["dropout-half-zeros"].job
    assert np.mean(job(10**5).x == 0) == pytest.approx(0.5, abs=0.01)
    assert job(2).x.any()


@pytest.mark.parametrize(
    "work", ["bits", "dropout-half-zeros", "dropout-gradient", "categorical-logits"]
)
def test_a_large_output_is_checked_on_the_card(work, remote, monkeypatch):
    monkeypatch.setattr(plan._Series, "clock", lambda *_: 1.0)
    monkeypatch.setattr(plan, "race", lambda calls, *_: [[1.0]] * len(calls))
    library = contenders.backend("numba")._replace(to_host=None)
    (row,) = plan._Series(work, "gpu", [2**21], [library], True, []).measure(2**21)
    assert row.fault is None
    assert 0 < max(remote.downloads) <= 2**16


def test_a_peer_that_is_wrong_at_one_size_wins_at_none(monkeypatch):
    def ways(work, job):
        pool = itertools.cycle(RNG.random((50, job.size)) ** (1 if job.size == 100 else 2))
        return {"cheat": lambda: next(pool), "broken": lambda: 1 / 0}

    monkeypatch.setitem(
        contenders._PEERS, "SciPy", ("scipy", lambda _: Contender("SciPy", "peer", ways))
    )
    results = timing.run(
        "uniform-float64", sizes=[100, 5000], backends=["numpy"], peers=["scipy"], quick=True
    )
    assert [m.size for m in results.measurements if m.fault] == [5000]
    assert results.speedup("uniform-float64", 100) is None
    assert "(broken) failed at uniform-float64, 100: division by zero" in results.notes[0]


def test_contenders_take_turns_and_short_calls_are_repeated():
    order = []

    def fake_clock(call, repeats):
        order.append((call(), repeats))
        return {"slow": 1.0, "fast": 1e-4}[call()] * repeats

    samples = clock.race([lambda: "slow", lambda: "fast"], fake_clock, clock.Effort(3, 3, 0, 1e-3))
    assert order[2:] == [
        ("slow", 1),
        ("fast", 10),
        ("fast", 10),
        ("slow", 1),
        ("slow", 1),
        ("fast", 10),
    ]
    assert samples == [[1.0] * 3, [pytest.approx(1e-4)] * 3]


@pytest.mark.slow
def test_a_gpu_run_waits_for_the_card_and_shows_transfers_apart(emulate, monkeypatch):
    cupy, log = emulate(), []

    def event():
        return types.SimpleNamespace(
            record=lambda: log.append("record"), synchronize=lambda: log.append("wait")
        )

    runtime = types.SimpleNamespace(deviceSynchronize=lambda: log.append("drain"))
    timers = types.SimpleNamespace(Event=event, get_elapsed_time=lambda *_: 8.0, runtime=runtime)

    def asarray(host):
        array = cupy.asarray(host)
        return types.SimpleNamespace(get=array.get, copy=lambda: None)

    stand_in = types.SimpleNamespace(cuda=timers, asarray=asarray, copyto=lambda *_: None)
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    results = timing.run(["dropout"], sizes=[500], backends=["cupy"], peers=[], quick=True)
    assert log == ["drain", "record", "record", "wait"] * (len(log) // 4)
    assert [(m.device, m.role, m.fault) for m in results.measurements] == [
        ("gpu", role, None) for role in ("ours", "copy", "copy", "transfer", "transfer")
    ]
    assert results.best("dropout", 500, "ours").median == 0.008
    assert "card" in results.hardware


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"works": ["gauss"]}, "work must be one of"),
        ({"peers": ["tensorflow"]}, "peer must be one of"),
        ({"backends": ["tpu"]}, "backend must be one of"),
        ({"sizes": [2**31]}, r"2 to 2\*\*30"),
        ({"works": []}, "nothing to time"),
    ],
)
def test_a_bad_plan_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        timing.run(**keywords)
