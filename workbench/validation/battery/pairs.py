"""What the tests of serial and axis dependence share.

Neighbours are the likeliest values to depend on each other, so all of them are counted, however
long a stream is. Pairs go in a table by their quartiles, and no table uses a value twice. The test
takes the table's totals as given, so it judges the order alone, whatever the distribution. Every
other lag is left to the search in `lags.py`.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Chart, Evidence, Result
from workbench.validation.battery.betting import Pattern, Winnings, strongest
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.data.arrangement import counts_of
from workbench.validation.data.summaries import Grouping, Sums
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_PAIRS = 8


def pair_table(first: NDArray[np.uint8], second: NDArray[np.uint8], grouping: Grouping) -> Counts:
    size = grouping.shares.size
    return counts_of(first * size + second, size * size).reshape(size, size)


def _expected(table: Counts) -> Floats:
    return np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))


def _pearson_terms(table: Counts) -> Floats:
    expected = _expected(table)
    return np.asarray((table - expected) ** 2 / np.where(expected > 0, expected, 1))


def table_nats(table: Counts) -> float:
    """The log likelihood ratio of the table's own shares, against independence."""
    return float(special.kl_div(table, _expected(table)).sum())


def describe_pairs(
    table: Counts, grouping: Grouping, pairs: str, where: str = ""
) -> tuple[str, dict[str, Any]]:
    """A sentence on the table's most unusual entry, and the details from which it is drawn."""
    names, expected = grouping.names, _expected(table)
    first, second = divmod(int(_pearson_terms(table).argmax()), len(names))
    text = (
        f"{pairs} depend on each other{where}: one {names[first]} is followed by one "
        f"{names[second]} in {table[first, second]:,} pairs, where about "
        f"{amount(expected[first, second])} should be."
    )
    return text, {"pairs": pairs, "observed": table.tolist(), "expected": expected.tolist()}


def dependence(
    evidence: Evidence,
    tables: Sums,
    searched: Iterable[Pattern],
    code: str,
    subject: str,
    pass_message: str,
) -> Result:
    """Judge the neighbours' tables and the patterns that a search found, with half of alpha each.

    `tables` are by (lag or axis, first index), and `subject` has {} for that lag or axis.
    """
    grouping = evidence.grouping
    if grouping is None or len(grouping.names) < 2:
        raise CannotRun("All values are equal, so they have no order to judge.")
    if not tables:
        raise CannotRun(f"It needs {LEAST_PAIRS} pairs of finite values.")
    pearsons = {key: float(_pearson_terms(table).sum()) for key, table in tables.items()}
    worst = max(tables, key=pearsons.__getitem__)
    text, details = describe_pairs(tables[worst], grouping, subject.format(worst[0]))
    pvalue = combined([independence_pvalue(tables[worst])], 1 / len(tables))
    neighbours = Winnings(pvalue, pearsons[worst] / 2)
    found = strongest([Pattern(neighbours, code, text, details), *searched])
    statistic, textbook = found.winnings.strength, None
    if found.winnings is neighbours:
        statistic, freedom = pearsons[worst], (len(grouping.names) - 1) ** 2
        textbook = combined([stats.chi2.sf(statistic, freedom)], 1 / len(tables))
    return Result(
        statistic,
        combined([found.winnings.pvalue], 0.5),
        pass_message,
        Alarm(code, found.text),
        textbook,
        found.details or {},
        found.winnings.strength,
    )


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.pair_table(details["observed"], details["expected"], ax)
    relation = "look independent" if code == CONSISTENT else "depend on each other"
    return f"{details['pairs']} {relation}"


def _is_square(x: Any) -> bool:
    return fields.list_of(fields.COUNTS)(x) and all(len(row) == len(x) for row in x)


CHART = Chart(_draw, {"pairs": fields.text, "observed": _is_square, "expected": _is_square})
