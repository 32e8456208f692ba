"""The `workbench` command."""

import io
import sys
from typing import Annotated

import typer

import workbench
from workbench.cli.bench import bench
from workbench.cli.common import crash_apart
from workbench.cli.files import check, compare
from workbench.cli.health import doctor, validate
from workbench.cli.homework import assign, grade
from workbench.cli.lab import SETTINGS as LAB_SETTINGS
from workbench.cli.lab import lab
from workbench.cli.samplers import audit, sweep

# Typer's boxed help gives every flag a type, and keeps our docstrings' line breaks.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=LAB_SETTINGS, options_metavar="[FOLDER] [OPTIONS]")(crash_apart(lab))
for command in (assign, grade, check, compare, audit, sweep, validate, bench, doctor):
    app.command()(crash_apart(command))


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
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the user's letters, or ours
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    app(prog_name="workbench")
