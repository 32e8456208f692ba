"""Laws that are given by a table of outcomes and their probabilities.

The tests work on numbers, so each outcome is given one. In a `TableLaw` the outcomes are numbers
already, and in a `ClassLaw` they are the classes 0 to K - 1. A `CodedLaw` numbers outcomes of any
other sort, such as whole rows, and turns a *code* back into its outcome for messages. A `LabelLaw`
also reads the user's labels: under {"heads": 0.5, "tails": 0.5}, "tails" has code 1.
"""

import math
import reprlib
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.discrete import DiscreteLaw, Stretches
from workbench.validation.values.arguments import label_array, numeric_array
from workbench.validation.values.grids import Grid, is_near
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing

MAX_CLASSES = 2**24
IF_A_SAMPLE = "If it is a second sample or sampler, call wb.compare(a, b)."
_IF_A_DENSITY = "If it is a log density, pass wb.laws.Density(law, low, high)."
_EXPECTED = (
    "law must be a scipy.stats distribution or one of wb.laws, class probabilities, a mapping "
    "from labels to probabilities, or 'normal'"
)


def read_probabilities(law: Any) -> Floats:
    """Check the probabilities that the user gave, and return them as float64.

    Each row along the last axis must sum to 1, to about half the digits of the dtype it came in.
    """
    try:
        given = numeric_array("law", law)
    except TypeError:
        advice = f"{IF_A_SAMPLE} {_IF_A_DENSITY}" if callable(law) else IF_A_SAMPLE
        raise TypeError(f"{_EXPECTED}, but is {reprlib.repr(law)}. {advice}") from None
    if not given.ndim or not given.size:
        raise ValueError(f"{_EXPECTED}, but has shape {given.shape}")
    if given.size > MAX_CLASSES:
        raise ValueError(
            f"law may have {MAX_CLASSES:,} classes, but has {given.size:,}. {IF_A_SAMPLE}"
        )
    probs = given.astype(np.float64)
    if not (probs >= 0).all():
        first = np.argwhere(~(probs >= 0))[0]
        raise ValueError(
            f"law's probabilities must be 0 or more, but law{first.tolist()} is "
            f"{probs[tuple(first)]}. {IF_A_SAMPLE}"
        )
    epsilon = FORMATS.get(given.dtype.name, FORMATS["float64"]).epsilon
    sums = probs.sum(axis=-1)
    wrong = ~(abs(sums - 1) <= math.sqrt(epsilon))
    if wrong.any():
        those = f"those of law{np.argwhere(wrong)[0].tolist()} " if sums.ndim else ""
        raise ValueError(
            f"law's probabilities must sum to 1, but {those}sum to {sums[wrong][0]:.10g}; "
            f"divide them by their sum. {IF_A_SAMPLE}"
        )
    return probs


class TableLaw(DiscreteLaw):
    """A law of ascending `values`. Those of probability 0 are dropped, and the rest scaled to 1."""

    def __init__(self, values: Floats, probs: Floats, description: str) -> None:
        self.description = description
        self.values = values[probs > 0]
        self.probs = probs = probs[probs > 0] / probs.sum()
        # `_heads[i]` is the mass before value i, and `_tails[i]` is the mass from value i on.
        self._heads = np.minimum(np.append(0, np.cumsum(probs)), 1)
        self._tails = np.minimum(np.append(np.cumsum(probs[::-1])[::-1], 0), 1)
        self.is_whole = self.has_order and bool((values == np.floor(values)).all())

    def below(self, x: Floats) -> Floats:
        return np.asarray(self._heads[np.searchsorted(self.values, x, "left")])

    def at_most(self, x: Floats) -> Floats:
        return np.asarray(self._heads[np.searchsorted(self.values, x, "right")])

    def above(self, x: Floats) -> Floats:
        return np.asarray(self._tails[np.searchsorted(self.values, x, "right")])

    def at_least(self, x: Floats) -> Floats:
        return np.asarray(self._tails[np.searchsorted(self.values, x, "left")])

    def mass(self, x: Floats) -> Floats:
        return np.asarray(self.probs[np.searchsorted(self.values, x)])

    @cached_property
    def stretches(self) -> Stretches:
        return Stretches.of_single(self.values, self.probs)

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.values.take(np.searchsorted(self._heads[1:], mass), mode="clip")

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.values.take(np.searchsorted(-self._tails[1:], -mass), mode="clip")

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        return np.asarray(self.values.take(np.searchsorted(self.values, x), mode="clip") == x)

    def cell_edges(self, n: int) -> Floats:
        return self.values[:-1]


class RoundedTableLaw(TableLaw):
    """A table of numbers such as 0.1, which float32 data holds only nearly.

    Entries that the grid cannot tell apart are merged into the first of them.
    """

    def __init__(self, table: TableLaw, grid: Grid) -> None:
        self._grid = grid
        _, first, which = np.unique(grid.snap(table.values), return_index=True, return_inverse=True)
        probs = np.bincount(which, table.probs).astype(np.float64)
        super().__init__(table.values[first], probs, table.description)

    def read(self, chunk: NDArray[Any]) -> Floats:
        """Replace each number that is a rounding of a table's value with that value."""
        x = super().read(chunk)
        held = self._grid.snap(self.values)
        nearest = np.searchsorted(held[:-1] + np.diff(held) / 2, x)
        # The midpoint of two neighbouring floats may round to the upper one, which then ties.
        nearest = np.where(x == held.take(nearest + 1, mode="clip"), nearest + 1, nearest)
        nearest = np.minimum(nearest, held.size - 1)
        return np.where(is_near(x, held[nearest], self._grid), self.values[nearest], x)


class ClassLaw(TableLaw):
    """The law of the classes 0 to K - 1, from a list of K probabilities."""

    outcomes = "classes"

    def __init__(self, probs: Floats) -> None:
        self._classes = probs.size
        listed = listing(f"{p:.4g}" for p in probs)
        description = f"classes 0 to {probs.size - 1} with probabilities {listed}"
        super().__init__(np.arange(probs.size, dtype=np.float64), probs, description)

    def hint(self, n: int, lowest: float, highest: float) -> str:
        if n == self._classes < highest:
            return "If these are counts, call check(range(len(law)), law, counts=source)."
        if self.values[0] or not 1 <= lowest < highest == self._classes:
            return ""
        return (
            f"The law's classes are 0 to {self._classes - 1}, and the data seems to count from 1. "
            "If so, call check(np.asarray(source) - 1, law), or name the outcomes: "
            "check(source, dict(enumerate(law, start=1)))."
        )


class CodedLaw(TableLaw):
    """A law of outcomes that the data gives as codes from 0 up.

    `outcome(code)` returns the outcome for a message. That function must pickle, to reach workers.
    """

    outcomes = "labels"
    has_order = False

    def __init__(self, probs: Floats, outcome: Callable[[int], Any], description: str) -> None:
        self._outcome = outcome
        super().__init__(np.arange(probs.size, dtype=np.float64), probs, description)

    def name(self, x: float) -> str:
        return label_name(self._outcome(int(x)))


def _row(rows: NDArray[Any], code: int) -> Any:
    return rows[code].tolist()


def rows_law(rows: NDArray[Any], probs: Floats | None = None) -> CodedLaw:
    """Return the law in which code i stands for `rows[i]`. By default all are equally likely."""
    probs = np.ones(len(rows)) if probs is None else probs
    return CodedLaw(probs, partial(_row, rows), "whole rows")


class LabelLaw(CodedLaw):
    """A law of labels, each coded by its place in the user's mapping.

    The unknown labels in a chunk get the codes after those, which the law calls impossible.
    """

    has_order = True

    def __init__(self, labels: list[Any], probs: Floats) -> None:
        self._codes = {label: code for code, label in enumerate(labels)}
        self._tuples = any(isinstance(label, tuple) for label in labels)
        listed = listing(f"{label_name(k)}: {p:.4g}" for k, p in zip(labels, probs, strict=True))
        super().__init__(probs, labels.__getitem__, f"{len(labels):,} labels, {listed}")

    def name(self, x: float) -> str:
        return super().name(x) if x < len(self._codes) else "an unknown label"

    def array_of(self, source: Any) -> NDArray[Any]:
        """Convert the user's data to an array with one label in each element."""
        return label_array("source", source, tuples=self._tuples)

    def read(self, chunk: NDArray[Any]) -> Floats:
        known = self._codes
        unknown: dict[Any, int] = {}
        coded = [
            known[label] if label in known else unknown.setdefault(label, len(known) + len(unknown))
            for label in chunk.ravel().tolist()
        ]
        return np.array(coded, np.float64).reshape(chunk.shape)

    def name_in(self, chunk: NDArray[Any], values: Floats, x: float) -> str:
        return label_name(chunk.flat[(values == x).argmax()])


def label_name(label: Any) -> str:
    """Write a label as Python source, shortened if it is long."""
    return reprlib.repr(label.item() if isinstance(label, np.generic) else label)
