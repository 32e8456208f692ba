"""`workbench validate`"""

import contextlib
from typing import Annotated

import typer

from workbench import backends, background
from workbench.cli.outcome import ReportOption, bad_input, check_options, finish
from workbench.cli.progress import with_progress


def validate(
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"One of {', '.join(backends.NAMES)}; may be repeated. Default: all available.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="From 0 to 2**64 - 1.")] = 0,
    report: ReportOption = None,
) -> None:
    """Test every sampler against its exact law, and compare the backends bit for bit.

    Exits 0 for a pass, 1 for a failure and 2 for bad input.
    """
    from workbench.generator import Generator
    from workbench.suite import run
    from workbench.validation.reports.findings import Finding

    with bad_input():
        check_options(run.ALPHA, report)
        reasons = dict.fromkeys(backend) if backend else backends.survey()
        chosen = [name for name, reason in reasons.items() if reason is None]
        for name in chosen:
            Generator(seed, backend=name)

    ahead = background.meanwhile("workbench.suite.precompile", str(run.DRAWS))
    with ahead if "numba" in chosen else contextlib.nullcontext():
        result = run.validate(
            chosen, seed, progress=lambda cases: with_progress(cases, "cases", lambda c: c.name)
        )
    for name in [name for name in reasons if name not in chosen]:
        result.skipped.append(Finding(name, "skipped", reasons[name] or "", code="unavailable"))
    finish(result, report)
