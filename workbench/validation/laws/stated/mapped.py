"""Laws of vectors and matrices that an exact map turns into independent uniforms.

The map can be inverted, so a wrong law of draws always gives a wrong law of uniforms. But it also
magnifies rounding errors, most of all in the far tails. So we keep only the *bin* that each uniform
falls in, and draw its place within the bin afresh. To choose the bins, we round exact draws of our
own as the data is rounded, and see how far that moves their uniforms.

Bins hide two faults, which are sought apart: a draw that comes twice, and a draw that lies absurdly
far out, as an exact corner does. For both, we work out the *range* of each uniform, which holds its
value for any real draw that may have been recorded as this one. The product of the ranges' widths
bounds the draw's chance, and a range that lies wholly in a far tail convicts it.

The laws themselves are in `mapped_families.py`.
"""

import itertools
import math
from abc import abstractmethod
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    NO_SUSPECT,
    Projection,
    RowLaw,
    Search,
    Structure,
    Suspect,
    pvalue_of_worst,
)
from workbench.validation.laws.structured.scored import Precision
from workbench.validation.laws.structured.ties import ApparentGrid
from workbench.validation.values.grids import NOISE_SEED, Grid, Recording
from workbench.validation.values.sample import Floats

_BIN_COUNTS = (1024, 256, 64, 16)
#: A uniform has moved far if it has moved by more than this share of a bin.
_MOST_MOVE = 0.05
#: Our own exact draws are the *pilot*. It comes in blocks of so many values, up to so many blocks.
_PILOT_BLOCK = 2**19
_MOST_PILOT_BLOCKS = 32
#: A pilot is too small to show how rounding affects more than so many times its own draws.
_DRAWS_FOR_A_PILOT_DRAW = 16
#: A draw is looked at more closely if one of its uniforms has a smaller tail than this.
_FAR_TAIL = 1e-6
#: Our own arithmetic may move a uniform by this much.
_ERROR_OF_A_UNIFORM = 1e-15
_FLOAT32_EPSILON = FORMATS["float32"].epsilon


class _Prepared(NamedTuple):
    """A chunk as it is prepared. Each array has a row for each draw."""

    rows: Floats
    uniforms: Floats
    scores: Floats


def _hides(bins: int, share_moved_far: float, n: int) -> bool:
    """Say whether n draws in so many bins would hide the uniforms that rounding moved far.

    Even if all those fell in one bin, they must add under half a standard deviation to its count.
    """
    return n * share_moved_far <= math.sqrt(n / bins) / 2


def _gaps(grid: Grid, values: Floats) -> Floats:
    """Return the grid's step at each value. No possible value is larger than 1."""
    return grid.gap(grid.snap(np.fmin(abs(values), 1)), 1)


class MappedLaw(RowLaw):
    """A law of draws in `shape`, which begins with the shape of a batch if there is one."""

    #: The rule that every draw must keep, and what the uniforms stand for.
    rule: str
    meaning: str
    #: The size of the numbers that a sampler exponentiates. Their errors become relative errors.
    _exponent_size = 0.0

    def __init__(self, shape: tuple[int, ...], name: str) -> None:
        self.shape = shape
        self._name = name

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Make exact draws, in float64."""

    @abstractmethod
    def log_density(self, draws: Floats) -> Floats:
        """Return the log density of each draw, and of each element of its batch."""

    @abstractmethod
    def _map(self, own: Floats, later: Floats) -> Floats:
        """Return the uniforms, each of which sets one entry against the later ones in its row.

        The entry is read from `own`, and the later ones from `later`. Both are usually the draws.
        A uniform must be monotone in its own entry, and in the sizes of the later ones.
        """

    @abstractmethod
    def _keeps_rule(self, draws: Floats, gaps: Floats, tolerance: float) -> NDArray[np.bool_]:
        """Mark what keeps the rule, given the grid's `gaps` and the arithmetic's `tolerance`."""

    @abstractmethod
    def _name_score(self, index: int) -> str:
        """Name the uniform at this flat index."""

    def _absolute_errors(self, draws: Floats, precision: Precision) -> Floats | float:
        """Return how far off a small entry may be, if a sampler finds it by subtracting from 1."""
        return 4 * precision.epsilon

    def _uniforms(self, own: Floats, later: Floats | None = None) -> Floats:
        """Return a row of uniforms for each draw."""
        later = own if later is None else later
        uniforms = self._map(own.reshape(-1, *self.shape), later.reshape(-1, *self.shape))
        return uniforms.reshape(len(own), math.prod(uniforms.shape[1:]))

    def _tolerance(self, recording: Recording) -> float:
        """Return the relative error that a sound sampler's arithmetic may leave in a row.

        Samplers often normalise in float32, whatever they return. The errors of a row's entries
        are independent, so that of their sum grows as the square root of their number.
        """
        entries = self.shape[-1]
        in_float32 = _FLOAT32_EPSILON * (16 + 8 * math.sqrt(entries) + 2 * self._exponent_size)
        return in_float32 + min(entries, 4) * FORMATS[str(recording.dtype_grid)].epsilon

    @np.errstate(all="ignore")
    def _possible(self, recording: Recording, rows: Floats) -> NDArray[np.bool_]:
        draws = rows.reshape(-1, *self.shape)
        kept = self._keeps_rule(draws, _gaps(recording.grid, draws), self._tolerance(recording))
        return np.asarray(kept.all(axis=tuple(range(1, kept.ndim))))

    @np.errstate(all="ignore")
    def _ranges(self, recording: Recording, rows: Floats, gaps: Floats) -> tuple[Floats, Floats]:
        """Return the least and the most that each uniform may have been, before any rounding."""
        draws = rows.reshape(-1, *self.shape)
        errors = gaps.reshape(draws.shape) + self._tolerance(recording) * abs(draws)
        errors += self._absolute_errors(draws, Precision.of(recording, len(rows)))
        own = draws - errors, draws + errors
        later = np.maximum(abs(draws) - errors, 0), abs(draws) + errors
        corners = np.array([self._uniforms(*pair) for pair in itertools.product(own, later)])
        return corners.min(axis=0) - _ERROR_OF_A_UNIFORM, corners.max(axis=0) + _ERROR_OF_A_UNIFORM

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        apparent_grid = ApparentGrid(rows, recording)
        low, high = self._ranges(recording, rows[chosen], apparent_grid.gaps(rows[chosen]))
        return apparent_grid.log_chances(high - low)

    def _farthest_out(self, recording: Recording, prepared: _Prepared) -> Suspect:
        """Find the uniform whose whole range lies farthest out in a tail."""
        far = np.flatnonzero((abs(prepared.uniforms - 0.5) > 0.5 - _FAR_TAIL).any(axis=1))
        if not far.size:
            return NO_SUSPECT
        rows = prepared.rows[far]
        low, high = self._ranges(recording, rows, _gaps(recording.grid, rows))
        tails = np.fmin(np.minimum(high, 1 - low), 1)
        row, score = divmod(int(tails.argmin()), tails.shape[1])
        tail = float(tails[row, score])
        text = (
            f"A draw is too extreme for the law. In {{}}, {self._name_score(score)} is so far out "
            f"that its tail has a chance of at most {tail:.1g}."
        )
        pvalue = pvalue_of_worst(math.log(tail), 2 * prepared.uniforms.size)
        return Suspect(pvalue, tail, text, rows=(int(far[row]),))

    @np.errstate(all="ignore")
    def _prepare(self, bins: int, rows: Floats, noise: np.random.Generator) -> _Prepared:
        uniforms = self._uniforms(rows)
        found = np.clip(np.floor(np.nan_to_num(uniforms) * bins), 0, bins - 1)
        scores = pooling.step_scores(found, np.ones(found.shape), bins - 1 - found, noise)
        return _Prepared(rows, uniforms, scores)

    def _choose_bins(self, grid: Grid, n: int, block: int) -> int:
        """Return the most bins that hide the rounding of n draws, or 0 if even the fewest do not.

        The pilot is drawn `block` draws at a time.
        """
        rng = np.random.default_rng(NOISE_SEED)
        blocks = math.ceil(n / (_DRAWS_FOR_A_PILOT_DRAW * block))
        times_far = []
        for _ in range(blocks):
            exact = self.draw(block, rng)
            if not np.isfinite(self.log_density(exact)).all():
                return 0  # A share that underflows even in float64 was lost before the rounding.
            moved = abs(self._uniforms(grid.snap(exact)) - self._uniforms(exact))
            times_far.append([(~(moved * bins <= _MOST_MOVE)).sum(axis=0) for bins in _BIN_COUNTS])
        shares = np.sum(times_far, axis=0).max(axis=1) / (blocks * block)
        pairs = zip(_BIN_COUNTS, shares.tolist(), strict=True)
        return next((bins for bins, share in pairs if _hides(bins, share, n)), 0)

    @np.errstate(all="ignore")
    def structures(self, recording: Recording, n: int) -> list[Structure]:
        width = math.prod(self.shape)
        block = max(min(n, _PILOT_BLOCK // width), 1)
        most = _DRAWS_FOR_A_PILOT_DRAW * _MOST_PILOT_BLOCKS * block
        bins = self._choose_bins(recording.grid, min(n, most), block)
        structure = partial(
            Structure,
            description=self._name,
            width=width,
            noun=self.noun,
            rule=self.rule,
            possible=partial(self._possible, recording),
            log_chances=partial(self._log_chances, recording),
        )
        if not bins:
            doubt = f"Rounded to {recording.grid}, the draws are too coarse for this law."
            return [structure(projections=[], doubt=doubt)]
        count = self._uniforms(np.ones((1, width))).size
        name = f"{self.meaning}, as normal scores"
        scores = attrgetter("scores")
        projection = Projection(name, scores, stats.norm(), per_row=count, explains=False)
        farthest = partial(self._farthest_out, recording)
        extremes = Search("extremes", farthest, "tail-heavy", "No draw is too extreme for the law.")
        structure = partial(
            structure,
            prepare=partial(self._prepare, bins),
            searches=[extremes],
            unexamined=f"Each score was judged in {bins:,} equally likely bins.",
        )
        if n > most:
            doubt = f"Only {most:,} draws of this law can be judged. Pass fewer."
            return [structure(projections=[projection._replace(first_rows=most)], doubt=doubt)]
        totals = pooling.moment_totals(scores, np.arange(count), self._name_score)
        return [structure(projections=[projection], totals=list(totals))]
