"""Which arguments `integers` accepts."""

import numbers
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.backends.protocol import Array, Device, Parameter
from workbench.samplers.arguments import require, show
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import dtype_argument

_INT64 = np.dtype(np.int64)


def _integer_dtype(dtype: DTypeLike | None, out: Array | None) -> np.dtype[Any]:
    """Return `dtype`, else that of `out`, else int64, and refuse all but integers and bool."""
    default = _INT64 if out is None else out.dtype
    result = default if dtype is None else dtype_argument(dtype)
    if result.kind not in "iub" or not result.isnative:
        raise TypeError(f"dtype must be an integer type or bool, but is {result}")
    return result


def _is_whole(number: Any) -> bool:
    if isinstance(number, float | np.floating):
        return bool(number.is_integer())
    return isinstance(number, numbers.Integral)


def _exact(name: str, bound: Parameter) -> Parameter:
    """Turn a whole float, such as 1e3, into an int. NumPy truncates 2.5, but we refuse it."""
    if type(bound) is not float:
        return bound
    if not bound.is_integer():
        raise TypeError(f"{name} must be an integer, but is {show(bound)}")
    return int(bound)


def _bound(name: str, value: Any, device: Device) -> Parameter:
    """Read a bound as an int or a host array of integers. float64 would not hold every bound."""
    if type(value) is int:
        return value
    array = device.download(device.adopt(name, value))
    # NumPy turns a list such as [-1, 2**63] into floats, since no integer dtype holds it.
    if array.dtype.kind == "f" and isinstance(value, list | tuple):
        array = np.array(value, object)
    if array.dtype.kind in "fO" and all(map(_is_whole, array.flat)):
        array = np.array([int(each) for each in array.flat], object).reshape(array.shape)
    elif array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer or an array of them, but is {show(value)}")
    return array if array.ndim else int(array)


def _wrapped(bound: Parameter) -> Array:
    """Return a bound modulo 2**64, as uint64."""
    is_exact = type(bound) is int or bound.dtype == object
    return np.asarray(bound % 2**64 if is_exact else bound).astype(np.uint64)


def _low_and_span(
    device: Device, dtype: np.dtype[Any], low: Parameter, high: Parameter, *, endpoint: bool = False
) -> tuple[Parameter, ...]:
    """Refuse bad bounds, and return `low` and the span as kernels take them: modulo 2**64.

    The span is high - low, or one more with `endpoint`. In that arithmetic one kernel serves signed
    and unsigned dtypes, and a span of 2**64 becomes 0.
    """
    low, high = _exact("low", low), _exact("high", high)  # A Python float skips `_bound`.
    values_of_dtype = 2 if dtype.kind == "b" else 1 << (8 * dtype.itemsize)
    least = -(values_of_dtype // 2) if dtype.kind == "i" else 0
    end = least + values_of_dtype
    extra = int(endpoint)
    if type(low) is int and type(high) is int and least <= low < high + extra <= end:
        return np.uint64(low % 2**64), np.uint64((high + extra - low) % 2**64)
    # An array's own dtype may not hold high + 1, so that is formed only modulo 2**64.
    if endpoint:
        require(low <= high, "low must be at most high", low=low, high=high)
    else:
        require(low < high, "low must be less than high", low=low, high=high)
    require(low >= least, f"low must be at least {least} for dtype {dtype}", low=low)
    most = end - extra
    require(high <= most, f"high must be at most {most} for dtype {dtype}", high=high)
    difference = np.subtract(_wrapped(high), _wrapped(low))
    return _wrapped(low)[()], np.add(difference, np.uint64(extra))


INTEGERS = Elementwise("integers", _integer_dtype, _low_and_span, _bound)
INTEGERS_WITH_ENDPOINT = Elementwise(
    "integers", _integer_dtype, partial(_low_and_span, endpoint=True), _bound
)
