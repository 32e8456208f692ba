"""The rows of a loader's report, and how they name a worker, an epoch or a rank."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import Finding

WORKERS, EPOCHS, RANKS = "workers", "epochs", "ranks"
#: The code of a skipped row that has nothing to test, or whose limit is known and stated.
NOT_TRIED = "not-tried"


class Source(NamedTuple):
    """One worker of one rank in one epoch. The worker is None if the loader has no workers."""

    rank: int
    epoch: int
    worker: int | None


Pair = tuple[Source, Source]


def relation(a: Source, b: Source) -> str:
    """Say whether two sources are different ranks, epochs of one rank, or workers of one epoch."""
    return RANKS if a.rank != b.rank else EPOCHS if a.epoch != b.epoch else WORKERS


def neighbours(group: Iterable[Source]) -> Iterator[Pair]:
    """Yield a few pairs from a group, since a large one has too many to list.

    If the group has two workers of one epoch, two epochs or two ranks, so does one of the pairs.
    """
    members = set(group)
    for order in ((0, 1, 2), (0, 2, 1), (1, 2, 0)):
        yield from pairwise(sorted(members, key=lambda each: [each[i] or 0 for i in order]))


def simplest_first(pair: Pair) -> tuple[int, list[int]]:
    """Return a sort key that puts first the pairs whose members differ in the fewest ways."""
    a, b = pair
    return sum(x != y for x, y in zip(a, b, strict=True)), [x or 0 for x in (*a, *b)]


def pair_in_words(a: Source, b: Source) -> str:
    """Name two sources by the ways in which they differ.

    >>> pair_in_words(Source(0, 0, 0), Source(0, 0, 1))
    'Workers 0 and 1'
    >>> pair_in_words(Source(0, 2, 1), Source(1, 2, 0))
    'Rank 0, worker 1 and rank 1, worker 0'
    """
    ways = [way for way in zip(Source._fields, a, b, strict=True) if way[1] != way[2]]
    if len(ways) == 1:
        return "{}s {} and {}".format(*ways[0]).capitalize()
    first = ", ".join(f"{name} {value}" for name, value, _ in ways)
    second = ", ".join(f"{name} {value}" for name, _, value in ways)
    return f"{first} and {second}".capitalize()


def passed(name: str, message: str, pvalue: float = 1.0, **fields: Any) -> Finding:
    """Make a row that passes. A check that uses no statistics leaves the p-value at 1."""
    return Finding(name, "pass", message, code=CONSISTENT, pvalue=pvalue, **fields)


def failed(name: str, code: str, message: str, pvalue: float = 0.0, **fields: Any) -> Finding:
    """Make a row that fails. A check that has proof leaves the p-value at 0."""
    return Finding(name, "fail", message, code=code, pvalue=pvalue, **fields)


def not_tried(name: str, message: str) -> Finding:
    """Make a skipped row, which leaves the verdict to the other rows."""
    return Finding(name, "skipped", message, code=NOT_TRIED)


def in_doubt(name: str, code: str, message: str) -> Finding:
    """Make a skipped row that keeps the report from passing, since there may be a fault."""
    return Finding(name, "skipped", message, code=code)


def is_doubt(row: Finding) -> bool:
    return row.status == "skipped" and row.code != NOT_TRIED
