"""One p-value for any pattern that a search has found: the winnings of a bet on it.

The problem. A search looks at a million lags or pairs of columns, and picks the one that looks
worst. We need a p-value for that one, which holds for any law, any size and far out in the tail,
and which allows for the search.

The idea. If the values are independent draws from one law, then given which values occur, every
order of them is equally likely. Revealing them one at a time is like drawing from an *urn* without
replacement, so the chance of each next *outcome* is known: it is its share of what is left. A
gambler starts with a wealth of 1, and spreads it over the possible outcomes, guided by a *clue*
taken from the values already seen. The game pays fair odds, so whatever she does, her expected
wealth stays 1. By Ville's inequality, the chance that it ever reaches W is at most 1 / W. A
pattern that is really there makes her rich, and 1 / W is its p-value.

The search. Think of one gambler for every lag, place and stake that might have been chosen, each
starting with a small *share* of the same wealth of 1. One with a share s reaches W with a chance of
at most s / W, so the chance that any of them does is still at most 1 / W (Boole's inequality). So
the search may look at all the data and pick freely, if the bet that it picks starts from its share,
which must be fixed without looking. A million candidates cost only log(1e6), or 14 nats (a nat is a
factor of e in wealth). Bets that we never work out cannot raise a false alarm, so a search may be
as rough as it likes.

The invariant. A clue depends only on values that were revealed before its outcome, and the odds
only on which values occur.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.data.arrangement import Codes, Scores, counts_of
from workbench.validation.values.sample import Counts, Floats

#: How hard a bet leans on its pattern. Steps of 1.5 lose at most 4% against the best stake.
STAKES = 2.0**-16 * 1.5 ** np.arange(38)
_SIGNED_STAKES = np.concatenate([STAKES, -STAKES])[:, None, None]
#: The shares of the outcomes that a bet may take to be copies of their clues.
COPY_RATES = special.expit(np.arange(-13.0, 4))
#: Beyond this wealth, in nats, a p-value is 0 in float64, so the game can stop.
_ENOUGH = 750
_DRAWS_AT_ONCE, _STRETCH_STEPS = 2**12, 128


class Winnings(NamedTuple):
    """What a bet came to."""

    pvalue: float = 1.0
    #: About how many nats the pattern is worth. Unlike the p-value, it never runs out of range.
    strength: float = 0.0


class Pattern(NamedTuple):
    """A bet's winnings, with the code and the words for what it was on."""

    winnings: Winnings = Winnings()
    code: str = ""
    text: str = ""
    details: dict[str, Any] | None = None

    def in_doubt(self, claim: str) -> "Pattern":
        """Weaken the words and the rank, for a bet that may have won for another reason.

        A bet on dependence in one stretch also wins if the values there are merely unlike the rest,
        as when they are all near the median. The p-value holds, but a test of stretches says more.
        """
        winnings = self.winnings._replace(strength=self.winnings.strength / 10)
        text = f"{claim}, or else the values there are unlike the rest."
        return self._replace(winnings=winnings, text=text)


def strongest(patterns: Iterable[Pattern]) -> Pattern:
    """The pattern with the least p-value. Each has already paid for its share of the search."""
    ranked = sorted(patterns, key=lambda each: (each.winnings.pvalue, -each.winnings.strength))
    return ranked[0] if ranked else Pattern()


def _peak_wealth(clues: NDArray[Any], outcomes: Codes, urn: Counts, log_odds: Floats) -> float:
    """Play the game, and return the log of the most that the gambler ever held.

    She weights each outcome by its odds under the clue, and by how many of it are left. Her wealth
    is then multiplied by the odds of the outcome that came, over the mean odds of those left.
    """
    odds = np.exp(np.maximum(log_odds - log_odds.max(axis=1, keepdims=True), -300))
    left, wealth, peak = urn.astype(np.float64), 0.0, 0.0
    for start in range(0, outcomes.size, _DRAWS_AT_ONCE):
        drawn = outcomes[start : start + _DRAWS_AT_ONCE]
        offered = odds[clues[start : start + _DRAWS_AT_ONCE]]
        turns = np.arange(drawn.size)
        taken = np.zeros((drawn.size + 1, urn.size))
        taken[turns + 1, drawn] = 1
        left_before = left - taken.cumsum(axis=0)
        mean_odds = np.einsum("ij,ij->i", offered, left_before[:-1]) / (left.sum() - turns)
        path = wealth + np.log(offered[turns, drawn] / mean_odds).cumsum()
        left, wealth, peak = left_before[-1], float(path[-1]), max(peak, float(path.max()))
        if peak > _ENOUGH + 100:
            break
    return peak


def bet(
    clues: NDArray[Any], outcomes: Codes, urn: Counts, strategies: Floats, share: float
) -> Winnings:
    """Bet on `outcomes`, which are drawn in turn from an urn that starts with these counts.

    `strategies[s, clue, outcome]` are the log odds of each way to bet. They split `share` evenly,
    and only the one that promises most is played.
    """
    _, kinds_of_clue, kinds_of_outcome = strategies.shape
    pairs = clues.astype(np.uint16) * np.uint16(kinds_of_outcome) + outcomes
    table = counts_of(pairs, kinds_of_clue * kinds_of_outcome).reshape(kinds_of_clue, -1)
    # The promise is the log wealth that an urn which never changed would give.
    relative = np.maximum(strategies - strategies.max(axis=2, keepdims=True), -300)
    mean_odds = np.exp(relative) @ (urn / urn.sum())
    promises = (relative * table).sum(axis=(1, 2)) - np.log(mean_odds) @ table.sum(axis=1)
    best = int(promises.argmax())
    cost = math.log(len(strategies) / share)
    if promises[best] < cost:
        return Winnings()
    wealth = _peak_wealth(clues, outcomes, urn, strategies[best]) - cost
    return Winnings(math.exp(-max(wealth, 0)), float(promises[best]) - cost)


def leaning(predictions: Floats, score: Floats) -> Floats:
    """Strategies that expect the outcome's score to lean with a clue's prediction, or against."""
    return np.asarray(_SIGNED_STAKES * np.outer(predictions, score))


def correlated(clue_score: Floats, score: Floats, shares: Floats) -> Floats:
    """Strategies for two values of one law that are correlated, or are often the same.

    The first kind has the odds of a pair of normals with correlation r, at a stake of
    r / (1 - r**2). The second takes a share of the outcomes to be copies of their clues.
    """
    stakes = _SIGNED_STAKES
    correlations = 2 * stakes / (1 + np.sqrt(1 + 4 * stakes**2))
    normal = stakes * (np.outer(clue_score, score) - correlations * score**2 / 2)
    if clue_score.size != score.size:
        return np.asarray(normal)
    rates = COPY_RATES[:, None, None]
    return np.concatenate([normal, np.log(1 - rates + rates * np.diag(1 / shares))])


def share_of_length(length: int, n: int) -> float:
    """The share of a lag or a block size, among all up to n. Short ones are likelier faults."""
    return 1 / (length * (1 + math.log(n)))


def share_of_start(start: int, n: int) -> float:
    """The share of a bet that begins at this position. Where it ends costs nothing, by Ville.

    Half goes to the first position. The rest goes evenly to the powers of two, and within each to
    its multiples, so that a long stretch need not pay for a precise start.
    """
    return 0.5 if not start else 0.5 * (start & -start) / (n * n.bit_length())


def best_stretches(terms: Scores, offset: int) -> list[tuple[int, int]]:
    """Where to bet, given terms whose sum shows the pattern: on all, and where it is clearest.

    The terms begin at position `offset`. The clearest stretch starts at a round position.
    """
    whole = (offset, offset + terms.size)
    step = 1 << (terms.size // _STRETCH_STEPS).bit_length()
    edges = np.unique(np.r_[0, np.arange(-offset % step, terms.size, step), terms.size])
    sums = np.append(0, np.add.reduceat(terms, edges[:-1]).cumsum(dtype=np.float64))
    lengths = edges - edges[:, None]
    # A few terms are added to each length, so that one huge term does not make a stretch.
    clarity = (sums - sums[:, None]) ** 2 / (abs(lengths) + 8) * (lengths > 0)
    first, last = np.unravel_index(clarity.argmax(), clarity.shape)
    return list(dict.fromkeys([whole, (offset + int(edges[first]), offset + int(edges[last]))]))
