"""Reading what a user passes to `independent`, as named arrays of numbers.

A stream may be an array of any library, a dropout mask, a list of values, or a list of arrays or
masks, such as one for each step. Labels are numbered in their sorted order, by one table for all
the streams, so that equal labels stay equal and no number depends on where a label first occurs.
"""

import math
import numbers
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.arguments import is_numeric, numbers_or_labels, to_numpy

MOST_STREAMS = 256
MOST_VALUES_IN_A_STREAM = 2**24
MOST_VALUES = 2**26
#: Each pair costs a transform of both streams, so each value counts once for every other stream.
MOST_PAIRED_VALUES = 2**31


def _is_mask(given: Any) -> bool:
    """Recognise a `wb.Mask` without importing a sampler, and without unpacking its bits."""
    return hasattr(type(given), "kept")


def _is_array(given: Any) -> bool:
    """Whether this holds values of its own, and is not a single number or label."""
    return isinstance(given, list | tuple | range) or len(getattr(given, "shape", ())) > 0


def named_streams(arguments: Sequence[Any]) -> dict[str, Any]:
    """Name the streams: by a mapping's keys, as a and b, or by their places counted from 0."""
    if len(arguments) == 2:
        return dict(zip("ab", arguments, strict=True))
    streams = arguments[0] if len(arguments) == 1 else arguments
    if isinstance(streams, Mapping):
        named = {_name_of_key(key): stream for key, stream in streams.items()}
        if len(named) < len(streams):
            raise ValueError("the streams' names must differ when they are written as text")
    elif isinstance(streams, list | tuple | ValuesView):
        if len(arguments) == 1 and not any(map(_is_array, list(streams)[:1])):
            raise TypeError("independent needs two streams or more, but was given one list")
        named = {f"stream {place}": stream for place, stream in enumerate(streams)}
    else:
        raise TypeError(
            "independent needs two streams or more, but was given one. If each row of an array is "
            "a stream, pass *array; if each column of a data frame is one, pass dict(frame)"
        )
    if len(named) < 2:
        raise ValueError(f"independent needs two streams or more, but was given {len(named)}")
    return named


def _name_of_key(key: Any) -> str:
    name = f"stream {key}" if isinstance(key, numbers.Number) else str(key)
    return name if name.isprintable() else repr(name)


def _size_of(given: Any) -> int:
    """Count a stream's values without converting them. Lists of lists count as rectangular."""
    if not isinstance(given, list | tuple | range):
        return math.prod(getattr(given, "shape", ()))
    if not given or not _is_array(given[0]):
        return len(given)
    if isinstance(given[0], list | tuple):
        return len(given) * _size_of(given[0])
    return sum(map(_size_of, given))


def require_sizes(sizes: Mapping[str, int]) -> None:
    """Raise ValueError if streams of these sizes are past a limit."""
    if len(sizes) > MOST_STREAMS:
        raise ValueError(
            f"at most {MOST_STREAMS} streams can be judged at once, but there are {len(sizes):,}; "
            "pass them in groups"
        )
    for name, size in sizes.items():
        if size > MOST_VALUES_IN_A_STREAM:
            raise ValueError(
                f"{name} may hold {MOST_VALUES_IN_A_STREAM:,} values, but holds {size:,}; "
                "pass its start"
            )
    most = min(MOST_VALUES, MOST_PAIRED_VALUES // (len(sizes) - 1))
    if sum(sizes.values()) > most:
        raise ValueError(
            f"{len(sizes)} streams may hold {most:,} values in all, but these hold "
            f"{sum(sizes.values()):,}; pass the first {most // len(sizes):,} of each"
        )


def _require_values(name: str, given: Any) -> None:
    """Refuse whatever holds no values in an order, and say what to pass in its place."""
    if _is_array(given) or _is_mask(given) or hasattr(given, "__array__"):
        return
    if isinstance(given, str | bytes | os.PathLike):
        advice = "load a file first, or run `workbench independent` on it; list() splits a text"
    elif isinstance(given, Mapping):
        advice = "a mapping of streams must be the only argument, and counts have no order"
    elif isinstance(given, set | frozenset):
        advice = "a set has no order"
    elif isinstance(given, Iterable):
        advice = "collect its values with list()"
    elif callable(given) or hasattr(given, "normal") or hasattr(given, "random"):
        advice = "draw values from it, and pass those"
    elif isinstance(given, numbers.Number):
        advice = "alpha is given by keyword, as alpha=0.01"
    else:
        advice = "pass its values"
    raise TypeError(f"{name} must be an array or a list, but is {reprlib.repr(given)}; {advice}")


def _joined(name: str, parts: Sequence[Any]) -> NDArray[Any]:
    """Stack a list's arrays as rows, or put them end to end if their shapes differ."""
    arrays = [_array(name, part) for part in parts]
    if len({array.dtype for array in arrays}) > 1:
        common = np.float64 if all(map(is_numeric, arrays)) else object
        arrays = [array.astype(common) for array in arrays]
    if len({array.shape for array in arrays}) == 1:
        return np.stack(arrays)
    return np.concatenate([array.ravel() for array in arrays])


def _array(name: str, given: Any) -> NDArray[Any]:
    """Convert one stream to an array of real numbers or of labels."""
    if _is_mask(given):
        return to_numpy(name, given.kept)
    if isinstance(given, list | tuple) and given and _is_array(given[0]):
        return _joined(name, given)
    if isinstance(given, list | tuple) and given and isinstance(given[0], str):
        return numbers_or_labels(name, np.array(given, object))
    if hasattr(given, "is_floating_point") and given.is_floating_point() and given.itemsize == 1:
        given = given.float()  # PyTorch cannot hand its 8-bit floats to NumPy.
    array = to_numpy(name, given)
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind in "mM":
        return array.astype(np.int64)
    if np.can_cast(array.dtype, np.float64) and array.dtype.kind == "V":
        return array.astype(np.float32)  # These are another library's small floats and integers.
    return numbers_or_labels(name, np.atleast_1d(array))


def _numbered(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Replace labels by their places in one sorted list. NaN is one label, however it was made."""
    lists = {
        name: [math.nan if isinstance(x, float) and x != x else x for x in array.ravel().tolist()]
        for name, array in arrays.items()
    }
    try:
        labels = set().union(*lists.values())
    except TypeError as error:
        raise TypeError(f"the streams must hold real numbers or labels: {error}") from None

    def sort_key(label: Any) -> tuple[bool, Any]:
        is_number = isinstance(label, numbers.Real) and label == label
        return not is_number, label if is_number else repr(label)

    codes = {label: code for code, label in enumerate(sorted(labels, key=sort_key))}
    return {
        name: np.array([codes[label] for label in lists[name]]).reshape(array.shape)
        for name, array in arrays.items()
    }


def read_streams(named: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Convert each stream to an array of numbers. Too much data is refused before it is read."""
    for name, given in named.items():
        _require_values(name, given)
    require_sizes({name: _size_of(given) for name, given in named.items()})
    arrays = {name: _array(name, given) for name, given in named.items()}
    require_sizes({name: array.size for name, array in arrays.items()})
    for name, array in arrays.items():
        if not array.size:
            raise ValueError(f"{name} holds no values")
    return arrays | _numbered({name: x for name, x in arrays.items() if not is_numeric(x)})
