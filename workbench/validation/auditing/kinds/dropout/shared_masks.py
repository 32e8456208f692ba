"""Dropouts whose elements share their decisions along some axes.

A *decision* is one toss of the coin that keeps or drops. A *noise shape* has an entry for each axis
of x: None where the decisions vary along that axis, 1 where one decision serves the whole axis, or
the fixed length of an axis along which they vary. Channel dropout of a batch of images has the
noise shape (None, None, 1, 1), so all pixels of one channel of one image form a *group* with one
decision.

The cases here require that each group is kept or dropped whole, and then judge one decision from
each group as an ordinary coin. After a failure, fresh masks show which noise shape the dropout
really has, so that the message can name it. A Gaussian dropout's factors are treated just as the
decisions are.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kinds.dropout.call import WHOLE, DropoutCall, View
from workbench.validation.auditing.kinds.dropout.gradients import gradient_cases
from workbench.validation.auditing.kinds.dropout.inference import inference_case
from workbench.validation.auditing.kinds.dropout.variant import Variant
from workbench.validation.calling.sampler import Departure, Draw, SamplerUnderTest, WrongAnswer

NoiseShape = tuple[int | None, ...]
#: At a rate of one half, this many decisions would hide a varying axis about once in 2**64 times.
_ENOUGH_DECISIONS = 64


def shared_axes(variant: Variant, noise: NDArray[Any]) -> set[int]:
    """Find the axes along which the noise never changes."""
    return {axis for axis in range(noise.ndim) if variant.is_shared_along(noise, axis)}


def observe_noise_shape(
    variant: Variant, sampler: SamplerUnderTest, shape: tuple[int, ...]
) -> NoiseShape | None:
    """Read the noise shape from fresh calls on a contiguous x of this shape.

    The result is None if a call goes wrong, or if the noise is always the same, as when the masks
    keep everything. Such masks are equal along every axis, but show nothing.
    """
    shared = set(range(len(shape)))
    decisions = 0
    extremes = set()
    with sampler.aside():
        while decisions < _ENOUGH_DECISIONS:
            noise = variant.noise(sampler, shape, 0.5)
            shared &= shared_axes(variant, noise)
            decisions += math.prod(n for axis, n in enumerate(shape) if axis not in shared)
            extremes |= {noise.min(), noise.max()}
        if len(extremes) > 1:
            return tuple(1 if axis in shared else None for axis in range(len(shape)))
    return None


def advice_for(variant: Variant, observed: NoiseShape) -> str:
    """Word the advice to pass the option that describes noise of this shape."""
    if 1 not in observed:
        unit = variant.unit_words
        return f"Each element has a {unit} of its own. If that is meant, leave noise_shape out."
    return f"If that is meant, pass noise_shape={observed}."


def shape_for(noise_shape: NoiseShape, decisions: int) -> tuple[int, ...]:
    """Choose a shape of x whose mask has roughly this many decisions.

    Each length that we may choose has its axis's number added, so that the lengths tend to differ,
    and a dropout that takes one axis for another is found out.

    >>> shape_for((None, 1, None), 256)
    (16, 3, 18)
    """
    free_decisions = decisions / math.prod(n or 1 for n in noise_shape)
    free_axes = max(noise_shape.count(None), 1)
    free_length = max(round(free_decisions ** (1 / free_axes)), 2)
    shape = []
    for axis, n in enumerate(noise_shape):
        if n is None:
            shape.append(free_length + axis)
        elif n == 1:
            shape.append(2 + axis)
        else:
            shape.append(n)
    return tuple(shape)


def _reverse_axes(x: NDArray[np.float64]) -> NDArray[np.float64]:
    for axis in range(x.ndim // 2):
        x = x.swapaxes(axis, -1 - axis)
    return x


_REVERSED_AXES = View(" with its axes reversed", _reverse_axes)


def _wrong_axes_failure(
    variant: Variant, code: str, text: str, sampler: SamplerUnderTest, shape: tuple[int, ...]
) -> WrongAnswer:
    """Build the failure, with advice if a contiguous x does not show the stated noise shape."""
    observed = observe_noise_shape(variant, sampler, shape)
    stated = tuple(1 if n == 1 else None for n in sampler.inputs.noise_shape or ())
    if observed is None or observed == stated:
        return WrongAnswer(code, text)
    cause = f"a {variant.noise_words} that is shared along other axes than noise_shape says"
    return WrongAnswer(code, f"{text} {advice_for(variant, observed)}", cause)


def draw_groups(
    variant: Variant,
    shape: tuple[int, ...],
    rate: float,
    view: View,
    sampler: SamplerUnderTest,
    calls: int,
) -> NDArray[Any]:
    """Give each group's decision in each of several calls, or raise if a group is split."""
    shared = tuple(axis for axis, n in enumerate(sampler.inputs.noise_shape or ()) if n == 1)
    # The only other view reverses the axes, and must give an x of this shape too.
    base = variant.values(shape if view is WHOLE else shape[::-1])
    decisions = []
    for _ in range(calls):
        noise = variant.read(DropoutCall(sampler, base, rate, view))
        for axis in shared:
            if not variant.is_shared_along(noise, axis):
                text = (
                    f"The {variant.noise_words} varies along axis {axis}, "
                    "where noise_shape says it is shared."
                )
                raise _wrong_axes_failure(variant, "mask-not-shared", text, sampler, shape)
        decisions.append(variant.one_for_each_group(noise))
    return np.stack(decisions)


def _judge_groups(
    variant: Variant, rate: float, draw: Draw, shape: tuple[int, ...], demand: Demand, trial: Trial
) -> None:
    """Judge the decisions as coins. If they fail, see whether an axis that should vary does not."""
    noise = trial.budget.gather(partial(draw.call, trial.sampler), demand)
    about = f"With one call in each row, one value for each group, and {variant.legend}: "
    parts = 1 + variant.own_checks
    try:
        ready = variant.ready_to_judge(trial, noise, rate, parts)
        trial.judge(ready, draw.law, parts=parts, about=about, mistakes=variant.mistakes(rate))
    except Departure:
        varying = [axis for axis, n in enumerate(trial.sampler.inputs.noise_shape or ()) if n != 1]
        is_constant = noise.min() == noise.max()
        # Axis 0 of `noise` counts the calls, and the varying axes of x follow it.
        for axis_of_noise, axis in enumerate(varying, start=1):
            if variant.is_shared_along(noise, axis_of_noise) and not is_constant:
                text = (
                    f"The {variant.noise_words} is shared along axis {axis}, "
                    "where noise_shape says it varies."
                )
                raise _wrong_axes_failure(
                    variant, "mask-shared", text, trial.sampler, shape
                ) from None
        raise


def _demand_for(shape: tuple[int, ...], noise_shape: NoiseShape, rate: float) -> Demand:
    """Choose how many calls a case makes. Here one call counts as one draw."""
    groups = math.prod(length for length, n in zip(shape, noise_shape, strict=True) if n != 1)
    # We want about 2**14 decisions, from between 4 and 1000 calls.
    calls = min(max(2**14 // groups, 4), 1000)
    if not 0 < rate < 1:
        return Demand(calls)  # Every decision is certain.
    # Given time, we take up to 2**20 decisions, from at most 2**23 elements and 20,000 calls.
    return Demand(calls, plenty=min(2**20 // groups, 2**23 // math.prod(shape), 20_000))


def shared_mask_cases(variant: Variant, noise_shape: NoiseShape) -> Iterator[Case]:
    """Make the whole plan for a dropout that is said to have this noise shape."""

    def case(
        name: str, rate: float, decisions: int, level: Level = "ordinary", view: View = WHOLE
    ) -> Case:
        rate = variant.inputs.exact(rate)
        shape = shape_for(noise_shape, decisions)
        if rate == 1 and not variant.has_rate_1:
            return Case(name, partial(variant.note_rate_1, shape), level=level)
        demand = _demand_for(shape, noise_shape, rate)
        draw = Draw(partial(draw_groups, variant, shape, rate, view), variant.law(rate))
        run = partial(_judge_groups, variant, rate, draw, shape, demand)
        return Case(name, run, level=level, draw=draw)

    yield case("many small calls", 0.25, decisions=16, level="core")
    yield case("rate 0.1", 0.1, decisions=4096)
    yield case("rate 0", 0, decisions=4096)
    yield case("rate 1", 1, decisions=4096, level="extreme")
    yield inference_case(variant, shape_for(noise_shape, decisions=256), _REVERSED_AXES)
    yield from gradient_cases(variant, shape_for(noise_shape, decisions=256))
    yield case("a transposed view", 0.25, decisions=256, view=_REVERSED_AXES)
    for rate in (0.5, 0.9, 0.01):
        yield case(f"rate {rate}", rate, decisions=4096)
