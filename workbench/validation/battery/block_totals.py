"""The totals of rows, columns and other blocks of values, which must vary as chance makes them.

A mask that keeps an exact count, rows that were centred or scaled to one length, and a Latin
hypercube all have the right values, and hardly any correlation between two of them. They show in
the totals of their blocks, which vary too little. Totals vary too much when a block shares some
noise, and a single total is far off where one stretch of the data has another law.

Running sums give every block's total at once, for the values' levels and for their magnitudes. We
try the lengths of the array's own axes, a ladder of other lengths, and every length up to several
thousand on a few blocks. `even_blocks.py` seeks blocks that begin part-way through the data.

The p-value comes from a bet (see `betting.py`). If totals vary too little, a block that has run
high so far must run low from here on, so its running total is the clue to its next value.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.validation.battery import betting, even_blocks
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.even_blocks import (
    LEAST_RATIO,
    Blocks,
    Stretch,
    equal_totals,
    nats_of_ratio,
)
from workbench.validation.data.arrangement import LEVEL, Arrangement, Codes, Scores, counts_of

_LEAST_VALUES, _LEAST_BLOCKS, _SHORTEST_STRETCH = 32, 8, 8
#: Every length up to the first is tried, on as many blocks as the second.
_LONGEST_TRIED_BRIEFLY, _FEW_BLOCKS = 2**13, 48
#: The variances of totals, as multiples of the due one, on which a gambler may bet.
_RATIOS = np.array([LEAST_RATIO, 0.03, 0.15, 0.4, 0.8, 1.3, 3, 10, 100])
#: A prediction is rounded to one of these, so that it can serve as a clue.
_SIZES = 2.0 ** np.arange(-16, 3.1, 0.5)
_PREDICTIONS = np.concatenate([-_SIZES[::-1], [0], _SIZES])
_MOST_SUSPECTS, _VALUES_AT_ONCE = 3, 2**18
#: Blocks that stand out by fewer nats are not worth the time of a closer look, or of a bet.
_LEAST_EXCESS = 7


class _Sequence(NamedTuple):
    """The values along one axis, with the running sums of one score, which start from 0."""

    data: Arrangement
    axis: int | None
    cells: Codes
    score: int
    sums: Scores
    #: The lengths of the blocks that the array's shape gives.
    own_lengths: list[int]

    @property
    def noun(self) -> str:
        return "totals" if self.score == LEVEL else "sums of squares"

    @property
    def shortest_block(self) -> float:
        """Shorter blocks of rare values mostly hold none, and look even though they are not.

        A class of chance p gives the scores a fourth moment of about 1 / p. So a block of this
        length expects a quarter of a rare value.
        """
        return max(float(self.data.scores[self.score] ** 4 @ self.data.shares) / 4, 3)


def _blocks_of(sequence: _Sequence, length: int, *, in_runs: bool) -> Blocks:
    """All the blocks of this length, or with `in_runs` the run of them that stands out most."""
    squares = np.diff(sequence.sums[::length]) ** 2
    ratio = squares.mean(dtype=np.float64, keepdims=True) / length
    best = Blocks(
        nats_of_ratio(ratio, squares.size - 1)[0], length, 0, squares.size * length, ratio[0]
    )
    step, count = 8, squares.size // 8
    while in_runs and count >= 3:
        sums = squares[: count * step].reshape(count, step).sum(axis=1)
        ratios = (sums[:-1] + sums[1:]) / (2 * step * length)
        run = int(ratios.argmin())
        excess = float(nats_of_ratio(ratios[run], 2 * step)) - math.log(count)
        start = run * step * length
        best = max(best, Blocks(excess, length, start, start + 2 * step * length, ratios[run]))
        step, count = 4 * step, count // 4
    return best


def _promising_lengths(sequence: _Sequence) -> list[int]:
    """Of all lengths, those whose totals vary least over a few evenly spread blocks."""
    n = sequence.cells.size
    longest = min(n // _LEAST_BLOCKS, _LONGEST_TRIED_BRIEFLY)
    lengths = np.arange(math.ceil(sequence.shortest_block), longest + 1)[:, None]
    blocks = n // lengths
    starts = np.arange(_FEW_BLOCKS) * blocks // _FEW_BLOCKS * lengths
    squares = (sequence.sums[starts + lengths] - sequence.sums[starts]) ** 2
    ratios = np.minimum(squares.mean(axis=1, keepdims=True) / lengths, 1)
    nats = nats_of_ratio(ratios, np.minimum(blocks, _FEW_BLOCKS)).ravel()
    # The multiples of a faulty length look as even as it does, and it is the shortest of them.
    shortest = np.flatnonzero(nats > 0.6 * nats.max(initial=0))[:1]
    return [int(lengths[i, 0]) for i in (*shortest, *np.argsort(-nats)[:3]) if nats[i] > 8]


def _lined_up(sequence: _Sequence, found: list[Blocks]) -> list[Blocks]:
    """Seek even blocks of any phase where the running sum is flat, or `found` blocks are even."""
    shortest = math.ceil(sequence.shortest_block)
    stretches = [even_blocks.flattest_stretch(sequence.sums, shortest)]
    if too_even := [blocks for blocks in found if blocks.ratio < 1]:
        evenest = max(too_even)
        stretches.append(Stretch(evenest.excess, evenest.start, evenest.stop))
    promising = (stretch for stretch in stretches if stretch.excess > _LEAST_EXCESS)
    runs = (even_blocks.lined_up(sequence.sums, stretch, shortest) for stretch in promising)
    return [blocks for blocks in runs if blocks]


def _suspects(sequence: _Sequence) -> list[Blocks]:
    n = sequence.cells.size
    # The shortest blocks cost most, and in long data the search of lags serves as well.
    shortest = 4 if n < 2**20 else 16
    ladder = [2**power for power in range(2, n.bit_length())]
    found = [
        _blocks_of(sequence, length, in_runs=length >= 4 * sequence.shortest_block)
        for length in {*ladder, *_promising_lengths(sequence)} - {*sequence.own_lengths}
        if shortest <= length <= n // _LEAST_BLOCKS
    ]
    own = [_blocks_of(sequence, length, in_runs=True) for length in sequence.own_lengths]
    own += [
        even_blocks.evenest_run(sequence.sums, length, phase=0)
        for length in sequence.own_lengths
        if n // length <= even_blocks.MOST_FOLLOWED
    ]
    ranked = own + sorted(found, reverse=True)[:_MOST_SUSPECTS] + _lined_up(sequence, found)
    return [blocks for blocks in dict.fromkeys(ranked) if blocks.excess > _LEAST_EXCESS]


def _clues(sequence: _Sequence, blocks: Blocks) -> Codes:
    """Predict each score from the total of those before it in its block.

    If m normal scores have a total that varies r times its due, then after j of them, with a sum
    of T, the next has the mean -T / (m / (1 - r) - j).
    """
    ratio = _RATIOS[abs(np.log(_RATIOS / max(blocks.ratio, _RATIOS[0]))).argmin()]
    weights = -1 / (blocks.length / (1 - ratio) - np.arange(blocks.length))
    rows = sequence.cells[blocks.start : blocks.stop].reshape(-1, blocks.length)
    clues, step = np.empty(rows.shape, np.uint8), max(_VALUES_AT_ONCE // blocks.length, 1)
    for first in range(0, len(rows), step):
        scores = sequence.data.scored(rows[first : first + step], sequence.score)
        before = np.zeros(scores.shape, np.float32)
        np.cumsum(scores[:, :-1], axis=1, out=before[:, 1:])
        predicted = before * weights.astype(np.float32)
        size = np.rint(2 * np.log2(np.maximum(abs(predicted), _SIZES[0] / 2) / _SIZES[0])) + 1
        clues[first : first + step] = _SIZES.size + np.sign(predicted) * size.clip(0, _SIZES.size)
    return clues.ravel()


def _blocks_name(sequence: _Sequence, length: int) -> str:
    shape, axis = sequence.data.grades.shape, sequence.axis
    if len(shape) == 2 and length in sequence.own_lengths:
        return "the rows" if axis is None else "the columns"
    blocks = f"blocks of {length:,} values"
    return blocks if axis is None else f"{blocks} along axis {axis}"


def _bet_on_blocks(sequence: _Sequence, blocks: Blocks, share: float) -> Pattern:
    data, cells, length = sequence.data, sequence.cells, blocks.length
    is_own = length in sequence.own_lengths
    share *= 1 / len(sequence.own_lengths) if is_own else betting.share_of_length(length, data.n)
    share /= 2  # The array's own lengths have one half, and all other lengths the other.
    share *= 1 / (2 * length) if blocks.start % length else 1 / 2  # A phase of 0 has half.
    share *= betting.share_of_start(blocks.start // length, data.n // length) / _RATIOS.size
    winnings = betting.bet(
        _clues(sequence, blocks),
        cells[blocks.start : blocks.stop],
        counts_of(cells[blocks.start :], data.counts.size),
        betting.leaning(_PREDICTIONS, data.scores[sequence.score]),
        share,
    )
    code, how = ("totals-too-even", "little") if blocks.ratio < 1 else ("totals-uneven", "much")
    text = (
        f"The {sequence.noun} of {_blocks_name(sequence, length)} vary too {how}"
        f"{data.stretch(blocks.start, blocks.stop, sequence.axis)}: about "
        f"{round(float(blocks.ratio), 3):.2g} times as much as those of independent values."
    )
    return Pattern(winnings, code, text)


def _bets_on_stretches(sequence: _Sequence, share: float) -> Iterator[Pattern]:
    """Bet on the stretches whose totals are furthest off. Those of one length overlap by half."""
    data, cells, score, n = sequence.data, sequence.cells, sequence.score, sequence.cells.size
    heaviness, found = float(abs(data.scores[score]) ** 3 @ data.shares), []
    for power in range(_SHORTEST_STRETCH.bit_length() - 1 + (n >= 2**20), n.bit_length() - 1):
        length, edges = 2**power, sequence.sums[:: 2 ** (power - 1)]
        totals = abs(edges[2:] - edges[:-2])
        worst = int(totals.argmax())
        # Bernstein's inequality keeps one rare value from looking like a stretch that is off.
        nats = totals[worst] ** 2 / (2 * length + totals[worst] * heaviness / 1.5)
        found.append((nats - math.log(totals.size), worst * length // 2, length))
    for excess, first, length in sorted(found, reverse=True)[:_MOST_SUSPECTS]:
        if excess < 2:
            return
        low = max(first - length, 0)
        scores = data.scored(cells[low : first + 2 * length], score)
        start, stop = betting.best_stretches(scores, low)[-1]
        # There are no clues, so the stretch may be revealed first, from an urn of all the values.
        winnings = betting.bet(
            np.zeros(stop - start, np.uint8),
            cells[start:stop],
            data.counts,
            betting.leaning(np.ones(1), data.scores[score]),
            share * betting.share_of_start(start, n),
        )
        is_high = scores[start - low : stop - low].sum() > 0
        words = ("lower", "higher") if score == LEVEL else ("less spread out", "more spread out")
        where = data.stretch(start, stop, sequence.axis)
        order = "" if sequence.axis is None else f", taken along axis {sequence.axis},"
        text = f"The values{where}{order} are {words[int(is_high)]} than the rest."
        yield Pattern(winnings, "stretch-off", text)


def _sequences(data: Arrangement) -> Iterator[_Sequence]:
    shape = data.grades.shape
    for axis in [None, *data.long_axes[:-1]]:
        cells = data.along(data.cells, axis)
        own = [math.prod(shape[first:]) for first in data.long_axes[1:]]
        own = own if axis is None else [shape[axis]]
        for score in data.main_scores:
            sums = np.zeros(data.n + 1, np.float32)
            for start in range(0, data.n, _VALUES_AT_ONCE):
                part = data.scored(cells[start : start + _VALUES_AT_ONCE], score)
                part[0] += sums[start]
                np.cumsum(part, out=sums[start + 1 : start + 1 + part.size])
            yield _Sequence(data, axis, cells, score, sums, own)


def block_totals(evidence: Evidence) -> Result:
    data = evidence.varied(_LEAST_VALUES)
    # A tenth of the wealth is for equal totals. The sequences share the rest, and each has one half
    # for the variance of its totals and one for the worst of them.
    share = 0.45 / (max(len(data.long_axes), 1) * len(data.main_scores))
    patterns: list[Pattern] = []
    for sequence in _sequences(data):
        patterns += _bets_on_stretches(sequence, share)
        for blocks in _suspects(sequence):
            # Once a p-value has underflowed to 0, no further bet can do better.
            if all(pattern.winnings.pvalue > 0 for pattern in patterns):
                patterns.append(_bet_on_blocks(sequence, blocks, share))
    for equal in evidence.counted:
        winnings = equal.winnings._replace(pvalue=min(10 * equal.winnings.pvalue, 1))
        patterns.append(equal._replace(winnings=winnings))
    found = betting.strongest(patterns)
    unseen = ""
    # `equal_totals` needs the whole array, which a long stream never gives it.
    if data.long_axes and not evidence.marginal.whole and data.grouping.n > 2**22:
        unseen = "whether a few columns' totals are exactly equal"
    pass_message = "The totals of blocks vary as they should."
    # Totals that are uneven follow from most other faults of order, which say more.
    return Result.of_pattern(
        found, pass_message, unseen, discount=1 if found.code == "totals-too-even" else 0.4
    )


BLOCK_TOTALS = Test(
    "block-totals",
    "independence",
    0.3,
    block_totals,
    count=equal_totals,
    searches=True,
    priority=70,
)
