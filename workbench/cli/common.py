"""How commands end, and the options of those that give a report.

Showing how far a long command has come.

The options of the commands that read values from files.
"""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from workbench.backends.protocol import BackendUnavailableError

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

BAD_INPUT, CRASHED = 2, 4
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}

AlphaOption = Annotated[
    float,
    typer.Option(metavar="P", help="The most that a correct sampler's chance of failing may be."),
]
ClosedOption = Annotated[
    bool, typer.Option("--closed", help="A uniform may reach its upper bound.")
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also save a .html or .json report.")
]


def crash_apart(command: Callable[..., None]) -> Callable[..., None]:
    """Python, Typer and Rich all exit with 1 on an error, which here means a failed sampler."""

    @functools.wraps(command)
    def run(*arguments: object, **options: object) -> None:
        try:
            try:
                command(*arguments, **options)
            finally:
                sys.stdout.flush()
        except typer.Exit:
            raise
        except (BrokenPipeError, SystemExit):  # Rich's answer to a reader that left, as `head` does
            raise typer.Exit(CRASHED) from None
        except MemoryError as error:
            detail = f": {error}" if str(error) else ""
            print(f"Error: out of memory{detail}. This is no verdict.", file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        except Exception:
            with suppress(OSError):
                traceback.print_exc()
                print("Error: workbench crashed. This is no verdict on a sampler.", file=sys.stderr)
            raise typer.Exit(CRASHED) from None

    return run


@contextmanager
def bad_input() -> Iterator[None]:
    """Turn an error about the user's input into its message and exit status 2."""
    try:
        yield
    except (ValueError, TypeError, OSError, BackendUnavailableError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None


def require_writable(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {str(path.parent)!r} does not exist")
    is_new = not path.exists()
    path.open("ab").close()
    if is_new:
        path.unlink()


def check_options(alpha: float, report: Path | None) -> None:
    """Refuse these before any work is done."""
    from workbench.validation.battery.exact import read_alpha
    from workbench.validation.reports.report import report_path

    read_alpha(alpha)
    if report is not None:
        report_path(report)


def finish(result: "Report", path: Path | None) -> NoReturn:
    console = Console()
    try:
        console.print(result, crop=False)
        if len(result.findings) > 12:  # the verdict has scrolled away
            console.print(f"\n{result.verdict.upper()}: {result.headline}", highlight=False)
    finally:  # the report is saved even if it cannot be printed
        if path is not None:
            with bad_input():
                result.save(path)
    raise typer.Exit(EXIT_CODES[result.verdict])


T = TypeVar("T")


def with_progress(steps: list[T], plural: str, name: Callable[[T], str]) -> Iterator[T]:
    console = Console(stderr=True)
    if not console.is_terminal:  # a log gets lines, since it cannot redraw a bar
        for done, step in enumerate(steps):
            if done % 10 == 0:
                console.print(f"{done}/{len(steps)} {plural} done")
            yield step
        return
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    # Redrawn only between steps, since a redrawing thread would disturb the timings.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=len(steps))
        for done, step in enumerate(steps):
            progress.update(task, completed=done, description=f"{name(step):<32}", refresh=True)
            yield step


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
