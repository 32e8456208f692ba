"""Reading numeric arguments, and refusing bad ones by name and value.

The first half reads single arguments. The second is about the values inside arrays: `require` words
the error and names the first bad element. A sampler wraps such a check in a `protocol.Rule`, so
that an array gets the same message whether it lives on the host or on a GPU.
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

Size: TypeAlias = int | np.integer[Any] | Sequence[int]
#: Calling this takes a call number from the generator, and returns that call's stream.
NextStream: TypeAlias = Callable[[], Stream]

#: The most values in a small call. Such a call uses one thread, and keeps all others waiting, since
#: it holds both the GIL and the lock on call numbers.
SMALL = 2**12


def show(value: Any) -> str:
    """Quote a value for an error: an array by its dtype and shape, anything else briefly."""
    if hasattr(value, "strides") and not isinstance(value, np.generic | memoryview):
        return f"an array of dtype {value.dtype} and shape {value.shape}"
    return reprlib.repr(value)


def real(name: str, value: Any, device: Device) -> Parameter:
    """Read a real number, or an array of them.

    A scalar on the host becomes a Python float, and an array there becomes float64. An array on a
    GPU is returned as it is.
    """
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
    with np.errstate(all="ignore"):  # What becomes NaN or infinite is refused by name later.
        return array.astype(np.float64, copy=False) if array.ndim else float(array)


def shape_of(parameter: Parameter) -> Shape:
    """Return the shape of a parameter that `real` has read."""
    return () if type(parameter) is float else tuple(parameter.shape)


def integer(name: str, value: Any) -> int:
    """Read an integer of any library's type. A bool is refused."""
    if type(value) is int:  # This holds for a length that torch.compile keeps symbolic, too.
        return value
    if not isinstance(value, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{name} must be an integer, but is {show(value)}")


def flag(name: str, value: Any) -> bool:
    """Read True or False. The integers 1 and 0 are accepted for them."""
    if type(value) is bool:
        return value
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, but is {show(value)}")
    return bool(value)


def entries_of(value: Any) -> list[Any]:
    """List the entries of a shape. Anything that is no sequence is a single entry."""
    is_listed = isinstance(value, tuple | list | range) or (
        isinstance(value, np.ndarray) and value.ndim
    )
    return list(value) if is_listed else [value]


def shape_argument(name: str, value: Any) -> Shape:
    """Read an integer, or a sequence of them, as a shape."""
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
    """Return `x` as an array that the short way of fast_path.py can read, or else None."""
    if type(x) is list and len(x) <= SMALL and set(map(type, x)) == {float}:
        return np.array(x)
    return x if type(x) is np.ndarray and x.size <= SMALL and x.flags.aligned else None


def within(values: Parameter, lowest: float, highest: float, *, whole: bool = False) -> Screen:
    """Return a GPU's test that all values lie from `lowest` to `highest`, and perhaps are whole."""
    return Screen("range", (values,), (float(lowest), float(highest), whole))


def _element(name: str, value: Parameter, index: Shape) -> str:
    """Name and quote the element of `value` that broadcasts to `index`."""
    if np.ndim(value):
        place = tuple(i % n for i, n in zip(index[-value.ndim :], value.shape, strict=True))
        name = f"{name}[{', '.join(map(str, place))}]"
        value = value[place]
    return f"{name} is {str(value).removesuffix('.0')}"


def require(holds: Any, rule: str, **arguments: Parameter) -> None:
    """Raise ValueError unless `holds` is true everywhere.

    The message is `rule`, and then each of `arguments` at the first place where `holds` is false.
    Write `holds` so that a NaN fails it: `p >= 0`, and never ` (p < 0)`.

    >>> p = np.array([0.5, 2.0])
    >>> require(p <= 1, "p must be at most 1", p=p)
    Traceback (most recent call last):
    ValueError: p must be at most 1, but p[1] is 2
    """
    if holds is True or np.all(holds):
        return
    index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
    found = " and ".join(_element(name, value, index) for name, value in arguments.items())
    raise ValueError(f"{rule}, but {found}")


def require_probability(name: str, p: Parameter) -> None:
    require((p >= 0) & (p <= 1), f"{name} must be between 0 and 1", **{name: p})


def probability(name: str, p: Parameter) -> Rule:
    """Return the rule that every value of `p` lies from 0 to 1."""
    return Rule(partial(require_probability, name), (p,), [within(p, 0, 1)])
