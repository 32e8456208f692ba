"""Reading any torch distribution."""

from typing import Any

from workbench.validation.laws.stated.torch_numbers import read_numbers


def read_torch(original: Any) -> Any:
    if original.event_shape:
        raise ValueError(f"{type(original).__name__} has draws of several numbers")
    return read_numbers(original)
