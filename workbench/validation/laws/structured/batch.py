"""Probabilities of shape batch + (K,): each element draws a class from its own row.

Two elements of a batch that draw the same class too often, as they do if they share noise.

Normal scores put the classes in a line, and shared Gumbel noise hardly shows along it. Counting
does better. Two independent elements agree with a known chance, the sum over the classes of the
products of their probabilities, so their number of agreements is exactly binomial. The p-value pays
for every pair.

Each element's classes are cut into planes of bits, so that one operation compares 64 draws.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.bit_relations import Words, ones
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    ALONE,
    LEAST_DRAWS_ALONE,
    NO_SUSPECT,
    SECOND_VIEW_VALUES,
    BroadcastLaw,
    Projection,
    Search,
    Structure,
    Suspect,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.tables import read_probabilities
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount, number

_MOST_PRODUCTS = 2**33
_TILE = 2**8


def _planes(classes: NDArray[np.intp]) -> Words:
    """Return an array whose entry [b, e] packs bit b of all the draws of element e."""
    rows, width = classes.shape
    padded = np.zeros((width, -(-rows // 64) * 64), np.int32)
    padded[:, :rows] = classes.T
    bits = range(max(int(classes.max()).bit_length(), 1))
    return np.array([np.packbits(padded & 1 << bit != 0, axis=1) for bit in bits]).view(np.uint64)


def _agreements(classes: NDArray[np.intp], probs: Floats) -> Iterator[tuple[Counts, Floats]]:
    """For each element but the last, count its agreements with the later ones, with the chances."""
    planes = _planes(classes)
    for start in range(0, len(probs) - 1, _TILE):
        chances = np.minimum(probs[start : start + _TILE] @ probs.T, 1)
        for one in range(start, min(start + _TILE, len(probs) - 1)):
            differ = np.bitwise_or.reduce(planes[:, one + 1 :] ^ planes[:, one, None], axis=0)
            yield len(classes) - ones(differ), chances[one - start, one + 1 :]


def worst_agreement(
    probs: Floats, of: Callable[[Any], NDArray[np.intp]], name: Callable[[int], str], prepared: Any
) -> Suspect:
    """`probs` has a row for each element, and `of(prepared)` a row of classes for each draw."""
    classes = of(prepared)
    rows, columns, left_out = pooling.affordable(classes.shape, _MOST_PRODUCTS)
    elements = np.arange(len(probs))[columns]
    chosen = classes[rows, columns]
    n = len(chosen)
    best = (0.0, 0, 0, 0, 0.0)
    for one, (counts, chances) in enumerate(_agreements(chosen, probs[columns])):
        due = np.clip(n * chances, 1e-300, n * (1 - 1e-15))
        surprise = special.kl_div(counts, due) + special.kl_div(n - counts, n - due)
        top = int(surprise.argmax())
        best = max(best, (surprise[top], one, one + 1 + top, int(counts[top]), chances[top]))
    _, one, other, count, chance = best
    if one == other:
        return NO_SUSPECT._replace(left_out=left_out)
    tail = min(stats.binom.cdf(count, n, chance), stats.binom.sf(count - 1, n, chance))
    text = (
        f"The number of draws in which {name(elements[one])} and {name(elements[other])} are the "
        f"same class is {count:,} of {n:,}, where about {amount(n * chance)} is due."
    )
    pvalue = min(2 * float(tail) * math.comb(elements.size, 2), 1)
    return Suspect(pvalue, count, text, left_out=left_out)


_MARKED = "away from the likeliest class"


class _ClassDraws(NamedTuple):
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
        self._mark_chances = np.where(others < pooling.RARE, others, 0)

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

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> _ClassDraws:
        at = self._each, (classes := rows.astype(np.intp))
        each = (pooling.step_scores(a[at], self._probs[at], b[at], noise) for a, b in self._sides)
        return _ClassDraws(classes, *each)

    def _cells(self, draws: _ClassDraws) -> NDArray[Any]:
        cells = draws.classes + self._each * self._classes
        return np.bincount(cells.ravel(), minlength=self._probs.size)

    def _cell(self, index: int) -> str:
        element, drawn = divmod(index, self._classes)
        return f"The count of class {drawn} at {self.element(element)}"

    def _class_totals(self, draws: _ClassDraws) -> NDArray[Any]:
        return np.bincount(draws.classes.ravel(), minlength=self._classes)

    def _marks(self, draws: _ClassDraws) -> NDArray[np.bool_]:
        return np.asarray((draws.classes != self._likeliest) & (self._mark_chances > 0))

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        return np.asarray(np.log(self._probs[self._each, rows[chosen].astype(np.intp)]).sum(axis=1))

    def _searches(self) -> Iterator[Search]:
        if len(self._probs) > 1:
            search = partial(worst_agreement, self._probs, attrgetter("classes"), self.element)
            pass_message = "No two elements are the same class too often or too seldom."
            yield Search("agreement", search, "total-off", pass_message, "independence")
        if self._mark_chances.any():
            yield from pooling.searches(self._marks, _MARKED, self.element)

    def _totals(self) -> Iterator[Totals]:
        probs = self._probs
        yield Totals("class-counts", self._cells, "binomial", probs.ravel(), self._cell)
        mean, variance = probs.sum(axis=0), (probs * (1 - probs)).sum(axis=0)
        subject = "The count of class {} over all elements".format
        yield Totals("class-totals", self._class_totals, "trials", mean, subject, variance)
        yield from pooling.moments(attrgetter("by_rarity"), self._each, self._by_rarity)
        if self._mark_chances.any():
            yield pooling.element_counts(self._marks, self._mark_chances, _MARKED, self.element)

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
        yield from pooling.row_counts(
            self._marks, self._mark_chances[self._mark_chances > 0], _MARKED
        )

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


def read_batch(law: Any) -> BatchLaw | None:
    is_nested = isinstance(law, list | tuple) and law and np.ndim(law[0])
    return BatchLaw(read_probabilities(law)) if is_nested or getattr(law, "ndim", 0) > 1 else None
