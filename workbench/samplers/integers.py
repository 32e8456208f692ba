"""Uniform integers, and shuffles."""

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
    result = dtype_argument(dtype) if dtype is not None else _INT64 if out is None else out.dtype
    if result.kind not in "iu" or not result.isnative:
        raise TypeError(f"dtype must be an integer type, but is {result}")
    return result


def _bound(name: str, value: Any, device: Device) -> Parameter:
    """An int, or a host array of them. float64 would not hold them all."""
    if type(value) is int:
        return value
    array = device.download(device.adopt(name, value))
    if array.dtype.kind == "f" and isinstance(value, list | tuple):  # as [-1, 2**63] becomes
        array = np.array(value, object)
    are_integers = array.dtype == object and all(
        isinstance(x, numbers.Integral) for x in array.flat
    )
    if array.dtype.kind not in "iu" and not are_integers:
        raise TypeError(f"{name} must be an integer or an array of them, but is {show(value)}")
    return array if array.ndim else int(array)


def _wrapped(bound: Parameter) -> Array:
    """Modulo 2**64."""
    is_exact = type(bound) is int or bound.dtype == object
    return np.asarray(bound % 2**64 if is_exact else bound).astype(np.uint64)


def _low_and_span(
    device: Device, dtype: np.dtype[Any], low: Parameter, high: Parameter
) -> tuple[Parameter, ...]:
    for name, bound in (("low", low), ("high", high)):
        if type(bound) is float:
            integer(name, bound)
    least = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
    end = least + (1 << 8 * dtype.itemsize)
    if type(low) is int and type(high) is int and least <= low < high <= end:
        return np.uint64(low % 2**64), np.uint64((high - low) % 2**64)
    require(low < high, "low must be less than high", low=low, high=high)
    require(low >= least, f"low must be at least {least} for dtype {dtype}", low=low)
    require(high <= end, f"high must be at most {end} for dtype {dtype}", high=high)
    return _wrapped(low)[()], np.subtract(_wrapped(high), _wrapped(low))


INTEGERS = Elementwise("integers", _integer_dtype, _low_and_span, _bound)


def permutation(backend: Backend, next_stream: NextStream, n: Any) -> Array:
    device, items = backend.device, None
    if not isinstance(n, int):
        items = device.adopt("n", n)
        if not items.ndim:
            if items.dtype.kind not in "iu":
                raise TypeError(f"n must be an integer, or an array to shuffle, but is {show(n)}")
            n, items = int(device.download(items)), None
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
