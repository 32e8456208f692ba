"""The dropout kind: cases that judge masks, whose elements should be independent coins.

`DropoutCall.mask` checks a call's values, and gives 1 for each kept element and 0 for each dropped
one. So a mask's law is [rate, 1 - rate]. The right share of ones is not enough, and the cases also
look at how the ones are spread: over calls, positions, axes and the values of x. The number kept in
any fixed set of elements must be binomial.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.dropout.call import (
    WHOLE,
    DropoutCall,
    View,
    gradient_cases,
    mixed_values,
)
from workbench.validation.auditing.kinds.dropout.shared_masks import (
    advice_for,
    observe_noise_shape,
    shape_for,
    shared_axes,
    shared_mask_cases,
)
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import (
    Departure,
    Draw,
    ForcedOnlyInput,
    Remark,
    SamplerUnderTest,
    WrongAnswer,
    received,
)

#: Most cases that are about something other than the rate use this one, which every dtype holds
#: exactly.
_RATE = 0.25
_KEEP_CHANCE = 1 - _RATE
_MASK_LAW = [_RATE, _KEEP_CHANCE]
#: A wrong scale is hard to name from a single element, so a call at a given rate has this many
#: more.
_EXTRA_ELEMENTS = 64
#: A case of many small calls makes this many, if it has the time.
_SMALL_DROPOUT_CALLS = 300
#: With a noise shape, a call with forced words has no more than about this many decisions.
_MOST_FORCED_DECISIONS = 4096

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


def _mask(
    trial: Trial, shape: tuple[int, ...], view: View = WHOLE, start: int = 0
) -> NDArray[np.bool_]:
    """Call the dropout once at the usual rate, and give its mask."""
    return DropoutCall(trial.sampler, mixed_values(shape, start), _RATE, view).mask()


def _mask_at_rate(rate: float, sampler: SamplerUnderTest, size: int) -> NDArray[np.bool_]:
    return DropoutCall(sampler, mixed_values((size + _EXTRA_ELEMENTS,)), rate).mask()


@contextlib.contextmanager
def _naming_shared_axes(trial: Trial, mask: NDArray[np.bool_]) -> Iterator[None]:
    """If a check in this block fails because whole axes share a decision, name the noise shape.

    `mask` comes from one of the calls that the block judges.
    """
    try:
        yield
    except Departure:
        # A vector's one axis is both its first and its last, so it cannot say which is shared.
        shape = mask.shape if mask.ndim > 1 else _TINY_SHAPE
        observed = observe_noise_shape(trial.sampler, shape) if shared_axes(mask) else None
        if observed is None or 1 not in observed:
            raise
        axes = " and ".join(f"axis {axis}" for axis, n in enumerate(observed) if n == 1)
        text = f"For x of shape {shape}, the mask is shared along {axes}. {advice_for(observed)}"
        raise WrongAnswer("mask-shared", text, "one decision that serves a whole axis") from None


def _judge_rate(rate: float, draws: int, trial: Trial) -> None:
    """Judge the masks of long vectors at this rate."""
    kept = trial.budget.gather(partial(_mask_at_rate, rate, trial.sampler), Demand(draws))
    mistakes = {"rate taken for the chance of keeping": [1 - rate, rate]}
    about = "With 1 for kept and 0 for dropped: "
    with _naming_shared_axes(trial, kept[:_EXTRA_ELEMENTS]):  # These all come from the first call.
        trial.judge(kept, [rate, 1 - rate], about=about, mistakes=mistakes)


def _fixed_count(trial: Trial, counts: NDArray[Any]) -> str:
    """Name a count of kept values that is the same in every call."""
    return "a fixed number of drops in each call" if (counts == counts[0]).all() else ""


def _judge_small_calls(size: int, trial: Trial) -> None:
    """Judge many masks of one small size: by position, by call, and all together."""
    # Inputs differ between calls, to tell a mask that depends on them from a stuck one.
    starts = itertools.count(0, size)
    kept = trial.budget.repeat(
        lambda: _mask(trial, (size,), start=next(starts)), _SMALL_DROPOUT_CALLS
    )
    parts = 5  # `judge_positions` makes three checks, and two more follow.
    if size == 1:
        trial.judge_positions(kept, _MASK_LAW, parts=parts)
        return
    with _naming_shared_axes(trial, kept[0]):
        trial.judge_positions(kept, _MASK_LAW, parts=parts)
    about = "For the number kept in a call: "
    law = stats.binom(size, _KEEP_CHANCE)
    trial.judge(kept.sum(axis=1), law, parts=parts, about=about, explain=_fixed_count)
    about = "For the times that a position is kept: "
    law = stats.binom(len(kept), _KEEP_CHANCE)
    trial.judge(kept.sum(axis=0), law, parts=parts, about=about)


def _judge_layout(view: View, shapes: tuple[tuple[int, ...], ...], trial: Trial) -> None:
    """Judge one mask of a view of an array with three axes, and the number kept along each axis."""
    shape_by_size = {math.prod(shape): shape for shape in shapes}
    size = trial.budget.largest_affordable(list(shape_by_size))
    kept = _mask(trial, shape_by_size[size], view)
    parts = kept.ndim + 1
    with _naming_shared_axes(trial, kept):
        trial.judge(kept, _MASK_LAW, parts=parts)
        for axis, length in enumerate(kept.shape):
            about = f"For the number kept along axis {axis}: "
            law = stats.binom(length, _KEEP_CHANCE)
            trial.judge(kept.sum(axis=axis), law, parts=parts, about=about, ordered=False)


def _depends_on_x(others: NDArray[Any], trial: Trial, chosen: NDArray[Any]) -> str:
    """Name a mask that keeps the chosen inputs at another rate than it keeps the others."""
    table = np.array([np.bincount(each.astype(int), minlength=2) for each in (chosen, others)])
    return "a mask that depends on x" if independence_pvalue(table) < trial.alpha else ""


def _judge_by_value(trial: Trial) -> None:
    """Require negative, small and large inputs each to be kept at the right rate."""

    def inputs_and_mask(size: int) -> NDArray[Any]:
        return np.column_stack([mixed_values((size,)), _mask(trial, (size,))])

    x, kept = trial.budget.gather(inputs_and_mask, Demand(200_000)).T
    groups = {"negative": x < 0, "small": abs(x) < 0.25, "large": abs(x) > 4}
    for name, chosen in groups.items():
        trial.judge(
            kept[chosen],
            _MASK_LAW,
            parts=len(groups),
            about=f"Among {name} inputs: ",
            ordered=False,
            explain=partial(_depends_on_x, kept[~chosen]),
        )


def _check_special_values(trial: Trial) -> None:
    """Mix NaN, infinity and 0 among ordinary inputs. A NaN that is never dropped is only noted."""
    x = np.resize([np.nan, 1, np.inf, 0, 2], 1000)
    call = DropoutCall(trial.sampler, x, 0.5)
    call.mask(among=np.isfinite(x) & (x != 0))  # This raises if an ordinary value is spoilt.
    if call.y[x == 0].any():
        raise WrongAnswer("wrong-value", "An input of 0 gave an output that is not 0.")
    if (call.y[np.isnan(x)] != 0).all():
        text = "A dropped NaN stays NaN, because the mask multiplies where it could select."
        raise Remark("nan-survives", text)


def _check_empty_array(trial: Trial) -> None:
    DropoutCall(trial.sampler, mixed_values((0, 3)), 0.5).mask()


def _check_gradient(shape: tuple[int, ...], view: View, trial: Trial) -> None:
    call = DropoutCall(trial.sampler, mixed_values(shape), _RATE, view, differentiated=True)
    call.check_gradient()


def _mask_from_output(trial: Trial, passed: NDArray[Any]) -> str:
    """Name a gradient that never passes where x is 0, although it is right for other inputs."""
    if passed.any():
        return ""
    with trial.sampler.aside():
        _check_gradient(passed.shape, WHOLE, trial)
        return "a backward pass that guesses the mask from where the output is not 0"
    return ""


def _judge_gradient_at_zero(trial: Trial) -> None:
    """Require the gradient to pass at the right rate where x is 0.

    After a ReLU many inputs are 0. The output does not show whether those were kept, so a backward
    pass that reads its mask from the output is wrong for them.
    """
    call = DropoutCall(trial.sampler, np.zeros(1000), _RATE, differentiated=True)
    passed = call.backward(np.ones(1000)) != 0
    about = "With 1 for a gradient that is passed on: "
    trial.judge(passed, _MASK_LAW, about=about, explain=_mask_from_output)


def _dropout_cases(inputs: Inputs) -> Iterator[Case]:
    def rate_case(rate: float, draws: int, level: Level = "ordinary", weight: float = 1) -> Case:
        rate = inputs.exact(rate)
        run = partial(_judge_rate, rate, draws)
        draw = Draw(partial(_mask_at_rate, rate), [rate, 1 - rate])
        return Case(f"rate {rate:.6g}", run, level=level, weight=weight, draw=draw)

    if inputs.noise_shape:
        yield from shared_mask_cases(inputs, inputs.noise_shape)
        return
    # JAX has no views. It would only copy each one, and compile for its shape.
    has_views = inputs.library != "jax"
    views = dict(_STRIDED_VIEWS) if has_views else {}
    if has_views and inputs.library != "torch":  # A tensor cannot have a negative stride.
        views["a reversed view"] = _REVERSED

    yield rate_case(0.1, draws=3_000_000, level="core", weight=4)
    yield Case("many calls of size 129", partial(_judge_small_calls, 129), level="core", weight=2)
    yield Case("three axes", partial(_judge_layout, WHOLE, _SHAPES), level="core")
    yield rate_case(0, draws=1_000_000, level="core")
    yield rate_case(1, draws=1_000_000, level="extreme")  # Some libraries refuse this rate.
    yield from gradient_cases(inputs, _GRADIENT_SHAPE)
    if has_views:
        transposed = partial(_check_gradient, _GRADIENT_SHAPE, _TRANSPOSED)
        yield Case("the gradient of a transposed view", transposed)
    yield Case("the gradient where x is 0", _judge_gradient_at_zero)
    for name, view in (views | _RESHAPED_VIEWS).items():
        yield Case(name, partial(_judge_layout, view, _SHAPES))
    yield rate_case(0.5, draws=1_000_000, weight=2)
    yield rate_case(0.9, draws=1_000_000, weight=2)
    yield rate_case(0.01, draws=2_000_000, weight=2)
    yield rate_case(5 * 2.0**-14, draws=1_000_000, weight=2)
    for size in (1, 7):
        yield Case(f"many calls of size {size}", partial(_judge_small_calls, size))
    yield Case("inputs of any sign and size", _judge_by_value)
    if has_views:
        large = partial(_judge_layout, _TRANSPOSED, _SHAPES_UP_TO_LARGE)
        yield Case("a large transposed view", large, weight=3)
    yield Case("NaN, infinity and zero", _check_special_values, level="extreme")
    yield Case("an empty array", _check_empty_array, level="extreme")


class _DropoutOfOnes:
    """Turns a dropout into a coin whose words can be forced, by giving it an array of ones."""

    def __init__(self, rate: float, inputs: Inputs) -> None:
        self._rate = rate
        self._inputs = inputs
        #: A template that turns the call's source into that of y. A call shows which one is needed.
        self._output_template = "{}"

    def _shape(self, size: int) -> tuple[int, ...]:
        noise_shape = self._inputs.noise_shape
        return shape_for(noise_shape, min(size, _MOST_FORCED_DECISIONS)) if noise_shape else (size,)

    def _call_source(self, sampler: SamplerUnderTest, size: int) -> str:
        x = self._inputs.array_source("ones", str(self._shape(size)))
        if self._inputs.inplace:
            x = f"x := {x}"  # The array needs a name, since the call may return nothing.
        return sampler.written(x, repr(self._rate))

    def call(self, sampler: SamplerUnderTest, size: int) -> NDArray[Any]:
        """Give 0 for each dropped value and 1 for each kept one, but pass on NaN and infinity."""
        x = self._inputs.make(np.ones(self._shape(size)))
        result = sampler.call(self._call_source(sampler, size), lambda: sampler.fn(x, self._rate))
        if result is None and self._inputs.inplace:
            result = x
            self._output_template = "({} or x)"
        elif isinstance(result, tuple) and result:
            result = result[0]
            self._output_template = "{}[0]"
        y = received(result, self._shape(size)).ravel().astype(np.float32)
        return np.where(np.isfinite(y), y != 0, y)

    def source(self, sampler: SamplerUnderTest, size: int) -> str:
        """Write an expression for the dropout's output as a vector, for a witness."""
        output = self._output_template.format(self._call_source(sampler, size))
        return f"{output}.reshape(-1)" if self._inputs.noise_shape else output


def _dropout_forced_inputs(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    tiny = max(1e-10, inputs.format.least_normal)
    for rate in map(inputs.exact, (0.1, 0, 1, tiny, 0.5, 0.9)):
        coin = _DropoutOfOnes(rate, inputs)
        draw = Draw(coin.call, [rate, 1 - rate], coin.source)
        yield ForcedOnlyInput(f"rate {rate:.6g}", draw, (0, f"rate = {rate:.6g} drops a value"))


#: fn(x, rate), which gives y, or the pair (y, backward).
DROPOUT = Kind(
    "dropout",
    arguments="x, rate",
    cases=_dropout_cases,
    edges=_dropout_forced_inputs,
    own_options=("noise_shape",),
)
