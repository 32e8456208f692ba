"""Truncated normals by rejection, as in numpy/truncated_normal.py, which explains the proposals.

An interval is *wide* if it holds the peak and spans at least two sigmas. Such an element proposes
whole normals, from the even substreams. Any other proposes a step from the interval's edge, from
the odd substreams.

Elements need different numbers of attempts. So the places of a tile's unsettled elements are kept
in a list, `waiting`, and each round of attempts makes the words of all of them together, on whole
vectors. Every proposal is stored at once, and one that is rejected is overwritten in a later round.
`indices` holds each element's index in the whole array, by which it finds its words.
"""

from typing import Any, TypeAlias

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS, WHOLE_NORMALS_FROM_WIDTH
from workbench.backends.numba.elementary import for_one_rounding, log, round_down
from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.engine.arrays import in_precision_of, load, slice_each_from, store
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import list_flagged, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode, fill_listed, gather_pairs
from workbench.backends.numba.normal import keeps_pairs, whole_pairs
from workbench.backends.numba.philox import write_indices, write_substream
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream

#: The tuple (loc, scale, low, high), in which each entry is a scalar or an array.
Law: TypeAlias = Any


@helper
def _law_at(law: Law, i: int) -> Law:
    return load(law[0], i), load(law[1], i), load(law[2], i), load(law[3], i)


def _is_wide(loc: Number, scale: Number, low: Number, high: Number) -> Number:
    """Return whether an interval takes whole normals as its proposals."""
    return (low < loc) & (loc < high) & (high - low >= WHOLE_NORMALS_FROM_WIDTH * scale)


#: This is the same test, for compiled code to call.
is_wide = helper(_is_wide)


@helper
def _store_inside(out: Array, i: int, x: Number, low: Number, high: Number) -> None:
    """Set out[i] to the value nearest to x among those that the format has from `low` to `high`."""
    least = -round_down(out, -low)
    most = round_down(out, high)
    store(out, i, for_one_rounding(out, least if x < least else most if x > most else x))


@helper
def _try_normal(out: Array, i: int, z: Number, law: Law) -> Number:
    """Store the proposal loc + scale z in out[i], and return whether it is accepted."""
    loc, scale, low, high = _law_at(law, i)
    _store_inside(out, i, loc + scale * z, low, high)
    return ((low - loc) / scale <= z) & (z <= (high - loc) / scale)


@step
def _give_up(out: Array, law: Law, waiting: Array) -> None:
    """Give each waiting element the value of its interval that is nearest to the peak.

    These are the elements whose every attempt failed, which only forced words bring about.
    """
    for i in waiting:
        loc, _, low, high = _law_at(law, i)
        _store_inside(out, i, loc, low, high)


@step
def _whole_normals(
    stream: Array, words: Array, number: int, indices: Array, waiting: Array, out: Array, law: Law
) -> None:
    """Settle the `waiting` elements, at most half a tile, from the even substream `number` on.

    `words` is room for their words, and its dtype says how wide a word is.
    """
    pair_numbers = scratch(np.int64)
    z = scratch(type(in_precision_of(out, 0)))
    substream = scratch(np.uint64)
    while waiting.size and number < MAX_ATTEMPTS:
        for k in range(waiting.size):
            pair_numbers[k] = indices[waiting[k]] >> 1
        write_substream(stream, number, substream)
        gather_pairs(substream, pair_numbers[: waiting.size], words)
        whole_pairs(words, 0, z[: 2 * waiting.size], -0.0, 1.0)
        left = 0
        for k in range(waiting.size):
            waiting[left] = i = waiting[k]
            left += not _try_normal(out, i, z[2 * k + (indices[i] & 1)], law)
        waiting = waiting[:left]
        number = number + 2
    _give_up(out, law, waiting)


@helper
def _from_the_edge(u: Number, log_u: Number, log_v: Number, law: Law) -> tuple[Number, Number]:
    """Return a proposal and whether it is accepted, as the reference's `from_the_edge` does."""
    loc, scale, low, high = law
    mirrored = loc - low > high - loc
    a = (loc - high if mirrored else low - loc) / scale
    width = (high - low) / scale
    lead = 2 / (a + np.sqrt(a * a + 4))
    flat = (a < 0) | (width * (a + lead) <= 1)

    t = u * width if flat else -log_u / (a + lead)
    gap = a + t if flat else t - lead
    shortfall = t * (a + 0.5 * t) if flat & (a >= 0) else 0.5 * gap * gap
    inwards = u * (high - low) if flat else scale * t
    return high - inwards if mirrored else low + inwards, (t <= width) & (shortfall <= -log_v)


@step
def _edge_proposals(stream: Array, indices: Array, waiting: Array, out: Array, law: Law) -> None:
    """Settle the `waiting` elements, at most half a tile, by steps from their intervals' edges."""
    blocks = scratch(np.int64)
    words = scratch(np.uint64)
    substream = scratch(np.uint64)
    logs = scratch(np.float64)
    number = 1
    while waiting.size and number < MAX_ATTEMPTS:
        for k in range(waiting.size):
            blocks[k] = indices[waiting[k]]
        write_substream(stream, number, substream)
        fill_listed(words, substream, blocks, waiting.size)
        for k in range(2 * waiting.size):
            logs[k] = log(open_unit_float64(words[k]))
        left = 0
        for k in range(waiting.size):
            waiting[left] = i = waiting[k]
            this_law = _law_at(law, i)
            u = open_unit_float64(words[2 * k])
            x, accepted = _from_the_edge(u, logs[2 * k], logs[2 * k + 1], this_law)
            _store_inside(out, i, x, this_law[2], this_law[3])
            left += not accepted
        waiting = waiting[:left]
        number = number + 2
    _give_up(out, law, waiting)


@helper
def _list_elements(law: Law, count: int, wide: bool, waiting: Array) -> Array:
    """Return the places of the elements that are wide, or with `wide` false, of the others."""
    found = 0
    for i in range(count):
        waiting[found] = i
        loc, scale, low, high = _law_at(law, i)
        found += is_wide(loc, scale, low, high) == wide
    return waiting[:found]


@kernel
def _fill_wide(stream: Any, word: Any, first: int, out: Array, *law: Parameter) -> None:
    """Fill those elements of a chunk whose intervals are wide."""
    indices = scratch(np.int64)
    places = scratch(np.int64)
    words = scratch(word)
    for start in range(0, out.size, LONG_TILE):
        out_tile = out[start : start + LONG_TILE]
        tile_law = slice_each_from(law, start)
        write_indices(stream, first + start, indices[: out_tile.size])
        waiting = _list_elements(tile_law, out_tile.size, True, places)
        _whole_normals(stream, words, 0, indices, waiting, out_tile, tile_law)


@kernel
def _fill_from_edges(stream: Any, first: int, out: Array, *law: Parameter) -> None:
    """Fill those elements of a chunk whose intervals are not wide."""
    indices = scratch(np.int64)
    places = scratch(np.int64)
    for start in range(0, out.size, LONG_TILE):
        out_tile = out[start : start + LONG_TILE]
        tile_law = slice_each_from(law, start)
        write_indices(stream, first + start, indices[: out_tile.size])
        _edge_proposals(
            stream,
            indices,
            _list_elements(tile_law, out_tile.size, False, places),
            out_tile,
            tile_law,
        )


def _all_wide(words: Array, first: int, out: Array, unsliced: Any, law: Law) -> None:
    """Fill a tile of the usual call, in which all elements share one wide interval.

    The first attempt is a whole tile of normals, which needs no list. `unsliced` holds the encoded
    stream, from which the rejected elements draw again.
    """
    z = scratch(type(in_precision_of(out, 0)))
    rejected = scratch(np.uint8)
    indices = scratch(np.int64)
    waiting = scratch(np.int64)
    whole_pairs(words, 0, z[: out.size], -0.0, 1.0)
    for i in range(out.size):
        rejected[i] = not _try_normal(out, i, z[i], law)
    count = list_flagged(rejected, out.size, waiting)
    write_indices(unsliced[0], first, indices[: out.size])
    for start in range(0, count, LONG_TILE):
        some = waiting[start : min(start + LONG_TILE, count)]
        _whole_normals(unsliced[0], words, 2, indices, some, out, law)


ALL_WIDE = {word: elementwise(word)(_all_wide) for word in (np.uint32, np.uint64)}


def truncated_normal(
    stream: Stream, loc: Parameter, scale: Parameter, low: Parameter, high: Parameter, out: Array
) -> None:
    law = (loc, scale, low, high)
    encoded = encode(stream)
    word = np.uint64 if out.itemsize == 8 else np.uint32
    # With array parameters `wide` is None, since the elements may be of both sorts.
    wide = _is_wide(*law) if all(type(each) is float for each in law) else None
    if wide and (stream.part is None or keeps_pairs(stream.part)):
        draw(ALL_WIDE[word], stream, out, (encoded,), law)
        return

    def launch(*arguments: Any) -> None:
        if wide is not False:
            _fill_wide(encoded, np.dtype(word), *arguments)
        if wide is not True:
            _fill_from_edges(encoded, *arguments)

    fill(launch, out, *law)
