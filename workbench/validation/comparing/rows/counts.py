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

#: The counts of at most so many cells are kept.
_MOST_CELLS = 2**22
#: So many single cells, those whose counts differ most, are tested.
_NOMINEES = 3
#: To name a cell that several keys share, the keys are read from so many rows that hold it.
_ROWS_FOR_A_NAME = 32


@dataclass(frozen=True)
class _PlaceCells:
    """One way to sort the places of a row into cells."""

    table: PooledRows
    #: For a slice of rows, this gives each place a *key*: a whole number below `possible_keys`.
    keys: Callable[[slice], Counts]
    possible_keys: int
    #: This puts a key in words, such as "'cat' followed by 'sat'".
    name: Callable[[int], str]
    #: What messages call the keys, such as "pairs of neighbours".
    plural: str
    #: The code of a finding that fails.
    code: str

    @property
    def count(self) -> int:
        """The number of cells."""
        return min(self.possible_keys, _MOST_CELLS, 4 * self.table.values.size)

    def of(self, rows: slice) -> Counts:
        """Return each place's cell. If keys are too many, a hash makes some share a cell."""
        keys = self.keys(rows)
        if self.possible_keys == self.count:
            return keys
        # A 32-bit hash times the count, over 2**32, is a whole number below the count.
        hashes = scrambled(keys.view(np.uint64)) >> 32
        return ((hashes * self.count) >> 32).view(np.int64)

    def tally(self, start: int, stop: int) -> Floats:
        """Count the places that fall in each cell, in the rows from `start` to `stop`."""
        counts = np.zeros(self.count)
        for rows in self.table.row_blocks(slice(start, stop)):
            np.add.at(counts, self.of(rows).ravel(), 1.0)
        return counts

    def commonest_key(self, cell: int, holders: NDArray[Any]) -> int:
        """Return the key to name a cell by. `holders` says how often each row holds the cell."""
        if self.possible_keys == self.count:
            return cell
        rows = [slice(row, row + 1) for row in np.flatnonzero(holders)[:_ROWS_FOR_A_NAME]]
        found = [self.keys(row)[self.of(row) == cell] for row in rows]
        keys, times = np.unique(np.concatenate(found), return_counts=True)
        return int(keys[times.argmax()])


def _ratings(in_a: Floats, in_both: Floats, share: float) -> Floats:
    """Rate counts by how far a's part lies from its share, much as Pearson's terms do."""
    return (in_a - share * in_both) ** 2 / (in_both + 1)


def _searches(cells: _PlaceCells) -> Iterator[list[Result]]:
    """Yield the results for each kind of weights: single cells, rare cells, and learnt ones."""
    table = cells.table
    training = table.training_rows
    a_training = cells.tally(training.start, table.n)
    b_training = cells.tally(table.n, training.stop)
    in_a = a_training + cells.tally(0, training.start)
    in_both = in_a + b_training + cells.tally(training.stop, table.total)
    share = table.n / table.total

    nominees = largest(_ratings(in_a, in_both, share), _NOMINEES)
    singles = [cell for cell in nominees if in_both[cell]]
    # A cell's band is the least k such that the pool holds it at most 2**k times.
    bands = np.frexp(np.maximum(in_both - 1, 0))[1]
    a_rare, both_rare = (np.bincount(bands, counts).cumsum() for counts in (in_a, in_both))
    band = int(_ratings(a_rare, both_rare, share).argmax())
    is_rare = bands <= band
    # Each cell starts with two imagined places, so that one seen once gets a modest weight.
    weights = np.log((a_training / share + 2) / (b_training / (1 - share) + 2)).astype(np.float32)

    features = np.empty((len(singles) + 2, table.total), np.float32)
    for rows in table.row_blocks():
        held = cells.of(rows)
        terms = [*(held == cell for cell in singles), is_rare[held], weights[held]]
        features[:, rows] = [term.sum(axis=1) for term in terms]
    *of_singles, rare, learnt = features

    results = []
    for cell, feature in zip(singles, of_singles, strict=True):
        name = cells.name(cells.commonest_key(cell, feature))
        text = (
            f"The mean number of times that a row holds {name} is {table.describe_means(feature)}."
        )
        among = int(np.count_nonzero(in_both))
        results.append(table.judge_nominee(feature, among, Alarm(cells.code, text)))
    yield results
    text = (
        f"Rare {cells.plural} differ. Of those that come at most {2**band:,} times in all, the "
        f"mean number in a row is {table.describe_means(rare)}."
    )
    yield [table.judge_nominee(rare, a_rare.size, Alarm("rare-classes-off", text))]
    text = (
        f"Many {cells.plural} differ a little: those that are commoner in half of a's rows are "
        "commoner in the other half too."
    )
    yield [table.judge_held_out(learnt, Alarm(cells.code, text))]


def values_in_rows(table: PooledRows) -> Result:
    """Compare how often a row holds each value: anywhere in the row, and in each column."""
    count = table.code_count

    def anywhere(rows: slice) -> Counts:
        return table.codes[rows].astype(np.int64)

    def by_column(rows: slice) -> Counts:
        return anywhere(rows) + count * np.arange(table.width)

    def placed_name(key: int) -> str:
        return f"{table.code_name(key % count)} in column {table.column_name(key // count)}"

    kinds = [
        _PlaceCells(table, anywhere, count, table.code_name, plural="values", code="counts-off"),
        _PlaceCells(
            table,
            by_column,
            count * table.width,
            placed_name,
            plural="values of columns",
            code="counts-off",
        ),
    ]
    searches = [search for cells in kinds for search in _searches(cells)]
    return worst_of(searches, "The rows of both samples hold each value as often.")


def successions(table: PooledRows) -> Result:
    """Compare how often each value is followed by each other value, along a row."""
    count = table.code_count

    def keys(rows: slice) -> Counts:
        codes = table.codes[rows].astype(np.int64)
        return codes[:, :-1] * count + codes[:, 1:]

    def name(key: int) -> str:
        return " followed by ".join(map(table.code_name, divmod(key, count)))

    cells = _PlaceCells(
        table, keys, count**2, name, plural="pairs of neighbours", code="succession-differs"
    )
    return worst_of(_searches(cells), "Values follow each other alike in the rows of both.")
