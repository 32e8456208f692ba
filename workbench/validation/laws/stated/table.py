"""The CDFs and quantiles of a batch of integrated laws, and how far they may be trusted.

A tail is the sum of some whole panels and a share of one more. Each tail is summed from its own
end, and each share is computed from the nearer end of its panel, so small tails keep their digits.

A law's `error` is the root of the mean square of its density's relative error, where the mean is
taken over the law itself. That is the measure which decides how many draws it would take to tell
our table from the true law; see `judging/widening.py`.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.polynomial import chebyshev, legendre

from workbench.validation.laws.stated.panels import TERMS, Indices, LogFunction, Panels
from workbench.validation.laws.stated.quadrature import (
    CannotIntegrate,
    Integrand,
    Places,
    Quadrature,
    TooIrregular,
)
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: A law that cannot be integrated with a smaller error than this is refused.
MOST_ERROR = 1e-2
#: The magnitudes between which the function is evaluated, in the order in which they are tried.
#: Within the first pair a square neither overflows nor underflows. The second is for laws of
#: extreme scale, and the third for a heavy tail whose formula loses its digits far out.
_RANGES = ((2.0**-500, 2.0**500), (2.0**-1015, 2.0**1020), (2.0**-500, 2.0**26))
#: A density that drops to 0 beyond this has probably overflowed.
_OVERFLOW = 2.0**60
_LARGEST = np.finfo(np.float64).max
#: Points are looked up in blocks that fit the processor's cache.
_BLOCK = 2**14
#: About so many of the points at which a law's table is wrong are reported at a time.
_MOST_HINTS = 256


def _mean_density_matrices() -> Floats:
    """Return the matrices that turn a panel's series into its mean density, from either end.

    The mean is over the share s of the panel that is nearest to that end. It is a polynomial, which
    we write in powers of 4 s - 1, since s goes only up to a half.
    """
    nodes, weights = legendre.leggauss(TERMS)

    z = chebyshev.chebpts1(TERMS)
    places = np.outer((z + 1) / 4, nodes + 1) - 1
    means = weights @ chebyshev.chebvander(places, TERMS - 1) / 2
    series = np.triu(np.linalg.solve(chebyshev.chebvander(z, TERMS - 1), means))
    from_start = np.zeros((TERMS, TERMS))
    for order in range(TERMS):
        from_start[order, : order + 1] = chebyshev.cheb2poly(series[: order + 1, order])
    return np.array([from_start, from_start * (-1.0) ** np.arange(TERMS)[:, None]])


_MEAN_DENSITY = _mean_density_matrices()


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


class Table:
    """The laws of an `Integrand`. Methods take flat arrays, and `owner` says whose each x is."""

    @np.errstate(all="ignore")
    def __init__(self, integrand: Integrand, panels: Panels) -> None:
        self.integrand = integrand
        self.panels = panels
        owner = panels.owner
        #: The index of each law's first panel, and of its last.
        self._first = np.flatnonzero(np.diff(owner, prepend=-1))
        self._last = np.append(self._first[1:], owner.size) - 1
        top = np.maximum.reduceat(panels.log_mass, self._first)
        masses = np.exp(panels.log_mass - top[owner])
        log_sum = np.log(np.add.reduceat(masses, self._first))
        #: The log of each law's integral, before it is scaled to 1.
        self.log_total = np.where(np.isfinite(top), top + log_sum, top)
        self.masses = np.nan_to_num(masses / np.exp(log_sum)[owner])
        #: How far each integral may be off, as a share of itself.
        self.total_error = np.add.reduceat(self.masses * panels.error, self._first)
        self.error = np.sqrt(np.add.reduceat(self.masses * panels.error**2, self._first))
        self._series_row = np.cumsum(np.isnan(panels.power)) - 1

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """The bounds, moved in to any break beyond which the density is 0."""
        integrand, panels = self.integrand, self.panels
        with_mass = np.flatnonzero(panels.log_mass > -np.inf)
        first = with_mass[np.searchsorted(with_mass, self._first)]
        last = with_mass[np.searchsorted(with_mass, self._last, "right") - 1]
        # A flat panel has the power 1 too, but then it is unresolved.
        is_sliver = (panels.power > 0) & (panels.error < 1) & (not integrand.whole)
        low = np.where(is_sliver[first], panels.start[first], integrand.low)
        return low, np.where(is_sliver[last], panels.stop[last], integrand.high)

    @cached_property
    def _beyond(self) -> tuple[Floats, Floats]:
        """The mass before each panel, and the mass after it."""
        before, after = np.zeros((2, self.masses.size))
        for first, last in zip(self._first.tolist(), self._last.tolist(), strict=True):
            before[first + 1 : last + 1] = self.masses[first:last].cumsum()
            after[first:last] = self.masses[last:first:-1].cumsum()[::-1]
        return before, after

    @cached_property
    def _mean_densities(self) -> Floats:
        """A row for each power. Columns 2 i and 2 i + 1 serve the two ends of polynomial i."""
        by_end = self.panels.series @ _MEAN_DENSITY
        return np.ascontiguousarray(by_end.transpose(2, 1, 0).reshape(TERMS, -1))

    @cached_property
    def _start_keys(self) -> np.ndarray:
        return Places(self.panels.owner, self.panels.start).keys()

    def panel_of(self, owner: Indices, x: Floats) -> Indices:
        """Return the panel that holds each x, or the nearest one."""
        if self._first.size == 1:
            return np.maximum(np.searchsorted(self.panels.start, x, "right") - 1, 0)
        after = np.searchsorted(self._start_keys, Places(owner, x).keys(), "right")
        return np.clip(after - 1, self._first[owner], self._last[owner])

    def _share_near(self, column: Indices, s: Floats) -> Floats:
        """Return the share of a polynomial's mass within the share s of its width from an end."""
        z = 4 * s - 1
        mean = np.zeros(s.shape)
        for coefficients in self._mean_densities[::-1]:
            mean *= z
            mean += coefficients.take(column)
        return np.asarray(np.clip(s * mean, 0, 1))

    def _tails_in_block(self, owner: Indices, x: Floats, offset: Floats) -> tuple[Floats, Floats]:
        panels = self.panels
        i = self.panel_of(owner, x + offset)
        i -= ((x - panels.start[i]) + offset < 0) & (i > self._first[owner])
        start, stop = panels.start[i], panels.stop[i]
        from_start, from_stop = (x - start) + offset, (stop - x) - offset
        is_from_stop = from_stop < from_start
        share = np.maximum(np.minimum(from_start, from_stop) / (stop - start), 0)
        if panels.series.size:
            share = self._share_near(2 * self._series_row[i] + is_from_stop, share)
        by_power = np.flatnonzero(~np.isnan(panels.power[i]))
        if by_power.size:
            j = i[by_power]
            pole = panels.pole[j]
            ratio = ((x[by_power] - pole) + offset[by_power]) / (panels.rim[j] - pole)
            share[by_power] = np.minimum(np.maximum(ratio, 0) ** panels.power[j], 1)
            is_from_stop[by_power] = panels.rim[j] == panels.start[j]
        before, after = self._beyond
        mass = self.masses[i]
        below = before[i] + mass * np.where(is_from_stop, 1 - share, share)
        above = after[i] + mass * np.where(is_from_stop, share, 1 - share)
        # The larger tail is taken from the smaller, so that it ends at exactly 1.
        is_low = below < above
        return np.where(is_low, below, 1 - above), np.where(is_low, 1 - below, above)

    @np.errstate(all="ignore")
    def tails(self, owner: Indices, x: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """Return the mass below and above x + `offset`, a sum which need not be a float."""
        below, above = np.empty((2, x.size))
        for block in _blocks(x.size):
            below[block], above[block] = self._tails_in_block(owner[block], x[block], offset[block])
        return below, above

    def _width_holding(self, column: Indices, share: Floats) -> Floats:
        """Invert `_share_near`, by Newton's method from the nearest point of a grid."""
        orders = np.arange(TERMS)
        coefficients = self._mean_densities.T[column]
        grid = np.linspace(0, 0.5, TERMS)
        on_grid = grid * (coefficients @ (4 * grid - 1) ** orders[:, None])
        s = grid[abs(on_grid - share[:, None]).argmin(axis=1)]
        for _ in range(5):
            powers = np.vander(4 * s - 1, TERMS, increasing=True)
            mean = (coefficients * powers).sum(axis=1)
            slope = 4 * (coefficients[:, 1:] * powers[:, :-1]) @ orders[1:]
            s = np.clip(s - (s * mean - share) / (mean + s * slope), 0, 0.5)
        return np.asarray(s)

    @np.errstate(all="ignore")
    def quantile(self, owner: Indices, mass: Floats, *, upper: bool) -> Floats:
        """Return the points that have `mass` below them, or above them if `upper`."""
        panels = self.panels
        before, after = self._beyond
        mass = np.clip(mass, 1e-300, 1 - 2.0**-53)
        if upper:
            i = np.searchsorted(
                Places(panels.owner, -after).keys(), Places(owner, -mass).keys(), "right"
            )
        else:
            i = np.searchsorted(Places(panels.owner, before).keys(), Places(owner, mass).keys()) - 1
        i = np.clip(i, self._first[owner], self._last[owner])
        share = np.clip(
            np.nan_to_num((mass - (after if upper else before)[i]) / self.masses[i]), 0, 1
        )
        below, above = (1 - share, share) if upper else (share, 1 - share)
        pole, rim, power = panels.pole[i], panels.rim[i], panels.power[i]
        x = pole + (rim - pole) * np.where(rim == panels.start[i], above, below) ** (1 / power)
        curved = np.flatnonzero(np.isnan(power))
        if curved.size:
            start, stop = panels.start[i[curved]], panels.stop[i[curved]]
            column = 2 * self._series_row[i[curved]]
            is_from_stop = below[curved] > self._mean_densities[:, column].sum(axis=0) / 2
            near = np.where(is_from_stop, above[curved], below[curved])
            width = self._width_holding(column + is_from_stop, near) * (stop - start)
            x[curved] = np.where(is_from_stop, stop - width, start + width)
        if self.integrand.whole:
            x = np.floor(np.minimum(x, np.nextafter(panels.stop[i], -np.inf)))
        return np.asarray(np.clip(x, -_LARGEST, _LARGEST))

    @np.errstate(all="ignore")
    def log_density(self, owner: Indices, x: Floats) -> Floats:
        """Ask the function itself, and scale its answer. Beyond the bounds the answer is -inf."""
        integrand = self.integrand
        logs = np.full(x.size, -np.inf)
        inside = (x >= integrand.low[owner]) & (x <= integrand.high[owner]) & np.isfinite(x)
        if integrand.whole:
            inside &= x == np.floor(x)
        logs[inside] = integrand.log_f(owner[inside], x[inside, None])[:, 0]
        return np.asarray(np.where(np.isnan(logs), -np.inf, logs) - self.log_total[owner])

    def _surprise(self, owner: Indices, x: Floats) -> Floats:
        """Return how far the function's log is from the table's, or 0 where that is explained."""
        panels, whole = self.panels, self.integrand.whole
        i = self.panel_of(owner, x)
        start, stop, pole, power = panels.start[i], panels.stop[i], panels.pole[i], panels.power[i]
        width = np.where(power < 0, abs(x), stop - start)
        shape = abs(power) * ((x - pole) / (panels.rim[i] - pole)) ** np.minimum(power, 0)
        if panels.series.size:
            # The mass of a whole number is that of its step, which Gauss's two points integrate.
            offsets = 0.5 + np.array([-1, 1]) / math.sqrt(12) if whole else np.zeros(1)
            places = 2 * ((x - start) + offsets[:, None]) / width - 1
            series = panels.series.T[:, self._series_row[i]]
            curve = chebyshev.chebval(places, series, tensor=False).mean(axis=0)
            shape = np.where(np.isnan(power), curve, shape)
        ours = np.log(self.masses[i] * shape / width)
        theirs = self.log_density(owner, x)
        error = panels.error[i]
        is_rough = (error > 0.01) | ~np.isnan(power)
        is_off = np.where(is_rough, theirs > ours + 1, abs(theirs - ours) > 1e-7 + 30 * error)
        is_off &= np.maximum(ours, theirs) + np.log(width) > math.log(1e-25)
        is_in_sliver = (power > 0) & (width < 4096 * np.maximum(np.spacing(abs(x)), _RANGES[0][0]))
        is_off &= (theirs < np.inf) & (x >= start) & (x < stop) & (whole | ~is_in_sliver)
        return np.where(is_off, np.fmin(abs(theirs - ours), 1e300), 0)

    @np.errstate(all="ignore")
    def missed(self, draws: Floats) -> Places:
        """Find where the table is wrong, by asking the function at the draws and between them.

        `draws` has a column for each law. A peak that the panels missed has draws on it, and a hole
        that they missed lies between two draws.
        """
        ordered = np.sort(draws, axis=0)
        between = ordered[:-1] / 2 + ordered[1:] / 2
        points = np.concatenate([ordered, np.floor(between) if self.integrand.whole else between])
        is_new = np.isfinite(points)
        is_new[1:] &= points[1:] != points[:-1]
        owner, x = np.nonzero(is_new)[1], points[is_new]
        surprise = np.zeros(x.size)
        for block in _blocks(x.size):
            surprise[block] = self._surprise(owner[block], x[block])
        found = np.flatnonzero(surprise)
        found = found[:: found.size // (_MOST_HINTS * draws.shape[1]) + 1]
        return Places(owner[found], x[found])

    def with_hints(self, hints: Places) -> "Table":
        """Integrate again, looking at these points too."""
        return integrate(replace(self.integrand, hints=self.integrand.hints.plus(hints)))

    def of_one(self, index: int) -> "Table":
        """Return the table of one law of the batch."""
        integrand = self.integrand
        own = slice(self._first[index], self._last[index] + 1)
        fields = [field[own] for field in self.panels[:-1]]
        series = self.panels.series[self._series_row[own][np.isnan(self.panels.power[own])]]
        panels = Panels._make([np.zeros_like(fields[0]), *fields[1:], series])
        log_f = partial(_of_one_law, integrand.log_f, index)
        low, high = integrand.low[[index]], integrand.high[[index]]
        return Table(replace(integrand, log_f=log_f, low=low, high=high, hints=Places()), panels)


def _of_one_law(log_f: LogFunction, index: int, owner: Indices, x: Floats) -> Floats:
    return log_f(owner + index, x)


def _refuse_undefined(table: Table, places: Floats) -> None:
    """Refuse a NaN or +inf near the mass. Far from it, those come from harmless overflows."""
    owner = np.zeros(2, np.intp)
    first, low = table.quantile(owner, np.array([1e-20, 0.25]), upper=False)
    last, high = table.quantile(owner, np.array([1e-20, 0.25]), upper=True)
    spread = max(high - low, table.integrand.whole)
    is_near = (places >= first - spread) & (places <= last + spread)
    if not table.integrand.whole:
        from_bound = np.minimum(places - table.integrand.low, table.integrand.high - places)
        is_near &= (from_bound > spread / 100) | ((places > first) & (places < last))
        is_near &= abs(places) > 1e-30 * spread
    if is_near.any():
        place = places[is_near][abs(places[is_near] - (low + high) / 2).argmin()]
        raise CannotIntegrate(
            f"is NaN or +inf, or raises an error, at {number(place)}. Where there is no mass, "
            "return -inf or narrow the bounds"
        )


def _with_the_rest_in_a_sliver(table: Table) -> Table:
    """Give a doubtful sliver whatever mass the other panels leave of 1, if that is plausible.

    A relaxed Bernoulli has much mass within 1e-13 of 1, where it is no exact power law.
    """
    panels = table.panels
    doubt = table.masses * panels.error
    is_at_an_end = np.isin(panels.pole, [table.integrand.low, table.integrand.high])
    leads = (doubt > 1e-5) & (doubt > table.total_error[panels.owner] / 2) & is_at_an_end
    chosen = np.flatnonzero(leads & (panels.power > 0) & (not table.integrand.whole))
    owner = panels.owner[chosen]
    lacking = -np.expm1(table.log_total[owner])
    mass = np.exp(panels.log_mass[chosen]) + lacking
    fits = (abs(lacking) <= table.total_error[owner]) & (mass > 0)
    if not fits.any():
        return table
    others = table.total_error[owner] - doubt[chosen] + 1e-7
    panels.log_mass[chosen[fits]] = np.log(mass[fits])
    panels.error[chosen[fits]] = np.minimum(others / mass, 0.99)[fits]
    return Table(table.integrand, panels)


@np.errstate(all="ignore")
def _attempt(integrand: Integrand, least: float, most: float) -> Table:
    quadrature = Quadrature(integrand, least, most)
    table = Table(integrand, quadrature.run())
    if integrand.normalised:
        return _with_the_rest_in_a_sliver(table)
    undefined = np.concatenate(quadrature.undefined)
    if table.log_total[0] == -np.inf:
        what = "NaN, +inf or -inf" if undefined.size else "-inf"
        raise CannotIntegrate(
            f"is {what} wherever it was tried. If its mass lies in a narrow range, give bounds "
            "near that range, or a place in it as points=[...]"
        )
    if undefined.size:
        _refuse_undefined(table, undefined)
    breaks = quadrature.found_breaks.x
    is_unbounded = np.isinf(np.where(breaks > 0, integrand.high, integrand.low))
    if (cliffs := breaks[(abs(breaks) > _OVERFLOW) & is_unbounded]).size:
        raise CannotIntegrate(
            f"jumps at {cliffs[0]:.3g}, as if it overflowed there, and its tail still has mass. "
            "If the law ends there, give that bound"
        )
    return table


def _extrapolation_error(table: Table) -> float:
    """Return the largest error that comes from a power law towards 0 or infinity."""
    if not np.isfinite(table.log_total).all():
        return math.inf
    is_extreme = (table.panels.pole == 0) & ~np.isnan(table.panels.power)
    return float((np.sqrt(table.masses) * table.panels.error)[is_extreme].max(initial=0))


def integrate(integrand: Integrand) -> Table:
    """Integrate each law, or raise `CannotIntegrate`.

    The caller must check the totals and errors of normalised laws, since it knows their names.
    """
    tables: list[Table] = []
    refusals: list[CannotIntegrate] = []
    extent = max(-integrand.low.min(), integrand.high.max())
    irregular_within = math.inf
    for least, most in _RANGES if integrand.reach is None else [(0, integrand.reach)]:
        if min(most, extent) >= irregular_within:  # That would be slow, and fail again.
            continue
        try:
            tables.append(_attempt(integrand, least, most))
        except CannotIntegrate as refusal:
            refusals.append(refusal)
            if isinstance(refusal, TooIrregular):
                irregular_within = min(most, extent)
            continue
        if _extrapolation_error(tables[-1]) < 1e-6 and tables[-1].error.max() <= MOST_ERROR:
            break
    if not tables:
        raise refusals[0]
    best = min(tables, key=lambda each: (np.isinf(each.log_total).sum(), each.error.max()))
    if best.error.max() > MOST_ERROR and not integrand.normalised:
        if refusals:
            raise refusals[0]
        place = best.panels.rim[(best.masses * best.panels.error**2).argmax()]
        raise CannotIntegrate(
            f"cannot be integrated to within {MOST_ERROR:.0%}: near {place:.6g} it is too "
            "imprecise, or changes too fast for float64, or its integral is not finite"
        )
    return best
