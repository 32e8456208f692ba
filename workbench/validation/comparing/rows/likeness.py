"""Rows that are a little like the row some lag before, in all their columns at once.

No single column shows so weak a dependence, and the columns cannot simply be pooled, since they may
depend on each other. So the gambler of `battery/betting.py` bets on whole rows. The urn holds the
rows that are still to come, and she gives each the odds exp(s * likeness), where the likeness is
its inner product with the row that stood at the lag. One Gram matrix holds all those products.
"""

import math

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting
from workbench.validation.battery.base import Result
from workbench.validation.battery.betting import Pattern, Winnings

MOST_ROWS, MOST_COLUMNS = 1024, 4096
_STAKES = np.concatenate([betting.STAKES, -betting.STAKES])


def alike_at_a_lag(scores: NDArray[np.float32]) -> Result:
    """`scores` has a row for each draw, and columns of mean 0 and variance 1."""
    n, calm = len(scores), "No row is like the one some lag before."
    likeness = (scores @ scores.T).astype(np.float64)
    variance = max(float(likeness[np.triu_indices(n, 1)].var()), 1e-9)
    lags = np.arange(1, n)
    means = np.array([np.diagonal(likeness, lag).mean() for lag in lags])
    lag = int(lags[(means**2 * (n - lags) / variance - 2 * np.log(lags)).argmax()])
    stake = _STAKES[abs(_STAKES - means[lag - 1] / variance).argmin()]
    # Row t of the odds is for the turn on which row t + lag comes, when only later rows are left.
    log_odds = stake * likeness[:-lag, lag:]
    log_odds[np.tril_indices(n - lag, -1)] = -np.inf
    log_odds -= log_odds.max(axis=1, keepdims=True)
    mean_odds = np.exp(log_odds).sum(axis=1) / np.arange(n - lag, 0, -1)
    wealth = float((np.diagonal(log_odds) - np.log(mean_odds)).cumsum().max())
    wealth += math.log(betting.share_of_length(lag, n) / _STAKES.size)
    text = (
        f"Rows {lag:,} apart depend on each other: their columns have a mean correlation of "
        f"{means[lag - 1] / scores.shape[1]:.2g}."
    )
    winnings = Winnings(math.exp(-max(wealth, 0)), wealth)
    return Result.of_pattern(Pattern(winnings, "dependent-at-a-lag", text), calm)
