"""Turning the cells of a text table into numbers, counts or labels.

Two questions are kept apart. `is_value` asks whether a cell can be read. `is_numeric` asks whether
it was *meant* as a number, which "1.5x" and "NA" were. A row with such a cell counts as data, and
is refused with its line. Otherwise a damaged first value could pass for a header, and vanish.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.request import FileRequest, quoted

Cells: TypeAlias = NDArray[np.object_]

MOST_LABEL_CHARACTERS = 64

#: The ways in which programs and people write a missing value, in lower case.
_MISSING = frozenset({"", "na", "n/a", "n.a.", "<na>", "#n/a", "null", "none", "missing", "--"})
_MISSING |= set(".-–—?")
#: Words that are read as numbers. Microsoft's C library prints some NaNs as nan(ind).
_WORDS = {"true": "1", "false": "0", "nan(ind)": "nan", "-nan(ind)": "nan"}
#: A float as printf's %a writes it.
_HEXADECIMAL = re.compile(r"[+-]?0x[\da-f.]+p[+-]?\d{1,4}", re.IGNORECASE)
#: An integer as printf's %#x writes it, and as %x does. Only the first says what it is.
_HEXADECIMAL_INTEGER = re.compile(r"[+-]?0x[\da-f]{1,64}", re.IGNORECASE)
_BARE_HEXADECIMAL = re.compile(r"(?=\d*[a-f])[\da-f]{2,}", re.IGNORECASE)
#: Digits in groups of three, once the mark between the groups has been replaced by _.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{3})+([.,]\d*)?")
#: The start of a cell that was meant as a number, such as 1.5x, <0.1, $3, O.5 and #DIV/0!
_DAMAGED_NUMBER = re.compile(r"[-+−–<>~≈=('$€£ .,]*\d|\w[.,]\d+$|#[A-Z/0]+[!?]$")
#: The options that an error may suggest, each with the decimal and thousands marks that it sets.
_NUMBER_OPTIONS = {
    "--decimal ,": (",", None),
    "--thousands ,": (".", ","),
    "--thousands .": (",", "."),
    '--thousands " "': (".", " "),
    '--thousands "\'"': (".", "'"),
}
#: A typographic minus, apostrophe and spaces are read as their plain forms.
_LOOKALIKES = str.maketrans("−’\xa0\u202f\u2009", "-'   ")


class CellError(ValueError):
    """A cell cannot be read. The arguments are the cause and the cell, so its line can be found."""


def _literal(cell: str, decimal: str | None = None, thousands: str | None = None) -> str | None:
    """The cell's number as text that `float` reads rightly, or None if it holds no number."""
    text = cell if cell.isascii() else cell.translate(_LOOKALIKES)
    if thousands and _GROUPED.fullmatch(text.replace(thousands, "_")):
        text = text.replace(thousands, "")
    if "_" in text or (decimal == "," and "." in text):  # float() would accept 1_000.
        return None
    text = text.replace(",", ".") if decimal == "," else text
    try:
        if "x" in text or "X" in text:
            if _HEXADECIMAL_INTEGER.fullmatch(text):
                return str(int(text, 16))
            if _HEXADECIMAL.fullmatch(text):
                return repr(float.fromhex(text))
        float(text)
    except (ValueError, OverflowError):
        return _WORDS.get(text.lower())
    return text


def is_value(cell: str, request: FileRequest) -> bool:
    """Whether the cell is one of the law's labels, or a number with either decimal mark."""
    return cell in request.labels or bool(_literal(cell) or _literal(cell, ",", request.thousands))


def is_numeric(cell: str) -> bool:
    """Whether the cell is meant as a number, even as a damaged or a missing one."""
    return bool(cell and (_DAMAGED_NUMBER.match(cell) or _literal(cell) or _is_missing(cell)))


def may_be_hexadecimal(cell: str) -> bool:
    """Whether the cell is made of hexadecimal digits, with a letter among them and no 0x."""
    return bool(_BARE_HEXADECIMAL.fullmatch(cell))


def is_comment(text: str) -> bool:
    """Whether a line is marked as `numpy.savetxt` marks its header and footer."""
    return text[:2] in ("# ", "#")


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def _refuse_missing(cell: str) -> None:
    if _is_missing(cell):
        found = quoted(cell) if cell else "an empty cell"
        raise CellError(f"a value is missing ({found}); fill it in or delete the row", cell)


def _number(cell: str, request: FileRequest) -> str:
    """The cell's number as text. If there is none, the error names options that would give one."""
    if literal := _literal(cell, request.decimal, request.thousands):
        return literal
    _refuse_missing(cell)
    readings: dict[str | None, str] = {}
    for flag, marks in _NUMBER_OPTIONS.items():
        readings.setdefault(_literal(cell, *marks), flag)
    advice = ", or ".join(f"{flag} if it is {text:.30}" for text, flag in readings.items() if text)
    cause = f"{quoted(cell)} is not a number"
    if request.decimal == "," and "." in cell:
        cause += " with --decimal ,"
    if advice:
        cause += f"; pass {advice}"
    if may_be_hexadecimal(cell):
        cause += "; if the values are hexadecimal, write 0x before each, as printf's %#x does"
    raise CellError(cause, cell)


def _count(cell: str, request: FileRequest) -> float:
    count = float(_number(cell, request))
    # 1.000 would be read as the whole number 1, where a thousand may be meant.
    if not request.thousands and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise CellError(f"the count {quoted(cell)} may be in thousands; pass --thousands", cell)
    if not (count >= 0 and count.is_integer()):
        raise CellError(f"a count must be whole, from 0 up, but is {quoted(cell)}", cell)
    return count


def _label(cell: str, request: FileRequest) -> str:
    if cell not in request.labels:
        _refuse_missing(cell)
    if len(cell) > MOST_LABEL_CHARACTERS:
        raise CellError(
            f"{quoted(cell)} is past a label's {MOST_LABEL_CHARACTERS} characters", cell
        )
    return sys.intern(cell)  # Millions of equal labels then share one string.


def _each(
    read: Callable[[str, FileRequest], Any], cells: Cells, request: FileRequest
) -> NDArray[Any]:
    return np.array([read(cell, request) for cell in cells.tolist()], object)


def read_counts(cells: Cells, request: FileRequest) -> NDArray[np.float64]:
    """Read the cells as counts, which must be whole numbers from 0 up."""
    return _each(_count, cells, request).astype(np.float64)


def read_values(cells: Cells, request: FileRequest) -> NDArray[Any]:
    """Read the cells as labels, or as integers if all are written as such, or else as floats."""
    if request.labels:
        return _each(_label, cells, request)
    # NumPy converts plain numbers at once. Only if it fails is each cell read on its own.
    try:
        if request.decimal == "," or "_" in "".join(cells.tolist()):
            raise ValueError("float() would misread them")
        values = cells.astype(np.float64)
    except ValueError:
        cells = _each(_number, cells, request)
        values = cells.astype(np.float64)
    if (values == np.floor(values)).all():
        # The text is converted again, since float64 has rounded any integer past 2**53.
        for dtype in (np.int64, np.uint64):
            with suppress(ValueError, OverflowError):
                return cells.astype(dtype)
    return values


def joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Join the parts from `read_values`, as integers if one part's integer dtype holds them all."""
    for dtype in sorted({part.dtype for part in parts if part.dtype.kind in "iu"}, key=str):
        with np.errstate(invalid="ignore"):
            if all((part.astype(dtype) == part).all() for part in parts):
                return np.concatenate(parts, dtype=dtype, casting="unsafe")
    return np.concatenate(parts)
