"""Rows or columns whose totals are all but equal, as after standardising each of a few columns.

A bet on totals that vary too little gains only a few nats from each line, because the cells blur
the values. With a handful of lines that is not enough. But totals that were *made* equal agree to
many digits, and that is evidence of its own.

Reveal the lines one after another. Once all of a line but its last value is known, its total comes
within d of the first line's only if that value falls in one interval of width 2 d. The chance of
this is at most the most values that any such interval holds, over the number left in the urn. The
product of these chances bounds the p-value. The same goes for sums of squares.
"""

import math

import numpy as np

from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.data.groups import Chunk
from workbench.validation.values.sample import Floats

_MOST_LINES = 256
#: The distance d is rounded up to a power of two. So many are possible, and each is paid for.
_POWERS = 64


def _log_chance(values: Floats, totals: Floats) -> float:
    """The log of a bound on the chance that lines of these values have totals so nearly equal."""
    spread = float(values.std())
    # Rounding in the sums themselves must not make totals look nearer than they are.
    error = 2.0**-45 * values.size / totals.size * float(abs(values).max())
    distance = float(abs(totals - totals[0]).max()) + error
    if not 0 < distance < 0.5 * spread < math.inf:
        return 0.0
    distance = spread * 2.0 ** max(math.ceil(math.log2(distance / spread)), -_POWERS)
    ordered = np.sort(values, axis=None)
    reached = np.searchsorted(ordered, ordered + 2 * distance, "right")
    fullest = int((reached - np.arange(ordered.size)).max())
    # When the last value of a line is drawn, it and all the later lines are left in the urn.
    left = values.size // totals.size * np.arange(totals.size - 1) + 1
    return float(np.log(np.minimum(fullest / left, 1)).sum()) + math.log(_POWERS)


def equal_totals(chunk: Chunk) -> list[Pattern]:
    """The patterns of a whole array, which together have a wealth of 1."""
    values, patterns = chunk.values, []
    for axis, count in enumerate(values.shape) if chunk.is_whole else ():
        if not 3 <= count <= min(_MOST_LINES, values.size // 2):
            continue
        others = tuple(other for other in range(values.ndim) if other != axis)
        lines = ("rows", "columns")[axis] if values.ndim == 2 else f"slices along axis {axis}"
        for noun, terms in (("totals", values), ("sums of squares", values**2)):
            nats = -_log_chance(terms, terms.sum(axis=others)) - math.log(2 * values.ndim)
            text = f"The {noun} of the {count:,} {lines} are all but equal."
            patterns.append(
                Pattern(Winnings(math.exp(-max(nats, 0)), nats), "totals-too-even", text)
            )
    return patterns
