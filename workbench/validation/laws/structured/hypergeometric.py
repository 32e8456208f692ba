"""SciPy's multivariate_hypergeom. The count in any set of classes is hypergeometric."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.structured.base import Structure, Totals
from workbench.validation.laws.structured.counts import CountLaw, class_totals
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import listing

_FROZEN = type(stats.multivariate_hypergeom([1], 1))
#: The chain is left out if a count's law would have to be summed over more values than this.
_WIDEST_WINDOW = 2**11
_MOST_AT_ONCE = 2**20


def _log_ways(size: Any, drawn: Any) -> Floats:
    logs = special.gammaln(drawn + 1.0) + special.gammaln(size - drawn + 1.0)
    return np.asarray(special.gammaln(size + 1.0) - logs)


def _windows(marked: Counts, others: Counts, drawn: Counts, width: int) -> tuple[Counts, Floats]:
    """Tabulate hypergeometric laws around their means, since SciPy's tails are slow.

    Return the first count of each table, and masses in proportion to those of `width` counts.
    """
    mean = drawn * (marked / np.maximum(marked + others, 1))
    first = np.maximum(np.maximum(drawn - others, 0), mean.astype(np.int64) - width // 2)
    k = first + np.arange(width - 1.0)
    ratios = np.maximum(marked - k, 0) * np.maximum(drawn - k, 0)
    ratios /= (k + 1) * (others - drawn + k + 1)
    logs = np.pad(np.log(np.maximum(ratios, 1e-300)).cumsum(axis=1), ((0, 0), (1, 0)))
    return first[:, 0], np.exp(logs - logs.max(axis=1, keepdims=True))


class _Urn(CountLaw):
    @property
    def _window(self) -> int:
        """So many counts around its mean hold all but about 1e-20 of any class's law."""
        largest = int(self.weights.max())
        spread = math.sqrt(self.trials * largest / int(self.weights.sum()))
        return min(2 * min(largest, self.trials) + 2, 2 * math.ceil(10 * spread) + 60)

    @property
    def has_chain(self) -> bool:
        return super().has_chain and self._window <= _WIDEST_WINDOW

    def law_of_weight(self, weight: Any) -> Any:
        return stats.hypergeom(int(self.weights.sum()), weight, self.trials)

    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        ways = _log_ways(weights, counts).sum(axis=1)
        return np.asarray(ways - _log_ways(weights.sum(), self.trials))

    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        """A count beyond its window is taken for the window's end, which makes it no less usual."""
        width = self._window
        is_new_law = (np.diff(classes, prepend=-1) != 0) | (np.diff(left, prepend=-1) != 0)
        starts = np.append(np.flatnonzero(is_new_law), counts.size)
        laws = is_new_law.cumsum() - 1
        result = np.empty((3, counts.size))
        for first_law in range(0, starts.size - 1, _MOST_AT_ONCE // width):
            own = starts[first_law : first_law + _MOST_AT_ONCE // width + 1]
            heads = own[:-1, None]
            sizes = self.weights[classes[heads]], self.later[classes[heads]]
            first, masses = _windows(*sizes, left[heads], width)
            part = slice(own[0], own[-1])
            law = laws[part] - first_law
            place = np.clip(counts[part] - first[law], 0, width - 1)
            at = masses[law, place]
            below = masses.cumsum(axis=1)[law, place] - at
            above = masses[:, ::-1].cumsum(axis=1)[law, width - 1 - place] - at
            result[:, part] = below, at, above
        return result[0], result[1], result[2]


def read(law: Any) -> Structure | None:
    if not isinstance(law, _FROZEN):
        return None
    sizes = np.asarray(law.m)
    if np.ndim(law.n) or sizes.ndim != 1 or sizes.min() < 0 or not 0 < law.n <= sizes.sum():
        raise ValueError(
            f"law must be one valid multivariate_hypergeom, but has m={sizes} and n={law.n}"
        )
    drawn, urn = int(law.n), int(sizes.sum())
    # A hypergeometric count is a sum of independent trials (Vatutin and Mikhailov).
    mean = drawn * (sizes / urn)
    variance = mean * (1 - sizes / urn) * (urn - drawn) / max(urn - 1, 1)
    subject = "The total of class {}".format
    return _Urn(drawn, sizes.astype(np.int64)).structure(
        f"multivariate_hypergeom(m=[{listing(map(str, sizes))}], n={drawn})",
        f"Counts must be whole, sum to {drawn:,}, and not exceed their classes' sizes.",
        sizes,
        totals=[Totals("class-totals", class_totals, "trials", mean, subject, variance)],
    )
