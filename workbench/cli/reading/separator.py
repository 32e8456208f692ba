"""Which mark separates the cells of a text file."""

import re
from collections.abc import Iterable
from itertools import islice

from workbench.cli.reading.cells import is_comment, is_value
from workbench.cli.reading.request import Request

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

    def __init__(self, lines: Iterable[str], request: Request) -> None:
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
