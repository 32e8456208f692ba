"""Binomial counts."""

from functools import partial

import numpy as np

from workbench.backends.numba.btrs_batch import BATCH, rare_counts
from workbench.backends.numba.elementwise import fill
from workbench.backends.numba.intrinsics import scratch
from workbench.backends.numba.jit import kernel
from workbench.backends.numba.operands import load, onward
from workbench.backends.numba.tiles import encode
from workbench.backends.protocol import Array, Parameter, Stream

#: The fewest binomials worth waking a thread for.
SMALLEST_CHUNK = 2**13


@kernel
def in_batches(stream: Array, first: int, out: Array, n: Parameter, p: Parameter) -> None:
    trials, rarer, rare = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    for start in range(0, out.size, BATCH):
        part, ns, ps = out[start : start + BATCH], onward(n, start), onward(p, start)
        for i in range(part.size):
            trials[i], rarer[i] = load(ns, i), min(load(ps, i), 1 - load(ps, i))
        rare_counts(stream, first + start, 1, trials[: part.size], rarer, rare)
        for i in range(part.size):
            part[i] = trials[i] - rare[i] if load(ps, i) > 0.5 else rare[i]


def binomial(stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
    fill(partial(in_batches, encode(stream)), out, n, p, dtype=np.int64, smallest=SMALLEST_CHUNK)
