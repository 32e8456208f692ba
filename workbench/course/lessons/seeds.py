"""Lesson 09's drawings, and the checks of its exercises on seeds and shards."""

import contextlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from workbench import plots
from workbench.backends.protocol import Array
from workbench.course.checks.answers import Answer, Hint, ask
from workbench.course.checks.collisions import EPOCHS, RANKS, SEEDS, Occasion, Pair, suspects
from workbench.generator import Generator

_RANK_COLOURS = (plots.SKY, plots.ORANGE, plots.GREEN, plots.PURPLE, "#DDDDDD")


def _draw_cells(ax: Axes, values: Array, colours: Iterable[str]) -> None:
    """Draw a cell for each small whole number, centred on its row and column, with row 0 on top."""
    cmap = ListedColormap(list(colours))
    y, x = (np.arange(length + 1) - 0.5 for length in values.shape)
    ax.pcolormesh(x, y, values, cmap=cmap, vmin=-0.5, vmax=cmap.N - 0.5, ec="white", lw=0.5)
    ax.set_ylim(y[-1], y[0])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 4, 5, 10]))


def show_mask(
    ax: Axes, kept: Array, other: Array | None = None, *, rows: Iterable[str] | None = None
) -> Axes:
    """Draw a mask with its kept cells dark, and a cross on each cell that differs from `other`."""
    _draw_cells(ax, kept, ("#E8F1F8", plots.BLUE))
    if other is not None:
        row, column = np.nonzero(kept != other)
        ax.plot(column, row, "X", color=plots.ORANGE, markeredgecolor="black", mew=0.5, ms=8)
    if rows is not None:
        ax.set_yticks(range(len(kept)), list(rows))
    return ax


def show_ranks(ax: Axes, ranks: Array) -> Axes:
    """Draw each cell in the colour of the worker that holds it, and with that worker's rank."""
    _draw_cells(ax, ranks % len(_RANK_COLOURS), _RANK_COLOURS)
    for rank in np.unique(ranks):
        row, column = np.nonzero(ranks == rank)
        ax.plot(column, row, linestyle="", marker=f"${rank}$", color="black", mew=0, ms=8)
    return ax


def show_agreement(ax: Axes, agreement: Array, workers: int) -> AxesImage:
    """Draw a matrix with a row and a column for each worker, run after run."""
    image = ax.imshow(agreement, cmap="Blues", vmin=0.4, vmax=1)
    starts = np.arange(0, len(agreement), workers)
    for edge in starts[1:] - 0.5:
        ax.axhline(edge, color="black", linewidth=1)
        ax.axvline(edge, color="black", linewidth=1)
    middles = starts + (workers - 1) / 2
    names = [f"run {run}" for run in range(len(starts))]
    ax.set_xticks(middles, names)
    ax.set_yticks(middles, names)
    ax.tick_params(length=0)
    ax.set(xlabel="one worker", ylabel="another worker")
    return image


#: The last occasion. An occasion is a triple (seed, epoch, rank), and needs a stream of its own.
_LAST = (SEEDS - 1, EPOCHS - 1, RANKS - 1)
_OCCASIONS = [
    *itertools.product(range(3), repeat=3),
    # Digits that are written side by side run together, as do bits that are packed too closely.
    *itertools.product((1, 11), repeat=3),
    *((number, 0, 0) for number in (*(2**k for k in range(32)), *(10**k for k in range(10)))),
    *((0, number, 0) for number in (*(2**k for k in range(10)), 10, 100, 1000)),
    *((0, 0, number) for number in (*(2**k for k in range(10)), 10, 100, 1000)),
    # A float loses the low bits of a large number.
    *itertools.product((SEEDS - 2, SEEDS - 1), (0, 1), (0, 1)),
    _LAST,
]
# Generators with one seed are unrelated only if neither could ever catch up with the other.
_CALLS_APART = 10**9


def _state_for(worker_rng: Answer, occasion: Occasion) -> tuple[int, int]:
    """Return the seed and the count of calls of an occasion's generator, which fix its draws."""
    seed, epoch, rank = occasion
    reply = ask(worker_rng, seed=seed, epoch=epoch, rank=rank)
    if not isinstance(reply.value, Generator):
        raise reply.wrong_type("a wb.Generator (one, not a list of them, and not NumPy's kind)")
    return reply.value.seed, reply.value.state["calls"]


def _require_apart(pair: Pair, first: tuple[int, int], second: tuple[int, int]) -> None:
    """Raise a hint if the two occasions' generators, in these states, would share their draws."""
    gap = abs(first[1] - second[1])
    if first[0] != second[0] or gap >= _CALLS_APART:
        return
    names = ("seed", "epoch", "rank")
    differing = [name for name, a, b in zip(names, *pair, strict=True) if a != b]
    if gap:
        advice = f"One is only {gap:,} ahead in its calls, so the other soon repeats its draws."
    elif len(differing) == 1:
        advice = f"The {differing[0]} makes no difference here. Is it unused, or multiplied by 0?"
    else:
        advice = (
            f"A change of {' and '.join(differing)} cancels out. Give each number a fixed stretch "
            "of bits that holds its largest value, or let spawn keep them apart."
        )
    raise Hint(f"(seed, epoch, rank) = {pair[0]} and {pair[1]} share their draws. {advice}")


def worker_generator(worker_rng: Answer) -> None:
    """Check that each (seed, epoch, rank) gets a stream of its own, and always the same one.

    A list of likely collisions is tried first. Then `checks/collisions.py` looks for others in the
    answer's own arithmetic.
    """
    starts = {occasion: _state_for(worker_rng, occasion) for occasion in dict.fromkeys(_OCCASIONS)}
    for first, second in itertools.combinations(starts, 2):
        _require_apart((first, second), starts[first], starts[second])
    if any(
        _state_for(worker_rng, again) != starts[again] for again in ((0, 0, 0), (SEEDS - 1, 1, 1))
    ):
        raise Hint(
            "The same three numbers gave different draws, so the run cannot be repeated. "
            "Build a new generator from those numbers alone."
        )

    pairs: list[Pair] = []
    with contextlib.suppress(Hint):  # The answer need not accept the search's watched integers.
        pairs = list(dict.fromkeys(suspects(lambda occasion: _state_for(worker_rng, occasion)[0])))
    for pair in pairs:
        _require_apart(pair, _state_for(worker_rng, pair[0]), _state_for(worker_rng, pair[1]))

    # With fewer bits than the occasions have, some two occasions must share a stream. A large
    # count of calls tells streams apart too, so it counts as further bits above the seed's 64.
    bits = max(
        (seed + (calls // _CALLS_APART << 64)).bit_length() for seed, calls in starts.values()
    )
    if 2**bits < SEEDS * EPOCHS * RANKS:
        raise Hint(
            f"Your seeds have only {bits} bits, and the three numbers hold 52, so some workers "
            "must share their draws. A wb.Generator takes a seed of 64 bits."
        )


def _dealt_to(row: int, column: int, grid: tuple[int, int]) -> list[int]:
    """Return the worker that is dealt this row and column, and then their place in its shard."""
    return [row % grid[0], column % grid[1], row // grid[0], column // grid[1]]


def locate_element(locate: Answer) -> None:
    """Check which worker of a grid holds element `i` of a cyclic layout, and at which place."""
    cases = (
        (95, (9, 14), (4, 3)),
        (58, (12, 5), (2, 4)),
        (0, (3, 3), (1, 2)),
        (5_000_000_123, (70_001, 90_001), (8, 3)),
    )
    for i, shape, grid in cases:
        row, column = divmod(i, shape[1])
        p, q, j, k = right = _dealt_to(row, column, grid)
        height, width = math.ceil(shape[0] / grid[0]), math.ceil(shape[1] / grid[1])
        low, narrow = shape[0] // grid[0], shape[1] // grid[1]
        in_blocks = "The rows are dealt out in turn, like cards, and so are the columns."
        mistakes = {
            "The worker and the place in its shard are swapped.": [j, k, p, q],
            "The order is p, q, j, k: first the worker, then the place.": [p, j, q, k],
            "The worker is right, but that row and column are the matrix's, not the shard's.": (
                [p, q, row, column]
            ),
            "A row is shape[1] elements long, not shape[0].": _dealt_to(*divmod(i, shape[0]), grid),
            "Each full row before element i holds shape[1] elements, not shape[0].": (
                _dealt_to(i // shape[0], column, grid)
            ),
            "The row is the quotient, and the column is the remainder.": _dealt_to(
                column, row, grid
            ),
            "Rows go round grid[0] workers, and columns round grid[1].": (
                _dealt_to(row, column, (grid[1], grid[0]))
            ),
            f"You cut the matrix into blocks. {in_blocks}": (
                [row // height, column // width, row % height, column % width]
            ),
            f"A shard is not one block. {in_blocks}": (
                [row // low, column // narrow, row % low, column % narrow]
            ),
        }
        otherwise = (
            "Find the row r and the column c in the whole matrix first. Then r = p + grid[0] * j, "
            "with p below grid[0]."
        )
        reply = ask(locate, i=i, shape=shape, grid=grid)
        if isinstance(reply.value, np.ndarray) and reply.value.shape == (2, 2):
            reply = replace(reply, value=reply.value.ravel())  # (p, q), (j, k) is right too.
        reply.forbid_fractions(right)
        reply.require(right, mistakes, otherwise, rtol=0)


def shrunken_error_bar(reported_share: Answer) -> None:
    """Check what share of the true variance is reported when runs seed workers with seed + rank."""
    # At the first case, no two of the mistakes give the same wrong number.
    for runs, workers in ((7, 64), (3, 8), (10, 4), (2, 16), (6, 1)):
        earlier, later = np.triu_indices(runs, 1)
        gaps = later - earlier
        right = np.minimum(gaps, workers).mean() / workers
        mistakes = {
            "That holds for neighbouring seeds. Other pairs of runs lie further apart.": (
                1 / workers
            ),
            "That is the share of the standard deviation. Square it.": np.sqrt(right),
            "That is the share that goes missing. How much is left?": 1 - right,
            "Each run has workers that the other lacks, so count those of both.": right / 2,
            "The sample variance takes half of each squared difference.": 2 * right,
            "That is the variance if a worker's is 1. Divide it by one run's, 1 / workers.": (
                right / workers
            ),
            "That is the sum over the pairs of runs. Take their mean.": right * gaps.size,
            "Only the first and the last run are that far apart. Average over all pairs.": (
                min(runs - 1, workers) / workers
            ),
            "The gap between two seeds is not the number of runs. Each pair has its own.": (
                min(runs, workers) / workers
            ),
            "A run is not paired with itself.": right * (runs - 1) / runs,
            "Two runs cannot differ in more workers than they have.": gaps.mean() / workers,
            "Small gaps occur more often than large ones. Average over pairs, not over gaps.": (
                np.minimum(np.arange(1, runs), workers).mean() / workers
            ),
        }
        otherwise = (
            "Start with one pair of runs whose seeds are d apart. The workers that they share "
            "cancel in the difference of their results: how many are left?"
        )
        ask(reported_share, runs=runs, workers=workers).require(right, mistakes, otherwise, scale=1)


CHECKS = {
    "worker-generator": worker_generator,
    "locate-element": locate_element,
    "shrunken-error-bar": shrunken_error_bar,
}
