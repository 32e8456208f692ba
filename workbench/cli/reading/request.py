"""What a reader is asked for, what it returns, and how its messages quote the file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FloatFormat

_MOST_SHOWN_CHARACTERS = 60
_MOST_LISTED = 8


class RawType(NamedTuple):
    """The type of the values in raw binary, and whether their lowest byte comes first (<)."""

    dtype: np.dtype[Any]
    byte_order: Literal["<", ">"]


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
    #: If the input is raw binary, the type of its values and the shape of one draw.
    raw: RawType | None = None
    raw_shape: tuple[int, ...] = ()
    #: The law of the values, where there is one. It helps to tell raw values from text.
    law: Any = None
    #: What to do if the input turns out not to be raw.
    unless_raw: str = "leave out --raw"
    #: How many draws to read, or None for all.
    draws: int | None = None
    #: Whether a draw is all that one index of the first axis holds, as it is for `compare`.
    draws_are_rows: bool = False
    #: The most values that the command can judge from one input, if it has a limit.
    most_values: int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {quoted(str(self.decimal))}")
        if self.thousands not in (None, *{",", ".", " ", "'"} - {self.decimal}):
            raise ValueError(
                "--thousands must be a comma, a point, a space or an apostrophe, and differ from "
                f"--decimal, but is {quoted(str(self.thousands))}"
            )
        if self.draws and self.counts is not None:
            raise ValueError("-n takes the first draws, and --counts gives them in no order")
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

    @property
    def table_options(self) -> list[str]:
        """The options that were given, of those that only a table or a .npz has a use for."""
        is_given = {
            "--column": bool(self.columns),
            "--counts": self.counts is not None,
            "--thousands": self.thousands is not None,
            "--decimal": self.decimal is not None and self.thousands != ".",
            "--header": self.header is True,
            "--no-header": self.header is False,
            "--encoding": self.encoding != FileRequest.encoding,
        }
        return [option for option in is_given if is_given[option]]

    def values_in_a_draw(self, shape: tuple[int, ...]) -> int:
        """How many of the values in an array of this shape make one draw."""
        return math.prod(shape[1:]) if self.draws_are_rows else self.row_length

    def shape_to_read(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of an array's first draws, with as many of its last axes as they fill.

        >>> [FileRequest(draws=n).shape_to_read((10, 4)) for n in (None, 8, 9)]
        [(10, 4), (2, 4), (9,)]
        """
        each = self.values_in_a_draw(shape)
        size = math.prod(shape)
        if self.draws and self.draws * each > size:
            raise self.too_few_draws(size // each)
        if self.draws and self.draws * each < size:
            size = self.draws * each
            inner = shape[1:]
            while size % math.prod(inner):
                inner = inner[1:]
            shape = (size // math.prod(inner), *inner)
        if self.most_values and size > self.most_values:
            raise self.too_many_values(self.most_values // each)
        return shape

    def too_few_draws(self, found: int) -> ValueError:
        """The refusal of an input that ends before -n. A program that crashed must not pass."""
        advice = f"; if that is all there should be, pass -n {found}" if found else ""
        return ValueError(
            f"it ends after {found:,} of the {self.draws:,} draws that -n asks for, so whatever "
            f"wrote it may have crashed{advice}"
        )

    def too_many_values(self, most_draws: int) -> ValueError:
        return ValueError(
            f"the limit is {self.most_values:,} values, since these must all be held at once; "
            f"pass -n {most_draws} or less to read only its start"
        )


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
