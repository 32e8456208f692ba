"""fn(x, rate), which gives y or (y, backward).

A dropout of ones, as a coin whose words can be forced.
"""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from itertools import count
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
    noise_shape_shown,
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


class _Ones:
    """Its draws are 0 where a value is dropped, 1 where it is kept, and else not finite."""

    def __init__(self, rate: float, inputs: Inputs) -> None:
        self._rate, self._inputs, self._to_output = rate, inputs, "{}"

    def _shape(self, size: int) -> tuple[int, ...]:
        noise_shape = self._inputs.noise_shape
        return shape_for(noise_shape, min(size, 4096)) if noise_shape else (size,)

    def _written(self, subject: SamplerUnderTest, size: int) -> str:
        x = self._inputs.array_source("ones", str(self._shape(size)))
        return subject.written("x := " * self._inputs.inplace + x, repr(self._rate))

    def call(self, subject: SamplerUnderTest, size: int) -> NDArray[Any]:
        x = self._inputs.make(np.ones(self._shape(size)))
        result = subject.call(self._written(subject, size), lambda: subject.fn(x, self._rate))
        if result is None and self._inputs.inplace:
            result, self._to_output = x, "({} or x)"
        elif isinstance(result, tuple) and result:
            result, self._to_output = result[0], "{}[0]"
        y = received(result, self._shape(size)).ravel().astype(np.float32)
        return np.where(np.isfinite(y), y != 0, y)

    def source(self, subject: SamplerUnderTest, size: int) -> str:
        flat = ".reshape(-1)" * bool(self._inputs.noise_shape)
        return self._to_output.format(self._written(subject, size)) + flat


def dropout_edges(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for rate in map(inputs.exact, (0.1, 0, 1, max(1e-10, inputs.format.least_normal), 0.5, 0.9)):
        ones, event = _Ones(rate, inputs), (0, f"rate = {rate:.6g} drops a value")
        yield ForcedOnlyInput(
            f"rate {rate:.6g}", Draw(ones.call, [rate, 1 - rate], ones.source), event
        )


_LEAST_SIZE = 64
_SHAPES = ((4, 6, 10), (8, 16, 64), (8, 64, 256), (8, 64, 4096))
_TRANSPOSED = View(".swapaxes(1, 2)", lambda x: x.swapaxes(1, 2))
_VIEWS = {
    "a transposed view": _TRANSPOSED,
    "a strided view": View("[..., ::2]", lambda x: x[..., ::2]),
    "a transposed and strided view": View(
        ".swapaxes(0, 2)[..., ::2]", lambda x: x.swapaxes(0, 2)[..., ::2]
    ),
    "an offset view": View("[1:, 1:, 1:]", lambda x: x[1:, 1:, 1:]),
}
_OTHER_AXES = {
    "a matrix": View("[0]", lambda x: x[0]),
    "four axes": View(".reshape(2, -1, *x.shape[1:])", lambda x: x.reshape(2, -1, *x.shape[1:])),
}
_REVERSED = View("[::-1, :, ::-1]", lambda x: x[::-1, :, ::-1])


def _kept(
    trial: Trial, shape: tuple[int, ...], rate: float, view: View = WHOLE, start: int = 0
) -> NDArray[np.bool_]:
    return DropoutCall(trial.subject, mixed_values(shape, start), rate, view).kept()


def _transposed_gradient(trial: Trial) -> None:
    x = mixed_values(_SHAPES[1])
    DropoutCall(trial.subject, x, 0.25, _TRANSPOSED, tracked=True).check_gradient()


def _mask(rate: float, subject: SamplerUnderTest, size: int) -> NDArray[np.bool_]:
    """A wrong scale is hard to name from a single element, so there are a few more."""
    return DropoutCall(subject, mixed_values((size + _LEAST_SIZE,)), rate).kept()


@contextlib.contextmanager
def _naming_shared_axes(trial: Trial, mask: NDArray[np.bool_]) -> Iterator[None]:
    """If this mask fails because whole axes share their decisions, say which noise_shape has it."""
    try:
        yield
    except Departure:
        # A vector's one axis is both its first and its last, so it cannot say which is shared.
        shape = mask.shape if mask.ndim > 1 else _SHAPES[0]
        shown = noise_shape_shown(trial.subject, shape) if shared_axes(mask) else None
        if shown is None or 1 not in shown:
            raise
        axes = " and ".join(f"axis {axis}" for axis, n in enumerate(shown) if n == 1)
        text = f"For x of shape {shape}, the mask is shared along {axes}.{advice_for(shown)}"
        raise WrongAnswer("mask-shared", text, "one decision that serves a whole axis") from None


def _rate(rate: float, draws: int, trial: Trial) -> None:
    kept = trial.budget.grow(partial(_mask, rate, trial.subject), Demand(draws))
    suspects = {"rate taken for the chance of keeping": [1 - rate, rate]}
    about = "With 1 for kept and 0 for dropped: "
    with _naming_shared_axes(trial, kept[:_LEAST_SIZE]):  # These all come from the first call.
        trial.judge(kept, [rate, 1 - rate], about=about, suspects=suspects)


def _fixed_count(trial: Trial, counts: NDArray[Any]) -> str:
    """Name a count of kept values that is the same in every call."""
    return "a fixed number of drops in each call" if (counts == counts[0]).all() else ""


def _calls(size: int, trial: Trial) -> None:
    """Inputs differ between calls, to tell a mask that depends on them from a stuck one."""
    starts = count(0, size)
    kept = trial.budget.repeat(lambda: _kept(trial, (size,), 0.25, start=next(starts)), 300)
    if size == 1:
        trial.judge_positions(kept, [0.25, 0.75], parts=5)
        return
    with _naming_shared_axes(trial, kept[0]):
        trial.judge_positions(kept, [0.25, 0.75], parts=5)
    about = "For the number kept in a call: "
    trial.judge(
        kept.sum(axis=1), stats.binom(size, 0.75), parts=5, about=about, explain=_fixed_count
    )
    about = "For the times that a position is kept: "
    trial.judge(kept.sum(axis=0), stats.binom(len(kept), 0.75), parts=5, about=about)


def _layout(view: View, largest: int, trial: Trial) -> None:
    shapes = {math.prod(shape): shape for shape in _SHAPES[:largest]}
    kept = _kept(trial, shapes[trial.budget.largest_of(list(shapes))], 0.25, view)
    with _naming_shared_axes(trial, kept):
        trial.judge(kept, [0.25, 0.75], parts=kept.ndim + 1)
        for axis, length in enumerate(kept.shape):
            about = f"For the number kept along axis {axis}: "
            law = stats.binom(length, 0.75)
            trial.judge(kept.sum(axis=axis), law, parts=kept.ndim + 1, about=about, ordered=False)


def _by_value(trial: Trial) -> None:
    pairs = trial.budget.grow(
        lambda size: np.c_[mixed_values((size,)), _kept(trial, (size,), 0.25)], Demand(200_000)
    )
    x, kept = pairs.T
    for name, chosen in (("negative", x < 0), ("small", abs(x) < 0.25), ("large", abs(x) > 4)):
        about = f"Among {name} inputs: "
        explain = partial(_depends_on_x, kept[~chosen])
        trial.judge(
            kept[chosen], [0.25, 0.75], parts=3, about=about, ordered=False, explain=explain
        )


def _depends_on_x(others: NDArray[Any], trial: Trial, chosen: NDArray[Any]) -> str:
    """Name a mask that keeps the chosen inputs at another rate than it keeps the others."""
    table = np.array([np.bincount(each.astype(int), minlength=2) for each in (chosen, others)])
    return "a mask that depends on x" if independence_pvalue(table) < trial.alpha else ""


def _special_values(trial: Trial) -> None:
    x = np.resize([np.nan, 1, np.inf, 0, 2], 1000)
    call = DropoutCall(trial.subject, x, 0.5)
    call.kept(among=np.isfinite(x) & (x != 0))
    if call.y[x == 0].any():
        raise WrongAnswer("wrong-value", "An input of 0 gave an output that is not 0.")
    if (call.y[np.isnan(x)] != 0).all():
        text = "A dropped NaN stays NaN, because the mask multiplies where it could select."
        raise Remark("nan-survives", text)


def _gradient_at_zero(trial: Trial) -> None:
    """After a ReLU many inputs are 0, and the output does not show whether they were kept."""
    call = DropoutCall(trial.subject, np.zeros(1000), 0.25, tracked=True)
    passed = call.backward(np.ones(1000)) != 0
    about = "With 1 for a gradient that is passed on: "
    trial.judge(passed, [0.25, 0.75], about=about, explain=_mask_from_output)


def _mask_from_output(trial: Trial, passed: NDArray[Any]) -> str:
    """Name a gradient that never passes where x is 0, although it is right for other inputs."""
    if passed.any():
        return ""
    with trial.subject.aside():
        DropoutCall(trial.subject, mixed_values(passed.shape), 0.25, tracked=True).check_gradient()
        return "a backward pass that guesses the mask from where the output is not 0"
    return ""


def _empty(trial: Trial) -> None:
    _kept(trial, (0, 3), 0.5)


def _cases(inputs: Inputs) -> Iterator[Case]:
    def rate(value: float, draws: int, level: Level = "ordinary", weight: float = 1) -> Case:
        value = inputs.exact(value)
        draw = Draw(partial(_mask, value), [value, 1 - value])
        return Case(f"rate {value:.6g}", partial(_rate, value, draws), level, weight, draw)

    if inputs.noise_shape:
        yield from shared_mask_cases(inputs, inputs.noise_shape)
        return
    yield rate(0.1, 3_000_000, "core", 4)
    yield Case("many calls of size 129", partial(_calls, 129), "core", weight=2)
    yield Case("three axes", partial(_layout, WHOLE, 3), "core")
    yield rate(0, 1_000_000, "core")
    yield rate(1, 1_000_000, "extreme")  # some libraries refuse it
    yield from gradient_cases(inputs, _SHAPES[1])
    if has_views := inputs.library != "jax":  # which would only compile for each, and copy
        yield Case("the gradient of a transposed view", _transposed_gradient)
    yield Case("the gradient where x is 0", _gradient_at_zero)
    views = _VIEWS | ({} if inputs.library == "torch" else {"a reversed view": _REVERSED})
    for name, view in ((views if has_views else {}) | _OTHER_AXES).items():
        yield Case(name, partial(_layout, view, 3))
    for value in (0.5, 0.9, 0.01, 5 * 2.0**-14):
        yield rate(value, 2_000_000 if value == 0.01 else 1_000_000, weight=2)
    for size in (1, 7):
        yield Case(f"many calls of size {size}", partial(_calls, size))
    yield Case("inputs of any sign and size", _by_value)
    if has_views:
        large = partial(_layout, _TRANSPOSED, 4)
        yield Case("a large transposed view", large, weight=3)
    yield Case("NaN, infinity and zero", _special_values, "extreme")
    yield Case("an empty array", _empty, "extreme")


DROPOUT = Kind("dropout", arguments="x, rate", cases=_cases, edges=dropout_edges)
