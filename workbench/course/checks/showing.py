"""Numbers and inputs, written short enough for a hint."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.generator import Generator

_MOST_SHOWN = 12


def show(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if value.size > _MOST_SHOWN:
            start = ", ".join(show(item) for item in value.ravel()[:3])
            return f"[{start}, …] of shape {value.shape}"
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join(show(item) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length():,} bits"
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "dist"):
        return f"{value.dist.name}({show(value.args)[1:-1]})"
    return str(value)


def show_inputs(inputs: Mapping[str, Any]) -> str:
    """As "For n=3, p=0.5". Generators and functions have no value to show."""
    shown = [
        f"{name}={show(value)}"
        for name, value in inputs.items()
        if isinstance(value, type) or not (callable(value) or isinstance(value, Generator))
    ]
    return f"For {', '.join(shown)}" if shown else "Here"


def inputs_at(
    inputs: Mapping[str, Any], index: list[int], shape: tuple[int, ...]
) -> dict[str, Any]:
    """The inputs, with each long array of this shape cut down to its element at `index`."""
    narrowed = {}
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and value.shape == shape and value.size > _MOST_SHOWN:
            name, value = f"{name}{index}", value[tuple(index)]
        narrowed[name] = value
    return narrowed
