"""Where a search may look, and the inputs that it tries there.

The problem. A fault may live in a narrow window of one parameter, such as shapes from 0.8 to 1.2,
or of a quantity that follows from several, such as a binomial's mean n p. We want an input in every
window whose ends differ by a factor of 1.5. A full grid over n and p would have 3,000 inputs, and
each needs some hundred thousand draws.

The idea. Put *marks* along each parameter and each quantity, less than a factor of 1.5 apart. One
input can stand on a mark of each of them at once. So we draw many candidates from the grid, and
keep taking the one that stands on the most marks that are still open. That needs little more than
one input for each mark of the longest range: about 75 for the binomial. The price is that a fault
may be missed if it needs two parameters each to lie in a narrow window. Faults that need two
parameters to be extreme together are common, so the *corners*, where each parameter is at an end of
its range, are tried too.

Not every input on a mark shows much about it. A beta with b = 0.001 gives almost nothing but 1,
whatever a is. So a range may say which of its values are *telling*, and each mark then gets an
input at which all the other values are telling, if there is one.

All marks are powers of one ratio, so that a product of two marks is a mark again. The ratio is
drawn from the seed, and so another seed tries other inputs. The scheme is our own.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case
from workbench.validation.calling.sampler import Skip
from workbench.validation.values.sample import Floats

#: One value for each of a space's ranges.
Point: TypeAlias = tuple[float, ...]

#: The rows of the search have names such as "search: n=1000, p=0.0081".
SEARCH = "search"
#: The code of a `Skip` for parameters that state no law.
NO_LAW = "no-law"
#: The first batch at an input has this many draws, unless its draws are costly.
FIRST_BATCH = 300_000
#: The ratio between marks lies here. Rounding the marks must leave them under 1.5 apart.
_RATIOS = (1.40, 1.45)
#: Powers never reach 0, or a chance of 1. They stop this near, as a share of the larger end.
_NEAREST = 1e-4
#: A mark has this many significant digits, so that it is easy to read and to type.
_DIGITS = 3
_NUMBER = r"(-?\d+\.?\d*(?:e[-+]?\d+)?)"
_CANDIDATES = 20_000
#: A candidate stands on a mark if its distance, as a share of the mark, is within this of the
#: nearest candidate's. The nearest may be some way off, as whole numbers are from a mark of 1.4.
_ON_THE_MARK = 0.015
#: With more parameters than this, there would be too many corners to try.
_MOST_PARAMETERS_FOR_CORNERS = 3
_MOST_TRIES_FOR_A_MARK = 12
#: If so many candidates are refused before any is taken, the space is given up.
_MOST_REFUSALS_IN_VAIN = 100


def to_digits(x: float, digits: int) -> float:
    """Round to so many significant digits."""
    return float(f"{x:.{digits}g}")


@dataclass(frozen=True)
class Range:
    """The values over which one parameter, or one quantity, is searched. Both ends are included."""

    name: str
    low: float
    high: float
    #: A sampler may refuse values outside these two. With None, it may refuse any.
    ordinary: tuple[float, float] | None = (-math.inf, math.inf)
    #: Whether only whole numbers are tried.
    whole: bool = False
    #: The name as a finding writes it, in "for means from about 8 to 12".
    plural: str = ""
    #: Between these two values, the draws say much about the other parameters.
    telling: tuple[float, float] = (-math.inf, math.inf)

    @property
    def is_chance(self) -> bool:
        """Whether the range reaches so far towards 1 that 1 - x matters, as for a probability."""
        return not self.whole and self.low >= 0 and 0.5 < self.high <= 1

    def rounded(self, x: float, digits: int) -> float:
        """Round a value to so many significant digits, which near 1 are those of 1 - x."""
        if self.is_chance and x > 0.5:
            return round(1 - to_digits(1 - x, digits), 15)
        return round(to_digits(x, digits)) if self.whole else to_digits(x, digits)

    def ladder(self, ratio: float) -> list[float]:
        """List the range's ends and the values between, each `ratio` times as large as the last.

        Negative values mirror the positive ones. Above a chance of 1/2, the ratio is between the
        values of 1 - x.

        >>> Range("p", 0.1, 0.9).ladder(2)
        [0.1, 0.125, 0.25, 0.5, 0.75, 0.875, 0.9]
        """
        largest = max(abs(self.low), abs(self.high))
        if self.whole:
            least = 1.0
        elif self.low <= 0 <= self.high:
            least = largest * _NEAREST
        else:
            least = min(abs(self.low), abs(self.high))
        nearest_to_one = (1 - self.high or _NEAREST) if self.is_chance else math.inf
        first = math.floor(math.log(min(least, nearest_to_one), ratio))
        powers = ratio ** np.arange(first, math.log(largest, ratio) + 1)
        positive = powers[powers >= least]
        if self.is_chance:
            near_one = 1 - powers[(powers >= nearest_to_one) & (powers < 0.5)]
            positive = np.concatenate([positive[positive < 0.5], [0.5], near_one])
        if self.whole:  # Rounding could leave out one of these, and so open too wide a gap.
            positive = np.concatenate([positive, [1, 2, 3, 4, 5, 7]])
        values = (self.rounded(x, _DIGITS) for x in [*-positive, 0, *positive])
        return sorted({self.low, self.high, *(x for x in values if self.low < x < self.high)})

    def is_ordinary(self, x: float) -> bool:
        """Say whether a sampler must accept this value. NaN stands for no value at all."""
        return self.ordinary is not None and not (x < self.ordinary[0] or x > self.ordinary[1])


class Quantity(NamedTuple):
    """A number that follows from the parameters, and on which samplers choose their method.

    The search chooses no input at which a quantity lies outside its range.
    """

    range: Range
    #: Takes an array for each of the space's ranges. It gives NaN where it does not apply.
    of: Callable[..., Any]
    #: Whether inputs beyond the range are not even tried in following a fault to its edge.
    is_strict: bool = False


@dataclass(frozen=True)
class Space:
    """Some ranges that are searched together, with the way to try the sampler at a point."""

    ranges: Sequence[Range]
    #: Takes a name and a point's values, and builds a case that has a `draw` and a `demand`.
    #: It raises `Skip` where there is no law.
    build: Callable[..., Case]
    quantities: Sequence[Quantity] = ()
    #: Takes a listed case's parameters, and gives their point, or None if they have none here.
    point_of: Callable[[tuple[Any, ...]], Point | None] = lambda _: None

    def name_of(self, point: Point) -> str:
        """Name the case at this point, with every digit that `point_named` needs."""
        values = (f"{each.name}={x!r}" for each, x in zip(self.ranges, point, strict=True))
        return f"{SEARCH}: {', '.join(values)}"

    def point_named(self, name: str) -> Point | None:
        """Read a point from a case's name. A last part in brackets only chooses the stream."""
        values = (rf"{re.escape(each.name)}={_NUMBER}" for each in self.ranges)
        match = re.fullmatch(rf"{SEARCH}: {', '.join(values)}(?: \(.*\))?", name)
        if match is None:
            return None
        return tuple(int(x) if x.lstrip("-").isdecimal() else float(x) for x in match.groups())

    def is_within(self, point: Point, text: str) -> bool:
        """Say whether the point lies within bounds such as "search: n from 2 to 30, p from 0 to 1".

        The text may name parameters and quantities. One that does not have this form holds nothing.
        """
        values = [*point, *self.quantities_at(np.array([point], float))[0]]
        by_name = dict(zip((each.name for each in self.axes), values, strict=True))
        for part in text.removeprefix(f"{SEARCH}: ").split(", "):
            match = re.fullmatch(rf"(.+) from {_NUMBER} to {_NUMBER}", part)
            if not (
                match and float(match[2]) <= by_name.get(match[1], math.nan) <= float(match[3])
            ):
                return False
        return True

    def case_at(self, point: Point, name: str = "") -> Case:
        """Build the case at this point. It is an extreme one if any of its values is."""
        values = [*point, *self.quantities_at(np.array([point], float))[0]]
        is_ordinary = all(map(Range.is_ordinary, self.axes, values))
        case = self.build(name or self.name_of(point), *point)
        return case._replace(level="ordinary" if is_ordinary else "extreme")

    @property
    def axes(self) -> list[Range]:
        """The ranges of the parameters, and then those of the quantities."""
        return [*self.ranges, *(quantity.range for quantity in self.quantities)]

    def quantities_at(self, points: Floats) -> Floats:
        """Work out the quantities, with a row for each of the points."""
        columns = [quantity.of(*points.T) for quantity in self.quantities]
        return np.array(columns, float).reshape(len(columns), len(points)).T

    def allows(self, points: Floats, *, only_strict: bool = False) -> NDArray[np.bool_]:
        """Mark the points at which no quantity lies outside its range."""
        is_allowed = np.ones(len(points), bool)
        for quantity, values in zip(self.quantities, self.quantities_at(points).T, strict=True):
            if quantity.is_strict or not only_strict:
                is_allowed &= ~((values < quantity.range.low) | (values > quantity.range.high))
        return is_allowed

    def _candidates(
        self, corners: list[Point], ratio: float, rng: np.random.Generator
    ) -> list[Point]:
        """List the corners, and then random points of the grid, leaving out any not allowed."""
        columns = []
        for each in self.ranges:
            # A narrow band of telling values may lie between two marks, so its ends are offered.
            ends = (x for x in each.telling if each.low < x < each.high)
            values = sorted({*each.ladder(ratio), *ends})
            columns.append(
                [values[i] for i in rng.integers(len(values), size=_CANDIDATES).tolist()]
            )
        points = list(dict.fromkeys([*corners, *zip(*columns, strict=True)]))
        return list(itertools.compress(points, self.allows(np.array(points, float))))

    def _table_of_marks(self, candidates: list[Point], ratio: float) -> NDArray[np.bool_]:
        """Make a table with a row for each mark, which tells the candidates that stand on it.

        A mark has a second row, for the candidates whose other values are telling, if not all are.
        """
        points = np.array(candidates, float)
        columns = np.hstack([points, self.quantities_at(points)]).T
        bands = np.array([each.telling for each in self.axes], float)
        says_little = (columns < bands[:, :1]) | (columns > bands[:, 1:])
        rows = []
        for index, each in enumerate(self.axes):
            rows.append(_on_marks(columns[index], each.ladder(ratio), is_chance=each.is_chance))
            others_say_little = np.delete(says_little, index, axis=0).any(axis=0)
            if others_say_little.any():
                rows.append(rows[-1] & ~others_say_little)
        return np.vstack(rows)

    def spread_cases(self, rng: np.random.Generator, density: int = 1) -> dict[Point, Case]:
        """Choose the inputs to try, and build their cases. A `density` of 2 doubles the marks.

        Raises `Skip`, with one input's reason, if no input can be tried.
        """
        ratio = rng.uniform(*_RATIOS) ** (1 / density)
        corners: list[Point] = []
        if len(self.ranges) <= _MOST_PARAMETERS_FOR_CORNERS:
            corners = list(itertools.product(*((each.low, each.high) for each in self.ranges)))
        candidates = self._candidates(corners, ratio, rng)
        if not candidates:
            raise Skip(NO_LAW, "At every input, a quantity lies outside its range.")
        cases = {}
        refusals = []

        def take(index: int) -> bool:
            try:
                cases[candidates[index]] = self.case_at(candidates[index])
            except Skip as reason:
                refusals.append(reason)
            return candidates[index] in cases

        on_marks = self._table_of_marks(candidates, ratio)
        _cover(on_marks, len(set(corners).intersection(candidates)), take)
        if not cases:
            raise next((each for each in refusals if each.code != NO_LAW), refusals[0])
        return cases


def _on_marks(values: Floats, marks: list[float], *, is_chance: bool) -> NDArray[np.bool_]:
    """Make a table with a row for each mark, which tells the candidates that stand on it."""
    column = np.array(marks, float)[:, None]
    size = np.minimum(column, 1 - column) if is_chance else abs(column)
    distance = np.nan_to_num(abs(values - column), nan=np.inf)
    nearest = distance.min(axis=1, keepdims=True)
    return np.asarray((distance <= nearest + _ON_THE_MARK * size) & np.isfinite(distance))


def _cover(on_marks: NDArray[np.bool_], corners: int, take: Callable[[int], bool]) -> None:
    """Take the first candidates, which are the corners, and then others until no mark is open.

    The open mark with the fewest candidates is served next, since it leaves the least choice.
    `take` says whether a candidate can be used. If not, a few others get their turn.
    """
    taken = [index for index in range(corners) if take(index)]
    is_open = np.asarray(~on_marks[:, taken].any(axis=1))
    refusals = 0
    for mark in np.argsort(on_marks.sum(axis=1), kind="stable"):
        standing = np.flatnonzero(on_marks[mark] & is_open[mark])
        open_marks = on_marks[:, standing][is_open].sum(axis=0, dtype=np.int64)
        for index in standing[np.argsort(-open_marks, kind="stable")[:_MOST_TRIES_FOR_A_MARK]]:
            if take(int(index)):
                taken.append(index)
                is_open &= ~on_marks[:, index]
                break
            refusals += 1
        if refusals > _MOST_REFUSALS_IN_VAIN and not taken:
            return
