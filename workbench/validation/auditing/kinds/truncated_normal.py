"""fn(loc, scale, low, high, size), with the bounds in the values' own units."""

import math
from typing import Any

from scipy import stats

from workbench.validation.auditing.kind import Kind


def _law(loc: float, scale: float, low: float, high: float) -> Any:
    return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)


KIND = Kind(
    "truncated-normal",
    _law,
    ordinary=[(0.0, 1.0, -2.0, 2.0), (3.0, 0.5, 2.5, 5.0), (0.0, 1.0, 2.0, 4.0)],
    # Drawing until a value fits never ends for the last, so nothing waits behind it.
    extreme=[(0.0, 1.0, 0.0, math.inf), (0.0, 1.0, -(2.0**-6), 2.0**-6), (0.0, 1.0, 6.0, 7.0)],
    arguments="loc, scale, low, high, size",
    mistakes={
        "bounds taken in standard deviations": lambda *p: stats.truncnorm(*p[2:], *p[:2]),
    },
    probe=(0.0, 1.0, -2.0, 2.0),
)
