"""Checks and audits of samplers that take a generator, and of dropouts that share their masks."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from contrasts import KINDS, channel_dropout
from support import optional_library

FIXED = {"seconds": None, "rng_library": "numpy"}
NORMALS = {
    "numpy": lambda rng, size: rng.normal(size=size),
    "workbench": lambda rng, size: rng.normal(size=size),
    "random": lambda rng, size: [rng.gauss(0, 1) for _ in range(size)],
    "torch": lambda _, size: optional_library("torch").randn(size),
    "jax": lambda key, size: optional_library("jax").random.normal(key, (size,)),
}


def codes(report):
    return {finding.code for finding in report.failures}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_the_sound_sampler_passes(name):
    kind, sound, _, _, noise_shape = KINDS[name]
    assert wb.audit(kind, sound, noise_shape=noise_shape, **FIXED).passed


#: For each kind's faulty sampler, a case that shows the fault.
FAILING_CASES = {
    "tokens": "top_p=0.65",
    "speculative": "no filter",
    "integers": "[0, 3,221,225,472)",
    "permutation": "1,000,000 items",
    "without-replacement": "3 of weights of which two are tiny",
    "truncated-normal": "truncated-normal(0.0, 1.0, 2.0, 4.0)",
    "exponential": "exponential(4.0)",
    "poisson": "poisson(2000.0)",
    "gamma": "gamma(0.5, 2.0)",
    "beta": "beta(0.015625, 0.03125)",
    "channel dropout": "many small calls",
    "alpha-dropout": "three axes",
    "gaussian-dropout": "three axes",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_the_faulty_samplers_failure_repeats(name):
    kind, _, _, faulty, noise_shape = KINDS[name]
    options = {"noise_shape": noise_shape, "seed": 3, "case": FAILING_CASES[name]}
    (first,) = wb.audit(kind, faulty, **options, **FIXED).failures
    assert first.chance is None  # drawn, and not forced
    (again,) = eval(first.witness, {"wb": wb, "fn": faulty}).failures
    assert (again.code, again.pvalue) == (first.code, first.pvalue)


@pytest.mark.parametrize("library", NORMALS)
def test_a_seed_decides_a_check(library):
    optional_library(library)
    first, again, other = (
        wb.check(NORMALS[library], stats.norm(), n=8000, rng_library=library, seed=seed)
        for seed in (0, None, 1)
    )
    assert first.passed
    assert first == again
    assert first.findings != other.findings


def test_a_sampler_that_does_not_move_its_generator_on_fails():
    def draw(rng, size):
        return copy.deepcopy(rng).normal(size=size)

    assert "repeated-block" in codes(wb.check(draw, stats.norm(), n=8000, rng_library="numpy"))


def test_a_generator_of_the_samplers_own_fails_replay():
    private = np.random.default_rng(0)
    assert wb.audit("normal", lambda g, *rest: g.normal(*rest), case="replay", **FIXED).passed
    report = wb.audit("normal", lambda _, *rest: private.normal(*rest), case="replay", **FIXED)
    assert codes(report) == {"not-replayed"}


def test_a_failure_under_a_time_limit_repeats_without_one():
    def biased(rng, p, size):
        return rng.random(size) < 0.95 * p

    first = wb.audit("bernoulli", biased, rng_library="numpy", seed=7, seconds=1).failures[0]
    (again,) = eval(first.witness, {"wb": wb, "fn": biased}).failures
    assert again.details["sizes"] == first.details["sizes"]
    assert again.pvalue == first.pvalue


def test_pytorchs_generator_is_put_back_even_after_an_error():
    torch = optional_library("torch")
    before = torch.get_rng_state()
    with pytest.raises(ZeroDivisionError):
        wb.check(lambda _, size: len(torch.randn(size)) / 0, stats.norm(), rng_library="torch")
    assert torch.equal(torch.get_rng_state(), before)
    with ThreadPoolExecutor() as pool, pytest.raises(ValueError, match="threads would share"):
        wb.check(NORMALS["torch"], stats.norm(), rng_library="torch", executor=pool)


def test_a_counter_of_its_own_gets_the_wrong_gradient_under_checkpointing():
    torch = optional_library("torch")
    private = torch.Generator().manual_seed(0)
    case = "the gradient under activation checkpointing"

    def dropout(generator):
        return lambda x, rate: x * (torch.rand(x.shape, generator=generator) >= rate) / (1 - rate)

    assert wb.audit("dropout", dropout(None), arrays="torch", case=case).passed
    report = wb.audit("dropout", dropout(private), arrays="torch", case=case)
    assert codes(report) == {"wrong-gradient"}


def test_jax_gives_gradients_and_keys():
    jax = optional_library("jax")

    def dropout(key, x, rate):
        return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)

    def straight_through(key, x, rate):
        return x + jax.lax.stop_gradient(dropout(key, x, rate) - x)

    options = {"arrays": "jax", "rng_library": "jax", "case": "the gradient"}
    assert wb.audit("dropout", dropout, **options).passed
    assert not wb.audit("dropout", straight_through, **options)
    with pytest.raises(ValueError, match="jax_enable_x64"):
        wb.audit("dropout", dropout, dtype="float64", **options)


@pytest.mark.parametrize(
    ("axes", "code"), [((0, 1, 2), "mask-not-shared"), ((1,), "mask-shared"), ((0, 1), None)]
)
def test_a_mask_is_held_to_its_noise_shape(axes, code):
    options = {"noise_shape": (None, None, 1, 1), "case": "many small calls"}
    report = wb.audit("dropout", channel_dropout(axes), **options, **FIXED)
    assert codes(report) == {code} - {None}


@pytest.mark.parametrize("noise_shape", [(1, 1), (None, 1, None), (4, 1, 7)])
def test_our_own_shared_masks_pass(noise_shape):
    def dropout(rng, x, rate):
        return rng.dropout(x, rate, noise_shape=noise_shape)

    options = {"rng_library": "workbench", "draws": 50_000}
    assert wb.audit("dropout", dropout, noise_shape=noise_shape, **options).passed


def test_a_kind_may_have_a_law_of_rows():
    kind = wb.Kind("deck", wb.laws.Permutation, [(6,)])
    assert wb.audit(kind, lambda g, n, size: g.random((size, n)).argsort(), **FIXED).passed


@pytest.mark.parametrize(
    ("fn", "options", "words"),
    [
        (lambda key, x, rate: x, {}, "rng_library="),
        (lambda x, rate: x, {"rng_library": "numpy"}, r"fn\(rng, x, rate\)"),
        (lambda x, rate: x, {"seed": 1}, "seed needs rng_library"),
        (lambda x, rate: x, {"rng_library": "rand"}, "must be one of"),
        (lambda x, rate: x, {"noise_shape": (0, None)}, "noise_shape must"),
    ],
)
def test_a_call_that_cannot_work_is_refused_with_the_one_that_was_meant(fn, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        wb.audit("dropout", fn, **options)
