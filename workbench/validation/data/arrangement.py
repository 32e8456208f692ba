"""The values in their order and their shape, made small enough to be searched many times.

The tests of order ask only where the low and the high values lie. So each value is replaced by its
*grade*, a byte that says in which of about 150 slices of the distribution it falls, and
neighbouring grades are joined into at most 32 *cells*. Every law then looks alike, labels and rare
classes included, and one test serves them all.

Each cell has a few *scores*, numbers of mean 0 and variance 1 over the data that are uncorrelated
with each other. The first, the *level*, is the cell's normal score: what a standard normal would be
on average at the same ranks. The second, the *magnitude*, is large at both ends of the
distribution. Two classes have a level and nothing more: a fair coin's levels are -1 and 1.

A *line* is a row, a column or any other slice of the array, and a *stretch* is a run of consecutive
positions. Of very long data only ten evenly spread stretches are kept, and these are searched as if
they were joined. Messages still give the places that the values had in the data.

The invariant. The grades, cells and scores depend on which values occur, and never on their order.
That is what lets the tests take the values as given (see `battery/betting.py`).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.data.summaries import Chunk, Grouping
from workbench.validation.values.sample import Counts, Floats

#: An array of grades or of cells, and an array of their scores.
Codes: TypeAlias = NDArray[np.uint8]
Scores: TypeAlias = NDArray[np.float32]

#: These are the rows of the first two scores in `Arrangement.scores`.
LEVEL, MAGNITUDE = 0, 1
#: Of longer data, so many values are kept, in stretches that are evenly spread over it.
MOST_KEPT = 10 * 2**20
_KEPT_STRETCHES = 10
_LONGEST_KEPT_ROW = 2**20
_MOST_CELLS = 32
_MOST_SCORES = 4
#: A cell spans this much of the normal scores, and the outermost cells begin near the widest score.
_CELL_WIDTH = 0.25
_WIDEST_SCORE = 3.25
_VALUES_AT_ONCE = 2**16
_LOOKUP_BINS = 2**16
#: The look-up table holds this, which is no grade, for a bin that has a cut inside it.
_UNDECIDED = 255


def counts_of(codes: NDArray[Any], size: int) -> Counts:
    """Count each code below `size`, in parts, since `np.bincount` widens its input to 64 bits."""
    flat = codes.ravel()
    counts = np.zeros(size, np.int64)
    step = max(_VALUES_AT_ONCE, 4 * size)
    for start in range(0, flat.size, step):
        counts += np.bincount(flat[start : start + step], minlength=size)
    return counts


def scrambled(values: Floats) -> NDArray[np.uint64]:
    """Hash each value to 64 bits. Adding zero first makes -0.0 the same as 0.0."""
    words = (values + 0.0).view(np.uint64)
    words ^= words >> 32  # Round numbers differ only in their top bits.
    words *= np.uint64(0x9E3779B97F4A7C15)
    words ^= words >> 29
    return words


# What is kept of each chunk.


def _grades(values: Floats, cuts: Floats) -> Codes:
    """Count the cuts below each value, as `np.searchsorted` does, but several times faster.

    A few cuts are simply compared. For many, a table over evenly spaced bins answers for every bin
    that holds no cut, and only the values in the other bins need a binary search.
    """
    if cuts.size <= 8:
        return sum(((values > cut).view(np.uint8) for cut in cuts), np.zeros(values.shape, "u1"))
    span = float(cuts[-1] - cuts[0])
    if values.size < _LOOKUP_BINS or not 1e-300 < span < math.inf:
        return np.searchsorted(cuts, values).astype(np.uint8)

    def bins(x: Floats) -> NDArray[np.intp]:
        scaled = (x - cuts[0]) * ((_LOOKUP_BINS - 3) / span) + 1
        return np.asarray(scaled.clip(0, _LOOKUP_BINS - 1), np.intp)

    table = np.searchsorted(bins(cuts), np.arange(_LOOKUP_BINS)).astype(np.uint8)
    table[bins(cuts)] = _UNDECIDED
    flat = values.ravel()
    grades = np.empty(flat.size, np.uint8)
    for start in range(0, flat.size, _VALUES_AT_ONCE):
        part = flat[start : start + _VALUES_AT_ONCE]
        found = table.take(bins(part))
        undecided = np.flatnonzero(found == _UNDECIDED)
        found[undecided] = np.searchsorted(cuts, part[undecided])
        grades[start : start + part.size] = found
    return grades.reshape(values.shape)


def _identities(values: Floats) -> NDArray[np.uint32]:
    identities = np.empty(values.size, np.uint32)
    for start in range(0, values.size, _VALUES_AT_ONCE):
        part = slice(start, start + _VALUES_AT_ONCE)
        identities[part] = scrambled(values[part]) >> 32
    return identities


class Piece(NamedTuple):
    """A run of kept values, which began `start` values into the data."""

    start: int
    grades: Codes
    #: A hash of each value, equal for equal values. It is empty for an array that has no ties.
    identities: NDArray[np.uint32]


def _kept_spans(start: int, size: int, n: int) -> Iterator[tuple[int, int]]:
    """Yield the spans to keep within a chunk, which begins at `start` among n values."""
    if n <= MOST_KEPT:
        yield 0, size
        return
    length = MOST_KEPT // _KEPT_STRETCHES
    for stretch in range(_KEPT_STRETCHES):
        first = (n - length) * stretch // (_KEPT_STRETCHES - 1) - start
        if first < size and first + length > 0:
            yield max(first, 0), min(first + length, size)


def pieces_of(chunk: Chunk) -> list[Piece]:
    """Return what the searches keep of a chunk. Rows stay whole, unless longer than a stretch."""
    values = chunk.values
    grouping = chunk.grouping
    width = math.prod(values.shape[1:])
    if values.ndim == 0 or not width or (grouping.n > MOST_KEPT and width > _LONGEST_KEPT_ROW):
        values = values.ravel()
        width = 1
    may_have_ties = grouping.has_ties or not chunk.is_whole
    pieces = []
    for first, stop in _kept_spans(chunk.start, values.size, grouping.n):
        first_row = first // width
        rows = values[first_row : -(-stop // width)]
        identities = _identities(rows.ravel() if may_have_ties else np.empty(0))
        grades = _grades(rows, grouping.grade_cuts)
        pieces.append(Piece(chunk.start + first_row * width, grades, identities))
    return pieces


# The arrangement.


def _uncorrelated(score: Floats, others: list[Floats], shares: Floats) -> Floats:
    """Take the other scores out of a score, and scale what is left to variance 1."""
    for other in others:
        score = score - (score * other) @ shares * other
    return score / math.sqrt(score**2 @ shares)


def _orthonormal_powers(score: Floats, shares: Floats) -> Floats:
    """Return a score's first powers, each made uncorrelated with those before (Gram-Schmidt)."""
    found = [np.ones(score.size)]
    for _ in range(min(_MOST_SCORES, score.size - 1)):
        found.append(_uncorrelated(found[-1] * score, found, shares))
    return np.array(found[1:]).reshape(-1, score.size)


def ways_to_slice(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """List the sets of axes that may number the slices: one, all but one, or a run at an end.

    Axes of length 1 are ignored, and a plain sequence has no slices.

    >>> ways_to_slice((5, 1, 7))
    [(0,), (2,)]
    """
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    ways: list[tuple[int, ...]] = [(axis,) for axis in axes]
    ways += [tuple(run) for cut in range(1, len(axes)) for run in (axes[:cut], axes[cut:])]
    ways += [tuple(other for other in axes if other != axis) for axis in axes]
    return list(dict.fromkeys(ways)) if len(axes) > 1 else []


class Lines(NamedTuple):
    """The data as a matrix, in which every row is one line: a row, column or slice of the array."""

    cells: Codes
    grades: Codes
    #: The array's axes that a line's number counts through.
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Arrangement:
    """The kept values' grades in the shape of the data, and all that is derived from them."""

    grades: Codes
    #: The identities of each piece, which would take too much memory if they were joined.
    identities: list[NDArray[np.uint32]]
    grouping: Grouping
    #: Where each piece begins among the kept values, and where it began in the data.
    offsets: Counts
    starts: Counts
    #: Whether the rows' order means nothing, so that only the columns count as lines.
    only_columns: bool = False

    @classmethod
    def of(cls, pieces: list[Piece], grouping: Grouping, *, only_columns: bool) -> Self:
        """Join the pieces. If their rows differ in shape, the data is taken as flat."""
        parts = [piece.grades for piece in pieces]
        if len({part.shape[1:] for part in parts}) > 1:
            parts = [part.ravel() for part in parts]
        return cls(
            grades=np.concatenate(parts),
            identities=[piece.identities for piece in pieces],
            grouping=grouping,
            offsets=np.cumsum([0, *(part.size for part in parts[:-1])]),
            starts=np.array([piece.start for piece in pieces]),
            only_columns=only_columns,
        )

    @property
    def n(self) -> int:
        return self.grades.size

    # Grades, cells and scores.

    @cached_property
    def grade_counts(self) -> Counts:
        return counts_of(self.grades, self.grouping.grade_cuts.size + 1)

    @cached_property
    def middles(self) -> Floats:
        """For each grade, the share of the values that lie below the grade's middle."""
        return np.asarray((np.cumsum(self.grade_counts) - self.grade_counts / 2) / max(self.n, 1))

    def groups(self, grades: Codes) -> Codes:
        """Return each of these grades' quartile group, for tables that a reader can take in."""
        upper_ends = np.append(self.grouping.grade_cuts, np.inf)
        return np.asarray(np.searchsorted(self.grouping.cuts, upper_ends).astype(np.uint8)[grades])

    @cached_property
    def _cell_of_grade(self) -> Codes:
        """Each grade's cell. A few grades each get a cell, and many are joined by normal score."""
        occurs = self.grade_counts > 0
        if occurs.sum() <= _MOST_CELLS:
            return np.asarray(np.maximum(np.cumsum(occurs) - 1, 0), np.uint8)
        score = special.ndtri(self.middles).clip(-_WIDEST_SCORE, _WIDEST_SCORE)
        slot = np.round(score / _CELL_WIDTH)
        return np.asarray(np.searchsorted(np.unique(slot[occurs])[:-1], slot), np.uint8)

    @cached_property
    def cells(self) -> Codes:
        """Each value's cell, in the shape of the data."""
        return np.asarray(self._cell_of_grade[self.grades])

    @cached_property
    def counts(self) -> Counts:
        """How many values each cell holds. No cell is empty."""
        return np.bincount(self._cell_of_grade, self.grade_counts).astype(np.int64)

    @cached_property
    def shares(self) -> Floats:
        """Each cell's share of the values."""
        return np.asarray(self.counts / max(self.n, 1))

    @cached_property
    def scores(self) -> Floats:
        """The table of scores, with a row for each score and a column for each cell."""
        if self.counts.size < 2:
            return np.empty((0, 1))
        edges = special.ndtri(np.append(0, np.cumsum(self.counts)) / self.n)
        mean_in_cell = -np.diff(np.exp(-(edges**2) / 2)) / self.shares / math.sqrt(2 * math.pi)
        return _orthonormal_powers(mean_in_cell, self.shares)

    @cached_property
    def paired_scores(self) -> Floats:
        """The level and the magnitude, as the searches of pairs use them.

        Here the magnitude is made from the level's absolute value, and not from its square. The
        product of two squares has such heavy tails that chance alone would outshine a weak fault.
        """
        if len(self.scores) < 2:
            return self.scores
        level = self.scores[LEVEL]
        magnitude = _uncorrelated(abs(level), [np.ones(level.size), level], self.shares)
        return np.array([level, magnitude])

    @property
    def main_scores(self) -> range:
        """The numbers of the level and the magnitude, as far as the data has those scores."""
        return range(min(len(self.scores), 2))

    def scored(self, cells: Codes, score: int, *, paired: bool = False) -> Scores:
        """Replace each of these cells by one of its scores, or one of its `paired_scores`."""
        table = self.paired_scores if paired else self.scores
        return np.asarray(table[score].astype(np.float32)[cells])

    # Ways to run through the array.

    @property
    def long_axes(self) -> list[int]:
        """The axes that are longer than 1, or none if the data is only a sequence."""
        axes = [axis for axis, length in enumerate(self.grades.shape) if length > 1]
        return axes if len(axes) > 1 else []

    def along(self, values: NDArray[Any], axis: int | None) -> NDArray[Any]:
        """Flatten an array of the data's shape so that `axis` changes fastest, or as it lies."""
        return (values if axis is None else np.moveaxis(values, axis, -1)).ravel()

    def lines(self, least_length: int) -> Iterator[Lines]:
        """Yield each way to cut the array into lines that are at least so long."""
        for axes in ways_to_slice(self.grades.shape):
            if self.only_columns and 0 in axes:
                continue
            count = math.prod(self.grades.shape[axis] for axis in axes)
            if self.n // count >= least_length:
                front = range(len(axes))
                cells = np.moveaxis(self.cells, axes, front).reshape(count, -1)
                grades = np.moveaxis(self.grades, axes, front).reshape(count, -1)
                yield Lines(cells, grades, axes)

    # Words for places in the data.

    def _index_in_data(self, kept_position: int) -> list[int]:
        """Turn a flat position among the kept values into an index of the user's data."""
        piece = int(np.searchsorted(self.offsets, kept_position, "right")) - 1
        position = int(self.starts[piece] + kept_position - self.offsets[piece])
        row, rest = divmod(position, math.prod(self.grades.shape[1:]))
        return [row, *map(int, np.unravel_index(rest, self.grades.shape[1:]))]

    def _place_name(self, position: int, axis: int | None) -> str:
        """Name a position in the sequence that `along` gives, as the user would index the data."""
        shape = self.grades.shape
        if axis is not None:
            rest, along_axis = divmod(position, shape[axis])
            index = list(np.unravel_index(rest, shape[:axis] + shape[axis + 1 :]))
            index.insert(axis, np.intp(along_axis))
            position = int(np.ravel_multi_index(index, shape))
        found = self._index_in_data(position)
        return f"element {found}" if self.long_axes else f"position {sum(found):,}"

    def describe_stretch(self, start: int, stop: int, axis: int | None = None) -> str:
        """Say where a fault lies, in words to follow a verb, or nothing if nearly everywhere."""
        if stop - start > 0.8 * self.n:
            return ""
        return f" from about {self._place_name(start, axis)} to {self._place_name(stop - 1, axis)}"

    def line_names(self, lines: Lines, *numbers: int) -> str:
        """Name one line or two, as in "Column 85", "Rows 3 and 7" or "Slice [:, 2, :]"."""
        shape = self.grades.shape
        names = []
        for number in numbers:
            index = np.zeros(len(shape), np.intp)
            index[list(lines.axes)] = np.unravel_index(number, [shape[a] for a in lines.axes])
            found = self._index_in_data(int(np.ravel_multi_index(tuple(index), shape)))
            shown = [str(at) if axis in lines.axes else ":" for axis, at in enumerate(found)]
            names.append(shown[lines.axes[0]] if len(shape) == 2 else f"[{', '.join(shown)}]")
        noun = ("Row", "Column")[lines.axes[0]] if len(shape) == 2 else "Slice"
        return f"{noun} {names[0]}" if len(names) == 1 else f"{noun}s {' and '.join(names)}"
