"""`workbench check`"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.outcome import (
    AlphaOption,
    ClosedOption,
    ReportOption,
    bad_input,
    check_options,
    finish,
)
from workbench.formats import FORMATS


def _step_or_dtype(rounding: str) -> float | str:
    try:
        return float(rounding)
    except ValueError:
        return rounding


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npy, .npz, CSV or text file.")],
    law: Annotated[
        str,
        typer.Option(
            "--law",
            metavar="LAW",
            help="A SciPy law such as 'norm(0, 1)', 'normal' for any mean and deviation, a list of "
            "probabilities, or a dict from labels to probabilities.",
        ),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="The name or number (from 1) of the column or .npz array to test; may be "
            "repeated. 'all' reads every cell of a text file, line by line.",
        ),
    ] = None,
    counts: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column or array that counts each value.")
    ] = None,
    decimal: Annotated[
        str | None,
        typer.Option(metavar="MARK", help="The decimal mark of a text file: '.' or ','."),
    ] = None,
    thousands: Annotated[
        str | None, typer.Option(metavar="MARK", help="What groups digits, as in 1,204.")
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether the first row names the columns."),
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="Of a text file, such as Excel's cp1252 or utf-16.")
    ] = "UTF-8",
    rounding: Annotated[
        str | None,
        typer.Option(
            metavar="TO",
            help="The step (0.01), dtype (float32) or format (%.3g) of rounded values.",
        ),
    ] = None,
    unordered: Annotated[
        bool, typer.Option("--unordered", help="The order means nothing, as in a sorted file.")
    ] = False,
    closed: ClosedOption = False,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Test whether a file holds independent draws from a law.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import read_file
    from workbench.cli.reading.first_row import judge_unless_header_decides
    from workbench.cli.reading.law import read_law
    from workbench.cli.reading.request import Request, printable
    from workbench.validation.reports.findings import note

    with bad_input():
        check_options(alpha, report)
        if report is not None and report.exists() and report.samefile(file):
            raise ValueError("--report would overwrite the data; give it another name")
        written = read_law(law)
        request = Request(
            columns=tuple(column or ()),
            counts=counts,
            decimal=decimal,
            thousands=thousands,
            header=header,
            encoding=encoding,
            labels=written.labels,
            row_length=written.row_length,
            float_format=FORMATS.get(rounding or ""),
        )
        data = read_file(file, request)
        judge = partial(
            wb.check,
            law=written.law,
            rounding=None if rounding is None else _step_or_dtype(rounding),
            ordered=not unordered,
            closed=closed,
            alpha=alpha,
        )
        result = judge_unless_header_decides(data, judge)

    origin = ", ".join(filter(None, [printable(file.name), data.part]))
    notes = [note("file", " ".join(data.notes))] if data.notes else []
    result = replace(result, subject=f"{origin}: {result.subject}", notes=notes + result.notes)
    finish(result, report)
