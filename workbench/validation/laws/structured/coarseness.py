"""How likely one exact value of a continuous law can be, given how the data was recorded.

A continuous law repeats a value only because of rounding, so a test of repeats must know the gaps
between the values that could have been recorded. The dtype and `rounding=` give a least gap. But
measured data is often rounded further without anybody saying so, and its repeats are no fault.

Such a grid shows in the values themselves. If a column was rounded to some step, then its values
are multiples of that step, and so their greatest common divisor is at least the step. The same
holds for the mantissas of values that were rounded to some number of digits or bits. A divisor can
only be too large, which makes a repeat look likelier than it is, and never raises a false alarm.
"""

import numpy as np

from workbench.formats import FORMATS
from workbench.validation.values.grids import FLOAT64, Recording
from workbench.validation.values.sample import Floats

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
