"""Laws of whole numbers, perhaps shifted, as a dtype or a rounding records them.

The ideal values are `loc` + k. We call the whole number k a *step*, and a `Staircase` gives its
law. The data may hold those values in three ways:

- As integers, exactly. Those beyond 2**53 do not fit the float64 in which the tests work, so they
  are cut to 53 bits, after a huge `loc` has been subtracted.
- As floats that are fine enough to tell all steps apart.
- On a grid so coarse that one recorded value *merges* several steps. In float16, the steps 2051,
  2052 and 2053 are all recorded as 2052, whose probability is the sum of the three.

One rule serves all three: P(Y <= x) is the staircase's CDF at the last step that is recorded at or
below x.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.discrete import LEVEL_TOLERANCE, DiscreteLaw, Staircase, Stretches
from workbench.validation.values.grids import (
    FLOAT64,
    Grid,
    Recording,
    StepGrid,
    are_exact_in_floats,
    integers_as_floats,
    is_near,
    wrapped_difference,
)
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: Up to so many likely values, each gets a cell to itself.
_MOST_UNIT_CELLS = 4096
#: About the most values that are listed one by one as stretches.
_MOST_ROUNDED_VALUES = 2**18
#: Stretches leave out a tail of this mass on each side.
_OMITTED_TAIL = np.array([1e-9])


class LatticeLaw(DiscreteLaw):
    """The law of `loc` plus a whole number from `steps`, recorded on `grid`.

    `last` is the highest step, as an exact int if it is finite. `exact` says that the data is
    integers that keep every digit. If `loc` is too large for float64, such data is read as its
    distance from `loc`, which is then called the origin.
    """

    def __init__(
        self, steps: Staircase, loc: float, last: float, name: str, grid: Grid, *, exact: bool
    ) -> None:
        self._steps = steps
        self.error = steps.error
        self._grid = grid
        self._exact = exact
        self._origin = int(loc) if exact and abs(loc) > 2**52 else 0
        self._loc = float(loc - self._origin)
        self._last = loc + last
        ends = f"from {number(loc + steps.low if steps.low else loc)} to {number(self._last)}"
        self.description = f"{name}, in steps of 1 {ends}"

        middle = self.lower_quantile(np.array([0.25, 0.75]))
        self._rounded = bool(self._merges(middle).any())
        self.is_whole = self._loc % 1 == 0 and not self._rounded
        if self._rounded:
            self.description += f", rounded to {grid}"

    def _merges(self, x: Floats) -> NDArray[np.bool_]:
        """Mark the recorded values that stand for several steps."""
        return np.asarray((self._grid.gap(x, 1) > 1) & (not self._exact))

    def _step_of(self, x: Floats) -> Floats:
        return np.round(x - self._loc)

    def read(self, chunk: NDArray[Any]) -> Floats:
        if self._exact:
            return integers_as_floats(chunk, self._origin, self._last)
        x = super().read(chunk)
        if not self._loc % 1:
            return x
        # A sum such as 3 + 0.1 is one float or its neighbour, depending on how it was computed.
        nearest = self._step_of(x) + self._loc
        return np.where(is_near(x, nearest, self._grid, self._loc), self._grid.snap(nearest), x)

    def whole_numbers(self, chunk: NDArray[Any]) -> NDArray[Any] | None:
        if not self._exact or are_exact_in_floats(chunk):
            return None
        return wrapped_difference(chunk, self._origin, signed=self._steps.low + self._loc < 0)

    def name(self, x: float) -> str:
        return number(self._origin + int(x) if self._exact and abs(x) < 2**65 else x)

    def name_in(self, chunk: NDArray[Any], values: Floats, x: float) -> str:
        return str(chunk.flat[(values == x).argmax()]) if self._exact else self.name(x)

    def _last_step(self, x: Floats, *, inclusive: bool) -> Floats:
        """Return the last step that is recorded below x, or at x too if `inclusive`."""

        def is_included(step: Floats) -> NDArray[np.bool_]:
            recorded = self._grid.snap(step + self._loc)
            return recorded <= x if inclusive else recorded < x

        direction = 1 if inclusive else -1
        reach = self._grid.shares[inclusive] * self._grid.gap(x, direction)
        step = np.floor(x + direction * reach - self._loc)
        # A step on the very edge may round either way, so try it and its neighbour on the grid.
        return np.asarray(step + is_included(step + 1) - ~is_included(step))

    def below(self, x: Floats) -> Floats:
        return self._steps.cdf(self._last_step(x, inclusive=False))

    def at_most(self, x: Floats) -> Floats:
        return self._steps.cdf(self._last_step(x, inclusive=True))

    def above(self, x: Floats) -> Floats:
        return self._steps.sf(self._last_step(x, inclusive=True))

    def at_least(self, x: Floats) -> Floats:
        return self._steps.sf(self._last_step(x, inclusive=False))

    def mass(self, x: Floats) -> Floats:
        gap = self._grid.gap(x, 1)
        result = self._steps.pmf(self._step_of(x)) * np.maximum(gap, 1)
        # Where an edge between steps can be expressed, count exactly those that round to x.
        merged = self._merges(x) & (gap > 4 * np.spacing(abs(x)))
        y = x[merged]
        from_below = self.at_most(y) - self.below(y)
        from_above = self.at_least(y) - self.above(y)
        result[merged] = np.where(self.below(y) < 0.5, from_below, from_above)
        return np.asarray(result)

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._steps.ppf(mass) + self._loc)

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._steps.isf(mass) + self._loc)

    def recorded(self, x: Floats) -> Floats:
        return x if self._grid == FLOAT64 else self._grid.snap(x)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        step = self._step_of(x)
        low, high = self._steps.low, self._steps.high
        is_step = (x == step + self._loc) | (x == self._grid.snap(step + self._loc))
        result = is_step & (step >= low) & (step <= high)
        result[result] = self._steps.has_mass(step[result])
        first, last = self.recorded(np.add([low, high], self._loc))
        rounded = self._merges(x) & (x == self.recorded(x)) & (x >= first) & ~(x > last)
        return np.asarray(result | rounded)

    def blur(self, edges: Floats) -> float:
        return float(self.mass(edges[self._merges(edges)]).max(initial=0))

    def cell_edges(self, n: int) -> Floats:
        rare = np.array([0.5 / n])
        low, high = self._steps.ppf(rare)[0], self._steps.isf(rare)[0]
        if high - low > _MOST_UNIT_CELLS:
            return super().cell_edges(n)
        return np.unique(self.recorded(np.arange(low, high) + self._loc))

    @cached_property
    def stretches(self) -> Stretches:
        """The staircase's level spans, as far as rounding merges none of their steps."""
        steps = self._steps
        low, high = steps.ppf(_OMITTED_TAIL)[0], steps.isf(_OMITTED_TAIL)[0]
        if self._rounded or self._loc % 1:
            return self._one_by_one(low, high)
        start, widths = steps.knots[:-1], steps.widths
        kept = (start + widths > low) & (start <= high) & (abs(steps.rises) <= LEVEL_TOLERANCE)
        kept &= (steps.masses > 0) & (abs(start) < 2.0**64)
        kept &= ~self._merges(start + self._loc) & ~self._merges(start + widths - 1 + self._loc)
        start, widths = start[kept] + self._loc, widths[kept]
        step = np.maximum(FLOAT64.gap(start, 1), 1)
        return Stretches(start, widths / step, step, steps.masses[kept] * step / widths)

    def _one_by_one(self, low: float, high: float) -> Stretches:
        """Make a stretch of each recorded value of the steps from `low` to `high`.

        Rounding ties to even makes neighbouring values unequally likely, so there are no longer
        stretches. If the values are too many, those around the median are taken.
        """
        median = self.lower_quantile(np.array([0.5]))
        reach = max(self._grid.gap(median, 1)[0], 1) * _MOST_ROUNDED_VALUES / 2
        middle_step = self._step_of(median)[0]
        low = max(low, middle_step - reach)
        high = min(high, middle_step + reach)
        steps = np.round(np.linspace(low, high, int(min(high - low, 4 * _MOST_ROUNDED_VALUES)) + 1))
        values = np.unique(self.recorded(np.asarray(steps + self._loc, np.float64)))
        probs = self.mass(values)
        return Stretches.of_single(values[probs > 0], probs[probs > 0])


def lattice_laws(
    steps: Staircase, loc: float, last: float, name: str, recording: Recording
) -> list[LatticeLaw]:
    """Return the laws that a sound sampler of `loc` plus `steps` may follow, as recorded.

    On a grid of multiples, whole numbers often tie, so three ways to round are allowed: to nearest
    with ties to even, to nearest with ties up, and down.
    """
    grid = recording.grid
    if isinstance(grid, StepGrid) and grid.step > 1:
        grids = [StepGrid(grid.step, lean) for lean in (None, 0.5, 0.0)]
        return [LatticeLaw(steps, loc, last, name, each, exact=False) for each in grids]
    exact = isinstance(grid, StepGrid) and recording.dtype.kind in "iu" and loc % 1 == 0
    grid = recording.dtype_grid if isinstance(grid, StepGrid) else grid
    laws = [LatticeLaw(steps, loc, last, name, grid, exact=exact)]
    if abs(loc) > 2**52 and laws[0].blur(laws[0].cell_edges(1000)) > 0.01:
        raise ValueError(f"{grid} cannot tell apart the values of {name}; pass them as integers")
    if exact and recording.dtype.itemsize == 8:
        # No sampler can return what 64 bits do not hold. NumPy's zipf draws again.
        top = np.iinfo(recording.dtype).max - loc
        if 1e-12 < steps.sf(np.array([float(top)]))[0] < 0.5 - 1e-9 and last == np.inf:
            name += f", as far as {recording.dtype} reaches"
            laws.append(LatticeLaw(steps.up_to(float(top)), loc, top, name, grid, exact=True))
    return laws
