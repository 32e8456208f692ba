"""SciPy's wishart and invwishart: symmetric, positive definite matrices.

Write the scale as L L', and a draw as C C', where L and C are lower triangular Cholesky factors.
For a Wishart draw, the *Bartlett factor* inv(L) C has independent entries. Those below the diagonal
are standard normals, and the square of diagonal entry i is a chi-square with df - i degrees of
freedom. For an inverse Wishart draw in d dimensions, the same holds of inv(C) L, with
df - d + 1 + i degrees. These entries give the scores, each in the place of the entry that it comes
from. The places above the diagonal are filled with noise.

The difficulty is a matrix that is nearly singular, as most are if df is just above d - 1. The
*pivot* C[i, i]**2 is a difference, so it may be lost in rounding, and all later rows are divided by
it. So we factor row by row, and estimate each pivot's error from what came before it. A Wishart
pivot that is not far above that error is taken to say only that it is small, and the rest of its
matrix is replaced by noise. An inverse Wishart matrix is given up after a pivot so large that it
swamps the next. Each such choice depends only on earlier entries, which are independent of the
later ones, so the scores keep their exact law. `scored.py` has the other allowances for rounding.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special, stats

from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import Projection, Totals, name_entry
from workbench.validation.laws.structured.scored import (
    Precision,
    ScoredLaw,
    Views,
    blended,
    normal_view,
)
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_WISHART = type(stats.wishart(1, 1))
_INVERSE_WISHART = type(stats.invwishart(1, 1))
#: A pivot is trusted if it is so many times its error, multiplied by the draws' fourth root.
_ERRORS_TO_TRUST = 2
#: This allows for our own arithmetic, and for that of a sampler that takes many steps.
_LEAST_EPSILON = 2.0**-46
#: Rounding is too coarse unless a typical matrix is this far from having rows replaced by noise.
_ROOM_FOR_TYPICAL_DRAWS = 4
_MOST_DEGREES = 1e12
#: A chi-square seldom exceeds its degrees of freedom by more than this, if those are few.
_FAR_ABOVE_DEGREES = 20


class _Factors(NamedTuple):
    """The Cholesky factors of a stack of matrices, with their inverses."""

    lower: Floats
    inverse: Floats
    #: Whether each pivot was raised, to the least value at which it could be trusted.
    is_raised: NDArray[np.bool_]


def _chi_square_scores(
    degrees: Floats | float, squares: Floats, share: Floats | float = 1
) -> Floats:
    """Return the normal scores at this share of each square's quantile.

    A square that stands for all smaller ones gets a uniform share, and any other gets 1.
    """
    below = special.chdtr(degrees, squares)
    above = special.chdtrc(degrees, squares)
    return pooling.normal_scores(share * below, above + (1 - share) * below)


def _diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _after_any(marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the places of each row that come after a marked one."""
    return np.asarray(np.cumsum(marks, axis=1) > marks)


class _DefiniteMatrices(ScoredLaw):
    """A law of positive definite matrices that has a Bartlett factor."""

    noun = "entries"
    draw_noun = "matrices"
    scores_name = "the entries of the Bartlett factor, as normal scores"
    _family: ClassVar[str]
    #: The degrees of freedom of each diagonal entry of the Bartlett factor, squared.
    _degrees: Floats
    #: A draw is typically about this multiple of the scale.
    _multiple: float

    def __init__(self, df: float, scale: Floats) -> None:
        diagonal = listing(map(number, np.diag(scale)))
        description = f"{self._family}(df={number(df)}), whose scale has the diagonal [{diagonal}]"
        super().__init__(scale.shape, description)
        if not len(scale) - 1 < df <= _MOST_DEGREES:
            raise ValueError(
                f"df must be above {len(scale) - 1} and at most {_MOST_DEGREES:g}, but is {df}"
            )
        self._df = df
        self._dimension = len(scale)
        # As in SciPy, only the lower triangle of the scale is read.
        self._root = np.linalg.cholesky(scale)
        self._inverse_root = linalg.solve_triangular(self._root, np.eye(len(scale)), lower=True)
        self._scale_diagonal = np.diag(scale)

    @abstractmethod
    def _bartlett(
        self, precision: Precision, draws: Floats, noise: np.random.Generator
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the Bartlett factors with scores on their diagonals, and mark the lost rows."""

    def _errors(self, precision: Precision, diagonals: Floats, typical: Floats) -> Floats:
        """Return the error of each diagonal entry. Any other entry's is the geometric mean of two.

        A product of matrices may be small by cancellation, and keep the error of a `typical` one.
        """
        sizes = abs(diagonals) + (typical if self._dimension > 1 else 0)
        arithmetic = max(precision.epsilon, _LEAST_EPSILON) * sizes + precision.least_normal * (
            1 + typical
        )
        return np.asarray(precision.gap(diagonals) + arithmetic)

    def _margin(self, precision: Precision) -> float:
        """Return how many times its error a pivot must be, for so many draws to hide the error."""
        return _ERRORS_TO_TRUST * float(max(precision.n, 4096) ** 0.25)

    def _in_slacks(self, precision: Precision, draws: Floats) -> Floats:
        """Divide each entry by the most that arithmetic and rounding could have moved it."""
        diagonals = abs(_diagonals(draws))
        sizes = diagonals + self._multiple * self._scale_diagonal
        roots = np.sqrt(4 * precision.gap(diagonals) + precision.slack(self._dimension) * sizes)
        return np.asarray(draws / roots[..., :, None] / roots[..., None, :])

    def _keeps_rules(self, precision: Precision, draws: Floats) -> NDArray[np.bool_]:
        scaled = np.nan_to_num(self._in_slacks(precision, draws))
        is_symmetric = (abs(scaled - scaled.swapaxes(1, 2)) <= 1).all(axis=(1, 2))
        # Independent errors of size 1 move an eigenvalue by about the root of the dimension.
        is_definite = np.linalg.eigvalsh(scaled)[:, 0] >= -math.sqrt(self._dimension)
        return np.asarray(is_symmetric & is_definite)

    def _broken_rule(self, precision: Precision, draw: Floats) -> str:
        scaled = self._in_slacks(precision, draw)
        lopsided = abs(scaled - scaled.T)
        if lopsided.max() > 1:
            i, j = divmod(int(lopsided.argmax()), self._dimension)
            return (
                f"The matrix must be symmetric, but entry [{i}, {j}] is {number(draw[i, j])} and "
                f"entry [{j}, {i}] is {number(draw[j, i])}."
            )
        least = np.linalg.eigvalsh(draw)[0]
        return f"The matrix must be positive definite, but has the eigenvalue {least:.3g}."

    def _blur(self, precision: Precision) -> float:
        typical = self._multiple * self._scale_diagonal
        pivot_errors = self._inverse_root**2 @ self._errors(precision, typical, typical)
        # A chi-square's deviation is sqrt(2 / df) of its mean.
        sharpness = np.maximum(math.sqrt(self._df / 2), _ROOM_FOR_TYPICAL_DRAWS * self._crowding())
        return float((pivot_errors * sharpness).max() / self._multiple)

    def _crowding(self) -> Floats | float:
        """Return how much larger each pivot's relative error is in a draw than in the scale."""
        return 1.0

    def _factors(self, precision: Precision, draws: Floats, margin: float) -> _Factors:
        """Factor the matrices row by row, and raise each pivot to `margin` times its error."""
        lower, inverse = np.zeros((2, *draws.shape))
        is_raised = np.zeros(draws.shape[:2], bool)
        typical = self._multiple * self._scale_diagonal
        errors = self._errors(precision, _diagonals(draws), typical)
        for i in range(self._dimension):
            before = inverse[:, :i, :i]
            row = np.einsum("njk,nk->nj", before, draws[:, i, :i])
            # The pivot is entry [i, i] less its regression on the earlier rows, with these slopes.
            slopes = np.einsum("nj,njk->nk", row, before)
            explained = (row**2).sum(axis=1)
            error = self._errors(precision, explained, typical[i])
            error += (slopes**2 * errors[:, :i]).sum(axis=1)
            floor = margin * error
            pivot = draws[:, i, i] - explained
            is_raised[:, i] = pivot < floor
            root = np.sqrt(np.maximum(pivot, floor))
            lower[:, i, :i], lower[:, i, i] = row, root
            inverse[:, i, :i], inverse[:, i, i] = -slopes / root[:, None], 1 / root
        return _Factors(lower, inverse, is_raised)

    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        bartlett, is_lost = self._bartlett(precision, draws, noise)
        is_kept = np.tri(self._dimension, dtype=bool) & ~is_lost[:, :, None]
        scores = np.where(is_kept, bartlett, noise.normal(size=draws.shape))
        scores = blended(scores, self._blur(precision), noise)
        rows, columns = np.tril_indices(self._dimension, -1)
        return {"scores": scores, "diagonal": _diagonals(scores), "below": scores[:, rows, columns]}

    def _projections(self) -> Iterator[Projection]:
        dimension = self._dimension
        if dimension > 1:
            name = "the Bartlett factor's diagonal, as normal scores"
            yield normal_view(name, "diagonal", dimension)
            name = "the Bartlett factor's entries below the diagonal"
            yield normal_view(name, "below", math.comb(dimension, 2))

    def _name_score(self, index: int) -> str:
        return f"{name_entry(self.shape, index)} of the Bartlett factor"

    def _totals(self) -> Iterator[Totals]:
        together = np.zeros(self._dimension, np.intp)
        name = "the Bartlett factor's diagonal, which df and the size of the scale set,".format
        yield from pooling.moment_totals(itemgetter("diagonal"), together, name)
        each = np.arange(self._dimension**2)
        yield from pooling.moment_totals(itemgetter("scores"), each, self._name_score)


def _name_diagonal_entry(index: int) -> str:
    return f"entry [{index}, {index}]"


class Wishart(_DefiniteMatrices):
    """The law of a sum of `df` outer products of normal vectors, whose covariance is `scale`."""

    _family = "wishart"

    def __init__(self, df: float, scale: Floats) -> None:
        super().__init__(df, scale)
        self._degrees = df - np.arange(self._dimension, dtype=np.float64)
        self._multiple = df

    def _crowding(self) -> Floats:
        # A pivot with few degrees left is smaller by this ratio, and its squared slopes are larger
        # by it. The last tenth of the rows may be given up, as they must be if df is near d - 1.
        return (self._df / np.maximum(self._degrees, max(self._df / 10, min(self._df, 1)))) ** 2

    def _bartlett(
        self, precision: Precision, draws: Floats, noise: np.random.Generator
    ) -> tuple[Floats, NDArray[np.bool_]]:
        factors = self._factors(precision, draws, self._margin(precision))
        bartlett = self._inverse_root @ factors.lower
        squares = _diagonals(bartlett) ** 2
        share = np.where(factors.is_raised, noise.random(squares.shape), 1)
        each = np.arange(self._dimension)
        bartlett[:, each, each] = _chi_square_scores(self._degrees, squares, share)
        return bartlett, _after_any(factors.is_raised)

    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        views = super()._views(precision, draws, noise)
        if self._dimension > 1:
            # Each diagonal entry is its scale times a chi-square with df degrees of freedom.
            squares = np.maximum(_diagonals(draws), 0) / self._scale_diagonal
            least = self._margin(precision) * self._blur(precision) * math.sqrt(2 / self._df)
            share = np.where(squares < least, noise.random(squares.shape), 1)
            scores = _chi_square_scores(self._df, np.maximum(squares, least), share)
            views["variances"] = blended(scores, self._blur(precision), noise)
        return views

    def _totals(self) -> Iterator[Totals]:
        if self._dimension > 1:
            each = np.arange(self._dimension)
            yield from pooling.moment_totals(itemgetter("variances"), each, _name_diagonal_entry)
        yield from super()._totals()

    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        corner = abs(vectors[:, :1]) / self._scale_diagonal[0]
        reach = (gaps[:, :1] + precision.least_normal) / self._scale_diagonal[0]
        reach += precision.least_normal  # The chi-square may underflow before it is scaled.
        law = stats.chi2(self._df)
        # Given the entries before it in the first row, an entry is normal with this deviation.
        deviations = np.sqrt(np.maximum(abs(vectors[:, :1]) - gaps[:, :1], 0)) * np.diag(self._root)
        masses = special.erf(gaps / (math.sqrt(2) * deviations))
        masses[:, :1] = law.cdf(corner + reach) - law.cdf(corner - reach)
        return np.asarray(masses)


class InverseWishart(_DefiniteMatrices):
    """The law of the inverse of a Wishart matrix whose scale is the inverse of `scale`."""

    _family = "invwishart"

    def __init__(self, df: float, scale: Floats) -> None:
        super().__init__(df, scale)
        self._degrees = df - np.arange(self._dimension, dtype=np.float64)[::-1]
        self._multiple = 1 / df

    def _bartlett(
        self, precision: Precision, draws: Floats, noise: np.random.Generator
    ) -> tuple[Floats, NDArray[np.bool_]]:
        # A row is given up before its pivot could be lost, so a pivot need only be kept positive.
        bartlett = self._factors(precision, draws, margin=1).inverse @ self._root
        each = np.arange(self._dimension)
        bartlett[:, each, each] = _chi_square_scores(self._degrees, _diagonals(bartlett) ** 2)
        swamps = self._swamping(precision, _diagonals(draws)) * self._margin(precision) > 1
        return bartlett, _after_any(swamps)

    def _swamping(self, precision: Precision, diagonals: Floats) -> Floats:
        """Estimate the relative error that the rows up to each one leave in a small next pivot."""
        errors = self._errors(precision, diagonals, self._multiple * self._scale_diagonal)
        whitened = errors * (self._inverse_root**2).sum(axis=0)
        return np.asarray(np.cumsum(whitened, axis=-1) * (self._df + _FAR_ABOVE_DEGREES))

    def _blur(self, precision: Precision) -> float:
        medians = self._scale_diagonal / max(stats.chi2.median(self._degrees[0]), 1e-100)
        swamping = self._swamping(precision, medians)[:-1].max(initial=0)
        return max(super()._blur(precision), _ROOM_FOR_TYPICAL_DRAWS * float(swamping))

    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        corner = abs(vectors[:, :1])
        law = stats.invgamma(self._degrees[0] / 2, scale=self._scale_diagonal[0] / 2)
        return np.asarray(law.cdf(corner + gaps[:, :1]) - law.cdf(corner - gaps[:, :1]))


def read_wishart(law: Any) -> ScoredLaw | None:
    """Recognise a frozen `stats.wishart` or `stats.invwishart`."""
    if not isinstance(law, (_WISHART, _INVERSE_WISHART)):
        return None
    family = Wishart if isinstance(law, _WISHART) else InverseWishart
    return family(float(law.df), np.asarray(law.scale, np.float64))
