"""Normal values between bounds."""

from functools import partial
from typing import Any

import numpy as np

from workbench.backends.numpy.rounding import round_up
from workbench.backends.protocol import Device, Parameter, Rule, Screen
from workbench.formats import FORMATS
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import float_dtype
from workbench.samplers.rules import require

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
