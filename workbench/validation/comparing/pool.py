"""Two samples as one list of distinct values, with how often each sample holds each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.labels import label_name
from workbench.validation.values.grids import (
    FLOAT64,
    NOISE_SEED,
    FloatGrid,
    Grid,
    Recording,
    dithered,
)
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.sources import is_numeric
from workbench.validation.values.wording import number


class Side(NamedTuple):
    """`counts` says how often each value occurred, if they have no order."""

    name: str
    values: NDArray[Any]
    counts: Counts | None = None

    @property
    def n(self) -> int:
        return self.values.size if self.counts is None else int(self.counts.sum())

    def how_many(self, marked: NDArray[np.bool_]) -> int:
        return int(marked.sum() if self.counts is None else self.counts[marked.ravel()].sum())


@dataclass(frozen=True)
class Pool:
    """`values` ascend; labels stand in `labels`, and their places there are the values."""

    sides: tuple[Side, Side]
    values: NDArray[Any]
    in_a: Counts
    in_both: Counts
    labels: list[Any] | None = None
    #: How the values were brought onto one grid.
    how: str = ""

    @cached_property
    def n(self) -> int:
        return int(self.in_a.sum())

    @cached_property
    def total(self) -> int:
        return int(self.in_both.sum())

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n, self.total - self.n

    @property
    def worth(self) -> float:
        """One sample of this size tells as much about a known law."""
        return self.n * (self.total - self.n) / self.total

    @cached_property
    def ranks(self) -> tuple[Counts, Counts]:
        """How many values of a, and of both, lie at or below each."""
        return np.cumsum(self.in_a), np.cumsum(self.in_both)

    @cached_property
    def is_discrete(self) -> bool:
        return self.values.dtype.kind in "iu"

    def name(self, index: int) -> str:
        value = self.values[index].item()
        return number(value) if self.labels is None else label_name(self.labels[value])

    def counted(self, in_a: int, in_both: int) -> str:
        n, m = self.sizes
        return f"{in_a:,} of a's {n:,} values and {in_both - in_a:,} of b's {m:,}"

    def cuts_at(self, ranks: NDArray[Any]) -> NDArray[np.intp]:
        """Places after which to cut, on both sides of the values of these pooled ranks."""
        places = np.searchsorted(self.ranks[1], ranks)
        cuts = np.union1d(places, places[self.in_both.take(places, mode="clip") > 1] - 1)
        return np.asarray(cuts[(cuts >= 0) & (cuts < self.values.size - 1)])

    def cells(self, cuts: NDArray[np.intp]) -> tuple[Counts, Counts]:
        in_a, in_both = (np.diff(own[cuts], prepend=0, append=own[-1]) for own in self.ranks)
        return in_a, in_both


def _tallied(side: Side) -> tuple[NDArray[Any], NDArray[Any]]:
    values, counts = side.values.ravel(), side.counts
    if counts is None:
        values, counts = np.unique(values, return_counts=True)
    kept = (values == values) & (counts > 0)
    return values[kept], counts[kept]


def _pooled(a: Side, b: Side, **details: Any) -> Pool:
    (x, x_counts), (y, y_counts) = _tallied(a), _tallied(b)
    values = np.append(x, y)
    order = values.argsort(kind="stable")  # which merges sorted runs quickly
    values = values[order]
    starts = np.flatnonzero(np.append(values.size > 0, values[1:] != values[:-1]))
    in_a, in_both = (
        np.add.reduceat(np.append(x_counts, own)[order], starts) for own in (0 * y_counts, y_counts)
    )
    return Pool((a, b), values[starts], in_a, in_both, **details)


def _of_labels(a: Side, b: Side) -> Pool:
    """The labels' order must not depend on which side holds them."""
    lists, times = [side.values.ravel().tolist() for side in (a, b)], Counter[Any]()
    for side, own in zip((a, b), lists, strict=True):
        times.update(own if side.counts is None else dict(zip(own, side.counts, strict=True)))
    labels = sorted(times, key=lambda label: (times[label], str(label)))
    codes = {label: code for code, label in enumerate(labels)}
    first, second = (
        side._replace(values=np.array([codes[x] for x in own]).reshape(side.values.shape))
        for side, own in zip((a, b), lists, strict=True)
    )
    return _pooled(first, second, labels=labels)


def _whole_dtype(sides: tuple[Side, Side]) -> Any:
    """One that holds all values exactly, if they are all whole."""
    arrays = [side.values for side in sides]
    if any(x.dtype.kind not in "biu" and (x % 1 != 0).any() for x in arrays):
        return None
    low, high = min(int(x.min()) for x in arrays), max(int(x.max()) for x in arrays)
    fitting = (
        own
        for own in (np.iinfo(np.int64), np.iinfo(np.uint64))
        if own.min <= low and high <= own.max
    )
    return next((own.dtype for own in fitting), None)


def _nearest(grid: Grid, x: Floats) -> Floats:
    return np.where(np.isfinite(x), grid.snap(x), x)


def _down(grid: Grid, x: Floats) -> Floats:
    nearest = _nearest(grid, x)
    return np.where(nearest > x, nearest - grid.gap(nearest, -1), nearest)


def _on_grid(sides: tuple[Side, Side], grid: Grid, *, down: bool) -> Pool:
    """Rounding twice would send every tie to an even neighbour, so noise settles the ties."""
    noise, rounded = np.random.default_rng(NOISE_SEED), []
    for side in sides:
        x, own = side.values.astype(np.float64), Recording(side.values.dtype).own_floats
        if not isinstance(grid, FloatGrid):
            x = x + 1e-6 * grid.gap(np.nan_to_num(x), 1) * (noise.random(x.shape) - 0.5)
        elif own != grid and own.dtype.itemsize == 2:
            x = np.where(np.isfinite(x), dithered(x, own, noise), x)
        rounded.append(side._replace(values=(_down if down else _nearest)(grid, x)))
    return _pooled(*rounded, how=f", both rounded {'down ' * down}to {grid}")


def pools(a: Side, b: Side, stated: Grid | None) -> Iterator[Pool]:
    """Sound samplers may round down to a narrow dtype, so there can be more than one."""
    sides = a, b
    if not (is_numeric(a.values) and is_numeric(b.values)):
        if stated:
            raise ValueError("rounding= is for numbers, but these values are labels")
        yield _of_labels(a, b)
        return
    own = [Recording(side.values.dtype).own_floats for side in sides]
    # Floats beyond their last whole step are whole through rounding, and not by their law.
    are_exact = all(
        side.values.dtype.kind in "biu" or grid.gap(abs(side.values).max().reshape(1), 1) <= 1
        for side, grid in zip(sides, own, strict=True)
    )
    if are_exact and not stated and (dtype := _whole_dtype(sides)):
        yield _pooled(*(side._replace(values=side.values.astype(dtype)) for side in sides))
        return
    grids: list[Grid] = [stated] if stated else list(dict.fromkeys(own))
    if len(grids) == 1 and not stated:
        yield _pooled(*(side._replace(values=side.values.astype(np.float64)) for side in sides))
        return
    grids = [grid for grid in grids if grid != FLOAT64] or grids
    grid = max(grids, key=lambda each: each.gap(np.ones(1), 1)[0])
    yield _on_grid(sides, grid, down=False)
    if isinstance(grid, FloatGrid):
        yield _on_grid(sides, grid, down=True)
