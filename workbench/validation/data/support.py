"""A chunk's values, sorted into those that the law allows and those that it rules out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.laws.discrete import DiscreteLaw
from workbench.validation.values.sample import Counts, Floats, Sample

_EXAMPLES = 3


@dataclass(frozen=True)
class Support:
    """The range of the data, and what in it the law rules out. Two of these add up."""

    n: int = 0
    not_finite: int = 0
    outside: int = 0
    at_open_end: int = 0
    examples: tuple[str, ...] = ()
    lowest: float = math.inf
    highest: float = -math.inf

    def __add__(self, later: "Support") -> "Support":
        return Support(
            self.n + later.n,
            self.not_finite + later.not_finite,
            self.outside + later.outside,
            self.at_open_end + later.at_open_end,
            tuple(dict.fromkeys(self.examples + later.examples))[:_EXAMPLES],
            min(self.lowest, later.lowest),
            max(self.highest, later.highest),
        )


class Values(NamedTuple):
    """A chunk as it came, as a law has read it, and sorted. `counts` says how often each occurs."""

    raw: NDArray[Any]
    read: Floats
    counts: Counts | None
    sample: Sample

    @classmethod
    def of(cls, raw: NDArray[Any], read: Floats, counts: Counts | None) -> "Values":
        return cls(raw, read, counts, Sample.of(read.ravel(), counts))

    @property
    def n(self) -> int:
        """With those that are not finite, which `sample` leaves out."""
        return self.read.size if self.counts is None else int(self.counts.sum())


def possible_part(sample: Sample, law: Law) -> Sample:
    return sample.where(law.possible(sample.values)).mapped(law.recorded)


class Screened:
    def __init__(self, values: Values, law: Law) -> None:
        self.values, self.law = values, law
        self._allowed = law.possible(values.sample.values)

    @cached_property
    def possible(self) -> Sample:
        return self.values.sample.where(self._allowed).mapped(self.law.recorded)

    @property
    def judged(self) -> Sample:
        """An impossible value must not count as its neighbour in a discrete law."""
        if isinstance(self.law, DiscreteLaw) or self._allowed.all():
            return self.possible
        return self.values.sample.mapped(self.law.recorded)

    @cached_property
    def support(self) -> Support:
        (raw, read, _, sample), law, n = self.values, self.law, self.values.n
        if not sample.n:
            return Support(n, n)
        impossible = np.flatnonzero(~self._allowed)
        outside = int((sample.ranks[impossible + 1] - sample.ranks[impossible]).sum())
        examples = tuple(law.name_in(raw, read, x) for x in sample.values[impossible[:_EXAMPLES]])
        end = np.searchsorted(sample.values, math.inf if law.open_end is None else law.open_end)
        at_end = int(np.diff(sample.ranks[end:]) @ self._allowed[end:])
        ends = sample.lowest.value, sample.highest.value
        return Support(n, n - sample.n, outside, at_end, examples, *ends)
