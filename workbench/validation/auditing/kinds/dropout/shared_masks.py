"""Dropouts whose elements share their decisions along some axes.

A *decision* is one toss of the coin that keeps or drops. A *noise shape* has an entry for each axis
of x: None where the decisions vary along that axis, 1 where one decision serves the whole axis, or
the fixed length of an axis along which they vary. Channel dropout of a batch of images has the
noise shape (None, None, 1, 1), so all pixels of one channel of one image form a *group* with one
decision.

The cases here require that each group is kept or dropped whole, and then judge one decision from
each group as an ordinary coin. After a failure, fresh masks show which noise shape the dropout
really has, so that the message can name it.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kinds.dropout.call import (
    WHOLE,
    DropoutCall,
    View,
    gradient_cases,
    mixed_values,
)
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Departure, Draw, SamplerUnderTest, WrongAnswer

NoiseShape = tuple[int | None, ...]
#: At a rate of one half, this many decisions would hide a varying axis about once in 2**64 times.
_ENOUGH_DECISIONS = 64
_WRONG_AXES_CAUSE = "a mask that is shared along other axes than noise_shape says"


def _is_shared_along(mask: NDArray[np.bool_], axis: int) -> bool:
    return bool((mask == mask.take([0], axis)).all())


def shared_axes(mask: NDArray[np.bool_]) -> set[int]:
    """Find the axes along which the mask never changes."""
    return {axis for axis in range(mask.ndim) if _is_shared_along(mask, axis)}


def observe_noise_shape(sampler: SamplerUnderTest, shape: tuple[int, ...]) -> NoiseShape | None:
    """Read the noise shape from fresh masks for a contiguous x of this shape.

    The result is None if a call goes wrong, or if the masks keep everything or drop everything.
    Such masks are equal along every axis, but show nothing.
    """
    shared = set(range(len(shape)))
    decisions = 0
    has_kept = has_dropped = False
    with sampler.aside():
        while decisions < _ENOUGH_DECISIONS:
            mask = DropoutCall(sampler, mixed_values(shape), 0.5).mask()
            shared &= shared_axes(mask)
            decisions += math.prod(n for axis, n in enumerate(shape) if axis not in shared)
            has_kept |= bool(mask.any())
            has_dropped |= not mask.all()
        if has_kept and has_dropped:
            return tuple(1 if axis in shared else None for axis in range(len(shape)))
    return None


def advice_for(observed: NoiseShape) -> str:
    """Word the advice to pass the option that describes masks of this noise shape."""
    if 1 not in observed:
        return "Each element has a decision of its own. If that is meant, leave noise_shape out."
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
    code: str, text: str, sampler: SamplerUnderTest, shape: tuple[int, ...]
) -> WrongAnswer:
    """Build the failure, with advice if a contiguous x does not show the stated noise shape."""
    observed = observe_noise_shape(sampler, shape)
    stated = tuple(1 if n == 1 else None for n in sampler.inputs.noise_shape or ())
    if observed is None or observed == stated:
        return WrongAnswer(code, text)
    return WrongAnswer(code, f"{text} {advice_for(observed)}", _WRONG_AXES_CAUSE)


def _draw_decisions(
    shape: tuple[int, ...], rate: float, view: View, sampler: SamplerUnderTest, calls: int
) -> NDArray[np.bool_]:
    """Give each group's decision in each of several calls, or raise if a group is split."""
    shared = tuple(axis for axis, n in enumerate(sampler.inputs.noise_shape or ()) if n == 1)
    # The only other view reverses the axes, and must give an x of this shape too.
    base = mixed_values(shape if view is WHOLE else shape[::-1])
    decisions = []
    for _ in range(calls):
        kept = DropoutCall(sampler, base, rate, view).mask()
        for axis in shared:
            if not _is_shared_along(kept, axis):
                text = f"The mask varies along axis {axis}, where noise_shape says it is shared."
                raise _wrong_axes_failure("mask-not-shared", text, sampler, shape)
        decisions.append(kept.any(axis=shared))
    return np.stack(decisions)


def _judge_decisions(draw: Draw, shape: tuple[int, ...], demand: Demand, trial: Trial) -> None:
    """Judge the decisions as coins. If they fail, see whether an axis that should vary does not."""
    kept = trial.budget.gather(partial(draw.call, trial.sampler), demand)
    about = "With one call in each row, and 1 for each group that is kept: "
    mistakes = {"rate taken for the chance of keeping": draw.law[::-1]}
    try:
        trial.judge(kept, draw.law, about=about, mistakes=mistakes)
    except Departure:
        varying = [axis for axis, n in enumerate(trial.sampler.inputs.noise_shape or ()) if n != 1]
        is_constant = kept.all() or not kept.any()
        # Axis 0 of `kept` counts the calls, and the varying axes of x follow it.
        for axis_of_kept, axis in enumerate(varying, start=1):
            if _is_shared_along(kept, axis_of_kept) and not is_constant:
                text = f"The mask is shared along axis {axis}, where noise_shape says it varies."
                raise _wrong_axes_failure("mask-shared", text, trial.sampler, shape) from None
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


def shared_mask_cases(inputs: Inputs, noise_shape: NoiseShape) -> Iterator[Case]:
    """Make the whole plan for a dropout that is said to have this noise shape."""

    def case(
        name: str, rate: float, decisions: int, level: Level = "ordinary", view: View = WHOLE
    ) -> Case:
        rate = inputs.exact(rate)
        shape = shape_for(noise_shape, decisions)
        demand = _demand_for(shape, noise_shape, rate)
        draw = Draw(partial(_draw_decisions, shape, rate, view), [rate, 1 - rate])
        return Case(name, partial(_judge_decisions, draw, shape, demand), level=level, draw=draw)

    yield case("many small calls", 0.25, decisions=16, level="core")
    yield case("rate 0.1", 0.1, decisions=4096)
    yield case("rate 0", 0, decisions=4096)
    yield case("rate 1", 1, decisions=4096, level="extreme")
    yield from gradient_cases(inputs, shape_for(noise_shape, decisions=256))
    yield case("a transposed view", 0.25, decisions=256, view=_REVERSED_AXES)
    for rate in (0.5, 0.9, 0.01):
        yield case(f"rate {rate}", rate, decisions=4096)
