"""One p-value for any pattern that a search has found: the winnings of a bet on the pattern.

The problem. A search looks at a million lags or pairs of columns, and picks the one that looks
worst, which we call a *suspect*. We need a p-value for the suspect that holds for any law, any size
and far out in the tail, and that allows for the search.

The idea. If the values are independent draws from one law, then given which values occur, every
order of them is equally likely. Revealing them one at a time is like drawing from an *urn* without
replacement, so the chance of each next *outcome* is known: it is that outcome's fraction of what is
left. A gambler starts with a wealth of 1. At each turn she spreads all her wealth over the possible
outcomes, guided by a *clue* taken from the values already revealed. Her *strategy* is a table of
weights, one for each clue and outcome. Her wealth is multiplied by the weight of the outcome that
comes, over the mean weight of everything left in the urn. That factor has a mean of exactly 1, so
the game is fair whatever her strategy: her wealth is a martingale that is never negative. Ville's
inequality says that such a wealth ever reaches W with a chance of at most 1 / W. A pattern that is
really there makes her rich, and 1 over her highest wealth is the pattern's p-value.

An example. The urn holds two heads and two tails, and the last toss was heads. She suspects that
tosses repeat, and gives heads a weight of 3 and tails 1, so the mean weight is 2. Heads multiplies
her wealth by 3/2, and tails by 1/2.

The search. Think of one gambler for every lag, starting place and strategy that might have been
chosen, each starting with a small *share* of the same wealth of 1. A gambler with a share s reaches
W with a chance of at most s / W. The shares sum to at most 1, so the chance that any gambler
reaches W is still at most 1 / W (Boole's inequality). So the search may look at all the data and
pick freely, provided that the bet which it picks starts from that bet's share. The p-value is then
1 / (s * growth), capped at 1, where growth is the highest multiple of her start that the gambler
ever held. We measure wealth in *nats*, which are factors of e: a million candidates cost log(1e6),
or only 14 nats. The end of a bet costs nothing, since Ville's inequality covers every turn at once.
A bet that we never work out cannot raise a false alarm, so a search may be as rough as it likes.

The invariant, which every caller must keep. A clue depends only on values that are revealed before
its outcome. The urn holds the outcomes still to come, and possibly other values not yet revealed.
The strategies on offer and the shares depend only on which values occur, and never on their order.

Sources. Ville's inequality dates from 1939; https://thestatsmap.com/Ville's-inequality states it
with a short proof. Its use with an urn, to confirm what a search has found, is our own design.
tests/validation/test_bets.py checks the inequality on every order of seven values.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.data.arrangement import Codes, Scores, counts_of
from workbench.validation.values.sample import Counts, Floats

#: A stake says how hard a strategy leans on its pattern. With steps of 1.5, the nearest of these
#: wins at most 4% fewer nats than the best stake would.
STAKES = 2.0**-16 * 1.5 ** np.arange(38)
_SIGNED_STAKES = np.concatenate([STAKES, -STAKES])[:, None, None]
#: A strategy may suppose that outcomes are copies of their clues at one of these rates.
_COPY_RATES = special.expit(np.arange(-13.0, 4))
#: Log weights are raised to this, so that no weight underflows to 0 and ruins the gambler.
_LEAST_LOG_WEIGHT = -300
#: A p-value is 0 in float64 beyond 750 nats. With 100 more to pay for the search, play can stop.
_ENOUGH_NATS = 850
_TURNS_AT_ONCE = 2**12
#: The ends of the clearest stretch are sought among at most about this many positions.
_STRETCH_STEPS = 128


class Winnings(NamedTuple):
    """The p-value that a bet came to. The default stands for a bet that won nothing."""

    pvalue: float = 1.0
    #: About how many nats the pattern is worth. This ranks patterns whose p-values underflow to 0.
    strength: float = 0.0

    @classmethod
    def of_wealth(cls, nats: float, strength: float) -> "Winnings":
        """Turn the log of a wealth, which has already paid for its share, into a p-value."""
        return cls(math.exp(-max(nats, 0)), strength)


class Pattern(NamedTuple):
    """A bet's winnings, with the finding's code and the words for the fault that was bet on."""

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
    """Return the pattern with the least p-value.

    Each pattern has already paid for its share of the search, so the least needs no correction.
    """
    ranked = sorted(patterns, key=lambda each: (each.winnings.pvalue, -each.winnings.strength))
    return ranked[0] if ranked else Pattern()


def is_settled(patterns: Iterable[Pattern]) -> bool:
    """Say whether some p-value has underflowed to 0, so that no further bet could do better."""
    return not all(pattern.winnings.pvalue > 0 for pattern in patterns)


# The game.


def _peak_wealth(clues: NDArray[Any], outcomes: Codes, urn: Counts, log_weights: Floats) -> float:
    """Play one strategy from a wealth of 1, and return the log of the most that was ever held."""
    # Only the ratios of the weights under one clue matter, so the largest is scaled to 1.
    relative = log_weights - log_weights.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(relative, _LEAST_LOG_WEIGHT))
    in_urn = urn.astype(np.float64)
    wealth = 0.0
    peak = 0.0
    for start in range(0, outcomes.size, _TURNS_AT_ONCE):
        drawn = outcomes[start : start + _TURNS_AT_ONCE]
        offered = weights[clues[start : start + _TURNS_AT_ONCE]]
        turns = np.arange(drawn.size)
        taken = np.zeros((drawn.size + 1, urn.size))
        taken[turns + 1, drawn] = 1
        # Row t holds the urn's counts just before turn t, and the last row those after all turns.
        urns = in_urn - taken.cumsum(axis=0)
        mean_weights = np.einsum("ij,ij->i", offered, urns[:-1]) / (in_urn.sum() - turns)
        path = wealth + np.log(offered[turns, drawn] / mean_weights).cumsum()
        in_urn = urns[-1]
        wealth = float(path[-1])
        peak = max(peak, float(path.max()))
        if peak > _ENOUGH_NATS:
            break
    return peak


def bet(
    clues: NDArray[Any], outcomes: Codes, urn: Counts, strategies: Floats, share: float
) -> Winnings:
    """Bet on `outcomes`, which are drawn in turn from an urn that starts with the counts `urn`.

    `strategies[s, clue, outcome]` are the log weights of each way to bet. The strategies split
    `share` evenly, so we may look at the data to choose among them. Only the one that promises most
    is played, and none is if that promise would not cover the cost of its share.
    """
    _, kinds_of_clue, kinds_of_outcome = strategies.shape
    pairs = clues.astype(np.uint16) * np.uint16(kinds_of_outcome) + outcomes
    table = counts_of(pairs, kinds_of_clue * kinds_of_outcome).reshape(kinds_of_clue, -1)
    # A strategy's promise is the log wealth that it would win from an urn that never changed.
    relative = np.maximum(strategies - strategies.max(axis=2, keepdims=True), _LEAST_LOG_WEIGHT)
    mean_weights = np.exp(relative) @ (urn / urn.sum())
    promises = (relative * table).sum(axis=(1, 2)) - np.log(mean_weights) @ table.sum(axis=1)
    best = int(promises.argmax())
    cost = math.log(len(strategies) / share)
    if promises[best] < cost:
        return Winnings()
    wealth = _peak_wealth(clues, outcomes, urn, strategies[best]) - cost
    return Winnings.of_wealth(wealth, strength=float(promises[best]) - cost)


# Strategies. A poor choice among these loses power, but cannot make a p-value invalid.


def leaning(predictions: Floats, score: Floats) -> Floats:
    """Return strategies that expect the outcome's score to follow a prediction, or to oppose it.

    `predictions` has a number for each clue, and `score` has one for each outcome. The log weight
    is a stake times their product, with one strategy for each stake and sign.
    """
    return np.asarray(_SIGNED_STAKES * np.outer(predictions, score))


def correlated(clue_score: Floats, score: Floats, frequencies: Floats) -> Floats:
    """Return strategies for a clue and an outcome that are correlated, or are often the same.

    The first kind weights an outcome by how much likelier the clue makes it, if their scores are
    normals with a correlation r. Its stake is r / (1 - r**2). The second kind supposes that some of
    the outcomes are copies of their clues, and is offered only if there are as many kinds of clue
    as of outcome. `frequencies` holds the fraction of the data that has each outcome.
    """
    stakes = _SIGNED_STAKES
    correlations = 2 * stakes / (1 + np.sqrt(1 + 4 * stakes**2))
    normal = stakes * (np.outer(clue_score, score) - correlations * score**2 / 2)
    if clue_score.size != score.size:
        return np.asarray(normal)
    rates = _COPY_RATES[:, None, None]
    copying = np.log(1 - rates + rates * np.diag(1 / frequencies))
    return np.concatenate([normal, copying])


# Shares, and the choice of a stretch: a run of consecutive positions.


def share_of_length(length: int, n: int) -> float:
    """Return the share of one lag or block length, among all from 1 to n.

    Short ones are likelier faults, so the share falls as 1 / length. The shares sum to at most 1
    because 1 + 1/2 + ... + 1/n is at most 1 + log(n).
    """
    return 1 / (length * (1 + math.log(n)))


def share_of_start(start: int, n: int) -> float:
    """Return the share of a bet that begins at this position, among all from 0 to n - 1.

    Half goes to position 0. Any other position's share is in proportion to the largest power of two
    that divides it. So round positions are cheap, and a long stretch need not pay for a precise
    start. The positions of one such power together get at most 0.5 / n.bit_length().
    """
    if not start:
        return 0.5
    power_of_two = start & -start
    return 0.5 * power_of_two / (n * n.bit_length())


def best_stretches(terms: Scores, offset: int) -> list[tuple[int, int]]:
    """Choose where to bet: on all the terms, and on the stretch where their sum is clearest.

    `terms` has a number for each turn, from position `offset` on, and a sum far from 0 shows the
    pattern. The clearest stretch has the largest squared sum for its length, among those that start
    at `offset` or at a round position. Each stretch is returned as its start and its stop.
    """
    whole = (offset, offset + terms.size)
    step = 1 << (terms.size // _STRETCH_STEPS).bit_length()
    edges = np.unique(np.r_[0, np.arange(-offset % step, terms.size, step), terms.size])
    sums = np.append(0, np.add.reduceat(terms, edges[:-1]).cumsum(dtype=np.float64))
    lengths = edges - edges[:, None]
    # A few terms are added to each length, so that one huge term does not make a stretch.
    clarity = (sums - sums[:, None]) ** 2 / (abs(lengths) + 8) * (lengths > 0)
    first, last = np.unravel_index(clarity.argmax(), clarity.shape)
    clearest = (offset + int(edges[first]), offset + int(edges[last]))
    return [whole] if clearest == whole else [whole, clearest]
