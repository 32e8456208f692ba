"""`workbench audit` and `workbench sweep`, which call a user's sampler in a child process.

For a Python function, that child does the judging too. A program is a child already.
"""

from collections.abc import Callable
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
    command_of,
    finish,
    shell_word,
    step_or_dtype,
)
from workbench.cli.programs import (
    ExecOption,
    ParameterOption,
    TimeoutOption,
    programs_of,
    require_one_sampler,
)
from workbench.cli.supervisor import load, showing_calls, supervise
from workbench.plumbing.processes import send_progress

if TYPE_CHECKING:
    from workbench.validation.auditing.request import AuditRequest
    from workbench.validation.programs.program import Program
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


def _audit_request(
    kind: str, fn: Any, options: dict[str, Any], command_for: Callable[[str], str] | None = None
) -> "AuditRequest":
    """Load any kind and reference of the user's, and check all that can be checked beforehand."""
    from workbench.validation.auditing.request import AuditOptions, AuditRequest
    from workbench.validation.auditing.runner import chosen_cases, whole_plan

    reference = options["reference"] and load(options["reference"])
    request = AuditRequest(
        load(kind) if ":" in kind else kind,
        fn,
        AuditOptions(**options | {"reference": reference}),
        command_for,
    )
    chosen_cases(request, whole_plan(request))  # This exposes a bad law or name.
    return request


def _audit(kind: str, target: str, options: dict[str, Any]) -> "Report | ValueError":
    """Load the sampler and audit it, in the child process. An error in the input is returned."""
    from workbench.validation.auditing.array_types import WrongArrays
    from workbench.validation.auditing.kinds.tokens.reference import BadReference
    from workbench.validation.auditing.runner import run

    try:
        request = _audit_request(kind, load(target), options)
    except (ValueError, TypeError) as error:
        return ValueError(str(error))
    # Later errors are ours, except that the sampler may turn out to want another library's arrays,
    # or a reference to fail.
    try:
        return replace(run(request, send_progress), function=target)
    except (WrongArrays, BadReference) as error:
        return ValueError(str(error))


def _audit_program(
    kind: str, program: "Program", options: dict[str, Any], command: str
) -> "Report":
    """Audit a program. `command` is the running command, from which each case's is made."""
    from workbench.validation.auditing.runner import run
    from workbench.validation.programs.program import running

    def command_for(case: str) -> str:
        return command if options["case"] else f"{command} --case {shell_word(case)}"

    with showing_calls() as show, running(program) as sampler:
        return run(_audit_request(kind, sampler, options, command_for), show)


def audit(
    context: typer.Context,
    kind: Annotated[
        str,
        typer.Argument(
            help="Such as normal or dropout, or file.py:name for a wb.Kind. "
            "Any other word lists them all."
        ),
    ],
    function: Annotated[
        str | None, typer.Argument(help="module:function or file.py:function, or else use --exec.")
    ] = None,
    command: ExecOption = None,
    parameter: ParameterOption = None,
    timeout: TimeoutOption = None,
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
        require_one_sampler(function, command, "a function")
        programs = programs_of(command, parameter, timeout)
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
        if function is None:
            result = _audit_program(kind, programs[0], options, command_of(context))
        else:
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


def _sweep_program(program: "Program", law: str, options: dict[str, Any], command: str) -> "Report":
    from workbench.cli.reading.law import parse_law
    from workbench.validation.programs.program import running
    from workbench.validation.sweep import Sweep, SweepRequest

    with showing_calls() as show, running(program) as sampler:
        return Sweep(SweepRequest(sampler, parse_law(law).law, **options, command=command)).run(
            show
        )


def sweep(
    context: typer.Context,
    law: Annotated[str, typer.Option(metavar="TEXT", help="As for check, such as 'norm(0, 1)'.")],
    function: Annotated[
        str | None,
        typer.Argument(help="module:function or file.py:function, called as draw(rng, size)."),
    ] = None,
    rng_library: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The function's: numpy, torch, jax, random or workbench."
        ),
    ] = None,
    command: ExecOption = None,
    parameter: ParameterOption = None,
    timeout: TimeoutOption = None,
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
        require_one_sampler(function, command, "a function")
        programs = programs_of(command, parameter, timeout)
        if function is not None and rng_library is None:
            raise ValueError("a function needs --rng-library, to say whose generator it takes")
        options = {
            "rng_library": rng_library,
            "rounding": step_or_dtype(rounding),
            "closed": closed,
            "seconds": seconds,
        }
        if function is None:
            result = _sweep_program(programs[0], law, options, command_of(context))
        else:
            job = partial(_sweep, function, law, options)
            result = supervise(
                job, kind="swept", target=function, alpha=0, patience=_SWEEP_PATIENCE
            )
    finish(result, report)
