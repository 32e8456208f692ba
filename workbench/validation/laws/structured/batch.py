"""A batch of categorical laws: probabilities of shape batch + (K,), one row for each element.

Each drawn class becomes a normal score under its element's law (see `pooling.py`), so that all the
elements can be judged together. A score depends on the order in which the classes are lined up, and
two orders are used. The classes' given order shows a fault that follows the class numbers. The
order from the rarest up shows a fault that follows the probabilities, such as a wrong temperature.

Two elements that share their Gumbel noise draw the same class too often, which hardly shows along
any line of the classes. Counting does better. Two independent elements *agree*, or draw the same
class, with a known chance: the sum over the classes of the products of their probabilities. So
their number of agreements is exactly binomial, and the search's p-value pays for every pair.

Lesson 05 explains categorical draws, temperature and Gumbel noise.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.bit_relations import Words, count_ones
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    LEAST_DRAWS_ALONE,
    MOST_JUDGED_ALONE,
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

#: The most comparisons of two classes to spend on the agreements of one chunk.
_MOST_PRODUCTS = 2**33
#: The chances of agreement are computed for so many elements at once, which bounds the memory.
_TILE = 2**8
_MARK_MEANING = "away from the likeliest class"


class _ClassDraws(NamedTuple):
    """A chunk as it is prepared: three arrays with a row for each draw."""

    classes: NDArray[np.intp]
    #: Normal scores, with the classes in their given order, and from the rarest up.
    by_class: Floats
    by_rarity: Floats


def _masses_around(probs: Floats, order: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Return the mass before and after each class, when each row's classes are in this order."""
    ordered = np.take_along_axis(probs, order, axis=1)
    before, after = np.zeros(probs.shape), np.zeros(probs.shape)
    np.put_along_axis(before, order[:, 1:], np.cumsum(ordered[:, :-1], axis=1), axis=1)
    np.put_along_axis(after, order[:, -2::-1], np.cumsum(ordered[:, :0:-1], axis=1), axis=1)
    return before, after


class BatchLaw(BroadcastLaw):
    """A class for each element of an array. The last axis of `probs` runs over the classes."""

    def __init__(self, probs: Floats) -> None:
        self.shape = probs.shape[:-1]
        self._classes = probs.shape[-1]
        self._probs = probs = (probs / probs.sum(-1, keepdims=True)).reshape(-1, self._classes)
        self._elements = np.arange(len(probs))
        given_order = np.broadcast_to(np.arange(self._classes), probs.shape)
        self._around_by_class = _masses_around(probs, given_order)
        self._around_by_rarity = _masses_around(probs, probs.argsort(1, "stable"))
        self._likeliest = probs.argmax(axis=1)
        # The likeliest class is the last from the rarest up, so the mass before it is all the rest.
        others = self._around_by_rarity[0].max(axis=1)
        self._mark_chances = np.where(others < pooling.RARE, others, 0)

    def _allowed(self, rows: Floats) -> NDArray[np.bool_]:
        """Mark each value that is a class of positive probability for its element."""
        is_class = (rows >= 0) & (rows < self._classes) & (rows == np.floor(rows))
        classes = np.where(is_class, rows, 0).astype(np.intp)
        return np.asarray(is_class & (self._probs[self._elements, classes] > 0))

    def _possible(self, rows: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._allowed(rows).all(axis=1))

    def _rule(self, row: Floats) -> str:
        index = int(self._allowed(row[None]).argmin())
        return (
            f"There {self.element(index)} is {number(row[index])}, which is none of its classes "
            f"of positive probability, from 0 to {self._classes - 1}."
        )

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> _ClassDraws:
        classes = rows.astype(np.intp)
        drawn = self._elements, classes
        by_class, by_rarity = (
            pooling.step_scores(before[drawn], self._probs[drawn], after[drawn], noise)
            for before, after in (self._around_by_class, self._around_by_rarity)
        )
        return _ClassDraws(classes, by_class, by_rarity)

    def _cell_counts(self, draws: _ClassDraws) -> NDArray[Any]:
        """Count the draws in each cell, which is one class at one element."""
        cells = draws.classes + self._elements * self._classes
        return np.bincount(cells.ravel(), minlength=self._probs.size)

    def _name_cell(self, index: int) -> str:
        element, drawn = divmod(index, self._classes)
        return f"The count of class {drawn} at {self.element(element)}"

    def _class_totals(self, draws: _ClassDraws) -> NDArray[Any]:
        return np.bincount(draws.classes.ravel(), minlength=self._classes)

    def _marks(self, draws: _ClassDraws) -> NDArray[np.bool_]:
        """Mark the values other than the likeliest class, in the elements where those are rare."""
        return np.asarray((draws.classes != self._likeliest) & (self._mark_chances > 0))

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        return np.asarray(
            np.log(self._probs[self._elements, rows[chosen].astype(np.intp)]).sum(axis=1)
        )

    def _searches(self) -> Iterator[Search]:
        if len(self._probs) > 1:
            search = partial(_worst_agreement, self._probs, attrgetter("classes"), self.element)
            pass_message = "No two elements are the same class too often or too seldom."
            yield Search("agreement", search, "total-off", pass_message, aspect="independence")
        if self._mark_chances.any():
            yield from pooling.mark_searches(self._marks, _MARK_MEANING, self.element)

    def _totals(self) -> Iterator[Totals]:
        probs = self._probs
        yield Totals("class-counts", self._cell_counts, "binomial", probs.ravel(), self._name_cell)
        mean = probs.sum(axis=0)
        variance = (probs * (1 - probs)).sum(axis=0)
        name_total = "The count of class {} over all elements".format
        yield Totals(
            "class-totals", self._class_totals, "trials", mean, name_total, variance=variance
        )
        yield from pooling.moment_totals(
            attrgetter("by_rarity"), self._elements, self._name_by_rarity
        )
        if self._mark_chances.any():
            yield pooling.marks_per_element(
                self._marks, self._mark_chances, _MARK_MEANING, self.element
            )

    def _name_by_rarity(self, index: int) -> str:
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
        if n >= LEAST_DRAWS_ALONE:
            for i in spread_out(width, MOST_JUDGED_ALONE):
                values = partial(column, i)
                yield Projection(self.element(i), values, self._probs[i], raw=True, ordered=not i)
        yield from pooling.marks_per_row(
            self._marks, self._mark_chances[self._mark_chances > 0], _MARK_MEANING
        )

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        text = f"{self._classes:,} classes, with probabilities for each element of shape"
        return [
            Structure(
                description=f"{text} {self.shape}",
                width=math.prod(self.shape),
                noun=self.noun,
                rule=self._rule,
                possible=self._possible,
                projections=list(self._projections(n)),
                totals=list(self._totals()),
                prepare=self._prepare,
                searches=list(self._searches()),
                log_chances=self._log_chances,
            )
        ]


def read_batch(law: Any) -> BatchLaw | None:
    """Recognise probabilities with two or more axes, as an array or as nested lists."""
    is_nested = isinstance(law, list | tuple) and law and np.ndim(law[0])
    if is_nested or getattr(law, "ndim", 0) > 1:
        return BatchLaw(read_probabilities(law))
    return None


def _planes(classes: NDArray[np.intp]) -> Words:
    """Cut the classes into planes of bits, so that one operation compares 64 draws.

    Entry [b, e] of the result packs bit b of all the draws of element e.
    """
    rows, width = classes.shape
    padded = np.zeros((width, -(-rows // 64) * 64), np.int32)
    padded[:, :rows] = classes.T
    bits = range(max(int(classes.max()).bit_length(), 1))
    return np.array([np.packbits(padded & 1 << bit != 0, axis=1) for bit in bits]).view(np.uint64)


def _agreements(classes: NDArray[np.intp], probs: Floats) -> Iterator[tuple[Counts, Floats]]:
    """For each element but the last, yield its agreements with later ones, and their chances."""
    planes = _planes(classes)
    for start in range(0, len(probs) - 1, _TILE):
        chances = np.minimum(probs[start : start + _TILE] @ probs.T, 1)
        for one in range(start, min(start + _TILE, len(probs) - 1)):
            differ = np.bitwise_or.reduce(planes[:, one + 1 :] ^ planes[:, one, None], axis=0)
            yield len(classes) - count_ones(differ), chances[one - start, one + 1 :]


def _worst_agreement(
    probs: Floats,
    classes_of: Callable[[Any], NDArray[np.intp]],
    name: Callable[[int], str],
    prepared: Any,
) -> Suspect:
    """Find the two elements that agree most surprisingly often, or seldom.

    `probs` has a row for each element, and `classes_of(prepared)` a row of classes for each draw.
    """
    classes = classes_of(prepared)
    rows, columns, left_out = pooling.affordable_part(classes.shape, _MOST_PRODUCTS)
    elements = np.arange(len(probs))[columns]
    chosen = classes[rows, columns]
    n = len(chosen)
    best = (0.0, 0, 0, 0, 0.0)  # The surprise comes first, so that `max` compares that.
    for one, (counts, chances) in enumerate(_agreements(chosen, probs[columns])):
        due = np.clip(n * chances, 1e-300, n * (1 - 1e-15))
        # Chernoff's exponent only chooses the pair. The p-value is that pair's exact tail.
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
