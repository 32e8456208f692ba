"""How to recognise a fault among real draws, once forced words have shown what it looks like."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.single_values import NOT_FINITE
from workbench.validation.exact.forced_call import CallResult, ForcedCall
from workbench.validation.programs.source import Comparison

#: A longer row is not written out in a witness.
_LONGEST_WRITTEN_ROW = 8


class FaultPattern(NamedTuple):
    """How to recognise a fault among real draws, both here and in a witness's source.

    A faulty number lies from `low` to `high`. If those are NaN, the fault is a value that is not
    finite, a breakdown or a row, as the `code` and `row` say.
    """

    code: str
    low: float = math.nan
    high: float = math.nan
    #: For a law of rows, a short row of integers that cannot occur.
    row: list[Any] | None = None

    @classmethod
    def from_values(cls, call: ForcedCall, code: str, values: list[Any]) -> Self:
        """Generalise from the impossible values that forced words gave, of which the first leads.

        Real draws may never repeat a forced value exactly. So if the first value lies beyond an end
        of the law, the pattern takes in everything from the nearest such value outwards. A value in
        a hole of the support, such as a masked class, stands for itself alone.
        """
        if code == NOT_FINITE or not values:
            return cls(code)
        if not call.support.laws:
            row = values[0]
            can_be_written = row.dtype.kind in "iu" and row.size <= _LONGEST_WRITTEN_ROW
            return cls(code, row=row.tolist() if can_be_written else None)
        law = call.support.laws[0]
        x = np.array(values, np.float64)
        median = law.lower_quantile(np.array([0.5]))[0]
        if x[0] > median and not law.above(x[:1])[0]:
            too_high = x[(x > median) & (law.above(x) == 0)]
            return cls(code, low=float(too_high.min()), high=math.inf)
        if x[0] < median and not law.below(x[:1])[0]:
            too_low = x[(x < median) & (law.below(x) == 0)]
            return cls(code, low=-math.inf, high=float(too_low.max()))
        return cls(code, low=float(x[0]), high=float(x[0]))

    def matches(self, result: CallResult) -> NDArray[np.intp]:
        """Return the indices of the draws that fit the pattern."""
        if result.breakdown or result.values.ndim > 1:
            return result.draws_with(self.code)
        if math.isnan(self.low):
            return np.flatnonzero(~np.isfinite(result.values) & (self.code == NOT_FINITE))
        return np.flatnonzero((result.values >= self.low) & (result.values <= self.high))

    @property
    def comparison(self) -> Comparison | None:
        """The test that a faulty number passes, or None if the fault is no finite number."""
        if math.isnan(self.low):
            return None
        if self.low == self.high:
            return Comparison("==", self.low)
        return Comparison(">=", self.low) if self.high == math.inf else Comparison("<=", self.high)
