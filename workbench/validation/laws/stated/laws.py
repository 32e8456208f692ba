"""`Density` and `Mass`, and the `Law`s that they become once the data's rounding is known."""

import math
import numbers
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law, StatedLaw
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.lattice import lattice_laws
from workbench.validation.laws.stated.distribution import Distribution, Steps
from workbench.validation.laws.stated.functions import UserFunction
from workbench.validation.laws.stated.quadrature import (
    SLIVER_FLOATS,
    CannotIntegrate,
    Integrand,
    Places,
)
from workbench.validation.laws.stated.reach import largest_magnitude, usable_bound
from workbench.validation.laws.stated.table import Table, integrate
from workbench.validation.values.arguments import numeric_array
from workbench.validation.values.grids import (
    EXACT_IN_FLOATS,
    FloatGrid,
    Grid,
    Recording,
)
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import function_name, number

#: A law that had a total of 1 is refused if draws reveal more mass than this.
_MOST_FOUND_LATE = 2e-4
#: A user's function must keep its values at these quantiles, for as long as its law is used.
_REMEMBERED_QUANTILES = np.r_[1e-9, 1e-6, 1e-3, np.linspace(0.02, 0.98, 17), 1 - 1e-3, 1 - 1e-6]


def rounding_reach(x: Floats, grid: Grid) -> Floats:
    """Return how far from the law's mass a sound sampler's value may lie.

    That is half a step of the grid. On a grid of floats it is two steps, since the sampler's own
    idea of where a hole begins is rounded as well.
    """
    return grid.gap(abs(x), 1) * (2 if isinstance(grid, FloatGrid) else 0.5)


class _RoundedDensity(ContinuousLaw):
    """An integrated density, rounded as the data is.

    At a singularity even one float64 has much mass. So the edges of a value's interval are always
    used, and reach the table as a value and an offset, whose sum need not be a float.
    """

    def __init__(self, law: Distribution, name: str, grid: Grid, scale: float) -> None:
        self._law = law
        super().__init__(law, 0.0, name, grid, scale=scale)
        self.error = float(law.table.error[0])

    def _margin(self, end: float, inward: int, scale: float) -> float:
        """Take in the sliver at an end too, whose mass is better known than its shape."""
        sliver = SLIVER_FLOATS * float(np.spacing(abs(end))) if end else 0
        return max(super()._margin(end, inward, scale), sliver if sliver < scale / 32 else 0)

    def _tails_at_edge(self, x: Floats, direction: int) -> tuple[Floats, Floats]:
        is_merged = x <= self._ends[0] if direction < 0 else x >= self._ends[1]
        offset = np.nan_to_num(direction * self.grid.gap(x, direction) / 2, posinf=0, neginf=0)
        return self._law.tails(np.where(is_merged, direction * np.inf, x), offset)

    def below(self, x: Floats) -> Floats:
        return self._tails_at_edge(x, -1)[0]

    def at_most(self, x: Floats) -> Floats:
        return self._tails_at_edge(x, 1)[0]

    def above(self, x: Floats) -> Floats:
        return self._tails_at_edge(x, 1)[1]

    def at_least(self, x: Floats) -> Floats:
        return self._tails_at_edge(x, -1)[1]

    def mass_around(self, x: Floats, down: Floats, up: Floats) -> Floats:
        lower = self._law.tails(np.where(x - down <= self._ends[0], -np.inf, x), -down)[0]
        upper = self._law.tails(np.where(x + up >= self._ends[1], np.inf, x), up)[0]
        return upper - lower

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        integrand = self._law.table.integrand
        low, high = integrand.low[0], integrand.high[0]
        inside = (x >= low) & (x <= high)
        rest = self.grid.snap(x[~inside])
        inside[~inside] = (self._edge(rest, 1) > low) & (self._edge(rest, -1) <= high)
        return np.asarray(inside & self._law.has_mass_near(x, rounding_reach(x, self.grid)))

    def may_be_fitted_bound(self, x: float) -> bool:
        return False

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        return {}


class Tabulated(StatedLaw):
    """What a single stated law and a batch of them share: a table, and the way to repair it."""

    def __init__(self, table: Table, name: str, shape: tuple[int, ...]) -> None:
        self.name = name
        self.frozen = Distribution(table, shape)
        self.is_discrete = table.integrand.whole
        #: The relative error of one draw's density. Its square is the sum of the elements' squares.
        self.error = float(np.linalg.norm(table.error))

    @abstractmethod
    def _columns(self, values: NDArray[Any]) -> Floats:
        """Return the values with a column for each law."""

    @abstractmethod
    def _with_table(self, table: Table) -> StatedLaw:
        """Return the same law with a better table."""

    def missed(self, values: NDArray[Any], most: int | None = None) -> Places:
        draws = self._columns(values)
        if most is not None and draws.size > most:
            extremes = [np.fmin.reduce(draws), np.fmax.reduce(draws)]
            draws = np.vstack([draws[:: draws.size // most], *extremes])
        return self.frozen.table.missed(draws)

    def reintegrated_at(self, missed: Places) -> StatedLaw:
        table = self.frozen.table
        if not missed.x.size:
            return self
        try:
            better = table.with_hints(missed)
        except CannotIntegrate as refusal:
            raise ValueError(f"{self.name} {refusal}") from None
        change = abs(better.log_total - table.log_total)
        if table.integrand.normalised and (change > _MOST_FOUND_LATE + 3 * table.total_error).any():
            total = math.exp(better.log_total[abs(better.log_total).argmax()])
            raise ValueError(
                f"{self.name} states no law: with the narrow peaks that these draws show, its "
                f"probabilities total {total:.6g}, and not 1"
            )
        # A peak and a hole may cancel in the total, so the CDFs are compared too.
        old, new = (each.tails(*missed, np.zeros(missed.x.size))[0] for each in (table, better))
        is_same = (change <= table.total_error).all()
        is_same &= (abs(new - old) <= table.total_error[missed.owner]).all()
        return self if is_same else self._with_table(better)


class SingleLaw(Tabulated):
    """One stated law of single numbers."""

    def __init__(self, table: Table, name: str) -> None:
        super().__init__(table, name, ())

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def _columns(self, values: NDArray[Any]) -> Floats:
        return values.astype(np.float64).reshape(-1, 1)

    def _with_table(self, table: Table) -> StatedLaw:
        return SingleLaw(table, self.name)

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.frozen.table)

    @cached_property
    def _scale(self) -> float:
        """The law's width, as the distance between a low quantile and a high one.

        Beside a bound, the quantiles are very extreme ones. Milder ones would give a width of
        nearly 0 for a law such as gamma(0.001), which has 98% of its mass below 1e-8.
        """
        low, high = self.frozen.support()
        mass = 1e-6 if math.isfinite(low) or math.isfinite(high) else 0.01
        width = self.frozen.isf(mass) - self.frozen.ppf(mass)
        quartiles = self.frozen.ppf([0.25, 0.75])
        # A heavy tail would make that width huge, although the bulk is narrow.
        return float(np.fmin(width, max(100 * np.ptp(quartiles), 1)))

    def cdf(self, x: Any) -> Floats:
        """Return the probability of a value up to x."""
        return self.frozen.cdf(x)

    def sf(self, x: Any) -> Floats:
        """Return the probability of a value above x, which keeps its digits in a far tail."""
        return self.frozen.sf(x)

    def ppf(self, mass: Any) -> Floats:
        """Return the value at which the CDF reaches `mass`."""
        return self.frozen.ppf(mass)

    def rounded(self, recording: Recording) -> list[Law]:
        """Return the laws that a sound sampler may follow, as recorded."""
        if self.is_discrete:
            steps = self._steps
            last = int(steps.high) if math.isfinite(steps.high) else steps.high
            return list(lattice_laws(steps, 0, last, self.name, recording))
        return [_RoundedDensity(self.frozen, self.name, recording.grid, self._scale)]


def _read_bound(name: str, bound: Any, *, whole: bool) -> float:
    value = bound.item() if getattr(bound, "ndim", None) == 0 else bound
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, which may be infinite, but is {bound!r}")
    x: Any = value
    if whole and abs(x) != math.inf and not (abs(x) < EXACT_IN_FLOATS and x % 1 == 0):
        raise ValueError(f"{name} must be infinite, or a whole number below 2**53, but is {x}")
    return float(x)


def _within_reach(integrand: Integrand, log_mass: Callable[[float], float]) -> Integrand:
    """Keep a sum to the whole numbers at which its function can be asked. See `reach.py`."""
    given = float(integrand.low[0]), float(integrand.high[0])
    origin = min(max(0.0, given[0]), given[1])
    low, high = (usable_bound(log_mass, origin, bound) for bound in given)
    if (is_beyond := (integrand.hints.x < low) | (integrand.hints.x > high)).any():
        raise CannotIntegrate(
            f"cannot be asked as far out as the point {number(integrand.hints.x[is_beyond][0])}. "
            "Write it with floats, such as math.lgamma(k + 1) for the log of a factorial"
        )
    reach = largest_magnitude(log_mass, low, high)
    if (low, high) != given and math.isfinite(high - low):
        reach = max(-low, high)  # This spares the slow far end a close, even search.
    return replace(integrand, low=np.array([low]), high=np.array([high]), reach=reach)


def _table_of(
    name: str, function: Callable[[Any], Any], low: Any, high: Any, points: Any, *, whole: bool
) -> Table:
    """Check the arguments of `Density` or `Mass`, and integrate."""
    low, high = _read_bound("low", low, whole=whole), _read_bound("high", high, whole=whole)
    if not (low < high or (whole and low == high and math.isfinite(low))):
        raise ValueError(f"low must be below high, but they are {low} and {high}")
    is_several = isinstance(points, Iterable) and getattr(points, "ndim", 1) > 0
    hints = numeric_array("points", list(points) if is_several else [points])
    hints = hints.astype(np.float64).ravel()
    if not (is_inside := (hints >= low) & (hints <= high) & np.isfinite(hints)).all():
        raise ValueError(
            f"points must be finite and within the bounds, unlike {number(hints[~is_inside][0])}"
        )
    log_f = UserFunction(name, function, low, high, whole=whole)
    places = Places(np.zeros(hints.size, np.intp), hints)
    integrand = Integrand(log_f, np.array([low]), np.array([high]), whole, hints=places)
    try:
        table = integrate(_within_reach(integrand, log_f.at) if whole else integrand)
    except CannotIntegrate as refusal:
        raise ValueError(f"{name} {refusal}") from None
    quantiles = Distribution(table, ()).ppf(_REMEMBERED_QUANTILES).clip(low, high)
    if whole:
        quantiles = quantiles.clip(-EXACT_IN_FLOATS, EXACT_IN_FLOATS)
    # Another machine may round the function otherwise, by about as much as the integral's error.
    log_f.remember(np.unique(quantiles), noise=1e-9 + 30 * float(table.error[0]))
    return table


class Density(SingleLaw):
    """The law from `low` to `high` whose density is exp(log_density(x)), scaled to a total of 1.

    The bounds may be infinite. `log_density` may take a NumPy array, a tensor or one float, and
    gives -inf where there is no mass. It is integrated once, and `error` is the relative error that
    the tests allow for. `points` are places where it has narrow peaks that a search could miss.

    >>> import numpy as np, workbench as wb
    >>> law = Density(lambda x: -x * x / 2, -np.inf, np.inf)
    >>> print(f"{law.sf(8):.6e}")
    6.220961e-16
    >>> wb.check(wb.Generator(0).normal(size=100_000), law).verdict
    'pass'
    """

    def __init__(
        self,
        log_density: Callable[[Any], Any],
        low: float,
        high: float,
        points: Iterable[float] | float = (),
    ) -> None:
        table = _table_of("log_density", log_density, low, high, points, whole=False)
        super().__init__(table, f"Density({function_name(log_density)})")


class Mass(SingleLaw):
    """The law of the integers from `low` to `high` with chances exp(log_mass(k)), scaled to 1.

    Both bounds are included, and may be infinite. All else is as for `Density`.

    >>> import numpy as np
    >>> zipf = Mass(lambda k: -2 * np.log(k), 1, np.inf)
    >>> print(f"{zipf.cdf(1):.9f} {6 / np.pi**2:.9f}")
    0.607927102 0.607927102
    """

    def __init__(
        self,
        log_mass: Callable[[Any], Any],
        low: float,
        high: float,
        points: Iterable[int] | int = (),
    ) -> None:
        table = _table_of("log_mass", log_mass, low, high, points, whole=True)
        name = f"Mass({function_name(log_mass)})"
        first, last = table.integrand.low[0], table.integrand.high[0]
        if (first, last) != (float(low), float(high)):
            name += f", which could be searched only from {number(first)} to {number(last)}"
        super().__init__(table, name)
