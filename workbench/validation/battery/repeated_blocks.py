"""Blocks of values that occur twice, at any distance.

Blocks are long enough that the law's own chance of a collision cannot explain a repeat. A rolling
hash gives every block a number at once, and in an array, sorting those numbers shows which blocks
may be copies. A stream has too many to keep, so only those whose number is small are remembered.
That depends on a block's content and not its place, so a copy is remembered exactly when its
original is. Either way, a second hash of 128 bits decides whether two blocks are equal.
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

_MOST_BLOCKS, _MOST_VALUES_HASHED = 2**16, 2**22
_LONGEST_BLOCK = 2**15
_MOST_KEPT = 5 * _MOST_BLOCKS  # Only a faulty stream has so many blocks with small numbers.
#: An array of more values is treated as a stream is, to spare memory.
_MOST_SORTED = 2**24
_BASE, _VALUES_AT_ONCE = 0xD1342543DE82EF95, 2**16


@dataclass(frozen=True)
class BlockPlan:
    length: int  # It is 0 where a repeat would prove nothing.
    density: float  # The share of the blocks that a stream remembers.
    chance: float  # That a sound sampler repeats any block, by Boole's inequality.

    @classmethod
    def of(cls, grouping: Grouping, alpha: float) -> Self:
        n, collision = grouping.n, grouping.collision
        if n < 4 or collision > 1 - 1e-9 or grouping.shares.size < 2:
            return cls(0, 0, 1)
        chance = min(1e-12, alpha * 1e-3)
        length = math.ceil(math.log(chance / (n * n / 2)) / math.log(collision))
        if length > min(_LONGEST_BLOCK, n // 2):
            return cls(0, 0, 1)
        return cls(length, min(min(_MOST_BLOCKS, _MOST_VALUES_HASHED / length) / n, 1), chance)


@functools.cache
def _powers(exponent: int) -> NDArray[np.uint64]:
    """The powers of the base, or of its inverse, modulo 2**64."""
    return np.full(_VALUES_AT_ONCE + _LONGEST_BLOCK, pow(_BASE, exponent, 2**64), "u8").cumprod()


def _rolling_hashes(values: Floats, length: int) -> NDArray[np.uint64]:
    """For each block, the sum of its values' words times the powers of a base.

    That is the difference of two running sums, divided by the power at which the block starts.
    """
    hashes = np.empty(values.size - length + 1, np.uint64)
    for start in range(0, hashes.size, _VALUES_AT_ONCE):
        words = scrambled(values[start : start + _VALUES_AT_ONCE + length - 1]) + np.uint64(1)
        sums = np.append(np.uint64(0), (words * _powers(1)[: words.size]).cumsum())
        own = sums[length:] - sums[:-length]
        hashes[start : start + own.size] = own * _powers(-1)[: own.size]
    return hashes


def _repeated(hashes: NDArray[np.uint64], most: int) -> Counts:
    """The places of up to `most` blocks whose hash occurs again, with like ones together."""
    ordered = np.sort(hashes)
    twice = np.unique(ordered[1:][ordered[1:] == ordered[:-1]][: most // 2])
    if not twice.size:
        return np.empty(0, np.int64)
    places = np.flatnonzero(hashes <= twice[-1])
    places = places[twice[np.searchsorted(twice, hashes[places])] == hashes[places]]
    return np.sort(places[hashes[places].argsort(kind="stable")[:most]])


@dataclass(frozen=True)
class BlockHashes:
    """Where the remembered blocks start, and a 128-bit hash of each."""

    plan: BlockPlan
    n: int
    starts: Counts
    hashes: NDArray[np.uint64]
    #: Whether every block that could be a copy is among them.
    are_all: bool

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        data, plan = chunk.values.ravel(), BlockPlan.of(chunk.grouping, chunk.alpha)
        has_no_copy = chunk.is_whole and not chunk.grouping.has_ties
        if not 0 < plan.length <= data.size or has_no_copy:
            return cls(plan, data.size, np.empty(0, np.int64), np.empty((0, 2), np.uint64), True)
        hashes = _rolling_hashes(data, plan.length)
        if are_all := chunk.is_whole and data.size <= _MOST_SORTED:
            starts = _repeated(hashes, min(_MOST_BLOCKS, _MOST_VALUES_HASHED // plan.length))
        else:
            is_small = hashes <= np.uint64(plan.density * (2**64 - 2**11))
            starts = np.flatnonzero(is_small)[: math.ceil(4 * plan.density * data.size) + 8]
        words = scrambled(sliding_window_view(data, plan.length)[starts])
        weights = np.random.default_rng(0).integers(2**64, size=(plan.length, 2), dtype=np.uint64)
        return cls(plan, data.size, starts, words @ weights, are_all)

    def __add__(self, later: "BlockHashes") -> "BlockHashes":
        room = max(_MOST_KEPT - self.starts.size, 0)
        starts = np.concatenate([self.starts, later.starts[:room] + self.n])
        hashes = np.concatenate([self.hashes, later.hashes[:room]])
        return BlockHashes(self.plan, self.n + later.n, starts, hashes, False)


def _alarm(evidence: Evidence, copy: int, original: int) -> Alarm:
    """Say how far the copy runs, and give a cause only if that sets one apart from its rivals.

    A generator with few states also repeats itself, but then it goes round and round. One long
    copy that ends, or that comes only once, is not its doing.
    """
    blocks: BlockHashes = evidence.counted
    data, length, distance = evidence.arrangement, blocks.plan.length, copy - original
    if data is not None and data.n == blocks.n:
        grades = data.grades.ravel()
        differences = np.flatnonzero(np.r_[True, grades[distance:] != grades[:-distance], True])
        after = int(np.searchsorted(differences, original + 1))
        original, length = int(differences[after - 1]), int(np.diff(differences)[after - 1]) - 1
        if length >= 2 * distance:
            text = f"From position {original:,}, the same {distance:,} values come again and again."
            if distance == 1:
                text = f"From position {original:,}, one value comes again and again."
            return Alarm("repeated-block", text, priority=75 if distance > 1 else None)
    text = (
        f"About {length:,} values from position {original + distance:,} repeat those from "
        f"position {original:,}."
    )
    if length < 4 * blocks.plan.length or evidence.varied(2).shares.max() > 0.99:
        return Alarm("repeated-block", text)
    return Alarm("repeated-block", text, "a seed that is reused, or streams that overlap", 75)


def repeated_blocks(evidence: Evidence) -> Result:
    blocks: BlockHashes = evidence.counted
    starts, plan = blocks.starts, blocks.plan
    if not plan.length:
        raise CannotRun("So few values, or so few different ones, can repeat by chance.")
    _, first, which = np.unique(blocks.hashes, axis=0, return_index=True, return_inverse=True)
    originals = starts[first][which.ravel()]
    copies = np.flatnonzero(starts - originals >= plan.length)  # Overlaps are not independent.
    pass_message, unseen = f"No block of {plan.length:,} values occurs twice.", ""
    if not blocks.are_all:
        pass_message = (
            f"No block of {plan.length:,} values occurs twice, among {starts.size:,} compared."
        )
        unseen = f"a single copy of fewer than about {plan.length + 5 / plan.density:,.0f} values"
    if not copies.size:
        return Result(0.0, 1.0, pass_message, Alarm("", ""), unseen=unseen)
    copy = int(starts[copies[0]])
    # The nearest earlier block of the same content gives the period, if there is one.
    equal = starts[which.ravel() == which.ravel()[copies[0]]]
    original = int(equal[equal < copy].max())
    return Result(float(copies.size), plan.chance, pass_message, _alarm(evidence, copy, original))


REPEATED_BLOCKS = Test(
    "repeated-blocks", "independence", 0.1, repeated_blocks, count=BlockHashes.of, priority=60
)
