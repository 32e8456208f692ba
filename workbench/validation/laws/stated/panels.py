"""Panels: short intervals on which a density is simple enough to integrate.

Most panels get a *polynomial*. The density is evaluated at 17 Chebyshev points, and the polynomial
through those values is written as a sum of Chebyshev polynomials. If the density is smooth, their
coefficients fall quickly, and the last few show how large the error is. We divide that error by the
*least* value on the panel, so that a far tail is held to the same relative accuracy as the middle.

No polynomial follows x**-0.99 to 0, or reaches infinity. So the last *sliver* beside such a point
gets a *power law*, which is fitted to four values and integrated by its formula. That also gives
the mass which lies closer to the point than any float does: half of beta(0.001, 0.001) is there.

A sum over whole numbers is an integral too. By the Euler-Maclaurin formula, p(k) is the integral
from k to k + 1 of p - p'/2 + p''/12 - ..., so a draw is the floor of a draw from that density.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy import special

from workbench.validation.values.sample import Floats

Indices = NDArray[np.intp]
#: Many laws are integrated at once. `log_f(owner, x)` evaluates row i of x under law `owner[i]`.
LogFunction = Callable[[Indices, Floats], Floats]

TERMS = 17
_ORDERS = np.arange(TERMS)
#: The Chebyshev points, from -1 to 1.
_POINTS = -np.cos(np.pi * _ORDERS / (TERMS - 1))
_VALUES_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, TERMS - 1)).T
_BASIS = np.eye(TERMS)
#: A series times the first of these is its mean, and times the second is its derivative.
_MEAN = chebyshev.chebval(1, chebyshev.chebint(_BASIS, lbnd=-1)) / 2
_DERIVATIVE = np.vstack([chebyshev.chebder(_BASIS), np.zeros(TERMS)]).T

#: A panel with fewer floats, or whole numbers, has no room for 17 well placed points.
LEAST_STEPS = 512
#: A panel with so large a relative error is taken to be flat, at the height of its highest value.
UNRESOLVED = 0.3
#: A sliver's power law is fitted at distances that differ by this factor.
_FITTING_RATIO = 4.0
#: A power law is integrable if its mass grows with a positive power. Rounding can fake this much.
_LEAST_POWER = 1e-9


class Panels(NamedTuple):
    """Finished panels. Panel i belongs to law `owner[i]`, and runs from `start[i]` to `stop[i]`."""

    owner: Indices
    start: Floats
    stop: Floats
    log_mass: Floats
    #: The estimated relative error of the density on the panel, from 0 to 1.
    error: Floats
    #: Without a polynomial, ((x - pole) / (rim - pole))**power of the panel's mass lies on the far
    #: side of x from `rim`, which is one of the panel's ends. `power` is NaN for a polynomial.
    pole: Floats
    rim: Floats
    power: Floats
    #: For each polynomial panel in turn, the Chebyshev series of its density over its mean density.
    series: Floats

    @classmethod
    def flat(
        cls, owner: Indices, start: Floats, stop: Floats, log_height: Floats, error: Floats
    ) -> Self:
        """Make panels of constant density."""
        log_mass = log_height + np.log(stop - start)
        ones = np.ones(owner.size)
        return cls(owner, start, stop, log_mass, error, start, stop, ones, np.empty((0, TERMS)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put all the panels together, in the order of their owners and then of their places."""
        every = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((every.start, every.owner))
        has_series = np.isnan(every.power)
        row_of_series = (np.cumsum(has_series) - 1)[order][has_series[order]]
        return cls._make([*(field[order] for field in every[:-1]), every.series[row_of_series]])


def step_at(x: Floats, *, whole: bool) -> Floats:
    """Return the distance from x to the next place at which the function can be evaluated."""
    return np.asarray(np.maximum(np.spacing(abs(x)), float(whole)))


def nodes_of(start: Floats, stop: Floats, *, whole: bool) -> Floats:
    """Return a row of Chebyshev points for each panel."""
    x = start[:, None] + (stop - start)[:, None] * ((_POINTS + 1) / 2)
    x[:, -1] = stop
    return np.asarray(np.round(x) if whole else x)


def _error_of(series: Floats, heights: Floats) -> Floats:
    return np.asarray(np.fmin(2 * abs(series[:, -3:]).sum(axis=1) / heights.min(axis=1), 1))


def fit_polynomials(x: Floats, logs: Floats, *, whole: bool) -> tuple[Floats, Floats]:
    """Return each panel's Chebyshev series, in units of its highest value, and its error."""
    heights = np.exp(logs - logs.max(axis=1, keepdims=True))
    series = heights @ _VALUES_TO_SERIES
    error = _error_of(series, heights)
    width = x[:, -1] - x[:, 0]
    steps = width / step_at(abs(x[:, [0, -1]]).max(axis=1), whole=whole)
    # On a narrow panel, rounding has moved the points. There we fit to where they really are.
    moved = (steps < 1e13) & (steps >= LEAST_STEPS) & (error < 1) & (error > 1e-13)
    if moved.any():
        places = 2 * (x[moved] - x[moved, :1]) / width[moved, None] - 1
        basis = np.cos(np.arccos(places)[..., None] * _ORDERS)
        series[moved] = np.linalg.solve(basis, heights[moved, :, None])[..., 0]
        error[moved] = _error_of(series[moved], heights[moved])
    return series, np.where(whole & (steps < LEAST_STEPS), 1, error)


def polynomial_panels(
    owner: Indices, x: Floats, log_top: Floats, series: Floats, error: Floats, *, whole: bool
) -> Panels:
    """Finish panels whose `series` are in units of exp(`log_top`)."""
    start, stop = x[:, 0], x[:, -1]
    if whole:
        per_step = (2 / (stop - start))[:, None]
        slope = series @ _DERIVATIVE * per_step
        series = series - slope / 2 + slope @ _DERIVATIVE * per_step / 12
    mean = series @ _MEAN
    log_mass = log_top + np.log(mean * (stop - start))
    no_power = np.full(owner.size, np.nan)
    return Panels(
        owner, start, stop, log_mass, error, start, stop, no_power, series / mean[:, None]
    )


def highest_between(x: Floats, logs: Floats) -> Floats:
    """Estimate generously how high the log density gets on each panel, between its points too.

    A narrow peak shows only as one point that is higher than both its neighbours. If the log
    density is concave, the peak is below the lines from those neighbours through that point.
    """
    gaps, rises = np.diff(x), np.diff(logs)
    slopes = np.where((gaps > 0) & np.isfinite(rises), rises / gaps, 0)
    is_peak = (rises[:, :-1] > 1e-12 * abs(logs[:, 1:-1])) & (rises[:, 1:] <= 0)
    hump = np.maximum(slopes[:, :-1] * gaps[:, 1:], -slopes[:, 1:] * gaps[:, :-1])
    peaks = np.where(is_peak, logs[:, 1:-1] + 2 * hump, -np.inf)
    return np.asarray(np.fmax(logs.max(axis=1), peaks.max(axis=1)))


def fit_slivers(
    log_f: LogFunction, owner: Indices, end: Floats, rim: Floats, *, whole: bool
) -> tuple[Panels, NDArray[np.bool_]]:
    """Fit a power law from each `rim` to its `end`, and mark those with no finite integral.

    The four values give three estimates of the power. Their differences show how fast the power
    drifts, and so how wrong the formula may be over the range that holds the sliver's mass. Beside
    a point other than 0, floats run out early, and a steady drift is integrated too: that is exact
    for a normal which was squashed by tanh.
    """
    is_tail = np.isinf(end)
    pole = np.where(is_tail, 0, end)
    x = pole[:, None] + (rim - pole)[:, None] / _FITTING_RATIO ** np.arange(4)
    x = np.round(x) if whole else x
    log_distance = np.log(abs(x - pole[:, None]))
    # This is the mass for each unit of log distance, which a power law makes a straight line.
    logs = log_f(owner, x) + log_distance
    powers = np.diff(logs) / np.diff(log_distance) * np.where(is_tail, -1, 1)[:, None]
    is_fitted = np.isfinite(powers[:, 0]) & (powers[:, 0] > _LEAST_POWER)
    power = np.where(is_fitted, powers[:, 0], 1)
    drift = abs(powers[:, 1] - power) / power
    error = np.where(is_fitted, np.fmin(2 * drift * (1 + 1 / power), 1), 1)
    log_mass = logs[:, 0] - np.log(power)

    # The power grows by `bend` with each unit of log distance, which makes a normal's tail.
    step = np.log(_FITTING_RATIO)
    bend, next_bend = np.diff(powers).T / step
    at_rim = power - bend * step / 2
    log_bent = np.log(np.sqrt(np.pi / (2 * bend)) * special.erfcx(at_rim / np.sqrt(2 * bend)))
    bent_error = 2 * abs(next_bend - bend) / step * (step + 1 / power) ** 3
    is_bent = is_fitted & (pole != 0) & np.isfinite(log_bent) & (bent_error < error / 4)
    panels = Panels(
        owner=owner,
        start=np.minimum(end, rim),
        stop=np.maximum(end, rim),
        log_mass=np.where(is_bent, logs[:, 0] + log_bent, log_mass),
        error=np.where(is_bent, bent_error, error),
        pole=pole,
        rim=rim,
        power=np.where(is_tail, -power, power),
        series=np.empty((0, TERMS)),
    )
    # Under a huge offset, rounding alone can make the mass seem to grow.
    is_precise = is_tail | (np.spacing(abs(logs[:, 0])) < 0.01)
    return panels, is_precise & (powers[:, 0] <= _LEAST_POWER)
