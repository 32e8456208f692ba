"""Two kinds of totals that vary too little, which the plain search of `block_totals.py` would miss.

Even blocks that begin anywhere. `block_totals.py` cuts the data into blocks from its first value
on. If stratified blocks begin part-way, those cuts fall inside them, and see only a trace of the
fault. So the blocks must be lined up, by finding their length and their *phase*, the remainder that
their starts leave when divided by the length. Trying every length and phase everywhere would take
too long, so there are three steps.

1. The running sum of independent scores wanders off. That of even blocks comes back to the same
   level after each block, so it stays flat whatever their length and phase. Find where it is
   flattest.
2. Try every length and every phase on a few blocks there.
3. Follow the best of them both ways, to find where the even blocks begin and end.

These steps take `sums`, the running sums of scores with mean 0 and variance 1. They only name
suspects, and `block_totals.py` bets on those.

A few totals that are all but equal, as after standardising each of six columns. A bet gains only a
few nats from each *line* (a row, a column or a slice), because the cells blur the values. With a
handful of lines that is not enough. But totals that were made equal agree to many digits, and that
is evidence of its own.

Why its p-value is valid. Given which values occur, every arrangement of them is equally likely.
Reveal the lines one after another. Once all of a line but its last value is known, its total comes
within d of the first line's only if that last value falls in one interval of width 2 d. The chance
of this is at most the most values that any such interval holds, over the number left in the urn.
The product of these chances over the lines bounds the p-value, which then pays for the choice of d.
The same goes for sums of squares.

Both methods are our own.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.data.arrangement import Scores
from workbench.validation.data.summaries import Chunk
from workbench.validation.values.sample import Floats

#: Totals that vary less than this multiple of their due show no more, since cells blur them.
LEAST_RATIO = 1e-3
#: A run is followed block by block only among at most so many blocks.
MOST_FOLLOWED = 2**18

#: A window's flatness is measured at this many evenly spaced points.
_POINTS_IN_A_WINDOW = 32
_SHORTEST_WINDOW = 2**8
#: The formula for flatness leaves out a factor, and so overstates it by about so many nats.
_USUAL_FLATNESS = 4
_LONGEST_BLOCK = 2**10
_FEWEST_BLOCKS = 6
#: Each length is tried on about `_VALUES_TRIED` values, or on `_BLOCKS_TRIED` blocks if more.
_VALUES_TRIED = 2**13
_BLOCKS_TRIED = 12
#: So many of the best lengths are followed beyond the stretch, with each of these guessed ratios.
_LENGTHS_FOLLOWED = 3
_GUESSED_RATIOS = (0.01, 0.05, 0.15, 0.4, 0.65)

#: With more lines than this, the bet on their totals is strong enough.
_MOST_LINES = 256
#: The distance d is rounded up to one of this many powers of two, and each is paid for.
_DISTANCE_CHOICES = 64


class Blocks(NamedTuple):
    """Blocks of `length` from `start` to `stop`, whose totals vary `ratio` times their due."""

    #: By how many nats the blocks stand out from what the best of their search shows by chance.
    excess: float
    length: int
    start: int
    stop: int
    ratio: float


class EvenStretch(NamedTuple):
    """A stretch that may hold even blocks, and by how many nats it stands out."""

    excess: float
    start: int
    stop: int


def nats_of_ratio(ratio: Floats, blocks: Floats | int) -> Floats:
    """Return how surprising it is that so many totals vary `ratio` times their due, in nats.

    This is the log likelihood ratio of that variance against the due one, for normal totals.
    """
    ratio = np.maximum(ratio, LEAST_RATIO)
    return np.asarray(blocks / 2 * (ratio - 1 - np.log(ratio)))


# Even blocks that begin anywhere.


def flattest_stretch(sums: Scores, shortest: int) -> EvenStretch:
    """Find the window in which the running sum keeps closest to a straight line.

    A random walk of T steps has a variance as low as v with a chance of about exp(-T / (8 v)).
    Even blocks of length m give it a variance of about m / 6, so each block adds 0.75 nats. The
    windows are long enough for several blocks of the `shortest` length.
    """
    slope = np.arange(_POINTS_IN_A_WINDOW) - (_POINTS_IN_A_WINDOW - 1) / 2
    slope /= np.linalg.norm(slope)
    hop = _POINTS_IN_A_WINDOW // 4
    best = EvenStretch(-math.inf, 0, 0)
    # A window's span is a power of two. Short ones cost most, so long data goes without them.
    least_span = max(_SHORTEST_WINDOW, 16 * shortest, sums.size // 2**11)
    span = 1 << (least_span - 1).bit_length()
    while span < sums.size:
        step = span // _POINTS_IN_A_WINDOW
        windows = sliding_window_view(sums[::step], _POINTS_IN_A_WINDOW)[::hop].astype(np.float64)
        variances = windows.var(axis=1) - (windows @ slope) ** 2 / _POINTS_IN_A_WINDOW
        flattest = int(variances.argmin())
        variance = max(float(variances[flattest]), 0.5)
        start = flattest * hop * step
        excess = span / (8 * variance) - math.log(len(windows)) - _USUAL_FLATNESS
        best = max(best, EvenStretch(excess, start, min(start + span, sums.size - 1)))
        span *= 2
    return best


def evenest_run(sums: Scores, length: int, phase: int) -> Blocks:
    """Find the run of blocks of this length and phase whose totals are likeliest to be too even.

    Each block gains or loses some nats for a guessed ratio. The best run ends where the running
    gain stands highest above its lowest point so far, and it begins at that point.
    """
    squares = np.diff(sums[phase::length]).astype(np.float64) ** 2 / length
    runs = []
    for ratio in _GUESSED_RATIOS:
        gains = np.append(0, np.cumsum(-math.log(ratio) - squares * (1 / ratio - 1)) / 2)
        last = int((gains - np.minimum.accumulate(gains)).argmax())
        first = int(gains[: last + 1].argmin())
        runs.append((float(gains[last] - gains[first]), first, last))
    gain, first, last = max(runs)
    return Blocks(
        excess=gain - math.log(sums.size),
        length=length,
        start=phase + first * length,
        stop=phase + last * length,
        ratio=float(squares[first:last].sum()) / max(last - first, 1),
    )


def lined_up(sums: Scores, stretch: EvenStretch, shortest: int) -> Blocks | None:
    """Find the length and phase that fit the middle of this stretch, and return their best run.

    Return None if the stretch is too short for a few blocks of the `shortest` length.
    """
    span = stretch.stop - stretch.start
    shortest = max(shortest, -(-sums.size // MOST_FOLLOWED))
    longest = min(span // _FEWEST_BLOCKS, _LONGEST_BLOCK)
    guesses = []
    for length in range(shortest, longest + 1):
        count = min(span // length, max(_VALUES_TRIED // length, _BLOCKS_TRIED))
        start = stretch.start + (span - count * length) // 2
        # Each column of this table holds the running sums at the cuts of one phase.
        table = sums[start : start + count * length].reshape(count, length)
        ratios = (np.diff(table, axis=0) ** 2).mean(axis=0) / length
        column = int(ratios.argmin())
        nats = float(nats_of_ratio(np.minimum(ratios[column], 1), count - 1))
        guesses.append((nats, length, (start + column) % length))
    best_guesses = sorted(guesses)[-_LENGTHS_FOLLOWED:]
    runs = [evenest_run(sums, length, phase) for _, length, phase in best_guesses]
    return max(runs, default=None)


# A few totals that are all but equal.


def _log_chance_of_equal_totals(values: Floats, totals: Floats) -> float:
    """Bound the log of the chance that lines of these values have totals so nearly equal."""
    spread = float(values.std())
    # Rounding in the sums themselves must not make totals look nearer than they are.
    error = 2.0**-45 * values.size / totals.size * float(abs(values).max())
    distance = float(abs(totals - totals[0]).max()) + error
    if not 0 < distance < 0.5 * spread < math.inf:
        return 0.0
    distance = spread * 2.0 ** max(math.ceil(math.log2(distance / spread)), -_DISTANCE_CHOICES)
    ordered = np.sort(values, axis=None)
    interval_stops = np.searchsorted(ordered, ordered + 2 * distance, "right")
    most_in_an_interval = int((interval_stops - np.arange(ordered.size)).max())
    # When the last value of a line is drawn, it and all the later lines are left in the urn.
    left_in_urn = values.size // totals.size * np.arange(totals.size - 1) + 1
    chances = np.minimum(most_in_an_interval / left_in_urn, 1)
    return float(np.log(chances).sum()) + math.log(_DISTANCE_CHOICES)


def equal_totals(chunk: Chunk) -> list[Pattern]:
    """Judge the totals and the sums of squares along each axis that has only a few lines.

    The patterns share a wealth of 1 evenly. There are none unless the chunk is the whole array.
    """
    if not chunk.is_whole:
        return []
    values = chunk.values
    patterns = []
    for axis, count in enumerate(values.shape):
        if not 3 <= count <= min(_MOST_LINES, values.size // 2):
            continue
        other_axes = tuple(other for other in range(values.ndim) if other != axis)
        lines = ("rows", "columns")[axis] if values.ndim == 2 else f"slices along axis {axis}"
        for noun, terms in (("totals", values), ("sums of squares", values**2)):
            log_chance = _log_chance_of_equal_totals(terms, terms.sum(axis=other_axes))
            nats = -log_chance - math.log(2 * values.ndim)
            winnings = Winnings.of_wealth(nats, strength=nats)
            text = f"The {noun} of the {count:,} {lines} are all but equal."
            patterns.append(Pattern(winnings, "totals-too-even", text))
    return patterns
