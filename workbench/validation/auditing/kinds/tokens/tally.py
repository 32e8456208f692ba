"""Testing one row's tokens against a whole family of laws.

The tests of `wb.check` need one law, but rounding and ties leave a token sampler a family of them.
So we count the tokens in some *cells* instead. A cell is a set of tokens, such as "token 7" or "the
tokens after the likeliest 3", and cells may overlap.

Suppose that every law of a family gives a cell between 30% and 32%. Among 1000 draws, a low count
is then no likelier than under Binomial(1000, 0.30), and a high count no likelier than under
Binomial(1000, 0.32). That holds whichever law of the family each single draw followed.

Why the p-value is valid
------------------------
1. The cells are chosen from the logits and the settings, without looking at the draws.
2. Each cell has two exact binomial tails. The least of all these tails, times their number, is a
   p-value for the row, by Boole's inequality.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.kinds.tokens.call import Integers
from workbench.validation.reports.findings import Reach
from workbench.validation.values.sample import Floats

#: This many of the likeliest tokens each get a cell to themselves.
_SINGLE_TOKENS = 12
#: A cell holds the tokens after each of these shares of the mass: eighths, and then ever thinner
#: tails.
_MASS_SHARES = np.append(np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 12))
#: A larger vocabulary is also cut by the tokens' numbers, into this many equal stretches.
_STRETCHES = 8
#: Cells with p-values below this count as equally bad, when one is chosen for the message.
_PLAINLY_BAD_PVALUE = 1e-12

#: A cell's name, and which tokens it holds.
NamedCell = tuple[str, NDArray[np.bool_]]


class Family(Protocol):
    """The laws that a sound sampler may follow on one row."""

    def bounds(self, cells: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Give the least and the greatest probability of the cell in each row of `cells`."""


class TokenFit(NamedTuple):
    """How well one row's tokens fit one family of laws. The worse of two fits is the lesser."""

    pvalue: float
    #: Words for the cell that fits worst, with its count and the count that was due.
    text: str


def _scaled_odds(p: Floats, factor: float) -> Floats:
    """Multiply the odds p / (1 - p) by `factor`. Probabilities of 0 and 1 stay as they are."""
    return p * factor / (p * factor + (1 - p))


def cells_by_rank(order: Integers, law: Floats, cuts: Iterable[int]) -> Iterator[NamedCell]:
    """Yield the cells for a row of about this law, with the plainest first.

    `order` lists the tokens from the likeliest down, and `cuts` the ranks where a filter may cut.
    """
    tokens = np.arange(order.size)
    for rank, token in enumerate(order[:_SINGLE_TOKENS]):
        yield f"token {token}, of rank {rank + 1},", tokens == token

    # Tails by rank show a wrong shape or a wrong cut.
    starts = {*(1 + np.searchsorted(law[order].cumsum(), _MASS_SHARES)), *cuts}
    rank_of_token = np.argsort(order)
    for start in sorted(starts):
        if 0 < start < tokens.size:
            yield f"the tokens after the likeliest {start:,}", rank_of_token >= start

    # Cells by number show a sampler that mishandles some part of a long row.
    if tokens.size > _SINGLE_TOKENS:
        yield "the odd tokens", tokens % 2 == 1
        for start in tokens.size * np.arange(1, _STRETCHES) // _STRETCHES:
            yield f"the tokens from {start:,} on", tokens >= start


class CellTally:
    """The tokens drawn from one row, counted in cells. Rounding may move odds by `slack`."""

    def __init__(self, named_cells: Iterable[NamedCell], tokens: Integers, slack: float) -> None:
        self._draws = tokens.size
        self._slack = slack
        self._cell_names, cells = zip(*named_cells, strict=True)
        self._cells = np.array(cells)
        self._counts = self._cells @ np.bincount(tokens, minlength=self._cells.shape[1])

    def fit(self, family: Family) -> TokenFit:
        """Test the counts against a family, whose bounds are first widened for rounding."""
        least, most = family.bounds(self._cells)
        slack = self._slack
        n = self._draws
        too_few = stats.binom.cdf(self._counts, n, _scaled_odds(least, 1 - slack))
        too_many = stats.binom.sf(self._counts - 1, n, _scaled_odds(most, 1 + slack))
        pvalues = 2 * len(self._cells) * np.minimum(too_few, too_many)
        # Of several cells that are as bad, as when all have a p-value of 0, we quote the plainest.
        worst = int(np.argmax(pvalues <= max(pvalues.min(), _PLAINLY_BAD_PVALUE)))
        least_due, most_due = f"{n * least[worst]:,.0f}", f"{n * most[worst]:,.0f}"
        due = least_due if least_due == most_due else f"{least_due} to {most_due}"
        name = self._cell_names[worst]
        text = f"{name} came {self._counts[worst]:,} times in {n:,}, with {due} due"
        return TokenFit(min(float(pvalues.min()), 1), text)

    def reach(self, alpha: float) -> Reach:
        """Say how far from the family's bounds a cell must be, to fail 99 times in 100.

        By Hoeffding's inequality, a cell's share of n draws strays by t or more, to one side, with
        a chance of at most exp(-2 n t²). One such t takes a share to where the test rejects, and a
        second leaves it a chance of only 1 in 100 of falling back. Scaling the odds by the slack
        moves a probability by about a quarter of the slack at most, which is added.
        """
        surprise = math.log(2 * len(self._cells) / alpha)
        n = max(self._draws, 1)
        gap = (math.sqrt(surprise) + math.sqrt(math.log(100))) / math.sqrt(2 * n)
        return Reach(min(gap + self._slack / 4, 1), min(2 * surprise / n, 1))
