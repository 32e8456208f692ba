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

Where a value takes several words, a slip may leave the streams out of phase until the next slip.
So one strategy also has paths that are *lost* for a while: they move on, but stake nothing.

Only the first values are played, and play stops as soon as the gamblers are broke or rich.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.betting import Winnings
from workbench.validation.independence.lags import close_link
from workbench.validation.independence.stream import Lead, Stream, worse
from workbench.validation.values.sample import Floats

_MOST_TURNS = 1024
#: Paths that end further on in the clues than this many times the turns are given up.
_MOST_CLUES_A_TURN = 4
_BROKE_NATS = -8
_RICH_NATS = 300
#: Gamblers who win fewer nats a turn than this would not get rich in time, and give up too.
_LEAST_GAIN = 0.04
#: Values that say less than this, as a mask's do, cannot pay for the uncertainty about the path.
_LEAST_ENTROPY = 0.9


class _Strategy(NamedTuple):
    """How closely an outcome follows its clue, and how often a path slips."""

    blur: float
    #: The chance that an outcome has no clue, and also the chance that the path skips clues.
    slip: float
    opposed: bool = False
    #: The chance at each turn that a path loses the link, and that a lost path finds it again.
    loss: float = 0.0


_STRATEGIES = (
    _Strategy(blur=0.15, slip=0.25),
    _Strategy(blur=0.3, slip=0.06),
    _Strategy(blur=0.25, slip=0.03, loss=0.06),
    _Strategy(blur=0.2, slip=0.15, opposed=True),
)
#: A path that skips does so by 1, 2, 3 or 4 clues, with these chances.
_SKIPS = np.array([0.55, 0.25, 0.12, 0.08])


def _moved(
    wealth: Floats, moves: Floats, stay: float, gains: Floats, clues: NDArray[np.intp]
) -> Floats:
    """Play one turn. A path passes over k clues with the chance `moves[k]`, and bets on the next.

    With the chance `stay` it uses no clue, and keeps its wealth.
    """
    at_clue = np.convolve(wealth, moves)[: clues.size]
    after = np.zeros(at_clue.size + 1)
    after[1:] = at_clue * gains[clues[: at_clue.size]]
    after[: wealth.size] += stay * wealth
    return after


def _play(clue: Stream, outcome: Stream, strategy: _Strategy, share: float) -> Winnings:
    """Play all the paths of one strategy, from a total wealth of `share`."""
    weights = close_link(clue, outcome, strategy.blur, opposed=strategy.opposed)
    outcomes = outcome.cells[:_MOST_TURNS]
    clues = clue.cells[: _MOST_CLUES_A_TURN * outcomes.size].astype(np.intp)
    moves = np.append(1 - 2 * strategy.slip, strategy.slip * _SKIPS)
    urn = outcome.counts.astype(np.float64)
    # linked[j] is the part of the wealth that is held by paths whose next unused clue is j.
    linked = np.ones(1)
    lost = np.zeros(1)
    nats = 0.0
    peak = 0.0
    for turn, drawn in enumerate(outcomes.tolist()):
        gains = weights[:, drawn] / (weights @ urn) * (outcome.n - turn)
        if strategy.loss:
            finding_it = strategy.loss * (lost - linked)
            linked = linked + finding_it
            lost = _moved(lost - finding_it, moves, strategy.slip, np.ones(gains.size), clues)
        linked = _moved(linked, moves, strategy.slip, gains, clues)
        total = linked.sum() + lost.sum()
        linked /= total
        lost /= total
        urn[drawn] -= 1
        nats += math.log(total)
        peak = max(peak, nats)
        if not _BROKE_NATS + _LEAST_GAIN * turn < nats < _RICH_NATS:
            break
    won = peak + math.log(share)
    return Winnings.of_wealth(won, strength=won)


def leads(a: Stream, b: Stream, share: float) -> Iterator[Lead]:
    """Bet on each strategy, with each stream in turn as the urn."""
    if min(special.entr(each.shares).sum() for each in (a, b)) < _LEAST_ENTROPY:
        return
    share /= len(_STRATEGIES)
    for strategy in _STRATEGIES:
        winnings = worse(_play(a, b, strategy, share), partial(_play, b, a, strategy, share))
        yield Lead(winnings, "slipping", stop=min(b.n, _MOST_TURNS))
