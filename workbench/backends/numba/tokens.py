"""A language model's next token: the cuts and the draw of numpy/tokens.py, found without sorting.

Each filter keeps the tokens whose logit reaches some value, the filter's *cut*. The reference finds
the cuts of top-k and top-p by sorting the row. For 100,000 tokens that is nearly all of its work,
and two ideas avoid it.

**Histograms.** Both cuts answer one question: going down from the highest logit, where does the
*mass* passed so far reach a given amount? For top-k each token has a mass of 1, and for top-p its
integer weight. `cut_holding` makes a histogram of the masses by distance from the highest logit,
which shows the bin that holds the cut. Only that bin's members go on to the next round, until all
that are left are equal. For the third largest of 9, 8, 5, 4 and 1, the bins might be {9, 8}, {5, 4}
and {1}. The first holds two tokens, so the next round looks for the largest of {5, 4}.

Rounding may move a bin's edge, but it never puts a higher value in a later bin. And masses are
integers, whose sums are the same in any order. So the cut is exactly the reference's.

**A shortlist.** One pass finds the maximum of each *segment* of 256 tokens. At least k tokens reach
the k-th largest of those maxima, so top-k's cut cannot lie below it. Min-p's cut is known from the
row's maximum. A segment whose maximum is under such a bound is never read again. So top-k and min-p
go on with a short list of tokens, and compute the weights of no others.

Below, `values` are logits, a *weight* is exp((logit - maximum) / temperature), and `unit` is the
integer weight of the likeliest token. The method is this project's own. docs/tokens.md defines the
filters.
"""

from typing import TypeAlias

import numpy as np

from workbench.backends.numba.elementary import exp, log, power_of_two, precision_of
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import (
    SMALL_CHUNK,
    in_precision_of,
    is_plain,
    load,
    read_chunk,
    read_only,
)
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import (
    interleave_loops_above,
    list_flagged,
    multiply_high,
    scratch,
)
from workbench.backends.numba.engine.words import TILE, encode_rows
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.weights import SUMMED_BITS, extremes, row_total, whole_sum
from workbench.backends.protocol import Array, Stream, weight_bits_for, working_dtype

#: A histogram's bins fit in a scratch array, and so does a tile of values.
_MOST_BINS = 1024
#: In the first round, logits more than this far below the highest share the last bin. Otherwise one
#: masked logit, at -1e9 or -inf, would crowd all the rest into the first bin.
_FIRST_REACH = 32
#: A segment has this many tokens.
_SEGMENT = 256

#: A histogram's bins: the highest value, the distance down to the last bin, and that bin's number.
Grid: TypeAlias = tuple[Number, Number, Number]


@helper
def _bin(value: Number, highest: Number, reach: Number, last: Number) -> Number:
    """Return a value's bin: 0 for `highest`, and `last` from `reach` below that on down."""
    return np.int32(min((highest - value) / reach * last, last))


@step
def _fill_bins(values: Array, weights: Array, unit: float, grid: Grid, bins: Array) -> None:
    """Add each value's mass to its bin. The additions cannot vectorise, and come last."""
    places = scratch(np.uint16)
    masses = scratch(np.int64)
    for start in range(0, values.size, TILE):
        tile_values = values[start : start + TILE]
        tile_weights = weights[start : start + TILE]
        for i in range(tile_values.size):
            places[i] = _bin(tile_values[i], *grid)
        for i in range(tile_values.size):
            masses[i] = int(tile_weights[i] * unit) if unit else 1
        for i in range(tile_values.size):
            bins[places[i]] += masses[i]


@step
def _members(values: Array, weights: Array, grid: Grid, wanted: Number, spare: Array) -> int:
    """Copy bin `wanted`'s values and weights to the two rows of `spare`, and count them.

    The values and weights may themselves lie in `spare`, since the copy never overtakes the
    reading.
    """
    flags = scratch(np.uint8)
    places = scratch(np.uint16)
    count = 0
    for start in range(0, values.size, TILE):
        tile_values = values[start : start + TILE]
        for i in range(tile_values.size):
            flags[i] = _bin(tile_values[i], *grid) == wanted
        for j in range(list_flagged(flags, tile_values.size, places)):
            spare[0, count], spare[1, count] = tile_values[places[j]], weights[start + places[j]]
            count += 1
    return count


@step
def cut_holding(values: Array, weights: Array, unit: float, needed: int, spare: Array) -> Number:
    """Return the largest value such that it and all those above it have a mass of `needed` or more.

    A value's mass is its weight times `unit`, rounded down. With a `unit` of 0, each value has a
    mass of 1. All the values together must have enough. `spare` is two rows of room to work in.
    """
    bins = scratch(np.int64)
    most_reach = in_precision_of(values, _FIRST_REACH)
    while True:
        highest, lowest = extremes(values)
        if highest == lowest:
            return highest
        count = min(2 * values.size, _MOST_BINS)
        grid = highest, min(highest - lowest, most_reach), in_precision_of(values, count - 1)
        bins[:count] = 0
        _fill_bins(values, weights, unit, grid, bins)
        crossing = 0
        while bins[crossing] < needed:
            needed -= bins[crossing]
            crossing += 1
        count = _members(values, weights, grid, np.int32(crossing), spare)
        values, weights = spare[0, :count], spare[1, :count]
        most_reach = np.finfo(values.dtype).max


@step
def _segment_maxima(row: Array, maxima: Array) -> Number:
    """Write each segment's maximum to `maxima`. Return the row's, or NaN if the row holds one."""
    maximum = row[0]
    for s in range(maxima.size):
        maxima[s], lowest = extremes(row[s * _SEGMENT : (s + 1) * _SEGMENT])
        maximum = np.maximum(maximum, maxima[s] if lowest == lowest else lowest)
    return maximum


@step
def _shortlist(row: Array, maxima: Array, bound: float, values: Array, tokens: Array) -> int:
    """List in order the logits that reach `bound`, and their tokens. Return how many there are."""
    flags = scratch(np.uint8)
    places = scratch(np.uint16)
    count = 0
    for s in range(maxima.size):
        if maxima[s] >= bound:
            segment = row[s * _SEGMENT : (s + 1) * _SEGMENT]
            for i in range(segment.size):
                flags[i] = segment[i] >= bound
            for j in range(list_flagged(flags, segment.size, places)):
                values[count], tokens[count] = segment[places[j]], s * _SEGMENT + places[j]
                count += 1
    return count


@step
def _weigh(values: Array, maximum: Number, sharpness: Number, weights: Array) -> None:
    for i in range(values.size):
        weights[i] = exp((values[i] - maximum) * sharpness)
    interleave_loops_above(4)


@step
def _mass_above(values: Array, cut: float, unit: float, weights: Array, ends: Array) -> Number:
    """Set to 0 the weights of the values below `cut`, and return the mass that is left.

    ends[s] becomes the running mass at the end of segment s, for `_choose`.
    """
    total = np.uint64(0)
    for s in range(-(-values.size // _SEGMENT)):
        span = slice(s * _SEGMENT, (s + 1) * _SEGMENT)
        segment_values = values[span]
        segment_weights = weights[span]
        for i in range(segment_values.size):
            segment_weights[i] = (
                segment_weights[i]
                if segment_values[i] >= cut
                else in_precision_of(segment_weights, 0)
            )
        if unit < 2.0**SUMMED_BITS:
            total += whole_sum(segment_weights, (unit, 1.0))
        else:
            for weight in segment_weights:
                total += np.uint64(int(weight * unit))
        ends[s] = total
    return total


@step
def _choose(weights: Array, unit: float, ends: Array, target: Number) -> int:
    """Return the first place at which the running mass exceeds `target`."""
    s = 0
    while ends[s] <= target:
        s += 1
    i = s * _SEGMENT - 1
    passed = ends[s - 1] if s else np.uint64(0)
    while passed <= target:
        i += 1
        passed += np.uint64(int(weights[i] * unit))
    return i


@kernel
def _tokens(
    streams: Array,
    logits: Array,
    filters: Array,
    weight_bits: int,
    out: Array,
    logs: Array,
    probs: Array,
) -> bool:
    """Draw a token for each row. Return False at once for a row whose maximum is not finite.

    `logs` gets each token's log-probability, and `probs` each row's whole law, unless they are
    empty.
    """
    classes = logits.shape[1]
    unit = power_of_two(weight_bits - 1.0)
    segments = -(-classes // _SEGMENT)
    maxima = np.empty(segments, logits.dtype)
    ends = np.empty(segments, np.uint64)
    # Row 0 of `room` holds the shortlist's logits, row 1 their weights, and two rows are spare.
    room = np.empty((4, classes), logits.dtype)
    listed = np.empty(classes, np.int32)
    for r in range(len(logits)):
        values = logits[r]
        sharpness, top_k, top_p, least_offset = filters[r]
        maximum = _segment_maxima(values, maxima)
        if not np.isfinite(maximum):
            return False
        # This is min-p's cut. At temperature 0, whose sharpness is 0, only the maximum reaches it.
        least = maximum + (least_offset if sharpness else 0.0)
        wants_top_p = top_p < 1 and sharpness > 0

        # Make a shortlist. Top-p must weigh the tokens that min-p cuts later, so they stay on it.
        bound = -np.inf if wants_top_p else least
        if 0 < top_k <= segments:
            bound = max(bound, cut_holding(maxima, maxima, 0.0, int(top_k), room[2:]))
        if bound > -np.inf:
            count = _shortlist(values, maxima, bound, room[0], listed)
            values = room[0, : count if sharpness else 1]

        # Find top-k's cut, then top-p's among the tokens that are left, and draw from the rest.
        cut = -np.inf
        weights = room[1, : values.size]
        if 0 < top_k < values.size:
            cut = cut_holding(values, weights, 0.0, int(top_k), room[2:])
        _weigh(values, maximum, in_precision_of(values, sharpness), weights)
        if wants_top_p:
            needed = max(int(top_p * _mass_above(values, cut, unit, weights, ends)), 1)
            cut = cut_holding(values, weights, unit, needed, room[2:])
        total = _mass_above(values, max(cut, least), unit, weights, ends)
        target = multiply_high(one_block(streams[r], 0)[0], total)
        drawn = _choose(weights, unit, ends, target)
        out[r] = listed[drawn] if bound > -np.inf else drawn

        exact_total = row_total(weights, (unit, 1.0), weight_bits) if logs.size + probs.size else 0
        if logs.size:
            below = np.float64(values[drawn]) - maximum if sharpness else 0.0
            logs[r] = below * sharpness - log(exact_total / unit)
        if probs.size:
            probs[r] = 0
            for i in range(values.size):
                exponent = (values[i] - maximum) * in_precision_of(values, sharpness)
                if exponent > precision_of(exponent).exp_floor:
                    probs[r, listed[i] if bound > -np.inf else i] = weights[i] * unit / exact_total
    return True


@kernel
def _widen(source: Array, out: Array) -> None:
    """Copy 16-bit logits to float32."""
    for i in range(out.size):
        out[i] = load(source, i)


def _run(stream: Stream, logits: Array, filters: Array, *results: Array) -> bool:
    """Run `_tokens` on all rows, on all threads, and return whether every row's logits were sound.

    `results` are the kernel's last three arguments, for the whole batch.
    """
    classes = logits.shape[-1]
    streams = encode_rows(stream)
    sound = []
    dtype = working_dtype(logits.dtype)
    weight_bits = weight_bits_for(classes)

    def task(first: int, stop: int) -> None:
        flat = read_chunk(logits, logits.shape, first * classes, stop * classes)
        if flat.dtype != dtype:
            narrow = flat
            flat = np.empty(narrow.size, dtype)
            _widen(narrow, flat)
        rows = slice(first, stop)
        matrix = read_only(flat.reshape(-1, classes))
        outputs = [result[rows] for result in results]
        sound.append(_tokens(streams[rows], matrix, filters[rows], weight_bits, *outputs))

    copied = logits.dtype != dtype or not is_plain(logits, logits.shape)
    fewest_rows = -(-2 * SMALL_CHUNK // (classes + _SEGMENT))
    host.for_each_chunk(
        len(filters), fewest_rows, task, most_units=1 if copied else host.MOST_UNITS
    )
    return all(sound)


def sample_tokens(
    stream: Stream, logits: Array, filters: Array, out: Array, log_prob: Array | None
) -> bool:
    logs = np.zeros(0 if log_prob is None else out.size)
    sound = _run(stream, logits, filters, out, logs, np.empty((0, 0)))
    if log_prob is not None:
        with np.errstate(over="ignore", under="ignore"):
            log_prob[...] = logs
    return sound


def token_probs(logits: Array, filters: Array, out: Array) -> bool:
    """Write the rows' laws to `out`. The tokens that the kernel draws too are thrown away."""
    zeros = np.zeros(len(filters), np.int32)
    return _run(Stream.for_rows(zeros, zeros), logits, filters, zeros, np.empty(0), out)
