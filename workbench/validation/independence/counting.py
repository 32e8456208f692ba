"""The bet on two streams of counts that were counted off the same words.

The problem. A small Poisson count is drawn by multiplying uniforms until the product is small
enough, so a count of k uses up k + 1 words. Two such streams from one seed move through the words
at different speeds, and no lag, fixed or slipping, ties their values.

The idea. The counts themselves say where each stream stands in the words. A very small uniform is
likely to end a count in both streams, so they tend to end their counts at the same words. At each
turn the gambler (see `battery/betting.py`) adds up the outcomes so far to find the word at which
the next count begins. She then favours each count that would end where the other stream ends one.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from workbench.validation.battery.betting import Winnings
from workbench.validation.independence.stream import Lead, Stream, worse

_MOST_TURNS = 2**13
_LARGEST_COUNT = 40
#: A strategy gives one of these weights to a count that ends with the other stream's, and else 1.
_WEIGHTS = (1.5, 3.0)


def _are_small_counts(stream: Stream) -> bool:
    """Whether the values are whole numbers from 0 up, with more of them than a mask has."""
    values = stream.values
    if stream.rank_counts.size < 3 or not 0 <= values.min() <= values.max() <= _LARGEST_COUNT:
        return False
    return bool((values % 1 == 0).all())


def _play(clue: Stream, outcome: Stream, share: float) -> Winnings:
    """Return the winnings of the better strategy, from a wealth of `share` for them all."""
    counts = outcome.values.astype(np.intp)
    urn = np.bincount(counts)
    counts = counts[:_MOST_TURNS]
    turns = np.arange(counts.size)
    first_words = np.cumsum(counts + 1) - counts - 1
    last_words = np.cumsum(clue.values.astype(np.intp) + 1) - 1
    ends_a_count = np.zeros(first_words[-1] + urn.size, bool)
    ends_a_count[last_words[last_words < ends_a_count.size]] = True
    # Entry [t, k] says whether a count of k, at turn t, would end with one of the other stream.
    is_favoured = ends_a_count[first_words[:, None] + np.arange(urn.size)]
    is_drawn = counts[:, None] == np.arange(urn.size)
    urns = urn - (is_drawn.cumsum(axis=0) - is_drawn)
    favoured_part = (urns * is_favoured).sum(axis=1) / (outcome.n - turns)
    has_won = is_favoured[turns, counts]
    peak = max(
        float(np.cumsum(has_won * math.log(w) - np.log1p((w - 1) * favoured_part)).max())
        for w in _WEIGHTS
    )
    won = peak + math.log(share / len(_WEIGHTS))
    return Winnings.of_wealth(won, strength=won)


def leads(a: Stream, b: Stream, share: float) -> Iterator[Lead]:
    """Bet with each stream in turn as the urn, if both hold small counts."""
    if _are_small_counts(a) and _are_small_counts(b):
        winnings = worse(_play(a, b, share), partial(_play, b, a, share))
        yield Lead(winnings, "counting", stop=min(b.n, _MOST_TURNS))
