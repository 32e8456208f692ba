"""Finding shared noise in the items themselves, which needs no knowledge of its generator.

The problem. Noise may come from a generator that we cannot watch, such as one inside a compiled
library. Then the items are all that we have, and they differ mostly because their data does.

The idea. Each worker repeats each request for six rounds, and ranks the six results. Here a *rank*
is a result's place when the six are sorted, and not a process of a distributed job. All six have
the same data, so their ranks depend on the noise alone. If two workers' noise is independent, then
each order of one worker's six ranks is equally likely, whatever the other's are. So we multiply
their ranks round by round and add up over all requests. The law of that sum is the convolution of
one small law for each request, which we get by trying all 720 orders. The p-value is thus exact,
for a flip or a rare event too. A lag would put the rounds out of step, so a long run of one request
is searched for links as well.

A counter also varies, and does so alike in every worker, but it is not noise. We know it by looking
within one worker: a counter ranks the six rounds of every request in much the same way, and noise
does not. Such fields are left out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.independence.links import is_in_random_order, link_between
from workbench.validation.loaders.probes import ROUNDS, Repeats
from workbench.validation.loaders.rows import Pair, Source, neighbours, relation, simplest_first

_ORDERS = np.array(list(permutations(range(ROUNDS))))
#: For each field and relation, the exact law is worked out for this many of the closest pairs.
_MOST_EXACT = 3
#: A sum that is within this many standard deviations of 0 could not fail, and gets a p-value of 1.
_WORTH_A_LOOK = 3
#: A field is a counter if its requests resemble each other by this many standard deviations.
_PATTERNED = 4.5
#: For each relation, this many pairs of runs at most are searched for a link.
_MOST_RUNS = 12

Ranks = NDArray[np.int8]


class Likeness(NamedTuple):
    """How alike one field's noise is in two sources."""

    pvalue: float
    pair: Pair
    field: str
    is_equal: bool = False


def pvalue_of_ranks(a: Ranks, b: Ranks) -> float:
    """The chance that the sum of a * b is as far from 0 as it is, if each row of b is shuffled.

    >>> one_event = np.array([[5, -1, -1, -1, -1, -1]] * 2)
    >>> round(1 / pvalue_of_ranks(one_event, one_event))
    36
    """
    of_a, of_b = a.astype(np.int64), b.astype(np.int64)
    sums = [row_b[_ORDERS] @ row_a for row_a, row_b in zip(of_a, of_b, strict=True)]
    law = reduce(np.convolve, (np.bincount(each - each.min()) / len(each) for each in sums))
    totals = np.arange(len(law)) + sum(each.min() for each in sums)
    return min(1.0, float(law[abs(totals) >= abs((of_a * of_b).sum())].sum()))


def _has_pattern(ranks: Ranks) -> bool:
    """Whether the requests' ranks resemble each other: all of them, or those at some distance."""
    rows = ranks.astype(float)
    products = rows @ rows.T
    variances = np.outer(products.diagonal(), products.diagonal()) / (ROUNDS - 1)
    distances = range(1, len(rows))
    sums = np.array([products.trace(distance) for distance in distances])
    spreads = np.array([variances.trace(distance) for distance in distances])
    at_some_distance = (abs(sums) > _PATTERNED * np.sqrt(spreads)).any()
    return bool(at_some_distance or sums.sum() > _PATTERNED * np.sqrt(spreads.sum()))


def _is_counter(field: str, records: list[Repeats]) -> bool:
    """Whether a field varies in an orderly way in most of the workers in which it varies."""
    votes = [
        _has_pattern(record.ranks[field])
        or (field in record.run and not is_in_random_order(record.run[field]))
        for record in records
        if field in record.ranks
    ]
    return 2 * sum(votes) > len(votes)


@dataclass
class _Field:
    """One noisy field's ranks in every source, and how many standard deviations link each two."""

    sources: list[Source]
    ranks: list[Ranks]
    scores: NDArray[np.float64]

    @classmethod
    def of(cls, field: str, records: Mapping[Source, Repeats]) -> "_Field":
        sources = [source for source, record in records.items() if field in record.ranks]
        ranks = [records[source].ranks[field] for source in sources]
        ranks = [each[: min(map(len, ranks))] for each in ranks]
        stacked = np.array(ranks, float)
        flat, squares = stacked.reshape(len(ranks), -1), (stacked**2).sum(axis=2)
        spreads = np.sqrt(squares @ squares.T / (ROUNDS - 1))
        return cls(sources, ranks, abs(flat @ flat.T) / np.where(spreads, spreads, 1))

    def pairs(self, kind: str) -> list[tuple[int, int]]:
        """Return the places of the pairs in this relation, the closest first."""
        rank, epoch = np.array([source[:2] for source in self.sources]).T
        same_rank, same_epoch = (values[:, None] == values for values in (rank, epoch))
        is_kind = {
            "workers": same_rank & same_epoch,
            "epochs": same_rank & ~same_epoch,
            "ranks": ~same_rank,
        }[kind]
        first, second = np.nonzero(np.triu(is_kind, 1))
        order = np.argsort(-self.scores[first, second], kind="stable")
        return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


class ValueEvidence:
    """The fields of the items that vary, and the search among them for noise that is shared."""

    def __init__(self, records: Mapping[Source, Repeats]) -> None:
        self._records = records
        varying = dict.fromkeys(field for record in records.values() for field in record.ranks)
        self.counters = [field for field in varying if _is_counter(field, list(records.values()))]
        self.noisy = [field for field in varying if field not in self.counters]
        self._fields = {field: _Field.of(field, records) for field in self.noisy}

    def _by_rounds(self, kind: str) -> Iterator[Likeness]:
        pairs = {name: field.pairs(kind) for name, field in self._fields.items()}
        looks = sum(map(len, pairs.values()))
        for name, field in self._fields.items():
            for i, j in pairs[name][:_MOST_EXACT]:
                a, b = field.ranks[i], field.ranks[j]
                pvalue = pvalue_of_ranks(a, b) if field.scores[i, j] > _WORTH_A_LOOK else 1.0
                pair = field.sources[i], field.sources[j]
                yield Likeness(pvalue * looks, pair, name, is_equal=np.array_equal(a, b))

    def _by_runs(self, kind: str) -> Iterator[Likeness]:
        pairs = {pair for pair in neighbours(self._records) if relation(*pair) == kind}
        looks = [
            ((a, b), name)
            for a, b in sorted(pairs, key=simplest_first)
            for name in self.noisy
            if name in self._records[a].run and name in self._records[b].run
        ][:_MOST_RUNS]
        for (a, b), name in looks:
            link = link_between(self._records[a].run[name], self._records[b].run[name])
            yield Likeness(link.pvalue * len(looks), (a, b), name)

    def closest(self, kind: str) -> Likeness | None:
        """Return the most alike pair in this relation, with a p-value that allows for all pairs."""
        found = [*self._by_rounds(kind), *self._by_runs(kind)]
        if not found:
            return None
        least = min(1.0, 2 * min(each.pvalue for each in found))
        clearest = min(found, key=lambda each: (not each.is_equal, each.pvalue))
        return clearest._replace(pvalue=least)
