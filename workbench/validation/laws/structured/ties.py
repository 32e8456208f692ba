"""Equal values under a continuous law: how many rounding explains, and a search for more.

A continuous law repeats a value only because of rounding, so a test of repeats must know the gaps
between the values that could have been recorded. The dtype and `rounding=` give a least gap. But
measured data is often rounded further without anybody saying so, and its repeats are no fault.

`ApparentGrid` finds such a grid in the values themselves. If a column was rounded to some step, its
values are multiples of that step, so their greatest common divisor is at least the step: 1.25, 0.5
and 3.75 suggest 0.25. The same holds for the mantissas of values that were rounded to some number
of digits or bits. A divisor can only be too large, which makes a repeat look likelier than it is,
and never raises a false alarm.

An *atom* is a value that comes more often than that grid explains. A single law's test for atoms
needs many draws of one law. With a law for each element there may be few draws of each, or too many
elements to judge one by one. So `AtomSearch` looks for three signs: one element repeats a value;
many elements have the same value, as after clipping; or many lie at the same quantile of their
laws, as when the noise was clipped before it was scaled.

Each count is of independent events, so c of them in n trials of mean chance p have a chance of at
most (n p)**c / c!, as `base.log_poisson_bound` explains. A value's share of alpha is its chance p.
Those shares sum to 1 over all values, so the commonest may be picked after the data is seen. The
method is our own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.continuous import GRAIN
from workbench.validation.laws.structured.base import (
    NO_SUSPECT,
    Search,
    Suspect,
    pvalue_of_worst,
    worst_suspect,
)
from workbench.validation.values.grids import FLOAT64, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: The extra chance that any value may have, in place of `GRAIN`, among float64 values that have no
#: ties to show so coarse a grid.
_FINE_GRAIN = 2.0**-32
#: A column of fewer values has a large common divisor by chance, so all columns are then pooled.
_LEAST_ROWS = 8
#: Common divisors are sought in about so many rows, evenly spread.
_PROBED_ROWS = 64
#: Pooled columns are thinned to about so many values.
_POOLED_VALUES = 4096
#: Among all elements together, a value is a suspect only if it comes at least so many times.
_LEAST_TIES = 3
#: So many of the commonest values are judged.
_NOMINATED = 3
#: With fewer values, the grid of rounded data cannot be recognised.
_LEAST_VALUES = 8


def _leading_place(x: Floats, base: float) -> Floats:
    """Return the worth of each value's first digit: 100 for 345 in base 10."""
    return np.asarray(base ** np.floor(np.log(np.maximum(abs(x), 1e-290)) / np.log(base) + 1e-12))


def _common_step(columns: Floats, base: float, epsilon: float) -> Floats:
    """Find each column's greatest common divisor, or 0 if it has none that rounding explains.

    The values are counted in a unit that is a power of `base`, and just too large for a relative
    error of `epsilon` to matter.
    """
    unit = base * _leading_place(4 * epsilon * abs(columns).max(axis=0), base)
    divisor = np.gcd.reduce(np.round(columns / unit).astype(np.int64), axis=0)
    return np.asarray(np.where(abs(divisor) > 1, abs(divisor) * unit, 0))


class ApparentGrid:
    """The coarsest grids on which the columns of these distinct, finite rows may lie."""

    def __init__(self, rows: Floats, recording: Recording) -> None:
        self._grid = recording.grid
        epsilon = FORMATS[str(recording.dtype_grid)].epsilon
        if len(rows) < _LEAST_ROWS:
            rows = np.unique(rows.ravel()[:: max(rows.size // _POOLED_VALUES, 1)])[:, None]
        probe = rows[:: max(len(rows) // _PROBED_ROWS, 1)]
        self._mantissa_steps = {
            base: _common_step(probe / _leading_place(probe, base), base, epsilon)
            for base in (2.0, 10.0)
        }
        # Values that were rounded and then scaled show their step only by their ties.
        gaps = np.diff(np.sort(rows, axis=0), axis=0)
        has_ties = (gaps == 0).any(axis=0)
        least_gap = np.where(gaps > 0, gaps, np.ptp(rows)).min(axis=0, initial=np.ptp(rows))
        steps = [_common_step(probe, base, epsilon) for base in (2.0, 10.0)]
        self._step = np.max([*steps, np.where(has_ties, least_gap, 0)], axis=0)
        self._is_fine = self._grid == FLOAT64 and not has_ties.any()

    def gaps(self, rows: Floats) -> Floats:
        """Bound the distance from each value to any number that may have been recorded as it."""
        gaps = np.maximum(self._grid.gap(self._grid.snap(abs(rows)), 1), self._step)
        for base, step in self._mantissa_steps.items():
            if step.any():
                gaps = np.maximum(gaps, step * _leading_place(rows, base))
        return np.asarray(gaps)

    def log_chances(self, masses: Floats) -> Floats:
        """Bound the log of each row's chance, from the masses of its independent parts.

        Each part may have a grain more than its mass. One part always has the coarse grain, since
        the rows are distinct, and rows of one part would therefore never show ties.
        """
        grains = np.full(masses.shape[1], _FINE_GRAIN if self._is_fine else GRAIN)
        grains[0] = GRAIN
        bounded = np.fmin(np.maximum(masses, 0) + grains, 1)
        return np.asarray(np.log(bounded).sum(axis=1))


def _commonest(values: NDArray[Any]) -> list[tuple[Any, int]]:
    """Return the commonest few values with their counts, of those that come three times or more."""
    ordered = np.sort(values, axis=None)
    # A value that comes c times equals the one two places on c - 2 times.
    later = ordered[_LEAST_TIES - 1 :]
    tied, counts = np.unique(later[later == ordered[: later.size]], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_NOMINATED]
    return [(tied[i], int(counts[i]) + _LEAST_TIES - 1) for i in top]


def _commonest_in_columns(rows: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Return each column's commonest value, and how often that value comes."""
    ordered = np.sort(rows, axis=0)
    places = np.arange(len(rows))[:, None]
    starts = np.ones(rows.shape, bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    if starts.all():
        return ordered[0], np.ones(rows.shape[1], np.intp)
    lengths = places + 1 - np.maximum.accumulate(starts * places)
    return ordered[lengths.argmax(axis=0), np.arange(rows.shape[1])], lengths.max(axis=0)


def _log_tail_over_share(count: Any, trials: int, chance: Any) -> Floats:
    """Return the log of (trials * chance)**count / count!, divided by the share `chance`.

    The result never falls as the chance grows, so an upper bound may stand in for the true chance.
    """
    logs = count * np.log(trials) + (count - 1) * np.log(chance) - special.gammaln(count + 1)
    return np.asarray(logs)


@dataclass(frozen=True)
class AtomSearch:
    """The search for atoms in rows of continuous elements.

    `masses(rows, gaps)` bounds the chance that each element lies within a gap of its value, and
    `name(index)` names an element. `values(prepared)` gives the rows. `scores(prepared)` gives
    their normal scores. Leave `scores` out if the elements depend on each other: counts across
    elements are then not valid, and only single elements are searched.
    """

    recording: Recording
    masses: Callable[[Floats, Floats], Floats]
    name: Callable[[int], str]
    values: Callable[[Any], Floats]
    scores: Callable[[Any], Floats] | None = None

    def _chance_bounds(self, rows: Floats, apparent_grid: ApparentGrid) -> Floats:
        """Bound the chance that a sound sampler gives each element exactly its value."""
        return np.asarray(np.fmin(self.masses(rows, apparent_grid.gaps(rows)) + GRAIN, 1))

    def _in_one_element(self, rows: Floats, apparent_grid: ApparentGrid) -> Suspect:
        """Find the element that repeats one value most surprisingly."""
        values, counts = _commonest_in_columns(rows)
        tails = _log_tail_over_share(
            counts, len(rows), self._chance_bounds(values[None], apparent_grid)[0]
        )
        worst = int(tails.argmin())
        text = (
            f"In {counts[worst]:,} of {len(rows):,} draws, {self.name(worst)} equals "
            f"{number(values[worst])}."
        )
        return Suspect(pvalue_of_worst(tails[worst], counts.size), int(counts[worst]), text)

    def _of_one_value(self, rows: Floats, apparent_grid: ApparentGrid) -> Iterator[Suspect]:
        """Judge the values that are commonest among all the elements together."""
        for value, count in _commonest(rows):
            chance = self._chance_bounds(np.full((1, rows.shape[1]), value), apparent_grid).mean()
            pvalue = pvalue_of_worst(float(_log_tail_over_share(count, rows.size, chance)), 1)
            yield Suspect(pvalue, count, f"{count:,} of {rows.size:,} equal {number(value)}.")

    def _at_one_quantile(
        self, rows: Floats, z: Floats, apparent_grid: ApparentGrid
    ) -> Iterator[Suspect]:
        """Judge the quantiles at which most values lie, in cells that each have the mass `GRAIN`.

        If the data is rounded as declared, the scores `z` are exactly normal and the p-value is a
        bound. Rounding that nobody declared gathers the scores in lumps. A lump is allowed the
        median chance of its values, which is a courtesy to such data and no strict bound.
        """
        cells = (special.ndtr(z) / GRAIN).astype(np.int32)
        for cell, count in _commonest(cells):
            if _log_tail_over_share(count, rows.size, GRAIN) >= 0:
                continue
            holding = (cells == cell).any(axis=1)
            masses = self._chance_bounds(rows[holding], apparent_grid)[cells[holding] == cell]
            pvalue = pvalue_of_worst(
                float(_log_tail_over_share(count, rows.size, np.median(masses))), 1
            )
            text = (
                f"{count:,} of {rows.size:,} lie at the {cell * GRAIN:.4g} quantile of their laws."
            )
            yield Suspect(pvalue, count, text)

    def _worst(self, prepared: Any) -> Suspect:
        rows = self.values(prepared)
        if rows.size < _LEAST_VALUES:
            return NO_SUSPECT
        apparent_grid = ApparentGrid(rows, self.recording)
        found = [self._in_one_element(rows, apparent_grid)]
        if self.scores is not None:
            quantiles = self._at_one_quantile(rows, self.scores(prepared), apparent_grid)
            for suspects in (self._of_one_value(rows, apparent_grid), quantiles):
                found.append(min(suspects, default=NO_SUSPECT))
        worst = worst_suspect(found)
        return worst._replace(text=f"One value comes too often for a continuous law. {worst.text}")

    def search(self) -> Search:
        pass_message = "No value comes more often than the data's grid explains."
        return Search("atoms", self._worst, "atom", pass_message, leads=False)
