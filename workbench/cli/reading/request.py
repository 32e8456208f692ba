"""What is asked of a file, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS, FloatFormat

_MOST_SHOWN_CHARACTERS = 60
_MOST_LISTED = 8


@dataclass(frozen=True)
class FileRequest:
    columns: tuple[str, ...] = ()
    counts: str | None = None
    decimal: str | None = None  # None reads a point, but stops where a comma could be meant
    labels: frozenset[str] = frozenset()  # the law's outcomes, if they are words
    row_length: int = 1  # the numbers in one draw, for a law of rows
    bfloat16: bool = False  # short for that `float_format`
    thousands: str | None = None
    header: bool | None = None  # None takes a row of words, but no row of numbers
    encoding: str = "UTF-8"
    float_format: FloatFormat | None = None  # of an array that was saved without its type

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {quoted(str(self.decimal))}")
        if self.thousands not in (None, *{",", ".", " ", "'"} - {self.decimal}):
            raise ValueError(
                "--thousands must be a comma, a point, a space or an apostrophe, and differ from "
                f"--decimal, but is {quoted(str(self.thousands))}"
            )
        if self.thousands == ".":
            object.__setattr__(self, "decimal", ",")
        if self.bfloat16:
            object.__setattr__(self, "float_format", FORMATS["bfloat16"])
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding must be such as cp1252 or utf-16, but is {quoted(self.encoding)}"
            ) from None

    @property
    def every_cell(self) -> bool:
        return self.columns == ("all",)

    @property
    def chooses(self) -> bool:
        """Whether the user has said which columns hold the values, so that others do not count."""
        return bool(self.columns) and not self.every_cell

    @property
    def names(self) -> set[str]:
        """The headings asked for."""
        asked = [*self.columns, self.counts]
        return {name for name in asked if name and not name.isdecimal()} - self.labels


class FirstRow(NamedTuple):
    """A row that was read as data, but could be a header of numbers."""

    place: str
    length: int  # its share of the values


@dataclass(frozen=True)
class Data:
    values: NDArray[Any]
    counts: NDArray[Any] | None = None
    part: str = ""  # the column or array, where the file has several
    notes: list[str] = field(default_factory=list)  # what was not read as data
    doubtful: FirstRow | None = None
    #: Where every cell was read as one sequence, the length of the lines, if all have the same.
    line_length: int | None = None


def quoted(text: str) -> str:
    """A user's text for a message: short, and with control characters escaped."""
    cut = "..." if len(text) > _MOST_SHOWN_CHARACTERS else ""
    return repr(text[:_MOST_SHOWN_CHARACTERS] + cut)


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more
