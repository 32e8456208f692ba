"""A dropout's noise as plain draws with a law: for forced words, and for a search over rates."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case, Trial, case_of_draw
from workbench.validation.auditing.kinds.dropout.call import (
    WHOLE,
    DropoutCall,
    flag_for,
    written_call,
)
from workbench.validation.auditing.kinds.dropout.gradients import require_gradient
from workbench.validation.auditing.kinds.dropout.inference import check_inference_at
from workbench.validation.auditing.kinds.dropout.masks import MaskVariant
from workbench.validation.auditing.kinds.dropout.shared_masks import (
    NoiseShape,
    draw_groups,
    shape_for,
    shared_axes,
)
from workbench.validation.auditing.kinds.dropout.variant import Variant
from workbench.validation.auditing.ranges import FIRST_BATCH, Point, Range, Space
from workbench.validation.calling.sampler import (
    Draw,
    ForcedOnlyInput,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
    received,
)

#: With a noise shape, a call with forced words has no more than about this many decisions.
_MOST_FORCED_DECISIONS = 4096
#: With a noise shape, a call at any rate has no more than about this many decisions.
_MOST_DECISIONS = 2**14
#: A first batch at a searched rate takes no more calls than this.
_MOST_CALLS = 600
#: The exact checks at a searched rate use this shape. At any rate, the chance is below 1e-40 that
#: a sound mask which drops something and keeps something is the same along one of its axes.
_CHECKED_SHAPE = (16, 18, 20)
#: With a noise shape, they have about this many decisions.
_CHECKED_DECISIONS = 256


def noise_draw(variant: Variant, rate: float) -> Draw | None:
    """Describe independent draws of the noise at this rate, or give None if they have no one law.

    The rate is first rounded to the dtype. With a noise shape, each group gives one draw.
    """
    rate = variant.inputs.exact(rate)
    if not variant.has_exact_law(rate):
        return None
    noise_shape = variant.inputs.noise_shape

    def call(sampler: SamplerUnderTest, size: int) -> NDArray[Any]:
        if not noise_shape:
            return variant.noise(sampler, (size,), rate)
        shape = shape_for(noise_shape, min(size, _MOST_DECISIONS))
        first = draw_groups(variant, shape, rate, WHOLE, sampler, 1)
        more_calls = (size - 1) // first.size
        rest = [draw_groups(variant, shape, rate, WHOLE, sampler, 1) for _ in range(more_calls)]
        return np.concatenate([first, *rest]).ravel()[:size]

    return Draw(call, variant.law(rate))


def _draws_at_a_rate(noise_shape: NoiseShape | None) -> int:
    """Give the size of the search's first batch."""
    if not noise_shape:
        return FIRST_BATCH
    # Each draw costs a whole group of elements. With no free axis, a call gives only a few.
    in_a_call = _MOST_DECISIONS if None in noise_shape else math.prod(filter(None, noise_shape))
    return min(_MOST_DECISIONS, _MOST_CALLS * in_a_call)


def _check_exactly(variant: Variant, rate: float, trial: Trial) -> None:
    """Check at one rate what long vectors of noise cannot show: axes, gradient and inference."""
    inputs = variant.inputs
    shape = (
        shape_for(inputs.noise_shape, _CHECKED_DECISIONS) if inputs.noise_shape else _CHECKED_SHAPE
    )
    call = DropoutCall(trial.sampler, variant.values(shape), rate, differentiated=True)
    noise = variant.read(call)
    # A mask that keeps everything is the same along every axis, and shows nothing.
    if not inputs.noise_shape and noise.min() != noise.max() and shared_axes(variant, noise):
        axis = min(shared_axes(variant, noise))
        text = f"For x of shape {shape}, the {variant.noise_words} is shared along axis {axis}."
        raise WrongAnswer("mask-shared", text, f"one {variant.unit_words} that serves a whole axis")
    if call.has_gradient:
        require_gradient(variant, call)
    check_inference_at(variant, shape, rate, trial)


def space_of_rates(variant: Variant) -> Space:
    """Give the rates that the search goes through. Rates 0 and 1 are listed cases of their own."""
    rates = Range("rate", 1e-4, 0.999, ordinary=(0, 0.9), plural="rates")

    def build(name: str, rate: float) -> Case:
        draw = noise_draw(variant, rate) if 0 < variant.inputs.exact(rate) < 1 else None
        if draw is None:
            raise Skip("ambiguous", "Sound dropouts differ at this rate, in this dtype.")
        draws = _draws_at_a_rate(variant.inputs.noise_shape)
        of_noise = case_of_draw(name, draw, draws, about=f"With {variant.legend}: ")
        check = partial(_check_exactly, variant, variant.inputs.exact(rate))

        def run(trial: Trial) -> None:
            check(trial)
            of_noise.run(trial)

        return of_noise._replace(run=run, exact_checks=check)

    def point_of(parameters: tuple[Any, ...]) -> Point | None:
        return parameters if parameters and 0 < parameters[0] < 1 else None

    return Space([rates], build, point_of=point_of)


class _DropoutOfOnes:
    """Turns a dropout into a sampler whose words can be forced, by giving it an array of ones."""

    def __init__(self, variant: Variant, rate: float) -> None:
        self._variant = variant
        self._rate = rate
        self._inputs = variant.inputs
        #: A template that turns the call's source into that of y. A call shows which one is needed.
        self._output_template = "{}"

    def _shape(self, size: int) -> tuple[int, ...]:
        noise_shape = self._inputs.noise_shape
        return shape_for(noise_shape, min(size, _MOST_FORCED_DECISIONS)) if noise_shape else (size,)

    def _call_source(self, sampler: SamplerUnderTest, size: int) -> str:
        x = self._inputs.array_source("ones", str(self._shape(size)))
        if self._inputs.inplace:
            x = f"x := {x}"  # The array needs a name, since the call may return nothing.
        return written_call(sampler, x, self._rate, flag_for(sampler, training=True))

    def call(self, sampler: SamplerUnderTest, size: int) -> NDArray[Any]:
        """Give each element's noise, but pass on NaN and infinity."""
        x = self._inputs.make(np.ones(self._shape(size)))
        flag = flag_for(sampler, training=True)
        text = self._call_source(sampler, size)
        result = sampler.call(text, lambda: sampler.fn(x, self._rate, **flag))
        if result is None and self._inputs.inplace:
            result = x
            self._output_template = "({} or x)"
        elif isinstance(result, tuple) and result:
            result = result[0]
            self._output_template = "{}[0]"
        y = received(result, self._shape(size)).ravel().astype(np.float64)
        return self._variant.read_unchecked(y, self._rate)

    def source(self, sampler: SamplerUnderTest, size: int) -> str:
        """Write an expression for the dropout's output as a vector, for a witness."""
        output = self._output_template.format(self._call_source(sampler, size))
        return f"{output}.reshape(-1)" if self._inputs.noise_shape else output


def forced_inputs(variant: Variant) -> Iterator[ForcedOnlyInput]:
    """Yield the rates to force words at. A mask also gets its exact chance of dropping."""
    inputs = variant.inputs
    is_mask = isinstance(variant, MaskVariant)
    tiny = max(1e-10, inputs.format.least_normal)
    for rate in map(inputs.exact, (0.1, 0, 1, tiny, 0.5, 0.9) if is_mask else (0.1, 0.9)):
        if rate < 1 or variant.has_rate_1:
            ones = _DropoutOfOnes(variant, rate)
            draw = Draw(ones.call, variant.law(rate), ones.source)
            event = (0, f"rate = {rate:.6g} drops a value") if is_mask else None
            yield ForcedOnlyInput(f"rate {rate:.6g}", draw, event)
