"""What laws of rows of counts share.

The count in any set of classes has a known law, and so shows how the classes vary together. To
reach every class, a row is also read as a chain. Given the counts before it, a class's count has a
known law again, that of its part of the trials that are left. Its normal score under that law is a
standard normal, whatever came before, so the scores along a row are independent (Rosenblatt's
transformation). The last class takes what is left, and its score is pure noise.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.labels import rows_law
from workbench.validation.laws.structured import rare, scores
from workbench.validation.laws.structured.base import Projection, Structure, Totals
from workbench.validation.values.sample import Counts, Floats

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
        return CountRows(rows, scores.step_scores(below, at, above, noise))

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
            totals = [*totals, *scores.moments(attrgetter("scores"), classes, name)]
            # A class that is seldom drawn has its highest scores in the rows where it is drawn.
            drawn = self.trials * (self.weights / self.weights.sum())
            if (is_rare := (drawn > 0) & (drawn < rare.RARE)).any():
                levels = -special.ndtri(np.where(is_rare, -np.expm1(-drawn), 0))
                marks = partial(_scores_above, levels)
                searches = rare.searches(marks, "unusually high", "class {}".format)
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
