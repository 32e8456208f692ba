"""A text file as rows of cells. pandas splits them, and converts, fills and skips nothing.

Which mark separates the cells of a text file.
"""

import csv
import importlib
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workbench.cli.reading.cells import Cells, is_comment, is_value
from workbench.cli.reading.request import FileRequest, quoted

HEAD_ROWS = 200  # the outline is decided on these, and every later row must keep to it

_MOST_CELLS_WEIGHED = 256
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_OUTSIDE_A_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")
_NUMBER_WITH_COMMA = re.compile(
    r"[-+−]?((\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+\.\d+)"
)


def _most(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


class Head:
    """The first lines of a file. Their lower half votes, since a title may hold any mark."""

    def __init__(self, lines: Iterable[str], request: FileRequest) -> None:
        filled = (line.strip(" \n") for line in lines if line.strip(",; \t\n"))
        self._lines, self._request = list(islice(filled, HEAD_ROWS)), request
        table = [line for line in self._lines if not is_comment(line)] or self._lines
        self._lower = table[len(table) // 2 :]
        self._votes = [
            "" if line.strip() in request.labels else _QUOTED.sub('""', line)
            for line in self._lower
        ]
        self.separator = max(filter(self._could_separate, "\t;|, "), key=self._merit, default=None)

    def _could_separate(self, mark: str) -> bool:
        request, votes = self._request, self._votes
        if mark == " " and request.every_cell and not request.labels and request.thousands != " ":
            return True
        if mark not in (request.decimal, request.thousands):
            side_cells = mark != " " and any(2 * mark in line.rstrip(mark) for line in self._lines)
            return _most([mark in line for line in votes]) or (side_cells and request.chooses)
        return mark == "," and (
            any(',"' in line or '",' in line for line in votes)
            or _most([bool(_COMMA_OUTSIDE_A_NUMBER.search(line)) for line in votes])
            or (request.thousands == "," and self._merit(mark)[0])
        )

    def _merit(self, mark: str) -> tuple[bool, bool]:
        """Text may hold any mark too. The true one sets apart the name asked for, or a value."""

        def cells(line: str) -> list[str]:
            return [cell.strip(' "#') for cell in line.split(mark, _MOST_CELLS_WEIGHED)]

        names = {name.lower() for name in self._request.names - {"all"}}
        return (
            any(mark in line and names.intersection(cells(line.lower())) for line in self._lines),
            _most([any(is_value(c, self._request) for c in cells(line)) for line in self._lower]),
        )

    @property
    def commas_are_ambiguous(self) -> bool:
        """Whether rows look like `1,52`, which may be one number or two."""
        votes = [
            all(_NUMBER_WITH_COMMA.fullmatch(word) for word in line.split() if "," in word)
            for line in self._votes
            if "," in line
        ]
        return self.separator == "," and _most(votes)


MOST_BYTES = 2**27
MOST_LINES = 2**23
MOST_LINE_CHARACTERS = 2**24
MOST_PADDED_CELLS = 2**28

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_WIDE_OR_ZEROED = re.compile("[\0\r\n]\0")  # UTF-16 without its mark, or a block lost in a crash
_WIDEST_FRAME = 2**14


class RowBlock(NamedTuple):
    lines: NDArray[np.int64]  # where each row starts
    cells: Cells  # padded with ""
    lengths: NDArray[np.int64]  # without that padding

    def where(self, kept: NDArray[np.bool_]) -> "RowBlock":
        return RowBlock(self.lines[kept], self.cells[kept], self.lengths[kept])

    def filled(self, width: int | None = None) -> "RowBlock":
        """Those that are not blank. A lone "" is how pandas writes a missing value."""
        return self.where((self.cells[:, :width] != "").any(axis=1) | (self.lengths == 1))


def _read_text(path: Path, encoding: str) -> str:
    opener = importlib.import_module(_DECOMPRESSORS.get(path.suffix.lower(), "io")).open
    with opener(path, "rb") as stream:
        try:
            content = stream.read(MOST_BYTES + 1)
        except Exception as error:  # each decompressor has errors of its own
            raise ValueError(f"it is damaged, or is not what its name says ({error})") from None
    if len(content) > MOST_BYTES:
        raise ValueError(f"the limit for text is {MOST_BYTES:,} bytes; save the values as .npy")
    try:
        text: str = content.decode(encoding).removeprefix("\ufeff")
        zeros = _WIDE_OR_ZEROED.search(text) if "\0" in text else None
        fault = zeros.start() if zeros else -1
    except UnicodeDecodeError as error:
        text = content[: error.start].decode(encoding)
        fault = len(text)
    if fault >= 0:
        line = text.count("\n", 0, fault) + 1
        raise ValueError(
            f"line {line} is not {encoding} text; name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16 for Excel's, or end its name in .npy or .npz if NumPy wrote it"
        )
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise ValueError(f"the limit for text is {MOST_LINES:,} lines; save the values as .npy")
    return text


class TextFile:
    def __init__(self, path: Path, request: FileRequest) -> None:
        self._content = _read_text(path, request.encoding).encode()
        self.head = Head(self._lines(), request)
        self._mark = mark = self.head.separator or "\t"
        padding = " \n" if self.head.separator == "\t" else None
        trimmed, number, self.width, widest = io.BytesIO(), 0, 1, 1
        self.comments: set[int] = set()
        self.last_uncommented = 0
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
                    self.width, widest = width, number
        if self.width * number > MOST_PADDED_CELLS:
            raise ValueError(
                f"the limit is {MOST_PADDED_CELLS:,} cells, if all lines match line {widest}"
            )
        self._content = trimmed.getvalue()

    def _lines(self) -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self._content), "utf-8"), 1):
            if len(line) > MOST_LINE_CHARACTERS:
                raise ValueError(f"line {number} is past {MOST_LINE_CHARACTERS:,} characters")
            yield line

    def line(self, number: int) -> str:
        return next(islice(self._lines(), number - 1, None)).strip()

    def cite(self, number: int) -> str:
        return f"{number} ({quoted(self.line(number))})"

    def _grids(self) -> Iterator[Cells]:
        if self.width > _WIDEST_FRAME:  # a stream of values; pandas would take minutes over it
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
            chunksize=min(2**14, 2**21 // self.width),
        ):
            yield frame.to_numpy(copy=True)

    def blocks(self) -> Iterator[RowBlock]:
        """Every row from the top, many at a time."""
        start = 1
        try:
            for cells in self._grids():
                present, heights = pd.notna(cells), np.ones(len(cells), np.int64)
                cells[~present] = ""
                if "\n" in "".join(cells.ravel().tolist()):  # within quotes
                    heights += ["".join(row).count("\n") for row in cells.tolist()]
                cells[present] = np.frompyfunc(str.strip, 1, 1)(cells[present])
                yield RowBlock(start + heights.cumsum() - heights, cells, present.sum(axis=1))
                start += int(heights.sum())
        except (csv.Error, pd.errors.ParserError) as error:
            closed = re.compile(f'"[^"]*"(?=["{self._mark}\n])')
            below = islice(enumerate(self._lines(), 1), start - 1, None)
            odd = (n for n, line in below if '"' in closed.sub("", line) or len(line) > 2**17)
            advice = "; for a decimal comma, pass --decimal ," * self.head.commas_are_ambiguous
            raise ValueError(
                f"line {next(odd, start)} has a stray quote or too long a cell ({error}){advice}"
            ) from None
