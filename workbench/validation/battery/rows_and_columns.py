"""The test for one row or column that is unlike the others: shifted, wider, misshapen or in order.

The problem. A few odd values among many hardly move the distribution of the whole.

The search. Every *line* of the array (a row, a column, or a slice along any axes) is measured for
seven kinds of fault. Four are the means of its scores (see `data/arrangement.py`), of which the
first two show a shift and a wrong spread. The fifth is its shape: its counts in all the cells. The
last two are a trend along the line, and neighbours that are alike; a sorted line has both. An array
that was flattened still has its columns, as every k-th value, so that *hidden width* k is sought
too.

Why the p-value is valid. The worst line of each kind gets a bet (see `betting.py`). For a mean, the
line is drawn first from an urn of all the data, with no clue. For a trend or for neighbours, the
urn holds the line's own values, and the clue is the place or the value before. A shape gets no bet,
but the bound of `exact.independence_pvalue` on the line's counts against those of all other values.

How the wealth of 1 is shared. It goes evenly to each way to slice the array and to the hidden
widths, among which `share_of_length` splits it. Within one slicing it goes evenly to every line and
kind of fault. A shape's p-value is divided by that same share.

The method is our own.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import fft, special

from workbench.validation.battery import betting
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.data.arrangement import LEVEL, MAGNITUDE, Arrangement, Codes
from workbench.validation.values.sample import Floats

SHORTEST_LINE = 16
#: The kinds of fault from 0 to 3 are the means of a line's scores. These are the others.
_SHAPE, _TREND, _NEIGHBOURS = 4, 5, 6
_KINDS_OF_FAULT = 7
#: A line that stands out from the best that chance gives by fewer nats is not worth a bet.
_LEAST_EXCESS = 3
#: For a bet on a trend, a place in the line is rounded to one of this many steps.
_STEPS_OF_A_TREND = 32
_VALUES_AT_ONCE = 2**17
#: A hidden width is sought in the first `_MOST_FOLDED` values, and must have at least this z.
_WIDEST_HIDDEN = 2048
_MOST_FOLDED = 2**18
_LEAST_Z_OF_A_WIDTH = 6.0


def _trend_scores(steps: int) -> Floats:
    """Return the normal scores that a sorted line would have, at so many evenly spaced places."""
    scores = special.ndtri((np.arange(steps) + 0.5) / steps)
    return np.asarray(scores / scores.std())


def _surprises(data: Arrangement, lines: Codes) -> Floats:
    """For each line and each kind of fault, estimate the nats by which the line shows that fault.

    Each estimate is half the square of a z, or for a shape half the excess of Pearson's statistic.
    """
    count, length = lines.shape
    kinds_of_cell = data.counts.size
    due = length * data.shares
    trend = _trend_scores(length).astype(np.float32)
    nats = np.zeros((count, _KINDS_OF_FAULT))
    step = max(_VALUES_AT_ONCE // length, 1)
    for first in range(0, count, step):
        cells = lines[first : first + step]
        found = nats[first : first + step]
        # Giving each line its own range of codes lets one call count the cells of all the lines.
        codes = cells + kinds_of_cell * np.arange(len(cells))[:, None]
        counts = np.bincount(codes.ravel(), minlength=len(cells) * kinds_of_cell)
        excess = counts.reshape(len(cells), -1) - due
        found[:, : len(data.scores)] = (excess @ data.scores.T) ** 2 / (2 * length)
        found[:, _SHAPE] = (excess**2 @ (1 / (due + 1)) - (due / (due + 1)).sum()) / 2
        levels = data.scored(cells, LEVEL)
        levels -= levels.mean(axis=1, keepdims=True)
        variances = np.maximum(np.einsum("ij,ij->i", levels, levels) / length, 0.5)
        found[:, _TREND] = (levels @ trend) ** 2 / variances / (2 * length)
        neighbours = np.einsum("ij,ij->i", levels[:, 1:], levels[:, :-1])
        found[:, _NEIGHBOURS] = (neighbours / variances) ** 2 / (2 * length)
    return nats


def _bet_on_a_mean(data: Arrangement, cells: Codes, name: str, score: int, share: float) -> Pattern:
    winnings = betting.bet(
        clues=np.zeros_like(cells),
        outcomes=cells,
        urn=data.counts,
        strategies=betting.leaning(np.ones(1), data.scores[score]),
        share=share,
    )
    is_high = np.bincount(cells, minlength=data.counts.size) @ data.scores[score] > 0
    if score == LEVEL:
        how = "higher than" if is_high else "lower than"
    elif score == MAGNITUDE:
        how = "more spread out than" if is_high else "less spread out than"
    else:
        how = "distributed differently from"
    return Pattern(winnings, "line-off", f"{name} has values that are {how} the rest.")


def _judge_shape(data: Arrangement, cells: Codes, name: str, share: float) -> Pattern:
    in_line = np.bincount(cells, minlength=data.counts.size)
    pvalue = min(independence_pvalue(np.array([in_line, data.counts - in_line])) / share, 1)
    # The strength is halved, so that a bet which names the difference goes first on a tie.
    strength = float(special.rel_entr(in_line, cells.size * data.shares).sum()) / 2
    text = f"{name} has values that are distributed differently from the rest."
    return Pattern(Winnings(pvalue, strength), "line-off", text)


def _bet_on_a_trend(data: Arrangement, cells: Codes, name: str, share: float) -> Pattern:
    level = data.scores[LEVEL]
    steps = min(cells.size, _STEPS_OF_A_TREND)
    winnings = betting.bet(
        clues=np.arange(cells.size) * steps // cells.size,
        outcomes=cells,
        urn=np.bincount(cells, minlength=level.size),
        strategies=betting.correlated(_trend_scores(steps), level, data.shares),
        share=share,
    )
    direction = "rise" if level[cells] @ _trend_scores(cells.size) > 0 else "fall"
    return Pattern(winnings, "line-in-order", f"{name} has values that {direction} along it.")


def _bet_on_neighbours(data: Arrangement, cells: Codes, name: str, share: float) -> Pattern:
    level = data.scores[LEVEL]
    winnings = betting.bet(
        clues=cells[:-1],
        outcomes=cells[1:],
        urn=np.bincount(cells[1:], minlength=level.size),
        strategies=betting.correlated(level, level, data.shares),
        share=share,
    )
    text = f"{name} has neighbours that depend on each other."
    overall_rise = int(cells[-1]) - int(cells[0])
    if (np.diff(cells.astype(int)) * overall_rise >= 0).all():
        text = f"{name} is sorted."
    return Pattern(winnings, "line-in-order", text)


def _worst_lines(
    data: Arrangement, lines: Codes, name_of: Callable[[int], str], share: float
) -> Iterator[Pattern]:
    """Judge the worst line for each kind of fault. `share` is the wealth for all these lines."""
    nats = _surprises(data, lines)
    share /= len(lines) * _KINDS_OF_FAULT
    for kind, number in enumerate(nats.argmax(axis=0).tolist()):
        if nats[number, kind] > math.log(len(lines)) + _LEAST_EXCESS:
            cells = lines[number]
            name = name_of(number)
            if kind == _SHAPE:
                yield _judge_shape(data, cells, name, share)
            elif kind == _TREND:
                yield _bet_on_a_trend(data, cells, name, share)
            elif kind == _NEIGHBOURS:
                yield _bet_on_neighbours(data, cells, name, share)
            else:
                yield _bet_on_a_mean(data, cells, name, kind, share)


def _widest_sought(data: Arrangement) -> int:
    """Return the widest hidden width whose columns would be long enough to judge."""
    return min(data.n // SHORTEST_LINE, _WIDEST_HIDDEN)


def _hidden_width(data: Arrangement) -> int | None:
    """Find the width at which the sequence falls into columns whose means differ most, if any do.

    Two values share a column if their lag is a multiple of the width. So the variance of the
    columns' means follows from the sums of products at those lags, which one transform gives.
    """
    widths = np.arange(2, _widest_sought(data) + 1)
    if not widths.size:
        return None
    cells = data.cells.ravel()[:_MOST_FOLDED]
    length = fft.next_fast_len(2 * cells.size, real=True)
    best_z = _LEAST_Z_OF_A_WIDTH
    best_width = None
    for score in data.main_scores:
        scores = data.scored(cells, score)
        sums = fft.irfft(abs(fft.rfft(scores - scores.mean(), length)) ** 2)[: cells.size]
        at_multiples = np.array([np.add.reduce(sums[width::width]) for width in widths.tolist()])
        z = at_multiples / cells.size * np.sqrt(2 * widths)
        if z.max() > best_z:
            best_z = float(z.max())
            best_width = int(widths[z.argmax()])
    return best_width


def _patterns(data: Arrangement) -> Iterator[Pattern]:
    slicings = list(data.lines(SHORTEST_LINE))
    share = 1 / (len(slicings) + 1)
    for lines in slicings:
        yield from _worst_lines(data, lines.cells, partial(data.line_names, lines), share)
    width = _hidden_width(data)
    if width and width not in data.grades.shape:
        columns = data.cells.ravel()[: data.n // width * width].reshape(-1, width).T

        def name_of(column: int) -> str:
            return f"Taken in rows of {width:,}, the data's column {column:,}"

        share *= betting.share_of_length(width, _WIDEST_HIDDEN)
        yield from _worst_lines(data, columns, name_of, share)


def rows_and_columns(evidence: Evidence) -> Result:
    """Search every line of the array, and report the one that is most unlike the others."""
    data = evidence.varied(2 * SHORTEST_LINE)
    pass_message = "No row or column is unlike the others."
    if not data.long_axes:
        pass_message = f"Every k-th value is like the rest, for k up to {_widest_sought(data):,}."
    return Result.of_pattern(betting.strongest(_patterns(data)), pass_message)


ROWS_AND_COLUMNS = Test(
    "rows-and-columns", "independence", weight=0.3, run=rows_and_columns, searches=True, priority=70
)
