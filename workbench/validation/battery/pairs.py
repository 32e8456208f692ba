"""Tables of neighbouring values, which the tests of serial and axis dependence share.

Neighbours are the likeliest values to depend on each other, so all of them are counted, however
long a stream is. Each value is reduced to its *group*, which is its quartile as nearly as ties
allow. A table counts the pairs by the first value's group (the row) and the second's (the column).

No table uses a value twice. So the neighbours in a, b, c, d, e make two tables: one of (a, b) and
(c, d), and one of (b, c) and (d, e).

Why the p-value is valid. If the values are independent draws from one law, every way to match a
table's first values with its second values is equally likely. Given its row and column totals, the
table then has the law that `exact.independence_pvalue` assumes, and that function's bound holds for
any number of pairs. Overlapping pairs would break this. Because the totals are taken as given, the
test judges only the order of the values, whether or not their distribution is right.

How alpha is shared. The tables have half of their test's alpha, in equal parts. Only the table with
the largest Pearson statistic gets a p-value, which is multiplied by the number of tables. The other
half is for the bets, which may be on any lag (see `lags.py`) and have already paid for their
search. So the test's p-value is twice the smaller of the tables' and the best bet's.

Source. This is the textbook test of independence in a table, with the bound of `exact.py` in place
of the chi-square approximation.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Evidence, Result
from workbench.validation.battery.betting import Pattern, Winnings, strongest
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.data.arrangement import counts_of
from workbench.validation.data.summaries import Grouping, Sums
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A chunk with fewer pairs for a table adds nothing to that table.
LEAST_PAIRS = 8


def pair_table(first: NDArray[np.uint8], second: NDArray[np.uint8], grouping: Grouping) -> Counts:
    """Count pairs by the group of their first value (the row) and of their second (the column)."""
    size = grouping.shares.size
    return counts_of(first * size + second, size * size).reshape(size, size)


def _expected(table: Counts) -> Floats:
    """Return the counts that independence would give, with the table's row and column totals."""
    return np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))


def _pearson_terms(table: Counts) -> Floats:
    expected = _expected(table)
    return np.asarray((table - expected) ** 2 / np.where(expected > 0, expected, 1))


def table_nats(table: Counts) -> float:
    """Return the log of how much likelier a table is under its own shares than if independent."""
    return float(special.kl_div(table, _expected(table)).sum())


def describe_pairs(
    table: Counts, grouping: Grouping, pairs_name: str, where: str = ""
) -> tuple[str, dict[str, Any]]:
    """Return a sentence on the table's most unusual entry, and the details that its chart needs."""
    names = grouping.names
    expected = _expected(table)
    first, second = divmod(int(_pearson_terms(table).argmax()), len(names))
    text = (
        f"{pairs_name} depend on each other{where}: one {names[first]} is followed by one "
        f"{names[second]} in {table[first, second]:,} pairs, where about "
        f"{amount(expected[first, second])} should be."
    )
    return text, {"pairs": pairs_name, "observed": table.tolist(), "expected": expected.tolist()}


def judge_pairs(
    evidence: Evidence,
    tables: Sums,
    bets: Iterable[Pattern],
    *,
    code: str,
    pairs_name: str,
    pass_message: str,
) -> Result:
    """Judge the neighbours' tables and a search's bets, with half of alpha for each.

    A key of `tables` holds a lag or an axis, and the index at which the table's pairs start.
    `pairs_name` has a field {} for that lag or axis, as in "Values {} apart".
    """
    grouping = evidence.grouping
    if grouping is None or len(grouping.names) < 2:
        raise CannotRun("All values are equal, so they have no order to judge.")
    if not tables:
        raise CannotRun(f"It needs {LEAST_PAIRS} pairs of finite values.")
    pearsons = {key: float(_pearson_terms(table).sum()) for key, table in tables.items()}
    worst = max(tables, key=pearsons.__getitem__)
    text, details = describe_pairs(tables[worst], grouping, pairs_name.format(worst[0]))
    share_of_a_table = 1 / len(tables)
    # Half of Pearson's statistic is about the table's worth in nats, as a bet's strength is.
    neighbours = Winnings(
        pvalue=combined([independence_pvalue(tables[worst])], share_of_a_table),
        strength=pearsons[worst] / 2,
    )
    found = strongest([Pattern(neighbours, code, text, details), *bets])
    statistic = found.winnings.strength
    textbook_pvalue = None
    if found.winnings is neighbours:
        statistic = pearsons[worst]
        freedom = (len(grouping.names) - 1) ** 2
        textbook_pvalue = combined([stats.chi2.sf(statistic, freedom)], share_of_a_table)
    return Result(
        statistic=statistic,
        pvalue=combined([found.winnings.pvalue], 0.5),
        pass_message=pass_message,
        alarm=Alarm(code, found.text),
        textbook_pvalue=textbook_pvalue,
        details=found.details or {},
        strength=found.winnings.strength,
    )


def draw_pairs(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.pair_table(details["observed"], details["expected"], ax)
    relation = "look independent" if code == CONSISTENT else "depend on each other"
    return f"{details['pairs']} {relation}"
