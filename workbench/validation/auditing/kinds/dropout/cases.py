"""The three kinds of dropout, and the cases that judge their noise.

`Variant.read` checks a call's values, and gives each element's noise. For a mask that is 1 if the
element was kept and 0 if it was dropped, so its law is [rate, 1 - rate]. The right share of ones is
not enough, and the cases also look at how the ones are spread: over calls, positions, axes and the
values of x. The number kept in any fixed set of elements must be binomial. A Gaussian dropout's
factors go through the same cases, where their sums must be normal.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.dropout.alpha import AlphaDropout
from workbench.validation.auditing.kinds.dropout.call import TRAINING, WHOLE, DropoutCall, View
from workbench.validation.auditing.kinds.dropout.draws import forced_inputs, space_of_rates
from workbench.validation.auditing.kinds.dropout.gaussian import GaussianDropout
from workbench.validation.auditing.kinds.dropout.gradients import check_gradient, gradient_cases
from workbench.validation.auditing.kinds.dropout.inference import inference_case
from workbench.validation.auditing.kinds.dropout.masks import Dropout, MaskVariant
from workbench.validation.auditing.kinds.dropout.shared_masks import (
    advice_for,
    observe_noise_shape,
    shared_axes,
    shared_mask_cases,
)
from workbench.validation.auditing.kinds.dropout.variant import Variant
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.calling.sampler import (
    Departure,
    Draw,
    Remark,
    SamplerUnderTest,
    WrongAnswer,
)

#: Most cases that are about something other than the rate use this one, which every dtype holds
#: exactly.
_RATE = 0.25
#: A wrong scale is hard to name from a single element, so a call at a given rate has this many
#: more.
_EXTRA_ELEMENTS = 64
#: A case of many small calls makes this many, if it has the time.
_SMALL_DROPOUT_CALLS = 300

_TINY_SHAPE = (4, 6, 10)
_GRADIENT_SHAPE = (8, 16, 64)
#: A case about layout takes the largest of its shapes that there is time for.
_SHAPES = (_TINY_SHAPE, _GRADIENT_SHAPE, (8, 64, 256))
_SHAPES_UP_TO_LARGE = (*_SHAPES, (8, 64, 4096))

_TRANSPOSED = View(".swapaxes(1, 2)", lambda x: x.swapaxes(1, 2))
_STRIDED_VIEWS = {
    "a transposed view": _TRANSPOSED,
    "a strided view": View("[..., ::2]", lambda x: x[..., ::2]),
    "a transposed and strided view": View(
        ".swapaxes(0, 2)[..., ::2]", lambda x: x.swapaxes(0, 2)[..., ::2]
    ),
    "an offset view": View("[1:, 1:, 1:]", lambda x: x[1:, 1:, 1:]),
}
_REVERSED = View("[::-1, :, ::-1]", lambda x: x[::-1, :, ::-1])
_RESHAPED_VIEWS = {
    "a matrix": View("[0]", lambda x: x[0]),
    "four axes": View(".reshape(2, -1, *x.shape[1:])", lambda x: x.reshape(2, -1, *x.shape[1:])),
}


def _noise_at_rate(
    variant: Variant, rate: float, sampler: SamplerUnderTest, size: int
) -> NDArray[Any]:
    return variant.noise(sampler, (size + _EXTRA_ELEMENTS,), rate)


@contextlib.contextmanager
def _naming_shared_axes(variant: Variant, trial: Trial, noise: NDArray[Any]) -> Iterator[None]:
    """If a check in this block fails because whole axes share a decision, name the noise shape.

    `noise` comes from one of the calls that the block judges.
    """
    try:
        yield
    except Departure:
        if not shared_axes(variant, noise):
            raise
        # A vector's one axis is both its first and its last, so it cannot say which is shared.
        shape = noise.shape if noise.ndim > 1 else _TINY_SHAPE
        observed = observe_noise_shape(variant, trial.sampler, shape)
        if observed is None or 1 not in observed:
            raise
        axes = " and ".join(f"axis {axis}" for axis, n in enumerate(observed) if n == 1)
        text = (
            f"For x of shape {shape}, the {variant.noise_words} is shared along {axes}. "
            f"{advice_for(variant, observed)}"
        )
        cause = f"one {variant.unit_words} that serves a whole axis"
        raise WrongAnswer("mask-shared", text, cause) from None


def _judge_rate(variant: Variant, rate: float, draws: int, trial: Trial) -> None:
    """Judge the noise of long vectors at this rate."""
    noise = trial.budget.gather(
        partial(_noise_at_rate, variant, rate, trial.sampler), Demand(draws)
    )
    parts = 1 + variant.own_checks
    # The first elements all come from the first call.
    with _naming_shared_axes(variant, trial, noise[:_EXTRA_ELEMENTS]):
        trial.judge(
            variant.ready_to_judge(trial, noise, rate, parts),
            variant.law(rate),
            parts=parts,
            about=f"With {variant.legend}: ",
            mistakes=variant.mistakes(rate),
        )


def _fixed_count(trial: Trial, counts: NDArray[Any]) -> str:
    """Name a count of kept values that is the same in every call."""
    is_fixed = counts.dtype.kind == "i" and (counts == counts[0]).all()
    return "a fixed number of drops in each call" if is_fixed else ""


def _judge_small_calls(variant: Variant, size: int, trial: Trial) -> None:
    """Judge many calls of one small size: by position, by call, and all together."""
    # Inputs differ between calls, to tell a mask that depends on them from a stuck one.
    starts = itertools.count(0, size)
    noise = trial.budget.repeat(
        lambda: variant.noise(trial.sampler, (size,), _RATE, start=next(starts)),
        _SMALL_DROPOUT_CALLS,
    )
    parts = 5 + variant.own_checks  # `judge_positions` makes three checks, and two more follow.
    naming = _naming_shared_axes(variant, trial, noise[0]) if size > 1 else contextlib.nullcontext()
    with naming:
        noise = variant.ready_to_judge(trial, noise, _RATE, parts)
        trial.judge_positions(noise, variant.law(_RATE), parts=parts)
    if size == 1:
        return
    about = f"For {variant.total_words} in a call: "
    law = variant.total_law(_RATE, size)
    trial.judge(variant.totals(noise, axis=1), law, parts=parts, about=about, explain=_fixed_count)
    about = f"For {variant.total_words} at a position, over all calls: "
    law = variant.total_law(_RATE, len(noise))
    trial.judge(variant.totals(noise, axis=0), law, parts=parts, about=about)


def _judge_layout(
    variant: Variant, view: View, shapes: tuple[tuple[int, ...], ...], trial: Trial
) -> None:
    """Judge one call on a view of an array with three axes, and the totals along each axis."""
    shape_by_size = {math.prod(shape): shape for shape in shapes}
    size = trial.budget.largest_affordable(list(shape_by_size))
    noise = variant.noise(trial.sampler, shape_by_size[size], _RATE, view)
    parts = noise.ndim + 1 + variant.own_checks
    with _naming_shared_axes(variant, trial, noise):
        noise = variant.ready_to_judge(trial, noise, _RATE, parts)
        trial.judge(noise, variant.law(_RATE), parts=parts)
        for axis, length in enumerate(noise.shape):
            about = f"For {variant.total_words} along axis {axis}: "
            law = variant.total_law(_RATE, length)
            trial.judge(variant.totals(noise, axis), law, parts=parts, about=about, ordered=False)


def _depends_on_x(
    variant: Variant, others: NDArray[Any], trial: Trial, chosen: NDArray[Any]
) -> str:
    """Name noise that is at least 1, as a kept value's is, more or less often for these inputs."""
    table = np.array([np.bincount(each >= 1, minlength=2) for each in (chosen, others)])
    depends = independence_pvalue(table) < trial.alpha
    return f"a {variant.noise_words} that depends on x" if depends else ""


def _judge_by_value(variant: Variant, trial: Trial) -> None:
    """Require negative, small and large inputs each to get noise of the right law."""

    def inputs_and_noise(size: int) -> NDArray[Any]:
        x = variant.values((size,)).astype(np.float32)
        return np.column_stack([x, variant.noise(trial.sampler, (size,), _RATE)])

    x, noise = trial.budget.gather(inputs_and_noise, Demand(200_000)).T
    groups = {"negative": x < 0, "small": abs(x) < 0.25, "large": abs(x) > 4}
    parts = len(groups) + variant.own_checks
    noise = variant.ready_to_judge(trial, noise, _RATE, parts)
    for name, chosen in groups.items():
        trial.judge(
            noise[chosen],
            variant.law(_RATE),
            parts=parts,
            about=f"Among {name} inputs: ",
            ordered=False,
            explain=partial(_depends_on_x, variant, noise[~chosen]),
        )


def _check_special_values(variant: Variant, trial: Trial) -> None:
    """Mix NaN, infinity and 0 among ordinary inputs. A NaN that is never dropped is only noted."""
    x = np.resize([np.nan, 1, np.inf, 0, 2], 1000)
    call = DropoutCall(trial.sampler, x, 0.5)
    # This raises if an ordinary value is spoilt.
    variant.read(call, among=np.isfinite(x) & ((x != 0) | (not variant.keeps_zero)))
    if variant.keeps_zero and call.y[x == 0].any():
        raise WrongAnswer("wrong-value", "An input of 0 gave an output that is not 0.")
    if isinstance(variant, MaskVariant) and np.isnan(call.y[np.isnan(x)]).all():
        text = "A dropped NaN stays NaN, because the mask multiplies where it could select."
        raise Remark("nan-survives", text)


def _check_empty_array(variant: Variant, trial: Trial) -> None:
    variant.noise(trial.sampler, (0, 3), 0.5)


def _mask_from_output(variant: Variant, trial: Trial, passed: NDArray[Any]) -> str:
    """Name a gradient that never passes where x is 0, although it is right for other inputs."""
    if passed.any():
        return ""
    with trial.sampler.aside():
        check_gradient(variant, passed.shape, _RATE, trial)
        return "a backward pass that guesses the mask from where the output is not 0"
    return ""


def _judge_gradient_at_zero(variant: Variant, trial: Trial) -> None:
    """Require the gradient to show noise of the right law where x is 0.

    After a ReLU many inputs are 0. The output does not show whether those were kept, so a backward
    pass that reads its mask from the output is wrong for them.
    """
    call = DropoutCall(trial.sampler, np.zeros(1000), _RATE, differentiated=True)
    outgoing = call.backward(np.ones(1000))
    not_finite = (~np.isfinite(outgoing)).sum()
    if not_finite:
        text = f"Where x is 0, {not_finite:,} of {outgoing.size:,} gradients are NaN or infinite."
        raise WrongAnswer("wrong-gradient", text)
    parts = 1 + variant.own_checks
    trial.judge(
        variant.ready_to_judge(trial, variant.read_gradient(outgoing), _RATE, parts),
        variant.law(_RATE),
        parts=parts,
        about=f"In the {variant.noise_words} that the gradient shows, with {variant.legend}: ",
        explain=partial(_mask_from_output, variant),
    )


def _cases(variant: Variant) -> Iterator[Case]:
    inputs = variant.inputs

    def rate_case(rate: float, draws: int, level: Level = "ordinary", weight: float = 1) -> Case:
        rate = inputs.exact(rate)
        name = f"rate {rate:.6g}"
        if rate == 1 and not variant.has_rate_1:
            return Case(name, partial(variant.note_rate_1, _TINY_SHAPE), level=level)
        run = partial(_judge_rate, variant, rate, min(draws, variant.most_draws))
        draw = Draw(partial(_noise_at_rate, variant, rate), variant.law(rate))
        return Case(name, run, level=level, weight=weight, draw=draw, parameters=(rate,))

    if inputs.noise_shape:
        yield from shared_mask_cases(variant, inputs.noise_shape)
        return
    # JAX has no views. It would only copy each one, and compile for its shape.
    has_views = inputs.library != "jax"
    views = dict(_STRIDED_VIEWS) if has_views else {}
    if has_views and inputs.library != "torch":  # A tensor cannot have a negative stride.
        views["a reversed view"] = _REVERSED
    small_calls = partial(_judge_small_calls, variant)
    layout = partial(_judge_layout, variant)

    yield rate_case(0.1, draws=3_000_000, level="core", weight=4)
    yield Case("many calls of size 129", partial(small_calls, 129), level="core", weight=2)
    yield Case("three axes", partial(layout, WHOLE, _SHAPES), level="core")
    yield rate_case(0, draws=1_000_000, level="core")
    yield rate_case(1, draws=1_000_000, level="extreme")  # Some libraries refuse this rate.
    yield inference_case(variant, _GRADIENT_SHAPE, _TRANSPOSED if has_views else WHOLE)
    yield from gradient_cases(variant, _GRADIENT_SHAPE)
    if has_views:
        transposed = partial(check_gradient, variant, _GRADIENT_SHAPE, _RATE, view=_TRANSPOSED)
        yield Case("the gradient of a transposed view", transposed)
    yield Case("the gradient where x is 0", partial(_judge_gradient_at_zero, variant))
    for name, view in (views | _RESHAPED_VIEWS).items():
        yield Case(name, partial(layout, view, _SHAPES))
    yield rate_case(0.5, draws=1_000_000, weight=2)
    yield rate_case(0.9, draws=1_000_000, weight=2)
    yield rate_case(0.01, draws=2_000_000, weight=2)
    yield rate_case(5 * 2.0**-14, draws=1_000_000, weight=2)
    for size in (1, 7):
        yield Case(f"many calls of size {size}", partial(small_calls, size))
    yield Case("inputs of any sign and size", partial(_judge_by_value, variant))
    if has_views:
        large = partial(layout, _TRANSPOSED, _SHAPES_UP_TO_LARGE)
        yield Case("a large transposed view", large, weight=3)
    yield Case("NaN, infinity and zero", partial(_check_special_values, variant), level="extreme")
    yield Case("an empty array", partial(_check_empty_array, variant), level="extreme")


def _kind_of(variant: type[Variant]) -> Kind:
    """Define the kind of fn(x, rate), which gives y, or the pair (y, backward)."""
    return Kind(
        variant.name,
        arguments="x, rate",
        cases=lambda inputs: _cases(variant(inputs)),
        spaces=lambda inputs: [space_of_rates(variant(inputs))],
        edges=lambda inputs: forced_inputs(variant(inputs)),
        own_options=("noise_shape",),
        keywords=(TRAINING,),
    )


DROPOUT = _kind_of(Dropout)
ALPHA_DROPOUT = _kind_of(AlphaDropout)
GAUSSIAN_DROPOUT = _kind_of(GaussianDropout)
