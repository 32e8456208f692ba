"""Audits of a dropout in inference, of alpha dropout, and of Gaussian dropout."""

import functools
from functools import partial

import numpy as np
import pytest

import workbench as wb
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import SamplerUnderTest

from dropouts import FAULTY_ALPHA, FAULTY_GAUSSIAN, alpha, gaussian, plain, right_deviation
from support import optional_library

QUICK = {"rng_library": "numpy", "seconds": None}
DOWNSCALED = {"mode": "downscale_in_infer"}
SOUND = {"dropout": plain, "alpha-dropout": alpha, "gaussian-dropout": gaussian}
FAULTY = {"alpha-dropout": FAULTY_ALPHA, "gaussian-dropout": FAULTY_GAUSSIAN}
NEW_KINDS = list(FAULTY)


def audit(kind, fn, case, **options):
    return wb.audit(kind, fn, case=case, **QUICK | options)


def channels(shape):
    return (*shape[:2], *[1] * (len(shape) - 2))


def passing_keywords_on(fn):
    @functools.wraps(fn)
    def wrapper(*arguments, **keywords):
        return fn(*arguments, **keywords)

    return wrapper


@pytest.mark.parametrize(
    "fn",
    [
        plain,
        lambda g, x, rate, training: plain(g, x, rate, training),
        lambda g, x, rate, *, training: plain(g, x, rate, training),
        lambda g, x, rate, training=False: plain(g, x, rate, training),
        lambda g, x, rate, training=None: plain(g, x, rate, training),
        partial(plain, training=False),
        passing_keywords_on(lambda g, x, rate, training: plain(g, x, rate, training)),
    ],
)
def test_any_parameter_named_training_is_set_in_every_case(fn):
    for case in ("inference", "the gradient"):
        assert audit("dropout", fn, case).verdict == "pass"


def test_a_wrapper_that_cannot_pass_training_on_is_not_given_it():
    @functools.wraps(plain)
    def wrapper(g, x, rate):
        return plain(g, x, rate)

    (skipped,) = audit("dropout", wrapper, "inference").skipped
    assert skipped.code == "no-inference"
    assert "`training`" in skipped.message


def test_a_required_training_is_no_excuse_for_other_arguments():
    with pytest.raises(TypeError, match="the generator or key comes first"):
        audit("dropout", lambda x, rate, training: x, None)
    with pytest.raises(TypeError, match="takes other arguments"):
        audit("normal", lambda g, loc, scale, size, *, training: 0, None)


def in_inference(wrong, **mode):
    return lambda g, x, rate, training: plain(g, x, rate, **mode) if training else wrong(g, x, rate)


def scaled_by(factor, **mode):
    return in_inference(lambda g, x, rate: x * factor(rate), **mode)


@pytest.mark.parametrize(
    ("cause", "fn", "options"),
    [
        ("stays on", in_inference(plain), {}),
        ("stays on", in_inference(partial(plain, upscale=False), upscale=False), DOWNSCALED),
        ("still dropped", in_inference(partial(plain, upscale=False)), {}),
        ("inverted", lambda g, x, rate, training: plain(g, x, rate, not training), {}),
        ("does not scale in training", scaled_by(lambda rate: 1 - rate), {}),
        ("dividing by 1 - rate", scaled_by(lambda rate: 1 / (1 - rate)), {}),
        ("no scaling in inference", scaled_by(lambda rate: 1, upscale=False), DOWNSCALED),
        ("twice", scaled_by(lambda rate: (1 - rate) ** 2, upscale=False), DOWNSCALED),
        ("applies a mask", in_inference(lambda g, x, rate: (x, plain(g, x, rate)[1])), {}),
        ("", scaled_by(lambda rate: 0.75), {}),
        ("", scaled_by(lambda rate: rate < 1), {}),
        ("", scaled_by(lambda rate: rate > 0), {}),
        ("", in_inference(lambda g, x, rate: x.ravel("K").reshape(x.shape)), {}),
    ],
)
def test_a_fault_in_inference_fails_and_is_named(cause, fn, options):
    (failure,) = audit("dropout", fn, "inference", **options).failures
    assert failure.code == "wrong-in-inference"
    assert cause in failure.cause if cause else not failure.cause
    assert "training=False" in failure.message


def test_a_saved_mask_must_not_be_used_in_inference():
    saved = [1]

    def layer(g, x, rate, training):
        if training:
            saved[0] = (g.random(x.shape) >= rate) / (1 - rate)
        return x * saved[0]

    assert audit("dropout", layer, "inference").verdict == "fail"


def test_inference_follows_the_mode_the_noise_shape_and_inplace():
    def in_place(g, x, rate, training):
        x[...] = plain(g, x, rate, training, upscale=False)[0]

    options = {"inplace": True, "noise_shape": (None, 1), "dtype": "float16"}
    assert audit("dropout", in_place, "inference", **options, **DOWNSCALED).verdict == "pass"
    assert audit("dropout", in_place, "inference", **options).verdict == "fail"


@pytest.mark.parametrize("kind", NEW_KINDS)
def test_the_other_kinds_must_be_off_in_inference_too(kind):
    assert audit(kind, SOUND[kind], "inference").verdict == "pass"
    left_on = audit(kind, lambda g, x, rate, training: SOUND[kind](g, x, rate), "inference")
    assert "stays on" in left_on.failures[0].cause
    with pytest.raises(ValueError, match="mode is for the kind 'dropout'"):
        audit(kind, SOUND[kind], None, **DOWNSCALED)


@pytest.mark.parametrize(("kind", "cause"), [(kind, c) for kind in FAULTY for c in FAULTY[kind]])
def test_each_mistake_fails_and_is_named(kind, cause):
    report = audit(kind, FAULTY[kind][cause], "rate 0.1", sizes=[20_000])
    assert cause in report.failures[0].cause


@pytest.mark.parametrize(
    ("kind", "fn"),
    [
        ("alpha-dropout", partial(alpha, affine=lambda rate, saturation: (0.9, 0.1))),
        ("gaussian-dropout", partial(gaussian, deviation=lambda rate: 0.1)),
        (
            "gaussian-dropout",
            partial(gaussian, deviation=lambda rate: right_deviation(rate) * 1.05),
        ),
        (
            "gaussian-dropout",
            partial(gaussian, noise=lambda g, n: g.normal(size=n).clip(-2.5, 2.5)),
        ),
    ],
)
def test_another_mistake_fails_and_is_given_no_cause(kind, fn):
    assert audit(kind, fn, "rate 0.1", sizes=[50_000]).failures[0].cause == ""


def test_constants_of_five_digits_pass():
    fn = partial(alpha, saturation=-1.0507 * 1.6733)
    assert audit("alpha-dropout", fn, "three axes", dtype="float64").verdict == "pass"


def repeated_in_pairs(g, shape):
    return g.normal(size=shape)[..., np.arange(shape[-1]) // 2]


def standardised_rows(g, shape):
    z = g.normal(size=shape)
    return z - z.mean(axis=-1, keepdims=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "noise",
    [repeated_in_pairs, standardised_rows, lambda g, n: np.random.default_rng(0).normal(size=n)],
)
def test_normal_factors_that_depend_on_each_other_fail(noise, dtype):
    fn = partial(gaussian, noise=noise)
    assert audit("gaussian-dropout", fn, "many calls of size 129", dtype=dtype).verdict == "fail"


@pytest.mark.parametrize("kind", NEW_KINDS)
@pytest.mark.parametrize("fault", ["does not use the forward pass's", ""])
def test_a_wrong_gradient_fails(kind, fault):
    def fn(g, x, rate):
        return SOUND[kind](g, x, rate)[0], SOUND[kind](g, x, rate)[1] if fault else np.copy

    (failure,) = audit(kind, fn, "the gradient").failures
    assert failure.code == "wrong-gradient"
    assert fault in failure.cause


def test_a_gaussian_gradient_from_y_over_x_fails_where_x_is_0():
    def fn(g, x, rate):
        y = gaussian(g, x, rate)[0]
        return y, lambda grad: grad * y / x

    assert audit("gaussian-dropout", fn, "the gradient").verdict == "pass"
    assert audit("gaussian-dropout", fn, "the gradient where x is 0").verdict == "fail"


@pytest.mark.parametrize("kind", NEW_KINDS)
def test_a_noise_shape_is_held_to(kind):
    def codes(fn, noise_shape):
        report = audit(kind, fn, "a transposed view", noise_shape=noise_shape, sizes=[75])
        return [failure.code for failure in report.failures]

    shared = partial(SOUND[kind], axes=channels)
    assert codes(shared, (None, None, 1)) == []
    assert codes(shared, (None, None, None)) == ["mask-shared"]
    assert codes(SOUND[kind], (None, None, 1)) == ["mask-not-shared"]


@pytest.mark.parametrize("kind", NEW_KINDS)
@pytest.mark.parametrize("factor", [0, 1, np.nan])
def test_rate_1_is_a_convention(kind, factor):
    report = audit(kind, lambda g, x, rate: x * factor, "rate 1")
    assert ([note.code for note in report.notes], report.failures) == (["rate-1-convention"], [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", NEW_KINDS)
@pytest.mark.parametrize("case", ["rate 0.898438", "rate 0.000305176", "many calls of size 129"])
def test_a_dropout_that_rounds_each_step_to_bfloat16_passes(kind, case):
    assert audit(kind, SOUND[kind], case, dtype="bfloat16").verdict == "pass"


@pytest.mark.slow
def test_extreme_words_find_a_normal_that_can_be_infinite():
    def box_muller(g, shape):
        radius = np.sqrt(-2 * np.log(g.random(shape, np.float32)))
        return radius * np.cos(2 * np.pi * g.random(shape))

    def fn(g, x, rate, training):
        return gaussian(g, x, rate, training, noise=box_muller)

    failure = audit("gaussian-dropout", fn, "extreme words").failures[0]
    assert failure.code == "not-finite"
    assert "training=True" in failure.witness


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [("alpha_dropout", {}), ("feature_alpha_dropout", {"noise_shape": (None, None, 1, 1)})],
)
def test_pytorchs_alpha_dropouts_pass(name, options):
    fn = getattr(optional_library("torch").nn.functional, name)
    report = wb.audit("alpha-dropout", fn, arrays="torch", dtype="float16", seconds=None, **options)
    assert (report.verdict, report.skipped) == ("pass", [])


@pytest.mark.slow
def test_inference_is_differentiated_by_jax():
    jax = optional_library("jax")

    def verdict(off):
        def fn(key, x, rate, training):
            return (
                x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)
                if training
                else off(x)
            )

        return audit("dropout", fn, "inference", arrays="jax", rng_library="jax").verdict

    assert [verdict(lambda x: x), verdict(jax.lax.stop_gradient)] == ["pass", "fail"]


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize("noise_shape", [None, (None, None, 1)])
def test_draws_at_any_rate_come_with_their_law(kind, noise_shape):
    sound = partial(SOUND[kind], axes=channels) if noise_shape else SOUND[kind]
    inputs = Inputs(dtype="float32", noise_shape=noise_shape)
    sampler = SamplerUnderTest(partial(sound, np.random.default_rng(0)), inputs)
    (space,) = KINDS[kind].search_spaces(inputs)
    draw = space.case_at((0.37,)).draw
    noise = draw.call(sampler, 20_001)
    assert noise.shape == (20_001,)
    assert wb.check(noise, draw.law).verdict == "pass"
    assert wb.check(noise, space.case_at((0.45,)).draw.law).verdict == "fail"


@pytest.mark.parametrize(("kind", "rate"), [("alpha-dropout", 0.99999), ("gaussian-dropout", 0.5)])
def test_no_rate_is_searched_at_which_sound_dropouts_differ(kind, rate):
    with pytest.raises(ValueError, match="Sound dropouts differ"):
        wb.audit(kind, lambda x, rate: x, dtype="float16", case=f"search: rate={rate}")


@pytest.mark.slow
@pytest.mark.parametrize("kind", SOUND)
def test_a_fault_in_a_window_of_rates_is_found(kind):
    rng = np.random.default_rng(0)

    def dropout(x, rate):
        return SOUND[kind](rng, x, 0.3 if 0.14 <= rate < 0.21 else rate)

    (failure,) = wb.audit(kind, dropout, draws=1_000_000).failures
    assert failure.details["region"]["rate"] == pytest.approx([0.14, 0.21], rel=0.1)
