"""SciPy's dirichlet. The share of any set of classes follows a beta law.

Shares are independent gammas over their sum, and that sum is independent of the shares. So a row
times a fresh gamma of the sum's law is a row of independent gammas again. Their normal scores reach
every class, and each stays in its own column.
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
    Projection,
    RowLaw,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.counts import unions
from workbench.validation.laws.structured.ties import Coarseness
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.dirichlet([1, 1]))
_ALONE, _BANDS = 8, 32
#: Within so many of its errors from 0, a share says only that it is small.
_ERRORS_FROM_ZERO = 30
_SINGLE_EPSILON = FORMATS["float32"].epsilon


class _DirichletRows(NamedTuple):
    snapped: Floats
    dithered: Floats
    #: Those of the gammas. It is empty where rounding is too coarse for them.
    scores: Floats


def _possible(slack: float, rows: Floats) -> NDArray[np.bool_]:
    return np.asarray((rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) <= slack))


def _gamma_scores(
    alpha: Floats, least_share: float, shares: Floats, noise: np.random.Generator
) -> Floats:
    """The gammas that may come from shares below `least_share` are merged into one step."""
    total = alpha.sum()
    gammas = np.maximum(shares, 0) * noise.gamma(total, size=(len(shares), 1))
    least = least_share * (total + 3 * math.sqrt(total) + 3)
    lower = special.gammainc(alpha, gammas)
    lower = np.where(
        gammas < least, noise.random(shares.shape) * special.gammainc(alpha, least), lower
    )
    upper = 1 - lower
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
    shares: Floats = rows.dithered[:, part].sum(axis=1) / rows.dithered[:, whole].sum(axis=1)
    return np.searchsorted(edges, shares)


def _above(levels: Floats, rows: _DirichletRows) -> NDArray[Any]:
    return np.asarray((rows.snapped > levels).sum(axis=0))


def _later_sums(rows: Floats) -> Floats:
    """For each place but the last, sum the values after it."""
    return np.cumsum(rows[..., :0:-1], axis=-1)[..., ::-1]


def _above_name(levels: Floats, index: int) -> str:
    return f"The number of rows in which share {index} is above {levels[index]:.3g}"


class Shares(RowLaw):
    noun = "shares"

    def __init__(self, alpha: Floats) -> None:
        self.shape, self._alpha = alpha.shape, alpha
        self.marginals = stats.beta(alpha, alpha.sum() - alpha)

    def _beta(self, part: Any, whole: Any) -> Any:
        return stats.beta(self._alpha[part].sum(), self._alpha[np.setdiff1d(whole, part)].sum())

    def _sums(self, error: float, n: int) -> Iterator[Projection]:
        """In bands whose edges keep clear of 0 and 1, where a sum's `error` would decide."""
        every = np.arange(self._alpha.size)
        sums = {f"the share of {name}": (part, every) for name, part in unions(every).items()}
        if every.size > 2 and self._beta([0, 1], every).cdf(1000 * error) * math.sqrt(n) < 0.1:
            sums["class 0's part of classes 0 and 1"] = (every[:1], every[:2])
        for name, (part, whole) in sums.items():
            law, own = self._beta(part, whole), error * self._alpha.sum() / self._alpha[whole].sum()
            edges = np.unique(
                np.clip(law.ppf(np.arange(1, _BANDS) / _BANDS), 30 * own, 1 - 30 * own)
            )
            if 30 * own < 0.5 and (own / law.std()) ** 2 * math.sqrt(n) < 0.5:
                probs = np.diff(law.cdf(edges), prepend=0, append=1)
                band = partial(_band, part, whole, edges)
                yield Projection(f"{name}, in bands", band, probs, ordered=False)

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Each share's part of what is left is an independent beta, which a row pins to a range."""
        coarseness = Coarseness(rows, recording)
        own = rows[chosen]
        # The smallest shares are lost in any sampler that works in float32.
        gaps = np.maximum(coarseness.gaps(own), np.where(own < _SINGLE_EPSILON, _SINGLE_EPSILON, 0))
        least, most = np.maximum(own - gaps, 0), own + gaps
        low = least[:, :-1] / (least[:, :-1] + _later_sums(most))
        high = most[:, :-1] / (most[:, :-1] + _later_sums(least))
        law = stats.beta(self._alpha[:-1], _later_sums(self._alpha))
        # A part within a float's gap of 1 may hold much of the law, so the range is widened.
        return coarseness.log_chances(law.cdf(high + 1e-15) - law.cdf(low - 1e-15))

    def _least_share(self, grid: Grid, gaps: Floats, n: int) -> float | None:
        """Return the least share that the gammas can trust, or None if rounding would blur them."""
        errors = gaps + _SINGLE_EPSILON * self.marginals.mean()
        if np.linalg.norm((errors / self.marginals.std()) ** 2) * math.sqrt(n) >= 0.5:
            return None
        return _ERRORS_FROM_ZERO * max(float(grid.gap(np.zeros(1), 1)[0]), _SINGLE_EPSILON)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        alpha, grid, every = self._alpha, recording.grid, np.arange(self._alpha.size)
        # Sound samplers often normalise in float32, whatever they return.
        epsilon = max(FORMATS[str(recording.own_floats)].epsilon, _SINGLE_EPSILON)
        gaps = grid.gap(grid.snap(alpha / alpha.sum()), 1)
        slack = float(gaps.sum()) + 4 * epsilon * math.log2(2 * alpha.size)
        least_share = self._least_share(grid, gaps, n)
        views = []
        for i in spread_out(alpha.size, _ALONE):
            ordered = i == 0 and least_share is None
            law = self._beta([i], every)
            views.append(
                Projection(f"share {i}", partial(column, i), law, raw=True, ordered=ordered)
            )
        totals: list[Totals] = []
        unexamined = f"Rounded to {grid}, the shares are too coarse to judge every pair of them."
        if least_share is not None:
            title = "the shares' normal scores, once each row is scaled by a gamma"
            views.append(Projection(title, attrgetter("scores"), stats.norm(), per_row=alpha.size))
            totals += pooling.moments(attrgetter("scores"), every, "share {}".format)
            unexamined = ""
        each = self.marginals
        levels = grid.snap(np.clip(each.median(), min(30 * epsilon, 0.01), 0.5))
        chances = each.sf(levels + grid.gap(levels, 1) / 2)
        count, name = partial(_above, levels), partial(_above_name, levels)
        return [
            Structure(
                f"dirichlet(alpha=[{listing(map(number, alpha))}])",
                alpha.size,
                self.noun,
                "Shares must be 0 or more, and sum to 1.",
                partial(_possible, slack),
                [*views, *self._sums(float(np.linalg.norm(gaps)) + epsilon, n)],
                [Totals("shares", count, "binomial", chances, name), *totals],
                prepare=partial(_prepare, grid, alpha, least_share),
                log_chances=partial(self._log_chances, recording),
                unexamined=unexamined,
            )
        ]


def read_dirichlet(law: Any) -> Shares | None:
    if not isinstance(law, _FROZEN):
        return None
    alpha = np.asarray(law.alpha, np.float64)
    if alpha.size < 2 or not np.isfinite(alpha).all():
        raise ValueError(f"a dirichlet law needs two or more finite alphas, but has {alpha}")
    return Shares(alpha)
