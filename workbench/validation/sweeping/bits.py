"""Which bits of its words a value depends on."""

import numpy as np

from workbench.validation.auditing.exact.lanes import Lanes, random_words
from workbench.validation.auditing.exact.rig import are_equal
from workbench.validation.forcing.tape import ONES, Words

_POINTS = 32


def _steps(lanes: Lanes, points: Words, column: int) -> Words:
    """Neighbouring inputs with different values, found by bisecting this word towards its ends."""
    low = np.tile(points, (2, 1))
    high = low.copy()
    low[: len(points), column], high[len(points) :, column] = 0, ONES
    at_low = lanes.values(low)
    differ = np.flatnonzero(~are_equal(at_low, lanes.values(high)))
    differ = np.random.default_rng(0).permutation(differ)[:_POINTS]
    low, high, at_low = low[differ], high[differ], at_low[differ]
    while (high[:, column] - low[:, column] > 1).any():
        middle = low.copy()
        middle[:, column] += (high[:, column] - low[:, column]) // 2
        same = are_equal(lanes.values(middle), at_low)
        low[same], high[~same] = middle[same], middle[~same]
    return np.concatenate([low, high])


def bits_that_matter(lanes: Lanes) -> list[int]:
    """A mask for each of a value's words.

    A low bit may matter at only one input in millions, as in u < p. That input lies at a step of
    the sampler, so bits are flipped at steps too. A second round finds steps that span two words.
    """
    points = np.concatenate(
        [lanes.ends, random_words(np.random.default_rng(1), _POINTS, lanes.width)]
    )
    for column in [*range(lanes.width)] * min(lanes.width, 2):
        points = np.concatenate([points, _steps(lanes, points, column)])
    return lanes.bits_that_matter(points)
