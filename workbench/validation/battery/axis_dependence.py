"""Whether a value tells anything about its neighbour along an axis of the array."""

import numpy as np

from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.pairs import CHART, LEAST_PAIRS, dependence, pair_table
from workbench.validation.data.groups import Chunk
from workbench.validation.data.sums import Sums


def _count(chunk: Chunk) -> Sums:
    shape, tables = chunk.values.shape, Sums()
    for axis in range(len(shape)) if sum(length > 1 for length in shape) > 1 else ():
        along = np.moveaxis(chunk.groups, axis, 0)
        for start in (0, 1):
            first, second = along[start:-1:2], along[start + 1 :: 2]
            if first.size >= LEAST_PAIRS:
                tables[axis, start] = pair_table(first, second, chunk)
    return tables


def axis_dependence(evidence: Evidence) -> Result:
    calm = "No dependence shows between neighbours along any axis."
    subject = "Neighbours along axis {}"
    return dependence(evidence, evidence.counted, "dependent-along-an-axis", subject, calm)


TEST = Test(
    "axis-dependence",
    "independence",
    0.5,
    axis_dependence,
    applies=lambda evidence: bool(evidence.counted),
    count=_count,
    chart=CHART,
    telling=80,
)
