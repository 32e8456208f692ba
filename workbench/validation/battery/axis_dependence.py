"""Whether a value tells anything about its neighbour along an axis of the array."""

import numpy as np

from workbench.validation.battery import lags
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.pairs import CHART, LEAST_PAIRS, dependence, pair_table
from workbench.validation.data.groups import Chunk
from workbench.validation.data.sums import Sums

_LEAST_SEARCHED = 64


def _count(chunk: Chunk) -> Sums:
    shape, tables = chunk.values.shape, Sums()
    for axis in range(len(shape)) if sum(length > 1 for length in shape) > 1 else ():
        along = np.moveaxis(chunk.groups, axis, 0)
        for start in (0, 1):
            first, second = along[start:-1:2], along[start + 1 :: 2]
            if first.size >= LEAST_PAIRS:
                tables[axis, start] = pair_table(first, second, chunk.grouping)
    return tables


def axis_dependence(evidence: Evidence) -> Result:
    """The search of the flat sequence has met every lag along every axis, but only as a whole.

    A fault within a few columns is a stretch only if the values are taken down the columns.
    """
    data = evidence.varied(2 * LEAST_PAIRS)
    longest = max(data.long_axes[:-1], key=data.grades.shape.__getitem__, default=None)
    is_long = longest is not None and data.grades.shape[longest] >= _LEAST_SEARCHED
    searched = lags.correlations(data, longest) if is_long else ()
    calm = "No dependence shows between neighbours along any axis."
    code, subject = "dependent-along-an-axis", "Neighbours along axis {}"
    return dependence(evidence, evidence.counted, searched, code, subject, calm)


TEST = Test(
    "axis-dependence",
    "independence",
    0.4,
    axis_dependence,
    applies=lambda evidence: bool(evidence.counted),
    count=_count,
    chart=CHART,
    searches=True,
    telling=70,
)
