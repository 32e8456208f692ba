"""Audits of token samplers pass every sound convention, and name each known mistake."""

from functools import partial

import numpy as np
import pytest

import workbench as wb

import token_samplers
from support import optional_library

QUICK = {"rng_library": "numpy", "seconds": None}


def details(report):
    return {note.code: note.details for note in report.notes}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ties"),
    list(
        zip(
            token_samplers.ORDERS,
            [(True, False), (False, True), (False, False), (True, True)],
            strict=True,
        )
    ),
)
def test_each_convention_passes_and_is_named(name, ties):
    order = token_samplers.ORDERS[name]
    report = wb.audit("tokens", partial(token_samplers.sound, order=order, ties=ties), **QUICK)
    assert report.verdict == "pass"
    found, rules = details(report), ["kept" if kept else "split" for kept in ties]
    assert found["filter-order"] == {"order": list(order)}
    assert [found[code]["ties"] for code in ("top-k-ties", "top-p-ties")] == rules


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [("tokens", name) for name in token_samplers.FAULTY]
    + [("speculative", name) for name in token_samplers.FAULTY_STEPS],
)
def test_each_mistake_fails_and_is_named(kind, name):
    fn, cause, case = (token_samplers.FAULTY | token_samplers.FAULTY_STEPS)[name]
    report = wb.audit(kind, fn, case=case, **QUICK)
    assert report.verdict == "fail"
    assert cause in report.failures[0].cause


def test_a_failure_can_be_repeated_from_its_witness():
    fn, _, case = token_samplers.FAULTY["k + 1"]
    first = wb.audit("tokens", fn, case=case, **QUICK).failures[0]
    assert eval(first.witness, {"wb": wb, "fn": fn}).failures[0].message == first.message


@pytest.mark.parametrize("name", token_samplers.FAULTY_SEEDING)
def test_faulty_seeding_fails(name):
    uniforms, case = token_samplers.FAULTY_SEEDING[name]
    verdicts = [
        wb.audit(
            "tokens", partial(token_samplers.seeded, uniforms=noise), seeded=True, case=case
        ).verdict
        for noise in (token_samplers.hashed, uniforms)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_sampler_too_slow_for_a_wide_nucleus_does_not_pass(monkeypatch):
    cost = "workbench.validation.auditing.budget.Budget._expected_cost"
    monkeypatch.setattr(cost, lambda self, scale: 1e3 if scale > 1000 else 1e-6)
    report = wb.audit("tokens", token_samplers.capped, rng_library="numpy", seconds=2)
    assert report.verdict == "inconclusive"
    assert "a nucleus of thousands" in [row.name for row in report.skipped]


@pytest.mark.slow
def test_our_sampler_passes_with_its_seeds():
    def ours(logits, temperature, top_k, top_p, min_p, seeds, steps):
        filters = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
        return wb.sample_tokens(logits, seeds, steps, temperature=temperature, **filters)

    report = wb.audit("tokens", ours, seeded=True, seconds=None)
    assert (report.verdict, report.skipped) == ("pass", [])
    assert details(report) == {
        "top-k-ties": {"ties": "kept"},
        "top-p-ties": {"ties": "kept"},
        "filter-order": {"order": ["temperature", "top_k", "top_p", "min_p"]},
    }


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_transformers_passes(dtype):
    optional_library("transformers")
    options = {"arrays": "torch", "dtype": dtype, "rng_library": "torch", "seconds": None}
    report = wb.audit("tokens", token_samplers.with_transformers, **options)
    assert report.verdict == "pass"
    assert details(report)["filter-order"]["order"] == list(token_samplers.ORDERS["transformers"])


@pytest.mark.slow
def test_token_probs_are_those_of_transformers():
    optional_library("transformers")
    torch, rng = optional_library("torch"), np.random.default_rng(0)
    for _ in range(60):
        logits = rng.normal(size=(3, 2000)) * rng.choice([1, 4])
        t, k, p, min_p = (
            rng.choice(values)
            for values in ([0.7, 1.0, 1.5], [None, 1, 40, 3000], [None, 0.3, 0.95], [None, 0.05])
        )
        theirs = token_samplers.processed(torch.tensor(logits), t, k, p, min_p).softmax(-1)
        ours = wb.token_probs(logits, temperature=t, top_k=k, top_p=p, min_p=min_p)
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda logits, *_: np.full(len(logits), 12), "tokens are 0 to 11"),
        (lambda logits, *_: np.full(len(logits), 0.5), "tokens are 0 to 11"),
        (lambda logits, *_: logits, "shape"),
    ],
)
def test_what_is_no_token_fails(fn, cause):
    assert cause in wb.audit("tokens", fn, case="no filter").failures[0].message


def test_the_wrong_call_is_explained():
    with pytest.raises(TypeError, match="pass seeded=True"):
        wb.audit("tokens", token_samplers.seeded)
    with pytest.raises(TypeError, match="seeded is for a sampler of tokens"):
        wb.audit("normal", lambda loc, scale, size: 0, seeded=True)


@pytest.mark.slow
def test_a_fault_in_a_window_of_temperatures_is_found_with_fresh_seeds_for_each_batch():
    def fn(logits, temperature, *rest):
        return token_samplers.seeded(
            logits, temperature * (1.5 if 3 <= temperature < 4.5 else 1), *rest
        )

    (failure,) = wb.audit("tokens", fn, seeded=True, draws=500_000).failures
    assert failure.details["region"]["temperature"] == pytest.approx([3, 4.5], rel=0.1)
    assert eval(failure.witness).failures[0].pvalue == failure.pvalue
