"""The floating-point formats, with their sizes and limits.

The validator shares no sampling code with the samplers, or a mistake could hide in both. Both may
use this table, because it states only facts about the formats.
"""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np


@functools.cache
def _dtype(library: str, name: str) -> np.dtype[Any]:
    return np.dtype(getattr(importlib.import_module(library), name))  # type: ignore[no-any-return]


class FloatFormat(NamedTuple):
    """A binary float of `bits` bits: one for the sign, `fraction_bits`, and an exponent."""

    name: str
    bits: int
    fraction_bits: int
    #: The module that defines the dtype. It is imported only when the dtype is needed.
    library: str = "numpy"

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype(self.library, self.name)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next float above."""
        return 2.0**-self.fraction_bits

    @property
    def overflow_exponent(self) -> int:
        """The least e for which 2**e overflows the format, such as 128 for float32."""
        return 1 << (self.bits - self.fraction_bits - 2)

    @property
    def largest(self) -> float:
        """The largest finite value."""
        return (2 - self.epsilon) * 2.0 ** (self.overflow_exponent - 1)

    @property
    def least_normal(self) -> float:
        """The least positive value with full precision. Smaller ones are subnormal."""
        return 2.0 ** (2 - self.overflow_exponent)

    @property
    def whole_numbers(self) -> int:
        """The format holds every whole number from 0 up to this one exactly."""
        return 2 << self.fraction_bits


#: The formats by their dtypes' names, starting with the narrowest.
FORMATS = {
    each.name: each
    for each in (
        FloatFormat("float16", 16, 10),
        FloatFormat("bfloat16", 16, 7, "ml_dtypes"),
        FloatFormat("float32", 32, 23),
        FloatFormat("float64", 64, 52),
    )
}
#: The formats that NumPy lacks, and borrows from another library.
BORROWED = {name: each for name, each in FORMATS.items() if each.library != "numpy"}


def format_of(dtype: np.dtype[Any]) -> FloatFormat | None:
    """The format of a dtype, or None if the dtype is none of `FORMATS`."""
    # `dtype.name` would say the same, but it costs more than a hundred draws.
    return FORMATS.get(dtype.type.__name__)


#: NumPy's names for the integer types, which raw input and a program's replies may also hold.
INTEGER_NAMES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
