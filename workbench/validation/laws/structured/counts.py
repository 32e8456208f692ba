"""Rows of counts: SciPy's multinomial and multivariate_hypergeom.

Both share out a fixed number of *trials* among classes, the first with replacement and the second
without. The count in any set of classes has a known law, binomial or hypergeometric. So a few
single classes and unions are judged directly, and the unions show how classes vary together.

To reach every class, a row is also read as a *chain*, one class to a *step*. Take 10 trials with
probabilities 0.5, 0.3 and 0.2. If class 0 got 4, then 6 trials are left, and the count of class 1
is binomial(6, 0.3 / 0.5). A count's normal score (see `pooling.py`) under such a law is a standard
normal whatever came before, so the scores along a row are independent. This is Rosenblatt's
transformation. The last class takes what is left, and its score is pure noise.

Lesson 06 builds a multinomial sampler from the same chain.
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

_FROZEN_MULTINOMIAL = type(stats.multinomial(1, [1.0]))
_FROZEN_HYPERGEOMETRIC = type(stats.multivariate_hypergeom([1], 1))
#: Whole rows are judged as single outcomes if there are at most so many codes for them.
_MOST_JOINT_CODES = 20_000
#: So many classes are judged alone.
_SINGLE_CLASSES = 4
#: Up to so many trials, SciPy's tails are right, and a step of the chain has a code in 63 bits.
_MOST_CHAINED = 2**19
#: An urn's chain is left out if a count's law would have to be summed over more values than this.
_WIDEST_WINDOW = 2**11
#: The most entries of hypergeometric tables to hold in memory.
_MOST_AT_ONCE = 2**20


class CountRows(NamedTuple):
    """A chunk as it is prepared: two arrays with a row for each draw."""

    counts: Floats
    #: Each count's normal score, given the counts before it. Without a chain there are none.
    scores: Floats


def _count_in(classes: Any, rows: CountRows) -> Floats:
    return np.asarray(rows.counts[:, classes].sum(axis=1))


def _row_code(classes: Any, place_values: Any, rows: CountRows) -> Floats:
    """Read the counts of these classes as the digits of one number."""
    return np.asarray(rows.counts[:, classes] @ place_values)


def _class_totals(rows: CountRows) -> Floats:
    return np.asarray(rows.counts.sum(axis=0))


def _are_counts(trials: int, most: NDArray[Any], rows: Floats) -> NDArray[np.bool_]:
    whole = ((rows >= 0) & (rows <= most) & (rows == np.floor(rows))).all(axis=1)
    return np.asarray(whole & (rows.sum(axis=1) == trials))


def _scores_above(levels: Floats, rows: CountRows) -> NDArray[np.bool_]:
    return rows.scores > levels


def class_unions(classes: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
    """Return a few sets of these classes by name, or none if single classes say all there is."""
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
        #: For each class, the weight of all the later classes.
        self.later = np.append(np.cumsum(weights[:0:-1])[::-1], 0)
        self._drawable = np.flatnonzero(weights)

    @abstractmethod
    def law_of_weight(self, weight: Any) -> Any:
        """Return the frozen law of the count in classes of this joint weight."""

    @abstractmethod
    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        """Return the log of each row's chance. Only classes of positive weight are given."""

    @abstractmethod
    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        """Return the masses below, at and above each count, for steps of the chain.

        In step i, the class `classes[i]` got `counts[i]` of the `left[i]` trials that were left.
        The steps are sorted by the class, and then by the trials left. A step's three masses may be
        in any unit.
        """

    @property
    def has_chain(self) -> bool:
        """Whether rows are read as chains. With two classes, one count is the whole row."""
        return self._drawable.size > 2 and 0 < self.trials <= _MOST_CHAINED

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> CountRows:
        """Compute the chain's scores."""
        if not self.has_chain or not rows.size:
            return CountRows(rows, np.empty((0, rows.shape[1])))
        counts = rows.astype(np.int64)
        left = self.trials - counts.cumsum(axis=1) + counts
        # Rows share most of their steps. So each step is packed into a number with the three digits
        # class, trials left and count, and each distinct one is computed once.
        base = self.trials + 1
        codes = (np.arange(rows.shape[1]) * base + left) * base + counts
        distinct = np.unique(codes)
        masses = self.steps(distinct // base**2, distinct // base % base, distinct % base)
        which = np.searchsorted(distinct, codes)
        below, at, above = (mass[which] for mass in masses)
        return CountRows(rows, pooling.step_scores(below, at, above, noise))

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Return the log of each chosen row's chance, plus a margin for rounding errors."""
        # The logs of large factorials nearly cancel, and leave an error in proportion to them.
        margin = 1e-14 * special.gammaln(max(self.trials, self.weights.sum()) + 2.0)
        logs = self.log_pmf(rows[chosen][:, self._drawable], self.weights[self._drawable])
        return np.asarray(logs + margin)

    def _whole_rows(self) -> Projection:
        """Judge each row as one outcome. A code omits the last count, which the sum fixes."""
        drawable = self._drawable
        base = self.trials + 1
        digits = drawable.size - 1
        heads = np.indices((base,) * digits).reshape(digits, -1).T
        rows = np.zeros((len(heads), self.weights.size), int)
        rows[:, drawable] = np.c_[heads, self.trials - heads.sum(axis=1)]
        # A code whose counts exceed the trials stands for no row, and gets the chance 0.
        probs = np.nan_to_num(np.exp(self.log_pmf(rows[:, drawable], self.weights[drawable])))
        code = partial(_row_code, drawable[:-1], float(base) ** np.arange(digits)[::-1])
        return Projection("whole rows", code, rows_law(rows, probs))

    def _projections(self) -> Iterator[Projection]:
        drawable = self._drawable
        weights = self.weights
        rarest = drawable[weights[drawable].argmin()]
        notable = dict.fromkeys(
            [drawable[0], drawable[-1], weights.argmax(), rarest, *drawable[:4]]
        )
        singles = {f"the count of class {k}": [k] for k in list(notable)[:_SINGLE_CLASSES]}
        for place, (name, classes) in enumerate((singles | class_unions(drawable)).items()):
            law = self.law_of_weight(weights[classes].sum())
            ordered = not self.has_chain and (place == 0 or drawable.size > 2)
            yield Projection(name, partial(_count_in, classes), law, ordered=ordered)
        if 2 < drawable.size < 16 and (self.trials + 1) ** (drawable.size - 1) <= _MOST_JOINT_CODES:
            yield self._whole_rows()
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
        """Return the structure of this law, in which class k may have at most `most[k]`.

        `projections` and `totals` are added to those that all laws of counts have.
        """
        searches = []
        unexamined = ""
        if self.has_chain:
            name = "class {}, given the counts before it,".format
            classes = np.arange(self.weights.size)
            totals = [*totals, *pooling.moment_totals(attrgetter("scores"), classes, name)]
            # A class that is seldom drawn has its highest scores in the rows where it is drawn. So
            # the scores are marked above a level that they pass about as often as that. Unlike the
            # counts, these marks are independent.
            mean_count = self.trials * (self.weights / self.weights.sum())
            is_rare = (mean_count > 0) & (mean_count < pooling.RARE)
            if is_rare.any():
                levels = -special.ndtri(np.where(is_rare, -np.expm1(-mean_count), 0))
                marks = partial(_scores_above, levels)
                searches = pooling.mark_searches(marks, "unusually high", "class {}".format)
        elif self._drawable.size > 2 and self.trials:
            unexamined = (
                "With so many trials, only some classes and unions of classes were judged one by "
                "one, and the others by their totals."
            )
        return Structure(
            description=description,
            width=self.weights.size,
            noun="counts",
            rule=rule,
            possible=partial(_are_counts, self.trials, most),
            projections=[*self._projections(), *projections],
            totals=totals,
            prepare=self._prepare,
            searches=searches,
            log_chances=self._log_chances,
            unexamined=unexamined,
        )


class _Multinomial(CountLaw):
    """Trials with replacement, whose weights are the classes' probabilities."""

    def law_of_weight(self, weight: Any) -> Any:
        return stats.binom(self.trials, min(weight, 1))

    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        each = counts * np.log(weights) - special.gammaln(counts + 1.0)
        return np.asarray(special.gammaln(self.trials + 1.0) + each.sum(axis=1))

    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        weight = self.weights[classes]
        law = stats.binom(left, weight / np.maximum(weight + self.later[classes], 1e-300))
        return law.cdf(counts - 1), np.maximum(law.pmf(counts), 1e-300), law.sf(counts)


def read_multinomial(law: Any) -> Structure | None:
    """Recognise a frozen `stats.multinomial`."""
    if not isinstance(law, _FROZEN_MULTINOMIAL):
        return None
    probs = np.asarray(law.p, np.float64)
    if np.ndim(law.n) or probs.ndim != 1 or not (probs >= 0).all() or not law.n >= 0:
        raise ValueError(f"law must be one valid multinomial, but has n={law.n} and p={probs}")
    trials = int(law.n)
    probs = probs / probs.sum()
    return _Multinomial(trials, probs).structure(
        f"multinomial(n={trials}, p=[{listing(f'{p:.4g}' for p in probs)}])",
        f"Counts must be whole, sum to {trials:,}, and be 0 where the probability is.",
        np.where(probs > 0, trials, 0),
        projections=[Projection("class totals", _class_totals, probs, pooled=trials)],
    )


def _log_ways(size: Any, drawn: Any) -> Floats:
    """Return the log of the number of ways to choose `drawn` of `size` things."""
    logs = special.gammaln(drawn + 1.0) + special.gammaln(size - drawn + 1.0)
    return np.asarray(special.gammaln(size + 1.0) - logs)


def _windows(marked: Counts, others: Counts, drawn: Counts, width: int) -> tuple[Counts, Floats]:
    """Tabulate hypergeometric laws around their means, since SciPy's tails are slow.

    Each law counts the marked balls among `drawn` from an urn of `marked` and `others`. Its
    *window* is `width` successive counts. Return each window's first count, and masses in
    proportion to the window's probabilities, built from the ratio of each one to the one before.
    """
    mean = drawn * (marked / np.maximum(marked + others, 1))
    first = np.maximum(np.maximum(drawn - others, 0), mean.astype(np.int64) - width // 2)
    k = first + np.arange(width - 1.0)
    ratios = np.maximum(marked - k, 0) * np.maximum(drawn - k, 0)
    ratios /= (k + 1) * (others - drawn + k + 1)
    logs = np.pad(np.log(np.maximum(ratios, 1e-300)).cumsum(axis=1), ((0, 0), (1, 0)))
    return first[:, 0], np.exp(logs - logs.max(axis=1, keepdims=True))


class _Urn(CountLaw):
    """Trials without replacement, whose weights are the numbers of balls of each class."""

    @property
    def _window(self) -> int:
        """The number of counts around the mean that hold all but about 1e-20 of any class's law."""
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
        """Look up each step in a table of its law. Steps with one class and `left` share a law.

        A count beyond its window is taken for the window's end, which makes it look no rarer.
        """
        width = self._window
        is_new_law = (np.diff(classes, prepend=-1) != 0) | (np.diff(left, prepend=-1) != 0)
        starts = np.append(np.flatnonzero(is_new_law), counts.size)
        laws = is_new_law.cumsum() - 1
        result = np.empty((3, counts.size))
        for first_law in range(0, starts.size - 1, _MOST_AT_ONCE // width):
            batch_starts = starts[first_law : first_law + _MOST_AT_ONCE // width + 1]
            heads = batch_starts[:-1, None]
            sizes = self.weights[classes[heads]], self.later[classes[heads]]
            first, masses = _windows(*sizes, left[heads], width)
            part = slice(batch_starts[0], batch_starts[-1])
            law = laws[part] - first_law
            place = np.clip(counts[part] - first[law], 0, width - 1)
            at = masses[law, place]
            below = masses.cumsum(axis=1)[law, place] - at
            above = masses[:, ::-1].cumsum(axis=1)[law, width - 1 - place] - at
            result[:, part] = below, at, above
        return result[0], result[1], result[2]


def read_hypergeometric(law: Any) -> Structure | None:
    """Recognise a frozen `stats.multivariate_hypergeom`."""
    if not isinstance(law, _FROZEN_HYPERGEOMETRIC):
        return None
    sizes = np.asarray(law.m)
    if np.ndim(law.n) or sizes.ndim != 1 or sizes.min() < 0 or not 0 < law.n <= sizes.sum():
        raise ValueError(
            f"law must be one valid multivariate_hypergeom, but has m={sizes} and n={law.n}"
        )
    drawn = int(law.n)
    urn = int(sizes.sum())
    # A hypergeometric count is a sum of independent trials (Vatutin and Mikhailov).
    mean = drawn * (sizes / urn)
    variance = mean * (1 - sizes / urn) * (urn - drawn) / max(urn - 1, 1)
    name_total = "The total of class {}".format
    return _Urn(drawn, sizes.astype(np.int64)).structure(
        f"multivariate_hypergeom(m=[{listing(map(str, sizes))}], n={drawn})",
        f"Counts must be whole, sum to {drawn:,}, and not exceed their classes' sizes.",
        sizes,
        totals=[
            Totals("class-totals", _class_totals, "trials", mean, name_total, variance=variance)
        ],
    )
