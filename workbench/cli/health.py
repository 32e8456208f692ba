"""The commands that try our own samplers on this machine.

`doctor` checks that each backend gives the golden hashes, `validate` judges the samplers' laws, and
`bench` times them beside their peers.
"""

import contextlib
import platform
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

import workbench
from workbench import backends
from workbench.cli.common import (
    ReportOption,
    bad_input,
    check_options,
    finish,
    require_writable,
    with_progress,
)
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


if TYPE_CHECKING:
    from workbench.timing.results import Results, Standing

Names = list[str] | None


def _repeated(metavar: str, meaning: str) -> Any:
    """An option that may be given several times."""
    return typer.Option(metavar=metavar, help=f"{meaning}; may be repeated.")


def _table_row(work: str, standing: "Standing") -> list[str | Text]:
    """One work's cells. The ratio is red if it misses its target, or else if a peer is faster."""
    ours, peer, copy, target = standing
    ratio = standing.speedup
    return [
        work,
        f"{ours.size:,}",
        f"{ours.nanoseconds:.3g}",
        f"{peer.nanoseconds:.3g}" if peer else "",
        peer.library if peer else "",
        Text(f"{ratio:.1f}×", "red" if ratio < (target or 1) else "") if ratio else "",
        f"{target:g}×" if target else "",
        f"{copy.nanoseconds:.3g}" if copy else "",
    ]


def _print_results(results: "Results") -> None:
    console = Console(highlight=False, markup=False)
    for device in results.devices:
        title = f"{results.machine(device)}, {results.date}: median nanoseconds a value"
        table = Table(title=title, box=None, title_justify="left", padding=(0, 1, 0, 0))
        for name in ("work", "size", "ours", "best peer", "", "ratio", "target", "copy"):
            table.add_column(
                name, justify="left" if name in ("work", "") else "right", no_wrap=True
            )
        for work in results.works:
            if standing := results.standing(work, device):
                table.add_row(*_table_row(work, standing))
        console.print(table)
    wrong = {(m.contender, m.work): m.fault for m in results.measurements if m.fault}
    for (contender, work), fault in wrong.items():
        console.print(f"Not ranked: {contender} is wrong at {work}: {fault}")
    if results.dropped:
        console.print(f"{len(results.dropped)} slow contenders were left out at the larger sizes.")
    for note in results.other_notes:
        console.print(note)


def _print_transformer() -> None:
    from workbench.timing import contenders

    if not contenders.has_torch("cpu"):
        raise ValueError("--transformer needs PyTorch: run pip install torch")
    from workbench.timing import transformer

    print(f"A training step of {transformer.DESCRIPTION}:")
    for name, (seconds, saved) in transformer.measure().items():
        print(f"{name:<24} {1e3 * seconds:7,.0f} ms {saved / 1e6:7,.0f} MB of saved activations")


def _check_destinations(output: Path | None, plots: Path | None) -> None:
    """Refuse a bad --output or --plots before the run, so that the run's minutes are not lost."""
    if output is not None:
        if output.suffix.lower() != ".json" or output.is_dir():
            raise ValueError(f"--output must name a .json file, but is {str(output)!r}")
        require_writable(output)
    if plots is not None:
        plots.mkdir(parents=True, exist_ok=True)


def bench(
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes and few rounds.")] = False,
    work: Annotated[Names, _repeated("NAME", "Such as dropout or normal-float32")] = None,
    size: Annotated[list[int] | None, _repeated("N", "Values in a call")] = None,
    backend: Annotated[Names, _repeated("NAME", f"One of {', '.join(backends.NAMES)}")] = None,
    peer: Annotated[
        Names,
        _repeated("NAME", "NumPy, SciPy, PyTorch, torch.compile, mkl_random, JAX or cupy.random"),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the results as JSON.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Draw the plots there, as PNG files.")
    ] = None,
    load: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show saved results, and time nothing.")
    ] = None,
    transformer: Annotated[
        bool, typer.Option("--transformer", help="Time a PyTorch model with each dropout instead.")
    ] = False,
) -> None:
    """Time every sampler on every available backend, beside the installed peers.

    Exits 1 if one of our backends gave a wrong output, and 2 for bad input.
    """
    from workbench import timing

    with bad_input():
        if transformer:
            if quick or work or size or backend or peer or output or plots or load:
                raise ValueError("--transformer goes with no other option")
            return _print_transformer()
        if load and (quick or work or size or backend or peer):
            raise ValueError("--load times nothing, so it goes only with --plots and --output")
        _check_destinations(output, plots)
        if load:
            results = timing.Results.load(load)
        else:
            results = timing.run(
                work,
                sizes=size,
                backends=backend,
                peers=peer,
                quick=quick,
                progress=lambda steps: with_progress(steps, "races", lambda step: step[1]),
            )
        _print_results(results)
        if output:
            results.save(output)
        if plots:
            from workbench.timing.charts import save_all

            save_all(results, plots)
    raise typer.Exit(int(any(m.fault and m.role == "ours" for m in results.measurements)))
