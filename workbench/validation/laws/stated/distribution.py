"""An integrated table in the two forms that the rest of the validator knows.

`Distribution` has the methods of a frozen SciPy law. `Steps` is a `Staircase`, from which
`lattice.py` makes the law of whole numbers as a dtype records them.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.discrete import Staircase, level_spans
from workbench.validation.laws.stated.panels import Indices
from workbench.validation.laws.stated.table import Table, integrate
from workbench.validation.values.sample import Floats


class Distribution:
    """The laws of a table, laid out in `shape`. Arguments broadcast against that shape."""

    def __init__(self, table: Table, shape: tuple[int, ...]) -> None:
        self.table = table
        self._owners = np.arange(math.prod(shape)).reshape(shape)
        self._whole = table.integrand.whole

    def _flat(self, x: Any) -> tuple[Indices, Floats, tuple[int, ...]]:
        owner, points = np.broadcast_arrays(self._owners, np.asarray(x, np.float64))
        return owner.ravel(), points.ravel(), points.shape

    def support(self) -> tuple[Any, Any]:
        low, high = (end.reshape(self._owners.shape)[()] for end in self.table.support)
        return low, high

    def tails(self, x: Any, offset: Any = 0.0) -> tuple[Floats, Floats]:
        """Return the CDF and its complement at x + `offset`, a sum which need not be a float."""
        owner, points, shape = self._flat(np.floor(x) + 1 if self._whole else x)
        below, above = self.table.tails(owner, points, np.broadcast_to(offset, shape).ravel())
        return below.reshape(shape), above.reshape(shape)

    def cdf(self, x: Any) -> Floats:
        return self.tails(x)[0]

    def sf(self, x: Any) -> Floats:
        return self.tails(x)[1]

    def ppf(self, mass: Any) -> Floats:
        owner, masses, shape = self._flat(mass)
        return self.table.quantile(owner, masses, upper=False).reshape(shape)

    def isf(self, mass: Any) -> Floats:
        owner, masses, shape = self._flat(mass)
        return self.table.quantile(owner, masses, upper=True).reshape(shape)

    def logpdf(self, x: Any) -> Floats:
        owner, points, shape = self._flat(x)
        return self.table.log_density(owner, points).reshape(shape)

    logpmf = logpdf

    def pmf(self, k: Any) -> Floats:
        return np.asarray(np.exp(self.logpdf(k)))

    def has_mass_near(self, x: Floats, reach: Floats) -> NDArray[np.bool_]:
        """Mark the points that have a positive density, or any mass within `reach`.

        A density's own bounds are marked too. A sound sampler gives one when its uniform is 0,
        even if the density there is 0, as a Rayleigh's is.
        """
        owner, points, shape = self._flat(x)
        table = self.table
        panel = table.panel_of(owner, points)
        # A panel with a small error has no hole that we know of, so the function is not asked.
        near = (table.panels.error[panel] < 1) & (table.masses[panel] > 0)
        near &= (points >= table.panels.start[panel]) & (points <= table.panels.stop[panel])
        if not table.integrand.whole:
            near |= (points == table.integrand.low[owner]) | (points == table.integrand.high[owner])
        rest = np.flatnonzero(~near)
        if rest.size:
            owner, points = owner[rest], points[rest]
            distance = np.broadcast_to(reach, shape).ravel()[rest]
            before, after = (table.tails(owner, points, side * distance) for side in (-1, 1))
            has_mass = (after[0] > before[0]) | (after[1] < before[1])
            near[rest] = has_mass | (table.log_density(owner, points) > -np.inf)
        return np.asarray(near.reshape(shape))


class Steps(Staircase):
    """The staircase of one law of whole numbers, whose sums all come from its table."""

    def __init__(self, table: Table) -> None:
        self._law = Distribution(table, ())
        self.log_pmf = self._law.logpmf
        self.low, self.high = map(float, self._law.support())
        self.error = float(table.error[0])
        self.total = 1.0
        self._cut_short: dict[float, Steps] = {}

    @cached_property
    def _spans(self) -> tuple[Floats, Floats, Floats]:
        """Spans of nearly equal masses, which only some tests need: knots, rises and masses."""
        table = self._law.table
        has_mass = (table.masses > 1e-30) & (abs(table.panels.start) < 2.0**64)
        edges = np.union1d(table.panels.start[has_mass], table.panels.stop[has_mass])
        knots, rises = level_spans(self.log_pmf, edges[np.isfinite(edges)])
        below, above = self._law.tails(knots - 1)
        return knots, rises, np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))

    knots = property(lambda self: self._spans[0])
    widths = property(lambda self: np.diff(self._spans[0]))
    rises = property(lambda self: self._spans[1])
    masses = property(lambda self: self._spans[2])

    def up_to(self, high: float) -> "Steps":
        if high not in self._cut_short:
            integrand = replace(self._law.table.integrand, high=np.array([high]), normalised=False)
            self._cut_short[high] = Steps(integrate(integrand))
        return self._cut_short[high]

    def has_mass(self, k: Floats) -> NDArray[np.bool_]:
        return np.asarray(self.log_pmf(k) > -np.inf)

    def cdf(self, k: Floats) -> Floats:
        return self._law.cdf(k)

    def sf(self, k: Floats) -> Floats:
        return self._law.sf(k)

    def ppf(self, mass: Floats) -> Floats:
        return self._law.ppf(mass)

    def isf(self, mass: Floats) -> Floats:
        return self._law.isf(mass)
