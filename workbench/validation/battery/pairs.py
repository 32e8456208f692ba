"""What the tests of serial and axis dependence share.

Pairs of values are counted in a table by their quartiles, and no table uses a value twice. The
test takes the table's totals as given, so it judges the order alone, whatever the distribution.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Chart, Evidence, Result
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.data.groups import Chunk
from workbench.validation.data.sums import Sums
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_PAIRS = 8


def pair_table(first: NDArray[np.uint8], second: NDArray[np.uint8], chunk: Chunk) -> Counts:
    size = chunk.grouping.shares.size
    return np.bincount((first * size + second).ravel(), minlength=size * size).reshape(size, size)


def dependence(evidence: Evidence, tables: Sums, code: str, subject: str, calm: str) -> Result:
    """`tables` are by (lag or axis, first index). `subject` has {} for the lag or axis."""
    names = evidence.grouping.names if evidence.grouping else []
    if len(names) < 2:
        raise CannotRun("All values are equal, so they have no order to judge.")
    if not tables:
        raise CannotRun(f"It needs {LEAST_PAIRS} pairs of finite values.")
    pvalues = {key: independence_pvalue(table) for key, table in tables.items()}
    worst = min(pvalues, key=pvalues.__getitem__)
    table, pairs = tables[worst], subject.format(worst[0])
    expected = np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))
    terms = (table - expected) ** 2 / np.where(expected > 0, expected, 1)
    first, second = divmod(int(terms.argmax()), len(names))
    text = (
        f"{pairs} depend on each other: one {names[first]} is followed by one {names[second]} in "
        f"{table[first, second]:,} pairs, where about {amount(expected[first, second])} should be."
    )
    textbook = combined([stats.chi2.sf(terms.sum(), (len(names) - 1) ** 2)], 1 / len(tables))
    details = {"pairs": pairs, "observed": table.tolist(), "expected": expected.tolist()}
    pvalue = combined(pvalues.values())
    return Result(float(terms.sum()), pvalue, calm, Alarm(code, text), textbook, details)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.pair_table(details["observed"], details["expected"], ax)
    relation = "look independent" if code == CONSISTENT else "depend on each other"
    return f"{details['pairs']} {relation}"


def _is_square(x: Any) -> bool:
    return fields.list_of(fields.COUNTS)(x) and all(len(row) == len(x) for row in x)


CHART = Chart(_draw, {"pairs": fields.text, "observed": _is_square, "expected": _is_square})
