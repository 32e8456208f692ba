"""Dependence among three columns or more, of which every two may look independent.

Toss two fair coins, and let a third bit be 1 when they differ. Any two of the three bits are
independent, and yet the number of ones among them is always even.

So we reduce each value to a bit: whether it is above its column's middle, or whether it is odd. The
law of a row of bits is fixed by its *parities*: for each set of columns, the chance that an odd
number of their bits is set. So if two such laws differ at all, some parity differs. There are
2**width parities, and three searches cover different parts of them:

- The Walsh-Hadamard transform gives every parity of a window of neighbouring columns.
- Matrix products give the parity of every three columns, however far apart.
- Gaussian elimination, modulo 2, finds a set of any size whose parity never changes, such as a
  checksum. It runs on half of the rows, and its find is tested on the other half.

The first two multiply their p-values by the number of parities that they cover.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.differences import nothing_found
from workbench.validation.comparing.rows.table import PooledRows, worst_of
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing

#: A row up to this wide is one window. A wider row has windows of `_WINDOW` columns, which overlap
#: by half.
_WHOLE_WINDOW = 18
_WINDOW = 12
#: Every three columns are searched in rows up to this wide.
_WIDEST_FOR_TRIPLES = 400
#: That search reads rows of each sample until rows * width**3, or else rows * width, reaches these.
_TRIPLE_PRODUCTS = 2**36
_TRIPLE_VALUES = 2**21
#: One elimination takes at most so many columns, and fewer if their number times the row's width
#: would exceed `_ELIMINATION_STEPS`.
_MOST_ELIMINATED = 2048
_ELIMINATION_STEPS = 2**24
#: An elimination has at least so many more rows than columns, and at most so many more.
_SPARE_ROWS = 24
_MOST_SPARE_ROWS = 256


class _RowBits(NamedTuple):
    """One bit for each value. `meaning` says what it is for the bit to be set."""

    table: PooledRows
    are_set: NDArray[np.bool_]
    meaning: str

    def parity(self, columns: Sequence[int]) -> tuple[NDArray[np.bool_], Alarm]:
        """Return whether each row has an odd number of these columns' bits set, and an alarm."""
        is_odd = np.logical_xor.reduce(self.are_set[:, columns], axis=1)
        names = listing(map(self.table.column_name, columns))
        text = (
            f"Columns {names} go together differently. The share of rows in which an odd number "
            f"of these {len(columns):,} {self.meaning} is {self.table.describe_means(is_odd)}."
        )
        return is_odd, Alarm("parity-differs", text)

    def judge_nominee(self, columns: Sequence[int], among: int) -> Result:
        """Test the parity of these columns, which a search picked from `among` parities."""
        is_odd, alarm = self.parity(columns)
        return self.table.judge_nominee(is_odd, among, alarm, columns)


def _kinds_of_bits(table: PooledRows) -> Iterator[_RowBits]:
    """Yield each way to reduce a value to a bit: by size, and for whole numbers by oddness."""
    # A rule about signs holds exactly at 0, and only nearly at the median of the data. So a column
    # is split at 0, unless its count of positive values is five standard deviations from a half.
    are_high = table.values > 0
    imbalance = abs(are_high.sum(axis=0) - table.total / 2)
    off_centre = imbalance > 2.5 * math.sqrt(table.total)
    are_high[:, off_centre] = table.scores[:, off_centre] > 0
    yield _RowBits(table, are_high, "are high for their column")
    if table.is_discrete and table.code_count > 2:
        are_odd = (table.values.astype(np.uint8) & 1).view(np.bool_)
        meaning = "are odd" if table.labels is None else "have an odd place in sorted order"
        yield _RowBits(table, are_odd, meaning)


def _walsh_hadamard(weights: Floats) -> Floats:
    """Turn a weight for each pattern of bits into a signed sum for each set of bits.

    Entry s of the result adds up all the weights, and negates those of the patterns that have an
    odd number of ones among the bits of s. Each pass of the loop deals with one bit.

    >>> _walsh_hadamard(np.array([1.0, 0.0, 0.0, 1.0]))  # two bits that are always equal
    array([2., 0., 0., 2.])
    """
    for _ in range(weights.size.bit_length() - 1):
        even, odd = weights[::2], weights[1::2]
        weights = np.concatenate([even + odd, even - odd])
    return weights


def _window_starts(width: int, size: int) -> list[int]:
    """Return the first columns of windows that overlap by half, and together cover a row."""
    return [*range(0, width - size, size // 2), width - size]


def _columns_of_mask(mask: int, start: int) -> list[int]:
    """List the columns whose bits are set in the mask, where bit 0 stands for column `start`."""
    return [start + i for i in range(mask.bit_length()) if (mask >> i) & 1]


def _windows(bits: _RowBits) -> Iterator[Result]:
    """Test the parity that differs most, of three or more columns within one window."""
    table = bits.table
    size = table.width if table.width <= _WHOLE_WINDOW else _WINDOW
    starts = _window_starts(table.width, size)
    contrast = table.contrast(slice(0, table.total))
    place_values = 2 ** np.arange(size, dtype=np.float32)
    is_beyond_pairs = np.bitwise_count(np.arange(2**size)) > 2
    suspects = []
    for start in starts:
        patterns = (bits.are_set[:, start : start + size] @ place_values).astype(np.intp)
        # A pattern's weight is its share of a's rows, less its share of b's.
        weights = np.bincount(patterns, contrast, 2**size).astype(np.float64)
        gaps = abs(_walsh_hadamard(weights)) * is_beyond_pairs
        suspects.append((gaps.max(), start, int(gaps.argmax())))
    _, start, chosen = max(suspects)
    columns = _columns_of_mask(chosen, start)
    yield bits.judge_nominee(columns, len(starts) * 2**size)


def _triple_rows(table: PooledRows) -> slice:
    """Return the rows that the search among every three columns can afford to read."""
    return table.middle_rows(min(_TRIPLE_PRODUCTS // table.width**3, _TRIPLE_VALUES // table.width))


def _triples(bits: _RowBits) -> Iterator[Result]:
    """Test the parity that differs most, of any three columns.

    With bits written as -1 and 1, the product of three gives their parity. So for each first
    column, one matrix product rates it together with every two later columns.
    """
    table = bits.table
    if not _WHOLE_WINDOW < table.width <= _WIDEST_FOR_TRIPLES:
        return
    rows = _triple_rows(table)
    signs = np.ascontiguousarray(bits.are_set[rows].T) * np.float32(2) - 1
    contrast = table.contrast(rows)[rows]
    suspects = []
    for first in range(table.width - 2):
        later = signs[first + 1 :]
        gaps = np.triu(abs((later * (contrast * signs[first])) @ later.T), 1)
        second, third = divmod(int(gaps.argmax()), len(later))
        suspects.append((gaps.max(), [first, first + 1 + second, first + 1 + third]))
    yield bits.judge_nominee(max(suspects)[1], math.comb(table.width, 3))


def _as_integers(bits: NDArray[np.bool_]) -> list[int]:
    """Pack each column of bits into one long integer, so that ^ adds two columns modulo 2."""
    return [int.from_bytes(packed.tobytes()) for packed in np.packbits(bits.T, axis=1)]


def _fixed_parities(rows: NDArray[np.bool_], other: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Find sets of columns whose parity is the same in all `rows`, by Gaussian elimination.

    For each set, yield the number of `other` rows that have the opposite parity, and a mask with a
    bit for each column of the set.

    We first add row 0 to every row, modulo 2. A set's parity is then fixed exactly if its columns
    add up to zero. Each column in turn has earlier ones added to it, until its top bit is one that
    no earlier column leads with, or until it is zero and so has given such a set.
    """
    width = rows.shape[1]
    # From the top, an integer holds a column's bits in `rows`, its bits in `other`, and the mask.
    # Only the first part steers the elimination. The lower bits are carried along by each addition.
    carried = width + 8 * math.ceil(len(other) / 8)
    in_rows = _as_integers(rows ^ rows[0])
    in_other = _as_integers(other ^ rows[0])
    by_top_bit: dict[int, int] = {}
    for column in range(width):
        vector = (in_rows[column] << carried) | (in_other[column] << width) | (1 << column)
        while vector.bit_length() in by_top_bit:
            vector ^= by_top_bit[vector.bit_length()]
        if vector.bit_length() > carried:
            by_top_bit[vector.bit_length()] = vector
        else:
            yield (vector >> width).bit_count(), vector & ((1 << width) - 1)


def _elimination_span(table: PooledRows) -> int:
    """Return how many columns one elimination takes.

    They must be fewer than the rows, or luck alone would fix some parity.
    """
    affordable = min(_MOST_ELIMINATED, _ELIMINATION_STEPS // table.width)
    return min(table.width, affordable, min(table.sizes) // 2 - _SPARE_ROWS)


def _checksums(bits: _RowBits) -> Iterator[Result]:
    """Test a parity that is fixed in one sample's training rows, and most broken in the other's."""
    table = bits.table
    span = _elimination_span(table)
    if span <= _WINDOW or table.width <= _WHOLE_WINDOW:
        return
    count = min(min(table.sizes) // 2, span + _MOST_SPARE_ROWS)
    of_a = bits.are_set[table.n - count : table.n]
    of_b = bits.are_set[table.n : table.n + count]
    suspects = []
    for start in _window_starts(table.width, span):
        window = slice(start, start + span)
        for rows, other in ((of_a, of_b), (of_b, of_a)):
            for broken, mask in _fixed_parities(rows[:, window], other[:, window]):
                if mask.bit_count() > 2:
                    suspects.append((broken, start, mask))
    if not suspects:
        # The search still takes its share of alpha, which must not depend on what it finds.
        yield nothing_found()
        return
    _, start, mask = max(suspects)
    is_odd, alarm = bits.parity(_columns_of_mask(mask, start))
    is_commoner_in_a = table.contrast(table.training_rows) @ is_odd > 0
    yield table.judge_held_out(is_odd if is_commoner_in_a else ~is_odd, alarm)


def parities(table: PooledRows) -> Result:
    """Run the three searches on each kind of bit. They share alpha equally where they apply."""
    kinds = _kinds_of_bits(table) if table.width > 2 else ()
    searches = [list(search(bits)) for bits in kinds for search in (_windows, _triples, _checksums)]
    return worst_of(searches, "No parity of three or more columns that was tried differs.")


def left_out(table: PooledRows) -> Iterator[str]:
    """Yield phrases for what the searches for parities did not look at."""
    if table.width <= _WHOLE_WINDOW:
        return
    rows = _triple_rows(table)
    count = rows.stop - rows.start
    if table.width <= _WIDEST_FOR_TRIPLES and count < table.total:
        yield f"all but {count:,} of the rows, in the search among every three columns"
    fewest = "four" if table.width <= _WIDEST_FOR_TRIPLES else "three"
    text = f"parities of {fewest} or more columns that are not within {_WINDOW // 2 + 1} neighbours"
    span = _elimination_span(table)
    if span == table.width:
        text += ", unless they never change"
    elif span > _WINDOW:
        text += f", unless they never change and are within {span // 2:,}"
    yield text
