"""`workbench lab`"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.common import bad_input

#: Options that we do not know are JupyterLab's.
SETTINGS = {"ignore_unknown_options": True, "allow_extra_args": True}
_NEEDED = {"jupyterlab": "jupyterlab", "ipywidgets": "ipywidgets", "sympy": "sympy"}
_NEEDED["sklearn"] = "scikit-learn"


def _takes_a_value(option: str) -> bool:
    if "=" in option:
        return False
    # Slow to import, so only when a word follows an option.
    from jupyter_server.serverapp import aliases as server_aliases
    from jupyterlab.labapp import LabApp

    aliases = [*LabApp.aliases, *server_aliases]
    names = {name for alias in aliases for name in ([alias] if isinstance(alias, str) else alias)}
    return "." in option or option.lstrip("-") in names


def _name_and_options(words: list[str]) -> tuple[str | None, list[str]]:
    """Tell the folder's name from the values of JupyterLab's options."""
    names, options = [], []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-"):
            options.append(word)
        elif before.startswith("-") and _takes_a_value(before):
            options[-1] += f"={word}"
        else:
            names.append(word)
    if len(names) > 1:
        raise ValueError(f"name one folder, and not {' and '.join(names)}")
    return (names[0] if names else None), options


def _folder(name: str | None, solutions: bool) -> Path:
    """The folder called `name`, unless the command is run from inside that very copy."""
    from workbench.course import edition

    def is_copy(place: Path) -> bool:
        copies = [path for lesson in edition.lessons() if (path := place / lesson.name).is_file()]
        if place.parts[-len(folder.parts) :] == folder.parts:
            return bool(copies)
        if name is not None or place == edition.lessons()[0].parent.resolve():
            return False
        same = [path for path in copies if (b"BEGIN SOLUTION" in path.read_bytes()) == solutions]
        return 2 * len(same) > len(edition.lessons())  # one downloaded lesson makes no copy

    folder = Path(name or ("workbench-solutions" if solutions else "workbench-lessons"))
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and not a folder")
    around = next(filter(is_copy, [Path.cwd(), *Path.cwd().parents]), None)
    if around is not None and folder.is_dir() and not folder.samefile(around):
        print(f"{folder.resolve()} is another copy; to open that one, give this full name.")
    return around or folder


def _require_lab() -> None:
    if missing := [
        name for module, name in _NEEDED.items() if not importlib.util.find_spec(module)
    ]:
        raise ValueError(
            f"the lessons need packages that are missing: run `python -m pip install "
            f"{' '.join(missing)}`, or pass --copy-only to open them elsewhere"
        )


def _become(command: list[str]) -> None:
    """Ctrl-C and a kill must reach JupyterLab, so it takes this process's place where it can."""
    sys.stdout.flush()
    if os.name == "posix":
        os.execv(command[0], command)
    raise typer.Exit(subprocess.call(command))


def lab(
    context: typer.Context,
    solutions: Annotated[
        bool, typer.Option("--solutions", help="Copy the full edition, with the answers.")
    ] = False,
    copy_only: Annotated[
        bool, typer.Option("--copy-only", help="Start nothing, as on a JupyterHub.")
    ] = False,
    lesson: Annotated[int, typer.Option(metavar="N", help="The number of the lesson to open.")] = 0,
    port: Annotated[int | None, typer.Option(metavar="N", help="The port for JupyterLab.")] = None,
) -> None:
    """Copy the lessons to a folder, and open them in JupyterLab.

    FOLDER is by default workbench-lessons, or workbench-solutions; run from inside a copy, it is
    that copy. A file that is already there is never changed. Other options, such as --no-browser
    or --ip 127.0.0.1, go to JupyterLab.
    """
    from workbench.course import edition

    with bad_input():
        names = {int(path.name[:2]): path.name for path in edition.lessons()}
        if lesson not in names:
            raise ValueError(f"--lesson must be from 0 to {max(names)}, but is {lesson}")
        if not copy_only:
            _require_lab()
        elif unknown := [word for word in context.args if word.startswith("-")]:
            raise ValueError(f"{unknown[0]} is not an option, and --copy-only starts no JupyterLab")
        name, options = _name_and_options(context.args)
        folder = _folder(name, solutions)
        is_new = edition.copy_lessons(folder, solutions=solutions)

    kind = "with solutions" if solutions else "for students"
    if copied := sum(is_new.values()):
        print(f"Copied {copied} of {len(is_new)} lessons, {kind}, to {folder.resolve()}")
    if kept := len(is_new) - copied:
        print(
            f"Left {kept} as they were in {folder.resolve()}; "
            f"for a fresh copy {kind}, rename the file or name another folder."
        )
    if not copy_only:
        options += [] if port is None else [f"--port={port}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container
            options.append("--allow-root")
        start = f"--LabApp.default_url=/lab/tree/{names[lesson]}"
        _become([sys.executable, "-m", "jupyterlab", str(folder.resolve()), start, *options])
