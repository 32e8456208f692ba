"""Rows that come again, although the law makes each of them far too unlikely for that.

Two equal shuffles of 52 cards prove a fault, and two equal shuffles of 5 prove nothing. So we need
a bound q on each row's chance. Repeats among n rows are then judged in two ways, with half of alpha
for each.

One row may come too often. Its count is binomial, and its share of alpha is its own chance, so that
the shares of all possible rows sum to 1. Its p-value is the binomial tail over that share. This
ratio grows with the chance as long as the count is above its mean, so putting the bound q in place
of the unknown chance can only raise the p-value.

Or many rows may each come twice, as they do from a sampler with few seeds. Among rows of chance at
most q, draw number t equals an earlier one with a chance of at most t q, whatever came before. So
the number of such repeats obeys the bounds of a Poisson count with mean q n**2 / 2. That is tried
on the m least likely repeats, for each m, with the share 1 / (m (m + 1)). These shares sum to 1.

A row is remembered by a 128-bit hash. Of a long stream, only the rows with a small hash are kept.
That depends on a row's content and not its place, so a copy is kept exactly when its original is.

A law of whole rows supplies q itself, and `judging/rows.py` calls `repeated_rows` with it. The last
part of this file does the same for an array whose elements all follow one law. A row of 50 fair
bits is too short for `repeated_blocks.py`, which must allow for a copy that starts anywhere. Whole
rows make far fewer pairs, and several copies add up. A row's chance is then the product of its
values' chances, and the ways to slice the array share alpha equally.

The method is our own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import combined
from workbench.validation.data.arrangement import ways_to_slice
from workbench.validation.data.summaries import Chunk
from workbench.validation.laws.base import Law
from workbench.validation.laws.structured.base import log_poisson_bound, pvalue_of_worst
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import chance

#: So many rows of a stream are remembered.
MOST_ROWS = 2**21
#: This is added to each row's chance, to allow for two different rows that have the same hash.
_HASH_COLLISION = 2.0**-120
#: An entry for a distinct row holds how often it came, its first two places, and its log chance.
_ENTRY = np.dtype([("hash", "u8", 2), ("times", "i8"), ("places", "i8", 2), ("log_chance", "f8")])
#: This is the second place of a row that came only once.
_NOWHERE = np.iinfo(np.int64).max

#: So many values are judged: of an array, and of a long stream, which has less memory to spare.
_MOST_OF_AN_ARRAY = 2**22
_MOST_OF_A_STREAM = 2**20
#: A sound sampler starts from uniforms on a grid, so any one value may have this much extra mass.
_GRID_MASS = 2.0**-20


# Remembering rows, and judging their repeats.


def _hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """Hash each row to two words: mix each value's bits, and add them up with random weights."""
    if rows.dtype.kind in "biu":
        words = rows.astype(np.uint64)
    else:
        words = (rows.astype(np.float64) + 0.0).view(np.uint64)  # Adding 0 turns -0.0 into 0.0.
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        words ^= words >> np.uint64(32)
        words *= np.uint64(multiplier)
    words ^= words >> np.uint64(29)
    weights = np.random.default_rng(0).integers(2**64, size=(rows.shape[1], 2), dtype=np.uint64)
    return np.asarray(words @ (weights | np.uint64(1)))


def _groups(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return an order that puts equal hashes together, and where in it each group starts."""
    order = hashes[:, 0].argsort()
    ordered = hashes[order]
    is_start = np.ones(len(hashes), bool)
    is_start[1:] = (ordered[1:, 0] != ordered[:-1, 0]) | (ordered[1:, 1] != ordered[:-1, 1])
    return order, np.flatnonzero(is_start)


def _first_two(places: Counts, starts: NDArray[np.intp]) -> Counts:
    """Find the two least places in each group."""
    first = np.minimum.reduceat(places, starts)
    is_first = places == np.repeat(first, np.diff(starts, append=places.size))
    second = np.minimum.reduceat(np.where(is_first, _NOWHERE, places), starts)
    return np.column_stack([first, second])


@dataclass(frozen=True)
class RememberedRows:
    """The distinct rows of some chunks, as an array of entries for each chunk. Two add up."""

    parts: tuple[NDArray[Any], ...] = ()

    @classmethod
    def of(
        cls,
        rows: NDArray[Any],
        places: Counts,
        n: int,
        log_chances: Callable[[NDArray[Any], NDArray[np.intp]], Floats],
        *,
        whole: bool,
    ) -> "RememberedRows":
        """Remember these rows, which stand at `places` among n in all.

        With `whole`, no more rows will come, so only the repeated ones are remembered.
        `log_chances(distinct_rows, chosen)` bounds the log of the chance of each chosen row.
        """
        hashes = _hashes(rows)
        if not whole and n > MOST_ROWS:
            kept = hashes[:, 1] < np.uint64(2**64 * MOST_ROWS // n)
            rows, hashes, places = rows[kept], hashes[kept], places[kept]
        order, starts = _groups(hashes)
        times = np.diff(starts, append=len(rows))
        chosen = np.flatnonzero(times > (1 if whole else 0))
        if not chosen.size:
            return cls()
        entries = np.empty(chosen.size, _ENTRY)
        entries["hash"] = hashes[order[starts[chosen]]]
        entries["times"] = times[chosen]
        entries["places"] = _first_two(places[order], starts)[chosen]
        entries["log_chance"] = log_chances(rows[order[starts]], chosen)
        return cls((entries,))

    def __add__(self, later: "RememberedRows") -> "RememberedRows":
        return RememberedRows(self.parts + later.parts)

    def repeated(self) -> NDArray[Any]:
        """Join the chunks' entries, and return those of the rows that came more than once."""
        if not self.parts:
            return np.empty(0, _ENTRY)
        entries = np.concatenate(self.parts)
        order, starts = _groups(entries["hash"])
        times = np.add.reduceat(entries["times"][order], starts)
        again = times > 1
        joined = entries[order[starts[again]]]
        joined["times"] = times[again]
        joined["places"] = _first_two(entries["places"][order].ravel(), 2 * starts)[again]
        joined["log_chance"] = np.maximum.reduceat(entries["log_chance"][order], starts)[again]
        return joined


def repeated_rows(rows: RememberedRows, n: int, noun: str, name: Callable[[int], str]) -> Result:
    """Judge the repeats among n rows. `name(place)` names a row, and `noun` names several.

    The details hold the places of one row and its copy, and the chance of any repeat so unlikely.
    """
    entries = rows.repeated()
    pass_message = f"No {noun} repeat more often than the law explains."
    if not entries.size:
        return Result(0.0, 1.0, pass_message, Alarm("", ""))
    # The least likely rows come first, and among equals the one that was repeated soonest.
    entries = entries[np.lexsort((entries["places"][:, 1], entries["log_chance"]))]
    times = entries["times"]
    chances = np.minimum(np.exp(entries["log_chance"]) + _HASH_COLLISION, 1)
    pairs = n * (n - 1) / 2

    is_above_mean = chances * (n - 1) <= times - 1
    pvalues_alone = np.where(is_above_mean, stats.binom.sf(times - 1, n, chances) / chances, 1)
    repeats = np.cumsum(times - 1)
    log_pvalues = log_poisson_bound(repeats, pairs * chances) + np.log(repeats * (repeats + 1.0))
    pvalue_together = pvalue_of_worst(float(log_pvalues.min()), 1)

    is_one_row = pvalues_alone.min() <= pvalue_together
    worst = int(pvalues_alone.argmin()) if is_one_row else 0
    last_counted = entries.size - 1 if is_one_row else int(log_pvalues.argmin())
    first, second = map(int, entries["places"][worst])
    text = f"{name(second)} repeats {name(first)} exactly."
    if times[worst] > 2:
        text += f" It comes {times[worst]:,} times in {n:,}."
    bound = chance(math.exp(entries["log_chance"][worst])).removeprefix("< ")
    text += f" The law gives it a chance of at most {bound}."
    if not is_one_row and last_counted:
        text += f" In all, {repeats[last_counted]:,} of {n:,} {noun} are such unlikely copies."
    return Result(
        statistic=float(repeats[last_counted]),
        pvalue=combined([float(pvalues_alone.min()), pvalue_together]),
        pass_message=pass_message,
        alarm=Alarm("repeated-row", text[0].upper() + text[1:]),
        details={"rows": [first, second], "chance": min(float(pairs * chances[worst]), 1.0)},
    )


# The test for an array whose elements all follow one law.


def _corner(values: Floats, most: int) -> Floats:
    """Return up to `most` of the first values, as an array with the same axes."""
    slices = most // math.prod(values.shape[1:])
    return values[:slices] if slices else _corner(values[0], most)[None]


def _first_rows(chunk: Chunk) -> list[Floats]:
    """Return the chunk's part of the rows that will be judged, in a list so that parts add up."""
    values = chunk.values
    if values.ndim < 2 or not values.size or (chunk.is_whole and not chunk.grouping.has_ties):
        return []
    room = (_MOST_OF_AN_ARRAY if chunk.is_whole else _MOST_OF_A_STREAM) - chunk.start
    # A later chunk must keep the shape of the first one's slices.
    if chunk.start and room < math.prod(values.shape[1:]):
        return []
    return [_corner(values, room)]


class _RowChances:
    """Bounds on the chances of rows that are made of these values.

    If the data has some value far more often than the law does, its rows will repeat too. That is a
    fault of distribution, which other tests report. So each value is given the larger of its chance
    under the law and its share of the data, which can only raise the p-value.
    """

    def __init__(self, law: Law, values: Floats) -> None:
        self._law = law
        self._values = values

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats]:
        """The distinct values, and the share of the data that each may be taken to have.

        A value of a copied row occurs twice because of the copy, so its count may overstate it by
        up to 2. Within that range we go by how often any two values are equal.
        """
        distinct, times = np.unique(self._values, return_counts=True)
        n = self._values.size
        rate_of_ties = (times / n) @ ((times - 1) / (n - 1))
        return distinct, np.clip(rate_of_ties, (times - 2) / n, times / n)

    def logs(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of the chance of each chosen row."""
        distinct, shares = self._distinct
        needed, which = np.unique(np.searchsorted(distinct, rows[chosen]), return_inverse=True)
        by_law = self._law.at_most(distinct[needed]) - self._law.below(distinct[needed])
        chances = np.fmax(by_law + _GRID_MASS, shares[needed]).clip(max=1)
        return np.asarray(np.log(chances)[which].reshape(chosen.size, -1).sum(axis=1))


def _slice_name(shape: tuple[int, ...], axes: tuple[int, ...], number: int) -> str:
    if len(shape) == 2:
        return f"{('row', 'column')[axes[0]]} {number:,}"
    index = dict(zip(axes, np.unravel_index(number, [shape[axis] for axis in axes]), strict=True))
    shown = (str(index.get(axis, ":")) for axis in range(len(shape)))
    return f"slice [{', '.join(shown)}]"


def _judge_slices(values: Floats, axes: tuple[int, ...], chances: _RowChances) -> Result:
    """Judge the slices that these axes number, each taken as one row."""
    count = math.prod(values.shape[axis] for axis in axes)
    rows = np.moveaxis(values, axes, range(len(axes))).reshape(count, -1)
    remembered = RememberedRows.of(rows, np.arange(count), count, chances.logs, whole=True)
    noun = ("rows", "columns")[axes[0]] if values.ndim == 2 else "slices"
    return repeated_rows(remembered, count, noun, partial(_slice_name, values.shape, axes))


def copied_rows(evidence: Evidence) -> Result:
    """Judge whether an array's rows, columns or other slices come again."""
    parts: list[Floats] = evidence.counted
    if len({part.shape[1:] for part in parts}) > 1:
        raise CannotRun("The rows have different shapes.")
    pass_message = "No rows, columns or slices repeat more often than the law explains."
    if not parts:  # No two values are equal, so no two rows are.
        return Result(0.0, 1.0, pass_message, Alarm("", ""))
    values = np.concatenate(parts)
    unseen = ""
    if values.size < evidence.marginal.support.n:
        unseen = f"short rows that repeat, after the first {values.size:,} values"
    chances = _RowChances(evidence.law, values)
    results = [_judge_slices(values, axes, chances) for axes in ways_to_slice(values.shape)]
    if not results:
        raise CannotRun("The rows are too long to compare whole.")
    worst = min(results, key=lambda result: result.pvalue)
    pvalue = combined(result.pvalue for result in results)
    return replace(worst, pvalue=pvalue, pass_message=pass_message, unseen=unseen)


def _has_rows(evidence: Evidence) -> bool:
    return evidence.arrangement is not None and bool(evidence.arrangement.long_axes)


COPIED_ROWS = Test(
    "repeated-rows",
    "independence",
    weight=0.1,
    run=copied_rows,
    applies=_has_rows,
    count=_first_rows,
    priority=55,
)
