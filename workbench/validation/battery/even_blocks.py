"""The search for blocks with nearly equal totals, in a stretch that may begin anywhere.

`block_totals.py` cuts the data into blocks from its first value on. If stratified blocks begin
part-way, those cuts fall inside them, and see only a trace of the fault. So the blocks must be
lined up, by finding their length and their *phase*, the remainder that their starts leave when
divided by the length. Trying every length and phase everywhere would take too long, so there are
three steps.

1. The running sum of independent scores wanders off. That of even blocks comes back to the same
   level after each block, so it stays flat whatever their length and phase. Find where it is
   flattest.
2. Try every length and every phase on a few blocks there.
3. Follow the best of them both ways, to find where the even blocks begin and end.

Everything here takes `sums`, the running sums of scores with mean 0 and variance 1. The search only
names suspects, and `block_totals.py` judges them.

Rows or columns whose totals are all but equal, as after standardising each of a few columns.

A bet on totals that vary too little gains only a few nats from each line, because the cells blur
the values. With a handful of lines that is not enough. But totals that were *made* equal agree to
many digits, and that is evidence of its own.

Reveal the lines one after another. Once all of a line but its last value is known, its total comes
within d of the first line's only if that value falls in one interval of width 2 d. The chance of
this is at most the most values that any such interval holds, over the number left in the urn. The
product of these chances bounds the p-value. The same goes for sums of squares.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.data.arrangement import Scores
from workbench.validation.data.summaries import Chunk
from workbench.validation.values.sample import Floats

#: Totals that vary less than this multiple of their due are no more telling, since cells blur them.
LEAST_RATIO = 1e-3
_RATIOS_OF_RUNS = (0.01, 0.05, 0.15, 0.4, 0.65)
_POINTS_IN_A_WINDOW, _SHORTEST_WINDOW = 32, 2**8
#: The formula for flatness leaves out a factor, and so overstates it by about so many nats.
_USUAL_FLATNESS = 4
_LONGEST_BLOCK, _FEWEST_BLOCKS = 2**10, 6
#: Each length is tried on about so many values, or on so many blocks if that is more.
_VALUES_TRIED, _BLOCKS_TRIED = 2**13, 12
#: So many of the best lengths are followed beyond the stretch.
_GUESSES = 3
#: A run is followed block by block only among at most so many blocks.
MOST_FOLLOWED = 2**18


class Blocks(NamedTuple):
    """Blocks of `length` from `start` to `stop`, whose totals vary `ratio` times their due."""

    #: By how many nats they stand out from what the best of their search shows by chance.
    excess: float
    length: int
    start: int
    stop: int
    ratio: float


class Stretch(NamedTuple):
    """A stretch that may hold even blocks, and by how many nats it stands out."""

    excess: float
    start: int
    stop: int


def nats_of_ratio(ratio: Floats, blocks: Floats | int) -> Floats:
    """The log likelihood ratio of a variance, if the totals were normal."""
    ratio = np.maximum(ratio, LEAST_RATIO)
    return np.asarray(blocks / 2 * (ratio - 1 - np.log(ratio)))


def flattest_stretch(sums: Scores, shortest: int) -> Stretch:
    """Find the window in which the running sum keeps closest to a straight line.

    A random walk of T steps has a variance as low as v with a chance of about exp(-T / (8 v)).
    Even blocks of length m give it a variance of about m / 6, so each adds 0.75 nats. The windows
    are long enough for several blocks of the `shortest` length.
    """
    slope = np.arange(_POINTS_IN_A_WINDOW) - (_POINTS_IN_A_WINDOW - 1) / 2
    slope /= np.linalg.norm(slope)
    best = Stretch(-math.inf, 0, 0)
    # The span is a power of two. Short ones cost most, so long data goes without them.
    span = 1 << (max(_SHORTEST_WINDOW, 16 * shortest, sums.size // 2**11) - 1).bit_length()
    while span < sums.size:
        step, hop = span // _POINTS_IN_A_WINDOW, _POINTS_IN_A_WINDOW // 4
        windows = sliding_window_view(sums[::step], _POINTS_IN_A_WINDOW)[::hop].astype(np.float64)
        variances = windows.var(axis=1) - (windows @ slope) ** 2 / _POINTS_IN_A_WINDOW
        flattest = int(variances.argmin())
        variance, start = max(float(variances[flattest]), 0.5), flattest * hop * step
        excess = span / (8 * variance) - math.log(len(windows)) - _USUAL_FLATNESS
        best = max(best, Stretch(excess, start, min(start + span, sums.size - 1)))
        span *= 2
    return best


def evenest_run(sums: Scores, length: int, phase: int) -> Blocks:
    """Find the run of blocks of this length and phase whose totals are likeliest to be too even.

    Each block gains or loses some nats for a guessed ratio. The best run ends where the running
    gain stands highest above its lowest point so far, and it begins at that point.
    """
    squares = np.diff(sums[phase::length]).astype(np.float64) ** 2 / length
    runs = []
    for ratio in _RATIOS_OF_RUNS:
        gains = np.append(0, np.cumsum(-math.log(ratio) - squares * (1 / ratio - 1)) / 2)
        last = int((gains - np.minimum.accumulate(gains)).argmax())
        first = int(gains[: last + 1].argmin())
        runs.append((float(gains[last] - gains[first]), first, last))
    gain, first, last = max(runs)
    seen = float(squares[first:last].sum()) / max(last - first, 1)
    start, stop = phase + first * length, phase + last * length
    return Blocks(gain - math.log(sums.size), length, start, stop, seen)


def lined_up(sums: Scores, stretch: Stretch, shortest: int) -> Blocks | None:
    """Find the length and phase that fit the middle of this stretch, and return their best run.

    There is none if the stretch is too short for a few blocks of the `shortest` length.
    """
    span = stretch.stop - stretch.start
    longest = min(span // _FEWEST_BLOCKS, _LONGEST_BLOCK)
    lengths = range(max(shortest, -(-sums.size // MOST_FOLLOWED)), longest + 1)
    guesses = []
    for length in lengths:
        count = min(span // length, max(_VALUES_TRIED // length, _BLOCKS_TRIED))
        start = stretch.start + (span - count * length) // 2
        # Each column of this table holds the running sums at the cuts of one phase.
        table = sums[start : start + count * length].reshape(count, length)
        ratios = (np.diff(table, axis=0) ** 2).mean(axis=0) / length
        column = int(ratios.argmin())
        nats = float(nats_of_ratio(np.minimum(ratios[column], 1), count - 1))
        guesses.append((nats, length, (start + column) % length))
    runs = [evenest_run(sums, length, phase) for _, length, phase in sorted(guesses)[-_GUESSES:]]
    return max(runs, default=None)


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
