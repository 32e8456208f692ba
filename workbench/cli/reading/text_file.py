"""A text file as rows of cells: its separator, and the splitting of its lines.

pandas does the splitting, since quotes make that hard. It is told to convert, fill and skip
nothing, so every cell arrives as the text that the file holds, with the number of its line.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workbench.cli.reading.cells import Cells, is_comment, is_value
from workbench.cli.reading.request import FileRequest, quoted

#: A table's layout is decided on this many rows, and every later row must keep to it.
HEAD_ROWS = 200
MOST_LINE_CHARACTERS = 2**24
#: pandas pads every line to the width of the widest, so the limit is on their product.
MOST_PADDED_CELLS = 2**28

#: pandas would take minutes over lines of more cells than this, so we split those ourselves.
_WIDEST_FRAME = 2**14
#: A block has at most so many rows, and so many cells.
_BLOCK_ROWS = 2**14
_BLOCK_CELLS = 2**21
#: Python's csv module, which pandas calls, refuses a longer cell.
_LONGEST_CELL = 2**17

#: The marks that may separate cells. Of two with equal merit, the earlier one is taken.
_SEPARATORS = "\t;|, "
_MOST_CELLS_WEIGHED = 256
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_OUTSIDE_A_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")
_NUMBER_WITH_COMMA = re.compile(
    r"[-+−]?((\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+\.\d+)"
)


def _majority(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


class FirstLines:
    """Finds the `separator` of a file's cells from its first lines. None means one column.

    Only the lower half of those lines votes, since a title above the table may hold any mark.
    Text in quotes, and a line that is one of the law's labels, show no mark to the vote.
    """

    def __init__(self, lines: Iterable[str], request: FileRequest) -> None:
        filled = (line.strip(" \n") for line in lines if line.strip(",; \t\n"))
        self._lines = list(islice(filled, HEAD_ROWS))
        self._request = request
        table = [line for line in self._lines if not is_comment(line)] or self._lines
        self._lower = table[len(table) // 2 :]
        self._votes = [
            "" if line.strip() in request.labels else _QUOTED.sub('""', line)
            for line in self._lower
        ]
        self.separator = max(
            filter(self._could_separate, _SEPARATORS), key=self._merit, default=None
        )

    def _could_separate(self, mark: str) -> bool:
        """Whether the file uses this mark as a separator might be used."""
        request = self._request
        votes = self._votes
        if mark == " " and request.every_cell and not request.labels and request.thousands != " ":
            return True
        if mark not in (request.decimal, request.thousands):
            # A separator is in most lines. But a single column has it only in those few lines
            # that have side cells, where it is doubled around the empty column between.
            side_cells = mark != " " and any(2 * mark in line.rstrip(mark) for line in self._lines)
            in_most_lines = _majority([mark in line for line in votes])
            return in_most_lines or (side_cells and request.chooses_columns)
        # The user says that numbers hold this mark. A comma may separate cells all the same, if it
        # also stands where no number could have it, or if it sets apart a heading asked for.
        return mark == "," and (
            any(',"' in line or '",' in line for line in votes)
            or _majority([bool(_COMMA_OUTSIDE_A_NUMBER.search(line)) for line in votes])
            or (request.thousands == "," and self._merit(mark)[0])
        )

    def _merit(self, mark: str) -> tuple[bool, bool]:
        """Rank a mark among several that could separate, since the text in cells may hold any.

        What counts first is whether splitting at the mark sets apart a heading that was asked
        for. What counts next is whether it sets apart a value in most lines.
        """

        def cells(line: str) -> list[str]:
            return [cell.strip(' "#') for cell in line.split(mark, _MOST_CELLS_WEIGHED)]

        names = {name.lower() for name in self._request.names - {"all"}}
        return (
            any(mark in line and names.intersection(cells(line.lower())) for line in self._lines),
            _majority(
                [any(is_value(c, self._request) for c in cells(line)) for line in self._lower]
            ),
        )

    @property
    def commas_are_ambiguous(self) -> bool:
        """Whether rows look like `1,52`, which may be one number or two."""
        votes = [
            all(_NUMBER_WITH_COMMA.fullmatch(word) for word in line.split() if "," in word)
            for line in self._votes
            if "," in line
        ]
        return self.separator == "," and _majority(votes)


class RowBlock(NamedTuple):
    """Many rows of a table, with an entry for each row in each of three arrays."""

    #: The line on which each row starts. A cell in quotes may span several lines.
    lines: NDArray[np.int64]
    #: The cells, padded with "" to one width.
    cells: Cells
    #: How many cells each row has without that padding.
    lengths: NDArray[np.int64]

    def where(self, kept: NDArray[np.bool_]) -> "RowBlock":
        return RowBlock(self.lines[kept], self.cells[kept], self.lengths[kept])

    def filled(self, width: int | None = None) -> "RowBlock":
        """The rows that are not blank in their first `width` cells.

        A row of one empty cell is kept, since a lone "" is how pandas writes a missing value.
        """
        return self.where((self.cells[:, :width] != "").any(axis=1) | (self.lengths == 1))


class TextFile:
    """A text file held in memory, whose rows can be read any number of times.

    `width` is at least the number of cells in any one line. `comments` holds the numbers of the
    lines that start like a comment, and `last_uncommented` is the last other line with any text.
    """

    def __init__(self, content: bytes, request: FileRequest) -> None:
        self._content = content
        self.first_lines = FirstLines(self._lines(), request)
        # pandas needs a separator even for a single column.
        self._mark = mark = self.first_lines.separator or "\t"
        # Where tabs separate, a tab at either end of a line marks an empty cell, and must stay.
        padding = " \n" if self.first_lines.separator == "\t" else None
        self.width = 1
        self.comments: set[int] = set()
        self.last_uncommented = 0
        trimmed = io.BytesIO()
        number = 0
        widest_line = 1
        for number, line in enumerate(self._lines(), 1):
            line = line.strip(padding)
            trimmed.write(f"{line}\n".encode())
            if "#" in line and is_comment(line) and line not in request.labels:
                self.comments.add(number)
            elif line:
                self.last_uncommented = number
            if mark in line:
                width = len(line.split()) if mark == " " else line.count(mark) + 1
                if width > self.width:
                    self.width = width
                    widest_line = number
        if self.width * number > MOST_PADDED_CELLS:
            raise ValueError(
                f"the limit is {MOST_PADDED_CELLS:,} cells, if all lines match line {widest_line}"
            )
        self._content = trimmed.getvalue()

    def _lines(self) -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self._content), "utf-8"), 1):
            if len(line) > MOST_LINE_CHARACTERS:
                raise ValueError(f"line {number} is past {MOST_LINE_CHARACTERS:,} characters")
            yield line

    def line(self, number: int) -> str:
        """The text of a line, counting from 1."""
        return next(islice(self._lines(), number - 1, None)).strip()

    def cite(self, number: int) -> str:
        """A line's number and its quoted text, for a message."""
        return f"{number} ({quoted(self.line(number))})"

    def _grids(self) -> Iterator[Cells]:
        """Yield the cells of many rows at a time. A cell that a short row lacks is null."""
        if self.width > _WIDEST_FRAME:
            for line in self._lines():
                bare = re.sub(f'"([^"{self._mark}]*)"', r"\1", line).rstrip("\n")
                cells = bare.split(self._mark.strip(" ") or None)
                yield np.array([cells] if bare else [[]], object)
            return
        # Only the Python engine tells a short row from empty cells, and refuses a stray quote.
        for frame in pd.read_csv(
            io.BytesIO(self._content),
            engine="python",
            sep=self._mark,
            skipinitialspace=True,
            header=None,
            names=list(range(self.width)),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            chunksize=min(_BLOCK_ROWS, _BLOCK_CELLS // self.width),
        ):
            yield frame.to_numpy(copy=True)

    def blocks(self) -> Iterator[RowBlock]:
        """Yield every row from the top, many at a time."""
        start = 1
        try:
            for cells in self._grids():
                present = pd.notna(cells)
                heights = np.ones(len(cells), np.int64)
                cells[~present] = ""
                if "\n" in "".join(cells.ravel().tolist()):  # A quoted cell spans lines.
                    heights += ["".join(row).count("\n") for row in cells.tolist()]
                cells[present] = np.frompyfunc(str.strip, 1, 1)(cells[present])
                yield RowBlock(start + heights.cumsum() - heights, cells, present.sum(axis=1))
                start += int(heights.sum())
        except (csv.Error, pd.errors.ParserError) as error:
            # pandas does not say where, so look for a line with a quote that closes no cell.
            closed = re.compile(f'"[^"]*"(?=["{self._mark}\n])')
            below = islice(enumerate(self._lines(), 1), start - 1, None)
            odd = (
                n for n, line in below if '"' in closed.sub("", line) or len(line) > _LONGEST_CELL
            )
            advice = ""
            if self.first_lines.commas_are_ambiguous:
                advice = "; for a decimal comma, pass --decimal ,"
            raise ValueError(
                f"line {next(odd, start)} has a stray quote or too long a cell ({error}){advice}"
            ) from None
