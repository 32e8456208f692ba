"""The cases for a dropout with a `noise_shape`, whose elements share decisions along some axes.

Reading from a dropout's masks the `noise_shape` that it really has.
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


def shared_axes(mask: NDArray[np.bool_]) -> set[int]:
    """The axes along which the mask never changes."""
    return {axis for axis in range(mask.ndim) if (mask == mask.take([0], axis)).all()}


def noise_shape_shown(subject: SamplerUnderTest, shape: tuple[int, ...]) -> NoiseShape | None:
    """The noise shape of fresh masks for a plain array of this shape, or None if they show none.

    Masks that keep everything, or drop everything, are equal along every axis but show nothing.
    """
    shared = set(range(len(shape)))
    decisions = 0
    outcomes = set[bool]()
    with subject.aside():
        while decisions < _ENOUGH_DECISIONS:
            mask = DropoutCall(subject, mixed_values(shape), 0.5).kept()
            shared &= shared_axes(mask)
            decisions += math.prod(n for axis, n in enumerate(shape) if axis not in shared)
            outcomes.update(np.unique(mask).tolist())
        if outcomes == {False, True}:
            return tuple(1 if axis in shared else None for axis in range(len(shape)))
    return None


def advice_for(shown: NoiseShape | None) -> str:
    """A sentence, with a space before it, that names the option for masks of this noise shape."""
    if shown is None:
        return ""
    if 1 not in shown:
        return " Each element has a decision of its own. If that is meant, leave noise_shape out."
    return f" If that is meant, pass noise_shape={shown}."


_WRONG_AXIS = "a mask that is shared along other axes than noise_shape says"


def _reversed_axes(x: NDArray[np.float64]) -> NDArray[np.float64]:
    for axis in range(x.ndim // 2):
        x = x.swapaxes(axis, -1 - axis)
    return x


_REVERSED_AXES = View(" with its axes reversed", _reversed_axes)


def shape_for(noise_shape: tuple[int | None, ...], decisions: int) -> tuple[int, ...]:
    """Lengths differ, so that no axis can stand in for another."""
    left = decisions / math.prod(n or 1 for n in noise_shape)
    free = max(round(left ** (1 / max(noise_shape.count(None), 1))), 2)
    return tuple(
        free + axis if n is None else n if n > 1 else 2 + axis for axis, n in enumerate(noise_shape)
    )


def _wrong_axes(
    code: str, text: str, subject: SamplerUnderTest, shape: tuple[int, ...]
) -> WrongAnswer:
    """The failure, with the noise shape that a plain array shows if that is not the stated one."""
    shown = noise_shape_shown(subject, shape)
    stated = tuple(1 if n == 1 else None for n in subject.inputs.noise_shape or ())
    if shown in (None, stated):
        return WrongAnswer(code, text)
    return WrongAnswer(code, text + advice_for(shown), _WRONG_AXIS)


def _decisions(
    shape: tuple[int, ...], rate: float, view: View, subject: SamplerUnderTest, calls: int
) -> NDArray[np.bool_]:
    """One for each group of elements that share it, in each call."""
    shared = tuple(axis for axis, n in enumerate(subject.inputs.noise_shape or ()) if n == 1)
    base = mixed_values(shape if view is WHOLE else shape[::-1])
    masks = []
    for _ in range(calls):
        kept = DropoutCall(subject, base, rate, view).kept()
        for axis in shared:
            if (kept != kept.take([0], axis)).any():
                text = f"The mask varies along axis {axis}, where noise_shape says it is shared."
                raise _wrong_axes("mask-not-shared", text, subject, shape)
        masks.append(kept.any(axis=shared))
    return np.stack(masks)


def _judge(draw: Draw, shape: tuple[int, ...], demand: Demand, trial: Trial) -> None:
    kept = trial.budget.grow(partial(draw.call, trial.subject), demand)
    about = "With one call in each row, and 1 for each group that is kept: "
    suspects = {"rate taken for the chance of keeping": draw.law[::-1]}
    try:
        trial.judge(kept, draw.law, about=about, suspects=suspects)
    except Departure:
        varying = [axis for axis, n in enumerate(trial.subject.inputs.noise_shape or ()) if n != 1]
        for place, axis in enumerate(varying, start=1):
            if (kept == kept.take([0], place)).all() and kept.std():
                text = f"The mask is shared along axis {axis}, where noise_shape says it varies."
                raise _wrong_axes("mask-shared", text, trial.subject, shape) from None
        raise


def shared_mask_cases(inputs: Inputs, noise_shape: tuple[int | None, ...]) -> Iterator[Case]:
    def case(
        name: str, rate: float, decisions: int, level: Level = "ordinary", view: View = WHOLE
    ) -> Case:
        rate, shape = inputs.exact(rate), shape_for(noise_shape, decisions)
        each = math.prod(length for length, n in zip(shape, noise_shape, strict=True) if n != 1)
        calls = min(max(2**14 // each, 4), 1000)
        plenty = min(2**20 // each, 2**23 // math.prod(shape), 20_000) if 0 < rate < 1 else 0
        draw = Draw(partial(_decisions, shape, rate, view), [rate, 1 - rate])
        return Case(name, partial(_judge, draw, shape, Demand(calls, plenty)), level, draw=draw)

    yield case("many small calls", 0.25, 16, "core")
    yield case("rate 0.1", 0.1, 4096)
    yield case("rate 0", 0, 4096)
    yield case("rate 1", 1, 4096, "extreme")
    yield from gradient_cases(inputs, shape_for(noise_shape, 256))
    yield case("a transposed view", 0.25, 256, view=_REVERSED_AXES)
    for rate in (0.5, 0.9, 0.01):
        yield case(f"rate {rate}", rate, 4096)
