"""What rows hold, wherever they hold it: their values, and which value follows which.

A token that one sampler never emits, or a step of a chain that is slightly too likely, may be too
rare in any one column to show there. So we sort the places of a row into *cells*, by the value at
the place or by the pair of values that begins there, and give each cell a weight. A row's feature
is the sum of its weights. Three kinds of weights are tried:

- 1 for a single cell, which finds one token or step that is off. It pays for every cell.
- 1 for every cell that is rare in the pooled rows, which finds a vocabulary that is cut short. It
  pays for every meaning of "rare".
- The log of how much commoner the cell is in a, which adds up many small differences. These
  weights are learnt on half of the rows, and tested on the other half.

The counts of cells only guide the search. A row may hold one token many times, so the p-value must
come from the rows, and never from those counts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.rows.table import PooledRows, largest, scrambled, worst_of
from workbench.validation.values.sample import Counts, Floats

_MOST_CELLS, _NOMINEES = 2**22, 3


@dataclass(frozen=True)
class _Cells:
    """keys(rows) gives each place a whole number below `possible`, which `name` puts in words."""

    table: PooledRows
    keys: Callable[[slice], Counts]
    possible: int
    name: Callable[[int], str]
    plural: str
    code: str

    @property
    def count(self) -> int:
        return min(self.possible, _MOST_CELLS, 4 * self.table.values.size)

    def of(self, rows: slice) -> Counts:
        """Where there are too many keys, a hash makes some of them share a cell."""
        keys = self.keys(rows)
        if self.possible == self.count:
            return keys
        return ((scrambled(keys.view(np.uint64)) >> 32) * self.count >> 32).view(np.int64)

    def tally(self, start: int, stop: int) -> Floats:
        counts = np.zeros(self.count)
        for rows in self.table.row_blocks(slice(start, stop)):
            np.add.at(counts, self.of(rows).ravel(), 1.0)
        return counts

    def commonest_key(self, cell: int, holders: NDArray[Any]) -> int:
        """`holders` says how often each row holds the cell."""
        if self.possible == self.count:
            return cell
        rows = [slice(row, row + 1) for row in np.flatnonzero(holders)[:32]]
        found = [self.keys(row)[self.of(row) == cell] for row in rows]
        keys, times = np.unique(np.concatenate(found), return_counts=True)
        return int(keys[times.argmax()])


def _ratings(in_a: Floats, in_both: Floats, share: float) -> Floats:
    return (in_a - share * in_both) ** 2 / (in_both + 1)


def _searches(cells: _Cells) -> Iterator[list[Result]]:
    table = cells.table
    training = table.training_rows
    a_training = cells.tally(training.start, table.n)
    b_training = cells.tally(table.n, training.stop)
    in_a = a_training + cells.tally(0, training.start)
    in_both = in_a + b_training + cells.tally(training.stop, table.total)
    share = table.n / table.total

    singles = [own for own in largest(_ratings(in_a, in_both, share), _NOMINEES) if in_both[own]]
    bands = np.frexp(np.maximum(in_both - 1, 0))[1]
    a_rare, both_rare = (np.bincount(bands, own).cumsum() for own in (in_a, in_both))
    band = int(_ratings(a_rare, both_rare, share).argmax())
    is_rare = bands <= band
    # Each cell starts with two imagined places, so that one seen once gets a modest weight.
    weights = np.log((a_training / share + 2) / (b_training / (1 - share) + 2)).astype(np.float32)

    features = np.empty((len(singles) + 2, table.total), np.float32)
    for rows in table.row_blocks():
        held = cells.of(rows)
        terms = [*(held == cell for cell in singles), is_rare[held], weights[held]]
        features[:, rows] = [own.sum(axis=1) for own in terms]
    *of_singles, rare, learnt = features

    results = []
    for cell, feature in zip(singles, of_singles, strict=True):
        name = cells.name(cells.commonest_key(cell, feature))
        text = f"The mean number of times that a row holds {name} is {table.means(feature)}."
        among = int(np.count_nonzero(in_both))
        results.append(table.nominated(feature, among, Alarm(cells.code, text)))
    yield results
    text = (
        f"Rare {cells.plural} differ. Of those that come at most {2**band:,} times in all, the "
        f"mean number in a row is {table.means(rare)}."
    )
    yield [table.nominated(rare, a_rare.size, Alarm("rare-classes-off", text))]
    text = (
        f"Many {cells.plural} differ a little: those that are commoner in half of a's rows are "
        "commoner in the other half too."
    )
    yield [table.held_out(learnt, Alarm(cells.code, text))]


def values_in_rows(table: PooledRows) -> Result:
    count = table.code_count

    def anywhere(rows: slice) -> Counts:
        return table.codes[rows].astype(np.int64)

    def by_column(rows: slice) -> Counts:
        return anywhere(rows) + count * np.arange(table.width)

    def placed_name(key: int) -> str:
        return f"{table.code_name(key % count)} in column {table.column_name(key // count)}"

    kinds = [
        _Cells(table, anywhere, count, table.code_name, "values", "counts-off"),
        _Cells(
            table, by_column, count * table.width, placed_name, "values of columns", "counts-off"
        ),
    ]
    searches = [search for cells in kinds for search in _searches(cells)]
    return worst_of(searches, "The rows of both samples hold each value as often.")


def successions(table: PooledRows) -> Result:
    count = table.code_count

    def keys(rows: slice) -> Counts:
        codes = table.codes[rows].astype(np.int64)
        return codes[:, :-1] * count + codes[:, 1:]

    def name(key: int) -> str:
        return " followed by ".join(map(table.code_name, divmod(key, count)))

    cells = _Cells(table, keys, count**2, name, "pairs of neighbours", "succession-differs")
    return worst_of(_searches(cells), "Values follow each other alike in the rows of both.")
