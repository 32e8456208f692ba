"""Whole small calls, compiled. This is the backend's half of samplers/fast_path.py.

For a small call, Python's checks and the engine's chunks would take far longer than the drawing. So
each function here is a whole call in compiled code. It checks the values of its parameters, encodes
the stream on the stack, and runs the same loop that large calls run, on the calling thread. The
`np.int64(0)` that each passes to its loop is the number of the first element.

A function returns True if it has filled `out`, and False if it doubts its parameters. The call then
goes the general way, which either words the error or draws the values. So the invariant is
one-sided: a check here may doubt good values, but must never pass bad ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.numba.binomial import in_batches
from workbench.backends.numba.categorical import draws_from_row
from workbench.backends.numba.dropout import apply_packed, dropout_loop
from workbench.backends.numba.engine.arrays import for_kernel, in_precision_of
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

#: This is `MAX_TRIALS` of samplers/counts.py.
_MOST_TRIALS = 2.0**40
#: No loc and scale up to the first can overflow any dtype, and none up to the second a float32.
_TAME = 1e3
_TAME_IN_FLOAT32 = 1e30
#: How samplers/fast_path.py names the form of a categorical's row. Weights are 1.
_PROBS = 0
_LOGITS = 2

# These are placeholders. `prepare` gives each dtype a copy of a function in which they have real
# values: the loops to call, and the least and the most that an integer dtype holds.
_loop: Any = None
_unit_loop: Any = None
_LEAST = _MOST = 0


@helper
def _stream(seed: Number, call: Number, room: Array) -> Array:
    """Encode an unforced stream in `room`, as `words.encode` would, and return it."""
    room[SEED], room[CALL], room[IS_FORCED] = seed, call, False
    return room


@helper
def _is_count(n: float) -> Number:
    return 0 <= n <= _MOST_TRIALS and n == math.floor(n)


@helper
def _sums_to_one(row: Array) -> Number:
    """Return whether the row's sum is so near 1 that the general way would surely accept it."""
    return abs(float_sum(row) - 1) <= (1e-8 if row.itemsize == 8 else 1e-4)


def bits(seed: int, call: int, out: Array) -> bool:
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out)
    return True


def uniform(seed: int, call: int, out: Array, low: float, high: float) -> bool:
    stream = _stream(seed, call, scratch(np.uint64))
    if low == 0 and high == 1:
        _unit_loop(stream, np.int64(0), out)
        return True
    start, end = np.float64(in_precision_of(out, low)), np.float64(in_precision_of(out, high))
    if not 0 < end - start < np.inf:
        return False
    _loop(stream, np.int64(0), out, start, end)
    return True


def unit_uniform(seed: int, call: int, out: Array, low: float, high: float) -> bool:
    """Serve the 16-bit formats on [0, 1) only, since other bounds would need rounding."""
    if low != 0 or high != 1:
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, 0.0, 1.0)
    return True


def normal(seed: int, call: int, out: Array, loc: float, scale: float) -> bool:
    limit = _TAME if out.itemsize == 2 else _TAME_IN_FLOAT32
    if not (abs(loc) <= limit and 0 <= scale <= limit):
        return False
    _loop(_stream(seed, call, scratch(np.uint64)), np.int64(0), out, loc, scale)
    return True


def truncated_normal(
    seed: int, call: int, out: Array, loc: float, scale: float, low: float, high: float
) -> bool:
    # The dtype must have a value between the bounds. float64 has the bounds, and any dtype has 0.
    has_room = out.itemsize == 8 or low <= 0 <= high
    is_tame = abs(loc) <= _TAME and 0 < scale <= _TAME
    if not (is_tame and has_room and is_wide(loc, scale, low, high)):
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
    stream = _stream(seed, call, scratch(np.uint64))
    start = np.uint64(low)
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
    # A NaN shows up as `highest` or `lowest`, and fails every comparison, even with itself.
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
    rows = out.size // probs.size
    stream = _stream(seed, call, scratch(np.uint64))
    counts = out.reshape(rows, probs.size)
    table = probs.reshape(1, probs.size)
    _loop(stream, np.int64(0), counts, n, np.zeros(rows, np.int64), table)
    return True


class _Recipe(NamedTuple):
    """What `prepare` needs to compile one small call."""

    function: Callable[..., bool]
    #: Examples of the arguments after `out`, which show their types.
    parameters: tuple[Any, ...]
    #: The kernels that the function calls as `_loop` and `_unit_loop`.
    loop: Any = None
    unit_loop: Any = None


def _recipe(kernel: str, dtype: np.dtype[Any], row: Array) -> _Recipe | None:
    """Return the recipe for a result of `dtype`, or None if there is none.

    `row` is an example of the kernel's array parameter, if it has one.
    """
    word = np.uint64 if dtype.itemsize == 8 else np.uint32
    mask = np.empty(0, np.uint8)
    recipes = {
        "bits": _Recipe(bits, (), word_loop),
        "bernoulli": _Recipe(bernoulli, (0.0,), bernoulli_loop),
        "binomial": _Recipe(binomial, (0.0, 0.0), in_batches),
        "permutation": _Recipe(permutation, ()),
    }
    if format_of(dtype):
        if dtype.itemsize == 8:
            recipes["uniform"] = _Recipe(uniform, (0.0, 0.0), wide_loop, wide_unit_loop)
        elif dtype.itemsize == 4:
            recipes["uniform"] = _Recipe(uniform, (0.0, 0.0), narrow_loop, narrow_unit_loop)
        else:
            recipes["uniform"] = _Recipe(unit_uniform, (0.0, 0.0), narrow_loop)
        recipes["normal"] = _Recipe(normal, (0.0, 0.0), NORMALS[word])
        recipes["truncated_normal"] = _Recipe(truncated_normal, (0.0,) * 4, ALL_WIDE[word])
        recipes["dropout"] = _Recipe(dropout, (row, 0.0, mask), dropout_loop)
        recipes["apply_mask"] = _Recipe(apply_mask, (row, mask, 0.0), apply_packed)
    if dtype.kind in "iu":
        recipes["integers"] = _Recipe(integers, (0, 0), integer_loop)
    if row.dtype in (np.float32, np.float64):
        recipes["categorical"] = _Recipe(categorical, (row, 0))
        recipes["multinomial"] = _Recipe(multinomial, (row, 0.0), row_by_row)
        recipes["multinomial:many"] = _Recipe(multinomial, (row, 0.0), class_by_class)
    return recipes.get(kernel)


@functools.cache
def prepare(kernel: str, *dtypes: np.dtype[Any]) -> Callable[..., bool] | None:
    """Compile the small call of this name, or return None. See `protocol.Backend.prepare`."""
    if not all(each.isnative and (each.kind in "biu" or format_of(each)) for each in dtypes):
        return None
    out = for_kernel(np.empty(0, dtypes[0]))
    row = for_kernel(np.empty(0, dtypes[-1]))
    recipe = _recipe(kernel, dtypes[0], row)
    if recipe is None:
        return None
    loops = {"_loop": recipe.loop, "_unit_loop": recipe.unit_loop}
    constants: dict[str, Any] = {name: as_step(loop) for name, loop in loops.items() if loop}
    if kernel == "integers":  # The bounds arrive as int64, whatever the result's dtype.
        limits = np.iinfo(dtypes[0])
        constants |= {"_LEAST": limits.min, "_MOST": min(limits.max, 2**63 - 1)}
    function = specialised(recipe.function, f"small_{kernel}".replace(":", "_"), **constants)
    seed_and_call = () if kernel == "apply_mask" else (np.uint64(0), np.uint64(0))
    allocates = recipe.function is multinomial
    return entry_point(function, *seed_and_call, out, *recipe.parameters, allocates=allocates)
