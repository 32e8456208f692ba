"""What the commands share: their options, their exit statuses, and their progress bar.

A script can tell from the exit status what happened: 0 is a pass, 1 a failure, 2 bad input, 3 too
little evidence, and 4 a crash of ours. No error may exit with 1, which would blame the sampler.
"""

import functools
import os
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from workbench.backends.protocol import BackendUnavailableError

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

T = TypeVar("T")

BAD_INPUT = 2
CRASHED = 4
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
#: After a table of more findings than this, or after a failure's witness, the verdict at the top
#: has scrolled away.
_FINDINGS_ON_A_SCREEN = 12
_MOST_DRAWS = 10**15

# The options of the commands that give a report.
AlphaOption = Annotated[
    float,
    typer.Option(metavar="P", help="The most that a correct sampler's chance of failing may be."),
]
ClosedOption = Annotated[
    bool, typer.Option("--closed", help="A uniform may reach its upper bound.")
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also save a .html, .md or .json report.")
]

# The options of the commands that read values from files.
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
RawOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DTYPE",
        help="Read raw binary values, such as float32, uint64 or bool. They are little-endian, "
        "unless written as in uint32be. For an input that is not raw, give none.",
    ),
]
DrawsOption = Annotated[
    str | None,
    typer.Option("-n", metavar="N", help="Read so many draws and stop, such as 1e9."),
]


def read_draws(text: str | None) -> int | None:
    """The value of -n, which may be written as 1e9 or 1_000_000."""
    if text is None:
        return None
    with suppress(ArithmeticError):
        number = Decimal(text)  # A float would round away the fraction of a long number.
        if 1 <= number <= _MOST_DRAWS and number == int(number):
            return int(number)
    raise ValueError(f"-n must be a whole number from 1 to 1e15, such as 1e6, but is {text[:60]!r}")


def step_or_dtype(rounding: str | None) -> float | str | None:
    """The value of --rounding as a number if it is one, and otherwise as text."""
    try:
        return rounding and float(rounding)
    except ValueError:
        return rounding


def refuse_overwriting(file: str, report: Path | None) -> None:
    from workbench.cli.reading.inputs import status_of

    status = status_of(file)
    if status and report and report.exists() and os.path.samestat(report.stat(), status):
        raise ValueError("--report would overwrite the data; give it another name")


def with_crash_status(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that a crash exits with status 4, and a lack of memory with 2.

    Python, Typer and Rich would all exit with 1, which here means that a sampler failed.
    """

    @functools.wraps(command)
    def run(*arguments: object, **options: object) -> None:
        try:
            try:
                command(*arguments, **options)
            finally:
                sys.stdout.flush()
        except typer.Exit:
            raise
        except (BrokenPipeError, SystemExit):
            # The reader of our output has left, as `head` does. Rich turns that into SystemExit.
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
    """Raise OSError unless the file can be written. The file is left as it was."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {str(path.parent)!r} does not exist")
    is_new = not path.exists()
    path.open("ab").close()
    if is_new:
        path.unlink()


def check_options(alpha: float, report: Path | None) -> None:
    """Refuse a bad --alpha or --report before any work is done."""
    from workbench.validation.battery.exact import read_alpha
    from workbench.validation.reports.report import report_path

    read_alpha(alpha)
    if report is not None:
        report_path(report)


def shell_word(word: str) -> str:
    """Quote a word for a shell. Control characters are spelled out, so that they can be shown."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def command_of(context: typer.Context) -> str:
    """Write the running command again, without --report and the options at their defaults."""
    words = ["workbench", str(context.command.name)]
    for parameter in sorted(context.command.params, key=lambda x: x.param_type_name != "argument"):
        value = context.params.get(str(parameter.name))
        if value is None:
            continue
        if parameter.param_type_name == "argument":
            # A file whose name starts with a dash would be read as an option, unless it is "-".
            for each in value if isinstance(value, list | tuple) else [value]:
                is_like_option = str(each).startswith("-") and each != "-"
                words.append(f"./{each}" if is_like_option else str(each))
        elif parameter.name == "report" or value == parameter.default:
            continue
        elif isinstance(value, bool):
            words.append(parameter.opts[0] if value else parameter.secondary_opts[0])
        else:
            for each in value if parameter.multiple else [value]:
                text = str(each).removesuffix(".0") if isinstance(each, float) else str(each)
                words += [parameter.opts[0], text]
    return " ".join(map(shell_word, words))


def finish(result: "Report", path: Path | None, advice: str = "") -> NoReturn:
    """Print a report, save it if there is a path, and exit with the status of its verdict.

    Any `advice` is printed below the report on one unbroken line, so that it can be copied.
    """
    from workbench.validation.reports.report import stamped
    from workbench.validation.reports.verdict import renderable

    result = stamped(result)  # The report of a sampler that crashed has no versions yet.
    console = Console()
    try:
        console.print(renderable(result, to_unfold="--report FILE.html"), crop=False)
        if advice:
            console.print(f"\n{advice}", markup=False, emoji=False, highlight=False, soft_wrap=True)
        if len(result.rows_in_view) > _FINDINGS_ON_A_SCREEN or not result.passed:
            console.print(f"\n{result.verdict.upper()}: {result.headline}", highlight=False)
    finally:  # The report is saved even if it cannot be printed.
        if path is not None:
            with bad_input():
                result.save(path)
    raise typer.Exit(EXIT_CODES[result.verdict])


def with_progress(steps: list[T], plural: str, name: Callable[[T], str]) -> Iterator[T]:
    """Yield the steps, and show how many are done. `plural` is their noun, such as "cases"."""
    console = Console(stderr=True)
    if not console.is_terminal:  # A log gets lines, since it cannot redraw a bar.
        for done, step in enumerate(steps):
            if done % 10 == 0:
                console.print(f"{done}/{len(steps)} {plural} done")
            yield step
        return
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    # The bar is redrawn only between steps, since a redrawing thread would disturb the timings.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=len(steps))
        for done, step in enumerate(steps):
            progress.update(task, completed=done, description=f"{name(step):<32}", refresh=True)
            yield step
