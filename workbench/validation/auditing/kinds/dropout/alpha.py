"""Alpha dropout, which keeps the mean and the variance of a SELU network's activations.

SELU levels off at the *saturation value* s = -lambda * alpha = -1.7581, so that is what a unit
gives when it is off. Alpha dropout sets each element to s with chance p. If x has mean 0 and
variance 1, the result has the mean p s and the variance (1 - p)(1 + p s²). So each value v then
becomes a v + b, where

    a = 1 / sqrt((1 - p)(1 + p s²))    and    b = -a p s,

which restores the mean 0 and the variance 1. At p = 1 no map can, and libraries differ.

An input near s comes out the same whether it is kept or dropped, so the audit passes none.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from workbench.validation.auditing.kinds.dropout.call import DropoutCall, mixed_values
from workbench.validation.auditing.kinds.dropout.masks import Formula, Mask, MaskVariant, Mistake
from workbench.validation.auditing.kinds.dropout.variant import CONTROL_RATE
from workbench.validation.calling.inputs import Inputs
from workbench.validation.values.sample import Floats

_SATURATION = -1.7580993408473766
#: This allows for constants that are written to five digits, as 1.0507 and 1.6733 often are.
_LEAST_TOLERANCE = 1e-4
#: Even in bfloat16, an input outside this interval shows plainly whether it was kept.
_NEAR_SATURATION = (-2.5, -1.0)


def _affine(slope: float, shift: float, dropped_input: float = _SATURATION) -> Formula:
    """Give the formula that sets dropped values to `dropped_input`, and then maps every value."""
    return Formula(slope, shift, slope * dropped_input + shift)


def _slope(rate: float, saturation: float = _SATURATION) -> float:
    return 1 / math.sqrt((1 - rate) * (1 + rate * saturation**2))


def _shift(rate: float, saturation: float = _SATURATION) -> float:
    return -_slope(rate, saturation) * rate * saturation


def _formula(rate: float, saturation: float = _SATURATION) -> Formula:
    return _affine(_slope(rate, saturation), _shift(rate, saturation), saturation)


_MISTAKES = (
    Mistake(
        "no affine correction, so that the mean and the variance change",
        lambda rate: _affine(1, 0),
        is_like_inference=True,
    ),
    Mistake(
        "zero in place of the saturation value",
        lambda rate: _affine(_slope(rate), _shift(rate), dropped_input=0),
    ),
    Mistake(
        "a saturation value of the wrong sign",
        lambda rate: _affine(_slope(rate), _shift(rate), dropped_input=-_SATURATION),
    ),
    Mistake("a correction that lacks its shift", lambda rate: _affine(_slope(rate), 0)),
    Mistake("a shift of the wrong sign", lambda rate: _affine(_slope(rate), -_shift(rate))),
    Mistake("a shift that is not scaled", lambda rate: _affine(_slope(rate), -rate * _SATURATION)),
    Mistake("a correction that lacks its scale", lambda rate: _affine(1, -rate * _SATURATION)),
    Mistake(
        "dividing by the variance in place of its square root",
        lambda rate: _affine(_slope(rate) ** 2, _slope(rate) * _shift(rate)),
    ),
    Mistake("a correction that has rate and 1 - rate swapped", lambda rate: _formula(1 - rate)),
    Mistake("an ordinary dropout, which drops to 0", lambda rate: Formula(1 / (1 - rate))),
)


def _saturation_shown(control: DropoutCall) -> float | None:
    """Work out the saturation value that would give this call's dropped values, if any would.

    Those are its commonest outputs, d = a s (1 - p). Solving for s gives d / sqrt(1 - p - p d²).
    """
    outputs, counts = np.unique(control.y, return_counts=True)
    dropped = float(outputs[counts.argmax()])
    square = 1 - control.rate - control.rate * dropped * dropped
    return dropped / math.sqrt(square) if square > 0 else None


class AlphaDropout(MaskVariant):
    """Alpha dropout, as PyTorch's `alpha_dropout` and Keras's `AlphaDropout` compute it."""

    name = "alpha-dropout"
    keeps_zero = False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.tolerance = max(self.tolerance, _LEAST_TOLERANCE)

    def values(self, shape: tuple[int, ...], start: int = 0) -> Floats:
        x = mixed_values(shape, start)
        low, high = _NEAR_SATURATION
        return np.where((low < x) & (x < high), -x, x)

    def formula(self, rate: float) -> Formula:
        return _formula(rate)

    def known_mistakes(self, call: DropoutCall) -> Iterator[Mistake]:
        yield from _MISTAKES
        saturation = _saturation_shown(call.again(CONTROL_RATE))
        if saturation is not None:
            digits = 4 if self.inputs.format.bits > 16 else 2
            cause = f"a saturation value of about {saturation:.{digits}g}, where SELU's is -1.7581"
            yield Mistake(cause, partial(_formula, saturation=saturation))

    def looks_kept(self, formula: Formula, x: Floats, y: Floats) -> Mask:
        return np.asarray(abs(y - formula.kept(x)) <= abs(y - formula.dropped))

    def allowance(self, formula: Formula, x: Floats, expected: Floats) -> Floats:
        # The terms may nearly cancel, so the error goes with their sizes and not with the result's.
        return self.tolerance * (formula.slope * (abs(x) - _SATURATION) + abs(formula.shift))
