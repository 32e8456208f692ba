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
from workbench.cli.reading.layout import Layout
from workbench.cli.reading.request import Data, FirstRow, Request, listed, quoted
from workbench.cli.reading.rows import Rows, TextFile
from workbench.cli.reading.summaries import Suspect, find_suspects, refuse_summaries

MOST_VALUES = 2**23
MOST_COLUMNS = 2**14


class _Table:
    def __init__(self, file: TextFile, request: Request) -> None:
        self.file, self.request, self.layout = file, request, Layout(file, request)
        if len(self.layout.names) > MOST_COLUMNS and not request.every_cell:
            raise ValueError(f"the limit is {MOST_COLUMNS:,} columns; try --column all")
        self.columns = choose_columns(self.layout, request)
        self.first_line = self.last_line = self.layout.first_rows[0].line
        self.blank: list[int] = []
        self.suspects: list[Suspect] = []

    def _refuse_other_widths(self, rows: Rows) -> None:
        width, header = self.columns.width, self.layout.header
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
        self, read: Callable[[Cells, Request], NDArray[Any]], rows: Rows, wanted: list[int]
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
            place += f", column {column_names(self.layout, [columns[column]])}"
        if rows.lines[row] == self.first_line:
            cause += self.layout.header_advice
            if self.layout.header and cell and not any(map(is_numeric, rows.cells[row])):
                cause += ". If this line is the header, give --column the column's name"
        raise ValueError(f"{place}: {cause}")

    def _notes(self) -> list[str]:
        layout, cite = self.layout, self.file.cite
        header = [cite(layout.header.line)] if layout.header else []
        numbering = layout.header_advice and layout.first_rows[0].is_numbering()
        remarks: dict[str, list[Any]] = {
            "Taken as a title: {}.": [cite(row.line) for row in layout.titles],
            "Taken as the header: {}.": header,
            "Taken as R's row names: the cells left of those that {} heads.": (
                header * layout.has_row_names
            ),
            "Read as data: {}. If pandas wrote it over unnamed columns, pass --header.": (
                [cite(self.first_line)] if numbering else []
            ),
            "Read as data, though labelled like a summary: {}.": [s.line for s in self.suspects],
            "Skipped as a comment: {}.": layout.comments,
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
        layout, columns, request = self.layout, self.columns, self.request
        parts, counts, size, per_row = [], [], 0, len(columns.values)
        for block in self.file.blocks():
            block = block.where((block.lines > layout.top) & ~np.isin(block.lines, layout.comments))
            rows = block.filled(columns.width if request.chooses else None)
            self.blank += np.setdiff1d(block.lines, rows.lines, assume_unique=True).tolist()
            self.last_line = int(rows.lines.max(initial=self.last_line))
            self.suspects += find_suspects(rows, size // per_row, columns, request)
            if not columns.every_cell:
                self._refuse_other_widths(rows)
            parts.append(self._convert(read_values, rows, columns.values))
            if columns.counts:
                counts.append(self._convert(read_counts, rows, columns.counts))
            if (size := size + parts[-1].size) > MOST_VALUES:
                raise ValueError(f"the limit for text is {MOST_VALUES:,} values; save them as .npy")
        if not size:
            raise ValueError("it holds a header but no values")
        values = joined(parts)
        if self.suspects:
            refuse_summaries(self.suspects, values[::per_row], request)
        length = len(layout.first_rows[0].cells) if columns.every_cell else 1
        first_row = FirstRow(f"line {self.file.cite(self.first_line)}", length)
        return Data(
            values.reshape(-1, per_row) if per_row > 1 else values,
            np.concatenate(counts) if counts else None,
            columns.description,
            self._notes(),
            first_row if layout.header_advice and values[0] not in request.labels else None,
        )


def read_table(path: Path, request: Request) -> Data:
    return _Table(TextFile(path, request), request).read()
