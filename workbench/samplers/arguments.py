"""Reading numeric arguments, and refusing bad ones by name and value.

Rules about the values in arrays, enforced in the same words wherever the arrays live.
"""

import contextlib
import numbers
import operator
import reprlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from workbench.backends.protocol import Array, Device, Parameter, Rule, Screen, Shape, Stream
from workbench.plumbing.formats import format_of

# released lessons import it from here


Size: TypeAlias = int | np.integer[Any] | Sequence[int]
NextStream: TypeAlias = Callable[[], Stream]

#: Values in a small call. It holds the lock and the interpreter, and uses one thread.
SMALL = 2**12


def show(value: Any) -> str:
    """A value as an error message quotes it."""
    if hasattr(value, "strides") and not isinstance(value, np.generic | memoryview):
        return f"an array of dtype {value.dtype} and shape {value.shape}"
    return reprlib.repr(value)


def real(name: str, value: Any, device: Device) -> Parameter:
    """A Python float for a host scalar, a float64 host array, or a device array as it is."""
    if type(value) is float:
        return value
    try:
        if type(value) is int or (isinstance(value, numbers.Real) and not isinstance(value, bool)):
            return float(value)
        array = device.adopt(name, value)
        # NumPy holds fractions, and integers beyond 64 bits, as objects.
        if array.dtype == object and all(isinstance(each, numbers.Real) for each in array.flat):
            array = array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} is too large for float64: {show(value)}") from error
    if array.dtype.kind not in "iuf" and not format_of(array.dtype):
        raise TypeError(f"{name} must be a real number or an array of them, but is {show(value)}")
    if not isinstance(array, np.ndarray):
        return array
    with np.errstate(all="ignore"):  # what becomes NaN or infinite is refused by name later
        return array.astype(np.float64, copy=False) if array.ndim else float(array)


def shape_of(parameter: Parameter) -> Shape:
    return () if type(parameter) is float else tuple(parameter.shape)


def integer(name: str, value: Any) -> int:
    if type(value) is int:  # so is a length that torch.compile keeps symbolic
        return value
    if not isinstance(value, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{name} must be an integer, but is {show(value)}")


def flag(name: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, but is {show(value)}")
    return bool(value)


def entries_of(value: Any) -> list[Any]:
    """The entries of a shape, or a lone one."""
    is_listed = isinstance(value, tuple | list | range) or (
        isinstance(value, np.ndarray) and value.ndim
    )
    return list(value) if is_listed else [value]


def shape_argument(name: str, value: Any) -> Shape:
    """An integer or a sequence of them as a shape."""
    if type(value) is int and value >= 0:
        return (value,)
    try:
        shape = tuple(integer(name, each) for each in entries_of(value))
    except TypeError:
        raise TypeError(
            f"{name} must be an integer or a tuple of integers, but is {show(value)}"
        ) from None
    if any(length < 0 for length in shape):
        raise ValueError(f"{name} must not be negative, but is {show(value)}")
    return shape


def small_array(x: Any) -> Array | None:
    """`x` as an array that the short way of `calls.py` can read."""
    if type(x) is list and len(x) <= SMALL and set(map(type, x)) == {float}:
        return np.array(x)
    return x if type(x) is np.ndarray and x.size <= SMALL and x.flags.aligned else None


def within(values: Parameter, lowest: float, highest: float, *, whole: bool = False) -> Screen:
    return Screen("range", (values,), (float(lowest), float(highest), whole))


def _element(name: str, value: Parameter, index: Shape) -> str:
    """Name and quote the element of `value` that broadcasts to `index`."""
    if np.ndim(value):
        own = tuple(i % n for i, n in zip(index[-value.ndim :], value.shape, strict=True))
        name, value = f"{name}[{', '.join(map(str, own))}]", value[own]
    return f"{name} is {str(value).removesuffix('.0')}"


def require(holds: Any, rule: str, **arguments: Parameter) -> None:
    """Raise ValueError with the first place where `holds` is false. Write it so that NaN is."""
    if holds is True or np.all(holds):
        return
    index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
    found = " and ".join(_element(name, value, index) for name, value in arguments.items())
    raise ValueError(f"{rule}, but {found}")


def require_probability(name: str, p: Parameter) -> None:
    require((p >= 0) & (p <= 1), f"{name} must be between 0 and 1", **{name: p})


def probability(name: str, p: Parameter) -> Rule:
    return Rule(partial(require_probability, name), (p,), [within(p, 0, 1)])
