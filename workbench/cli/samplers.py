"""`workbench audit` and `workbench sweep`, which call a user's sampler in a child process."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.common import (
    AlphaOption,
    ClosedOption,
    ReportOption,
    RoundingOption,
    bad_input,
    check_options,
    finish,
    shell_word,
    step_or_dtype,
)
from workbench.cli.supervisor import load, supervise
from workbench.plumbing.processes import send_progress

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

#: The seconds that a sweep may stay silent. They are many, since between two announced calls it
#: also computes the law's CDF, and checks real draws.
_SWEEP_PATIENCE = 300
#: With --draws, calls are not made smaller for a slow sampler, so one may take this long.
_COUNTED_PATIENCE = 300


def _parse_noise_shape(text: str | None) -> list[int | None] | None:
    if text is None:
        return None
    words = text.strip("()[], ").replace(",", " ").split()
    if not all(word == "None" or word.isdecimal() for word in words):
        raise ValueError(f"--noise-shape must be such as None,None,1,1, but is {text!r}")
    return [None if word == "None" else int(word) for word in words]


def _audit(kind: str, target: str, options: dict[str, Any]) -> "Report | ValueError":
    """Load the sampler and audit it, in the child process. An error in the input is returned."""
    from workbench.validation.auditing.array_types import WrongArrays
    from workbench.validation.auditing.kinds.tokens.reference import BadReference
    from workbench.validation.auditing.request import AuditOptions, AuditRequest
    from workbench.validation.auditing.runner import chosen_cases, run, whole_plan

    try:
        reference = options["reference"] and load(options["reference"])
        request = AuditRequest(
            load(kind) if ":" in kind else kind,
            load(target),
            AuditOptions(**options | {"reference": reference}),
        )
        # Choosing the cases exposes a bad law or name. Later errors are ours, except
        # that the sampler may turn out to want another library's arrays, or a reference to fail.
        chosen_cases(request, whole_plan(request))
    except (ValueError, TypeError) as error:
        return ValueError(str(error))
    try:
        return replace(run(request, send_progress), function=target)
    except (WrongArrays, BadReference) as error:
        return ValueError(str(error))


def audit(
    kind: Annotated[
        str,
        typer.Argument(
            help="Such as normal or dropout, or file.py:name for a wb.Kind. "
            "Any other word lists them all."
        ),
    ],
    function: Annotated[str, typer.Argument(help="module:function or file.py:function.")],
    dtype: Annotated[
        str, typer.Option(metavar="NAME", help="float16, bfloat16, float32 or float64.")
    ] = "float32",
    arrays: Annotated[
        str, typer.Option(metavar="NAME", help="numpy, cupy, torch or jax.")
    ] = "numpy",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="For torch, such as cuda.")
    ] = None,
    mode: Annotated[
        str, typer.Option(metavar="NAME", help="The dropout's mode.")
    ] = "upscale_in_train",
    inplace: Annotated[bool, typer.Option("--inplace", help="The dropout changes x.")] = False,
    noise_shape: Annotated[
        str | None, typer.Option(metavar="AXES", help="The dropout's, such as None,None,1,1.")
    ] = None,
    closed: ClosedOption = False,
    seeded: Annotated[
        bool, typer.Option("--seeded", help="The sampler of tokens takes seeds and steps.")
    ] = False,
    reference: Annotated[
        str | None,
        typer.Option(metavar="FUNCTION", help="file.py:function, which gives the tokens' law."),
    ] = None,
    rng_library: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="numpy, torch, jax, random or workbench. The function first gets its "
            "generator, whose words are then forced too.",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="For that generator, or those seeds.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="The time after warming up: by default 10, and 10 to search."
        ),
    ] = None,
    draws: Annotated[
        float | None,
        typer.Option(metavar="N", help="The draws to make, such as 1e8, in place of --seconds."),
    ] = None,
    case: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only this case, named as in a report.")
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A case or a code whose failure is waived. Repeatable."),
    ] = None,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Call a sampler on inputs chosen to expose the usual faults of its kind.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 if inconclusive.
    """
    from workbench.validation.auditing.request import USUAL_SECONDS
    from workbench.validation.calling.sampler import patience
    from workbench.validation.reports.report import stamped

    with bad_input():
        check_options(alpha, report)
        options = {
            "dtype": dtype,
            "arrays": arrays,
            "device": device,
            "mode": mode,
            "inplace": inplace,
            "noise_shape": _parse_noise_shape(noise_shape),
            "closed": closed,
            "rng_library": rng_library,
            "seed": seed,
            "seeded": seeded,
            "alpha": alpha,
            "seconds": USUAL_SECONDS if seconds is None else seconds,
            "draws": draws,
            "case": case,
            "accept": accept or (),
            "reference": reference,
        }
        job = partial(_audit, kind, function, options)
        wait = patience(seconds or USUAL_SECONDS) if draws is None else _COUNTED_PATIENCE
        result = supervise(job, kind=kind, target=function, alpha=alpha, patience=wait)
    advice = ""
    # Only a row that has recorded the sizes of its calls is a case that can be run alone.
    if case is None and (failed := [row for row in result.failures if "sizes" in row.details]):
        advice = f"To run the first failed case alone, add: --case {shell_word(failed[0].name)}"
    finish(stamped(result, libraries=[arrays, rng_library]), report, advice)


def _sweep(target: str, law: str, options: dict[str, Any]) -> "Report | ValueError":
    """Load the sampler and sweep it, in the child process. An error in the input is returned."""
    from workbench.cli.reading.law import parse_law
    from workbench.validation.sweep import Sweep, SweepRequest

    try:
        request = SweepRequest(load(target), parse_law(law).law, **options)
        return replace(Sweep(request).run(send_progress), function=target)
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
    rounding: RoundingOption = None,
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
        check_options(1e-6, report)  # A sweep has no --alpha, so any valid one serves here.
        options = {
            "rng_library": rng_library,
            "rounding": step_or_dtype(rounding),
            "closed": closed,
            "seconds": seconds,
        }
        job = partial(_sweep, function, law, options)
        result = supervise(job, kind="swept", target=function, alpha=0, patience=_SWEEP_PATIENCE)
    finish(result, report)
