"""One row or column that is unlike the others: shifted, wider, of another shape, or in order.

A few odd values among many hardly move the distribution of the whole. So every *line* of the array
(a row, a column, or a slice along any axis) has its cells counted, and is compared with the rest.
Each line is also searched for a trend, and for neighbours that are alike, as a sorted one has both.
An array that was flattened still has its columns, as every k-th value, so k is searched for too.

The worst line of each kind gets a bet (see `betting.py`), or for its shape an exact test of its
counts against the others'. Either pays for all the lines that might have been the worst.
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
from workbench.validation.data.arrangement import LEVEL, Arrangement, Codes
from workbench.validation.values.sample import Floats

LEAST_LENGTH = 16
_VALUES_AT_ONCE, _STEPS_OF_A_TREND = 2**17, 32
#: A hidden width up to the first number is sought in as many values as the second.
_WIDEST_HIDDEN, _MOST_FOLDED, _LEAST_Z = 2048, 2**18, 6.0
#: What a line is searched for. The first four are the means of its scores.
_SHAPE, _TREND, _NEIGHBOURS, _KINDS = 4, 5, 6, 7
_DIFFERENCES = (
    ("lower than", "higher than"),
    ("less spread out than", "more spread out than"),
    *[("distributed differently from",) * 2] * 2,
)


def _trend_scores(steps: int) -> Floats:
    """The normal scores that the values of a sorted line would have, at evenly spaced places."""
    scores = special.ndtri((np.arange(steps) + 0.5) / steps)
    return np.asarray(scores / scores.std())


def _surprises(data: Arrangement, lines: Codes) -> Floats:
    """For each line and each kind of fault, roughly the nats by which the line shows it."""
    (count, length), kinds_of_cell = lines.shape, data.counts.size
    nats, step = np.zeros((count, _KINDS)), max(_VALUES_AT_ONCE // length, 1)
    due, trend = length * data.shares, _trend_scores(length).astype(np.float32)
    for first in range(0, count, step):
        cells, found = lines[first : first + step], nats[first : first + step]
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


def _judge_line(data: Arrangement, cells: Codes, name: str, kind: int, share: float) -> Pattern:
    level = data.scores[LEVEL]
    own = np.bincount(cells, minlength=data.counts.size)
    if kind == _TREND:
        steps = min(cells.size, _STEPS_OF_A_TREND)
        places = np.arange(cells.size) * steps // cells.size
        strategies = betting.correlated(_trend_scores(steps), level, data.shares)
        winnings = betting.bet(places, cells, own, strategies, share)
        direction = "rise" if level[cells] @ _trend_scores(cells.size) > 0 else "fall"
        return Pattern(winnings, "line-in-order", f"{name} has values that {direction} along it.")
    if kind == _NEIGHBOURS:
        own[cells[0]] -= 1
        strategies = betting.correlated(level, level, data.shares)
        winnings = betting.bet(cells[:-1], cells[1:], own, strategies, share)
        text = f"{name} has neighbours that depend on each other."
        if (np.diff(cells.astype(int)) * (int(cells[-1]) - int(cells[0])) >= 0).all():
            text = f"{name} is sorted."
        return Pattern(winnings, "line-in-order", text)
    if kind == _SHAPE:
        pvalue = min(independence_pvalue(np.array([own, data.counts - own])) / share, 1)
        # Its strength is halved, so that a bet which names the difference goes first on a tie.
        strength = float(special.rel_entr(own, cells.size * data.shares).sum()) / 2
        winnings, how = Winnings(pvalue, strength), _DIFFERENCES[-1][0]
    else:
        strategies = betting.leaning(np.ones(1), data.scores[kind])
        winnings = betting.bet(np.zeros_like(cells), cells, data.counts, strategies, share)
        how = _DIFFERENCES[kind][int(own @ data.scores[kind] > 0)]
    return Pattern(winnings, "line-off", f"{name} has values that are {how} the rest.")


def _worst_lines(
    data: Arrangement, lines: Codes, name: Callable[[int], str], share: float
) -> Iterator[Pattern]:
    nats = _surprises(data, lines)
    for kind, number in enumerate(nats.argmax(axis=0).tolist()):
        if nats[number, kind] > math.log(len(lines)) + 3:
            own_share = share / (len(lines) * _KINDS)
            yield _judge_line(data, lines[number], name(number), kind, own_share)


def _widest_sought(data: Arrangement) -> int:
    """Each hidden column must be long enough to judge, so short data has fewer widths."""
    return min(data.n // LEAST_LENGTH, _WIDEST_HIDDEN)


def _hidden_width(data: Arrangement) -> int | None:
    """The width at which the sequence falls into columns whose means differ most, if they do.

    The variance of those means follows from the correlations at the multiples of the width.
    """
    cells = data.cells.ravel()[:_MOST_FOLDED]
    widths = np.arange(2, _widest_sought(data) + 1)
    length, best, found = fft.next_fast_len(2 * cells.size, real=True), _LEAST_Z, None
    for score in data.main_scores if widths.size else ():
        scores = data.scored(cells, score)
        sums = fft.irfft(abs(fft.rfft(scores - scores.mean(), length)) ** 2)[: cells.size]
        at_multiples = np.array([np.add.reduce(sums[width::width]) for width in widths.tolist()])
        z = at_multiples / cells.size * np.sqrt(2 * widths)
        if z.max() > best:
            best, found = float(z.max()), int(widths[z.argmax()])
    return found


def _patterns(data: Arrangement) -> Iterator[Pattern]:
    ways = list(data.lines(LEAST_LENGTH))
    share = 1 / (len(ways) + 1)
    for lines in ways:
        yield from _worst_lines(data, lines.cells, partial(data.line_names, lines), share)
    if (width := _hidden_width(data)) and width not in data.grades.shape:
        columns = data.cells.ravel()[: data.n // width * width].reshape(-1, width).T

        def name(column: int) -> str:
            return f"Taken in rows of {width:,}, the data's column {column:,}"

        share *= betting.share_of_length(width, _WIDEST_HIDDEN)
        yield from _worst_lines(data, columns, name, share)


def rows_and_columns(evidence: Evidence) -> Result:
    data = evidence.varied(2 * LEAST_LENGTH)
    pass_message = "No row or column is unlike the others."
    if not data.long_axes:
        pass_message = f"Every k-th value is like the rest, for k up to {_widest_sought(data):,}."
    return Result.of_pattern(betting.strongest(_patterns(data)), pass_message)


ROWS_AND_COLUMNS = Test(
    "rows-and-columns", "independence", 0.3, rows_and_columns, searches=True, priority=70
)
