"""Dependence among three or more values: the bets on the waves that `waves.py` has found.

A wave is a sum of a few values' angles that points one way too often. So the sum of all its terms
but the last is a clue to the last, and the gambler bets that the two will add up to the favoured
direction (see `betting.py`).
"""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from workbench.validation.battery import betting, waves
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.waves import Wave
from workbench.validation.data.arrangement import Arrangement, counts_of

_LEAST_VALUES, _BITS_IN_A_BET, _DIRECTIONS, _MOST_SUSPECTS = 64, 5, 8, 4


def _describe(wave: Wave, data: Arrangement, where: str, bias: float) -> str:
    positions = [f"i + {offset - wave.offsets[0]:,}" for offset in wave.offsets]
    positions[0], noun, which = "i", "The values at", ""
    if data.long_axes and wave.stride == data.grades.shape[data.long_axes[-1]]:
        positions, noun = [str(offset) for offset in wave.offsets], "Columns"
    elif wave.stride > 1:
        first = wave.offsets[0]
        which = f", for i = {first}, {first + wave.stride}, {first + 2 * wave.stride} and so on,"
    points, terms = 2**wave.bits, ""
    for position, multiplier in zip(positions, wave.multipliers, strict=True):
        signed = points // 2 - (points // 2 - multiplier) % points
        factor = f"{abs(signed)} " if abs(signed) > 1 else ""
        terms += f" {'-' if signed < 0 else '+'} {factor}u[{position}]"
    terms = terms.removeprefix(" +").strip()
    how = f"with u for a value's quantile, the fractional part of {terms} is unevenly spread"
    if wave.bits == 1:
        how = "the number of them that lie above the median is odd too often or too seldom"
    listed = f"{noun} {', '.join(positions[:-1])} and {positions[-1]}{which}"
    return f"{listed} depend on each other{where}: {how} (a bias of {bias:.2g})."


def _bets_on(wave: Wave, data: Arrangement) -> Iterator[Pattern]:
    """Turn t of the game is on the values at `t * stride` plus the wave's offsets."""
    stride, reach, span = wave.stride, wave.offsets[-1], wave.stop - wave.start
    turns = -(-(data.n - reach) // stride)
    low, high = max(wave.start - span, 0) // stride, min((wave.stop + span) // stride, turns)
    grades, mask = data.grades.ravel(), 2**wave.bits - 1
    spare_bits = max(wave.bits - _BITS_IN_A_BET, 0)
    angle_of = waves.angles_of_grades(data, wave.bits).astype(np.int64)
    terms = [(multiplier * angle_of & mask).astype(np.uint8) for multiplier in wave.multipliers]
    earlier = zip(terms[:-1], wave.offsets, strict=False)
    clues = reduce(np.add, (term[grades[at::stride][low:high]] for term, at in earlier))
    clues = (clues & mask) >> spare_bits
    # The urn holds the last term of every later turn. With a stride above 1, none of those is
    # ever part of a clue, so all other values may count as revealed.
    outcomes = terms[-1][grades[reach::stride][low:]] >> spare_bits

    # Multiplying points of the unit circle adds their angles. So `agreement[d, clue, outcome]` says
    # how nearly the whole wave points in direction d, and each strategy is a stake times that.
    circle = np.exp(2j * np.pi * np.arange(0, mask + 1, 2**spare_bits) / (mask + 1))
    means = [circle[term >> spare_bits] @ data.grade_counts / data.n for term in terms]
    product = np.outer(circle - math.prod(means[:-1]), circle - means[-1])
    directions = np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    agreement = np.multiply.outer(directions, product).real
    strategies = np.multiply.outer(betting.STAKES[12:32], agreement).reshape(-1, *product.shape)
    seen = clues.astype(np.uint16) * np.uint16(circle.size) + outcomes[: clues.size]
    favoured = (agreement.reshape(_DIRECTIONS, -1) @ counts_of(seen, product.size)).argmax()
    agreements = agreement[favoured].astype(np.float32).ravel()[seen]
    for start, stop in betting.best_stretches(agreements, low):
        own = slice(start - low, stop - low)
        urn = counts_of(outcomes[own.start :], circle.size)
        share = wave.share * betting.share_of_start(start, turns)
        winnings = betting.bet(clues[own], outcomes[own], urn, strategies, share)
        where = data.stretch(start * stride, (stop - 1) * stride + reach + 1)
        bias = abs(float(agreements[own].mean()))
        pattern = Pattern(winnings, "dependent-in-tuples", _describe(wave, data, where, bias))
        if where and winnings.pvalue < 1:
            # This is the part of the bias that the stretch's own values would give in any order.
            in_any_order = abs(circle[clues[own]].mean() * circle[outcomes[own]].mean())
            if in_any_order > bias / 2:
                pattern = pattern.in_doubt(f"Three or more values depend on each other{where}")
        yield pattern


def _unseen(data: Arrangement) -> str:
    plan = waves.plans_for_three(data.n)[-1]
    unseen = (
        f"tuples, other than those of up to {waves.table_bits(data.n)} neighbours and the simplest "
        f"within {plan.gaps[-1]} places"
    )
    if data.n > 2 * plan.length * plan.runs:
        unseen += ", which were sought in evenly spread runs"
    return unseen


def tuples(evidence: Evidence) -> Result:
    data, patterns = evidence.varied(_LEAST_VALUES), list[Pattern]()
    for wave in waves.search(data)[:_MOST_SUSPECTS]:
        if wave.excess > 3 and all(pattern.winnings.pvalue > 0 for pattern in patterns):
            patterns += _bets_on(wave, data)
    pass_message = "No pattern shows among three or more values."
    # A fault of pairs shows in many tuples too, and is better told as one of pairs.
    return Result.of_pattern(betting.strongest(patterns), pass_message, _unseen(data), discount=0.7)


TUPLES = Test("tuples", "independence", 0.3, tuples, searches=True, priority=70)
