"""Whether the tokens drawn from a row fit a family of laws.

Each cell is a set of tokens. Its count lies between two binomials, whichever law of the family each
draw followed. Their exact tails are joined by the union bound.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.tokens.calls import Integers
from workbench.validation.auditing.tokens.conventions import (
    CONVENTIONS,
    Convention,
    Kept,
    Ranking,
    Settings,
)
from workbench.validation.reports.findings import Reach
from workbench.validation.values.sample import Floats

_SINGLES, _STRETCHES = 12, 8
_SHARES = np.append(np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 12))


class Fit(NamedTuple):
    pvalue: float
    text: str  # about the cell that fits worst


def _scaled_odds(p: Floats, factor: float) -> Floats:
    """So that 0 and 1 stay as they are."""
    return p * factor / (p * factor + (1 - p))


class Tally:
    """The counts of one row's tokens, in cells that are chosen without looking at them."""

    def __init__(self, ranking: Ranking, settings: Settings, tokens: Integers) -> None:
        self.ranking, self.settings, self.draws = ranking, settings, tokens.size
        self._range_under = cache(self._range)
        self._fit_between = cache(lambda *counts: self.fit(ranking.kept(settings[0], *counts)))
        self._names, cells = zip(*self._cells(), strict=True)
        self._members = np.array(cells)
        self._counts = self._members @ np.bincount(tokens, minlength=ranking.order.size)

    def _range(self, convention: Convention) -> tuple[int, int]:
        fewest, most = (self.ranking.count(self.settings, convention, lean) for lean in (-1, 1))
        return fewest, most

    def _kept_under(self, convention: Convention) -> tuple[int, int]:
        order = tuple(step for step in convention.order if step in self.settings.in_use)
        return self._range_under(convention._replace(order=order))

    def _cells(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        ranking, tokens = self.ranking, np.arange(self.ranking.order.size)
        ranks = np.argsort(ranking.order)
        if (masked := np.isinf(ranking.logits)).any():
            yield "the masked tokens", masked
        for rank, token in enumerate(ranking.order[:_SINGLES]):
            yield f"token {token}, of rank {rank + 1},", tokens == token
        starts = 1 + np.searchsorted(ranking.law(self.settings)[ranking.order].cumsum(), _SHARES)
        cuts = [ranking.doubtful_ranks(*own) for own in set(map(self._kept_under, CONVENTIONS))]
        for start in sorted({*starts, *(end for cut in cuts for end in (cut.start, cut.stop))}):
            if 0 < start < tokens.size:
                yield f"the tokens after the likeliest {start:,}", ranks >= start
        if tokens.size > _SINGLES:
            yield "the odd tokens", tokens % 2 == 1
            for start in tokens.size * np.arange(1, _STRETCHES) // _STRETCHES:
                yield f"the tokens from {start:,} on", tokens >= start

    def fit(self, kept: Kept) -> Fit:
        (least, most), slack, n = kept.bounds(self._members), self.ranking.slack, self.draws
        too_few = stats.binom.cdf(self._counts, n, _scaled_odds(least, 1 - slack))
        too_many = stats.binom.sf(self._counts - 1, n, _scaled_odds(most, 1 + slack))
        pvalues = 2 * len(self._names) * np.minimum(too_few, too_many)
        # Where several cells are as bad, as when all have a p-value of 0, the plainest speaks.
        worst = int(np.argmax(pvalues <= max(pvalues.min(), 1e-12)))
        due = " to ".join(dict.fromkeys(f"{n * p[worst]:,.0f}" for p in (least, most)))
        text = f"{self._names[worst]} came {self._counts[worst]:,} times in {n:,}, with {due} due"
        return Fit(min(float(pvalues.min()), 1), text)

    def under(self, convention: Convention) -> Fit:
        return self._fit_between(*self._kept_under(convention))

    def reach(self, alpha: float) -> Reach:
        """Beyond the nearest convention's law, by Hoeffding's inequality."""
        surprise, n = math.log(2 * len(self._names) / alpha), max(self.draws, 1)
        gap = (math.sqrt(surprise) + math.sqrt(math.log(100))) / math.sqrt(2 * n)
        return Reach(min(gap + self.ranking.slack / 4, 1), min(2 * surprise / n, 1))
