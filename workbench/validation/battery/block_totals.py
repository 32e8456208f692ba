"""The totals of rows, columns and other blocks of values, which must vary as chance makes them.

The problem. A mask that keeps an exact count, rows that were centred or scaled to one length, and a
Latin hypercube all have the right values, and hardly any correlation between two of them. They show
in the totals of their *blocks*, which are successive runs of one length: the totals vary too
little. Totals vary too much when a block shares some noise, and a single total is far off where one
stretch of the data has another law.

The search. We add up the values' levels, and separately their magnitudes (see
`data/arrangement.py`). Those scores have a variance of 1, so the total of m independent values has
a variance of m. The *ratio* of some blocks is the variance of their totals over that. Running sums
give every block's total at once. We try the lengths of the array's own axes, the powers of two, and
every length up to 8,192 on a few blocks. `even_blocks.py` seeks blocks that begin part-way.

Why the p-value is valid. It comes from a bet (see `betting.py`). If totals vary too little, a block
that has run high so far must run low from here on. So the total of the block's earlier values is
the clue to its next value, and the urn holds every value from the first block on. A stretch that is
off needs no clue: the gambler bets that each of its values will be high, or that each will be low.

How the wealth of 1 is shared. A tenth is for `even_blocks.equal_totals`. The rest goes evenly to
the *sequences*, of which there is one for each score and each way to run through the array. A
sequence has half for stretches and half for blocks, split among lengths, phases, starts and ratios.

The method is our own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.validation.battery import betting, even_blocks
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.even_blocks import LEAST_RATIO, Blocks, EvenStretch, nats_of_ratio
from workbench.validation.data.arrangement import LEVEL, Arrangement, Codes, Scores, counts_of

_LEAST_VALUES = 32
_LEAST_BLOCKS = 8
#: In data of this many values, the very shortest blocks and stretches are left out to save time.
_LONG_DATA = 2**20
#: Every length up to this is tried, but only on `_FEW_BLOCKS` blocks.
_LONGEST_TRIED_BRIEFLY = 2**13
_FEW_BLOCKS = 48
#: A gambler may bet on one of these ratios.
_RATIOS = np.array([LEAST_RATIO, 0.03, 0.15, 0.4, 0.8, 1.3, 3, 10, 100])
#: A prediction is rounded to 0 or to one of these sizes, so that it can serve as a clue.
_PREDICTION_SIZES = 2.0 ** np.arange(-16, 3.1, 0.5)
_PREDICTIONS = np.concatenate([-_PREDICTION_SIZES[::-1], [0], _PREDICTION_SIZES])
_MOST_SUSPECTS = 3
_VALUES_AT_ONCE = 2**18
#: Blocks or stretches that stand out by fewer nats are not worth a closer look, or a bet.
_LEAST_EXCESS = 7
_LEAST_EXCESS_OF_A_STRETCH = 2
#: Uneven totals follow from most other faults of order, so their finding is ranked lower.
_DISCOUNT_OF_UNEVEN_TOTALS = 0.4


class _Sequence(NamedTuple):
    """The values in their flat order or along one axis, with the running sums of one score."""

    data: Arrangement
    axis: int | None
    cells: Codes
    score: int
    #: sums[i] is the total of the first i scores.
    sums: Scores
    #: The lengths of the blocks that the array's shape gives, such as its rows.
    shape_lengths: list[int]

    @property
    def noun(self) -> str:
        return "totals" if self.score == LEVEL else "sums of squares"

    @property
    def shortest_block(self) -> float:
        """The length below which blocks mostly hold no rare value, and so look falsely even.

        A class of chance p gives the scores a fourth moment of about 1 / p. So a block of this
        length expects a quarter of a rare value.
        """
        return max(float(self.data.scores[self.score] ** 4 @ self.data.shares) / 4, 3)


def _sequences(data: Arrangement) -> Iterator[_Sequence]:
    """Yield each main score of the flat data, and of the data along each axis but the last."""
    shape = data.grades.shape
    for axis in [None, *data.long_axes[:-1]]:
        cells = data.along(data.cells, axis)
        if axis is None:
            shape_lengths = [math.prod(shape[first:]) for first in data.long_axes[1:]]
        else:
            shape_lengths = [shape[axis]]
        for score in data.main_scores:
            sums = np.zeros(data.n + 1, np.float32)
            for start in range(0, data.n, _VALUES_AT_ONCE):
                part = data.scored(cells[start : start + _VALUES_AT_ONCE], score)
                part[0] += sums[start]
                np.cumsum(part, out=sums[start + 1 : start + 1 + part.size])
            yield _Sequence(data, axis, cells, score, sums, shape_lengths)


# The search for blocks.


def _blocks_of(sequence: _Sequence, length: int, *, in_runs: bool) -> Blocks:
    """Return all the blocks of this length, or with `in_runs` a run of them that stands out more.

    The runs hold 16, 64, 256 and more blocks, and overlap by half.
    """
    squares = np.diff(sequence.sums[::length]) ** 2
    ratio = squares.mean(dtype=np.float64, keepdims=True) / length
    nats = nats_of_ratio(ratio, squares.size - 1)[0]
    best = Blocks(nats, length, start=0, stop=squares.size * length, ratio=ratio[0])
    half_run = 8
    halves = squares.size // half_run
    while in_runs and halves >= 3:
        sums = squares[: halves * half_run].reshape(halves, half_run).sum(axis=1)
        ratios = (sums[:-1] + sums[1:]) / (2 * half_run * length)
        evenest = int(ratios.argmin())
        excess = float(nats_of_ratio(ratios[evenest], 2 * half_run)) - math.log(halves)
        start = evenest * half_run * length
        stop = start + 2 * half_run * length
        best = max(best, Blocks(excess, length, start, stop, ratios[evenest]))
        half_run *= 4
        halves //= 4
    return best


def _promising_lengths(sequence: _Sequence) -> list[int]:
    """Try every length on a few evenly spread blocks, and return those whose totals vary least."""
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
    evenest = np.argsort(-nats)[:_MOST_SUSPECTS]
    return [int(lengths[i, 0]) for i in (*shortest, *evenest) if nats[i] > _LEAST_EXCESS + 1]


def _lined_up(sequence: _Sequence, found: list[Blocks]) -> list[Blocks]:
    """Seek even blocks of any phase where the running sum is flat, or `found` blocks are even."""
    shortest = math.ceil(sequence.shortest_block)
    stretches = [even_blocks.flattest_stretch(sequence.sums, shortest)]
    too_even = [blocks for blocks in found if blocks.ratio < 1]
    if too_even:
        evenest = max(too_even)
        stretches.append(EvenStretch(evenest.excess, evenest.start, evenest.stop))
    promising = (stretch for stretch in stretches if stretch.excess > _LEAST_EXCESS)
    runs = (even_blocks.lined_up(sequence.sums, stretch, shortest) for stretch in promising)
    return [blocks for blocks in runs if blocks]


def _suspects(sequence: _Sequence) -> list[Blocks]:
    """Return the runs of blocks that are worth a bet, with those of the array's shape first."""
    n = sequence.cells.size
    # The shortest blocks cost most, and in long data the search of lags serves as well.
    shortest = 4 if n < _LONG_DATA else 16
    powers_of_two = [2**power for power in range(2, n.bit_length())]
    other_lengths = {*powers_of_two, *_promising_lengths(sequence)} - {*sequence.shape_lengths}
    others = [
        _blocks_of(sequence, length, in_runs=length >= 4 * sequence.shortest_block)
        for length in other_lengths
        if shortest <= length <= n // _LEAST_BLOCKS
    ]
    of_shape = [_blocks_of(sequence, length, in_runs=True) for length in sequence.shape_lengths]
    of_shape += [
        even_blocks.evenest_run(sequence.sums, length, phase=0)
        for length in sequence.shape_lengths
        if n // length <= even_blocks.MOST_FOLLOWED
    ]
    ranked = of_shape + sorted(others, reverse=True)[:_MOST_SUSPECTS] + _lined_up(sequence, others)
    return [blocks for blocks in dict.fromkeys(ranked) if blocks.excess > _LEAST_EXCESS]


# The bets.


def _clues(sequence: _Sequence, blocks: Blocks) -> Codes:
    """Predict each score from those before it in its block, as an index into `_PREDICTIONS`.

    If m normal scores have a total that varies r times its due, then after j of them, with a sum
    of T, the next has the mean -T / (m / (1 - r) - j). With r = 0, for instance, the m - j scores
    that are left must cancel T between them.
    """
    # The ratio that was seen depends on values not yet revealed, so the nearest of `_RATIOS` is
    # used in its place. The bet pays for that choice.
    ratio = _RATIOS[abs(np.log(_RATIOS / max(blocks.ratio, _RATIOS[0]))).argmin()]
    weights = -1 / (blocks.length / (1 - ratio) - np.arange(blocks.length))
    rows = sequence.cells[blocks.start : blocks.stop].reshape(-1, blocks.length)
    clues = np.empty(rows.shape, np.uint8)
    step = max(_VALUES_AT_ONCE // blocks.length, 1)
    smallest, sizes = _PREDICTION_SIZES[0], _PREDICTION_SIZES.size
    for first in range(0, len(rows), step):
        scores = sequence.data.scored(rows[first : first + step], sequence.score)
        total_before = np.zeros(scores.shape, np.float32)
        np.cumsum(scores[:, :-1], axis=1, out=total_before[:, 1:])
        predicted = total_before * weights.astype(np.float32)
        # There are two sizes to an octave, and the prediction of 0 stands at the index `sizes`.
        size_number = np.rint(2 * np.log2(np.maximum(abs(predicted), smallest / 2) / smallest)) + 1
        clues[first : first + step] = sizes + np.sign(predicted) * size_number.clip(0, sizes)
    return clues.ravel()


def _blocks_name(sequence: _Sequence, length: int) -> str:
    if sequence.data.grades.ndim == 2 and length in sequence.shape_lengths:
        return "the rows" if sequence.axis is None else "the columns"
    blocks = f"blocks of {length:,} values"
    return blocks if sequence.axis is None else f"{blocks} along axis {sequence.axis}"


def _bet_on_blocks(sequence: _Sequence, blocks: Blocks, share: float) -> Pattern:
    """Bet on one run of blocks. `share` is the wealth for all the runs in this sequence."""
    data = sequence.data
    length = blocks.length
    # The lengths of the array's shape have one half, and all other lengths the other.
    if length in sequence.shape_lengths:
        share *= 1 / len(sequence.shape_lengths)
    else:
        share *= betting.share_of_length(length, data.n)
    share /= 2
    # Blocks that start at a multiple of their length have one half, and all other phases the other.
    share *= 1 / (2 * length) if blocks.start % length else 1 / 2
    share *= betting.share_of_start(blocks.start // length, data.n // length) / _RATIOS.size
    winnings = betting.bet(
        clues=_clues(sequence, blocks),
        outcomes=sequence.cells[blocks.start : blocks.stop],
        urn=counts_of(sequence.cells[blocks.start :], data.counts.size),
        strategies=betting.leaning(_PREDICTIONS, data.scores[sequence.score]),
        share=share,
    )
    code, how = ("totals-too-even", "little") if blocks.ratio < 1 else ("totals-uneven", "much")
    text = (
        f"The {sequence.noun} of {_blocks_name(sequence, length)} vary too {how}"
        f"{data.describe_stretch(blocks.start, blocks.stop, sequence.axis)}: about "
        f"{round(float(blocks.ratio), 3):.2g} times as much as those of independent values."
    )
    return Pattern(winnings, code, text)


def _worst_stretches(sequence: _Sequence) -> list[tuple[float, int, int]]:
    """Return the excess, the start and the length of the stretches whose totals are furthest off.

    The lengths are powers of two, and the stretches of one length overlap by half.
    """
    n = sequence.cells.size
    third_moment = float(abs(sequence.data.scores[sequence.score]) ** 3 @ sequence.data.shares)
    least_power = 3 if n < _LONG_DATA else 4
    found = []
    for power in range(least_power, n.bit_length() - 1):
        length = 2**power
        edges = sequence.sums[:: length // 2]
        totals = abs(edges[2:] - edges[:-2])
        worst = int(totals.argmax())
        # Bernstein's inequality keeps one rare value from looking like a stretch that is off.
        nats = totals[worst] ** 2 / (2 * length + totals[worst] * third_moment / 1.5)
        found.append((nats - math.log(totals.size), worst * length // 2, length))
    return sorted(found, reverse=True)[:_MOST_SUSPECTS]


def _bets_on_stretches(sequence: _Sequence, share: float) -> Iterator[Pattern]:
    """Bet on the worst stretches. `share` is the wealth for all the stretches in this sequence."""
    data = sequence.data
    for excess, first, length in _worst_stretches(sequence):
        if excess < _LEAST_EXCESS_OF_A_STRETCH:
            return
        low = max(first - length, 0)
        scores = data.scored(sequence.cells[low : first + 2 * length], sequence.score)
        start, stop = betting.best_stretches(scores, low)[-1]
        # There are no clues, so the stretch may be revealed first, from an urn of all the values.
        winnings = betting.bet(
            clues=np.zeros(stop - start, np.uint8),
            outcomes=sequence.cells[start:stop],
            urn=data.counts,
            strategies=betting.leaning(np.ones(1), data.scores[sequence.score]),
            share=share * betting.share_of_start(start, data.n),
        )
        is_high = scores[start - low : stop - low].sum() > 0
        if sequence.score == LEVEL:
            how = "higher" if is_high else "lower"
        else:
            how = "more spread out" if is_high else "less spread out"
        where = data.describe_stretch(start, stop, sequence.axis)
        order = "" if sequence.axis is None else f", taken along axis {sequence.axis},"
        text = f"The values{where}{order} are {how} than the rest."
        yield Pattern(winnings, "stretch-off", text)


def block_totals(evidence: Evidence) -> Result:
    """Judge the totals of blocks and stretches in every sequence, and report the strongest bet."""
    data = evidence.varied(_LEAST_VALUES)
    sequence_count = max(len(data.long_axes), 1) * len(data.main_scores)
    # The stretches of all the sequences have 0.45 of the wealth, and so have their blocks.
    share = 0.45 / sequence_count
    patterns: list[Pattern] = []
    for sequence in _sequences(data):
        patterns += _bets_on_stretches(sequence, share)
        for blocks in _suspects(sequence):
            if not betting.is_settled(patterns):
                patterns.append(_bet_on_blocks(sequence, blocks, share))
    # The patterns of equal totals were worked out for a wealth of 1, but have only a tenth.
    for equal in evidence.counted:
        winnings = equal.winnings._replace(pvalue=min(10 * equal.winnings.pvalue, 1))
        patterns.append(equal._replace(winnings=winnings))
    found = betting.strongest(patterns)
    unseen = ""
    # `equal_totals` needs the whole array, which a long stream never gives it.
    if data.long_axes and not evidence.marginal.whole and data.grouping.n > 2**22:
        unseen = "whether a few columns' totals are exactly equal"
    discount = 1 if found.code == "totals-too-even" else _DISCOUNT_OF_UNEVEN_TOTALS
    pass_message = "The totals of blocks vary as they should."
    return Result.of_pattern(found, pass_message, unseen, discount=discount)


BLOCK_TOTALS = Test(
    "block-totals",
    "independence",
    weight=0.3,
    run=block_totals,
    count=even_blocks.equal_totals,
    searches=True,
    priority=70,
)
