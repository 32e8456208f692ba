"""`workbench check`"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import file_options as options
from workbench.cli.outcome import (
    AlphaOption,
    ClosedOption,
    ReportOption,
    bad_input,
    check_options,
    finish,
)
from workbench.formats import FORMATS


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npy, .npz, CSV or text file.")],
    law: Annotated[
        str,
        typer.Option(
            "--law",
            metavar="LAW",
            help="A SciPy law such as 'norm(0, 1)', 'normal' for any mean and deviation, a list of "
            "probabilities, a dict from labels to probabilities, 'Permutation(n)', "
            "'WithoutReplacement(weights, k)' or 'Bits(width)'.",
        ),
    ],
    column: options.ColumnOption = None,
    counts: options.CountsOption = None,
    decimal: options.DecimalOption = None,
    thousands: options.ThousandsOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = "UTF-8",
    rounding: options.RoundingOption = None,
    unordered: options.UnorderedOption = False,
    thin: options.ThinOption = 1,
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
        options.protect(file, report)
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
            rounding=options.step_or_dtype(rounding),
            ordered=not unordered,
            thin=thin,
            closed=closed,
            alpha=alpha,
        )
        result = judge_unless_header_decides(data, judge)

    origin = ", ".join(filter(None, [printable(file.name), data.part]))
    notes = [note("file", " ".join(data.notes))] if data.notes else []
    result = replace(result, subject=f"{origin}: {result.subject}", notes=notes + result.notes)
    finish(result, report)
