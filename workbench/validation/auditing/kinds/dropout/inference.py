"""The case in which a dropout is told to be off, as it is when a model is evaluated.

Inference draws nothing. It gives x itself, or x * (1 - rate) in the modes that do not scale in
training, and its gradient is multiplied likewise. So the case needs no statistics. It can run only
if the dropout has a parameter `training`, through which to tell it.
"""

import contextlib
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.auditing.kinds.dropout.call import (
    TRAINING,
    WHOLE,
    DropoutCall,
    View,
    mixed_values,
)
from workbench.validation.auditing.kinds.dropout.gradients import incoming_gradient
from workbench.validation.auditing.kinds.dropout.variant import CONTROL_RATE, EPSILONS, Variant
from workbench.validation.calling.sampler import Raised, Skip, WrongAnswer
from workbench.validation.values.sample import Floats

#: At the first of these rates, the factors of all the mistakes below are far apart.
_RATES = (0.25, 0.5, 0.1, 0.9, 0.01, 0.0)
#: A dropout may make one decision a call, and so may need this many calls to drop something.
_CONFIRMING_CALLS = 16
#: For each mistake, what it multiplies every value by. The first table is for the usual mode.
_WRONG_FACTORS_IF_UPSCALED: dict[str, Callable[[float], float]] = {
    "multiplying by 1 - rate, which belongs to the mode that does not scale in training": (
        lambda rate: 1 - rate
    ),
    "dividing by 1 - rate in inference too": lambda rate: 1 / (1 - rate),
    "multiplying by the rate": lambda rate: rate,
}
_WRONG_FACTORS_IF_DOWNSCALED: dict[str, Callable[[float], float]] = {
    "no scaling in inference, which belongs to the mode that scales in training": lambda rate: 1,
    "multiplying by 1 - rate twice": lambda rate: (1 - rate) ** 2,
    "dividing by 1 - rate instead of multiplying": lambda rate: 1 / (1 - rate),
    "multiplying by rate instead of 1 - rate": lambda rate: rate,
}


def _wrong_places(call: DropoutCall, got: Floats, expected: Floats) -> NDArray[np.bool_]:
    """Mark the values that rounding cannot explain. A NaN counts as wrong."""
    tolerance = EPSILONS * call.sampler.inputs.format.epsilon
    return ~(abs(got - expected) <= tolerance * abs(expected))


def _is_scaled_by(call: DropoutCall, factor: Callable[[float], float]) -> bool:
    return not _wrong_places(call, call.y, call.x * factor(call.rate)).any()


def _cause_of_output(variant: Variant, failed: DropoutCall) -> str:
    """Name the pattern that the failed call shares with fresh calls at another rate."""
    if not 0 < failed.rate < 1:
        return ""
    with failed.sampler.aside():
        x = variant.values(failed.x.shape)
        call_with = partial(DropoutCall, failed.sampler, x, CONTROL_RATE)
        controls = [call_with(training=False) for _ in range(_CONFIRMING_CALLS)]
        is_upscaled = variant.inputs.upscale
        wrong_factors = _WRONG_FACTORS_IF_UPSCALED if is_upscaled else _WRONG_FACTORS_IF_DOWNSCALED
        for cause, factor in wrong_factors.items():
            if all(_is_scaled_by(call, factor) for call in (failed, *controls)):
                return cause
        if all(_is_scaled_by(call, variant.factor_in_inference) for call in controls):
            return ""  # The fault is one of this rate or this view alone.
        # A test of sizes wrongly rules out a sound call now and then, so most calls are enough.
        if np.mean([variant.is_training(call) for call in controls]) > 0.5:
            if _is_scaled_by(call_with(training=True), variant.factor_in_inference):
                return "a flag that is inverted: it is off in training, and on in inference"
            if any(call.y.any() for call in controls):
                return "a dropout that stays on in inference"
        outputs = np.array([call.y for call in controls])
        if (outputs == 0).any() and (outputs != 0).any():
            return "values that are still dropped in inference"
    return ""


def _check_call(variant: Variant, call: DropoutCall) -> None:
    """Require the output of this call in inference to be right, and any gradient too."""
    factor = variant.factor_in_inference(call.rate)
    wrong = _wrong_places(call, call.y, call.x * factor)
    if wrong.any():
        given, got = call.x[wrong][0], call.y[wrong][0]
        text = (
            f"In inference, {wrong.sum():,} of {wrong.size:,} outputs are wrong: "
            f"{given:.9g} became {got:.9g}, and not {given * factor:.9g}."
        )
        raise WrongAnswer("wrong-in-inference", text, _cause_of_output(variant, call))
    if not call.has_gradient:
        return
    incoming = incoming_gradient(call)
    outgoing = call.backward(incoming)
    wrong = _wrong_places(call, outgoing, incoming * factor)
    if wrong.any():
        is_masked = (outgoing == 0).any() and (outgoing != 0).any()
        cause = "a backward pass that applies a mask in inference" if is_masked else ""
        text = f"In inference, the gradient is wrong in {wrong.sum():,} of {wrong.size:,} places."
        raise WrongAnswer("wrong-in-inference", text, cause)


def check_inference_at(variant: Variant, shape: tuple[int, ...], rate: float, trial: Trial) -> None:
    """Make one call in inference at this rate, if the dropout can be told to be off."""
    if TRAINING in trial.sampler.keywords:
        x = mixed_values(shape)
        _check_call(
            variant, DropoutCall(trial.sampler, x, rate, training=False, differentiated=True)
        )


def _check_inference(variant: Variant, shape: tuple[int, ...], view: View, trial: Trial) -> None:
    if TRAINING not in trial.sampler.keywords:
        text = "To have inference checked, give it a parameter `training`, which is then False."
        raise Skip("no-inference", text)

    def check(rate: float, base: Floats, view: View = WHOLE) -> None:
        call = DropoutCall(trial.sampler, base, rate, view, training=False, differentiated=True)
        _check_call(variant, call)

    x = mixed_values(shape)
    rates = [variant.inputs.exact(rate) for rate in _RATES]
    # A layer that saves its mask may wrongly use it again, so it first gets the chance to save one.
    DropoutCall(trial.sampler, x, rates[0])
    for rate in rates:
        check(rate, x)
    check(rates[0], np.ascontiguousarray(view.of(x)), view)
    with contextlib.suppress(Raised, Skip):  # A dropout may refuse rate 1, here as in training.
        check(1.0, x)


def inference_case(variant: Variant, shape: tuple[int, ...], view: View) -> Case:
    """Make the case for an x of this shape. `view` swaps axes, and so is its own inverse."""
    return Case("inference", partial(_check_inference, variant, shape, view))
