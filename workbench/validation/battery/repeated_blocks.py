"""Blocks of values that occur twice, at any distance.

Blocks are long enough that the law's own chance of a collision cannot explain a repeat. Only
those that start with a run from one rare group are remembered. That depends on a block's content
and not its place, so a copy is remembered exactly when its original is.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.data.groups import Chunk, Grouping
from workbench.validation.values.sample import Counts

_MOST_BLOCKS, _MOST_VALUES_HASHED = 2**16, 2**22
_LONGEST_BLOCK = 2**15
_MOST_KEPT = 5 * _MOST_BLOCKS  # only a faulty stream has so many marked blocks


@dataclass(frozen=True)
class BlockPlan:
    length: int  # 0 where a repeat would prove nothing
    marker: int  # the group whose runs start a block
    run: int
    density: float  # the most blocks to remember, for each value
    chance: float  # that a sound sampler repeats any block, by Boole's inequality

    @classmethod
    def of(cls, grouping: Grouping, alpha: float) -> Self:
        n, collision, group_shares = grouping.n, grouping.collision, grouping.shares
        if n < 4 or collision > 1 - 1e-9 or group_shares.size < 2:
            return cls(0, 0, 0, 0, 1)
        chance = min(1e-12, alpha * 1e-3)
        length = math.ceil(math.log(chance / (n * n / 2)) / math.log(collision))
        if length > min(_LONGEST_BLOCK, n // 2):
            return cls(0, 0, 0, 0, 1)
        density = min(_MOST_BLOCKS, _MOST_VALUES_HASHED / length) / n
        marker = int(np.where(group_shares > 0, group_shares, 1).argmin())
        run = math.ceil(math.log(min(density, 1)) / math.log(min(group_shares[marker], 0.5)))
        return cls(length, marker, min(run, length), 4 * density, chance)


@dataclass(frozen=True)
class Blocks:
    """Where the remembered blocks start, and a 128-bit hash of each."""

    plan: BlockPlan
    n: int
    starts: Counts
    hashes: NDArray[np.uint64]

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        data, plan = chunk.values.ravel(), BlockPlan.of(chunk.grouping, chunk.alpha)
        places = data.size - plan.length + 1
        if not plan.length or places < 1:
            return cls(plan, data.size, np.empty(0, np.int64), np.empty((0, 2), np.uint64))
        marked, wanted = chunk.groups.ravel() == plan.marker, np.ones(places, bool)
        for step in range(plan.run):
            wanted &= marked[step : step + places]
        starts = np.flatnonzero(wanted)[: math.ceil(plan.density * data.size) + 8]

        words = sliding_window_view(data, plan.length)[starts].view(np.uint64)
        words ^= words >> 32  # round numbers differ only in their top bits
        words *= np.uint64(0x9E3779B97F4A7C15)
        words ^= words >> 29
        weights = np.random.default_rng(0).integers(2**64, size=(plan.length, 2), dtype=np.uint64)
        return cls(plan, data.size, starts, words @ weights)

    def __add__(self, later: "Blocks") -> "Blocks":
        room = max(_MOST_KEPT - self.starts.size, 0)
        starts = np.concatenate([self.starts, later.starts[:room] + self.n])
        hashes = np.concatenate([self.hashes, later.hashes[:room]])
        return Blocks(self.plan, self.n + later.n, starts, hashes)


def repeated_blocks(evidence: Evidence) -> Result:
    blocks: Blocks = evidence.counted
    starts, length = blocks.starts, blocks.plan.length
    if not length:
        raise CannotRun("So few values, or so few different ones, can repeat by chance.")
    _, first, which = np.unique(blocks.hashes, axis=0, return_index=True, return_inverse=True)
    originals = starts[first][which.ravel()]
    copies = np.flatnonzero(starts - originals >= length)  # overlaps are not independent
    calm = f"No block of {length:,} values occurs twice, among {starts.size:,} compared."
    if not copies.size:
        return Result(0.0, 1.0, calm, Alarm("", ""))
    text = (
        f"The {length:,} values from position {starts[copies[0]]:,} repeat those from position "
        f"{originals[copies[0]]:,}; {copies.size:,} of {starts.size:,} blocks compared are copies."
    )
    alarm = Alarm("repeated-block", text, "a seed that is reused, or streams that overlap")
    return Result(float(copies.size), blocks.plan.chance, calm, alarm)


TEST = Test("repeated-blocks", "independence", 0.1, repeated_blocks, count=Blocks.of, telling=60)
