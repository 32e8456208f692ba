"""`workbench bench`, which runs the timings and prints how our samplers rank."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from workbench import backends
from workbench.cli.common import bad_input, require_writable, with_progress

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
