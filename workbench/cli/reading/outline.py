"""Where a table's title and header end, and its data begins."""

from itertools import chain, islice
from statistics import mode
from typing import NamedTuple

from workbench.cli.reading.cells import is_numeric
from workbench.cli.reading.request import FileRequest, quoted
from workbench.cli.reading.text_file import HEAD_ROWS, TextFile

_MOST_HEAD_CELLS = 2**21


class Row(NamedTuple):
    line: int
    cells: list[str]  # without a comment's mark, or the empty cells that pad a spreadsheet's row
    length: int  # with that padding
    comment: bool

    def is_numbering(self, skipped: int = 0) -> bool:
        """As pandas heads unnamed columns, after an empty cell for its index."""
        return self.cells == [""] * skipped + [str(i) for i in range(self.length - skipped)]


def _head(file: TextFile) -> list[Row]:
    rows = chain.from_iterable(zip(*block.filled(), strict=True) for block in file.blocks())
    head = []
    for line, padded, length in islice(rows, min(HEAD_ROWS, 2 + _MOST_HEAD_CELLS // file.width)):
        cells = padded.tolist()
        if comment := line in file.comments:
            cells[0] = cells[0].removeprefix("# ")
            cells = cells[cells[0] == "#" :]
        while cells and not cells[-1]:
            cells.pop()
        head.append(Row(int(line), cells, int(length), comment))
    return head


class Outline:
    """Decided on the first rows, of which the lower half is taken to show the table's shape."""

    def __init__(self, file: TextFile, request: FileRequest) -> None:
        self._file, self._request, self._rows = file, request, _head(file)
        if not self._rows:
            raise ValueError("it holds no values")
        table = [row for row in self._rows if not row.comment] or self._rows
        self._width = mode(len(row.cells) for row in table[len(table) // 2 :])
        self._length = max(self._width, mode(row.length for row in table[len(table) // 2 :]))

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
            widths = (min(len(row.cells), self._length) for row in self.first_rows)
            self.names = [""] * max(self._width, 1, *widths)
        else:
            self.names = [""] * self.has_row_names + self.header.cells
        if request.decimal is None and request.thousands is None:
            self._refuse_ambiguous_commas()
        if request.decimal != "." and file.head.separator == ",":
            self._refuse_split_numbers()

    @property
    def header_advice(self) -> str:
        if self._request.header is not None or (self.header and not self._may_be_under_title()):
            return ""
        return f". If line {self.first_rows[0].line} is a header, pass --header"

    def _spans(self, row: Row) -> bool:
        return max(1, self._width) <= len(row.cells) <= self._length

    def _is_data(self, row: Row) -> bool:
        # A row of another width, such as the title "Run 3", is judged by how it starts.
        cells = row.cells if self._spans(row) else row.cells[:1]
        return not row.comment and any(c in self._request.labels or is_numeric(c) for c in cells)

    def _omits_row_names(self, index: int) -> bool:
        """R's write.table gives the column of row names no heading, and repeats no name."""
        row, below = self._rows[index], self._rows[index + 1 :]
        padded = row.length > len(row.cells) + row.comment
        if padded or len(row.cells) != self._width - 1 or not any(map(self._is_data, below[:1])):
            return False
        if self._file.line(below[0].line).startswith('"'):
            return self._file.line(row.line).startswith('"')
        names = [name for row in below for name in row.cells[:1]]
        if self._file.head.separator == "," or len(set(names)) < len(below):
            return False
        return all(name.isdecimal() or not is_numeric(name) for name in names)

    def _could_be_header(self, index: int) -> bool:
        return self._spans(self._rows[index]) or self._omits_row_names(index)

    def _is_header_above(self, index: int) -> bool:
        """Of two like rows of words, the lower may be damaged data, so it is not the header."""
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
        rows, request, start = self._rows, self._request, self._first_data
        if start and request.header is not None and self._may_be_under_title():
            return (start, start + 1) if request.header else (None, start)
        if request.header is False:
            table = (i for i, row in enumerate(rows) if self._spans(row) or self._is_data(row))
            return None, next((i for i in table if not rows[i].comment), 0)
        named = [i for i, row in enumerate(rows) if request.names.intersection(row.cells)]
        padded = [i for i in named if rows[i].length >= self._width]  # over side cells
        for header in [*filter(self._could_be_header, named), *padded]:
            return header, header + 1
        if start is None:
            wanted = "the law's labels" if request.labels else "numbers"
            raise ValueError(
                f"no row of {wanted} was found up to line {self._file.cite(rows[-1].line)}"
            )
        if rows[start].is_numbering(skipped=1):
            return start, start + 1
        for header in filter(self._could_be_header, reversed(range(start))):
            while header and self._is_header_above(header):
                header -= 1
            return header, header + 1
        if request.header:
            return start, start + 1
        while start and not rows[start - 1].cells:  # missing values, not titles
            start -= 1
        return None, start

    def _refuse_ambiguous_commas(self) -> None:
        # "face,count" settles it, but "Height, m" may be one heading.
        settled = self.header and self.names[1:] and ", " not in self._file.line(self.header.line)
        if self._file.head.commas_are_ambiguous and not settled:
            line = next((row for row in self.first_rows if row.cells[1:]), self.first_rows[0]).line
            raise ValueError(
                f"line {line}: the comma in {quoted(self._file.line(line))} may be part of a "
                "number; pass --decimal , if it is a decimal comma, --thousands , if it groups "
                f"digits, or --decimal . if it separates columns{self.header_advice}"
            )

    def _refuse_split_numbers(self) -> None:
        """Under the header "name,x", the row "Ann,1,52" has an unquoted decimal comma."""
        if self.header is None and self.titles:
            above, row = self.titles[-1], self.first_rows[0]
            if 1 < len(above.cells) < len(row.cells) and above.line + 1 == row.line:
                raise ValueError(
                    f"line {row.line} has {len(row.cells)} cells, but line {above.line} names "
                    f"{len(above.cells)}; put numbers with a decimal comma in quotes, or pass "
                    "--decimal . if there are none"
                )
