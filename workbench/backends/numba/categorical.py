"""Categorical draws: the reference's inverse CDF, searched from a guide table.

The guide has a cell for each value of a word's top bits, and holds the first class that such a
word can draw, complemented if it may draw a later one. It shortens the search and never changes
its result.
"""

import math

import numpy as np

from workbench.backends.numba.elementary import log, power_of_two
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import SMALL_CHUNK, read_only
from workbench.backends.numba.engine.compile import (
    Number,
    allocating_step,
    as_step,
    helper,
    kernel,
    step,
)
from workbench.backends.numba.engine.llvm import NOTHING, list_flagged, multiply_high, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode_rows, fill_tile
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.weights import (
    SEGMENT,
    SUMMED_BITS,
    Scale,
    row_total,
    scale_of,
    scaled,
    weights_of,
    whole_sum,
)
from workbench.backends.protocol import Array, Rows, Stream

_MOST_FEW = 128  # draws, each of which searches the segments one by one
_NOT_KNOWN = np.empty((0, 0), np.uint64)
_CELLS_PER_CLASS = 64  # most cells then hold one class
_CACHED_CELLS = 2**16  # past this, more cells than classes cost more in misses than they save


@helper
def _accumulate(weights: Array, scale: Scale, cumulative: Array) -> Number:
    total = 0
    for k in range(weights.size):
        total += int(scaled(weights[k], scale))
        cumulative[k] = total
    return np.uint64(total)


@helper
def _search(cumulative: Array, k: Number, target: Number) -> Number:
    while cumulative[k] <= target:
        k += np.uint64(1)
    return k


@helper
def _build_guide(cumulative: Array, total: Number, shift: Number, guide: Array) -> None:
    k = _search(cumulative, np.uint64(0), np.uint64(0))
    for cell in range(guide.size - 1):
        following = _search(cumulative, k, multiply_high(np.uint64(cell + 1) << shift, total))
        guide[cell] = np.int64(k) if following == k else ~np.int64(k)
        k = following
    guide[-1] = ~np.int64(k)


@step
def _choose(words: Array, cumulative: Array, guide: Array, shift: Number, out: Array) -> None:
    unsure, places = scratch(np.uint8), scratch(np.uint16)
    for i in range(out.size):
        out[i] = guide[words[i] >> shift]
    for i in range(out.size):
        unsure[i] = out[i] < 0
    total = cumulative[-1]
    for j in range(list_flagged(unsure, out.size, places)):
        i = places[j]
        out[i] = _search(cumulative, np.uint64(~out[i]), multiply_high(words[i], total))


@kernel
def _few_from_long_rows(
    streams: Array,
    values: Array,
    maxima: Array,
    logits: bool,
    weight_bits: int,
    draws: int,
    known: Array,
    first: int,
    out: Array,
) -> None:
    """Fill whole rows of draws. Only a drawn segment is walked class by class."""
    room, within = scratch(values.dtype), scratch(np.uint64)
    per_stream = len(values) // len(streams) * draws
    before = np.zeros(-(-values.shape[1] // SEGMENT) + 1, np.uint64)
    for index in range(first, first + out.size):
        row, maximum = values[index // draws], maxima[index // draws]
        scale = scale_of(maximum, logits, weight_bits)
        if known.size:
            before = known[index // draws]
        elif index % draws == 0:
            for segment in range(before.size - 1):
                part = row[segment * SEGMENT : (segment + 1) * SEGMENT]
                mass = whole_sum(weights_of(part, maximum, logits, room), scale)
                before[segment + 1] = before[segment] + mass
        which, own = divmod(index, per_stream)
        word = one_block(streams[which], own >> 1)[own & 1]
        target = multiply_high(word, before[-1])
        drawn = np.int64(_search(before, np.uint64(1), target)) - 1
        part = row[drawn * SEGMENT : (drawn + 1) * SEGMENT]
        weights = weights_of(part, maximum, logits, room)
        _accumulate(weights, scale, within)
        k = _search(within, np.uint64(0), target - before[drawn])
        out[index - first] = drawn * SEGMENT + np.int64(k)


@kernel
def _categorical(
    streams: Array,
    values: Array,
    maxima: Array,
    logits: bool,
    weight_bits: int,
    draws: int,
    guide: Array,
    first: int,
    out: Array,
) -> None:
    """Fill `out`, the flat draws from number `first` on. It may start and end inside a row."""
    classes, tile = values.shape[1], scratch(np.uint64)
    room, cumulative = np.empty(classes, values.dtype), np.empty(classes, np.uint64)
    per_stream = len(values) // len(streams) * draws
    shift = np.uint64(65 - math.frexp(guide.size)[1])
    index, stop = first, first + out.size
    tiled = tile_end = row_end = first
    while index < stop:
        if index == row_end:
            row = index // draws
            row_end = (row + 1) * draws
            weights = weights_of(values[row], maxima[row], logits, room)
            total = _accumulate(weights, scale_of(maxima[row], logits, weight_bits), cumulative)
            _build_guide(cumulative, total, shift, guide)
        if index == tile_end:
            which, own = divmod(index, per_stream)
            tiled = index - (own & 1)
            tile_end = min(tiled + LONG_TILE, (which + 1) * per_stream, stop)
            fill_tile(tile, streams[which], own >> 1, (tile_end - tiled + 1) >> 1, NOTHING)
        end = min(row_end, tile_end)
        _choose(tile[index - tiled :], cumulative, guide, shift, out[index - first : end - first])
        index = end


_categorical_step = as_step(_categorical)


@allocating_step
def draws_from_row(stream: Array, row: Array, maximum: Number, logits: bool, out: Array) -> None:
    weight_bits = 63 - math.frexp(np.float64(row.size - 1))[1]
    guide = np.empty(1 << math.frexp(np.float64(out.size))[1], np.int32)
    table = stream.reshape(1, stream.size), row.reshape(1, row.size), np.full(1, maximum)
    _categorical_step(*table, logits, weight_bits, out.size, guide, np.int64(0), out)


@kernel
def _log_probabilities(
    values: Array,
    maxima: Array,
    normalise: bool,
    logits: bool,
    weight_bits: int,
    draws: int,
    first: int,
    classes: Array,
    out: Array,
) -> None:
    room = np.empty(values.shape[1], values.dtype)
    total = log_total = 0.0
    for row in range(first // draws, -(-(first + out.size) // draws)):
        scale = scale_of(maxima[row], logits, weight_bits)
        if normalise:
            weights = weights_of(values[row], maxima[row], logits, room)
            total = row_total(weights, scale, weight_bits)
            log_total = log(total * power_of_two(1.0 - weight_bits))
        for i in range(max(row * draws - first, 0), min((row + 1) * draws - first, out.size)):
            chosen = np.float64(values[row, classes[i]])
            if logits:
                out[i] = (chosen - maxima[row]) - log_total
            else:
                out[i] = log(scaled(chosen, scale) / total if normalise else chosen)


def _guide_cells(classes: int, draws: int) -> int:
    """A power of two from 2 up, and no more than the draws can repay."""
    useful = max(classes, min(classes * _CELLS_PER_CLASS, _CACHED_CELLS))
    return 1 << max(min(useful, draws // 4).bit_length() - 1, 1)


def _draws_per_chunk(classes: int, draws: int) -> int:
    """Whole rows, or parts of a row large enough to repay building its table once more."""
    smallest = max(4 * SMALL_CHUNK, 4 * classes)
    return smallest if draws > smallest else draws * -(-SMALL_CHUNK // (classes + draws))


def categorical(stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
    if not out.size:
        return
    classes, draws = rows.values.shape[1], out.shape[1]
    index_type = np.int32 if classes <= 2**31 else np.int64
    table = (read_only(rows.values), rows.maxima)
    layout = (rows.form == "logits", rows.weight_bits, draws)
    encoded, cells = encode_rows(stream), _guide_cells(classes, draws)
    few = rows.weight_bits <= SUMMED_BITS and draws <= min(classes // SEGMENT, _MOST_FEW)
    known = _NOT_KNOWN if rows.by_product is None else rows.by_product

    def task(start: int, stop: int) -> None:
        target = out.ravel()[start:stop]
        part = target if out.dtype == index_type else np.empty(target.size, index_type)
        if few:
            _few_from_long_rows(encoded, *table, *layout, known, start, part)
        else:
            _categorical(encoded, *table, *layout, np.empty(cells, index_type), start, part)
        if part is not target:
            target[...] = part
        if log_prob is not None:
            logs = np.empty(target.size)
            _log_probabilities(*table, rows.form != "probs", *layout, start, part, logs)
            with np.errstate(over="ignore", under="ignore"):
                log_prob.ravel()[start:stop] = logs

    searched = SEGMENT if few and known.size else classes
    host.for_each_chunk(out.size, _draws_per_chunk(searched, draws), task)
