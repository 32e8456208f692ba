"""The bet on a link whose lag keeps changing.

The problem. A rejection sampler throws some of its tries away, and which ones depends on its
parameters. So gamma(2) and gamma(3) from one seed start in step, and *slip* by one place whenever
only one of them rejects. No lag lasts long enough to show.

The idea. A *path* names, for each outcome, the value of the other stream that is its clue. Mostly
the path moves on by one. Sometimes it skips a few clues, and sometimes an outcome has no clue. Each
path has a gambler (see `battery/betting.py`), whose share is the chance of that path. Gamblers who
stand at the same clue will act alike from then on, so they can pool their wealth. One vector, the
wealth at each clue, then carries all the paths along: this is the forward algorithm of hidden
Markov models. A sum of fair games is fair, so 1 over the highest total is a p-value.

Only the first values are played, and play stops as soon as the gamblers are broke or rich.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.validation.battery.betting import Winnings
from workbench.validation.independence.lags import close_link
from workbench.validation.independence.stream import Lead, Stream, worse

_MOST_TURNS = 1024
#: Paths that end further on in the clues than this many times the turns are given up.
_MOST_CLUES_A_TURN = 4
_BROKE_NATS = -9
_RICH_NATS = 300
_TURNS_AT_ONCE = 32


class _Strategy(NamedTuple):
    """How closely an outcome follows its clue, and how often a path slips."""

    blur: float
    #: The chance that an outcome has no clue, and also the chance that the path skips clues.
    slip: float
    opposed: bool = False


_STRATEGIES = (_Strategy(0.15, 0.25), _Strategy(0.3, 0.06), _Strategy(0.2, 0.15, opposed=True))
#: A path that skips does so by 1, 2, 3 or 4 clues, with these chances.
_SKIPS = np.array([0.55, 0.25, 0.12, 0.08])


def _play(clue: Stream, outcome: Stream, strategy: _Strategy, share: float) -> Winnings:
    """Play all the paths of one strategy, from a total wealth of `share`."""
    weights = close_link(clue, outcome, strategy.blur, opposed=strategy.opposed)
    outcomes = outcome.cells[:_MOST_TURNS]
    clues = clue.cells[: _MOST_CLUES_A_TURN * outcomes.size].astype(np.intp)
    moves = np.append(1 - 2 * strategy.slip, strategy.slip * _SKIPS)
    urn = outcome.counts.astype(np.float64)
    # wealth[j] is the part of the total that is held by paths whose next unused clue is j.
    wealth = np.ones(1)
    nats = 0.0
    peak = 0.0
    for turn, drawn in enumerate(outcomes.tolist()):
        gains = weights[:, drawn] / (weights @ urn)
        at_clue = np.convolve(wealth, moves)[: clues.size]
        after = np.zeros(at_clue.size + 1)
        after[1:] = at_clue * gains[clues[: at_clue.size]] * (outcome.n - turn)
        after[: wealth.size] += strategy.slip * wealth
        total = after.sum()
        wealth = after / total
        urn[drawn] -= 1
        nats += math.log(total)
        peak = max(peak, nats)
        if not _BROKE_NATS < nats < _RICH_NATS:
            break
    won = peak + math.log(share)
    return Winnings.of_wealth(won, strength=won)


def leads(a: Stream, b: Stream, share: float) -> Iterator[Lead]:
    """Bet on each strategy, with each stream in turn as the urn."""
    share /= len(_STRATEGIES)
    for strategy in _STRATEGIES:
        winnings = worse(_play(a, b, strategy, share), partial(_play, b, a, strategy, share))
        yield Lead(winnings, "slipping", stop=min(b.n, _MOST_TURNS))
