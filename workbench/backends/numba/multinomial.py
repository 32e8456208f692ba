"""Multinomial counts: a row at a time, or many rows a class at a time."""

import numpy as np

from workbench.backends.numba.binomial import (
    BATCH,
    PER_TILE,
    SMALLEST_CHUNK,
    rare_count,
    rare_counts,
)
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import load, read, read_only
from workbench.backends.numba.engine.compile import kernel
from workbench.backends.numba.engine.llvm import NOTHING, scratch
from workbench.backends.numba.engine.words import encode, fill_tile
from workbench.backends.protocol import Array, Parameter, Rows, Stream

_FEWEST_BATCHED_ROWS = 16  # or a vector's lanes would idle
_MOST_BATCHED_CLASSES = 256  # beyond this, a batch's rows no longer stay in the cache


@kernel
def row_by_row(
    stream: Array, first: int, out: Array, n: Parameter, row: Array, probs: Array
) -> None:
    """Fill rows of counts that start at element `first`."""
    classes = probs.shape[1]
    tile, tails = scratch(np.uint64), np.empty(classes + 1)
    tiled = first - PER_TILE  # the element whose first attempt starts the tile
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
                if index >= tiled + PER_TILE:
                    tiled = index
                    fill_tile(tile, stream, tiled, PER_TILE, NOTHING)
                slot = 2 * (index - tiled)
                here, later = np.float64(probs[row[i], k]), tails[k + 1]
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
    classes = probs.shape[1]
    left, rarer, rare = np.empty(BATCH), np.empty(BATCH), np.empty(BATCH)  # slower in `scratch`
    # A distribution's sums of later classes are in the column of its first row in the batch.
    later, column = np.empty((classes, BATCH)), np.empty(BATCH, np.uint16)
    for start in range(0, out.shape[0], BATCH):
        part, own = out[start : start + BATCH], row[start : start + BATCH]
        for i in range(own.size):
            left[i] = load(n, start + i)
            if i and own[i] == own[i - 1]:
                column[i] = column[i - 1]
                continue
            column[i], later[classes - 1, i] = i, 0.0
            for k in range(classes - 1, 0, -1):
                later[k - 1, i] = later[k, i] + probs[own[i], k]
        for k in range(classes - 1):
            for i in range(own.size):
                here, rest = np.float64(probs[own[i], k]), later[k, column[i]]
                rarer[i] = min(here, rest) / (here + rest) if left[i] else 0.0
            index = first + start * classes + k
            rare_counts(stream, index, classes, left[: own.size], rarer, rare)
            for i in range(own.size):
                count = left[i] - rare[i] if probs[own[i], k] > later[k, column[i]] else rare[i]
                part[i, k] = count
                left[i] -= count
        for i in range(own.size):
            part[i, classes - 1] = left[i]


def multinomial(stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
    shape, classes = out.shape[:-1], out.shape[-1]
    counts, encoded = out.reshape(-1, classes), encode(stream)
    batched = classes <= _MOST_BATCHED_CLASSES and len(counts) >= _FEWEST_BATCHED_ROWS
    launch = class_by_class if batched else row_by_row

    def task(start: int, stop: int) -> None:
        target = counts[start:stop]
        part = target if out.dtype == np.int64 else np.empty(target.shape, np.int64)
        trials, which = read(n, shape, start, stop), read(row, shape, start, stop)
        launch(encoded, start * classes, part, trials, which, read_only(rows.values))
        if part is not target:
            target[...] = part

    smallest = max(-(-SMALLEST_CHUNK // classes), BATCH if batched else 1)
    host.for_each_chunk(len(counts), smallest, task)
