"""SciPy's dirichlet. The share of any set of classes follows a beta law."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.formats import FORMATS
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.counts import unions
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.dirichlet([1, 1]))
_ALONE, _BANDS = 8, 32


def _possible(slack: float, rows: Floats) -> NDArray[np.bool_]:
    return np.asarray((rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) <= slack))


def _prepare(grid: Grid, rows: Floats, noise: np.random.Generator) -> tuple[Floats, Floats]:
    return grid.snap(rows), dithered(rows, grid, noise)


def _band(part: Any, whole: Any, edges: Floats, rows: tuple[Floats, Floats]) -> NDArray[np.intp]:
    shares: Floats = rows[1][:, part].sum(axis=1) / rows[1][:, whole].sum(axis=1)
    return np.searchsorted(edges, shares)


def _above(levels: Floats, rows: tuple[Floats, Floats]) -> NDArray[Any]:
    return np.asarray((rows[0] > levels).sum(axis=0))


def _above_name(levels: Floats, index: int) -> str:
    return f"The number of rows in which share {index} is above {levels[index]:.3g}"


class Shares(RowLaw):
    noun = "shares"

    def __init__(self, alpha: Floats) -> None:
        self.shape, self._alpha = alpha.shape, alpha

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

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        alpha, grid, every = self._alpha, recording.grid, np.arange(self._alpha.size)
        # Sound samplers often normalise in float32, whatever they return.
        epsilon = max(FORMATS[str(recording.own_floats)].epsilon, FORMATS["float32"].epsilon)
        gaps = grid.gap(grid.snap(alpha / alpha.sum()), 1)
        slack = float(gaps.sum()) + 4 * epsilon * math.log2(2 * alpha.size)
        views = [
            Projection(
                f"share {i}", partial(column, i), self._beta([i], every), None, 1, True, not i
            )
            for i in spread_out(alpha.size, _ALONE)
        ]
        each = stats.beta(alpha, alpha.sum() - alpha)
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
                [Totals("shares", count, "binomial", chances, name)],
                prepare=partial(_prepare, grid),
            )
        ]


def read(law: Any) -> Shares | None:
    if not isinstance(law, _FROZEN):
        return None
    alpha = np.asarray(law.alpha, np.float64)
    if alpha.size < 2 or not np.isfinite(alpha).all():
        raise ValueError(f"a dirichlet law needs two or more finite alphas, but has {alpha}")
    return Shares(alpha)
