"""Which parameters the uniform, the normal and the truncated normal accept.

Parameters are refused if a value could overflow the result's dtype, so every value that is drawn is
finite. Each sampler has two functions. `_check_...` words the errors, on the host. `_accept_...`
lets the commonest parameters through at once, and has the device enforce the check on all others.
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

#: No standard normal reaches this far, for a dtype of so many bytes. It is just above Box-Muller's
#: radius sqrt(-2 log u) at the smallest u, which is 2**-53 in float64 and otherwise 2**-33.
NORMAL_REACH = {2: 6.77, 4: 6.77, 8: 8.58}
#: No truncated normal lies this many sigmas beyond its interval's point that is nearest the peak.
_TRUNCATED_REACH = 10.0
#: A truncated normal's loc and scale may be at most this large, so that a bound's distance from loc
#: overflows only where that does no harm.
_LIMIT = 1e300
#: No loc and scale up to this size can overflow any dtype, not even float16.
_TAME = 1e3


def _rounded(value: Parameter, dtype: np.dtype[Any]) -> Parameter:
    """Round to the nearest values of `dtype`, still held in float64, and infinite on overflow.

    An array on a GPU is returned as it is, since the GPU's kernel rounds it.
    """
    if dtype.type.__name__ == "bfloat16":  # ml_dtypes and PyTorch convert through float32 too.
        value = _rounded(value, np.dtype(np.float32))
    with np.errstate(all="ignore"):
        if isinstance(value, np.ndarray):
            return value.astype(dtype, copy=False).astype(np.float64, copy=False)
        return float(dtype.type(value)) if type(value) is float else value


@np.errstate(all="ignore")
def _check_bounds(dtype: np.dtype[Any], low: Parameter, high: Parameter) -> None:
    """Refuse a uniform's bounds unless they are finite and in order, once rounded to `dtype`."""
    start, end = _rounded(low, dtype), _rounded(high, dtype)
    width = end - start
    sound = (width > 0) & (width < np.inf)
    if sound is not True and not np.all(sound):
        require(abs(start) < np.inf, f"low must be finite in {dtype}", low=low)
        require(abs(end) < np.inf, f"high must be finite in {dtype}", high=high)
        require(low < high, "low must be less than high", low=low, high=high)
        require(width > 0, f"low and high must differ when rounded to {dtype}", low=low, high=high)
        require(sound, "high - low must be finite in float64", low=low, high=high)


def _accept_bounds(
    device: Device, dtype: np.dtype[Any], low: Parameter, high: Parameter
) -> tuple[Parameter, ...]:
    # The full checks cost more than a hundred draws, so the commonest parameters go round them.
    if type(low) is float and type(high) is float and low == 0 and high == 1:
        return low, high
    screen = Screen("bounds", (low, high), (FORMATS[dtype.type.__name__].fraction_bits,))
    device.enforce(Rule(partial(_check_bounds, dtype), (low, high), [screen]))
    return _rounded(low, dtype), _rounded(high, dtype)


def _reach_and_largest(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return how many sigmas a normal of `dtype` can reach, and the dtype's largest value."""
    return NORMAL_REACH[dtype.itemsize], FORMATS[dtype.type.__name__].largest


@np.errstate(all="ignore")
def _check_spread(dtype: np.dtype[Any], loc: Parameter, scale: Parameter) -> None:
    """Refuse a normal's loc and scale if the scale is negative, or if a value could overflow."""
    reach, largest = _reach_and_largest(dtype)
    sound = (scale >= 0) & (abs(loc) + reach * scale <= largest)
    if sound is not True and not np.all(sound):
        require(abs(loc) <= largest, f"loc must be finite in {dtype}", loc=loc)
        require(scale >= 0, "scale must be 0 or more", scale=scale)
        rule = f"loc ± {reach} * scale must not overflow {dtype}, whose limit is {largest:.6g}"
        require(sound, rule, loc=loc, scale=scale)


def _accept_spread(
    device: Device, dtype: np.dtype[Any], loc: Parameter, scale: Parameter
) -> tuple[Parameter, ...]:
    if type(loc) is float and type(scale) is float and abs(loc) <= _TAME and 0 <= scale <= _TAME:
        return loc, scale
    screen = Screen("spread", (loc, scale), _reach_and_largest(dtype))
    device.enforce(Rule(partial(_check_spread, dtype), (loc, scale), [screen]))
    return loc, scale


@np.errstate(all="ignore")
def _check_truncation(
    dtype: np.dtype[Any], loc: Parameter, scale: Parameter, low: Parameter, high: Parameter
) -> None:
    """Refuse a truncated normal whose interval is empty in `dtype`, or whose values overflow."""
    require(abs(loc) <= _LIMIT, f"loc must be between -{_LIMIT} and {_LIMIT}", loc=loc)
    require((scale > 0) & (scale <= _LIMIT), f"scale must be above 0, up to {_LIMIT}", scale=scale)
    require(low < high, "low must be less than high", low=low, high=high)
    first = round_up(np.asarray(low), dtype)
    rule = f"some value of {dtype} must lie between low and high"
    require(first.astype(float) <= high, rule, low=low, high=high)

    largest = FORMATS[dtype.type.__name__].largest
    top = np.minimum(high, np.maximum(loc, low) + _TRUNCATED_REACH * scale)
    bottom = np.maximum(low, np.minimum(loc, high) - _TRUNCATED_REACH * scale)
    rule = f"the values must not overflow {dtype}, whose limit is {largest:.6g}"
    require((top <= largest) & (bottom >= -largest), rule, loc=loc, scale=scale, low=low, high=high)


def _accept_truncation(
    device: Device, dtype: np.dtype[Any], *law: Parameter
) -> tuple[Parameter, ...]:
    loc, scale, low, high = law
    # The full checks cost more than a thousand draws, so the commonest parameters go round them.
    are_scalars = type(loc) is type(scale) is type(low) is type(high) is float
    if are_scalars and abs(loc) <= _TAME and 0 < scale <= _TAME and low <= 0 <= high and low < high:
        return law
    float_format = FORMATS[dtype.type.__name__]
    screen = Screen(
        "truncation",
        law,
        (float_format.fraction_bits, _TRUNCATED_REACH, float_format.largest, _LIMIT),
    )
    device.enforce(Rule(partial(_check_truncation, dtype), law, [screen]))
    return law


UNIFORM = Elementwise("uniform", float_dtype, _accept_bounds)
NORMAL = Elementwise("normal", float_dtype, _accept_spread)
TRUNCATED_NORMAL = Elementwise("truncated_normal", float_dtype, _accept_truncation)
