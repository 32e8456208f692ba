"""What a reader is asked for, what it returns, and how its messages quote the file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from workbench.plumbing.formats import FloatFormat

_MOST_SHOWN_CHARACTERS = 60
_MOST_LISTED = 8


@dataclass(frozen=True)
class FileRequest:
    """What the command's options and the law say about how to read a file."""

    columns: tuple[str, ...] = ()
    counts: str | None = None
    #: With None, a point is the decimal mark, but a file is refused where a comma could be meant.
    decimal: str | None = None
    #: The law's outcomes, if they are words.
    labels: frozenset[str] = frozenset()
    #: How many numbers one draw has. It is more than 1 for a law of rows.
    row_length: int = 1
    thousands: str | None = None
    #: With None, a row of words may be taken as the header, but a row of numbers is data.
    header: bool | None = None
    encoding: str = "UTF-8"
    #: The format of an array that was saved without its type, as NumPy saves bfloat16.
    float_format: FloatFormat | None = None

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
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding must be such as cp1252 or utf-16, but is {quoted(self.encoding)}"
            ) from None

    @property
    def every_cell(self) -> bool:
        """Whether `--column all` was given, which reads all cells as one sequence."""
        return self.columns == ("all",)

    @property
    def chooses_columns(self) -> bool:
        """Whether the user has said which columns hold the values, so that others do not count."""
        return bool(self.columns) and not self.every_cell

    @property
    def names(self) -> set[str]:
        """The headings that --column and --counts ask for, without numbers or the law's labels."""
        asked = [*self.columns, self.counts]
        return {name for name in asked if name and not name.isdecimal()} - self.labels


class PossibleHeader(NamedTuple):
    """A row that was read as data, but could be a header of numbers."""

    #: The row's line and its text, for a message.
    place: str
    #: How many entries at the start of `FileData.values` came from the row.
    length: int


@dataclass(frozen=True)
class FileData:
    """The values in a file, with their counts if the file has a column or an array of counts."""

    values: NDArray[Any]
    counts: NDArray[Any] | None = None
    #: The column or array that was read, in words, where the file has several.
    part: str = ""
    #: Sentences for the report, on the lines that were not read as data or were in doubt.
    notes: list[str] = field(default_factory=list)
    possible_header: PossibleHeader | None = None
    #: Where every cell was read as one sequence, the length of the lines, if all have the same.
    line_length: int | None = None


def quoted(text: str) -> str:
    """Quote a user's text for a message, cut short and with control characters escaped."""
    cut = "..." if len(text) > _MOST_SHOWN_CHARACTERS else ""
    return repr(text[:_MOST_SHOWN_CHARACTERS] + cut)


def shown_name(name: str) -> str:
    """A file's name for a message. It is quoted only if it holds control characters."""
    return name if name.isprintable() else repr(name)


def listed(items: Sequence[object]) -> str:
    """The first few items for a message, and how many more there are."""
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more
