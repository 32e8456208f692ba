"""SciPy's multivariate_t: a normal vector, divided by the root of one chi-square over its df.

That division changes a vector's distance from `loc`, and leaves its direction alone. With a shape
matrix of rank r, the squared Mahalanobis distance over r follows the F(r, df) law, where a normal
vector's squared distance is a chi-square(r). So we *rescale* each vector, until its distance is at
the same quantile of the normal's law. The result is a normal vector whose covariance is the shape
matrix, and `normal_vectors.py` judges that.

Rescaling can be undone, so nothing is lost. For example, a sampler that divides each coordinate by
its own chi-square has the right law for every single coordinate, but its far vectors lie along the
axes. A few coordinates are also judged as they came, each against Student's t.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.validation.laws.structured.normal_vectors import NormalVectors
from workbench.validation.values.grids import Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.multivariate_t(df=1))
#: Smaller tails are raised to this, so that every distance is finite.
_LEAST_TAIL = 1e-300


class StudentVectors(NormalVectors):
    """Student's t vectors around `loc`. The shape matrix may be singular."""

    _white_name = "the whitened coordinates, once each vector is rescaled to a normal's distance"
    _distance_name = "the squared Mahalanobis distance, moved from its F law to a chi-square"
    _axis_name = "principal axis {}, once each vector is rescaled to a normal's distance,"

    def __init__(self, loc: Floats, shape: Floats, df: float) -> None:
        self._df = df
        super().__init__(loc, shape)

    def _marginal(self, mean: Any, scale: Any) -> Any:
        return stats.t(self._df, mean, scale)

    def _describe(self) -> str:
        loc = listing(map(number, self._mean))
        rank = self._whitening.shape[1]
        return f"multivariate_t(loc=[{loc}], df={number(self._df)}), of rank {rank}"

    def _name_coordinate(self, index: int) -> str:
        return f"rescaled {super()._name_coordinate(index)}"

    def _as_normal(self, standard: Floats) -> Floats:
        rank = self._whitening.shape[1]
        # Unlike a sum of squares, hypot does not overflow in the far tails that a small df has.
        distance = np.hypot.reduce(standard @ self._whitening, axis=1, initial=0)
        ratio = distance**2 / rank
        above = np.maximum(special.fdtrc(rank, self._df, ratio), _LEAST_TAIL)
        squares = special.chdtri(rank, above)
        # Subtracting from 1 loses the far lower tail, so that tail is computed directly.
        near = above > 0.999
        squares[near] = 2 * special.gammaincinv(rank / 2, special.fdtr(rank, self._df, ratio[near]))
        return np.asarray(
            standard / np.maximum(distance, 1e-300)[:, None] * np.sqrt(squares)[:, None]
        )

    def _sizes(self, standard: Floats) -> Floats:
        return np.asarray(abs(standard).max(axis=1, keepdims=True, initial=1))

    def _gaps(self, grid: Grid) -> Floats:
        # With a small df, the law has a peak that is narrower than its scale.
        return super()._gaps(grid) / math.sqrt(min(self._df, 1))

    def _upper_tail(self, standard: Floats) -> Floats:
        return np.asarray(special.stdtr(self._df, -standard))

    def _central_masses(self, reach: Floats) -> Floats:
        # Given k others, a coordinate is a t with df + k degrees. Its scale is least if they are 0.
        degrees = self._df + np.arange(reach.shape[1])
        return np.asarray(1 - 2 * special.stdtr(degrees, -reach * np.sqrt(degrees / self._df)))


def read_student_vectors(law: Any) -> StudentVectors | None:
    """Recognise a frozen `stats.multivariate_t`. With an infinite df, SciPy gives a normal law."""
    if not isinstance(law, _FROZEN):
        return None
    return StudentVectors(np.asarray(law.loc, float), np.asarray(law.shape, float), float(law.df))
