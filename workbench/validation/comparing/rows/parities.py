"""Dependence among three columns or more, of which every two may look independent.

Reduce each value to a bit: whether it is above its column's middle, or whether it is odd. The law
of a row of bits is fixed by its *parities*: for each set of columns, the chance that an odd number
of their bits is set. So if two such laws differ at all, some parity differs. There are 2**width
parities, and three searches cover different parts of them:

- The Walsh-Hadamard transform gives every parity of a window of neighbouring columns.
- Matrix products give the parity of every three columns, however far apart.
- Gaussian elimination, modulo 2, finds a set of any size whose parity never changes, such as a
  checksum. It runs on half of the rows, and its find is tested on the other half.

The first two pay for every parity that they cover.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.rows.table import PooledRows, worst_of
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing

#: A row up to this wide is one window. A wider one has windows that overlap by half.
_WHOLE_WINDOW, _WINDOW = 18, 12
_WIDEST_FOR_TRIPLES, _TRIPLE_PRODUCTS = 400, 2**36
_MOST_ELIMINATED, _SPARE_ROWS, _ELIMINATION_STEPS = 2048, 24, 2**24


class _RowBits(NamedTuple):
    """One bit for each value. `meaning` says what it is for the bit to be set."""

    table: PooledRows
    are_set: NDArray[np.bool_]
    meaning: str

    def parity(self, columns: Sequence[int]) -> tuple[NDArray[np.bool_], Alarm]:
        is_odd = np.logical_xor.reduce(self.are_set[:, columns], axis=1)
        names = listing(map(self.table.column_name, columns))
        text = (
            f"Columns {names} go together differently. The share of rows in which an odd number "
            f"of these {len(columns):,} {self.meaning} is {self.table.means(is_odd)}."
        )
        return is_odd, Alarm("parity-differs", text)

    def nominated(self, columns: Sequence[int], among: int) -> Result:
        is_odd, alarm = self.parity(columns)
        return self.table.nominated(is_odd, among, alarm, columns)


def _kinds_of_bits(table: PooledRows) -> Iterator[_RowBits]:
    # A rule about signs holds exactly at 0, and only nearly at the median of the data.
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
    """Entry s of the result adds the weights of all patterns, each signed by its parity in s."""
    for _ in range(weights.size.bit_length() - 1):
        even, odd = weights[::2], weights[1::2]
        weights = np.concatenate([even + odd, even - odd])
    return weights


def _windows(bits: _RowBits) -> Iterator[Result]:
    table = bits.table
    size = table.width if table.width <= _WHOLE_WINDOW else _WINDOW
    starts = [*range(0, table.width - size, size // 2), table.width - size]
    contrast = table.contrast(slice(0, table.total))
    place_values = 2 ** np.arange(size, dtype=np.float32)
    is_beyond_pairs = np.bitwise_count(np.arange(2**size)) > 2
    suspects = []
    for start in starts:
        patterns = (bits.are_set[:, start : start + size] @ place_values).astype(np.intp)
        weights = np.bincount(patterns, contrast, 2**size).astype(np.float64)
        gaps = abs(_walsh_hadamard(weights)) * is_beyond_pairs
        suspects.append((gaps.max(), start, int(gaps.argmax())))
    _, start, chosen = max(suspects)
    columns = [start + i for i in range(size) if chosen >> i & 1]
    yield bits.nominated(columns, len(starts) * 2**size)


def _triple_rows(table: PooledRows) -> slice:
    return table.some_rows(min(_TRIPLE_PRODUCTS // table.width**3, 2**21 // table.width))


def _triples(bits: _RowBits) -> Iterator[Result]:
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
    yield bits.nominated(max(suspects)[1], math.comb(table.width, 3))


def _as_integers(bits: NDArray[np.bool_]) -> list[int]:
    """Each column of bits as one long integer, so that ^ adds two columns modulo 2."""
    return [int.from_bytes(own.tobytes()) for own in np.packbits(bits.T, axis=1)]


def _fixed_parities(own: NDArray[np.bool_], other: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Sets of columns whose parity is the same in all `own` rows, each as a mask of its columns.

    Before each mask stands the number of `other` rows in which that parity is different.
    """
    width = own.shape[1]
    # From the top, an integer holds a column's own rows, its other rows, and the mask.
    carried = width + 8 * math.ceil(len(other) / 8)
    of_own, of_other = (_as_integers(rows ^ own[0]) for rows in (own, other))
    pivots: dict[int, int] = {}
    for column in range(width):
        vector = of_own[column] << carried | of_other[column] << width | 1 << column
        while (top := vector.bit_length()) in pivots:
            vector ^= pivots[top]
        if top > carried:
            pivots[top] = vector
        else:
            yield (vector >> width).bit_count(), vector & (1 << width) - 1


def _elimination_span(table: PooledRows) -> int:
    """How many columns one elimination takes. With as many as rows, luck would fix some parity."""
    affordable = min(_MOST_ELIMINATED, _ELIMINATION_STEPS // table.width)
    return min(table.width, affordable, min(table.sizes) // 2 - _SPARE_ROWS)


def _checksums(bits: _RowBits) -> Iterator[Result]:
    table = bits.table
    span = _elimination_span(table)
    if span <= _WINDOW or table.width <= _WHOLE_WINDOW:
        return
    count = min(min(table.sizes) // 2, span + 256)
    of_a = bits.are_set[table.n - count : table.n]
    of_b = bits.are_set[table.n : table.n + count]
    suspects = [
        (broken, start, mask)
        for start in [*range(0, table.width - span, span // 2), table.width - span]
        for own, other in ((of_a, of_b), (of_b, of_a))
        for broken, mask in _fixed_parities(*(x[:, start : start + span] for x in (own, other)))
        if mask.bit_count() > 2
    ]
    if not suspects:
        yield Result(0.0, 1.0, "", Alarm("", ""))
        return
    _, start, mask = max(suspects)
    is_odd, alarm = bits.parity([start + i for i in range(span) if mask >> i & 1])
    is_commoner_in_a = table.contrast(table.training_rows) @ is_odd > 0
    yield table.held_out(is_odd if is_commoner_in_a else ~is_odd, alarm)


def parities(table: PooledRows) -> Result:
    kinds = _kinds_of_bits(table) if table.width > 2 else ()
    searches = [list(search(bits)) for bits in kinds for search in (_windows, _triples, _checksums)]
    return worst_of(searches, "No parity of three or more columns that was tried differs.")


def left_out(table: PooledRows) -> Iterator[str]:
    """What the searches for parities did not look at."""
    if table.width <= _WHOLE_WINDOW:
        return
    rows = _triple_rows(table)
    if table.width <= _WIDEST_FOR_TRIPLES and (count := rows.stop - rows.start) < table.total:
        yield f"all but {count:,} of the rows, in the search among every three columns"
    fewest = "four" if table.width <= _WIDEST_FOR_TRIPLES else "three"
    text = f"parities of {fewest} or more columns that are not within {_WINDOW // 2 + 1} neighbours"
    if (span := _elimination_span(table)) == table.width:
        text += ", unless they never change"
    elif span > _WINDOW:
        text += f", unless they never change and are within {span // 2:,}"
    yield text
