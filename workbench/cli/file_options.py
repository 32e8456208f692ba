"""The options of the commands that read values from files."""

from pathlib import Path
from typing import Annotated

import typer

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="The name or number (from 1) of the column or .npz array to test; may be "
        "repeated. 'all' reads every cell of a text file, line by line.",
    ),
]
CountsOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column or array that counts each value.")
]
DecimalOption = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark of a text file: '.' or ','.")
]
ThousandsOption = Annotated[
    str | None, typer.Option(metavar="MARK", help="What groups digits, as in 1,204.")
]
HeaderOption = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row names the columns."),
]
EncodingOption = Annotated[
    str, typer.Option(metavar="NAME", help="Of a text file, such as Excel's cp1252 or utf-16.")
]
RoundingOption = Annotated[
    str | None,
    typer.Option(
        metavar="TO", help="The step (0.01), dtype (float32) or format (%.3g) of rounded values."
    ),
]
UnorderedOption = Annotated[
    bool, typer.Option("--unordered", help="The order means nothing, as in a sorted file.")
]
ThinOption = Annotated[
    int, typer.Option(metavar="K", help="Judge every K-th draw, as a Markov chain needs.")
]


def step_or_dtype(rounding: str | None) -> float | str | None:
    try:
        return rounding and float(rounding)
    except ValueError:
        return rounding


def protect(file: Path, report: Path | None) -> None:
    if report is not None and report.exists() and report.samefile(file):
        raise ValueError("--report would overwrite the data; give it another name")
