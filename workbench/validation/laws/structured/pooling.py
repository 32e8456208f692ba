"""Two ways to pool elements that have different laws: normal scores, and marks for rare values.

A value's *normal score* is the standard normal number at the same quantile. A discrete or rounded
value covers a whole step of its CDF, so it is first given a random point on that step. Under
Bernoulli(0.3), a 0 becomes a uniform number below 0.7, and a 1 a uniform number above. The result
is exactly uniform whatever the law, so the score is exactly normal. This is the randomised
probability integral transform (Dunn and Smyth, "Randomized quantile residuals", 1996).

If an element is nearly always one value, that value's step is wide, and the noise drowns the few
exceptions. Two equal columns of Bernoulli(0.02) have scores that hardly correlate. So a value also
gets a *mark* if it is not its element's likeliest one, and the marks are counted: for each element,
each row, each pair of elements, and in runs down each element.

Marks of different elements are independent, and an element's marks fall on any rows alike. So given
how many marks two elements have, the number of rows where both are marked is hypergeometric. So is
the number of an element's marks that come right after another. These tails are exact whatever the
law, and the p-value pays for every pair or element that could have been the worst.

The functions on marks share three arguments. `marks_of(prepared)` returns the marks, with a row for
each draw. `meaning` completes the sentence "The element is ...", for a marked element.
`name(index)` names an element.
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
    pvalue_of_worst,
)
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

Marks = NDArray[np.bool_]

#: Smaller tails are raised to this, so that every score is finite.
_LEAST_TAIL = 1e-300
#: Where marks are commoner than this, normal scores keep most of what the marks would tell.
RARE = 0.3
#: In fewer rows than this, no pattern of marks is unlikely enough to fail.
_LEAST_ROWS = 16
#: The most multiplications to spend on the pairs of one chunk.
_MOST_PRODUCTS = 2**35
#: So many elements are paired with all others at once, which bounds the memory.
_TILE = 2**9
#: Few rows say little about a pair, so no more elements than this are paired for each row.
_PAIRED_FOR_A_ROW = 64
#: The law of a row's number of marks is computed for up to so many elements.
_MOST_FOR_ROW_COUNTS = 2**13


def normal_scores(lower_tail: Floats, upper_tail: Floats) -> Floats:
    """Return the standard normal values that have these tails.

    The two tails sum to 1. The smaller one is used, since a float holds it more precisely.
    """
    z = special.ndtri(np.maximum(np.minimum(lower_tail, upper_tail), _LEAST_TAIL))
    return np.asarray(np.where(lower_tail < upper_tail, z, -z))


def step_scores(below: Floats, at: Floats, above: Floats, noise: np.random.Generator) -> Floats:
    """Return discrete values' normal scores, from the masses below, at and above each value.

    The masses may be in any unit, since they are divided by their sum.
    """
    share = noise.random(at.shape)
    total = below + at + above
    return normal_scores((below + share * at) / total, (above + (1 - share) * at) / total)


def _power_sums(
    power: int, groups: NDArray[np.intp], scores_of: Callable[..., Floats], prepared: object
) -> Floats:
    """Sum a power of the scores over all rows, and over the elements of each group."""
    each = np.broadcast_to((scores_of(prepared) ** power).sum(axis=0), groups.shape)
    return np.asarray(np.bincount(groups.ravel(), each.ravel()), np.float64)


def _titled(words: str, name: Callable[[int], str], index: int) -> str:
    return f"{words} {name(index)}"


def moment_totals(
    scores_of: Callable[..., Floats], groups: NDArray[np.intp], name: Callable[[int], str]
) -> Iterator[Totals]:
    """Yield the totals that judge the mean and the mean square of each group's normal scores.

    Element i belongs to the group `groups[i]`, and `name(group)` names a group. The scores within
    a group must be independent.
    """
    sizes = np.bincount(groups.ravel()).astype(np.float64)
    name_mean = partial(_titled, "The mean, in standard deviations from the law's, of", name)
    yield Totals("means", partial(_power_sums, 1, groups, scores_of), "normal", sizes, name_mean)
    name_square = partial(_titled, "The mean squared normal score of", name)
    squares = partial(_power_sums, 2, groups, scores_of)
    yield Totals("variances", squares, "squares", sizes, name_square)


def affordable_part(shape: tuple[int, ...], products: int) -> tuple[slice, slice, str]:
    """Choose evenly spread rows and columns, whose pairs take about so many products at most.

    Rows are given up first, down to a few hundred. Return the rows, the columns, and a sentence on
    what was left out.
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
    """Approximate minus the log of a hypergeometric tail, only to choose which count to judge.

    Of `total` rows, `first` have one mark, `second` have another, and `both` have the two.
    """
    due = first * second / total
    cells = [(both, due), (first - both, first - due), (second - both, second - due)]
    return np.asarray(sum(special.kl_div(found, np.maximum(mean, 1e-9)) for found, mean in cells))


def _worst_pair(
    marks_of: Callable[[Any], Marks], meaning: str, name: Callable[[int], str], prepared: Any
) -> Suspect:
    """Find the two elements that are marked together most surprisingly often, or seldom."""
    marks = marks_of(prepared)
    if len(marks) < _LEAST_ROWS:
        return NO_SUSPECT
    rows, columns, left_out = affordable_part(marks.shape, _MOST_PRODUCTS)
    elements = np.arange(marks.shape[1])[columns]
    # A product of float matrices counts quickly, and float32 counts exactly up to 2**24.
    exact_type = np.float32 if len(marks[rows]) < 2**24 else np.float64
    chosen: NDArray[Any] = marks[rows, columns].astype(exact_type)
    n = len(chosen)
    totals = chosen.sum(axis=0, dtype=np.float64)
    best = (0.0, 0, 0, 0)
    for start in range(0, elements.size, _TILE):
        both = chosen[:, start : start + _TILE].T @ chosen[:, start:]
        due = np.outer(totals[start : start + _TILE] / n, totals[start:])
        # Only counts that are about three deviations off are ranked, which spares most logarithms.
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
        f"{meaning}, where about {amount(totals[one] * totals[other] / n)} should be."
    )
    return Suspect(
        pvalue_of_worst(tail, math.comb(elements.size, 2)), count, text, left_out=left_out
    )


def _worst_runs(
    marks_of: Callable[[Any], Marks], meaning: str, name: Callable[[int], str], prepared: Any
) -> Suspect:
    """Find the element whose marks follow each other most surprisingly often, or seldom.

    Of k marks in n rows, the number that come right after another is hypergeometric(n, k - 1, k).
    """
    marks = marks_of(prepared)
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
        f"Of the {total:,} draws in which {name(worst)} is {meaning}, {count:,} come right after "
        f"another, where about {amount(total * (total - 1) / n)} should."
    )
    tail = _log_hypergeometric_tail(count, n, total - 1, total)
    return Suspect(pvalue_of_worst(tail, marks.shape[1]), count, text)


def pairs_search(
    finding: str, marks_of: Callable[[Any], Marks], meaning: str, name: Callable[[int], str]
) -> Search:
    """Make the search, named `finding`, for two elements whose marks are not independent."""
    pass_message = f"No two are {meaning} together too often or too seldom."
    together = partial(_worst_pair, marks_of, meaning, name)
    return Search(finding, together, "together", pass_message, "independence")


def mark_searches(
    marks_of: Callable[[Any], Marks], meaning: str, name: Callable[[int], str]
) -> list[Search]:
    """Make the searches of the marks in pairs of elements, and in runs down each element."""
    in_runs = Search(
        "rare-runs",
        partial(_worst_runs, marks_of, meaning, name),
        "in-runs",
        f"No element is {meaning} in runs that are too long or too short.",
        "independence",
        needs_order=True,
    )
    return [pairs_search("rare-pairs", marks_of, meaning, name), in_runs]


def _marks_along(axis: int, marks_of: Callable[[Any], Marks], prepared: Any) -> NDArray[Any]:
    return np.asarray(marks_of(prepared).sum(axis=axis))


def _marked_draws(meaning: str, name: Callable[[int], str], index: int) -> str:
    return f"The number of draws in which {name(index)} is {meaning}"


def marks_per_element(
    marks_of: Callable[[Any], Marks], chances: Floats, meaning: str, name: Callable[[int], str]
) -> Totals:
    """Make the totals that count each element's marks, which have these chances."""
    name_total = partial(_marked_draws, meaning, name)
    return Totals(
        "rare-values", partial(_marks_along, 0, marks_of), "binomial", chances, name_total
    )


def marks_per_row(
    marks_of: Callable[[Any], Marks], chances: Floats, meaning: str
) -> Iterator[Projection]:
    """Yield the projection that counts each row's marks, unless too few or too many can be marked.

    The count is a sum of independent trials with these chances, so its law is their convolution.
    """
    if not 1 < chances.size <= _MOST_FOR_ROW_COUNTS:
        return
    laws = list(np.c_[1 - chances, chances])
    while len(laws) > 1:
        laws = [*laws[2:], np.convolve(laws[0], laws[1])]
    # No count may be called impossible just because its chance underflows.
    probs = np.maximum(laws[0], 1e-300)
    law = TableLaw(np.arange(probs.size, dtype=np.float64), probs, "counts")
    name = f"the number of a draw's elements that are {meaning}"
    yield Projection(name, partial(_marks_along, 1, marks_of), law, ordered=False, explains=False)
