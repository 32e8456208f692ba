"""Values that come again and again, although each element has a continuous law.

A single law's `atoms` test needs many draws of one law. With a law for each element there may be
few draws of each, or too many elements to judge one by one. An atom then shows in one of three
ways: one element repeats a value; many elements have the same value, as after clipping; or many
lie at the same quantile of their own laws, as when the noise was clipped before it was scaled.

Each count is of independent events whose chances are bounded by what rounding explains, so it obeys
a Poisson bound. A value's share of alpha is its own chance. Those shares sum to 1 over all values,
so the commonest ones may be picked after the data is seen.

How likely one exact value of a continuous law can be, given how the data was recorded.

A continuous law repeats a value only because of rounding, so a test of repeats must know the gaps
between the values that could have been recorded. The dtype and `rounding=` give a least gap. But
measured data is often rounded further without anybody saying so, and its repeats are no fault.

Such a grid shows in the values themselves. If a column was rounded to some step, then its values
are multiples of that step, and so their greatest common divisor is at least the step. The same
holds for the mantissas of values that were rounded to some number of digits or bits. A divisor can
only be too large, which makes a repeat look likelier than it is, and never raises a false alarm.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.structured.base import (
    NO_SUSPECT,
    Search,
    Suspect,
    paid,
    worst_suspect,
)
from workbench.validation.values.grids import FLOAT64, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: Sound samplers start from uniforms on a grid, so any value may have this much more than its due.
GRAIN = 2.0**-22
#: The same for float64 values among which no ties show that the grid is so coarse.
_FINE_GRAIN = 2.0**-32
#: A column of fewer values has a large common divisor by chance, so all columns are then pooled.
_LEAST_ROWS = 8
_PROBED_ROWS, _POOLED_VALUES = 64, 4096


def _leading_place(x: Floats, base: float) -> Floats:
    return np.asarray(base ** np.floor(np.log(np.maximum(abs(x), 1e-290)) / np.log(base) + 1e-12))


def _common_step(columns: Floats, base: float, epsilon: float) -> Floats:
    """Find each column's greatest common divisor, or 0 if it has none that rounding explains."""
    unit = base * _leading_place(4 * epsilon * abs(columns).max(axis=0), base)
    divisor = np.gcd.reduce(np.round(columns / unit).astype(np.int64), axis=0)
    return np.asarray(np.where(abs(divisor) > 1, abs(divisor) * unit, 0))


class Coarseness:
    """The coarsest grids on which the columns of these distinct, finite rows may lie."""

    def __init__(self, rows: Floats, recording: Recording) -> None:
        self._grid = recording.grid
        epsilon = FORMATS[str(recording.own_floats)].epsilon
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
        """Bound the distance from each value to all that may have been recorded as it."""
        gaps = np.maximum(self._grid.gap(self._grid.snap(abs(rows)), 1), self._step)
        for base, step in self._mantissa_steps.items():
            if step.any():
                gaps = np.maximum(gaps, step * _leading_place(rows, base))
        return np.asarray(gaps)

    def log_chances(self, masses: Floats) -> Floats:
        """Bound the log of each row's chance, from the masses of its independent parts.

        One part always has the coarse grain, since a row of one part cannot show ties but by
        repeating.
        """
        grains = np.full(masses.shape[1], _FINE_GRAIN if self._is_fine else GRAIN)
        grains[0] = GRAIN
        bounded = np.fmin(np.maximum(masses, 0) + grains, 1)
        return np.asarray(np.log(bounded).sum(axis=1))


_LEAST_TIES, _NOMINATED = 3, 3
#: With fewer values, the grid of rounded data cannot be recognised.
_LEAST_VALUES = 8


def _commonest(values: NDArray[Any]) -> list[tuple[Any, int]]:
    ordered = np.sort(values, axis=None)
    # A value that comes c times equals the one two places on c - 2 times.
    later = ordered[_LEAST_TIES - 1 :]
    tied, counts = np.unique(later[later == ordered[: later.size]], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_NOMINATED]
    return [(tied[i], int(counts[i]) + _LEAST_TIES - 1) for i in top]


def _commonest_in_columns(rows: Floats) -> tuple[Floats, NDArray[np.intp]]:
    ordered = np.sort(rows, axis=0)
    places = np.arange(len(rows))[:, None]
    starts = np.ones(rows.shape, bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    if starts.all():
        return ordered[0], np.ones(rows.shape[1], np.intp)
    lengths = places + 1 - np.maximum.accumulate(starts * places)
    return ordered[lengths.argmax(axis=0), np.arange(rows.shape[1])], lengths.max(axis=0)


def _log_tail_over_share(count: Any, trials: int, chance: Any) -> Floats:
    """Return Markov's bound of `bounds.py` over the chance. It only grows with that chance."""
    logs = count * np.log(trials) + (count - 1) * np.log(chance) - special.gammaln(count + 1)
    return np.asarray(logs)


@dataclass(frozen=True)
class Ties:
    """`masses(rows, gaps)` bounds the chance that each element lies within a gap of its value.

    `values(prepared)` gives the rows. `scores(prepared)` gives their normal scores, and is left out
    where the elements depend on each other.
    """

    recording: Recording
    masses: Callable[[Floats, Floats], Floats]
    name: Callable[[int], str]
    values: Callable[[Any], Floats]
    scores: Callable[[Any], Floats] | None = None

    def _allowed(self, rows: Floats, coarseness: Coarseness) -> Floats:
        return np.asarray(np.fmin(self.masses(rows, coarseness.gaps(rows)) + GRAIN, 1))

    def _in_one_element(self, rows: Floats, coarseness: Coarseness) -> Suspect:
        values, counts = _commonest_in_columns(rows)
        tails = _log_tail_over_share(counts, len(rows), self._allowed(values[None], coarseness)[0])
        worst = int(tails.argmin())
        text = (
            f"In {counts[worst]:,} of {len(rows):,} draws, {self.name(worst)} equals "
            f"{number(values[worst])}."
        )
        return Suspect(paid(tails[worst], counts.size), int(counts[worst]), text)

    def _of_one_value(self, rows: Floats, coarseness: Coarseness) -> Iterator[Suspect]:
        for value, count in _commonest(rows):
            chance = self._allowed(np.full((1, rows.shape[1]), value), coarseness).mean()
            pvalue = paid(float(_log_tail_over_share(count, rows.size, chance)), 1)
            yield Suspect(pvalue, count, f"{count:,} of {rows.size:,} equal {number(value)}.")

    def _at_one_quantile(
        self, rows: Floats, z: Floats, coarseness: Coarseness
    ) -> Iterator[Suspect]:
        """Scores are exactly normal, but rounding that nobody declared gathers them in lumps.

        The p-value is a bound where the rounding is the declared one. The allowance for a lump is
        only the typical one of its values, which is a courtesy to data that is not as declared.
        """
        cells = (special.ndtr(z) / GRAIN).astype(np.int32)
        for cell, count in _commonest(cells):
            if _log_tail_over_share(count, rows.size, GRAIN) >= 0:
                continue
            holding = (cells == cell).any(axis=1)
            masses = self._allowed(rows[holding], coarseness)[cells[holding] == cell]
            pvalue = paid(float(_log_tail_over_share(count, rows.size, np.median(masses))), 1)
            text = (
                f"{count:,} of {rows.size:,} lie at the {cell * GRAIN:.4g} quantile of their laws."
            )
            yield Suspect(pvalue, count, text)

    def _worst(self, prepared: Any) -> Suspect:
        rows = self.values(prepared)
        if rows.size < _LEAST_VALUES:
            return NO_SUSPECT
        coarseness = Coarseness(rows, self.recording)
        found = [self._in_one_element(rows, coarseness)]
        if self.scores is not None:
            quantiles = self._at_one_quantile(rows, self.scores(prepared), coarseness)
            for suspects in (self._of_one_value(rows, coarseness), quantiles):
                found.append(min(suspects, default=NO_SUSPECT))
        worst = worst_suspect(found)
        return worst._replace(text=f"One value comes too often for a continuous law. {worst.text}")

    def search(self) -> Search:
        pass_message = "No value comes more often than the data's grid explains."
        return Search("atoms", self._worst, "atom", pass_message, leads=False)
