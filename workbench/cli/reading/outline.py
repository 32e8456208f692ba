"""Finding where a table's titles and header end, and where its data begins.

    Heights of class 3b      a title
    name,height              the header
    Ann,1.52                 the first row of data
    Ben,1.61

The table's *width* is the most common number of cells in the lower half of the first rows, which is
taken to lie below any title. A row *spans* the table if it has about that many cells. A row is data
if it holds a label of the law or a cell that is meant as a number. The header is the row with a
heading that the user asked for, or else the last row above the data that spans the table.
"""

from itertools import chain, islice
from statistics import mode
from typing import NamedTuple

from workbench.cli.reading.cells import is_numeric
from workbench.cli.reading.request import FileRequest, quoted
from workbench.cli.reading.text_file import HEAD_ROWS, TextFile

_MOST_HEAD_CELLS = 2**21


class OutlineRow(NamedTuple):
    """One of the first rows of a file."""

    line: int
    #: The cells, without a comment's mark or the empty cells that pad a spreadsheet's row.
    cells: list[str]
    #: The number of cells, with that padding.
    length: int
    comment: bool

    def is_numbering(self, skipped: int = 0) -> bool:
        """Whether the row is 0,1,2..., as pandas heads unnamed columns.

        `skipped` empty cells must come first. pandas writes one above its index.
        """
        return self.cells == [""] * skipped + [str(i) for i in range(self.length - skipped)]


def _head(file: TextFile) -> list[OutlineRow]:
    """The first rows that are not blank. Of a very wide table, fewer are taken."""
    rows = chain.from_iterable(zip(*block.filled(), strict=True) for block in file.blocks())
    head = []
    for line, padded, length in islice(rows, min(HEAD_ROWS, 2 + _MOST_HEAD_CELLS // file.width)):
        cells = padded.tolist()
        comment = line in file.comments
        if comment:
            cells[0] = cells[0].removeprefix("# ")
            if cells[0] == "#":
                cells = cells[1:]
        while cells and not cells[-1]:
            cells.pop()
        head.append(OutlineRow(int(line), cells, int(length), comment))
    return head


class Outline:
    """The layout of a table, as its first rows show it.

    `titles`, `header` and `first_rows` divide those rows, of which the last are data. `names` has
    each column's heading, or "". No line up to `top` is data, and `comments` lists the lines below
    the first row of data that start like a comment.
    """

    def __init__(self, file: TextFile, request: FileRequest) -> None:
        self._file = file
        self._request = request
        self._rows = _head(file)
        if not self._rows:
            raise ValueError("it holds no values")
        table = [row for row in self._rows if not row.comment] or self._rows
        lower_half = table[len(table) // 2 :]
        self._width = mode(len(row.cells) for row in lower_half)
        self._padded_width = max(self._width, mode(row.length for row in lower_half))

        self._first_data = next((i for i, row in enumerate(self._rows) if self._is_data(row)), None)
        header, start = self._split()
        self.header = None if header is None else self._rows[header]
        self.titles = self._rows[: start if header is None else header]
        below = self._rows[start:]
        self.first_rows = [row for row in below if not row.comment] or below
        if not self.first_rows:
            raise ValueError("it holds a header but no values")
        first = self.first_rows[0]
        self.top = self.header.line if self.header else first.line - 1
        # If every row starts as a comment does, none is one.
        self.comments = sorted(n for n in file.comments if n > first.line and not first.comment)
        self.has_row_names = header is not None and self._omits_row_names(header)
        if self.header is None:
            widths = (min(len(row.cells), self._padded_width) for row in self.first_rows)
            self.names = [""] * max(self._width, 1, *widths)
        elif self.has_row_names:
            self.names = ["", *self.header.cells]
        else:
            self.names = list(self.header.cells)
        if request.decimal is None and request.thousands is None:
            self._refuse_ambiguous_commas()
        if request.decimal != "." and file.first_lines.separator == ",":
            self._refuse_split_numbers()

    @property
    def header_advice(self) -> str:
        """A sentence for errors if the first row of data may be a header, and otherwise empty."""
        if self._request.header is not None or (self.header and not self._may_be_under_title()):
            return ""
        return f". If line {self.first_rows[0].line} is a header, pass --header"

    def _spans(self, row: OutlineRow) -> bool:
        return max(1, self._width) <= len(row.cells) <= self._padded_width

    def _is_data(self, row: OutlineRow) -> bool:
        # A row of another width, such as the title "Run 3", is judged by how it starts.
        cells = row.cells if self._spans(row) else row.cells[:1]
        return not row.comment and any(c in self._request.labels or is_numeric(c) for c in cells)

    def _omits_row_names(self, index: int) -> bool:
        """Whether a row is a header from R's write.table, which is one cell short.

        R gives the column of row names no heading, and repeats no name in it. If R quotes the
        names, it quotes the headings too.
        """
        row = self._rows[index]
        below = self._rows[index + 1 :]
        padded = row.length > len(row.cells) + row.comment
        if padded or len(row.cells) != self._width - 1 or not any(map(self._is_data, below[:1])):
            return False
        if self._file.line(below[0].line).startswith('"'):
            return self._file.line(row.line).startswith('"')
        names = [name for lower in below for name in lower.cells[:1]]
        if self._file.first_lines.separator == "," or len(set(names)) < len(below):
            return False
        return all(name.isdecimal() or not is_numeric(name) for name in names)

    def _could_be_header(self, index: int) -> bool:
        return self._spans(self._rows[index]) or self._omits_row_names(index)

    def _is_header_above(self, index: int) -> bool:
        """Whether the row just above this one is the better choice of header.

        Of two like rows of words, the lower may be damaged data, so the upper is the header. A
        single cell with a space in it is taken as a title, though.
        """
        upper, lower = self._rows[index - 1], self._rows[index]
        if upper.comment or upper.line + 1 != lower.line or len(upper.cells) != len(lower.cells):
            return False
        return len(upper.cells) > 1 or " " not in upper.cells[0]

    def _may_be_under_title(self) -> bool:
        """Whether the data starts like pandas' header, under what may be a title or a header."""
        start = self._first_data
        if not start or not self._rows[start].is_numbering() or self._request.names - {"all"}:
            return False
        above = self._rows[start - 1]
        return len(above.cells) == 1 or " " in self._file.line(above.line)

    def _split(self) -> tuple[int | None, int]:
        """The indices of the header, if there is one, and of the first row of data."""
        rows = self._rows
        request = self._request
        start = self._first_data
        # What the user has said comes first: --header or --no-header, and then a column's name.
        if start and request.header is not None and self._may_be_under_title():
            return (start, start + 1) if request.header else (None, start)
        if request.header is False:
            table = (i for i, row in enumerate(rows) if self._spans(row) or self._is_data(row))
            return None, next((i for i in table if not rows[i].comment), 0)
        named = [i for i, row in enumerate(rows) if request.names.intersection(row.cells)]
        # A header may also reach the table's width only with empty cells, above side cells.
        padded = [i for i in named if rows[i].length >= self._width]
        candidates = [*filter(self._could_be_header, named), *padded]
        if candidates:
            return candidates[0], candidates[0] + 1
        if start is None:
            wanted = "the law's labels" if request.labels else "numbers"
            raise ValueError(
                f"no row of {wanted} was found up to line {self._file.cite(rows[-1].line)}"
            )
        # The empty cell in pandas' header ,0,1,2 shows that the row is not data.
        if rows[start].is_numbering(skipped=1):
            return start, start + 1
        header = next(filter(self._could_be_header, reversed(range(start))), None)
        if header is not None:
            while header and self._is_header_above(header):
                header -= 1
            return header, header + 1
        if request.header:
            return start, start + 1
        # Empty cells just above the data are missing values, and must not pass for titles.
        while start and not rows[start - 1].cells:
            start -= 1
        return None, start

    def _refuse_ambiguous_commas(self) -> None:
        """Refuse rows such as 1,52 unless a header shows that they have two columns."""
        # The header "face,count" settles it, but "Height, m" may be one heading.
        settled = self.header and self.names[1:] and ", " not in self._file.line(self.header.line)
        if self._file.first_lines.commas_are_ambiguous and not settled:
            line = next((row for row in self.first_rows if row.cells[1:]), self.first_rows[0]).line
            raise ValueError(
                f"line {line}: the comma in {quoted(self._file.line(line))} may be part of a "
                "number; pass --decimal , if it is a decimal comma, --thousands , if it groups "
                f"digits, or --decimal . if it separates columns{self.header_advice}"
            )

    def _refuse_split_numbers(self) -> None:
        """Refuse data that has more cells than the row of words just above it.

        Under the header "name,x", the row "Ann,1,52" has an unquoted decimal comma. The header
        would pass for a title, and the number would be read as two.
        """
        if self.header is None and self.titles:
            above = self.titles[-1]
            row = self.first_rows[0]
            if 1 < len(above.cells) < len(row.cells) and above.line + 1 == row.line:
                raise ValueError(
                    f"line {row.line} has {len(row.cells)} cells, but line {above.line} names "
                    f"{len(above.cells)}; put numbers with a decimal comma in quotes, or pass "
                    "--decimal . if there are none"
                )
