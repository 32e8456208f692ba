"""Reading what a user passes to `compare`, so that the way it was passed is forgotten.

Every array, list, mapping and function ends as a `Side`: an array of numbers with one draw along
its first axis. Labels become codes, which number them in sorted order. Sequences become rows, and
those of unequal lengths are padded with a label that stands for their end. Long input is read in
parts, since a Python object for every value would take many times the memory of the array.

For example, the samples ["dog", "cat"] and ["emu", "dog"] become the arrays [1, 0] and [2, 1], and
both get the labels ["cat", "dog", "emu"].
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.arguments import (
    is_numeric,
    numbers_or_labels,
    read_counts,
    to_numpy,
)
from workbench.validation.values.sample import Counts

#: The most values that one sample may hold, and the most different labels in both together.
MAX_VALUES = 2**25
MAX_LABELS = 2**22
#: Long arrays are worked through in blocks of about this many values.
BLOCK = 2**19


class Padding(Enum):
    """The label that fills up a sequence which is shorter than the longest."""

    END = "end"

    def __repr__(self) -> str:
        return "<end>"


class Side(NamedTuple):
    """One of the two samples, called "a" or "b".

    If there are `labels`, each value is a code: the place of a label in that list.
    """

    name: str
    values: NDArray[Any]
    #: How often each draw occurred, if they came as counts and so have no order.
    counts: Counts | None = None
    labels: list[Any] | None = None

    @property
    def n(self) -> int:
        """The number of draws, which are single values or whole rows."""
        return len(self.values) if self.counts is None else int(self.counts.sum())

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one draw, which is () for single values."""
        return self.values.shape[1:]

    def how_many(self, marked: NDArray[np.bool_]) -> int:
        """Count the draws that are marked, each as often as it occurred."""
        return int(marked.sum() if self.counts is None else self.counts[marked].sum())

    def ravelled(self) -> "Side":
        """Return the same values, with each one taken as a draw."""
        counts = None if self.counts is None else np.repeat(self.counts, math.prod(self.row_shape))
        return self._replace(values=self.values.ravel(), counts=counts)

    def written_out(self) -> "Side":
        """Return the same draws without counts, each repeated as often as it was counted."""
        if self.counts is None:
            return self
        return self._replace(values=np.repeat(self.values, self.counts, axis=0), counts=None)


def blocks(length: int, width: int = 1) -> Iterator[slice]:
    """Yield slices that cut `length` items of `width` values each into blocks of a modest size."""
    step = max(BLOCK // max(width, 1), 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def require_size(name: str, size: int) -> None:
    """Raise ValueError if a sample of so many values is too large to compare."""
    if size > MAX_VALUES:
        raise ValueError(
            f"{name} must hold 1 to {MAX_VALUES:,} values, but holds {size:,} or more; pass a part"
        )


def size_of(sample: Any) -> int:
    """Return how many values a sample holds, as far as that shows without reading it."""
    if isinstance(sample, list | tuple | range):
        return len(sample) * max(size_of(sample[0]), 1) if sample else 0
    return math.prod(getattr(sample, "shape", ()))


def is_sequence(item: Any) -> bool:
    """Whether an item of a sample is a row of values, and not a single number or label."""
    return isinstance(item, list | tuple) or bool(getattr(item, "ndim", 0))


class _LabelCodes(dict[Any, int]):
    """A table that gives each new label the next code. Every NaN is the same label."""

    def __missing__(self, label: Any) -> int:
        if isinstance(label, float) and math.isnan(label):
            return self.setdefault(math.nan, len(self))
        if len(self) == MAX_LABELS:
            raise ValueError(
                f"the samples may hold {MAX_LABELS:,} different labels; number them, and pass those"
            )
        return self.setdefault(label, len(self))

    def of(self, name: str, array: NDArray[Any]) -> NDArray[np.int32]:
        """Return the code of each label in the array. An error calls the sample `name`."""
        codes = np.empty(array.shape, np.int32)
        for block in blocks(array.size):
            try:
                codes.reshape(-1)[block] = list(map(self.__getitem__, array.flat[block].tolist()))
            except TypeError as error:
                raise TypeError(f"{name} must hold real numbers or labels: {error}") from None
        return codes

    def of_side(self, side: Side) -> NDArray[np.int32]:
        """Return this table's code for each of the side's values."""
        if side.labels is None:
            return self.of(side.name, side.values)
        codes = np.array([self[label] for label in side.labels], np.int32)
        return np.asarray(codes[side.values])


def _padded(values: NDArray[np.int32], width: int, codes: _LabelCodes) -> NDArray[np.int32]:
    """Lengthen rows of codes to this width, with the code for the end of a sequence."""
    if values.ndim != 2 or values.shape[1] == width:
        return values
    return np.pad(
        values, [(0, 0), (0, width - values.shape[1])], constant_values=codes[Padding.END]
    )


def joined(name: str, given: Iterable[Side]) -> Side:
    """Join parts into one side. If any part holds labels, all values count as labels."""
    parts: list[Side] = []
    codes = _LabelCodes()
    size = 0
    for part in given:
        if part.labels is not None:
            # All parts share one table, so that a label is kept once. An empty list of labels marks
            # a part that holds this table's codes.
            part = Side(name, codes.of_side(part), labels=[])
        if len(part.values):
            parts.append(part)
            size += part.values.size
            require_size(name, size)
    if not parts:
        return Side(name, np.empty(0))
    shapes = {part.row_shape for part in parts}
    if len(shapes) > 1 and {len(shape) for shape in shapes} != {1}:
        raise ValueError(f"{name}'s draws must have one shape, but have {sorted(shapes)[:2]}")
    arrays = [part.values for part in parts]
    if codes or len(shapes) > 1:
        width = math.prod(max(shapes))
        require_size(name, sum(map(len, arrays)) * width)
        arrays = [part.values if part.labels == [] else codes.of_side(part) for part in parts]
        values = np.concatenate([_padded(array, width, codes) for array in arrays])
        return Side(name, values, labels=list(codes))
    # NumPy would round integers to floats if some were signed and others not.
    if {x.dtype.name for x in arrays} == {"int64", "uint64"} and min(x.min() for x in arrays) >= 0:
        arrays = [x.astype(np.uint64) for x in arrays]
    return Side(name, np.concatenate(arrays))


def _of_sequences(name: str, items: list[Any]) -> Side:
    """Read items that are all sequences as rows, and pad them if their lengths differ."""
    rows = [item if isinstance(item, list | tuple) else to_numpy(name, item) for item in items]
    lengths = np.array([len(row) for row in rows])
    width = int(lengths.max())
    require_size(name, len(rows) * width)
    is_ragged = lengths.min() < width
    if not is_ragged and all(isinstance(row, np.ndarray) for row in rows):
        return read_side(name, to_numpy(name, rows))
    flat = _of_list(name, list(chain.from_iterable(rows)))
    if not is_ragged:
        return flat._replace(values=flat.values.reshape(len(rows), width, *flat.row_shape))
    codes = _LabelCodes()
    values = np.full((len(rows), width, *flat.row_shape), codes[Padding.END], np.int32)
    values[np.arange(width) < lengths[:, None]] = codes.of_side(flat)
    return Side(name, values, labels=list(codes))


def _of_items(name: str, items: list[Any]) -> Side:
    """Read one block of a list, whose items may be numbers, labels or sequences."""
    kinds = set(map(type, items))
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        raise TypeError(f"{name} must hold real numbers or labels, but holds complex numbers")
    if not any(issubclass(kind, list | tuple) or hasattr(kind, "ndim") for kind in kinds):
        sequences = 0  # The few types settle this, which saves a look at every item.
    else:
        sequences = sum(map(is_sequence, items))
    if sequences == len(items):
        return _of_sequences(name, items)
    are_labels = sequences or any(issubclass(kind, str | bytes) for kind in kinds)
    array = np.fromiter(items, object) if are_labels else numbers_or_labels(name, items)
    if is_numeric(array):
        return Side(name, array)
    codes = _LabelCodes()
    return Side(name, codes.of(name, array), labels=list(codes))


def _of_list(name: str, items: Any) -> Side:
    """Read a list, a tuple, or a one-dimensional array of objects, block by block."""
    require_size(name, len(items))
    width = len(items[0]) if len(items) and is_sequence(items[0]) else 1
    parts = (_of_items(name, list(items[block])) for block in blocks(len(items), width))
    return joined(name, parts)


def read_side(name: str, sample: Any) -> Side:
    """Read a sample that was passed in any form but a function."""
    if isinstance(sample, Mapping):
        side = _of_list(name, list(sample))
        return side._replace(counts=read_counts(list(sample.values()), (len(sample),)))
    if isinstance(sample, list | tuple | range):
        return _of_list(name, sample)
    if not hasattr(sample, "shape"):
        sample = numbers_or_labels(name, sample)
    array = np.atleast_1d(to_numpy(name, sample))
    require_size(name, array.size)
    if is_numeric(array):
        return Side(name, array)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers or labels, but holds complex numbers")
    if array.dtype == object:  # A data frame may keep numbers or sequences in this way.
        flat = _of_list(name, array.ravel())
        return flat._replace(values=flat.values.reshape(*array.shape, *flat.row_shape))
    codes = _LabelCodes()
    return Side(name, codes.of(name, array), labels=list(codes))


def _sort_key(label: Any) -> tuple[int, Any, str]:
    """Sort numbers first, by size, and then words, with "class 9" before "class 10"."""
    text = str(label)
    if isinstance(label, Real) and label == label:
        return 0, label, ""
    if re.fullmatch(r"-?\d{1,300}(\.\d+)?", text):
        return 0, float(text), text
    return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), repr(label)


def with_shared_labels(a: Side, b: Side) -> tuple[Side, Side]:
    """Code both sides by one sorted list, which does not depend on who holds which label."""
    if a.labels is None and b.labels is None:
        return a, b
    codes = _LabelCodes()
    arrays = [codes.of_side(side) for side in (a, b)]
    if Padding.END in codes and len(a.row_shape) == len(b.row_shape) == 1:
        (width,) = max(a.row_shape, b.row_shape)
        for side in (a, b):
            require_size(side.name, len(side.values) * width)
        arrays = [_padded(array, width, codes) for array in arrays]
    labels = sorted(codes, key=_sort_key)
    places = np.argsort([codes[label] for label in labels]).astype(np.int32)
    return (
        a._replace(values=places[arrays[0]], labels=labels),
        b._replace(values=places[arrays[1]], labels=labels),
    )


def rows_as_labels(side: Side) -> Side:
    """Return a side of single values, in which each different row has become one label."""
    rows = side.values.reshape(len(side.values), -1)
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    named = distinct if side.labels is None else np.fromiter(side.labels, object)[distinct]
    return side._replace(values=places.ravel(), labels=list(map(tuple, named.tolist())))
