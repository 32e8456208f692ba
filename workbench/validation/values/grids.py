"""The values that data can take once it is rounded.

64-bit integers, of which float64 holds only the first 53 bits.
"""

import math
import numbers
import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.values.sample import Floats

#: For the validator's own noise. Nobody would use it for data, on which that must not depend.
NOISE_SEED = 0x5D1C_93A7_E04B_68F2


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
    shares: ClassVar = (0.5, 0.5)

    def __str__(self) -> str:
        return self.dtype.name

    def snap(self, x: Floats) -> Floats:
        largest = FORMATS[self.dtype.name].largest
        return np.clip(x, -largest, largest).astype(self.dtype).astype(np.float64)

    def gap(self, x: Floats, direction: int) -> Floats:
        """The distance from grid values to their neighbours above (1) or below (-1)."""
        neighbour = np.nextafter(x.astype(self.dtype), self.dtype.type(direction * np.inf))
        return np.asarray(np.abs(neighbour.astype(np.float64) - x))


FLOAT64 = FloatGrid(np.dtype(np.float64))


@dataclass(frozen=True)
class StepGrid:
    """The multiples of a step, as an instrument or a printed table gives them.

    With a `lean`, that share of a step is added and the sum rounded down. Else ties go to even.
    """

    step: float
    lean: float | None = None

    def __str__(self) -> str:
        return f"multiples of {self.step:g}" + (", downwards" if self.lean == 0 else "")

    @property
    def shares(self) -> tuple[float, float]:
        """The parts of the gaps below and above a grid value that round to it."""
        return (0.5, 0.5) if self.lean is None else (self.lean, 1 - self.lean)

    def snap(self, x: Floats) -> Floats:
        steps = x / self.step
        return (np.round(steps) if self.lean is None else np.floor(steps + self.lean)) * self.step

    def gap(self, x: Floats, direction: int) -> Floats:
        return np.full_like(x, self.step)


@dataclass(frozen=True)
class DigitsGrid:
    """Numbers of so many significant digits, as the format %.3g writes them."""

    digits: int
    shares: ClassVar = (0.5, 0.5)

    def __str__(self) -> str:
        return f"{self.digits} significant digits"

    def _last_place(self, size: Floats) -> Floats:
        return np.asarray(np.floor(np.log10(np.clip(size, 1e-290, 1e300))) + 1 - self.digits)

    def snap(self, x: Floats) -> Floats:
        place = self._last_place(abs(x))
        power = 10.0 ** abs(place)  # exact, unlike its inverse
        return np.where(place < 0, np.round(x * power) / power, np.round(x / power) * power)

    def gap(self, x: Floats, direction: int) -> Floats:
        nudge = 1 + np.sign(x) * direction * 10.0 ** -(self.digits + 1)
        return np.asarray(10.0 ** self._last_place(abs(x) * nudge))


Grid: TypeAlias = FloatGrid | StepGrid | DigitsGrid


def is_near(x: Floats, y: Floats, grid: Grid, summand: float = 0) -> NDArray[np.bool_]:
    """Whether two ways to compute one number, perhaps by adding `summand`, could give x and y."""
    size = grid.snap(np.maximum(abs(y), abs(summand)))
    is_coarse = not isinstance(grid, FloatGrid) or grid.dtype.itemsize < 4
    slack = 2 * (FLOAT64 if is_coarse else grid).gap(size, 1)
    return np.asarray((abs(x - y) <= np.minimum(slack, 0.25)) | (x == grid.snap(y)))


def _stated_grid(rounding: Any) -> Grid:
    if isinstance(rounding, numbers.Real) and not isinstance(rounding, bool):
        if not 0 < float(rounding) < math.inf:
            raise ValueError(f"rounding must be a positive step, but is {rounding}")
        return StepGrid(float(rounding))
    if isinstance(rounding, str) and (digits := re.fullmatch(r"%\.(1[0-4]|[1-9])g", rounding)):
        return DigitsGrid(int(digits[1]))
    if (name := float_name(rounding)) is None:
        raise TypeError(
            f"rounding must be a step, a format such as '%.3g' or one of {', '.join(FORMATS)}, "
            f"but is {rounding!r}"
        )
    return FloatGrid(FORMATS[name].dtype)


@dataclass(frozen=True)
class Recording:
    """How the data was recorded. With `closed`, a uniform may reach its upper bound."""

    dtype: np.dtype[Any] = FLOAT64.dtype
    stated: Grid | None = None
    closed: bool = False
    #: A narrower dtype that the values were found to fit, and are judged as, whatever holds them.
    fitting: np.dtype[Any] | None = None

    def of(self, dtype: np.dtype[Any]) -> Self:
        """The recording of values that came in this dtype."""
        return replace(self, dtype=dtype if self.fitting is None else self.fitting)

    @classmethod
    def read(cls, rounding: Any, closed: bool = False) -> Self:
        return cls(stated=None if rounding is None else _stated_grid(rounding), closed=bool(closed))

    @property
    def own_floats(self) -> FloatGrid:
        return FloatGrid(np.dtype(self.dtype.name)) if self.dtype.name in FORMATS else FLOAT64

    @property
    def grid(self) -> Grid:
        """The one that was stated, or else that of the data's own dtype."""
        return self.stated or (StepGrid(1.0) if self.dtype.kind in "iu" else self.own_floats)


def dithered(x: Floats, grid: Grid, noise: np.random.Generator) -> Floats:
    """Each value, spread evenly over what rounds to it. That undoes rounding to first order."""
    x = x if grid == FLOAT64 else grid.snap(x)
    down, up = grid.gap(x, -1) / 2, grid.gap(x, 1) / 2
    return x - down + noise.random(x.shape) * (down + up)


EXACT_IN_FLOATS = 2**53


def fit_floats(x: NDArray[Any]) -> bool:
    return max(int(x.max(initial=0)), -int(x.min(initial=0))) <= EXACT_IN_FLOATS


def less(x: NDArray[Any], origin: int, *, signed: bool) -> NDArray[Any]:
    """x - origin, wrapping around at 64 bits."""
    wrapped = x.astype(np.uint64) - np.uint64(origin % 2**64)
    return wrapped.view(np.int64) if signed else wrapped


def _leading_bits(size: NDArray[np.uint64]) -> Floats:
    """Cut and not rounded, so that every float stands for equally many integers."""
    spare = np.frexp((size >> np.uint64(53)).astype(np.float64))[1].astype(np.uint64)
    return (size >> spare << spare).astype(np.float64)


def as_floats(x: NDArray[Any], origin: int, last: float) -> Floats:
    """x - origin. Integers above `last` stay above it."""
    if not origin and fit_floats(x):
        return np.ascontiguousarray(x, dtype=np.float64)
    distance, is_below = less(x, origin, signed=False), x < origin
    result = np.where(is_below, -1.0, 1.0) * _leading_bits(np.where(is_below, -distance, distance))
    if math.isfinite(last):
        beyond = np.ceil(np.nextafter(float(int(last) - origin), np.inf))
        result = np.where(x > int(last), np.maximum(result, beyond), result)
    return np.ascontiguousarray(result)
