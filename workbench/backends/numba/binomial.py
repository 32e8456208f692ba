"""Binomial counts."""

from functools import partial

import numpy as np

from workbench.backends.numba.btrs import PER_TILE, rare_count
from workbench.backends.numba.btrs_batch import BATCH, is_worth_batching, rare_counts
from workbench.backends.numba.elementwise import fill
from workbench.backends.numba.intrinsics import scratch
from workbench.backends.numba.jit import kernel
from workbench.backends.numba.operands import load, onward
from workbench.backends.numba.prefetch import NOTHING
from workbench.backends.numba.tiles import encode, fill_tile
from workbench.backends.protocol import Array, Parameter, Stream

#: The fewest binomials worth waking a thread for.
SMALLEST_CHUNK = 2**13


@kernel
def one_by_one(stream: Array, first: int, out: Array, n: Parameter, p: Parameter) -> None:
    tile = scratch(np.uint64)
    for i in range(out.size):
        slot = 2 * (i % PER_TILE)
        if slot == 0:
            fill_tile(tile, stream, first + i, min(PER_TILE, out.size - i), NOTHING)
        trials, chance = load(n, i), load(p, i)
        rarer = min(chance, 1 - chance)
        rare = rare_count(stream, first + i, tile[slot], tile[slot + 1], trials, rarer)
        out[i] = trials - rare if chance > 0.5 else rare


@kernel
def _in_batches(stream: Array, first: int, out: Array, n: Parameter, p: Parameter) -> None:
    trials, rarer, rare = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    for start in range(0, out.size, BATCH):
        part, ns, ps = out[start : start + BATCH], onward(n, start), onward(p, start)
        for i in range(part.size):
            trials[i], rarer[i] = load(ns, i), min(load(ps, i), 1 - load(ps, i))
        rare_counts(stream, first + start, 1, trials[: part.size], rarer, rare)
        for i in range(part.size):
            part[i] = trials[i] - rare[i] if load(ps, i) > 0.5 else rare[i]


def binomial(stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
    launch = _in_batches if is_worth_batching(out.size, out.size) else one_by_one
    fill(partial(launch, encode(stream)), out, n, p, dtype=np.int64, smallest=SMALLEST_CHUNK)
