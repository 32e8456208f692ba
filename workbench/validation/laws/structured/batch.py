"""Probabilities of shape batch + (K,): each element draws a class from its own row."""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.structured import rare, scores
from workbench.validation.laws.structured.agreement import worst_agreement
from workbench.validation.laws.structured.base import (
    SECOND_VIEW_VALUES,
    Projection,
    Search,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.broadcast import ALONE, LEAST_DRAWS_ALONE, BroadcastLaw
from workbench.validation.laws.tables import read_probabilities
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

_MARKED = "away from the likeliest class"


class _Draws(NamedTuple):
    classes: NDArray[np.intp]
    #: Normal scores, with the classes in their own order and from the rarest up.
    by_class: Floats
    by_rarity: Floats


def _neighbours(probs: Floats, order: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The mass before and after each class, in this order."""
    ordered = np.take_along_axis(probs, order, axis=1)
    before, after = np.zeros(probs.shape), np.zeros(probs.shape)
    np.put_along_axis(before, order[:, 1:], np.cumsum(ordered[:, :-1], axis=1), axis=1)
    np.put_along_axis(after, order[:, -2::-1], np.cumsum(ordered[:, :0:-1], axis=1), axis=1)
    return before, after


class BatchLaw(BroadcastLaw):
    def __init__(self, probs: Floats) -> None:
        self.shape, self._classes = probs.shape[:-1], probs.shape[-1]
        self._probs = probs = (probs / probs.sum(-1, keepdims=True)).reshape(-1, self._classes)
        self._each = np.arange(len(probs))
        orders = np.broadcast_to(np.arange(self._classes), probs.shape), probs.argsort(1, "stable")
        self._sides = [_neighbours(probs, order) for order in orders]
        self._likeliest = probs.argmax(axis=1)
        # The likeliest class is the last from the rarest up, so the mass before it is all the rest.
        others = self._sides[1][0].max(axis=1)
        self._mark_chances = np.where(others < rare.RARE, others, 0)

    def _allowed(self, rows: Floats) -> NDArray[np.bool_]:
        is_class = (rows >= 0) & (rows < self._classes) & (rows == np.floor(rows))
        classes = np.where(is_class, rows, 0).astype(np.intp)
        return np.asarray(is_class & (self._probs[self._each, classes] > 0))

    def _possible(self, rows: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._allowed(rows).all(axis=1))

    def _rule(self, row: Floats) -> str:
        index = int(self._allowed(row[None]).argmin())
        return (
            f"There {self.element(index)} is {number(row[index])}, which is none of its classes "
            f"of positive probability, from 0 to {self._classes - 1}."
        )

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> _Draws:
        at = self._each, (classes := rows.astype(np.intp))
        each = (scores.step_scores(a[at], self._probs[at], b[at], noise) for a, b in self._sides)
        return _Draws(classes, *each)

    def _cells(self, draws: _Draws) -> NDArray[Any]:
        cells = draws.classes + self._each * self._classes
        return np.bincount(cells.ravel(), minlength=self._probs.size)

    def _cell(self, index: int) -> str:
        element, drawn = divmod(index, self._classes)
        return f"The count of class {drawn} at {self.element(element)}"

    def _class_totals(self, draws: _Draws) -> NDArray[Any]:
        return np.bincount(draws.classes.ravel(), minlength=self._classes)

    def _marks(self, draws: _Draws) -> NDArray[np.bool_]:
        return np.asarray((draws.classes != self._likeliest) & (self._mark_chances > 0))

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        return np.asarray(np.log(self._probs[self._each, rows[chosen].astype(np.intp)]).sum(axis=1))

    def _searches(self) -> Iterator[Search]:
        if len(self._probs) > 1:
            search = partial(worst_agreement, self._probs, attrgetter("classes"), self.element)
            calm = "No two elements are the same class too often or too seldom."
            yield Search("agreement", search, "total-off", calm, "independence")
        if self._mark_chances.any():
            yield from rare.searches(self._marks, _MARKED, self.element)

    def _totals(self) -> Iterator[Totals]:
        probs = self._probs
        yield Totals("class-counts", self._cells, "binomial", probs.ravel(), self._cell)
        mean, variance = probs.sum(axis=0), (probs * (1 - probs)).sum(axis=0)
        subject = "The count of class {} over all elements".format
        yield Totals("class-totals", self._class_totals, "trials", mean, subject, variance)
        yield from scores.moments(attrgetter("by_rarity"), self._each, self._by_rarity)
        if self._mark_chances.any():
            yield rare.element_counts(self._marks, self._mark_chances, _MARKED, self.element)

    def _by_rarity(self, index: int) -> str:
        return f"{self.element(index)}, with its classes from the rarest up,"

    def _projections(self, n: int) -> Iterator[Projection]:
        width = len(self._probs)
        name = "all elements' normal scores, with the classes {}".format
        by_rarity = Projection(name("from the rarest up"), attrgetter("by_rarity"), stats.norm())
        yield by_rarity._replace(per_row=width, ordered=False)
        yield Projection(
            name("in their order"), attrgetter("by_class"), stats.norm(), per_row=width
        )
        yield by_rarity._replace(
            name=f"the order of {by_rarity.name}",
            per_row=width,
            only_order=True,
            first_rows=max(SECOND_VIEW_VALUES // width, 1),
        )
        for i in spread_out(len(self._probs), ALONE) if n >= LEAST_DRAWS_ALONE else ():
            own = partial(column, i)
            yield Projection(self.element(i), own, self._probs[i], raw=True, ordered=not i)
        yield from rare.row_counts(self._marks, self._mark_chances[self._mark_chances > 0], _MARKED)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        text = f"{self._classes:,} classes, with probabilities for each element of shape"
        return [
            Structure(
                f"{text} {self.shape}",
                math.prod(self.shape),
                self.noun,
                self._rule,
                self._possible,
                list(self._projections(n)),
                list(self._totals()),
                prepare=self._prepare,
                searches=list(self._searches()),
                log_chances=self._log_chances,
            )
        ]


def read(law: Any) -> BatchLaw | None:
    is_nested = isinstance(law, list | tuple) and law and np.ndim(law[0])
    return BatchLaw(read_probabilities(law)) if is_nested or getattr(law, "ndim", 0) > 1 else None
