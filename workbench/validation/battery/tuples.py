"""The test of tuples: dependence among three or more values, of which every pair may look sound.

`waves.py` searches for a *wave*: a sum of whole multiples of a few values' angles that points one
way too often. A value's angle is its quantile, taken as a fraction of a turn. This file bets on the
waves that stand out most.

The bet (see `betting.py`). The sum of all the wave's terms but the last is the clue, and the last
term is the outcome. The gambler bets that the two will add up to one favoured direction. Suppose,
for instance, that every third sign is the product of the two before it. A sign's angle is none or
half a turn, so the first two angles tell her the third.

Why the p-value is valid. The last term comes from the wave's latest position, so the clue is made
only of values that were revealed before it. The urn holds the last terms of all the later turns.
Each wave comes with its share of the wealth, which `waves.py` has split among all the waves that it
might have named. That share is split again among the starts, the directions and the stakes.

The method is our own. Lesson 01 shows the planes of RANDU, the classic fault of this kind.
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

_LEAST_VALUES = 64
#: A bet rounds its clues and outcomes down to at most this many bits, to keep its tables small.
_BITS_IN_A_BET = 5
_DIRECTIONS = 8
_STAKES = betting.STAKES[12:32]
_MOST_SUSPECTS = 4
#: A wave that stands out by fewer nats is not worth the time of a bet.
_LEAST_EXCESS = 3
#: A fault of pairs shows in many tuples too, and the finding on pairs should come first.
_DISCOUNT = 0.7


def _formula(wave: Wave, positions: list[str]) -> str:
    """Write the wave's sum, as in "9 u[i] - 6 u[i + 1] + u[i + 2]"."""
    points = 2**wave.bits
    formula = ""
    for position, multiplier in zip(positions, wave.multipliers, strict=True):
        # Multipliers count modulo the points of the circle, so the one nearest to 0 is shown.
        signed = points // 2 - (points // 2 - multiplier) % points
        factor = f"{abs(signed)} " if abs(signed) > 1 else ""
        formula += f" {'-' if signed < 0 else '+'} {factor}u[{position}]"
    return formula.removeprefix(" +").strip()


def _describe(wave: Wave, data: Arrangement, where: str, bias: float) -> str:
    first = wave.offsets[0]
    positions = ["i", *(f"i + {offset - first:,}" for offset in wave.offsets[1:])]
    noun = "The values at"
    which = ""
    if data.long_axes and wave.stride == data.grades.shape[data.long_axes[-1]]:
        positions = [str(offset) for offset in wave.offsets]
        noun = "Columns"
    elif wave.stride > 1:
        which = f", for i = {first}, {first + wave.stride}, {first + 2 * wave.stride} and so on,"
    if wave.bits == 1:
        how = "the number of them that lie above the median is odd too often or too seldom"
    else:
        formula = _formula(wave, positions)
        how = f"with u for a value's quantile, the fractional part of {formula} is unevenly spread"
    listed = f"{noun} {', '.join(positions[:-1])} and {positions[-1]}{which}"
    return f"{listed} depend on each other{where}: {how} (a bias of {bias:.2g})."


def _bets_on(wave: Wave, data: Arrangement) -> Iterator[Pattern]:
    """Bet on a wave, in and around the stretch where it was found.

    Turn t of the game is on the values at `t * stride` plus the wave's offsets.
    """
    stride = wave.stride
    last_offset = wave.offsets[-1]
    turns = -(-(data.n - last_offset) // stride)
    span = wave.stop - wave.start
    low, high = max(wave.start - span, 0) // stride, min((wave.stop + span) // stride, turns)

    # terms[k][grade] is what a value of that grade adds to the wave as its k-th term.
    mask = 2**wave.bits - 1
    angle_of = waves.angles_of_grades(data, wave.bits).astype(np.int64)
    terms = [(multiplier * angle_of & mask).astype(np.uint8) for multiplier in wave.multipliers]
    grades = data.grades.ravel()
    spare_bits = max(wave.bits - _BITS_IN_A_BET, 0)
    earlier = zip(terms[:-1], wave.offsets[:-1], strict=True)
    clues = reduce(np.add, (term[grades[offset::stride][low:high]] for term, offset in earlier))
    clues = (clues & mask) >> spare_bits
    # The urn holds the last term of every later turn. With a stride above 1, none of those is
    # ever part of a clue, so all other values may count as revealed.
    outcomes = terms[-1][grades[last_offset::stride][low:]] >> spare_bits

    # Multiplying points of the unit circle adds their angles. So `agreement[d, clue, outcome]` says
    # how nearly the whole wave points in direction d, and each strategy is a stake times that. The
    # means are taken out, since angles that are unevenly spread favour a direction in any order.
    circle = np.exp(2j * np.pi * np.arange(0, mask + 1, 2**spare_bits) / (mask + 1))
    means = [circle[term >> spare_bits] @ data.grade_counts / data.n for term in terms]
    product = np.outer(circle - math.prod(means[:-1]), circle - means[-1])
    directions = np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    agreement = np.multiply.outer(directions, product).real
    strategies = np.multiply.outer(_STAKES, agreement).reshape(-1, *product.shape)

    # Each turn's agreement with the favoured direction shows where the wave is clearest.
    pair_codes = clues.astype(np.uint16) * np.uint16(circle.size) + outcomes[: clues.size]
    favoured = (agreement.reshape(_DIRECTIONS, -1) @ counts_of(pair_codes, product.size)).argmax()
    agreements = agreement[favoured].astype(np.float32).ravel()[pair_codes]
    for start, stop in betting.best_stretches(agreements, low):
        stretch = slice(start - low, stop - low)
        winnings = betting.bet(
            clues=clues[stretch],
            outcomes=outcomes[stretch],
            urn=counts_of(outcomes[stretch.start :], circle.size),
            strategies=strategies,
            share=wave.share * betting.share_of_start(start, turns),
        )
        where = data.describe_stretch(start * stride, (stop - 1) * stride + last_offset + 1)
        bias = abs(float(agreements[stretch].mean()))
        pattern = Pattern(winnings, "dependent-in-tuples", _describe(wave, data, where, bias))
        if where and winnings.pvalue < 1:
            # This is the part of the bias that the stretch's own values would give in any order.
            in_any_order = abs(circle[clues[stretch]].mean() * circle[outcomes[stretch]].mean())
            if in_any_order > bias / 2:
                pattern = pattern.in_doubt(f"Three or more values depend on each other{where}")
        yield pattern


def _not_examined(data: Arrangement) -> str:
    """Say which tuples the searches left out, for the note that comes with a pass."""
    plan = waves.plans_for_three(data.n)[-1]
    text = (
        f"tuples, other than those of up to {waves.table_bits(data.n)} neighbours and the simplest "
        f"within {plan.gaps[-1]} places"
    )
    if data.n > 2 * plan.length * plan.runs:
        text += ", which were sought in evenly spread runs"
    return text


def tuples(evidence: Evidence) -> Result:
    """Bet on the waves that stand out most, and report the strongest bet."""
    data = evidence.varied(_LEAST_VALUES)
    patterns: list[Pattern] = []
    for wave in waves.search(data)[:_MOST_SUSPECTS]:
        if wave.excess > _LEAST_EXCESS and not betting.is_settled(patterns):
            patterns += _bets_on(wave, data)
    pass_message = "No pattern shows among three or more values."
    found = betting.strongest(patterns)
    return Result.of_pattern(found, pass_message, _not_examined(data), discount=_DISCOUNT)


TUPLES = Test("tuples", "independence", weight=0.3, run=tuples, searches=True, priority=70)
