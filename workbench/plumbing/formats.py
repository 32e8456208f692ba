"""The float formats. These are facts, and so all that the samplers and their judge share."""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np


@functools.cache
def _dtype(library: str, name: str) -> np.dtype[Any]:
    return np.dtype(getattr(importlib.import_module(library), name))  # type: ignore[no-any-return]


class FloatFormat(NamedTuple):
    name: str
    bits: int
    fraction_bits: int
    library: str = "numpy"  # which is imported only when the dtype is needed

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype(self.library, self.name)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def overflow_exponent(self) -> int:
        """The least power of two that it cannot hold."""
        return 1 << (self.bits - self.fraction_bits - 2)

    @property
    def largest(self) -> float:
        return (2 - self.epsilon) * 2.0 ** (self.overflow_exponent - 1)

    @property
    def least_normal(self) -> float:
        return 2.0 ** (2 - self.overflow_exponent)

    @property
    def whole_numbers(self) -> int:
        """It holds every whole number from 0 to this one exactly."""
        return 2 << self.fraction_bits


#: By the dtype's name, from the narrowest.
FORMATS = {
    each.name: each
    for each in (
        FloatFormat("float16", 16, 10),
        FloatFormat("bfloat16", 16, 7, "ml_dtypes"),
        FloatFormat("float32", 32, 23),
        FloatFormat("float64", 64, 52),
    )
}
#: Those that NumPy itself lacks.
BORROWED = {name: each for name, each in FORMATS.items() if each.library != "numpy"}


def format_of(dtype: np.dtype[Any]) -> FloatFormat | None:
    return FORMATS.get(dtype.type.__name__)  # `dtype.name` costs more than a hundred draws
