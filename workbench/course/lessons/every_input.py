"""Lesson 11's drawing, and the checks of its exercises on trying every input.

The lesson sees a sampler as a *table*, with a row for each value of its random bits.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from workbench.course.checks.answers import Answer, Hint, ask
from workbench.plots import BLUE, RED

_ROWS = 2**24  # A float32 uniform has 24 random bits, so its table has this many rows.
_MOST_LOOKS = 60  # Bisection needs about 25 looks, and this leaves room for two at each step.


def verdicts(distances: list[int], are_bad: list[bool], ax: Axes) -> Axes:
    """Draw each look of a bisection, at its row's distance from the table's end."""
    steps = np.arange(1, len(distances) + 1)
    far = np.array(distances, float)
    bad = np.array(are_bad)
    ax.plot(steps[~bad], far[~bad], "o", color=BLUE, label="below 1: look further on")
    ax.plot(steps[bad], far[bad], "X", color=RED, label="equal to 1: look further back")
    ax.set_yscale("log", base=2)
    ax.set(xlabel="look", ylabel="rows from the end of the table")
    ax.legend()
    return ax


def exact_rate(rate: Answer) -> None:
    """Check the exact chance that u < p, when u is a multiple of 2**-bits."""
    for p, bits in ((0.3, 3), (0.25, 3), (1e-10, 23), (0.01, 7), (0.0, 24), (1.0, 10), (1e-7, 24)):
        rows = 2**bits
        mistakes = {
            "That is what was asked for. The table has only whole rows.": p,
            "Row 0 counts too: its u is 0.": math.floor(p * rows) / rows,
            "A row whose u equals p does not count.": (math.floor(p * rows) + 1) / rows,
            "That is a number of rows. What share of the table is it?": math.ceil(p * rows),
        }
        otherwise = "Count the rows k with k / 2**bits < p."
        ask(rate, p=p, bits=bits).require(math.ceil(p * rows) / rows, mistakes, otherwise)


def _stretched(rows: Any, low: float, high: float) -> NDArray[np.float32]:
    """Compute low + u * (high - low) in float32, for these rows. Rounding can make it `high`."""
    u = np.asarray(np.divide(rows, _ROWS), np.float32)
    return np.asarray(np.float32(low) + u * np.float32(high - low))


@dataclass
class _CountingSampler:
    """The table of a float32 uniform on [low, high), which counts the rows that are looked at."""

    low: float
    high: float
    looks: int = 0

    def __call__(self, row: Any) -> Any:
        self.looks += np.size(row)
        return _stretched(row, self.low, self.high)[()]


def first_row_at_high(find: Answer) -> None:
    """Check a search for the first row that gives `high`, which may look at only a few rows."""
    for low, high in ((2.0, 3.0), (1000.0, 1001.0), (1e6, 1e6 + 1), (-8.5, -8.25), (0.0, 1.0)):
        last = np.arange(_ROWS - 2**20, _ROWS)
        right = _ROWS - int((_stretched(last, low, high) == high).sum())
        sampler = _CountingSampler(low, high)
        reply = ask(find, sampler=sampler, high=high)
        given = float(reply.floats())
        if given != right:
            advice = (
                "Keep one row that is below high and one that is not, until they are neighbours."
            )
            if right == _ROWS:
                advice = "No row of this table reaches high."
            elif given == right - 1:
                advice = "That is the last good row."
            raise reply.hint(advice, reply.value, right)
        if sampler.looks > _MOST_LOOKS:
            raise Hint(
                f"That is the row, but you looked at {sampler.looks:,}. Halve the range with every "
                "look, and about 25 will do."
            )


def repair_uniform(repaired: Answer) -> None:
    """Check a float32 uniform that never gives `high`, and is still evenly spread."""
    even = np.arange(0, _ROWS, 257)
    rows = np.concatenate([even, np.arange(1024), _ROWS - 1 - np.arange(1024)])
    for low, high in ((2.0, 3.0), (1000.0, 1001.0), (-8.5, -8.25), (0.0, 1.0), (0.0, 2.0**-30)):
        reply = ask(repaired, rows=rows, low=low, high=high)
        dtype = reply.array(rows.shape).dtype
        if dtype != np.float32:
            raise reply.hint("The rounding to float32 is the fault.", dtype, "float32", "the dtype")
        x = reply.floats(rows.shape)
        reply.forbid(~(x >= low), "A value lies below low.", f"{low:g} or more")
        advice = "A row still reaches high. Which float32 is the last one below it?"
        reply.forbid(x >= high, advice, f"below {high:g}")
        due = low + (high - low) * even / _ROWS
        room = 2 * abs(np.spacing(np.float32(high))) + 1e-4 * (high - low)
        gaps = abs(np.sort(x[: even.size]) - due)
        if gaps.max() > room:
            share = gaps.argmax() / even.size
            point = due[gaps.argmax()]
            found = np.mean(x[: even.size] < point)
            what = f"the share below {point:.7g}"
            raise reply.hint("The repair has moved too much.", found, f"about {share:.4g}", what)


CHECKS = {
    "exact-rate": exact_rate,
    "first-row-at-high": first_row_at_high,
    "repair-uniform": repair_uniform,
}
