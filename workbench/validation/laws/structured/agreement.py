"""Two elements of a batch that draw the same class too often, as they do if they share noise.

Normal scores put the classes in a line, and shared Gumbel noise hardly shows along it. Counting
does better. Two independent elements agree with a known chance, the sum over the classes of the
products of their probabilities, so their number of agreements is exactly binomial. The p-value pays
for every pair.

Each element's classes are cut into planes of bits, so that one operation compares 64 draws.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.bit_relations import Words, ones
from workbench.validation.laws.structured import rare
from workbench.validation.laws.structured.base import NO_SUSPECT, Suspect
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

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
    rows, columns, left_out = rare.affordable(classes.shape, _MOST_PRODUCTS)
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
