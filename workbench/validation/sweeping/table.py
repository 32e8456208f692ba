"""A sampler's value for every input."""

import re
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.exact.lanes import Lanes, Tangled, random_words
from workbench.validation.auditing.exact.rig import are_equal
from workbench.validation.forcing.tape import ONES, Words, as_words

MOST_BITS = 24
_BATCH, _AT_EACH_END, _SECONDS_FOR_SPARE_BITS = 2**18, 4096, 3.0


class Table(NamedTuple):
    bits: int
    #: In the order of the inputs.
    values: NDArray[Any]


def count_bits(masks: list[int]) -> int:
    return sum(mask.bit_count() for mask in masks)


def _spread(inputs: Words, masks: list[int]) -> Words:
    """Words that hold each input's bits in the masks' places, and zeros elsewhere."""
    words, used = np.zeros((inputs.size, len(masks)), np.uint64), 0
    for column, mask in enumerate(masks):
        for run in re.finditer("1+", f"{mask:b}"[::-1]):
            length = len(run[0])
            words[:, column] |= (inputs >> used & (2**length - 1)) << run.start()
            used += length
    return words


def _padded(masks: list[int], width: int, bits: int) -> list[int]:
    """With the next lower bits of the first word, in case they matter at a single input."""
    first, *rest = masks
    for place in range((first.bit_length() or 64) - 1, 63 - width, -1):
        first |= (count_bits([first, *rest]) < bits) << place
    return [first, *rest]


def _seconds_an_input(lanes: Lanes) -> float:
    words, start = (
        random_words(np.random.default_rng(2), 4 * lanes.size, lanes.width),
        time.monotonic(),
    )
    lanes.values(words)
    return (time.monotonic() - start) / len(words)


def _confirm(lanes: Lanes, masks: list[int], values: NDArray[Any]) -> None:
    """Inputs must give the same again, at other places in a call and with the other bits set."""
    noise, ends = np.random.default_rng(3), np.arange(min(_AT_EACH_END, values.size))
    inputs = np.concatenate([ends, values.size - 1 - ends] * 2)
    inputs = np.append(inputs, noise.integers(values.size, size=_BATCH))
    others = random_words(noise, inputs.size, len(masks))
    others[: 2 * ends.size] = ONES
    words = _spread(inputs.astype(np.uint64), masks) | others & ~as_words(masks)
    if not are_equal(lanes.values(words), values[inputs]).all():
        raise Tangled(f"more than {count_bits(masks)} bits matter to some values")


def _without_idle_bits(values: NDArray[Any]) -> Table:
    bit = 0
    while 2**bit < values.size:
        halves = values.reshape(-1, 2, 2**bit)
        probe = slice(None, None, max(len(halves) // 64, 1)), slice(64)
        is_idle = all(are_equal(halves[:, 0][at], halves[:, 1][at]).all() for at in (probe, ...))
        values, bit = (halves[:, 0].ravel(), bit) if is_idle else (values, bit + 1)
    return Table(bit, values)


def table_of(lanes: Lanes, masks: list[int], seconds: float) -> Table:
    each, bits = _seconds_an_input(lanes), count_bits(masks)
    if (needed := each * 2**bits) > seconds:
        raise Tangled(f"its 2^{bits} inputs would take {needed:.0f} s, and seconds={seconds:g}")
    spare = min(int(np.log2(min(_SECONDS_FOR_SPARE_BITS, seconds) / max(each, 1e-9))), MOST_BITS)
    masks = _padded(masks, lanes.rig.library.traits.width, spare)
    values = np.empty(2 ** count_bits(masks), lanes.rig.plain.values.dtype)
    batch = max(_BATCH // lanes.size, 1) * lanes.size
    for start in range(0, values.size, batch):
        inputs = np.arange(start, min(start + batch, values.size), dtype=np.uint64)
        found = lanes.values(_spread(inputs, masks))
        if not np.can_cast(found.dtype, values.dtype):  # as from a list of ints and a NaN
            values = values.astype(np.result_type(found, values))
        values[start : start + batch] = found
    _confirm(lanes, masks, values)
    return _without_idle_bits(values)
