"""The values that data can take once it is rounded."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.formats import FORMATS
from workbench.validation.values.sample import Floats


def float_name(dtype: Any) -> str | None:
    """Which format `dtype` stands for, if any."""
    try:
        name = str(dtype) if str(dtype) in FORMATS else np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        return None
    return name if name in FORMATS else None


@dataclass(frozen=True)
class FloatGrid:
    """The values of a float dtype."""

    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return self.dtype.name

    def snap(self, x: Floats) -> Floats:
        largest = FORMATS[self.dtype.name].largest
        return np.clip(x, -largest, largest).astype(self.dtype).astype(np.float64)

    def gap(self, x: Floats, direction: int) -> Floats:
        """The distance from grid values to their neighbours above (1) or below (-1)."""
        neighbour = np.nextafter(x.astype(self.dtype), self.dtype.type(direction * np.inf))
        return np.asarray(np.abs(neighbour.astype(np.float64) - x))


@dataclass(frozen=True)
class StepGrid:
    """The multiples of a step, as an instrument or a printed table gives them."""

    step: float

    def __str__(self) -> str:
        return f"multiples of {self.step:g}"

    def snap(self, x: Floats) -> Floats:
        return np.round(x / self.step) * self.step

    def gap(self, x: Floats, direction: int) -> Floats:
        return np.full_like(x, self.step)


Grid: TypeAlias = FloatGrid | StepGrid


def read_grid(rounding: Any, dtype: np.dtype[Any]) -> Grid:
    """The grid that `rounding` names, or else that of the data's own dtype."""
    if rounding is None and dtype.kind in "iu":
        return StepGrid(1.0)
    if rounding is None:
        return FloatGrid(np.dtype(dtype.name if dtype.name in FORMATS else np.float64))
    if isinstance(rounding, numbers.Real) and not isinstance(rounding, bool):
        if not 0 < float(rounding) < math.inf:
            raise ValueError(f"rounding must be a positive step, but is {rounding}")
        return StepGrid(float(rounding))
    if (name := float_name(rounding)) is None:
        raise TypeError(
            f"rounding must be a step or one of {', '.join(FORMATS)}, but is {rounding!r}"
        )
    return FloatGrid(FORMATS[name].dtype)
