"""One row or column that is unlike the others: shifted, wider, of another shape, or in order.

A few odd values among many hardly move the distribution of the whole. So every *line* of the array
(a row, a column, or a slice along any axis) has its cells counted, and is compared with the rest.
Each line is also searched for a trend, and for neighbours that are alike, as a sorted one has both.

The worst line of each kind gets a bet (see `betting.py`), or for its shape an exact test of its
counts against the others'. Either pays for all the lines that might have been the worst.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from workbench.validation.battery import betting
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.data.arrangement import LEVEL, Arrangement, Lines
from workbench.validation.values.sample import Floats

LEAST_LENGTH = 16
_VALUES_AT_ONCE, _STEPS_OF_A_TREND = 2**17, 32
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


def _surprises(data: Arrangement, lines: Lines) -> Floats:
    """For each line and each kind of fault, roughly the nats by which the line shows it."""
    (count, length), kinds_of_cell = lines.cells.shape, data.counts.size
    nats, step = np.zeros((count, _KINDS)), max(_VALUES_AT_ONCE // length, 1)
    due, trend = length * data.shares, _trend_scores(length).astype(np.float32)
    for first in range(0, count, step):
        cells, found = lines.cells[first : first + step], nats[first : first + step]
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


def _judge_line(data: Arrangement, lines: Lines, number: int, kind: int, share: float) -> Pattern:
    cells, name, level = lines.cells[number], data.line_names(lines, number), data.scores[LEVEL]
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
        # Its strength stays 0, so that a bet which names the difference goes first on a tie.
        winnings, how = Winnings(pvalue), _DIFFERENCES[-1][0]
    else:
        strategies = betting.leaning(np.ones(1), data.scores[kind])
        winnings = betting.bet(np.zeros_like(cells), cells, data.counts, strategies, share)
        how = _DIFFERENCES[kind][int(own @ data.scores[kind] > 0)]
    return Pattern(winnings, "line-off", f"{name} has values that are {how} the rest.")


def _patterns(data: Arrangement) -> Iterator[Pattern]:
    ways = list(data.lines(LEAST_LENGTH))
    for lines in ways:
        nats, count = _surprises(data, lines), len(lines.cells)
        for kind, number in enumerate(nats.argmax(axis=0).tolist()):
            if nats[number, kind] > math.log(count) + 3:
                yield _judge_line(data, lines, number, kind, 1 / (len(ways) * count * _KINDS))


def rows_and_columns(evidence: Evidence) -> Result:
    found = betting.strongest(_patterns(evidence.varied(LEAST_LENGTH)))
    return Result.of_pattern(found, "No row or column is unlike the others.")


def has_lines(evidence: Evidence) -> bool:
    """Whether the data has several axes, and lines that are long enough to judge."""
    data = evidence.arrangement
    if data is None or not data.long_axes:
        return False
    fewest_lines: int = min(data.grades.shape[axis] for axis in data.long_axes)
    return data.n // fewest_lines >= LEAST_LENGTH


TEST = Test(
    "rows-and-columns", "independence", 0.3, rows_and_columns, has_lines, searches=True, telling=70
)
