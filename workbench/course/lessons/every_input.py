"""Lesson 11's drawings, and the checks of its exercises on trying every input.

The lesson sees a sampler as a *table*, with a row for each value of its random bits.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import special

from workbench.course.checks.answers import Answer, Floats, Hint, ask, ask_elementwise
from workbench.course.checks.showing import show
from workbench.plots import BLUE, GREY, RED

_ROWS = 2**24  # A float32 uniform has 24 random bits, so its table has this many rows.
_MOST_LOOKS = 60  # Bisection needs about 25 looks, and this leaves room for two at each step.
_HALVE = "Halve the range with every look, and about 25 will do."


def small_table(values: Floats, formula: str, ax: Axes) -> Axes:
    """Draw a short table: each row's bits, number, uniform and value. Infinite values are red."""
    rows = len(values)
    bits = (rows - 1).bit_length()
    for row, value in enumerate(values):
        colour = BLUE if np.isfinite(value) else RED
        box = {"boxstyle": "round", "facecolor": colour, "alpha": 0.2, "linewidth": 0}
        entries = [f"{row:0{bits}b}", str(row), f"{row}/{rows}", f"{value:.2f}".replace("inf", "∞")]
        for line, entry in enumerate(entries):
            ax.text(row, line, entry.center(5), ha="center", va="center", size=14, bbox=box)
            if line:
                arrow = {"arrowstyle": "-|>", "color": colour}
                ax.annotate("", (row, line - 0.25), (row, line - 0.75), arrowprops=arrow)
    ax.set_yticks(range(4), ["random bits", "row k", f"u = k / {rows}", formula])
    ax.set(xticks=[], xlabel=f"each has the chance 1/{rows}")
    ax.set(xlim=(-0.6, rows - 0.4), ylim=(3.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def brackets(is_bad: NDArray[np.bool_], looks: Sequence[int], ax: Axes) -> Axes:
    """Draw a table of good and bad rows, and under it the bracket that each look cuts in half."""
    rows = np.arange(is_bad.size)
    ax.scatter(rows[~is_bad], 0 * rows[~is_bad], 90, BLUE, label="good row")
    ax.scatter(rows[is_bad], 0 * rows[is_bad], 110, RED, marker="X", label="bad row")
    good, bad = 0, is_bad.size - 1
    for line, row in enumerate([*looks, None], start=1):
        ax.barh(line, bad - good, 0.55, good, color=GREY, alpha=0.2)
        ax.vlines([good, bad], line - 0.28, line + 0.28, colors=[BLUE, RED], linewidth=3)
        if row is not None:
            colour, marker = (RED, "X") if is_bad[row] else (BLUE, "o")
            ax.vlines(row, 0.25, line, color=GREY, linestyle=":", linewidth=1)
            ax.scatter(row, line, 110, colour, marker=marker, zorder=3)
            good, bad = (good, row) if is_bad[row] else (row, bad)
    names = ["the table", *(f"look at {row}" for row in looks), "neighbours"]
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="row", ylim=(len(names) - 0.4, -1.5), xlim=(-1, is_bad.size))
    ax.legend(loc="upper left", ncols=2, borderaxespad=0)
    return ax


def verdicts(distances: list[int], are_bad: list[bool], ax: Axes) -> Axes:
    """Draw the width of a bisection's bracket after each look, marked by what the look found.

    `distances` holds each look's distance from the table's end, which is 1 for the last row.
    """
    steps = np.arange(1, len(distances) + 1)
    far = np.array(distances, float)
    bad = np.array(are_bad)
    good_end = np.minimum.accumulate(np.where(bad, 2 * far[0], far))
    bad_end = np.maximum.accumulate(np.where(bad, far, 1))
    widths = good_end - bad_end
    ax.plot(steps[~bad], widths[~bad], "o", color=BLUE, label="a good row: look further on")
    ax.plot(steps[bad], widths[bad], "X", color=RED, label="a bad row: look further back")
    ax.set_yscale("log", base=2)
    ax.set_yticks(2.0 ** np.arange(0, len(steps), 10))
    ax.set(xlabel="look", ylabel="width of the bracket, in rows")
    ax.legend()
    return ax


def noise_at(u: Floats, ax: Axes) -> Axes:
    """Draw the Gumbel noise of a few uniforms on its curve, with an arrow for an infinite one."""
    smooth = np.linspace(1e-9, 1 - 1e-3, 500)
    ax.plot(smooth, -np.log(-np.log(smooth)), color=GREY, linewidth=1)
    inside = u[(u > 0) & (u < 1)]
    ax.plot(inside, -np.log(-np.log(inside)), "o", color=BLUE, markersize=8)
    arrow = {"arrowstyle": "-|>", "color": RED, "linewidth": 3}
    for end, start, tip, name in ((0, -1.4, -3, "−∞"), (1, 3.2, 5, "+∞")):
        if end in u:
            ax.annotate("", (end, tip), (end, start), arrowprops=arrow)
            ax.text(abs(end - 0.18), (start + tip) / 2, name, color=RED, size=18, ha="center")
    ax.set(xlabel="uniform", xticks=[0, 0.5, 1], xlim=(-0.06, 1.06), ylim=(-3, 5))
    return ax


def exact_rate(rate: Answer) -> None:
    """Check the exact chance that u < p, when u is a multiple of 2**-bits."""
    for p, bits in ((0.3, 3), (0.25, 3), (1e-10, 23), (0.01, 7), (0.0, 24), (1.0, 10), (1e-7, 24)):
        rows = 2**bits
        mistakes = {
            "That is what was asked for. The table has only whole rows.": p,
            "That is the chance of u >= p.": 1 - math.ceil(p * rows) / rows,
            "Row 0 counts too: its u is 0. So round up.": math.floor(p * rows) / rows,
            "A row whose u equals p does not count.": (math.floor(p * rows) + 1) / rows,
            "That is a number of rows. What share of the table is it?": math.ceil(p * rows),
            "The rows run from 0 to 2**bits - 1, so there are 2**bits of them.": (
                math.ceil(p * rows) / (rows - 1)
            ),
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
    last_row: Any = None
    is_stuck: bool = False  # This says whether the last two looks were at the same row.

    def __call__(self, row: Any) -> Any:
        self.looks += np.size(row)
        self.is_stuck = np.array_equal(row, self.last_row)
        self.last_row = row
        return _stretched(row, self.low, self.high)[()]


def _advice_on_row(given: float, right: int, high: float) -> str:
    """Name the mistake of a search that gave the row `given`."""
    if right == _ROWS:
        return "No row of this table reaches high, and the answer is then 2**24."
    if given == right - 1:
        return "That is the last good row."
    if given == high:
        return "That is the row's value. Return its number."
    if given == _ROWS - right:
        return "That is how many rows reach high. Return the first of them."
    if given == _ROWS:
        return "Some rows do reach high. A value that equals high counts, so compare with >=."
    if right < given < _ROWS:
        return "That row reaches high, but so does an earlier one. Go on until the ends meet."
    return "Keep one row that is below high and one that is not, until they are neighbours."


def first_row_at_high(find: Answer) -> None:
    """Check a search for the first row that gives `high`, which may look at only a few rows."""
    for low, high in ((2.0, 3.0), (1000.0, 1001.0), (1e6, 1e6 + 1), (-8.5, -8.25), (0.0, 1.0)):
        last = np.arange(_ROWS - 2**20, _ROWS)
        right = _ROWS - int((_stretched(last, low, high) == high).sum())
        sampler = _CountingSampler(low, high)
        try:
            reply = ask(find, sampler=sampler, high=high)
        except Hint as hint:
            if sampler.looks > _MOST_LOOKS and sampler.is_stuck:
                raise Hint(
                    f"{hint} It kept looking at row {show(sampler.last_row)}. When the two ends "
                    "are neighbours, their middle is one of them: stop there, or step past it."
                ) from None
            # A search from row to row is stopped before it ends, and needs the same advice.
            if sampler.looks > _MOST_LOOKS:
                raise Hint(f"{hint} It looked at over {_MOST_LOOKS} rows. {_HALVE}") from None
            raise
        given = float(reply.floats())
        if given != right:
            raise reply.hint(_advice_on_row(given, right, high), reply.value, right)
        if sampler.looks > _MOST_LOOKS:
            raise Hint(f"That is the row, but you looked at {sampler.looks:,}. {_HALVE}")


def _advice_on_reaching(high: float, *, is_first_case: bool) -> str:
    """Say why a row may still reach `high`, given that the earlier bounds were all repaired."""
    if is_first_case:
        return (
            "A row still reaches high. Which float32 is the last one below it? "
            "A float64 that is nearer to high than that may round back up."
        )
    if high < 0:
        return "A row still reaches high when high is negative. A step towards 0 then goes up."
    return (
        "A row still reaches high, though not for smaller bounds. The gaps between floats grow "
        "with their size, so a small constant is rounded away. Step to the next float32 down."
    )


def repair_uniform(repaired: Answer) -> None:
    """Check a float32 uniform that never gives `high`, and is still evenly spread."""
    even = np.arange(0, _ROWS, 257)
    rows = np.concatenate([even, np.arange(1024), _ROWS - 1 - np.arange(1024)])
    cases = ((2.0, 3.0), (1000.0, 1001.0), (-8.5, -8.25), (0.0, 1.0), (0.0, 2.0**-30))
    for low, high in cases:
        reply = ask_elementwise(repaired, rows=rows, low=low, high=high)
        dtype = reply.array(rows.shape).dtype
        if dtype != np.float32:
            advice = "It is the rounding to float32 that reaches high. Round first, then repair."
            raise reply.hint(advice, dtype, "float32", "the dtype")
        x = reply.floats(rows.shape)
        advice = "A value lies below low. Row 0 was right as it stood: move only what reaches high."
        reply.forbid(~(x >= low), advice, f"{show(low)} or more")
        advice = _advice_on_reaching(high, is_first_case=(low, high) == cases[0])
        reply.forbid(x >= high, advice, f"below {show(high)}")
        due = low + (high - low) * even / _ROWS
        room = 2 * abs(np.spacing(np.float32(high))) + 1e-4 * (high - low)
        ordered = np.sort(x[: even.size])
        gaps = abs(ordered - due)
        if gaps.max() > room:
            worst = int(gaps.argmax())
            advice = "The repair has moved too much. Values below high can stay where they are."
            what = f"the value {worst / even.size:.3%} of the way up your sorted results"
            raise reply.hint(advice, ordered[worst], due[worst], what)


def _winning_chances(logits: Floats, noise: Floats, *, earlier: Any, later: Any) -> Floats:
    """Compute each token's chance of the highest score, by one of several rules for ties.

    `earlier` and `later` are the `side` of `np.searchsorted` for the rivals before and after the
    token: "left" if such a rival wins a tie, and "right" if it loses.
    """
    scores = logits[:, None] + np.sort(noise)
    wins = np.ones(scores.shape)
    for token, rival in itertools.permutations(range(logits.size), 2):
        side = earlier if rival < token else later
        wins[token] *= np.searchsorted(scores[rival], scores[token], side) / noise.size
    return np.asarray(wins.mean(axis=1), np.float64)


def winning_chances(chances: Answer) -> None:
    """Check the exact law of Gumbel-max, when each token's noise comes from a short table."""
    # Multiples of 1/64 add without rounding, so every method sees the same ties.
    gumbel = np.round(-64 * np.log(-np.log((np.arange(256) + 0.5) / 256))) / 64
    cases = [
        ([1.0, 0.0], [-1.0, 0.0, 0.5, 2.0]),
        ([0.0, 0.5, -np.inf, 0.0], [-0.5, 0.0, 0.0, 1.0, 1.5]),
        (np.arange(12) % 5 / 2, gumbel),
    ]
    for logits, noise in ((np.array(z), np.array(g)) for z, g in cases):
        law = partial(_winning_chances, logits, noise)
        right = law(earlier="left", later="right")
        no_ties = law(earlier="left", later="left")
        all_ties = law(earlier="right", later="right")
        mistakes = {
            "That is the law of perfect noise. Count with the table's.": special.softmax(logits),
            "Each token picks its own row, so their noises differ.": logits == logits.max(),
            "Nobody gets the ties, and the first token should.": no_ties,
            "A tie is counted for both tokens, but only the first wins it.": all_ties,
            "A tie goes to the first token, not the last.": law(earlier="right", later="left"),
            "A tie is not shared: the first token wins it.": (no_ties + all_ties) / 2,
            "Rescaling to a sum of 1 does not settle the ties. The first token wins each.": (
                no_ties / no_ties.sum()
            ),
            "Rescaling does not undo a tie that is counted twice. Only the first token wins it.": (
                all_ties / all_ties.sum()
            ),
            "Those are counts. What share of all the choices of rows are they?": (
                right * float(noise.size) ** logits.size
            ),
            "Average over the token's own rows; do not add them.": right * noise.size,
        }
        otherwise = (
            "Fix the token's own row first. Only then are the rivals independent, so multiply "
            "their chances of losing, and average over that row last."
        )
        ask(chances, logits=logits, noise=noise).require(right, mistakes, otherwise, scale=1)


CHECKS = {
    "exact-rate": exact_rate,
    "first-row-at-high": first_row_at_high,
    "repair-uniform": repair_uniform,
    "winning-chances": winning_chances,
}
