"""Writes the values in a hint: briefly, but never so that two different ones look the same."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.generator import Generator

_MOST_SHOWN = 12  # A hint shortens any array with more values than this.
_USUAL_DIGITS = 7  # A hint gives a float this many digits, unless it needs more.
_FLOAT64_DIGITS = 17  # These tell any two floats apart.
_FINEST_BOUNDARY = 16  # An exercise's boundaries are whole numbers, or multiples of 1/16.


def _in_full(number: float) -> str:
    """Write a float with the digits that tell it from its neighbours, in float32 if it is one."""
    with np.errstate(over="ignore"):
        narrow = np.float32(number)
    return str(narrow if float(narrow) == number else number).removesuffix(".0")


def _briefly(number: float) -> str:
    """Round a float, unless it would then pass for a boundary, as 1 - 2**-53 would for 1."""
    rounded = f"{number:.{_USUAL_DIGITS}g}"
    is_boundary = (float(rounded) * _FINEST_BOUNDARY).is_integer()
    return _in_full(number) if is_boundary and float(rounded) != number else rounded


def show(value: Any, write_float: Callable[[float], str] = _briefly) -> str:
    """Write a value briefly enough for a hint."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > _MOST_SHOWN:
            start = ", ".join(show(item, write_float) for item in value.ravel()[:3])
            return f"[{start}, …] of shape {value.shape}"
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join(show(item, write_float) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return write_float(value)
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length():,} bits"
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "dist"):
        return f"{value.dist.name}({show(value.args)[1:-1]})"
    return str(value)


def show_apart(got: Any, due: Any) -> tuple[str, str]:
    """Write two values with enough digits to tell them apart.

    `due` may be words, such as "below 2". Then `got` is written in full, since it may miss a bound
    in its last digit.

    >>> show_apart(0.1 + 0.2, 0.25), show_apart(1 - 1e-9, 1.0), show_apart(2 - 2**-23, "2 or more")
    (('0.3', '0.25'), ('0.999999999', '1'), ('1.9999999', '2 or more'))
    """
    if isinstance(due, str):
        return show(got, _in_full), due
    for digits in range(_USUAL_DIGITS, _FLOAT64_DIGITS + 1):
        write_float = f"{{:.{digits}g}}".format
        texts = show(got, write_float), show(due, write_float)
        if texts[0] != texts[1]:
            break
    return texts


def show_inputs(inputs: Mapping[str, Any]) -> str:
    """Write the inputs as a hint's opening, such as "For n=3, p=0.5".

    Generators and functions are left out, since they have no value to show.
    """
    shown = [
        f"{name}={show(value)}"
        for name, value in inputs.items()
        if isinstance(value, type) or not (callable(value) or isinstance(value, Generator))
    ]
    return f"For {', '.join(shown)}" if shown else "Here"


def inputs_at(
    inputs: Mapping[str, Any], index: list[int], shape: tuple[int, ...]
) -> dict[str, Any]:
    """Return the inputs, with each long array of this shape cut down to its element at `index`."""
    narrowed = {}
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and value.shape == shape and value.size > _MOST_SHOWN:
            narrowed[f"{name}{index}"] = value[tuple(index)]
        else:
            narrowed[name] = value
    return narrowed
