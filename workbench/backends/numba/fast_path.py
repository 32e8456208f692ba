"""Whole small calls, compiled: each checks its values, and runs the loop that large calls run.

A check may doubt good values, which then go the general way. It must never pass bad ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.backends.numba.binomial import in_batches
from workbench.backends.numba.categorical import draws_from_row
from workbench.backends.numba.dropout import apply_packed, dropout_loop
from workbench.backends.numba.engine.arrays import for_kernel, working
from workbench.backends.numba.engine.compile import (
    Number,
    as_step,
    entry_point,
    helper,
    specialised,
)
from workbench.backends.numba.engine.llvm import scratch
from workbench.backends.numba.engine.words import CALL, IS_FORCED, SEED
from workbench.backends.numba.integers import integer_loop
from workbench.backends.numba.multinomial import class_by_class, row_by_row
from workbench.backends.numba.normal import NORMALS
from workbench.backends.numba.permutation import shuffle_few
from workbench.backends.numba.philox import word_loop
from workbench.backends.numba.truncated_normal import ALL_WIDE, is_wide
from workbench.backends.numba.uniform import (
    bernoulli_loop,
    narrow_loop,
    narrow_unit_loop,
    wide_loop,
    wide_unit_loop,
)
from workbench.backends.numba.weights import extremes, float_sum
from workbench.backends.protocol import Array
from workbench.plumbing.formats import format_of

_MOST_TRIALS = 2.0**40
_TAME = 1e3  # no loc or scale up to this can overflow a dtype
_PROBS, _LOGITS = 0, 2

# Each dtype's copy of a function has its own values for these.
_loop: Any = None
_other_loop: Any = None
_LEAST = _MOST = 0


@helper
def _stream(seed: Number, call: Number, room: Array) -> Array:
    room[SEED], room[CALL], room[IS_FORCED] = seed, call, False
    return room


@helper
def _is_count(n: float) -> Number:
    return 0 <= n <= _MOST_TRIALS and n == math.floor(n)


@helper
def _sums_to_one(row: Array) -> Number:
    """Well within the general way's tolerance."""
    return abs(float_sum(row) - 1) <= (1e-8 if row.itemsize == 8 else 1e-4)


def bits(seed: int, call: int, out: Array) -> bool:
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out)
    return True


def uniform(seed: int, call: int, out: Array, low: float, high: float) -> bool:
    stream = _stream(seed, call, scratch(np.uint64))
    if low == 0 and high == 1:
        _other_loop(stream, np.int64(0), out)
        return True
    start, end = np.float64(working(out, low)), np.float64(working(out, high))
    if not 0 < end - start < np.inf:
        return False
    _loop(stream, np.int64(0), out, start, end)
    return True


def unit_uniform(seed: int, call: int, out: Array, low: float, high: float) -> bool:
    """For 16 bits, to which other bounds would have to be rounded."""
    if low != 0 or high != 1:
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, 0.0, 1.0)
    return True


def normal(seed: int, call: int, out: Array, loc: float, scale: float) -> bool:
    limit = _TAME if out.itemsize == 2 else 1e30
    if not (abs(loc) <= limit and 0 <= scale <= limit):
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, loc, scale)
    return True


def truncated_normal(
    seed: int, call: int, out: Array, loc: float, scale: float, low: float, high: float
) -> bool:
    has_room = out.itemsize == 8 or low <= 0 <= high
    if not (
        abs(loc) <= _TAME and 0 < scale <= _TAME and has_room and is_wide(loc, scale, low, high)
    ):
        return False
    stream = _stream(seed, call, scratch(np.uint64))
    _loop(stream, np.int64(0), out, (stream,), (loc, scale, low, high))
    return True


def bernoulli(seed: int, call: int, out: Array, p: float) -> bool:
    if not 0 <= p <= 1:
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, p)
    return True


def binomial(seed: int, call: int, out: Array, n: float, p: float) -> bool:
    if not (_is_count(n) and 0 <= p <= 1):
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, n, p)
    return True


def integers(seed: int, call: int, out: Array, low: int, high: int) -> bool:
    if not (_LEAST <= low < high and high - 1 <= _MOST):
        return False
    stream, start = _stream(seed, call, scratch(np.uint64)), np.uint64(low)
    _loop(stream, np.int64(0), out, start, np.uint64(high) - start, (stream,))
    return True


def permutation(seed: int, call: int, out: Array) -> bool:
    shuffle_few(_stream(seed, call, scratch(np.uint64)), out.view(np.uint64))
    return True


def dropout(seed: int, call: int, out: Array, x: Array, rate: float, mask: Array) -> bool:
    if not 0 <= rate < 1:
        return False
    stream = _stream(seed, call, scratch(np.uint64))
    _loop(stream, np.int64(0), out, x, math.ceil(rate * 2**32), 1 - rate, (mask,))
    return True


def apply_mask(out: Array, x: Array, mask: Array, divisor: float) -> bool:
    _loop(mask, divisor, np.int64(0), out, x)
    return True


def categorical(seed: int, call: int, out: Array, row: Array, form: int) -> bool:
    highest, lowest = extremes(row)
    is_sound = abs(highest) < np.inf and (
        lowest == lowest if form == _LOGITS else lowest >= 0 and highest > 0
    )
    if not is_sound or (form == _PROBS and not _sums_to_one(row)):
        return False
    draws_from_row(_stream(seed, call, scratch(np.uint64)), row, highest, form == _LOGITS, out)
    return True


def multinomial(seed: int, call: int, out: Array, probs: Array, n: float) -> bool:
    if not (_is_count(n) and extremes(probs)[1] >= 0 and _sums_to_one(probs)):
        return False
    rows, stream = out.size // probs.size, _stream(seed, call, scratch(np.uint64))
    counts, table = out.reshape(rows, probs.size), probs.reshape(1, probs.size)
    _loop(stream, np.int64(0), counts, n, np.zeros(rows, np.int64), table)
    return True


def _recipe(kernel: str, dtype: np.dtype[Any], row: Array) -> tuple[Any, ...] | None:
    """A function, examples of its parameters, and its loops. `row` is like its array parameter."""
    word, mask = np.uint64 if dtype.itemsize == 8 else np.uint32, np.empty(0, np.uint8)
    uniforms = (wide_loop, wide_unit_loop) if word is np.uint64 else (narrow_loop, narrow_unit_loop)
    recipes: dict[str, tuple[Any, ...]] = {
        "bits": (bits, (), word_loop),
        "bernoulli": (bernoulli, (0.0,), bernoulli_loop),
        "binomial": (binomial, (0.0, 0.0), in_batches),
        "permutation": (permutation, ()),
    }
    if format_of(dtype):
        recipes["uniform"] = (
            unit_uniform if dtype.itemsize == 2 else uniform,
            (0.0, 0.0),
            *uniforms,
        )
        recipes["normal"] = (normal, (0.0, 0.0), NORMALS[word])
        recipes["truncated_normal"] = (truncated_normal, (0.0,) * 4, ALL_WIDE[word])
        recipes["dropout"] = (dropout, (row, 0.0, mask), dropout_loop)
        recipes["apply_mask"] = (apply_mask, (row, mask, 0.0), apply_packed)
    if dtype.kind in "iu":
        recipes["integers"] = (integers, (0, 0), integer_loop)
    if row.dtype in (np.float32, np.float64):
        recipes["categorical"] = (categorical, (row, 0))
        recipes["multinomial"] = (multinomial, (row, 0.0), row_by_row)
        recipes["multinomial:many"] = (multinomial, (row, 0.0), class_by_class)
    return recipes.get(kernel)


@functools.cache
def prepare(kernel: str, *dtypes: np.dtype[Any]) -> Callable[..., bool] | None:
    if not all(each.isnative and (each.kind in "biu" or format_of(each)) for each in dtypes):
        return None
    out, row = (for_kernel(np.empty(0, each)) for each in (dtypes[0], dtypes[-1]))
    if (recipe := _recipe(kernel, dtypes[0], row)) is None:
        return None
    function, parameters, *loops = recipe
    constants: dict[str, Any] = dict(
        zip(("_loop", "_other_loop"), map(as_step, loops), strict=False)
    )
    if function is integers:
        limits = np.iinfo(dtypes[0])
        constants |= {"_LEAST": limits.min, "_MOST": min(limits.max, 2**63 - 1)}
    numbers = () if function is apply_mask else (np.uint64(0), np.uint64(0))
    own = specialised(function, f"small_{kernel}".replace(":", "_"), **constants)
    return entry_point(own, *numbers, out, *parameters, allocates=function is multinomial)
