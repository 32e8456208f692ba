"""Categorical draws: the inverse CDF of numpy/categorical.py, with a shorter search.

A draw turns its 64-bit word into a *target*, floor(word * total / 2**64), and takes the first class
whose cumulative integer weight exceeds the target. There are two ways to find that class. Both only
shorten the search, and never change its result.

For many draws from a row, we build a *guide table*. It has a *cell* for each value of a word's top
bits, and the cell holds the first class that such a word can draw. If the word might draw a later
class, the cell holds the complement ~k in place of k, which is negative. Most draws are then one
look-up, and the rest search on from class k. With the weights 5, 1 and 2 and four cells:

    word / 2**64    0 to 1/4    1/4 to 1/2    1/2 to 3/4    3/4 to 1
    targets         0, 1        2, 3          4, 5          6, 7
    classes         0           0             0 or 1        2
    cell            0           0             ~0            ~2

The last cell is always marked as unsure. Guide tables are in Devroye, "Non-Uniform Random Variate
Generation" (1986).

For few draws from a long row, a table would cost more than it saves. We sum the row in *segments*
of 1,024 classes, which vectorises. A draw finds its segment among those sums, and then goes through
that one segment class by class. weights.py makes the integer weights and the sums.

In the kernels, `values` has a row of parameters for each distribution, and `logits` says whether
they are logits. Each row has `draws` draws, and the draws of all rows are numbered in one sequence.
`streams` holds one encoded stream for the whole call, or one for each row.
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
from workbench.backends.numba.engine.llvm import NO_PREFETCH, list_flagged, multiply_high, scratch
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

#: The most draws from a row that count as few. Each of them searches the segments one by one.
_MOST_FEW = 128
#: This stands for the segments' sums where `summarise` has not found them.
_NOT_KNOWN = np.empty((0, 0), np.uint64)
#: With this many cells for each class, most cells of a guide can draw only one class.
_CELLS_PER_CLASS = 64
#: Past this many, more cells than classes cost more in cache misses than they save in searching.
_CACHED_CELLS = 2**16


@helper
def _accumulate(weights: Array, scale: Scale, cumulative: Array) -> Number:
    """Write the running sums of the integer weights to `cumulative`, and return their total."""
    total = 0
    for k in range(weights.size):
        total += int(scaled(weights[k], scale))
        cumulative[k] = total
    return np.uint64(total)


@helper
def _search(cumulative: Array, k: Number, target: Number) -> Number:
    """Return the first class, from class k on, whose cumulative weight exceeds `target`."""
    while cumulative[k] <= target:
        k += np.uint64(1)
    return k


@helper
def _build_guide(cumulative: Array, total: Number, shift: Number, guide: Array) -> None:
    """Fill the guide. A cell is sure if its first word draws the same class as the next cell's."""
    k = _search(cumulative, np.uint64(0), np.uint64(0))
    for cell in range(guide.size - 1):
        following = _search(cumulative, k, multiply_high(np.uint64(cell + 1) << shift, total))
        guide[cell] = np.int64(k) if following == k else ~np.int64(k)
        k = following
    guide[-1] = ~np.int64(k)


@step
def _choose(words: Array, cumulative: Array, guide: Array, shift: Number, out: Array) -> None:
    """Draw a class for each word: look them all up, and then search for the unsure ones."""
    unsure = scratch(np.uint8)
    places = scratch(np.uint16)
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
    known_sums: Array,
    first: int,
    out: Array,
) -> None:
    """Fill `out` with whole rows of draws, from draw number `first` on, by way of segments.

    before[s] is the sum of a row's integer weights before segment s. `known_sums` holds those sums
    for every row, or is empty if they must be found here.
    """
    room = scratch(values.dtype)
    within = scratch(np.uint64)
    per_stream = len(values) // len(streams) * draws
    before = np.zeros(-(-values.shape[1] // SEGMENT) + 1, np.uint64)
    for index in range(first, first + out.size):
        row = values[index // draws]
        maximum = maxima[index // draws]
        scale = scale_of(maximum, logits, weight_bits)
        if known_sums.size:
            before = known_sums[index // draws]
        elif index % draws == 0:
            for segment in range(before.size - 1):
                parameters = row[segment * SEGMENT : (segment + 1) * SEGMENT]
                mass = whole_sum(weights_of(parameters, maximum, logits, room), scale)
                before[segment + 1] = before[segment] + mass
        stream_number, in_stream = divmod(index, per_stream)
        word = one_block(streams[stream_number], in_stream >> 1)[in_stream & 1]
        target = multiply_high(word, before[-1])
        drawn = np.int64(_search(before, np.uint64(1), target)) - 1
        parameters = row[drawn * SEGMENT : (drawn + 1) * SEGMENT]
        weights = weights_of(parameters, maximum, logits, room)
        _accumulate(weights, scale, within)
        k = _search(within, np.uint64(0), target - before[drawn])
        out[index - first] = drawn * SEGMENT + np.int64(k)


@kernel
def _draws_by_guide(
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
    """Fill `out` with the draws from number `first` on. It may start and end inside a row.

    `guide` is room for the guide table, and its length is a power of two.
    """
    classes = values.shape[1]
    tile = scratch(np.uint64)
    room = np.empty(classes, values.dtype)
    cumulative = np.empty(classes, np.uint64)
    per_stream = len(values) // len(streams) * draws
    # A guide has 2**b cells, and frexp gives b + 1. Shifting by 64 - b leaves a word's top b bits.
    shift = np.uint64(65 - math.frexp(guide.size)[1])
    index = first
    stop = first + out.size
    tile_start = tile_end = row_end = first
    # Each turn draws up to the end of the row or of the tile, and the next renews whichever ended.
    while index < stop:
        if index == row_end:
            row = index // draws
            row_end = (row + 1) * draws
            weights = weights_of(values[row], maxima[row], logits, room)
            total = _accumulate(weights, scale_of(maxima[row], logits, weight_bits), cumulative)
            _build_guide(cumulative, total, shift, guide)
        if index == tile_end:
            stream_number, in_stream = divmod(index, per_stream)
            tile_start = index - (
                in_stream & 1
            )  # A tile starts on a block, which holds two draws' words.
            tile_end = min(tile_start + LONG_TILE, (stream_number + 1) * per_stream, stop)
            fill_tile(
                tile,
                streams[stream_number],
                in_stream >> 1,
                (tile_end - tile_start + 1) >> 1,
                NO_PREFETCH,
            )
        end = min(row_end, tile_end)
        _choose(
            tile[index - tile_start :], cumulative, guide, shift, out[index - first : end - first]
        )
        index = end


_draws_by_guide_step = as_step(_draws_by_guide)


@allocating_step
def draws_from_row(stream: Array, row: Array, maximum: Number, logits: bool, out: Array) -> None:
    """Fill `out` with draws from a single row, for a small call."""
    # For a whole number, frexp's exponent is the number's length in bits.
    weight_bits = 63 - math.frexp(np.float64(row.size - 1))[1]
    guide = np.empty(1 << math.frexp(np.float64(out.size))[1], np.int32)
    one_row = stream.reshape(1, stream.size), row.reshape(1, row.size), np.full(1, maximum)
    _draws_by_guide_step(*one_row, logits, weight_bits, out.size, guide, np.int64(0), out)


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
    """Write the log-probability of each of `classes`, which are the draws from number `first` on.

    `normalise` is false for probs, which are taken to sum to 1.
    """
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
    """Choose a guide's length: a power of two from 2 up, and no more than the draws can repay."""
    useful = max(classes, min(classes * _CELLS_PER_CLASS, _CACHED_CELLS))
    return 1 << max(min(useful, draws // 4).bit_length() - 1, 1)


def _draws_per_chunk(classes: int, draws: int) -> int:
    """Choose the unit of work for a thread, in draws.

    It is whole rows, or else a part of a row that is large enough to repay building its table
    again.
    """
    smallest = max(4 * SMALL_CHUNK, 4 * classes)
    return smallest if draws > smallest else draws * -(-SMALL_CHUNK // (classes + draws))


def categorical(stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
    if not out.size:
        return
    classes = rows.values.shape[1]
    draws = out.shape[1]
    index_type = np.int32 if classes <= 2**31 else np.int64
    table = (read_only(rows.values), rows.maxima)
    layout = (rows.form == "logits", rows.weight_bits, draws)
    encoded = encode_rows(stream)
    cells = _guide_cells(classes, draws)
    few = rows.weight_bits <= SUMMED_BITS and draws <= min(classes // SEGMENT, _MOST_FEW)
    known_sums = _NOT_KNOWN if rows.by_product is None else rows.by_product

    def task(start: int, stop: int) -> None:
        target = out.ravel()[start:stop]
        drawn = target if out.dtype == index_type else np.empty(target.size, index_type)
        if few:
            _few_from_long_rows(encoded, *table, *layout, known_sums, start, drawn)
        else:
            _draws_by_guide(encoded, *table, *layout, np.empty(cells, index_type), start, drawn)
        if drawn is not target:
            target[...] = drawn
        if log_prob is not None:
            logs = np.empty(target.size)
            normalise = rows.form != "probs"
            _log_probabilities(*table, normalise, *layout, start, drawn, logs)
            with np.errstate(over="ignore", under="ignore"):
                log_prob.ravel()[start:stop] = logs

    searched = SEGMENT if few and known_sums.size else classes
    host.for_each_chunk(out.size, _draws_per_chunk(searched, draws), task)
