"""The values in a text or CSV file. Each row is read, refused with its line, or named in a note."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.cells import (
    CellError,
    Cells,
    is_numeric,
    joined,
    read_counts,
    read_values,
)
from workbench.cli.reading.columns import choose_columns, column_names
from workbench.cli.reading.outline import Outline
from workbench.cli.reading.request import Data, FirstRow, Request, listed, quoted
from workbench.cli.reading.summaries import SummaryRow, find_suspects, refuse_summaries
from workbench.cli.reading.text_file import RowBlock, TextFile

MOST_VALUES = 2**23
MOST_COLUMNS = 2**14


class _TableReader:
    def __init__(self, file: TextFile, request: Request) -> None:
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
        self, read: Callable[[Cells, Request], NDArray[Any]], rows: RowBlock, wanted: list[int]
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


def read_table(path: Path, request: Request) -> Data:
    return _TableReader(TextFile(path, request), request).read()
