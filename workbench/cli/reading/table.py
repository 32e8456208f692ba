"""The values in a text or CSV file. Each row is read, refused with its line, or named in a note.

Which columns of a table to read. Where there is a choice, it is the user's.

Telling a spreadsheet's row `Mean,2.0` from data, such as that of the state `SD`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workbench.cli.reading.cells import (
    CellError,
    Cells,
    is_numeric,
    joined,
    read_counts,
    read_values,
)
from workbench.cli.reading.outline import Outline
from workbench.cli.reading.request import Data, FileRequest, FirstRow, listed, quoted
from workbench.cli.reading.text_file import RowBlock, TextFile


class Columns(NamedTuple):
    values: list[int]
    counts: list[int]  # one, or none
    width: int  # of the table around them
    description: str
    every_cell: bool = False


def column_names(outline: Outline, indices: Sequence[int]) -> str:
    names = outline.names
    return listed([f"{i + 1} ({quoted(names[i])})" if names[i] else i + 1 for i in indices])


def _find_column(outline: Outline, wanted: str) -> int:
    exact = [index for index, name in enumerate(outline.names) if name == wanted]
    named = exact or [i for i, name in enumerate(outline.names) if name.lower() == wanted.lower()]
    if len(named) > 1:
        raise ValueError(f"columns {column_names(outline, named)} share a name; choose by number")
    if named:
        return named[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(outline.names):
        return int(wanted) - 1
    present = column_names(outline, range(len(outline.names)))
    unnamed = "" if outline.header else f", and no header names them all{outline.header_advice}"
    raise ValueError(f"it has no column {quoted(wanted)}; its columns are {present}{unnamed}")


def _first_cells(outline: Outline, index: int) -> list[str]:
    return [row.cells[index] for row in outline.first_rows if index < len(row.cells)]


def _could_hold_values(cells: list[str], request: FileRequest) -> bool:
    if request.labels:
        return not request.labels.isdisjoint(cells)
    return any(map(is_numeric, cells))


def _numbers_the_rows(outline: Outline, index: int) -> bool:
    cells = _first_cells(outline, index)
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _value_columns(outline: Outline, request: FileRequest, counted: list[int]) -> list[int]:
    if request.columns:
        chosen = [_find_column(outline, wanted) for wanted in request.columns]
        if len({*chosen, *counted}) < len(chosen + counted):
            raise ValueError("--column and --counts name one column twice")
        return chosen
    present = [
        index
        for index, name in enumerate(outline.names)
        if index not in counted and (name or any(_first_cells(outline, index)))
    ]
    if not present:
        raise ValueError("it has no column of values besides the counts")
    if len(present) == 1 == request.row_length:
        return present
    usable = [i for i in present if _could_hold_values(_first_cells(outline, i), request)]
    # One draw of a law of rows, such as one long shuffle, may well begin with 0 or 1.
    is_one_draw = request.row_length > 1 and len(outline.first_rows) == 1
    fits = len(usable) == request.row_length
    if fits and (is_one_draw or not _numbers_the_rows(outline, usable[0])):
        return usable
    advice = "choose with --column NAME or --column NUMBER"
    if request.row_length > 1:
        advice = (
            f"give --column once for each of the {request.row_length} numbers in a row of the law"
        )
    elif outline.header is None:
        advice += ", or read every cell with --column all"
    if usable and _numbers_the_rows(outline, usable[0]):
        advice += f" (column {usable[0] + 1} may only number the rows)"
    line = outline.first_rows[0].line
    raise ValueError(f"from line {line} its columns are {column_names(outline, present)}; {advice}")


def choose_columns(outline: Outline, request: FileRequest) -> Columns:
    width = len(outline.names)
    if request.every_cell and "all" not in outline.names:
        if request.counts is not None or request.row_length > 1:
            raise ValueError("--column all goes with neither --counts nor a law of rows")
        return Columns([0], [], width, "every cell", every_cell=True)
    counts = [] if request.counts is None else [_find_column(outline, request.counts)]
    values = _value_columns(outline, request, counts)
    description = f"column{'s' * (len(values) > 1)} {column_names(outline, values)}" * (width > 1)
    if request.chooses and outline.header:  # an empty heading parts the table from side cells
        width = [*outline.names, ""].index("", max(values + counts) + 1)
    return Columns(values, counts, width, description)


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
    rows: RowBlock, above: int, columns: Columns, request: FileRequest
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


def refuse_summaries(
    suspects: list[SummaryRow], values: NDArray[Any], request: FileRequest
) -> None:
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


MOST_VALUES = 2**23
MOST_COLUMNS = 2**14


class _TableReader:
    def __init__(self, file: TextFile, request: FileRequest) -> None:
        self.file, self.request, self.outline = file, request, Outline(file, request)
        if len(self.outline.names) > MOST_COLUMNS and not request.every_cell:
            raise ValueError(f"the limit is {MOST_COLUMNS:,} columns; try --column all")
        self.columns = choose_columns(self.outline, request)
        self.first_line = self.last_line = self.outline.first_rows[0].line
        self.blank: list[int] = []
        self.comments: list[int] = []
        self.suspects: list[SummaryRow] = []

    def _without_comments(self, block: RowBlock) -> RowBlock:
        """A line such as `# 1,99` is data if it spans the table with a value where one is due."""
        skipped, column = np.isin(block.lines, self.outline.comments), self.columns.values[-1]
        spans = skipped & (block.lengths >= self.columns.width)
        if self.file.head.separator == " ":  # any footer's words would pass for cells
            spans &= block.lines < self.file.last_uncommented
        for row in np.flatnonzero(spans):
            cell = block.cells[row, column]
            skipped[row] = not (is_numeric(cell) or cell in self.request.labels)
        self.comments += block.lines[skipped].tolist()
        return block.where(~skipped)

    def _refuse_other_widths(self, rows: RowBlock) -> None:
        width, header = self.columns.width, self.outline.header
        beyond = rows.cells[:, width:] != ""
        if self.request.chooses:  # side cells stand apart, or under the header's empty cells
            beyond = beyond[:, :1] & (rows.lengths > (header.length if header else 0))[:, None]
        wrong = rows.where(beyond.any(axis=1) | (rows.lengths < width))
        if len(wrong.lines):
            line, length = wrong.lines[0], wrong.lengths[0]
            cause = "a value is missing" if length < width else "there are too many cells"
            raise ValueError(
                f"line {line}: {cause} in {quoted(self.file.line(line))}, "
                f"which has {length} where the table has {width}"
            )

    def _convert(
        self, read: Callable[[Cells, FileRequest], NDArray[Any]], rows: RowBlock, wanted: list[int]
    ) -> NDArray[Any]:
        columns = np.arange(rows.cells.shape[1]) if self.columns.every_cell else np.array(wanted)
        cells = rows.cells[:, columns]
        # Empty cells that end a row are padding, unless they lie within the table.
        taken = np.logical_or.accumulate(cells[:, ::-1] != "", axis=1)[:, ::-1]
        taken |= columns < np.minimum(rows.lengths, self.columns.width)[:, None]
        try:
            return read(cells[taken], self.request)
        except CellError as error:
            cause, cell = error.args
        row, column = np.argwhere(taken & (cells == cell))[0]
        place = f"line {rows.lines[row]}"
        if rows.lengths[row] > 1 and columns[column] < self.columns.width:
            place += f", column {column_names(self.outline, [columns[column]])}"
        if rows.lines[row] == self.first_line:
            cause += self.outline.header_advice
            if self.outline.header and cell and not any(map(is_numeric, rows.cells[row])):
                cause += ". If this line is the header, give --column the column's name"
        raise ValueError(f"{place}: {cause}")

    def _notes(self) -> list[str]:
        outline, cite = self.outline, self.file.cite
        header = [cite(outline.header.line)] if outline.header else []
        numbering = outline.header_advice and outline.first_rows[0].is_numbering()
        remarks: dict[str, list[Any]] = {
            "Taken as a title: {}.": [cite(row.line) for row in outline.titles],
            "Taken as the header: {}.": header,
            "Taken as R's row names: the cells left of those that {} heads.": (
                header * outline.has_row_names
            ),
            "Read as data: {}. If pandas wrote it over unnamed columns, pass --header.": (
                [cite(self.first_line)] if numbering else []
            ),
            "Read as data, though labelled like a summary: {}.": [s.line for s in self.suspects],
            "Skipped as a comment: {}.": self.comments,
            "Skipped as blank: {}; a spreadsheet writes a missing value in the same way.": [
                line for line in self.blank if line < self.last_line
            ],
        }
        notes = [
            remark.format(f"line{'s' * (len(lines) > 1)} {listed(lines)}")
            for remark, lines in remarks.items()
            if lines
        ]
        return notes and [*notes, f"The data is on lines {self.first_line} to {self.last_line}."]

    def read(self) -> Data:
        outline, columns, request = self.outline, self.columns, self.request
        parts, counts, size, per_row = [], [], 0, len(columns.values)
        line_lengths: set[int] = set()
        beside: list[int] = []  # lines that hold only side cells
        for block in self.file.blocks():
            block = self._without_comments(block.where(block.lines > outline.top))
            rows = block.filled(columns.width if request.chooses else None)
            empty = block.where(~np.isin(block.lines, rows.lines))
            self.blank += empty.lines.tolist()
            beside += empty.filled().lines[:1].tolist()
            self.last_line = int(rows.lines.max(initial=self.last_line))
            self.suspects += find_suspects(rows, size // per_row, columns, request)
            line_lengths.update(np.unique(rows.lengths).tolist())
            if not columns.every_cell:
                self._refuse_other_widths(rows)
            parts.append(self._convert(read_values, rows, columns.values))
            if columns.counts:
                counts.append(self._convert(read_counts, rows, columns.counts))
            if (size := size + parts[-1].size) > MOST_VALUES:
                raise ValueError(f"the limit for text is {MOST_VALUES:,} values; save them as .npy")
        if not size:
            raise ValueError("it holds a header but no values")
        if beside and (line := beside[0]) < self.last_line:
            raise ValueError(f"line {line}: a value is missing in {quoted(self.file.line(line))}")
        values = joined(parts)
        if self.suspects:
            refuse_summaries(self.suspects, values[::per_row], request)
        length = len(outline.first_rows[0].cells) if columns.every_cell else 1
        first_row = FirstRow(f"line {self.file.cite(self.first_line)}", length)
        return Data(
            values.reshape(-1, per_row) if per_row > 1 else values,
            np.concatenate(counts) if counts else None,
            columns.description,
            self._notes(),
            first_row if outline.header_advice and values[0] not in request.labels else None,
            length
            if line_lengths == {length} and 1 < length < size and size % length == 0
            else None,
        )


def read_table(path: Path, request: FileRequest) -> Data:
    return _TableReader(TextFile(path, request), request).read()
