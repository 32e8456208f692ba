"""Uniform and normal values.

Normal values between bounds.
"""

from functools import partial
from typing import Any

import numpy as np

from workbench.backends.numpy.rounding import round_up
from workbench.backends.protocol import Device, Parameter, Rule, Screen
from workbench.plumbing.formats import FORMATS
from workbench.samplers.arguments import require
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import float_dtype

#: Just above sqrt(-2 log u) at the smallest u, which is 2**-33 or 2**-53, by the dtype's bytes.
NORMAL_REACH = {2: 6.77, 4: 6.77, 8: 8.58}


def _rounded(value: Parameter, dtype: np.dtype[Any]) -> Parameter:
    """The nearest values of `dtype`, still held in float64. Infinite where they overflow."""
    if dtype.type.__name__ == "bfloat16":  # through float32, as ml_dtypes and PyTorch convert
        value = _rounded(value, np.dtype(np.float32))
    with np.errstate(all="ignore"):
        if isinstance(value, np.ndarray):
            return value.astype(dtype, copy=False).astype(np.float64, copy=False)
        return float(dtype.type(value)) if type(value) is float else value  # a GPU rounds its own


@np.errstate(all="ignore")
def _check_bounds(dtype: np.dtype[Any], low: Parameter, high: Parameter) -> None:
    start, end = _rounded(low, dtype), _rounded(high, dtype)
    width = end - start
    sound = (width > 0) & (width < np.inf)
    if sound is not True and not np.all(sound):
        require(abs(start) < np.inf, f"low must be finite in {dtype}", low=low)
        require(abs(end) < np.inf, f"high must be finite in {dtype}", high=high)
        require(low < high, "low must be less than high", low=low, high=high)
        require(width > 0, f"low and high must differ when rounded to {dtype}", low=low, high=high)
        require(sound, "high - low must be finite in float64", low=low, high=high)


def _bounds(
    device: Device, dtype: np.dtype[Any], low: Parameter, high: Parameter
) -> tuple[Parameter, ...]:
    # The full checks cost more than a hundred draws, so the commonest parameters go round them.
    if type(low) is float and type(high) is float and low == 0 and high == 1:
        return low, high
    screen = Screen("bounds", (low, high), (FORMATS[dtype.type.__name__].fraction_bits,))
    device.enforce(Rule(partial(_check_bounds, dtype), (low, high), [screen]))
    return _rounded(low, dtype), _rounded(high, dtype)


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    return NORMAL_REACH[dtype.itemsize], FORMATS[dtype.type.__name__].largest


@np.errstate(all="ignore")
def _check_spread(dtype: np.dtype[Any], loc: Parameter, scale: Parameter) -> None:
    reach, largest = _limits(dtype)
    sound = (scale >= 0) & (abs(loc) + reach * scale <= largest)
    if sound is not True and not np.all(sound):
        require(abs(loc) <= largest, f"loc must be finite in {dtype}", loc=loc)
        require(scale >= 0, "scale must be 0 or more", scale=scale)
        rule = f"loc ± {reach} * scale must not overflow {dtype}, whose limit is {largest:.6g}"
        require(sound, rule, loc=loc, scale=scale)


def _spread(
    device: Device, dtype: np.dtype[Any], loc: Parameter, scale: Parameter
) -> tuple[Parameter, ...]:
    if type(loc) is float and type(scale) is float and abs(loc) <= 1e3 and 0 <= scale <= 1e3:
        return loc, scale  # these fit any dtype
    screen = Screen("spread", (loc, scale), _limits(dtype))
    device.enforce(Rule(partial(_check_spread, dtype), (loc, scale), [screen]))
    return loc, scale


UNIFORM = Elementwise("uniform", float_dtype, _bounds)
NORMAL = Elementwise("normal", float_dtype, _spread)


#: No value lies this many sigmas beyond the interval's point nearest the peak.
REACH = 10.0
#: Of loc and scale, so that a bound's distance from loc overflows only where that does no harm.
LIMIT = 1e300


@np.errstate(all="ignore")
def _check(
    dtype: np.dtype[Any], loc: Parameter, scale: Parameter, low: Parameter, high: Parameter
) -> None:
    require(abs(loc) <= LIMIT, f"loc must be between -{LIMIT} and {LIMIT}", loc=loc)
    require((scale > 0) & (scale <= LIMIT), f"scale must be above 0, up to {LIMIT}", scale=scale)
    require(low < high, "low must be less than high", low=low, high=high)
    first = round_up(np.asarray(low), dtype)
    rule = f"some value of {dtype} must lie between low and high"
    require(first.astype(float) <= high, rule, low=low, high=high)

    largest = FORMATS[dtype.type.__name__].largest
    top = np.minimum(high, np.maximum(loc, low) + REACH * scale)
    bottom = np.maximum(low, np.minimum(loc, high) - REACH * scale)
    rule = f"the values must not overflow {dtype}, whose limit is {largest:.6g}"
    require((top <= largest) & (bottom >= -largest), rule, loc=loc, scale=scale, low=low, high=high)


def _law(device: Device, dtype: np.dtype[Any], *law: Parameter) -> tuple[Parameter, ...]:
    loc, scale, low, high = law
    # The full checks cost more than a thousand draws, so the commonest parameters go round them.
    are_scalars = type(loc) is type(scale) is type(low) is type(high) is float
    if are_scalars and abs(loc) <= 1e3 and 0 < scale <= 1e3 and low <= 0 <= high and low < high:
        return law
    own = FORMATS[dtype.type.__name__]
    screen = Screen("truncation", law, (own.fraction_bits, REACH, own.largest, LIMIT))
    device.enforce(Rule(partial(_check, dtype), law, [screen]))
    return law


TRUNCATED_NORMAL = Elementwise("truncated_normal", float_dtype, _law)
