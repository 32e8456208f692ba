"""How commands end, and the options of those that give a report."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from rich.console import Console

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
    from workbench.validation.battery.alpha import read_alpha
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
