"""`workbench doctor` and `workbench validate`, which check our own samplers on this machine."""

import contextlib
import platform
from functools import partial
from typing import Annotated

import typer
from rich.console import Console

import workbench
from workbench import backends
from workbench.cli.common import ReportOption, bad_input, check_options, finish, with_progress
from workbench.generator import Generator
from workbench.plumbing import processes


def _hashes_match(backend: str) -> dict[str, bool]:
    """For each golden call, whether this backend gives the values that every backend must."""
    from workbench.golden import HASHES, fingerprint

    generator = partial(Generator, backend=backend)
    with Console(stderr=True).status(f"{backend}: sampling, and compiling on a first run"):
        return {name: fingerprint(name, generator) == known for name, known in HASHES.items()}


def doctor() -> None:
    """List each backend, its versions and whether it gives the known values, or why it is missing.

    Exits 1 if an available backend gives other values.
    """
    print(f"sampler-workbench {workbench.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    all_match = True
    for name, reason in backends.survey().items():
        if reason is not None:
            print(f"\n{name}: unavailable\n  {reason}")
            continue
        versions = backends.load(name).versions()
        print(f"\n{name}: " + ", ".join(f"{part} {version}" for part, version in versions.items()))
        matches = _hashes_match(name)
        if differing := [call for call, match in matches.items() if not match]:
            all_match = False
            print(f"  WRONG: {len(differing)} golden hashes differ: {', '.join(differing)}")
        else:
            print(f"  all {len(matches)} golden hashes match")
    raise typer.Exit(0 if all_match else 1)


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
    from workbench import suite
    from workbench.validation.reports.findings import Finding

    with bad_input():
        check_options(suite.ALPHA, report)
        # Each backend has the reason why it is unavailable, or None if it is to be validated.
        reasons = dict.fromkeys(backend) if backend else backends.survey()
        chosen = [name for name, reason in reasons.items() if reason is None]
        for name in chosen:
            Generator(seed, backend=name)  # This refuses a bad seed or a missing backend.

    compiling_ahead = processes.in_background("workbench.suite", str(suite.DRAWS))
    with compiling_ahead if "numba" in chosen else contextlib.nullcontext():
        result = suite.validate(
            chosen, seed, progress=lambda cases: with_progress(cases, "cases", lambda c: c.name)
        )
    for name in [name for name in reasons if name not in chosen]:
        result.skipped.append(Finding(name, "skipped", reasons[name] or "", code="unavailable"))
    finish(result, report)
