"""With `reference=`, the token audits judge any filter: sound ones pass, and near misses fail."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import workbench as wb
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings
from workbench.validation.auditing.kinds.tokens.draws import draw_at_settings
from workbench.validation.auditing.kinds.tokens.logits import exact_rows, random_rows
from workbench.validation.auditing.kinds.tokens.reference import Reference
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import SamplerUnderTest

import token_samplers
from support import optional_library
from token_filters import (
    FILTERS,
    no_filter,
    penalised,
    reference_with,
    sampler_with,
    seeded_with,
    speculating_with,
    typical,
)

QUICK = {"rng_library": "numpy", "seconds": None}
TYPICAL = reference_with(typical)


def audit(fn, reference, case, kind="tokens", **options):
    return wb.audit(kind, fn, reference=reference, case=case, **QUICK | options)


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_passes_and_fails_when_slightly_wrong_or_left_out(name):
    right, wrong, case = FILTERS[name]
    reference = reference_with(right)
    sound, near_miss = (audit(sampler_with(extra), reference, case) for extra in (right, wrong))
    # A failure in the first few draws would not tell a missing filter from a milder one.
    left_out = audit(sampler_with(no_filter), reference, case, sizes=[8000])
    assert [each.verdict for each in (sound, near_miss, left_out)] == ["pass", "fail", "fail"]
    assert near_miss.failures[0].cause == ""
    assert "left out" in left_out.failures[0].cause


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "make", "extra", "options"),
    [
        ("tokens", seeded_with, typical, {"seeded": True, "rng_library": None}),
        ("speculative", speculating_with, penalised, {}),
    ],
)
def test_a_sound_sampler_passes_every_case(kind, make, extra, options):
    report = audit(make(extra), reference_with(extra), None, kind, **options)
    assert (report.verdict, report.skipped) == ("pass", [])


def test_probabilities_and_filtered_logits_give_the_same_report():
    def probabilities(*arguments):
        return special.softmax(TYPICAL(*arguments), axis=1)

    fn = sampler_with(partial(typical, mass=0.8))
    first, second = (
        audit(fn, each, "top_k=8", sizes=[4097]).failures for each in (TYPICAL, probabilities)
    )
    assert first[0].message == second[0].message
    assert eval(first[0].witness, {"wb": wb, "fn": fn, "reference": TYPICAL}).failures == first


@pytest.mark.parametrize("reference_keeps", [True, False])
def test_either_rule_for_ties_passes_although_a_later_filter_builds_on_it(reference_keeps):
    def law(keeps_ties, logits, *settings):
        return typical(token_samplers.filtered(logits, *settings, ties=(keeps_ties, True)), 0.7)

    def fn(g, logits, *settings):
        return (law(not reference_keeps, logits, *settings) + g.gumbel(size=logits.shape)).argmax(1)

    assert audit(fn, partial(law, reference_keeps), "ties and top_k=3").verdict == "pass"


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_a_law_that_is_rounded_at_each_step_lies_within_the_bounds(dtype):
    """This needs no draws, and so covers far more rows than an audit has."""
    inputs = Inputs(dtype=dtype)

    def law(snap, keeps_ties, logits, *settings):
        logits = snap(penalised(np.asarray(logits, float)))
        return typical(token_samplers.filtered(logits, *settings, ties=(keeps_ties,) * 2), 0.8)

    reference = Reference(Inputs(dtype=dtype, reference=partial(law, np.asarray, False)))
    rows = exact_rows(inputs, random_rows(600))
    settings = FilterSettings(top_k=4)
    envelopes = reference.envelopes(rows, settings)
    rounded = special.softmax(law(inputs.grid.snap, True, rows, *settings), axis=1)
    assert sum(envelope.is_clear for envelope in envelopes) > 30
    assert (rounded >= np.array([envelope.least for envelope in envelopes]) - 1e-12).all()
    assert (rounded <= np.array([envelope.most for envelope in envelopes]) + 1e-12).all()


def test_the_reference_decides_the_order_of_the_steps():
    def temperature_first(g, logits, temperature, *filters):
        return sampler_with(typical)(g, logits / temperature, 1.0, *filters)

    failure = audit(temperature_first, TYPICAL, "temperature=0.5").failures[0]
    assert "temperature that acts at another step" in failure.cause


def test_the_other_faults_of_a_token_sampler_still_fail():
    redrawn = audit(speculating_with(typical, residual=False), TYPICAL, "a few rows", "speculative")
    assert "not the residual" in redrawn.failures[0].cause
    summed = seeded_with(typical, token_samplers.FAULTY_SEEDING["seed + step"][0])
    report = audit(summed, TYPICAL, "seeds and steps with one sum", seeded=True, rng_library=None)
    assert report.failures[0].cause == "noise from seed + step"


@pytest.mark.slow
def test_extreme_words_are_forced_through_the_references_masks():
    infinite_noise = token_samplers.FAULTY["infinite noise"][0]
    report = audit(infinite_noise, reference_with(no_filter), "extreme words")
    assert "a masked class wins" in report.failures[0].cause


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_transformers_processors_pass_in_16_bits_against_themselves_in_float32(dtype):
    transformers, torch = optional_library("transformers"), optional_library("torch")

    def processed(mass, logits, *settings):
        seen = torch.tensor([[1, 4, 5, 9]]).expand(len(logits), -1)
        logits = transformers.RepetitionPenaltyLogitsProcessor(1.3)(seen, logits)
        logits = token_samplers.processed(logits, *settings)
        return transformers.TypicalLogitsWarper(mass)(seen, logits)

    def verdict(mass, case):
        def fn(_, *arguments):
            return processed(mass, *arguments).float().softmax(-1).multinomial(1)

        options = {"arrays": "torch", "rng_library": "torch", "dtype": dtype}
        return audit(fn, partial(processed, 0.9), case, **options).verdict

    for case in ("many rows", "ties", "top_k=4 and top_p=0.65", "rows of 500 tokens"):
        assert verdict(0.9, case) == "pass"
    assert verdict(0.85, "many rows") == "fail"


def needs_12_tokens(logits, *settings):
    return logits + np.zeros(12)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda logits: logits, "raised TypeError"),
        (lambda logits, *_: logits.softmax(-1), "raised AttributeError.*arrays='numpy'"),
        (needs_12_tokens, r"raised ValueError.*shape \(8, 500\)"),
        (lambda logits, *_: None, "returned NoneType"),
        (lambda logits, *_: logits.argmax(axis=1), r"returned shape \(16,\)"),
        (lambda logits, *_: logits * np.nan, "NaN"),
        (lambda logits, *_: logits - logits.mean(axis=1, keepdims=True), "NaN.*masked tokens"),
        (lambda logits, *_: logits - np.inf, "all -inf"),
        (lambda logits, *_: np.exp(logits), "does not sum to 1"),
        (lambda logits, *_: logits > 0, "does not sum to 1"),
        (lambda logits, *_: logits - logits[:1], "another law in another place"),
    ],
)
def test_a_bad_reference_is_refused_before_the_sampler_is_called(reference, message):
    calls = []
    with pytest.raises(ValueError, match=f"^reference .*{message}"):
        audit(lambda *arguments: calls.append(arguments), reference, None)
    assert not calls


@pytest.mark.parametrize(
    ("error", "case"), [(ValueError, "temperature 0"), (NotImplementedError, "temperature=0.5")]
)
def test_a_reference_may_refuse_an_extreme_input_and_may_leave_any_out(error, case):
    def reference(logits, temperature, *filters):
        if temperature < (1e-9 if error is ValueError else 1):
            raise error
        return TYPICAL(logits, temperature, *filters)

    report = audit(sampler_with(typical), reference, case)
    assert (report.verdict, report.skipped[0].code) == ("inconclusive", "no-reference")


def test_a_filter_whose_every_row_is_at_an_edge_gives_no_pass():
    def by_a_low_bit(logits):
        return np.where(
            (logits * 2**20 % 2 < 1) | (logits == logits.max(1)[:, None]), logits, -np.inf
        )

    report = audit(sampler_with(no_filter), reference_with(by_a_low_bit), "a few rows")
    assert (report.verdict, report.skipped[0].code) == ("inconclusive", "ambiguous")


def verdict_of_draw(fn, settings, *, speculative=False, **described):
    inputs = Inputs(dtype="float32", **described)
    draw = draw_at_settings(inputs, settings, speculative=speculative)
    sampler = SamplerUnderTest(fn, inputs)
    tokens = np.concatenate([draw.call(sampler, size) for size in (1, 2500, 2500)])
    assert tokens.shape == (5001,)
    return wb.check(tokens, draw.law).verdict


@pytest.mark.parametrize(
    "settings",
    [FilterSettings(0.37, top_p=0.71), FilterSettings(top_k=40), FilterSettings(1.7, 6, 0.9, 0.02)],
)
def test_draws_at_any_settings_have_one_law_for_every_convention(settings):
    g = np.random.default_rng(0)
    for order in token_samplers.ORDERS.values():
        assert verdict_of_draw(partial(token_samplers.sound, g, order=order), settings) == "pass"
    assert verdict_of_draw(partial(token_samplers.sound, g, more=(1, 1)), settings) == "fail"


def test_draws_at_any_settings_follow_the_options():
    g, settings = np.random.default_rng(0), FilterSettings(0.8)
    assert verdict_of_draw(token_samplers.seeded, settings, seeded=True) == "pass"
    for extra, verdict in ((typical, "pass"), (no_filter, "fail")):
        fn = partial(speculating_with(extra), g)
        assert verdict_of_draw(fn, settings, speculative=True, reference=TYPICAL) == verdict
    assert draw_at_settings(Inputs(dtype="float16"), settings, speculative=False) is None
