"""Tokens: the reference's thresholds and draw, a row at a time.

One pass finds each segment's maximum. They bound top-k's cut from below, and show which segments
lie wholly under a bound. So top-k and min-p go on with a short list, and weigh nothing else.

Where top-k and top-p cut a row, found by histograms in place of a sort.

A histogram of the values' distances from the highest shows which bin holds the cut, and only that
bin's members go on to the next round. Rounding may move a bin's edge, but never out of order.
"""

import numpy as np

from workbench.backends.numba.elementary import exp, log, power_of_two, precision_of
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import (
    SMALL_CHUNK,
    is_plain,
    load,
    read,
    read_only,
    working,
)
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import (
    interleave_loops_above,
    list_flagged,
    multiply_high,
    scratch,
)
from workbench.backends.numba.engine.words import encode_rows
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.weights import SUMMED_BITS, extremes, row_total, whole_sum
from workbench.backends.protocol import Array, Stream, weight_bits_for, working_dtype

_MOST_BINS = _TILE = 1024  # which fit in `scratch`
#: Logits further down share the first round's last bin, so that masks do not widen the others.
_FIRST_REACH = 32


@helper
def _bin(value: Number, highest: Number, reach: Number, last: Number) -> Number:
    return np.int32(min((highest - value) / reach * last, last))


@step
def _fill_bins(
    values: Array, weights: Array, unit: float, grid: tuple[Number, Number, Number], bins: Array
) -> None:
    places, masses = scratch(np.uint16), scratch(np.int64)
    for start in range(0, values.size, _TILE):
        part, own = values[start : start + _TILE], weights[start : start + _TILE]
        for i in range(part.size):
            places[i] = _bin(part[i], *grid)
        for i in range(part.size):
            masses[i] = int(own[i] * unit) if unit else 1
        for i in range(part.size):
            bins[places[i]] += masses[i]


@step
def _members(
    values: Array, weights: Array, grid: tuple[Number, Number, Number], wanted: Number, spare: Array
) -> int:
    """Copy one bin's values and weights to the two rows of `spare`, which they may come from."""
    flags, places, count = scratch(np.uint8), scratch(np.uint16), 0
    for start in range(0, values.size, _TILE):
        part = values[start : start + _TILE]
        for i in range(part.size):
            flags[i] = _bin(part[i], *grid) == wanted
        for j in range(list_flagged(flags, part.size, places)):
            spare[0, count], spare[1, count] = part[places[j]], weights[start + places[j]]
            count += 1
    return count


@step
def cut_holding(values: Array, weights: Array, unit: float, needed: int, spare: Array) -> Number:
    """The largest value such that it and those above it have a mass of `needed`, which all have.

    A value's mass is its weight times `unit`, rounded down. With a unit of 0, each counts as 1.
    """
    bins, most_reach = scratch(np.int64), working(values, _FIRST_REACH)
    while True:
        highest, lowest = extremes(values)
        if highest == lowest:
            return highest
        count = min(2 * values.size, _MOST_BINS)
        grid = highest, min(highest - lowest, most_reach), working(values, count - 1)
        bins[:count] = 0
        _fill_bins(values, weights, unit, grid, bins)
        crossing = 0
        while bins[crossing] < needed:
            needed -= bins[crossing]
            crossing += 1
        count = _members(values, weights, grid, np.int32(crossing), spare)
        values, weights = spare[0, :count], spare[1, :count]
        most_reach = np.finfo(values.dtype).max


_SEGMENT = 256


@step
def _segment_maxima(row: Array, maxima: Array) -> Number:
    """Return the row's maximum, or NaN if it holds one."""
    maximum = row[0]
    for s in range(maxima.size):
        maxima[s], lowest = extremes(row[s * _SEGMENT : (s + 1) * _SEGMENT])
        maximum = np.maximum(maximum, maxima[s] if lowest == lowest else lowest)
    return maximum


@step
def _shortlist(row: Array, maxima: Array, bound: float, values: Array, tokens: Array) -> int:
    """List, in order, the tokens whose logit reaches `bound`."""
    flags, places, count = scratch(np.uint8), scratch(np.uint16), 0
    for s in range(maxima.size):
        if maxima[s] >= bound:
            part = row[s * _SEGMENT : (s + 1) * _SEGMENT]
            for i in range(part.size):
                flags[i] = part[i] >= bound
            for j in range(list_flagged(flags, part.size, places)):
                values[count], tokens[count] = part[places[j]], s * _SEGMENT + places[j]
                count += 1
    return count


@step
def _weigh(values: Array, maximum: Number, sharpness: Number, weights: Array) -> None:
    for i in range(values.size):
        weights[i] = exp((values[i] - maximum) * sharpness)
    interleave_loops_above(4)


@step
def _mass_above(values: Array, cut: float, unit: float, weights: Array, ends: Array) -> Number:
    """Set the weights below `cut` to 0, and note the running mass at each segment's end."""
    total = np.uint64(0)
    for s in range(-(-values.size // _SEGMENT)):
        span = slice(s * _SEGMENT, (s + 1) * _SEGMENT)
        part, own = values[span], weights[span]
        for i in range(part.size):
            own[i] = own[i] if part[i] >= cut else working(own, 0)
        if unit < 2.0**SUMMED_BITS:
            total += whole_sum(own, (unit, 1.0))
        else:
            for weight in own:
                total += np.uint64(int(weight * unit))
        ends[s] = total
    return total


@step
def _choose(weights: Array, unit: float, ends: Array, target: Number) -> int:
    s = 0
    while ends[s] <= target:
        s += 1
    i, passed = s * _SEGMENT - 1, ends[s - 1] if s else np.uint64(0)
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
    """Draw a token a row. `logs` and `probs` are filled too, unless they are empty."""
    classes, unit = logits.shape[1], power_of_two(weight_bits - 1.0)
    segments = -(-classes // _SEGMENT)
    maxima, ends = np.empty(segments, logits.dtype), np.empty(segments, np.uint64)
    room, listed = np.empty((4, classes), logits.dtype), np.empty(classes, np.int32)
    for r in range(len(logits)):
        values, (sharpness, k, p, least_offset) = logits[r], filters[r]
        maximum = _segment_maxima(values, maxima)
        if not np.isfinite(maximum):
            return False
        least = maximum + (least_offset if sharpness else 0.0)
        wants_top_p = p < 1 and sharpness > 0

        bound = -np.inf if wants_top_p else least  # top-p weighs what min-p cuts later
        if 0 < k <= segments:
            bound = max(bound, cut_holding(maxima, maxima, 0.0, int(k), room[2:]))
        if bound > -np.inf:
            count = _shortlist(values, maxima, bound, room[0], listed)
            values = room[0, : count if sharpness else 1]

        cut, weights = -np.inf, room[1, : values.size]
        if 0 < k < values.size:
            cut = cut_holding(values, weights, 0.0, int(k), room[2:])
        _weigh(values, maximum, working(values, sharpness), weights)
        if wants_top_p:
            needed = max(int(p * _mass_above(values, cut, unit, weights, ends)), 1)
            cut = cut_holding(values, weights, unit, needed, room[2:])
        total = _mass_above(values, max(cut, least), unit, weights, ends)
        drawn = _choose(weights, unit, ends, multiply_high(one_block(streams[r], 0)[0], total))
        out[r] = listed[drawn] if bound > -np.inf else drawn

        exact_total = row_total(weights, (unit, 1.0), weight_bits) if logs.size + probs.size else 0
        if logs.size:
            below = np.float64(values[drawn]) - maximum if sharpness else 0.0
            logs[r] = below * sharpness - log(exact_total / unit)
        if probs.size:
            probs[r] = 0
            for i in range(values.size):
                exponent = (values[i] - maximum) * working(values, sharpness)
                if exponent > precision_of(exponent).exp_floor:
                    probs[r, listed[i] if bound > -np.inf else i] = weights[i] * unit / exact_total
    return True


@kernel
def _widen(source: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = load(source, i)


def _run(stream: Stream, logits: Array, filters: Array, *results: Array) -> bool:
    """`results` are the kernel's last three arguments, for the whole batch."""
    classes, streams, sound = logits.shape[-1], encode_rows(stream), []
    dtype, weight_bits = working_dtype(logits.dtype), weight_bits_for(classes)

    def task(first: int, stop: int) -> None:
        flat = read(logits, logits.shape, first * classes, stop * classes)
        if flat.dtype != dtype:
            narrow, flat = flat, np.empty(flat.size, dtype)
            _widen(narrow, flat)
        own = slice(first, stop)
        given = streams[own], read_only(flat.reshape(-1, classes)), filters[own], weight_bits
        sound.append(_tokens(*given, *(result[own] for result in results)))

    copied = logits.dtype != dtype or not is_plain(logits, logits.shape)
    unit = -(-2 * SMALL_CHUNK // (classes + _SEGMENT))
    host.for_each_chunk(len(filters), unit, task, 1 if copied else host.MOST_UNITS)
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
    zeros = np.zeros(len(filters), np.int32)
    return _run(Stream.for_rows(zeros, zeros), logits, filters, zeros, np.empty(0), out)
