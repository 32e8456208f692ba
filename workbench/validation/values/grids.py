"""Grids: the values that data can take once it has been rounded.

No recorded number is continuous. In float16, everything from 0.99976 to 1.00049 is stored as 1, so
a million sound normal draws hold about 177 exact ones. To judge such data, the validator must know
which values could have been recorded, and which real numbers round to each.

That set of values is a *grid*: the floats of a dtype, the multiples of a step, or the numbers with
so many significant digits. All three sorts have the same members:

- `snap(x)` rounds x to the grid.
- `gap(x, direction)` is the distance from the grid value x to the next above (1) or below (-1).
- `shares` says what parts of the gaps below and above a grid value round to that value.

A `Recording` holds all that is known about the data's rounding, and chooses the grid. The last part
of this module is about 64-bit integers, of which float64 holds only the first 53 bits.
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

#: The seed of the random noise that the validator adds to data. The noise must be independent of
#: the data, so this is a seed that no user would choose.
NOISE_SEED = 0x5D1C_93A7_E04B_68F2


def float_name(dtype: Any) -> str | None:
    """Return the name of the float format that `dtype` stands for, or None if there is none."""
    text = str(dtype).removeprefix("torch.")
    try:
        name = text if text in FORMATS else np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        return None
    return name if name in FORMATS else None


@dataclass(frozen=True)
class FloatGrid:
    """The values of a float dtype, with rounding to nearest."""

    dtype: np.dtype[Any]
    shares: ClassVar = (0.5, 0.5)

    def __str__(self) -> str:
        return self.dtype.name

    def snap(self, x: Floats) -> Floats:
        """Round to the dtype. A value that would overflow becomes the largest finite one."""
        largest = FORMATS[self.dtype.name].largest
        return np.clip(x, -largest, largest).astype(self.dtype).astype(np.float64)

    def gap(self, x: Floats, direction: int) -> Floats:
        """Return the distance from grid values to their neighbours above (1) or below (-1)."""
        neighbour = np.nextafter(x.astype(self.dtype), self.dtype.type(direction * np.inf))
        return np.asarray(np.abs(neighbour.astype(np.float64) - x))


FLOAT64 = FloatGrid(np.dtype(np.float64))


@dataclass(frozen=True)
class StepGrid:
    """The multiples of a step, as an instrument or a printed table gives them.

    By default a value goes to the nearest multiple, and a tie to the even one. With a `lean`, that
    share of a step is added and the sum is rounded down: a lean of 0 always rounds down, and a lean
    of 0.5 rounds to nearest with ties going up.
    """

    step: float
    lean: float | None = None

    def __str__(self) -> str:
        return f"multiples of {self.step:g}" + (", downwards" if self.lean == 0 else "")

    @property
    def shares(self) -> tuple[float, float]:
        """The parts of the gaps below and above a grid value that round to that value."""
        return (0.5, 0.5) if self.lean is None else (self.lean, 1 - self.lean)

    def snap(self, x: Floats) -> Floats:
        steps = x / self.step
        return (np.round(steps) if self.lean is None else np.floor(steps + self.lean)) * self.step

    def gap(self, x: Floats, direction: int) -> Floats:
        return np.full_like(x, self.step)


@dataclass(frozen=True)
class DigitsGrid:
    """The numbers with so many significant digits, as a format such as %.3g writes them."""

    digits: int
    shares: ClassVar = (0.5, 0.5)

    def __str__(self) -> str:
        return f"{self.digits} significant digits"

    def _last_place(self, size: Floats) -> Floats:
        """Return the power of ten of the last digit that is kept: -1 for 12.3 with three digits."""
        return np.asarray(np.floor(np.log10(np.clip(size, 1e-290, 1e300))) + 1 - self.digits)

    def snap(self, x: Floats) -> Floats:
        place = self._last_place(abs(x))
        power = 10.0 ** abs(place)  # A float holds 1000 exactly, but not 0.001.
        return np.where(place < 0, np.round(x * power) / power, np.round(x / power) * power)

    def gap(self, x: Floats, direction: int) -> Floats:
        # At a power of ten the two gaps differ, so look just to the side that was asked about.
        nudge = 1 + np.sign(x) * direction * 10.0 ** -(self.digits + 1)
        return np.asarray(10.0 ** self._last_place(abs(x) * nudge))


Grid: TypeAlias = FloatGrid | StepGrid | DigitsGrid


def is_near(x: Floats, y: Floats, grid: Grid, summand: float = 0) -> NDArray[np.bool_]:
    """Return whether x and y could be one number that was computed in two ways.

    That is so if x is y rounded to the grid, or if the two differ by a couple of floats. If the
    number came from adding `summand`, the error may be that of a float as large as the summand.
    """
    size = grid.snap(np.maximum(abs(y), abs(summand)))
    is_coarse = not isinstance(grid, FloatGrid) or grid.dtype.itemsize < 4
    tolerance = 2 * (FLOAT64 if is_coarse else grid).gap(size, 1)
    return np.asarray((abs(x - y) <= np.minimum(tolerance, 0.25)) | (x == grid.snap(y)))


def _stated_grid(rounding: Any) -> Grid:
    """Return the grid that the user's `rounding` argument names: a step, a format or a dtype."""
    if isinstance(rounding, numbers.Real) and not isinstance(rounding, bool):
        if not 0 < float(rounding) < math.inf:
            raise ValueError(f"rounding must be a positive step, but is {rounding}")
        return StepGrid(float(rounding))
    if isinstance(rounding, str):
        digits = re.fullmatch(r"%\.(1[0-4]|[1-9])g", rounding)
        if digits:
            return DigitsGrid(int(digits[1]))
    name = float_name(rounding)
    if name is None:
        raise TypeError(
            f"rounding must be a step, a format such as '%.3g' or one of {', '.join(FORMATS)}, "
            f"but is {rounding!r}"
        )
    return FloatGrid(FORMATS[name].dtype)


@dataclass(frozen=True)
class Recording:
    """How the data was recorded: its dtype, and what the user said about its rounding."""

    dtype: np.dtype[Any] = FLOAT64.dtype
    #: The grid that the user named with `rounding=`, if any.
    stated: Grid | None = None
    #: Whether a uniform may reach its upper bound.
    closed: bool = False
    #: A narrower dtype that holds all the values exactly, if one was found. The values are then
    #: judged as that dtype, whichever dtype they came in.
    fitting: np.dtype[Any] | None = None
    #: Whether values of 32 bits may be off in their last few, so that some floats come several
    #: times as often as they should.
    allows_for_last_bits: bool = False

    def of(self, dtype: np.dtype[Any]) -> Self:
        """Return this recording, completed for values that came in `dtype`."""
        return replace(self, dtype=dtype if self.fitting is None else self.fitting)

    @classmethod
    def read(cls, rounding: Any, closed: bool = False) -> Self:
        """Make a recording from the `rounding` and `closed` arguments of a check."""
        return cls(stated=None if rounding is None else _stated_grid(rounding), closed=bool(closed))

    @property
    def dtype_grid(self) -> FloatGrid:
        """The grid of the data's float dtype, or that of float64 if the data is not floats."""
        return FloatGrid(np.dtype(self.dtype.name)) if self.dtype.name in FORMATS else FLOAT64

    @property
    def grid(self) -> Grid:
        """The grid that the user stated, or else the grid of the data's dtype."""
        return self.stated or (StepGrid(1.0) if self.dtype.kind in "iu" else self.dtype_grid)


def dithered(x: Floats, grid: Grid, noise: np.random.Generator) -> Floats:
    """Move each value to a random point among the real numbers that round to it.

    This undoes rounding to first order: the result has the unrounded law wherever that law's
    density is level across a gap.
    """
    x = x if grid == FLOAT64 else grid.snap(x)
    down = grid.gap(x, -1) / 2
    up = grid.gap(x, 1) / 2
    return x - down + noise.random(x.shape) * (down + up)


#: float64 holds every integer up to this size, and only some of the larger ones.
EXACT_IN_FLOATS = 2**53


def are_exact_in_floats(x: NDArray[Any]) -> bool:
    """Return whether all these integers are small enough for float64 to hold exactly."""
    return max(int(x.max(initial=0)), -int(x.min(initial=0))) <= EXACT_IN_FLOATS


def wrapped_difference(x: NDArray[Any], origin: int, *, signed: bool) -> NDArray[Any]:
    """Return x - origin as 64-bit integers, which wrap around instead of overflowing."""
    wrapped = x.astype(np.uint64) - np.uint64(origin % 2**64)
    return wrapped.view(np.int64) if signed else wrapped


def _leading_bits(size: NDArray[np.uint64]) -> Floats:
    """Convert integers to float64 by keeping their first 53 bits.

    The other bits are cut and not rounded, so that all floats between two powers of two stand for
    equally many integers.
    """
    spare = np.frexp((size >> np.uint64(53)).astype(np.float64))[1].astype(np.uint64)
    return (size >> spare << spare).astype(np.float64)


def integers_as_floats(x: NDArray[Any], origin: int, last: float) -> Floats:
    """Return x - origin as float64, for integers x of any size.

    `last` is the highest value that the law allows. An integer above `last` stays above it in the
    result, so that cutting bits never makes an impossible value look possible.
    """
    if not origin and are_exact_in_floats(x):
        return np.ascontiguousarray(x, dtype=np.float64)
    distance = wrapped_difference(x, origin, signed=False)
    is_below = x < origin

    result = np.where(is_below, -1.0, 1.0) * _leading_bits(np.where(is_below, -distance, distance))
    if math.isfinite(last):
        beyond = np.ceil(np.nextafter(float(int(last) - origin), np.inf))
        result = np.where(x > int(last), np.maximum(result, beyond), result)
    return np.ascontiguousarray(result)
