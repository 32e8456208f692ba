"""The values in their order, each reduced to its quartile, for the tests of independence."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats, Sample

_QUARTILES = np.array([0.25, 0.5, 0.75])
_TAILS = 2.0 ** -np.arange(8, 21)
#: The shares of the data at which the finer grades end: 128 equal slices, and halvings of a tail.
_GRADE_ENDS = np.concatenate([_TAILS, np.arange(1, 128) / 128, 1 - _TAILS])


def _cuts_near(shares: Floats, cdf: Floats) -> NDArray[np.intp]:
    """Where an ascending CDF is nearest to each of these shares, and below 1."""
    count = np.searchsorted(cdf, 1 - 1e-12)
    wanted = shares if count else shares[:0]
    after = np.minimum(np.searchsorted(cdf, wanted), count - 1)
    before = np.maximum(after - 1, 0)
    return np.unique(np.where(wanted - cdf[before] < cdf[after] - wanted, before, after))


class Grouping:
    """Up to four groups, cut at some of `values`, whose CDF is `cdf`. `first` is the first data."""

    def __init__(self, law: Law, values: Floats, cdf: Floats, first: Sample, n: int) -> None:
        chosen = _cuts_near(_QUARTILES, cdf)
        self.law, self.n, self.cuts = law, n, values[chosen]
        self.shares = np.diff(cdf[chosen], prepend=0, append=1)
        #: Finer cuts, which include those. Where the values are few, each is a grade of its own.
        are_few = values.size <= _GRADE_ENDS.size
        self.grade_cuts = values if are_few else values[_cuts_near(_GRADE_ENDS, cdf)]

        # Data with more ties than the law has is a fault of distribution, and not of order.
        tied = first.values.size < first.n
        ties = float((first.counts / first.n) @ ((first.counts - 1) / (first.n - 1))) if tied else 0
        self.has_ties = tied
        #: At least the chance that two values are equal.
        self.collision = max(law.collision_chance(max(n, 1)), ties)

        ends = [law.name(cut) for cut in self.cuts]
        middle = [f"in ({low}, {high}]" for low, high in pairwise(ends)]
        self.names = [f"up to {ends[0]}", *middle, f"above {ends[-1]}"] if ends else []
        starts = np.append(0, law.at_most(self.cuts))[:-1]
        for i in np.flatnonzero(np.isclose(law.below(self.cuts), starts)):
            self.names[i] = f"equal to {ends[i]}"


@dataclass(frozen=True)
class Chunk:
    """Finite values that came one after another, in their own shape if all were finite."""

    values: Floats
    #: How many values came before.
    start: int
    grouping: Grouping
    alpha: float
    #: Whether this is all of the data.
    is_whole: bool

    @cached_property
    def groups(self) -> NDArray[np.uint8]:
        groups = np.zeros(self.values.shape, np.uint8)
        for cut in self.grouping.cuts:
            groups += self.values > cut
        return groups
