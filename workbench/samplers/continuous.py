"""Uniform and normal values."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter, Screen
from workbench.samplers.arguments import NextStream, Size, on_device, real
from workbench.samplers.outputs import (
    LARGEST,
    apart_from,
    float_dtype,
    hand_back,
    output,
    result_shape,
    unwrapped,
    writable,
)
from workbench.samplers.rules import Rule, enforce, fetched, require
from workbench.samplers.shard import Shard, narrowed

#: Just above sqrt(-2 log u) at the smallest u, which is 2**-33 or 2**-53, by the dtype's bytes.
NORMAL_REACH = {2: 6.77, 4: 6.77, 8: 8.58}


def _rounded(value: Parameter, dtype: np.dtype[Any]) -> Parameter:
    """The nearest values of `dtype`, still held in float64. Infinite where they overflow."""
    if on_device(value):  # its kernel rounds it
        return value
    with np.errstate(all="ignore"):
        if type(value) is float:
            return float(dtype.type(value))
        return value.astype(dtype, copy=False).astype(np.float64, copy=False)


@np.errstate(all="ignore")
def _check_bounds(
    low: Parameter, high: Parameter, dtype: np.dtype[Any], device: Device | None
) -> None:
    low, high = fetched(low, device), fetched(high, device)
    start, end = _rounded(low, dtype), _rounded(high, dtype)
    width = end - start
    sound = (width > 0) & (width < np.inf)
    if sound is not True and not np.all(sound):
        require(abs(start) < np.inf, f"low must be finite in {dtype}", low=low)
        require(abs(end) < np.inf, f"high must be finite in {dtype}", high=high)
        require(low < high, "low must be less than high", low=low, high=high)
        require(width > 0, f"low and high must differ when rounded to {dtype}", low=low, high=high)
        require(sound, "high - low must be finite in float64", low=low, high=high)


@np.errstate(all="ignore")
def _check_spread(
    loc: Parameter, scale: Parameter, dtype: np.dtype[Any], device: Device | None
) -> None:
    loc, scale = fetched(loc, device), fetched(scale, device)
    reach, largest = NORMAL_REACH[dtype.itemsize], LARGEST[dtype]
    sound = (scale >= 0) & (abs(loc) + reach * scale <= largest)
    if sound is not True and not np.all(sound):
        require(abs(loc) <= largest, f"loc must be finite in {dtype}", loc=loc)
        require(scale >= 0, "scale must be 0 or more", scale=scale)
        rule = f"loc ± {reach} * scale must not overflow {dtype}, whose limit is {largest:.6g}"
        require(sound, rule, loc=loc, scale=scale)


# The full checks cost more than a hundred draws, so the commonest parameters go round them.
def _is_standard(low: Parameter, high: Parameter) -> bool:
    return type(low) is float and type(high) is float and low == 0 and high == 1


def _fits_any_dtype(loc: Parameter, scale: Parameter) -> bool:
    return type(loc) is float and type(scale) is float and abs(loc) <= 1e3 and 0 <= scale <= 1e3


def uniform(
    backend: Backend,
    next_stream: NextStream,
    low: ArrayLike,
    high: ArrayLike,
    size: Size | None,
    dtype: DTypeLike | None,
    out: Array | None,
    shard: Shard | None,
) -> Any:
    device = backend.device
    start, end = real("low", low, device), real("high", high, device)
    given = None if out is None else writable("out", out, device)
    shape = result_shape(size, given, shard, low=start, high=end)
    dtype = float_dtype(dtype, given)
    result = output(backend, given, shape, dtype)
    if not _is_standard(start, end):
        screen = Screen("bounds", (start, end), (dtype.itemsize,))
        enforce(device, Rule(partial(_check_bounds, start, end, dtype, device), (screen,)))
        start, end = (apart_from(result, _rounded(bound, dtype), device) for bound in (start, end))
    backend.uniform(narrowed(next_stream(), shard), start, end, result)
    if device is not None:
        hand_back(device, low, high, out)
    return unwrapped(result, size is None) if out is None else out


def normal(
    backend: Backend,
    next_stream: NextStream,
    loc: ArrayLike,
    scale: ArrayLike,
    size: Size | None,
    dtype: DTypeLike | None,
    out: Array | None,
    shard: Shard | None,
) -> Any:
    device = backend.device
    centre, spread = real("loc", loc, device), real("scale", scale, device)
    given = None if out is None else writable("out", out, device)
    shape = result_shape(size, given, shard, loc=centre, scale=spread)
    dtype = float_dtype(dtype, given)
    result = output(backend, given, shape, dtype)
    if not _fits_any_dtype(centre, spread):
        screen = Screen("spread", (centre, spread), (NORMAL_REACH[dtype.itemsize], LARGEST[dtype]))
        enforce(device, Rule(partial(_check_spread, centre, spread, dtype, device), (screen,)))
        centre, spread = apart_from(result, centre, device), apart_from(result, spread, device)
    backend.normal(narrowed(next_stream(), shard), centre, spread, result)
    if device is not None:
        hand_back(device, loc, scale, out)
    return unwrapped(result, size is None) if out is None else out
