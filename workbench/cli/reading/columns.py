"""Which columns of a table to read. Where there is a choice, it is the user's."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.cli.reading.cells import is_numeric
from workbench.cli.reading.outline import Outline
from workbench.cli.reading.request import Request, listed, quoted


class Columns(NamedTuple):
    values: list[int]
    counts: list[int]  # one, or none
    width: int  # of the table around them
    description: str
    every_cell: bool = False


def column_names(outline: Outline, indices: Sequence[int]) -> str:
    names = outline.names
    return listed([f"{i + 1} ({quoted(names[i])})" if names[i] else i + 1 for i in indices])


def _find_column(outline: Outline, wanted: str) -> int:
    exact = [index for index, name in enumerate(outline.names) if name == wanted]
    named = exact or [i for i, name in enumerate(outline.names) if name.lower() == wanted.lower()]
    if len(named) > 1:
        raise ValueError(f"columns {column_names(outline, named)} share a name; choose by number")
    if named:
        return named[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(outline.names):
        return int(wanted) - 1
    present = column_names(outline, range(len(outline.names)))
    unnamed = "" if outline.header else f", and no header names them all{outline.header_advice}"
    raise ValueError(f"it has no column {quoted(wanted)}; its columns are {present}{unnamed}")


def _first_cells(outline: Outline, index: int) -> list[str]:
    return [row.cells[index] for row in outline.first_rows if index < len(row.cells)]


def _could_hold_values(cells: list[str], request: Request) -> bool:
    if request.labels:
        return not request.labels.isdisjoint(cells)
    return any(map(is_numeric, cells))


def _numbers_the_rows(outline: Outline, index: int) -> bool:
    cells = _first_cells(outline, index)
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _value_columns(outline: Outline, request: Request, counted: list[int]) -> list[int]:
    if request.columns:
        chosen = [_find_column(outline, wanted) for wanted in request.columns]
        if len({*chosen, *counted}) < len(chosen + counted):
            raise ValueError("--column and --counts name one column twice")
        return chosen
    present = [
        index
        for index, name in enumerate(outline.names)
        if index not in counted and (name or any(_first_cells(outline, index)))
    ]
    if not present:
        raise ValueError("it has no column of values besides the counts")
    if len(present) == 1 == request.row_length:
        return present
    usable = [i for i in present if _could_hold_values(_first_cells(outline, i), request)]
    # One draw of a law of rows, such as one long shuffle, may well begin with 0 or 1.
    is_one_draw = request.row_length > 1 and len(outline.first_rows) == 1
    fits = len(usable) == request.row_length
    if fits and (is_one_draw or not _numbers_the_rows(outline, usable[0])):
        return usable
    advice = "choose with --column NAME or --column NUMBER"
    if request.row_length > 1:
        advice = (
            f"give --column once for each of the {request.row_length} numbers in a row of the law"
        )
    elif outline.header is None:
        advice += ", or read every cell with --column all"
    if usable and _numbers_the_rows(outline, usable[0]):
        advice += f" (column {usable[0] + 1} may only number the rows)"
    line = outline.first_rows[0].line
    raise ValueError(f"from line {line} its columns are {column_names(outline, present)}; {advice}")


def choose_columns(outline: Outline, request: Request) -> Columns:
    width = len(outline.names)
    if request.every_cell and "all" not in outline.names:
        if request.counts is not None or request.row_length > 1:
            raise ValueError("--column all goes with neither --counts nor a law of rows")
        return Columns([0], [], width, "every cell", every_cell=True)
    counts = [] if request.counts is None else [_find_column(outline, request.counts)]
    values = _value_columns(outline, request, counts)
    description = f"column{'s' * (len(values) > 1)} {column_names(outline, values)}" * (width > 1)
    if request.chooses and outline.header:  # an empty heading parts the table from side cells
        width = [*outline.names, ""].index("", max(values + counts) + 1)
    return Columns(values, counts, width, description)
