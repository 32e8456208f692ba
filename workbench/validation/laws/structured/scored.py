"""What the laws of directions and of matrices share: turning a draw into independent normals.

Each of these laws is made from independent standard normals, and can be unmade again. A direction
is a normal vector divided by its length, so a direction times a fresh length is a normal vector. We
call the numbers that come out *scores*. They keep all that the draw says, so a wrong law of draws
always gives a wrong law of scores. A law adds other *views* of its draws, in which the usual faults
show sooner.

The difficulty is rounding. A direction in bfloat16 has few possible values, and a narrow law
magnifies every error. We call the size of a rounding step, in the scores' standard deviations, the
*blur*. Three measures keep it from failing a sound sampler.

1. The values are dithered (see `values/grids.py`).
2. Where the draws lie on a surface, such as a sphere, dithering leaves ripples in their density. So
   each score z is *blended* with a fresh normal e, into sqrt(1 - s**2) z + s e, where s is a few
   times the blur. That is a standard normal exactly if z is, and the ripples are smoothed away.
3. A blur b still adds about b**2 / 6 to a variance, which n draws measure to sqrt(2 / n). If they
   could see that, only as many draws are judged as could not, and the report cannot pass.
"""

import math
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from workbench.plumbing.formats import FORMATS, FloatFormat
from workbench.validation.laws.structured.base import Projection, RowLaw, Structure, Totals
from workbench.validation.laws.structured.ties import ApparentGrid
from workbench.validation.values.grids import (
    FLOAT64,
    DigitsGrid,
    FloatGrid,
    Grid,
    Recording,
    dithered,
)
from workbench.validation.values.sample import Floats

#: A chunk as it is prepared: arrays by name, each with a row for each draw.
Views: TypeAlias = dict[str, Floats]

#: The squared blur may be at most this, divided by the square root of the draws.
_MOST_BLUR = 0.5
#: Where a surface runs almost along the grid, its ripples are several steps wide.
_BLURS_TO_BLEND = 8
_MOST_BLENDED = 0.3
#: A sound method may lose a third of float64's digits in a rare draw, as Gram-Schmidt does.
_LEAST_EPSILON_OF_SUPPORT = 2.0**-29
#: A draw that would be possible on this grid may only have been rounded.
_FOUR_DIGITS = DigitsGrid(4)
#: The most values in one draw.
_MOST_VALUES = 2**22


class Precision(NamedTuple):
    """How exact a sound sampler's values are, and how many draws there are to show the errors."""

    grid: Grid
    #: The format in which the sampler is taken to compute, which is float32 or float64.
    arithmetic: FloatFormat
    n: int

    @classmethod
    def of(cls, recording: Recording, n: int) -> "Precision":
        grids = (recording.grid, recording.dtype_grid)
        is_narrow = any(isinstance(grid, FloatGrid) and grid != FLOAT64 for grid in grids)
        return cls(recording.grid, FORMATS["float32" if is_narrow else "float64"], n)

    @property
    def epsilon(self) -> float:
        """The relative error of one step of the sampler's arithmetic."""
        return self.arithmetic.epsilon

    @property
    def least_normal(self) -> float:
        """The size below which the sampler may flush a number to 0."""
        return self.arithmetic.least_normal

    def gap(self, x: ArrayLike) -> Floats:
        """Return the grid's step at values of this size."""
        return self.grid.gap(self.grid.snap(np.abs(np.asarray(x, np.float64))), 1)

    def slack(self, dimension: int) -> float:
        """Return the relative error beyond which arithmetic cannot explain a broken rule."""
        return 16 * max(self.epsilon, _LEAST_EPSILON_OF_SUPPORT) * math.log2(2 * dimension)


def blended(scores: Floats, blur: float, noise: np.random.Generator) -> Floats:
    """Mix standard normals with fresh ones, which smooths away ripples that `blur` leaves."""
    share = min(_BLURS_TO_BLEND * blur, _MOST_BLENDED)
    return math.sqrt(1 - share**2) * scores + share * noise.normal(size=scores.shape)


def lengths(vectors: Floats, axis: int = -1) -> Floats:
    """Return the vectors' lengths, in a shape that they can be divided by."""
    return np.asarray(np.linalg.norm(vectors, axis=axis, keepdims=True))


def normal_view(name: str, key: str, per_row: int = 1, *, ordered: bool = False) -> Projection:
    """Make the projection of a view that holds independent standard normals."""
    return Projection(
        name, itemgetter(key), stats.norm(), per_row=per_row, ordered=ordered, explains=False
    )


class ScoredLaw(RowLaw):
    """A law whose draws become scores. Its methods get each draw in the law's `shape`."""

    #: What the draws are, in the plural.
    draw_noun: ClassVar[str]
    #: What the view "scores" holds, as in "For the scores: ...". It has the shape of a draw.
    scores_name: ClassVar[str]

    def __init__(self, shape: tuple[int, ...], description: str) -> None:
        if not 0 < math.prod(shape) <= _MOST_VALUES:
            raise ValueError(
                f"a draw may have from 1 to {_MOST_VALUES:,} values, "
                f"but one of {description} has {math.prod(shape):,}"
            )
        self.shape = shape
        self._description = description

    @abstractmethod
    def _keeps_rules(self, precision: Precision, draws: Floats) -> NDArray[np.bool_]:
        """Mark which of these finite draws can occur."""

    @abstractmethod
    def _broken_rule(self, precision: Precision, draw: Floats) -> str:
        """Say in a sentence why this finite draw cannot occur."""

    @abstractmethod
    def _blur(self, precision: Precision) -> float:
        """Return the size of a rounding step in a typical draw, in a score's deviations."""

    @abstractmethod
    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        """Compute the scores and the other views, from possible draws that have been dithered."""

    @abstractmethod
    def _projections(self) -> Iterator[Projection]:
        """Yield the projections other than the scores."""

    @abstractmethod
    def _totals(self) -> Iterator[Totals]: ...

    @abstractmethod
    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        """Give factors whose product bounds the chance of a vector, to within these gaps.

        The vector is the draw, or else its first row. No draw is likelier than its first row.
        """

    def _possible(self, precision: Precision, rows: Floats) -> NDArray[np.bool_]:
        possible: NDArray[np.bool_] = np.asarray(np.isfinite(rows).all(axis=1))
        possible[possible] = self._keeps_rules(precision, rows[possible].reshape(-1, *self.shape))
        return possible

    def _rule(self, precision: Precision, row: Floats) -> str:
        if not np.isfinite(row).all():
            return f"All {self.noun} must be finite."
        draw = row.reshape(self.shape)
        rule = self._broken_rule(precision, draw)
        if self._keeps_rules(precision._replace(grid=_FOUR_DIGITS), draw[None])[0]:
            rule += " If the values were rounded, or computed in float32, pass rounding=."
        return rule

    def _prepare(self, precision: Precision, rows: Floats, noise: np.random.Generator) -> Views:
        # Some tests see only our noise, as in the length that a direction was given. With one seed
        # for all data, an unlucky noise would count against every sample of its size.
        noise = np.random.default_rng([int(noise.integers(2**63)), zlib.crc32(rows.tobytes())])
        draws = dithered(rows, precision.grid, noise).reshape(-1, *self.shape)
        views = self._views(precision, draws, noise)
        return views | {"scores": views["scores"].reshape(rows.shape)}

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        vectors = rows[:, : self.shape[-1]]
        apparent_grid = ApparentGrid(vectors, recording)
        gaps = apparent_grid.gaps(vectors[chosen])
        masses = self._masses(Precision.of(recording, len(rows)), vectors[chosen], gaps)
        return apparent_grid.log_chances(masses)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        precision = Precision.of(recording, n)
        width = math.prod(self.shape)
        scores = normal_view(self.scores_name, "scores", width, ordered=True)
        structure = partial(
            Structure,
            description=self._description,
            width=width,
            noun=self.noun,
            draw_noun=self.draw_noun,
            rule=partial(self._rule, precision),
            possible=partial(self._possible, precision),
            log_chances=partial(self._log_chances, recording),
        )
        blur = min(self._blur(precision), 1)
        if blur**2 * math.sqrt(n) <= _MOST_BLUR:
            return [
                structure(
                    projections=[scores, *self._projections()],
                    totals=list(self._totals()),
                    prepare=partial(self._prepare, precision),
                )
            ]
        too_coarse = f"Rounded to {precision.grid}, the {self.draw_noun} are too coarse"
        most = int((_MOST_BLUR / blur**2) ** 2)
        if most < 100:
            doubt = f"{too_coarse} for this law. Pass finer values."
            return [structure(projections=[], doubt=doubt)]
        return [
            structure(
                projections=[scores._replace(first_rows=most)],
                prepare=partial(self._prepare, precision._replace(n=most)),
                doubt=f"{too_coarse} to judge more than {most:,}. Pass finer values, or fewer.",
            )
        ]
