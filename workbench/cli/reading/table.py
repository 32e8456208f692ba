"""The values in a text or CSV file. Each row is read, refused with its line, or named in a note.

Two things get in the way of simply reading every cell. A table may have several columns, and where
there is a choice among them, it is left to the user. And a spreadsheet may hold a summary row, such
as `Mean,2.0`, which is no draw. Some words are ambiguous, as `SD` is also a state, so a row with
such a word is only a *possible* summary until its place and its value have been looked at.

*Side cells* are notes that stand beside a table, past an empty column or under empty headings.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workbench.cli.reading.cells import (
    CellError,
    Cells,
    is_numeric,
    joined,
    may_be_hexadecimal,
    read_counts,
    read_values,
)
from workbench.cli.reading.decoding import FOR_MORE_VALUES, Text
from workbench.cli.reading.inputs import Input
from workbench.cli.reading.outline import Outline
from workbench.cli.reading.request import FileData, FileRequest, PossibleHeader, listed, quoted
from workbench.cli.reading.text_file import RowBlock, TextFile

MOST_VALUES = 2**23
MOST_COLUMNS = 2**14


# Choosing the columns


class ChosenColumns(NamedTuple):
    """The indices of the columns of values, and of the column of counts if there is one."""

    values: list[int]
    counts: list[int]
    #: How many columns the table has, without side cells.
    width: int
    description: str
    every_cell: bool = False


def column_names(outline: Outline, indices: Sequence[int]) -> str:
    """The columns' numbers from 1, each with its heading, for a message."""
    names = outline.names
    return listed([f"{i + 1} ({quoted(names[i])})" if names[i] else i + 1 for i in indices])


def _find_column(outline: Outline, wanted: str) -> int:
    """Find a column by its exact heading, by that heading in any case, or by its number from 1."""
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
    """Whether a column counts up from 0 or from 1, as an index does."""
    cells = _first_cells(outline, index)
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _value_columns(outline: Outline, request: FileRequest, counted: list[int]) -> list[int]:
    """The columns that the user named, or else the only ones that could hold the values."""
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


def choose_columns(outline: Outline, request: FileRequest) -> ChosenColumns:
    width = len(outline.names)
    if request.every_cell and "all" not in outline.names:
        if request.counts is not None or request.row_length > 1:
            raise ValueError("--column all goes with neither --counts nor a law of rows")
        return ChosenColumns([0], [], width, "every cell", every_cell=True)
    counts = [] if request.counts is None else [_find_column(outline, request.counts)]
    values = _value_columns(outline, request, counts)
    description = ""
    if width > 1:
        noun = "columns" if len(values) > 1 else "column"
        description = f"{noun} {column_names(outline, values)}"
    if request.chooses_columns and outline.header:
        # The table ends at the first empty heading after the chosen columns.
        width = [*outline.names, ""].index("", max(values + counts) + 1)
    return ChosenColumns(values, counts, width, description)


# Summary rows

#: The words that may label a summary, each with the ways to compute what it stands for.
_STATISTICS: dict[str, list[Callable[..., Any]]] = {
    **{word: [np.sum] for word in ("total", "totals", "grand total", "sum")},
    **{word: [np.mean] for word in ("mean", "average")},
    "median": [np.median],
    "sd": [np.std, partial(np.std, ddof=1)],
}
#: A summary lies within this many rows of the table's top or bottom.
_NEAR_AN_END = 10
#: Up to this many rows that we do not recognise, such as Min and Max, may precede a summary.
_MOST_UNKNOWN_SUMMARIES = 4
#: The word that each spelling stands for, as "MEAN:" stands for "mean".
_SUMMARY_WORDS = {
    spell(word) + ending: word
    for word in _STATISTICS
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for ending in ("", ":")
}


class PossibleSummary(NamedTuple):
    """A row with a word such as "Mean" in one `cell`. `row` is its index among the data's rows."""

    row: int
    line: int
    cell: str

    def refusal(self, advice: str = "") -> ValueError:
        cause = f"{quoted(self.cell)} starts a summary; delete the row{advice}"
        return ValueError(f"line {self.line}: {cause}")


def find_summaries(
    rows: RowBlock, rows_above: int, columns: ChosenColumns, request: FileRequest
) -> list[PossibleSummary]:
    """Find the rows with a summary's word in any column up to the one just after the values.

    A row is refused at once if the word stands among the values, or if it starts the row and the
    user has not chosen the columns.
    """
    near = rows.cells[:, : min(max(columns.values) + 2, columns.width)]
    summaries = []
    found = pd.Index(near.ravel(), object).isin(_SUMMARY_WORDS.keys() - request.labels)
    for row, column in np.argwhere(found.reshape(near.shape)).tolist():
        summaries.append(PossibleSummary(rows_above + row, int(rows.lines[row]), near[row, column]))
        if column in columns.values or columns.every_cell:
            raise summaries[-1].refusal()
        if column == 0 and not request.chooses_columns:
            raise summaries[-1].refusal(", or choose the values with --column if it is data")
    return summaries


@np.errstate(all="ignore")
def _is_statistic(value: float, word: str, others: NDArray[Any]) -> bool:
    """Whether `value` is the statistic that `word` names, of `others`, to its last digit."""
    printed = []
    for statistic in _STATISTICS[word] if len(others) > 1 else []:
        result = float(statistic(others.astype(float)))
        # A small result is not rounded to a whole number, which data would often equal by chance.
        least_decimals = 1 if abs(result) < 100 else 0
        printed += [round(result, decimals) for decimals in range(least_decimals, 16)]
    return bool(np.isclose(value, printed, rtol=1e-12, atol=0).any())


def refuse_summaries(
    summaries: list[PossibleSummary], values: NDArray[Any], request: FileRequest
) -> None:
    """Refuse a closing total, or a row whose word comes once and whose value is what it says.

    Summaries stand above or below the data, so a row far from both ends is data. Where the values
    are labels, a row near an end is a summary if its value is none of the law's labels.
    """
    times = Counter(_SUMMARY_WORDS[summary.cell] for summary in summaries)
    summaries = [s for s in summaries if not _NEAR_AN_END <= s.row < len(values) - _NEAR_AN_END]
    if not summaries:
        return
    # A summary may be of the rows above it, less a few that are summaries too, though at least ten
    # rows are kept if there are so many. Or it may be of all rows but the possible summaries.
    top = summaries[0].row
    fewest_rows = max(top - _MOST_UNKNOWN_SUMMARIES, min(top, _NEAR_AN_END))
    others = [values[:end] for end in range(fewest_rows, top + 1)]
    others.append(np.delete(values, [summary.row for summary in summaries]))
    for summary in summaries:
        word = _SUMMARY_WORDS[summary.cell]
        value = values[summary.row]
        if request.labels:
            fits = value not in request.labels
        else:
            fits = times[word] == 1 and any(_is_statistic(float(value), word, o) for o in others)
        if fits or ("total" in word and summary.row == len(values) - 1):
            raise summary.refusal(", or reword that cell if it is data")


# Reading the rows


class _TableReader:
    """Reads a table block by block, and keeps track of the lines that its notes will name."""

    def __init__(self, file: TextFile, request: FileRequest) -> None:
        self.file = file
        self.request = request
        self.outline = Outline(file, request)
        if len(self.outline.names) > MOST_COLUMNS and not request.every_cell:
            raise ValueError(f"the limit is {MOST_COLUMNS:,} columns; try --column all")
        self.columns = choose_columns(self.outline, request)
        self.first_line = self.last_line = self.outline.first_rows[0].line
        self.blank: list[int] = []
        self.comments: list[int] = []
        self.summaries: list[PossibleSummary] = []

    def _without_comments(self, block: RowBlock) -> RowBlock:
        """Drop the comments from a block, and note their lines.

        A line such as `# 1,99` is data if it spans the table with a value where one is due.
        """
        skipped = np.isin(block.lines, self.outline.comments)
        column = self.columns.values[-1]
        spans = skipped & (block.lengths >= self.columns.width)
        if self.file.first_lines.separator == " ":  # A footer's words would pass for cells.
            spans &= block.lines < self.file.last_uncommented
        for row in np.flatnonzero(spans):
            cell = block.cells[row, column]
            skipped[row] = not (is_numeric(cell) or cell in self.request.labels)
        self.comments += block.lines[skipped].tolist()
        return block.where(~skipped)

    def _refuse_other_widths(self, rows: RowBlock) -> None:
        """Refuse the first row that has fewer cells than the table, or more."""
        width = self.columns.width
        header = self.outline.header
        beyond = rows.cells[:, width:] != ""
        if self.request.chooses_columns:
            # Side cells are allowed: past an empty cell, or under the header's empty cells.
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
        """Read the `wanted` columns of a block. A bad cell is refused with its line and column."""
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
        if rows.lines[row] == self.first_line and not may_be_hexadecimal(cell):
            cause += self.outline.header_advice
            if self.outline.header and cell and not any(map(is_numeric, rows.cells[row])):
                cause += ". If this line is the header, give --column the column's name"
        raise ValueError(f"{place}: {cause}")

    def _notes(self) -> list[str]:
        """Sentences on each line that was not read as data, or that was read in some doubt."""
        outline = self.outline
        cite = self.file.cite
        header = [cite(outline.header.line)] if outline.header else []
        numbering = outline.header_advice and outline.first_rows[0].is_numbering()
        remarks: dict[str, list[Any]] = {
            "Taken as a title: {}.": [cite(row.line) for row in outline.titles],
            "Taken as the header: {}.": header,
            "Taken as R's row names: the cells left of those that {} heads.": (
                header if outline.has_row_names else []
            ),
            "Read as data: {}. If pandas wrote it over unnamed columns, pass --header.": (
                [cite(self.first_line)] if numbering else []
            ),
            "Read as data, though labelled like a summary: {}.": [s.line for s in self.summaries],
            "Skipped as a comment: {}.": self.comments,
            "Skipped as blank: {}; a spreadsheet writes a missing value in the same way.": [
                line for line in self.blank if line < self.last_line
            ],
        }
        notes = []
        for remark, lines in remarks.items():
            if lines:
                noun = "lines" if len(lines) > 1 else "line"
                notes.append(remark.format(f"{noun} {listed(lines)}"))
        if notes:
            notes.append(f"The data is on lines {self.first_line} to {self.last_line}.")
        return notes

    def read(self) -> FileData:
        outline = self.outline
        columns = self.columns
        request = self.request
        per_row = len(columns.values)
        parts = []
        counts = []
        size = 0
        line_lengths: set[int] = set()
        only_side_cells: list[int] = []  # Each block adds its first line that holds nothing else.
        for block in self.file.blocks():
            block = self._without_comments(block.where(block.lines > outline.top))
            rows = block.filled(columns.width if request.chooses_columns else None)
            empty = block.where(~np.isin(block.lines, rows.lines))
            self.blank += empty.lines.tolist()
            only_side_cells += empty.filled().lines[:1].tolist()
            self.last_line = int(rows.lines.max(initial=self.last_line))
            self.summaries += find_summaries(rows, size // per_row, columns, request)
            line_lengths.update(np.unique(rows.lengths).tolist())
            if not columns.every_cell:
                self._refuse_other_widths(rows)
            parts.append(self._convert(read_values, rows, columns.values))
            if columns.counts:
                counts.append(self._convert(read_counts, rows, columns.counts))
            size += parts[-1].size
            if size > MOST_VALUES:
                raise ValueError(f"the limit for text is {MOST_VALUES:,} values; {FOR_MORE_VALUES}")
        if not size:
            raise ValueError("it holds a header but no values")
        if only_side_cells and only_side_cells[0] < self.last_line:
            line = only_side_cells[0]
            raise ValueError(f"line {line}: a value is missing in {quoted(self.file.line(line))}")
        values = joined(parts)
        if self.summaries:
            refuse_summaries(self.summaries, values[::per_row], request)
        length = len(outline.first_rows[0].cells) if columns.every_cell else 1
        first_row = PossibleHeader(f"line {self.file.cite(self.first_line)}", length)
        may_be_header = outline.header_advice and values[0] not in request.labels
        is_rectangle = line_lengths == {length} and 1 < length < size and size % length == 0
        return FileData(
            values=values.reshape(-1, per_row) if per_row > 1 else values,
            counts=np.concatenate(counts) if counts else None,
            part=columns.description,
            notes=self._notes(),
            possible_header=first_row if may_be_header else None,
            line_length=length if is_rectangle else None,
        )


def _read_lines(lines: str, text: Text, request: FileRequest) -> FileData:
    """Read the `lines` of `text` that have come so far, and note a last value that may be cut.

    A crash may leave half a number, and a sound file may lack its last line break. The bytes do
    not tell which happened, and the second is far more common, so the value is read.
    """
    reader = _TableReader(TextFile(lines.encode(), request), request)
    data = reader.read()
    draws = data.values.size // request.values_in_a_draw(data.values.shape)
    is_last_judged = not request.draws or draws <= request.draws
    if is_last_judged and text.unended_line() == reader.last_line:
        remark = (
            f"Read as data, though no line break ends it: line {reader.file.cite(reader.last_line)}"
            ". If the program that wrote it crashed, its last value may be cut short."
        )
        return replace(data, notes=[*data.notes, remark])
    return data


def _read_start(text: Text, request: FileRequest, draws: int) -> FileData:
    """Read the lines that hold the first draws, or all the lines if they hold too few."""
    if draws * request.row_length > MOST_VALUES:
        raise ValueError(
            f"the limit for text is {MOST_VALUES:,} values, and -n asks for more; give the values "
            "with --raw"
        )
    are_lines_draws = request.draws_are_rows or request.row_length > 1
    draws_in_an_entry = 1 if are_lines_draws else max(len(request.columns), 1)
    entries = math.ceil(draws / draws_in_an_entry)
    more = 0
    while True:
        # A header of numbers would be counted as data, and one line is too few to tell a header.
        start = text.start(max(entries, 2) + (request.header is True))
        data = _read_lines(start, text, request)
        found = data.values.size // request.values_in_a_draw(data.values.shape)
        if found >= draws or text.is_whole:
            return data
        # Each round reads all the text again, so the steps at least double.
        more = max(math.ceil((draws - found) / draws_in_an_entry), 2 * more)
        entries += more


def read_table(source: Input, request: FileRequest) -> FileData:
    """Read text or CSV. What cannot be read for certain raises a ValueError."""
    text = Text(source, request)
    if request.draws is None:
        return _read_lines(text.whole(), text, request)
    data = _read_start(text, request, request.draws)
    shape = request.shape_to_read(data.values.shape)
    size = math.prod(shape)
    has_whole_lines = data.line_length and size % data.line_length == 0
    return replace(
        data,
        values=data.values.ravel()[:size].reshape(shape),
        line_length=data.line_length if has_whole_lines else None,
    )
