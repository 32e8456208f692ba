"""SciPy's dirichlet: rows of *shares*, which are 0 or more and sum to 1.

The share of any set of classes follows a beta law, so a few single shares and unions of classes can
be judged directly. To reach every class, we undo the way in which such rows are made. Shares are
independent gammas divided by their sum, and that sum is a gamma which is independent of the shares.
So a row times a fresh gamma of the sum's law is a row of independent gammas again. Each gamma stays
in its share's column, and becomes a normal score (see `pooling.py`).

The difficulty is rounding. Sound samplers often normalise in float32, whatever they return, and a
small alpha puts much of a share's law below float32's error. So a share near 0 is taken to say only
that it is small. Sums of shares are judged in *bands*, which are ranges of about equal probability.
A projection that rounding would blur is left out.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    MOST_JUDGED_ALONE,
    Projection,
    RowLaw,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.counts import class_unions
from workbench.validation.laws.structured.ties import ApparentGrid
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.dirichlet([1, 1]))
_BANDS = 32
#: A share within so many rounding errors of 0 says only that it is small.
_ERRORS_FROM_ZERO = 30
#: Rounding may add at most this share to a variance, divided by the square root of the draws.
_MOST_BLUR = 0.5
_FLOAT32_EPSILON = FORMATS["float32"].epsilon


class _DirichletRows(NamedTuple):
    """A chunk as it is prepared: three arrays with a row for each draw."""

    #: The shares, on the data's grid.
    snapped: Floats
    #: The shares, each moved to a random point among the numbers that round to it.
    dithered: Floats
    #: The gammas' normal scores. The array is empty where rounding is too coarse for them.
    scores: Floats


def _possible(slack: float, rows: Floats) -> NDArray[np.bool_]:
    return np.asarray((rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) <= slack))


def _gamma_scores(
    alpha: Floats, least_share: float, shares: Floats, noise: np.random.Generator
) -> Floats:
    """Multiply each row by a fresh gamma, and return the normal scores of the resulting gammas.

    The gammas that may come from shares below `least_share` are merged into one step of the CDF.
    """
    total = alpha.sum()
    gammas = np.maximum(shares, 0) * noise.gamma(total, size=(len(shares), 1))
    # The fresh gamma has mean and variance `total`, and seldom exceeds this factor.
    least = least_share * (total + 3 * math.sqrt(total) + 3)
    lower = special.gammainc(alpha, gammas)
    lower = np.where(
        gammas < least, noise.random(shares.shape) * special.gammainc(alpha, least), lower
    )
    upper = 1 - lower
    # Subtracting from 1 loses the far upper tail, so that tail is computed directly.
    far = (upper < 1e-6) & (gammas >= least)
    upper[far] = special.gammaincc(np.broadcast_to(alpha, far.shape)[far], gammas[far])
    return pooling.normal_scores(lower, upper)


def _prepare(
    grid: Grid, alpha: Floats, least_share: float | None, rows: Floats, noise: np.random.Generator
) -> _DirichletRows:
    shares = dithered(rows, grid, noise)
    if least_share is None:
        return _DirichletRows(grid.snap(rows), shares, np.empty(0))
    return _DirichletRows(grid.snap(rows), shares, _gamma_scores(alpha, least_share, shares, noise))


def _band(part: Any, whole: Any, edges: Floats, rows: _DirichletRows) -> NDArray[np.intp]:
    """Return the band of each row's ratio of the classes `part` to the classes `whole`."""
    shares: Floats = rows.dithered[:, part].sum(axis=1) / rows.dithered[:, whole].sum(axis=1)
    return np.searchsorted(edges, shares)


def _counts_above(levels: Floats, rows: _DirichletRows) -> NDArray[Any]:
    return np.asarray((rows.snapped > levels).sum(axis=0))


def _later_sums(rows: Floats) -> Floats:
    """For each place but the last, sum the values after it."""
    return np.cumsum(rows[..., :0:-1], axis=-1)[..., ::-1]


def _name_count_above(levels: Floats, index: int) -> str:
    return f"The number of rows in which share {index} is above {levels[index]:.3g}"


class Shares(RowLaw):
    """The Dirichlet law with these alphas."""

    noun = "shares"

    def __init__(self, alpha: Floats) -> None:
        self.shape = alpha.shape
        self._alpha = alpha
        self.marginals = stats.beta(alpha, alpha.sum() - alpha)

    def _beta(self, part: Any, whole: Any) -> Any:
        """Return the law of the ratio of the classes `part` to the classes `whole`."""
        return stats.beta(self._alpha[part].sum(), self._alpha[np.setdiff1d(whole, part)].sum())

    def _sums(self, error: float, n: int) -> Iterator[Projection]:
        """Yield some sums and ratios of shares, in bands. A sum's rounding error is `error`."""
        every = np.arange(self._alpha.size)
        ratios = {
            f"the share of {name}": (part, every) for name, part in class_unions(every).items()
        }
        # A ratio of two classes is safe only if their sum is seldom near its rounding error.
        if every.size > 2 and self._beta([0, 1], every).cdf(1000 * error) * math.sqrt(n) < 0.1:
            ratios["class 0's part of classes 0 and 1"] = (every[:1], every[:2])
        for name, (part, whole) in ratios.items():
            law = self._beta(part, whole)
            ratio_error = error * self._alpha.sum() / self._alpha[whole].sum()
            # The edges keep clear of 0 and 1, where the error would decide the band.
            margin = _ERRORS_FROM_ZERO * ratio_error
            edges = np.unique(np.clip(law.ppf(np.arange(1, _BANDS) / _BANDS), margin, 1 - margin))
            if margin < 0.5 and (ratio_error / law.std()) ** 2 * math.sqrt(n) < _MOST_BLUR:
                probs = np.diff(law.cdf(edges), prepend=0, append=1)
                band = partial(_band, part, whole, edges)
                yield Projection(f"{name}, in bands", band, probs, ordered=False)

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of each chosen row's chance, as a product of independent parts.

        Each share's part of what the earlier shares left is an independent beta. A rounded row pins
        each such part to a range, from `low` to `high`.
        """
        apparent_grid = ApparentGrid(rows, recording)
        shares = rows[chosen]
        # The smallest shares are lost in any sampler that works in float32.
        gaps = np.maximum(
            apparent_grid.gaps(shares), np.where(shares < _FLOAT32_EPSILON, _FLOAT32_EPSILON, 0)
        )
        least, most = np.maximum(shares - gaps, 0), shares + gaps
        low = least[:, :-1] / (least[:, :-1] + _later_sums(most))
        high = most[:, :-1] / (most[:, :-1] + _later_sums(least))
        law = stats.beta(self._alpha[:-1], _later_sums(self._alpha))
        # A part within a float's gap of 1 may hold much of the law, so the range is widened.
        return apparent_grid.log_chances(law.cdf(high + 1e-15) - law.cdf(low - 1e-15))

    def _least_share(self, grid: Grid, gaps: Floats, n: int) -> float | None:
        """Return the least share that the gammas can trust, or None if rounding would blur them."""
        errors = gaps + _FLOAT32_EPSILON * self.marginals.mean()
        if np.linalg.norm((errors / self.marginals.std()) ** 2) * math.sqrt(n) >= _MOST_BLUR:
            return None
        return _ERRORS_FROM_ZERO * max(float(grid.gap(np.zeros(1), 1)[0]), _FLOAT32_EPSILON)

    def _shares_alone(self, *, test_order: bool) -> Iterator[Projection]:
        """Yield a few single shares. With `test_order`, the first gets the tests of order too."""
        every = np.arange(self._alpha.size)
        for i in spread_out(every.size, MOST_JUDGED_ALONE):
            law = self._beta([i], every)
            ordered = i == 0 and test_order
            yield Projection(f"share {i}", partial(column, i), law, raw=True, ordered=ordered)

    def _totals_above_medians(self, grid: Grid, epsilon: float) -> Totals:
        """Count the rows in which each share is above a grid value near its median.

        That chance is known even on a grid too coarse for the gammas.
        """
        least_level = min(_ERRORS_FROM_ZERO * epsilon, 0.01)
        levels = grid.snap(np.clip(self.marginals.median(), least_level, 0.5))
        chances = self.marginals.sf(levels + grid.gap(levels, 1) / 2)
        counts = partial(_counts_above, levels)
        return Totals("shares", counts, "binomial", chances, partial(_name_count_above, levels))

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        alpha = self._alpha
        grid = recording.grid
        # Sound samplers often normalise in float32, whatever they return.
        epsilon = max(FORMATS[str(recording.dtype_grid)].epsilon, _FLOAT32_EPSILON)
        gaps = grid.gap(grid.snap(alpha / alpha.sum()), 1)
        slack = float(gaps.sum()) + 4 * epsilon * math.log2(2 * alpha.size)
        least_share = self._least_share(grid, gaps, n)
        projections = list(self._shares_alone(test_order=least_share is None))
        totals = [self._totals_above_medians(grid, epsilon)]
        unexamined = f"Rounded to {grid}, the shares are too coarse to judge every pair of them."
        if least_share is not None:
            name = "the shares' normal scores, once each row is scaled by a gamma"
            scores = attrgetter("scores")
            projections.append(Projection(name, scores, stats.norm(), per_row=alpha.size))
            totals += pooling.moment_totals(scores, np.arange(alpha.size), "share {}".format)
            unexamined = ""
        projections += self._sums(float(np.linalg.norm(gaps)) + epsilon, n)
        return [
            Structure(
                description=f"dirichlet(alpha=[{listing(map(number, alpha))}])",
                width=alpha.size,
                noun=self.noun,
                rule="Shares must be 0 or more, and sum to 1.",
                possible=partial(_possible, slack),
                projections=projections,
                totals=totals,
                prepare=partial(_prepare, grid, alpha, least_share),
                log_chances=partial(self._log_chances, recording),
                unexamined=unexamined,
            )
        ]


def read_dirichlet(law: Any) -> Shares | None:
    """Recognise a frozen `stats.dirichlet`."""
    if not isinstance(law, _FROZEN):
        return None
    alpha = np.asarray(law.alpha, np.float64)
    if alpha.size < 2 or not np.isfinite(alpha).all():
        raise ValueError(f"a dirichlet law needs two or more finite alphas, but has {alpha}")
    return Shares(alpha)
