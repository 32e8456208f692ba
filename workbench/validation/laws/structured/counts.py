"""What laws of rows of counts share.

The count in any set of classes has a known law, and so shows how the classes vary together. To
reach every class, a row is also read as a chain. Given the counts before it, a class's count has a
known law again, that of its part of the trials that are left. Its normal score under that law is a
standard normal, whatever came before, so the scores along a row are independent (Rosenblatt's
transformation). The last class takes what is left, and its score is pure noise.

SciPy's multinomial. The count in any set of classes is binomial.

SciPy's multivariate_hypergeom. The count in any set of classes is hypergeometric.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import Projection, Structure, Totals
from workbench.validation.laws.tables import rows_law
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import listing

_MOST_JOINT_CODES = 20_000
_SINGLE_CLASSES = 4
#: Up to so many trials, SciPy's tails are right, and a step of the chain has a code in 63 bits.
_MOST_CHAINED = 2**19


class CountRows(NamedTuple):
    counts: Floats
    #: Each count's normal score, given the counts before it. It is empty if there is no chain.
    scores: Floats


def _count_in(classes: Any, rows: CountRows) -> Floats:
    return np.asarray(rows.counts[:, classes].sum(axis=1))


def _as_number(classes: Any, digits: Any, rows: CountRows) -> Floats:
    return np.asarray(rows.counts[:, classes] @ digits)


def class_totals(rows: CountRows) -> Floats:
    return np.asarray(rows.counts.sum(axis=0))


def _are_counts(trials: int, most: NDArray[Any], rows: Floats) -> NDArray[np.bool_]:
    whole = ((rows >= 0) & (rows <= most) & (rows == np.floor(rows))).all(axis=1)
    return np.asarray(whole & (rows.sum(axis=1) == trials))


def _scores_above(levels: Floats, rows: CountRows) -> NDArray[np.bool_]:
    return rows.scores > levels


def unions(classes: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
    if classes.size <= 3:
        return {}
    return {
        "the first half of the classes": classes[: classes.size // 2],
        "every other class": classes[::2],
        "the first and last classes": classes[[0, -1]],
    }


class CountLaw(ABC):
    """Rows that share out `trials` among classes with these `weights`."""

    def __init__(self, trials: int, weights: NDArray[Any]) -> None:
        self.trials = trials
        self.weights = weights
        #: For each class, the weight of those after it.
        self.later = np.append(np.cumsum(weights[:0:-1])[::-1], 0)
        self._live = np.flatnonzero(weights)

    @abstractmethod
    def law_of_weight(self, weight: Any) -> Any:
        """Return the frozen law of the count in classes of this joint weight."""

    @abstractmethod
    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        """Return the log of each row's chance. Only classes of positive weight are given."""

    @abstractmethod
    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        """Return the masses below, at and above each count, where `left` trials were left.

        The arguments are sorted by the class, and then by the trials left.
        """

    @property
    def has_chain(self) -> bool:
        """With two classes, one count is the whole row, and a chain adds nothing."""
        return self._live.size > 2 and 0 < self.trials <= _MOST_CHAINED

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> CountRows:
        """Rows share most steps of their chains, so each distinct step is computed once."""
        if not self.has_chain or not rows.size:
            return CountRows(rows, np.empty((0, rows.shape[1])))
        counts = rows.astype(np.int64)
        left = self.trials - counts.cumsum(axis=1) + counts
        base = self.trials + 1
        codes = (np.arange(rows.shape[1]) * base + left) * base + counts
        distinct = np.unique(codes)
        masses = self.steps(distinct // base**2, distinct // base % base, distinct % base)
        which = np.searchsorted(distinct, codes)
        below, at, above = (mass[which] for mass in masses)
        return CountRows(rows, pooling.step_scores(below, at, above, noise))

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """The logs of large factorials cancel, so a margin covers their rounding."""
        margin = 1e-14 * special.gammaln(max(self.trials, self.weights.sum()) + 2.0)
        logs = self.log_pmf(rows[chosen][:, self._live], self.weights[self._live])
        return np.asarray(logs + margin)

    def _projections(self) -> Iterator[Projection]:
        live, weights, trials = self._live, self.weights, self.trials
        notable = [live[0], live[-1], weights.argmax(), live[weights[live].argmin()], *live[:4]]
        singles = {
            f"the count of class {k}": [k] for k in [*dict.fromkeys(notable)][:_SINGLE_CLASSES]
        }
        for place, (name, classes) in enumerate((singles | unions(live)).items()):
            law = self.law_of_weight(weights[classes].sum())
            ordered = not self.has_chain and (place == 0 or live.size > 2)
            yield Projection(name, partial(_count_in, classes), law, ordered=ordered)
        if 2 < live.size < 16 and (trials + 1) ** (live.size - 1) <= _MOST_JOINT_CODES:
            heads = np.indices((trials + 1,) * (live.size - 1)).reshape(live.size - 1, -1).T
            rows = np.zeros((len(heads), weights.size), int)
            rows[:, live] = np.c_[heads, trials - heads.sum(axis=1)]
            joint = np.nan_to_num(np.exp(self.log_pmf(rows[:, live], weights[live])))
            code = partial(_as_number, live[:-1], (trials + 1.0) ** np.arange(live.size - 1)[::-1])
            yield Projection("whole rows", code, rows_law(rows, joint))
        if self.has_chain:
            name = "each count's normal score, given the counts before it"
            yield Projection(name, attrgetter("scores"), stats.norm(), per_row=weights.size)

    def structure(
        self,
        description: str,
        rule: str,
        most: NDArray[Any],
        *,
        projections: Sequence[Projection] = (),
        totals: Sequence[Totals] = (),
    ) -> Structure:
        """No class may have more than `most`. The law's own projections and totals are added."""
        searches = []
        unexamined = ""
        if self.has_chain:
            name = "class {}, given the counts before it,".format
            classes = np.arange(self.weights.size)
            totals = [*totals, *pooling.moments(attrgetter("scores"), classes, name)]
            # A class that is seldom drawn has its highest scores in the rows where it is drawn.
            drawn = self.trials * (self.weights / self.weights.sum())
            if (is_rare := (drawn > 0) & (drawn < pooling.RARE)).any():
                levels = -special.ndtri(np.where(is_rare, -np.expm1(-drawn), 0))
                marks = partial(_scores_above, levels)
                searches = pooling.searches(marks, "unusually high", "class {}".format)
        elif self._live.size > 2 and self.trials:
            unexamined = (
                "With so many trials, only some classes and unions of classes were judged one by "
                "one, and the others by their totals."
            )
        return Structure(
            description,
            self.weights.size,
            "counts",
            rule,
            partial(_are_counts, self.trials, most),
            [*self._projections(), *projections],
            totals,
            prepare=self._prepare,
            searches=searches,
            log_chances=self._log_chances,
            unexamined=unexamined,
        )


_MULTINOMIAL_FROZEN = type(stats.multinomial(1, [1.0]))


class _Multinomial(CountLaw):
    def law_of_weight(self, weight: Any) -> Any:
        return stats.binom(self.trials, min(weight, 1))

    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        each = counts * np.log(weights) - special.gammaln(counts + 1.0)
        return np.asarray(special.gammaln(self.trials + 1.0) + each.sum(axis=1))

    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        own = self.weights[classes]
        law = stats.binom(left, own / np.maximum(own + self.later[classes], 1e-300))
        return law.cdf(counts - 1), np.maximum(law.pmf(counts), 1e-300), law.sf(counts)


def read_multinomial(law: Any) -> Structure | None:
    if not isinstance(law, _MULTINOMIAL_FROZEN):
        return None
    probs = np.asarray(law.p, np.float64)
    if np.ndim(law.n) or probs.ndim != 1 or not (probs >= 0).all() or not law.n >= 0:
        raise ValueError(f"law must be one valid multinomial, but has n={law.n} and p={probs}")
    trials, probs = int(law.n), probs / probs.sum()
    return _Multinomial(trials, probs).structure(
        f"multinomial(n={trials}, p=[{listing(f'{p:.4g}' for p in probs)}])",
        f"Counts must be whole, sum to {trials:,}, and be 0 where the probability is.",
        np.where(probs > 0, trials, 0),
        projections=[Projection("class totals", class_totals, probs, pooled=trials)],
    )


_HYPERGEOMETRIC_FROZEN = type(stats.multivariate_hypergeom([1], 1))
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


def read_hypergeometric(law: Any) -> Structure | None:
    if not isinstance(law, _HYPERGEOMETRIC_FROZEN):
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
