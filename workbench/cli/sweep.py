"""`workbench sweep`"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli import file_options
from workbench.cli.outcome import ClosedOption, ReportOption, bad_input, check_options, finish
from workbench.cli.supervisor import supervise
from workbench.cli.user_code import load
from workbench.processes import tell

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

#: The law's CDF and the real draws are computed between two calls that are told.
_PATIENCE = 300


def _sweep(target: str, law: str, *options: Any) -> "Report | ValueError":
    from workbench.cli.reading.law import read_law
    from workbench.validation.check import check
    from workbench.validation.sweeping.request import SweepRequest
    from workbench.validation.sweeping.runner import Sweep

    try:
        request = SweepRequest(load(target), read_law(law).law, *options)
        return replace(Sweep(request).run(check, tell), function=target)
    except (ValueError, TypeError) as error:
        return ValueError(str(error))


def sweep(
    function: Annotated[
        str, typer.Argument(help="module:function or file.py:function, called as draw(rng, size).")
    ],
    law: Annotated[str, typer.Option(metavar="TEXT", help="As for check, such as 'norm(0, 1)'.")],
    rng_library: Annotated[
        str, typer.Option(metavar="NAME", help="numpy, torch, jax, random or workbench.")
    ],
    rounding: file_options.RoundingOption = None,
    closed: ClosedOption = False,
    seconds: Annotated[
        float, typer.Option(metavar="S", help="The most that running every input may take.")
    ] = 120.0,
    report: ReportOption = None,
) -> None:
    """Run a sampler on every input, or else on the extreme ones, and give its exact law.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 if no words could be forced.
    """
    with bad_input():
        check_options(1e-6, report)
        options = rng_library, file_options.step_or_dtype(rounding), closed, seconds
        result = supervise(
            partial(_sweep, function, law, *options), "swept", function, 0, _PATIENCE
        )
    finish(result, report)
