"""Multinomial counts, as in numpy/multinomial.py: each class takes a share of the trials left.

The shares are binomials, and must be drawn in order, since each needs what the earlier ones left.
So only different rows can be drawn together. `class_by_class` does that: it draws class 0 for a
batch of rows, then class 1, and so on. `row_by_row` draws one binomial at a time, for calls with
few rows or very many classes. In both, a count takes its words by its index in the result, so the
two agree.

Both kernels fill the matrix `out`, whose first count is element `first` of the call. Row i of `out`
has n[i] trials, or n if that is a scalar, and the probabilities probs[row[i]].
"""

import numpy as np

from workbench.backends.numba.binomial import (
    BATCH,
    PER_TILE,
    SMALLEST_CHUNK,
    rare_count,
    rare_counts,
)
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import load, read_chunk, read_only
from workbench.backends.numba.engine.compile import kernel
from workbench.backends.numba.engine.llvm import NO_PREFETCH, scratch
from workbench.backends.numba.engine.words import encode, fill_tile
from workbench.backends.protocol import Array, Parameter, Rows, Stream

#: With fewer rows than this, a batch would leave much of each vector idle.
_FEWEST_BATCHED_ROWS = 16
#: With more classes than this, a batch's rows no longer stay in the cache.
_MOST_BATCHED_CLASSES = 256


@kernel
def row_by_row(
    stream: Array, first: int, out: Array, n: Parameter, row: Array, probs: Array
) -> None:
    """Fill rows of counts, one after another. tails[k] is the chance of class k or a later one."""
    classes = probs.shape[1]
    tile = scratch(np.uint64)
    tails = np.empty(classes + 1)
    # The tile starts with the first attempt of this element. At first it serves no element.
    tile_start = first - PER_TILE
    for i in range(out.shape[0]):
        if i == 0 or row[i] != row[i - 1]:
            tails[classes] = 0
            for k in range(classes - 1, -1, -1):
                tails[k] = tails[k + 1] + probs[row[i], k]
        left = load(n, i)
        for k in range(classes - 1):
            count = 0.0
            if left:
                index = first + i * classes + k
                if index >= tile_start + PER_TILE:
                    tile_start = index
                    fill_tile(tile, stream, tile_start, PER_TILE, NO_PREFETCH)
                slot = 2 * (index - tile_start)
                here = np.float64(probs[row[i], k])
                later = tails[k + 1]
                rarer = min(here, later) / (here + later)
                rare = rare_count(stream, index, tile[slot], tile[slot + 1], left, rarer)
                count = left - rare if here > later else rare
            out[i, k] = count
            left -= count
        out[i, classes - 1] = left


@kernel
def class_by_class(
    stream: Array, first: int, out: Array, n: Parameter, row: Array, probs: Array
) -> None:
    """Fill rows of counts in batches, one class of a whole batch at a time."""
    classes = probs.shape[1]
    # These three would fit in `scratch`, but the kernel is slower with them there.
    left = np.empty(BATCH)
    rarer = np.empty(BATCH)
    rare = np.empty(BATCH)
    # later[k, column[i]] is the chance of the classes after k, in row i of the batch. Neighbouring
    # rows with the same distribution share the column of the first of them.
    later = np.empty((classes, BATCH))
    column = np.empty(BATCH, np.uint16)
    for start in range(0, out.shape[0], BATCH):
        batch = out[start : start + BATCH]
        batch_row = row[start : start + BATCH]
        for i in range(batch_row.size):
            left[i] = load(n, start + i)
            if i and batch_row[i] == batch_row[i - 1]:
                column[i] = column[i - 1]
                continue
            column[i] = i
            later[classes - 1, i] = 0.0
            for k in range(classes - 1, 0, -1):
                later[k - 1, i] = later[k, i] + probs[batch_row[i], k]
        for k in range(classes - 1):
            for i in range(batch_row.size):
                here = np.float64(probs[batch_row[i], k])
                rest = later[k, column[i]]
                rarer[i] = min(here, rest) / (here + rest) if left[i] else 0.0
            index = first + start * classes + k
            rare_counts(stream, index, classes, left[: batch_row.size], rarer, rare)
            for i in range(batch_row.size):
                count = (
                    left[i] - rare[i] if probs[batch_row[i], k] > later[k, column[i]] else rare[i]
                )
                batch[i, k] = count
                left[i] -= count
        for i in range(batch_row.size):
            batch[i, classes - 1] = left[i]


def multinomial(stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
    shape = out.shape[:-1]
    classes = out.shape[-1]
    counts = out.reshape(-1, classes)
    encoded = encode(stream)
    batched = classes <= _MOST_BATCHED_CLASSES and len(counts) >= _FEWEST_BATCHED_ROWS
    launch = class_by_class if batched else row_by_row

    def task(start: int, stop: int) -> None:
        target = counts[start:stop]
        buffer = target if out.dtype == np.int64 else np.empty(target.shape, np.int64)
        trials = read_chunk(n, shape, start, stop)
        row_numbers = read_chunk(row, shape, start, stop)
        launch(encoded, start * classes, buffer, trials, row_numbers, read_only(rows.values))
        if buffer is not target:
            target[...] = buffer

    smallest = max(-(-SMALLEST_CHUNK // classes), BATCH if batched else 1)
    host.for_each_chunk(len(counts), smallest, task)
