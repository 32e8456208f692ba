"""Picking and reordering an array's items: `permutation`, `shuffle` and `choice`.

An *item* is one slice of an array along an axis, such as a row. Each call here first draws the
items' numbers, by one call of another sampler, and then moves the items.

Only distinct picks need an idea of their own. The first k entries of a shuffle of n numbers are
such picks, but to shuffle a billion numbers for the sake of five would take gigabytes. So where k
is small beside n, we run just the first k steps of Fisher and Yates's shuffle. Step i swaps place i
with a *target*, which is drawn evenly from the places i to n - 1, and picks what arrives at place
i. The list of n numbers is never made: a place holds its own number until a swap changes that, so
it is enough to remember the swaps. Each sequence of targets gives a different sequence of picks,
so every sequence of picks is exactly as likely.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.backends.host import is_tensor, on_gpu
from workbench.backends.numpy import device as host
from workbench.backends.protocol import Array, Backend, Device
from workbench.samplers.arguments import NextStream, Size, flag, integer, shape_argument, show
from workbench.samplers.categorical import enough_classes, read_distributions
from workbench.samplers.outputs import unwrapped, writable

#: Kernels keep an item's number in 32 bits.
MAX_ITEMS = 2**32
#: Distinct picks come from a whole shuffle if there are at most this many items for each pick. A
#: seed's values depend on this number, so it can never change.
_ITEMS_PER_PICK = 8
_INT64 = np.dtype(np.int64)


def _number_or_items(name: str, value: Any, device: Device, use: str) -> tuple[int, Array | None]:
    """Read an integer as (that integer, None), and an array as (0, that array).

    `use` is the verb with which an error says what the array is for, such as "shuffle".
    """
    if isinstance(value, int):
        return integer(name, value), None
    items = device.adopt(name, value)
    if items.ndim:
        return 0, items
    if items.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer, or an array to {use}, but is {show(value)}")
    return int(device.download(items)), None


def _read_axis(axis: Any, dimensions: int) -> int:
    """Read an axis, which counts from the end if it is negative, as a number from 0 up."""
    return normalize_axis_index(integer("axis", axis), dimensions)


def _empty_order(backend: Backend, name: str, count: int) -> Array:
    """Allocate room for a shuffle of `count` numbers, or refuse that count."""
    if not 0 <= count <= MAX_ITEMS:
        raise ValueError(f"{name} must be from 0 to 2**32, but is {show(count)}")
    return backend.empty((count,), _INT64)


def _take_on_gpu(
    backend: Backend, items: Array, order: Array | None, axis: int, out: Array
) -> None:
    # The GPU backend reads all its kernels' text as it is imported, so only its users import it.
    from workbench.backends.cupy import along_axis

    along_axis.take(backend, items, order, axis, out)


def _take(backend: Backend, items: Array, order: Array, axis: int, out: Array) -> None:
    """Write the items that `order` numbers along `axis` to a contiguous `out`."""
    if axis == 0:
        backend.device.take(items, order, out)
    elif on_gpu(out):
        _take_on_gpu(backend, items, order, axis, out)
    else:
        np.take(items, order, axis=axis, out=out, mode="clip")  # The default would fill a copy.


def permutation(backend: Backend, next_stream: NextStream, n: Any, axis: Any) -> Array:
    """Shuffle the numbers below `n`, or if `n` is an array, a copy of it along `axis`."""
    count, items = _number_or_items("n", n, backend.device, "shuffle")
    axis = _read_axis(axis, 1 if items is None else items.ndim)
    order = _empty_order(backend, "n", count if items is None else items.shape[axis])
    result = order if items is None else backend.empty(items.shape, items.dtype)
    backend.permutation(next_stream(), order)
    if items is not None:
        _take(backend, items, order, axis, result)
        backend.device.hand_back((n,))
    return result


def shuffle(backend: Backend, next_stream: NextStream, x: Any, axis: Any) -> None:
    """Give `x`, in place, the order that `permutation` would give to a copy of it."""
    if on_gpu(x):
        _shuffle_on_gpu(backend, next_stream, x, axis)
    elif isinstance(x, memoryview):
        _shuffle_on_host(backend, next_stream, np.asarray(x), axis)
    elif host.holds(x):
        _shuffle_on_host(backend, next_stream, x, axis)
    elif isinstance(x, Sequence) and hasattr(x, "__setitem__"):
        _shuffle_sequence(backend, next_stream, x, axis)
    else:
        # This includes a dict and a pandas object, whose x[i] means a label and not a place.
        raise TypeError(
            "x must be an array, a tensor, a list or another mutable sequence, but is of type "
            f"{type(x).__name__}; for a shuffled copy use permutation(x), or with pandas "
            "x.iloc[rng.permutation(len(x))]"
        )


def _axis_and_order(backend: Backend, array: Array, axis: Any) -> tuple[int, Array]:
    """Read the axis along which `array` is to be shuffled, and allocate room for the order."""
    if not array.ndim:
        raise TypeError(f"x must have an axis to shuffle along, but is {show(array)}")
    axis = _read_axis(axis, array.ndim)
    return axis, _empty_order(backend, "the length of x", array.shape[axis])


def _shuffle_on_gpu(backend: Backend, next_stream: NextStream, x: Any, axis: Any) -> None:
    array = writable("x", x, backend.device)  # A CPU backend refuses the array here.
    axis, order = _axis_and_order(backend, array, axis)
    shuffled = backend.empty(array.shape, array.dtype)
    backend.permutation(next_stream(), order)
    _take(backend, array, order, axis, shuffled)
    _take_on_gpu(backend, shuffled, None, axis, array)
    backend.device.hand_back((), x)


def _shuffle_on_host(backend: Backend, next_stream: NextStream, x: Any, axis: Any) -> None:
    if is_tensor(x) and x.is_conj():  # NumPy sees only a copy, so the shuffle would be lost.
        raise ValueError("x is a conjugated view, so shuffle x.conj(), which shares its memory")
    parts = [x]
    if isinstance(x, np.ma.MaskedArray):  # Each entry of the mask must follow its value.
        parts = [x.data] if x.mask is np.ma.nomask else [x.data, np.ma.getmask(x)]
    arrays = [writable("x", part, host) for part in parts]
    axis, order = _axis_and_order(backend, arrays[0], axis)
    copies = [np.empty(array.shape, array.dtype) for array in arrays]
    backend.permutation(next_stream(), order)
    order = backend.device.download(order)
    for array, shuffled in zip(arrays, copies, strict=True):
        array[...] = np.take(array, order, axis=axis, out=shuffled, mode="clip")
    host.hand_back((), x)


def _is_view_of(sequence: Any, first: Any) -> bool:
    """Return whether a sequence's `first` item is an array that is made afresh at each reading.

    A sequence that wraps a matrix makes a new view of a row each time. Those views share the
    matrix's memory, so writing one item would overwrite another that is still to be moved.
    """
    is_array = host.holds(first) or on_gpu(first) or isinstance(first, np.void | memoryview)
    return is_array and sequence[0] is not first


def _shuffle_sequence(backend: Backend, next_stream: NextStream, x: Any, axis: Any) -> None:
    kind = type(x).__name__
    if integer("axis", axis) != 0:
        raise ValueError(
            f"axis must be 0 for a {kind}, but is {axis}; only an array has other axes"
        )
    order = _empty_order(backend, "the length of x", len(x))
    items = list(x)
    if items and _is_view_of(x, items[0]):
        raise TypeError(
            f"x is a {kind} whose items may be views of its own memory, which a shuffle would "
            "overwrite; shuffle the array that it wraps"
        )
    backend.permutation(next_stream(), order)
    for place, number in enumerate(backend.device.download(order).tolist()):
        x[place] = items[number]


def picks_after_swaps(targets: Array) -> Array:
    """Return what Fisher and Yates's shuffle picks, if its step i swaps places i and targets[i].

    >>> picks_after_swaps(np.array([7, 7, 2, 7]))
    array([7, 0, 2, 1])
    """
    # Most steps have a far target that no other step touches. Such a step picks the target's own
    # number, and what it leaves there is never read. Only the other steps need to be run in turn.
    _, which, uses = np.unique(targets, return_inverse=True, return_counts=True)
    steps = np.flatnonzero((targets < targets.size) | (uses[which] > 1))
    picks = targets.copy()
    swapped_in: dict[int, int] = {}  # the number that a place now holds, by place
    for step, target in zip(steps.tolist(), targets[steps].tolist(), strict=True):
        picks[step] = swapped_in.get(target, target)
        swapped_in[target] = swapped_in.get(step, step)
    return picks


def _distinct_picks(backend: Backend, next_stream: NextStream, count: int, picks: int) -> Array:
    """Draw `picks` different numbers below `count`, in a random order."""
    device = backend.device
    result = backend.empty((picks,), _INT64)
    if count <= min(_ITEMS_PER_PICK * picks, MAX_ITEMS):
        order = backend.empty((count,), _INT64)
        backend.permutation(next_stream(), order)
        device.take(order, device.upload(np.arange(picks, dtype=_INT64)), result)
        return result
    steps = np.arange(picks, dtype=np.uint64)
    _integers(backend, next_stream, steps, np.uint64(count) - steps, result)
    return device.upload(picks_after_swaps(device.download(result)))


def _integers(backend: Any, next_stream: NextStream, low: Any, span: Any, out: Array) -> None:
    """Run the kernel of `integers`. The type `Backend` does not declare element-wise kernels."""
    backend.integers(next_stream(), low, span, out)


def _even_picks(backend: Backend, next_stream: NextStream, count: int, picks: int) -> Array:
    """Draw `picks` numbers below `count`, each on its own."""
    result = backend.empty((picks,), _INT64)
    _integers(backend, next_stream, np.uint64(0), np.uint64(count), result)
    return result


def _weighted_picks(
    backend: Backend, next_stream: NextStream, count: int, picks: int, p: Any, replace: bool
) -> Array:
    """Draw `picks` numbers below `count` with the probabilities `p`, as `categorical` does."""
    device = backend.device
    given = read_distributions("probs", p, device, advice="divide it by its sum", name="p")
    shape = (*given.batch, given.classes)
    if shape != (count,):
        advice = "; for a batch of distributions, use categorical" if given.batch else ""
        raise ValueError(
            f"p must have shape ({count},), an entry for each item of a, but has shape {shape}"
            + advice
        )
    more_rules = () if replace else (enough_classes(given, picks, device, "entries of p"),)
    device.enforce(given.rule, *more_rules)
    result = backend.empty((1, picks), _INT64)
    if replace:
        backend.categorical(next_stream(), given.rows, result, None)
    else:
        backend.without_replacement(next_stream(), given.rows, result)
    return result.reshape((picks,))


def _check_counts(count: int, picks: int, replace: bool) -> None:
    """Refuse a `count` of items that is out of range, or that is too few for the `picks`."""
    if not 0 <= count <= 2**63:
        raise ValueError(f"a must be from 0 to 2**63, but is {show(count)}")
    if picks and not count:
        raise ValueError("a has no items to choose from")
    if picks > count and not replace:
        raise ValueError(
            f"size asks for {picks} items without replacement, but a has only {count}; "
            "pass replace=True to let them repeat"
        )


def choice(
    backend: Backend,
    next_stream: NextStream,
    a: Any,
    size: Size | None,
    replace: Any,
    p: Any,
    axis: Any,
) -> int | Array:
    """Make a call of `Generator.choice`. The result has the axes of `size` in place of `axis`."""
    count, items = _number_or_items("a", a, backend.device, "choose from")
    whole = (count,) if items is None else tuple(items.shape)
    axis = _read_axis(axis, len(whole))
    before, count, after = whole[:axis], whole[axis], whole[axis + 1 :]
    shape = () if size is None else shape_argument("size", size)
    picks = math.prod(shape)
    replace = flag("replace", replace)
    _check_counts(count, picks, replace)
    chosen = None if items is None else backend.empty((*before, picks, *after), items.dtype)

    if p is not None:
        numbers = _weighted_picks(backend, next_stream, count, picks, p, replace)
    elif replace:
        numbers = _even_picks(backend, next_stream, count, picks)
    else:
        numbers = _distinct_picks(backend, next_stream, count, picks)
    if items is not None and chosen is not None:
        _take(backend, items, numbers, axis, chosen)
    backend.device.hand_back((a, p))

    result = (numbers if chosen is None else chosen).reshape(before + shape + after)
    if size is not None:
        return result
    # NumPy gives a Python int for choice(5), which json and the like accept.
    return int(result) if items is None and not on_gpu(result) else unwrapped(result)
