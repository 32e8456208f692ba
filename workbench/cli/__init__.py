"""The `workbench` command.

Each subcommand is a function, and Typer prints that function's docstring as its help. The functions
import the validator, the timings and the course only when they run, so that `--help` is quick.
"""

import io
import sys
from typing import Annotated

import typer

import workbench
from workbench.cli.common import with_crash_status
from workbench.cli.files import check, compare, independent
from workbench.cli.health import bench, doctor, validate
from workbench.cli.programs import adapter
from workbench.cli.samplers import audit, sweep
from workbench.cli.teaching import LAB_SETTINGS, assign, grade, lab, slides

# Rich markup is off, since Typer's boxed help would give every flag a type, and would keep our
# docstrings' line breaks.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=LAB_SETTINGS, options_metavar="[FOLDER] [OPTIONS]")(
    with_crash_status(lab)
)
_VALIDATOR_COMMANDS = (check, compare, independent, audit, sweep, adapter)
for command in (slides, assign, grade, *_VALIDATOR_COMMANDS, validate, bench, doctor):
    app.command()(with_crash_status(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sampler-workbench {workbench.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The workbench for random sampling and dropout."""
    # A console's encoding may lack the letters in a user's data, or our mathematical signs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    app(prog_name="workbench")
