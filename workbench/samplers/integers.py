"""Which arguments `integers` and `permutation` accept."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter
from workbench.samplers.arguments import NextStream, integer, require, show
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import dtype_argument

#: Kernels keep an item's number in 32 bits.
MAX_ITEMS = 2**32
_INT64 = np.dtype(np.int64)


def _integer_dtype(dtype: DTypeLike | None, out: Array | None) -> np.dtype[Any]:
    """Return `dtype`, else that of `out`, else int64, and refuse any that is no integer type."""
    default = _INT64 if out is None else out.dtype
    result = default if dtype is None else dtype_argument(dtype)
    if result.kind not in "iu" or not result.isnative:
        raise TypeError(f"dtype must be an integer type, but is {result}")
    return result


def _bound(name: str, value: Any, device: Device) -> Parameter:
    """Read a bound as an int or a host array of integers. float64 would not hold every bound."""
    if type(value) is int:
        return value
    array = device.download(device.adopt(name, value))
    # NumPy turns a list such as [-1, 2**63] into floats, since no integer dtype holds it.
    if array.dtype.kind == "f" and isinstance(value, list | tuple):
        array = np.array(value, object)
    are_integers = array.dtype == object and all(
        isinstance(x, numbers.Integral) for x in array.flat
    )
    if array.dtype.kind not in "iu" and not are_integers:
        raise TypeError(f"{name} must be an integer or an array of them, but is {show(value)}")
    return array if array.ndim else int(array)


def _wrapped(bound: Parameter) -> Array:
    """Return a bound modulo 2**64, as uint64."""
    is_exact = type(bound) is int or bound.dtype == object
    return np.asarray(bound % 2**64 if is_exact else bound).astype(np.uint64)


def _low_and_span(
    device: Device, dtype: np.dtype[Any], low: Parameter, high: Parameter
) -> tuple[Parameter, ...]:
    """Refuse bad bounds, and return `low` and high - low as kernels take them: modulo 2**64.

    In that arithmetic one kernel serves signed and unsigned dtypes, and a span of 2**64 becomes 0.
    """
    for name, bound in (("low", low), ("high", high)):
        if type(bound) is float:
            integer(name, bound)  # This raises the error. A float does not pass through `_bound`.
    values_of_dtype = 1 << (8 * dtype.itemsize)
    least = -(values_of_dtype // 2) if dtype.kind == "i" else 0
    end = least + values_of_dtype
    if type(low) is int and type(high) is int and least <= low < high <= end:
        return np.uint64(low % 2**64), np.uint64((high - low) % 2**64)
    require(low < high, "low must be less than high", low=low, high=high)
    require(low >= least, f"low must be at least {least} for dtype {dtype}", low=low)
    require(high <= end, f"high must be at most {end} for dtype {dtype}", high=high)
    return _wrapped(low)[()], np.subtract(_wrapped(high), _wrapped(low))


INTEGERS = Elementwise("integers", _integer_dtype, _low_and_span, _bound)


def permutation(backend: Backend, next_stream: NextStream, n: Any) -> Array:
    """Shuffle the numbers below `n`, or if `n` is an array, a copy of it along its first axis."""
    device = backend.device
    items = None
    if not isinstance(n, int):
        items = device.adopt("n", n)
        if not items.ndim:
            if items.dtype.kind not in "iu":
                raise TypeError(f"n must be an integer, or an array to shuffle, but is {show(n)}")
            n = int(device.download(items))
            items = None
    count = integer("n", n) if items is None else items.shape[0]
    if not 0 <= count <= MAX_ITEMS:
        raise ValueError(f"n must be from 0 to 2**32, but is {show(count)}")
    order = backend.empty((count,), _INT64)
    result = order if items is None else backend.empty(items.shape, items.dtype)
    backend.permutation(next_stream(), order)
    if items is not None:
        device.take(items, order, result)
        device.hand_back((n,))
    return result
