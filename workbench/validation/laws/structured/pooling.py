"""Normal scores: values of any laws, turned into standard normals so that they can be pooled.

A value is spread evenly over its step of the CDF. That makes it exactly uniform, however discrete
or rounded it is: the randomised probability integral transform.

Elements that are nearly always the same value, judged by counting the exceptions.

Normal scores spread a common value over a wide step with noise, and the noise drowns the few rare
values. Two equal columns of Bernoulli(0.02) have scores that hardly correlate. So each value also
gets a *mark* if it is not its element's likeliest one, and the marks are counted.

Marks of different elements are independent, and an element's marks fall on any rows alike. So
given how many marks two elements have, the number of rows where both are marked is hypergeometric.
So is the number of runs of marks down one element. These tails are exact, whatever the law, and
the p-value pays for every pair or element that could have been the worst.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.structured.base import (
    NO_SUSPECT,
    Projection,
    Search,
    Suspect,
    Totals,
    paid,
)
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

_LEAST_TAIL = 1e-300


def normal_scores(lower_tail: Floats, upper_tail: Floats) -> Floats:
    """The two sum to 1, and the smaller is the more precise."""
    z = special.ndtri(np.maximum(np.minimum(lower_tail, upper_tail), _LEAST_TAIL))
    return np.asarray(np.where(lower_tail < upper_tail, z, -z))


def step_scores(below: Floats, at: Floats, above: Floats, noise: np.random.Generator) -> Floats:
    """From the masses below, at and above each value, in any unit."""
    share, total = noise.random(at.shape), below + at + above
    return normal_scores((below + share * at) / total, (above + (1 - share) * at) / total)


def _sums(power: int, groups: NDArray[np.intp], of: Callable[..., Floats], rows: object) -> Floats:
    each = np.broadcast_to((of(rows) ** power).sum(axis=0), groups.shape)
    return np.asarray(np.bincount(groups.ravel(), each.ravel()), np.float64)


def _titled(words: str, name: Callable[[int], str], index: int) -> str:
    return f"{words} {name(index)}"


def moments(
    of: Callable[..., Floats], groups: NDArray[np.intp], name: Callable[[int], str]
) -> Iterator[Totals]:
    """The scores' mean and mean square in each group. A row of `groups` gives each element one."""
    sizes = np.bincount(groups.ravel()).astype(np.float64)
    mean = partial(_titled, "The mean, in standard deviations from the law's, of", name)
    yield Totals("means", partial(_sums, 1, groups, of), "normal", sizes, mean)
    square = partial(_titled, "The mean squared normal score of", name)
    yield Totals("variances", partial(_sums, 2, groups, of), "squares", sizes, square)


Marks = NDArray[np.bool_]
#: Where marks are commoner than this, normal scores keep most of what they tell.
RARE = 0.3
#: In fewer rows than this, no pattern of marks is unlikely enough to fail.
_LEAST_ROWS = 16
_MOST_PRODUCTS, _TILE = 2**35, 2**9
#: Few rows say little about a pair, so no more elements than this are paired for each row.
_PAIRED_FOR_A_ROW = 64
_MOST_FOR_ROW_COUNTS = 2**13


def affordable(shape: tuple[int, ...], products: int) -> tuple[slice, slice, str]:
    """Choose evenly spread rows and columns, whose pairs take at most so many products.

    Rows are given up first, down to a few hundred. The text says what was left out.
    """
    rows, width = shape
    row_step = math.ceil(rows / max(products // width**2, 256))
    most_columns = min(math.isqrt(products * row_step // rows), _PAIRED_FOR_A_ROW * rows)
    column_step = math.ceil(width / most_columns)
    parts = [
        f"one {noun} in {step:,}"
        for noun, step in (("draw", row_step), ("element", column_step))
        if step > 1
    ]
    text = f"Counts in pairs of elements saw {' and '.join(parts)}." if parts else ""
    return slice(None, None, row_step), slice(None, None, column_step), text


def _log_hypergeometric_tail(count: int, total: int, marked: int, drawn: int) -> float:
    """Return the log of twice the tail, on the side of the mean where `count` lies."""
    if count * total > marked * drawn:
        counts = np.arange(count, min(marked, drawn) + 1)
    else:
        counts = np.arange(max(marked + drawn - total, 0), count + 1)
    tail = special.logsumexp(stats.hypergeom.logpmf(counts, total, marked, drawn))
    return math.log(2) + float(tail)


def _surprise(both: Floats, total: float, first: Floats, second: Floats) -> Floats:
    """Approximate minus the log of a hypergeometric tail, to nominate the worst count."""
    due = first * second / total
    cells = [(both, due), (first - both, first - due), (second - both, second - due)]
    return np.asarray(sum(special.kl_div(found, np.maximum(mean, 1e-9)) for found, mean in cells))


def _together(
    of: Callable[[Any], Marks], what: str, name: Callable[[int], str], prepared: Any
) -> Suspect:
    marks = of(prepared)
    if len(marks) < _LEAST_ROWS:
        return NO_SUSPECT
    rows, columns, left_out = affordable(marks.shape, _MOST_PRODUCTS)
    elements = np.arange(marks.shape[1])[columns]
    exact_type = np.float32 if len(marks[rows]) < 2**24 else np.float64
    chosen: NDArray[Any] = marks[rows, columns].astype(exact_type)
    n = len(chosen)
    totals = chosen.sum(axis=0, dtype=np.float64)
    best = (0.0, 0, 0, 0)
    for start in range(0, elements.size, _TILE):
        both = chosen[:, start : start + _TILE].T @ chosen[:, start:]
        due = np.outer(totals[start : start + _TILE] / n, totals[start:])
        first, second = np.nonzero(np.triu((both - due) ** 2 > 9 * due * (1 - RARE) ** 2 + 4, 1))
        if first.size:
            counts = both[first, second]
            surprise = _surprise(counts, n, totals[first + start], totals[second + start])
            top = surprise.argmax()
            found = (surprise[top], first[top] + start, second[top] + start, int(counts[top]))
            best = max(best, found)
    _, one, other, count = best
    if one == other:
        return NO_SUSPECT._replace(left_out=left_out)
    tail = _log_hypergeometric_tail(count, n, int(totals[one]), int(totals[other]))
    text = (
        f"In {count:,} of {n:,} draws, {name(elements[one])} and {name(elements[other])} are both "
        f"{what}, where about {amount(totals[one] * totals[other] / n)} should be."
    )
    return Suspect(paid(tail, math.comb(elements.size, 2)), count, text, left_out=left_out)


def _in_runs(
    of: Callable[[Any], Marks], what: str, name: Callable[[int], str], prepared: Any
) -> Suspect:
    """Of k marks in n rows, the number that follow another is hypergeometric(n, k - 1, k)."""
    marks = of(prepared)
    n = len(marks)
    totals = marks.sum(axis=0)
    if n < _LEAST_ROWS or totals.max() < 2:
        return NO_SUSPECT
    following = (marks[1:] & marks[:-1]).sum(axis=0)
    worst = int(_surprise(following, n, np.maximum(totals - 1, 0), totals).argmax())
    count = int(following[worst])
    total = int(totals[worst])
    if total < 2:
        return NO_SUSPECT
    text = (
        f"Of the {total:,} draws in which {name(worst)} is {what}, {count:,} come right after "
        f"another, where about {amount(total * (total - 1) / n)} should."
    )
    tail = _log_hypergeometric_tail(count, n, total - 1, total)
    return Suspect(paid(tail, marks.shape[1]), count, text)


def pairs_search(
    finding: str, of: Callable[[Any], Marks], what: str, name: Callable[[int], str]
) -> Search:
    """`of(rows)` gives independent marks, and `what` says of a marked element what it is."""
    pass_message = f"No two are {what} together too often or too seldom."
    together = partial(_together, of, what, name)
    return Search(finding, together, "together", pass_message, "independence")


def searches(of: Callable[[Any], Marks], what: str, name: Callable[[int], str]) -> list[Search]:
    """Search the marks of rare values in pairs of elements, and down each element."""
    in_runs = Search(
        "rare-runs",
        partial(_in_runs, of, what, name),
        "in-runs",
        f"No element is {what} in runs that are too long or too short.",
        "independence",
        needs_order=True,
    )
    return [pairs_search("rare-pairs", of, what, name), in_runs]


def _marks_along(axis: int, of: Callable[[Any], Marks], prepared: Any) -> NDArray[Any]:
    return np.asarray(of(prepared).sum(axis=axis))


def _marked_draws(what: str, name: Callable[[int], str], index: int) -> str:
    return f"The number of draws in which {name(index)} is {what}"


def element_counts(
    of: Callable[[Any], Marks], chances: Floats, what: str, name: Callable[[int], str]
) -> Totals:
    """Count each element's marks, which have these chances."""
    subject = partial(_marked_draws, what, name)
    return Totals("rare-values", partial(_marks_along, 0, of), "binomial", chances, subject)


def row_counts(of: Callable[[Any], Marks], chances: Floats, what: str) -> Iterator[Projection]:
    """Count each row's marks. The count's law is the convolution of the marks' own."""
    if not 1 < chances.size <= _MOST_FOR_ROW_COUNTS:
        return
    laws = list(np.c_[1 - chances, chances])
    while len(laws) > 1:
        laws = [*laws[2:], np.convolve(laws[0], laws[1])]
    # No count may be called impossible just because its chance underflows.
    probs = np.maximum(laws[0], 1e-300)
    law = TableLaw(np.arange(probs.size, dtype=np.float64), probs, "counts")
    name = f"the number of a draw's elements that are {what}"
    yield Projection(name, partial(_marks_along, 1, of), law, ordered=False, explains=False)
