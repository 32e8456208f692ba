"""Telling a spreadsheet's row `Mean,2.0` from data, such as that of the state `SD`."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workbench.cli.reading.columns import Columns
from workbench.cli.reading.request import Request, quoted
from workbench.cli.reading.text_file import RowBlock

_STATISTICS: dict[str, list[Callable[..., Any]]] = {
    **{word: [np.sum] for word in ("total", "totals", "grand total", "sum")},
    **{word: [np.mean] for word in ("mean", "average")},
    "median": [np.median],
    "sd": [np.std, partial(np.std, ddof=1)],
}
_NEAR_AN_END = 10
_SPELLINGS = (str.lower, str.upper, str.title, str.capitalize)
_WORDS = {spell(w) + end: w for w in _STATISTICS for spell in _SPELLINGS for end in ("", ":")}


class SummaryRow(NamedTuple):
    """A row with one of those words in it."""

    row: int
    line: int
    cell: str

    def refusal(self, advice: str = "") -> ValueError:
        cause = f"{quoted(self.cell)} starts a summary; delete the row{advice}"
        return ValueError(f"line {self.line}: {cause}")


def find_suspects(
    rows: RowBlock, above: int, columns: Columns, request: Request
) -> list[SummaryRow]:
    near, suspects = rows.cells[:, : min(max(columns.values) + 2, columns.width)], []
    found = pd.Index(near.ravel(), object).isin(_WORDS.keys() - request.labels)
    for row, column in np.argwhere(found.reshape(near.shape)).tolist():
        suspects.append(SummaryRow(above + row, int(rows.lines[row]), near[row, column]))
        if column in columns.values or columns.every_cell:
            raise suspects[-1].refusal()
        if column == 0 and not request.chooses:
            raise suspects[-1].refusal(", or choose the values with --column if it is data")
    return suspects


@np.errstate(all="ignore")
def _is_statistic(value: float, word: str, others: NDArray[Any]) -> bool:
    results = [float(f(others.astype(float))) for f in _STATISTICS[word] if len(others) > 1]
    # Equal as printed: to any number of decimals, or to a whole number if it is large.
    printed = [round(r, d) for r in results for d in range(abs(r) < 100, 16)]
    return bool(np.isclose(value, printed, rtol=1e-12, atol=0).any())


def refuse_summaries(suspects: list[SummaryRow], values: NDArray[Any], request: Request) -> None:
    """A closing total, or a row whose word comes once and whose value is what the word says.

    Summaries stand above or below the data, so a row far from both ends is data.
    """
    times = Counter(_WORDS[suspect.cell] for suspect in suspects)
    suspects = [s for s in suspects if not _NEAR_AN_END <= s.row < len(values) - _NEAR_AN_END]
    if not suspects:
        return
    top = suspects[0].row  # rows such as Min, Max and Count may lie between it and the data
    others = [values[:end] for end in range(max(top - 4, min(top, 10)), top + 1)]
    others.append(np.delete(values, [suspect.row for suspect in suspects]))
    for suspect in suspects:
        word, value = _WORDS[suspect.cell], values[suspect.row]
        if request.labels:
            fits = value not in request.labels
        else:
            fits = times[word] == 1 and any(_is_statistic(float(value), word, o) for o in others)
        if fits or ("total" in word and suspect.row == len(values) - 1):
            raise suspect.refusal(", or reword that cell if it is data")
