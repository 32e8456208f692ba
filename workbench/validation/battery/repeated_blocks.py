"""The test for a *block* of successive values that occurs twice, as when a seed is used again.

Why the p-value is valid. Let c be a bound on the chance that two draws are equal. Two blocks of L
values that do not overlap are then equal with a chance of at most c**L. There are fewer than
n**2 / 2 pairs of blocks, so by Boole's inequality a sound sampler repeats any block with a chance
of at most c**L n**2 / 2. We choose L to bring that down to 1e-12, or to a thousandth of alpha if
that is less. For a million fair bits, L is 79. The p-value is that small chance if any block comes
twice, and 1 if none does.

The search. A *rolling hash* gives every block a number at once, and in an array, sorting those
numbers shows which blocks may be copies. A stream has too many blocks to keep, so only those whose
number is small are remembered. That depends on a block's content and not its place, so a copy is
remembered exactly when its original is, and a long copy is nearly sure to hold such a block. Either
way, a second hash of 128 bits decides whether two blocks are equal. The bound leaves out the chance
that two different blocks agree in that hash.

The test is our own. Lesson 09 shows how streams come to repeat each other.
"""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.data.arrangement import scrambled
from workbench.validation.data.summaries import Chunk, Grouping
from workbench.validation.values.sample import Counts, Floats

_LONGEST_BLOCK = 2**15
#: About so many blocks get the second hash, or fewer if they would hold too many values together.
_MOST_BLOCKS = 2**16
_MOST_VALUES_HASHED = 2**22
#: Only a faulty stream has so many blocks with small numbers.
_MOST_KEPT = 5 * _MOST_BLOCKS
#: An array of more values is treated as a stream is, to spare memory.
_MOST_SORTED = 2**24
#: The rolling hash's base is odd, so that it has an inverse modulo 2**64.
_BASE = 0xD1342543DE82EF95
_VALUES_AT_ONCE = 2**16
#: A long copy or a cycle explains the dependence that other tests find, so it comes before them.
_PRIORITY_OF_A_LONG_COPY = 75


@dataclass(frozen=True)
class BlockPlan:
    """How long the blocks are, and how many of them a stream remembers."""

    #: The length is 0 where a repeat would prove nothing.
    length: int
    #: The share of the blocks that a stream remembers.
    density: float
    #: A bound on the chance that a sound sampler repeats any block.
    chance: float

    @classmethod
    def of(cls, grouping: Grouping, alpha: float) -> Self:
        n = grouping.n
        no_plan = cls(length=0, density=0, chance=1)
        if n < 4 or grouping.collision > 1 - 1e-9 or grouping.shares.size < 2:
            return no_plan
        chance = min(1e-12, alpha * 1e-3)
        length = math.ceil(math.log(chance / (n * n / 2)) / math.log(grouping.collision))
        if length > min(_LONGEST_BLOCK, n // 2):
            return no_plan
        remembered = min(_MOST_BLOCKS, _MOST_VALUES_HASHED / length)
        return cls(length, density=min(remembered / n, 1), chance=chance)


@functools.cache
def _powers(exponent: int) -> NDArray[np.uint64]:
    """Return the powers modulo 2**64 of the base (for 1) or of its inverse (for -1)."""
    return np.full(_VALUES_AT_ONCE + _LONGEST_BLOCK, pow(_BASE, exponent, 2**64), "u8").cumprod()


def _rolling_hashes(values: Floats, length: int) -> NDArray[np.uint64]:
    """For each block, return the sum of its values' hashes times the powers of a base.

    That is the difference of two running sums, divided by the power at which the block starts.
    """
    hashes = np.empty(values.size - length + 1, np.uint64)
    for start in range(0, hashes.size, _VALUES_AT_ONCE):
        words = scrambled(values[start : start + _VALUES_AT_ONCE + length - 1]) + np.uint64(1)
        sums = np.append(np.uint64(0), (words * _powers(1)[: words.size]).cumsum())
        block_sums = sums[length:] - sums[:-length]
        hashes[start : start + block_sums.size] = block_sums * _powers(-1)[: block_sums.size]
    return hashes


def _starts_of_repeats(hashes: NDArray[np.uint64], most: int) -> Counts:
    """Return the starts of up to `most` blocks whose hash occurs more than once, in order.

    Where some must be left out, blocks with equal hashes are kept together.
    """
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]][: most // 2])
    if not repeated.size:
        return np.empty(0, np.int64)
    starts = np.flatnonzero(hashes <= repeated[-1])
    starts = starts[repeated[np.searchsorted(repeated, hashes[starts])] == hashes[starts]]
    return np.sort(starts[hashes[starts].argsort(kind="stable")[:most]])


@dataclass(frozen=True)
class BlockHashes:
    """Where the remembered blocks of n values start, and a 128-bit hash of each. Two add up."""

    plan: BlockPlan
    n: int
    starts: Counts
    hashes: NDArray[np.uint64]
    #: Whether every block was compared, and not only those with a small rolling hash.
    all_compared: bool

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        values = chunk.values.ravel()
        plan = BlockPlan.of(chunk.grouping, chunk.alpha)
        has_no_copy = chunk.is_whole and not chunk.grouping.has_ties
        if not 0 < plan.length <= values.size or has_no_copy:
            no_starts, no_hashes = np.empty(0, np.int64), np.empty((0, 2), np.uint64)
            return cls(plan, values.size, no_starts, no_hashes, all_compared=True)
        rolling = _rolling_hashes(values, plan.length)
        all_compared = chunk.is_whole and values.size <= _MOST_SORTED
        if all_compared:
            most = min(_MOST_BLOCKS, _MOST_VALUES_HASHED // plan.length)
            starts = _starts_of_repeats(rolling, most)
        else:
            # The largest float64 below 2**64 stands for the whole range, so that it fits a uint64.
            is_small = rolling <= np.uint64(plan.density * (2**64 - 2**11))
            starts = np.flatnonzero(is_small)[: math.ceil(4 * plan.density * values.size) + 8]
        words = scrambled(sliding_window_view(values, plan.length)[starts])
        weights = np.random.default_rng(0).integers(2**64, size=(plan.length, 2), dtype=np.uint64)
        return cls(plan, values.size, starts, words @ weights, all_compared)

    def __add__(self, later: "BlockHashes") -> "BlockHashes":
        room = max(_MOST_KEPT - self.starts.size, 0)
        starts = np.concatenate([self.starts, later.starts[:room] + self.n])
        hashes = np.concatenate([self.hashes, later.hashes[:room]])
        return BlockHashes(self.plan, self.n + later.n, starts, hashes, all_compared=False)


def _alarm(evidence: Evidence, copy: int, original: int) -> Alarm:
    """Say how far the copy runs, and give a cause only if that sets one cause apart from others.

    A generator with few states also repeats itself, but then it goes round and round. One long
    copy that ends, or that comes only once, points to a seed instead.
    """
    blocks: BlockHashes = evidence.counted
    data = evidence.arrangement
    length = blocks.plan.length
    distance = copy - original
    if data is not None and data.n == blocks.n:
        # The copy is followed both ways, to the nearest places at which the grades differ.
        grades = data.grades.ravel()
        differences = np.flatnonzero(np.r_[True, grades[distance:] != grades[:-distance], True])
        after = int(np.searchsorted(differences, original + 1))
        original = int(differences[after - 1])
        length = int(differences[after]) - original - 1
        if length >= 2 * distance:
            if distance == 1:
                text = f"From position {original:,}, one value comes again and again."
                return Alarm("repeated-block", text)
            text = f"From position {original:,}, the same {distance:,} values come again and again."
            return Alarm("repeated-block", text, priority=_PRIORITY_OF_A_LONG_COPY)
    text = (
        f"About {length:,} values from position {original + distance:,} repeat those from "
        f"position {original:,}."
    )
    # A short copy, or one in data that is nearly all one value, may have many causes.
    if length < 4 * blocks.plan.length or evidence.varied(2).shares.max() > 0.99:
        return Alarm("repeated-block", text)
    cause = "a seed that is reused, or streams that overlap"
    return Alarm("repeated-block", text, cause, priority=_PRIORITY_OF_A_LONG_COPY)


def repeated_blocks(evidence: Evidence) -> Result:
    """Fail the data if any remembered block is a copy of an earlier one."""
    blocks: BlockHashes = evidence.counted
    starts = blocks.starts
    plan = blocks.plan
    if not plan.length:
        raise CannotRun("So few values, or so few different ones, can repeat by chance.")
    _, firsts, contents = np.unique(blocks.hashes, axis=0, return_index=True, return_inverse=True)
    contents = contents.ravel()
    # Blocks that overlap are not independent, so the bound does not cover them.
    copies = np.flatnonzero(starts - starts[firsts][contents] >= plan.length)
    pass_message = f"No block of {plan.length:,} values occurs twice."
    unseen = ""
    if not blocks.all_compared:
        pass_message = (
            f"No block of {plan.length:,} values occurs twice, among {starts.size:,} compared."
        )
        # A copy of this length holds five remembered blocks on average, and so is seldom missed.
        unseen = f"a single copy of fewer than about {plan.length + 5 / plan.density:,.0f} values"
    if not copies.size:
        return Result(0.0, 1.0, pass_message, Alarm("", ""), unseen=unseen)
    copy = int(starts[copies[0]])
    # The nearest earlier block of the same content gives the period, if there is one.
    equal = starts[contents == contents[copies[0]]]
    original = int(equal[equal < copy].max())
    return Result(float(copies.size), plan.chance, pass_message, _alarm(evidence, copy, original))


REPEATED_BLOCKS = Test(
    "repeated-blocks",
    "independence",
    weight=0.1,
    run=repeated_blocks,
    count=BlockHashes.of,
    priority=60,
)
