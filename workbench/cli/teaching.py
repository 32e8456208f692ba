"""The commands for a class.

`lab` copies the lessons to a folder and starts JupyterLab there. `slides` writes a lesson's
lecture as a web page. `assign` sets a homework, and `grade` marks it.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.common import bad_input, require_writable, with_progress
from workbench.plumbing.processes import usable_cores

#: Typer's settings for this command. Options that we do not know are passed on to JupyterLab.
LAB_SETTINGS = {"ignore_unknown_options": True, "allow_extra_args": True}
#: The modules that the lessons need, each with the package that installs it.
_NEEDED = {
    "jupyterlab": "jupyterlab",
    "ipywidgets": "ipywidgets",
    "sympy": "sympy",
    "sklearn": "scikit-learn",
}


def _takes_a_value(option: str) -> bool:
    """Whether the word after this option of JupyterLab's is its value, as after --ip."""
    if "=" in option:
        return False
    # These are slow to import, so they are loaded only when a word follows an option.
    from jupyter_server import serverapp
    from jupyterlab.labapp import LabApp

    aliases = [*LabApp.aliases, *serverapp.aliases]
    names = {name for alias in aliases for name in ([alias] if isinstance(alias, str) else alias)}
    return "." in option or option.lstrip("-") in names


def _name_and_options(words: list[str]) -> tuple[str | None, list[str]]:
    """Tell the folder's name from the values of JupyterLab's options."""
    names = []
    options = []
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
    """The folder to copy the lessons to.

    That is the folder called `name`, or the default one. But if the command is run from inside
    that very copy, the copy is used again, so that no second copy is nested within the first.
    """
    from workbench.course import edition

    folder = Path(name or ("workbench-solutions" if solutions else "workbench-lessons"))
    folder = folder.expanduser()

    def is_copy(place: Path) -> bool:
        lessons = edition.lessons()
        copies = [place / lesson.name for lesson in lessons if (place / lesson.name).is_file()]
        if place.parts[-len(folder.parts) :] == folder.parts:
            return bool(copies)
        if name is not None or place == lessons[0].parent.resolve():
            return False
        # A folder of another name counts if it holds most lessons, in the edition asked for. One
        # downloaded lesson does not make a folder a copy.
        same = [path for path in copies if (b"BEGIN SOLUTION" in path.read_bytes()) == solutions]
        return 2 * len(same) > len(lessons)

    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and not a folder")
    enclosing_copy = next(filter(is_copy, [Path.cwd(), *Path.cwd().parents]), None)
    if enclosing_copy is not None and folder.is_dir() and not folder.samefile(enclosing_copy):
        print(f"{folder.resolve()} is another copy; to open that one, give this full name.")
    return enclosing_copy or folder


def _require_packages(needed: dict[str, str], otherwise: str = "") -> None:
    """Refuse to go on if a module is missing. `otherwise` names a way to do without."""
    missing = [name for module, name in needed.items() if not importlib.util.find_spec(module)]
    if missing:
        raise ValueError(
            f"the lessons need packages that are missing: run `python -m pip install "
            f"{' '.join(missing)}`{otherwise}"
        )


def _replace_process(command: list[str]) -> None:
    """Run the command in this process's place where possible, so Ctrl-C and a kill reach it."""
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
    from workbench.course import edition, last_pictures

    with bad_input():
        opened = edition.numbered_lesson(lesson)
        if not copy_only:
            _require_packages(_NEEDED, ", or pass --copy-only to open them elsewhere")
        elif unknown := [word for word in context.args if word.startswith("-")]:
            raise ValueError(f"{unknown[0]} is not an option, and --copy-only starts no JupyterLab")
        name, options = _name_and_options(context.args)
        folder = _folder(name, solutions)
        is_new = edition.copy_lessons(folder, solutions=solutions)

    kind = "with solutions" if solutions else "for students"
    copied = sum(is_new.values())
    kept = len(is_new) - copied
    if copied:
        print(f"Copied {copied} of {len(is_new)} lessons, {kind}, to {folder.resolve()}")
    if kept:
        print(
            f"Left {kept} as they were in {folder.resolve()}; "
            f"for a fresh copy {kind}, rename the file or name another folder."
        )
    if not copy_only:
        edition.trust_lessons(solutions=solutions)
        if port is not None:
            options.append(f"--port={port}")
        # In a container the user is often root, whom JupyterLab refuses by default.
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.append("--allow-root")
        options.append(f"--ServerApp.jpserver_extensions={last_pictures.__name__}=True")
        start = f"--LabApp.default_url=/lab/tree/{opened.name}"
        _replace_process(
            [sys.executable, "-m", "jupyterlab", str(folder.resolve()), start, *options]
        )


def slides(
    lesson: Annotated[
        list[int], typer.Option(metavar="N", help="The lesson's number; may be repeated.")
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where the slides and their text go.")
    ] = Path("workbench-slides"),
    still: Annotated[
        bool, typer.Option("--still", help="Show pictures in place of sliders, which is quick.")
    ] = False,
) -> None:
    """Write a lesson's slides as one web page, which needs neither Python nor a network.

    The slides' text is written beside the page. Edit it and run the command again: the page is
    replaced, and the text is never changed. If FOLDER holds the notebook, that copy is used.
    """
    from workbench.course import edition
    from workbench.course.pages.frames import FramesError
    from workbench.course.slides.writing import write_slides

    with bad_input():
        lessons = [edition.numbered_lesson(number) for number in dict.fromkeys(lesson)]
        _require_packages({"ziamath": "ziamath"})
        for path in lessons:
            if not still:
                print(f"Drawing every setting of the sliders of {path.stem}...", flush=True)
            try:
                page = write_slides(folder.expanduser(), path, with_sliders=not still)
            except FramesError as error:
                raise ValueError(f"{error}\nFor slides with no sliders, pass --still.") from None
            print(f"Open {page.resolve()} in a browser.")


_SECONDS_IN_A_DAY = 86_400

FolderArgument = Annotated[Path, typer.Argument(metavar="FOLDER", help="The homework's folder.")]
PrivateOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own exercises and hidden checks.")
]
SecretOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="What chooses the mysteries. Default: FOLDER.secret."),
]


def assign(
    folder: FolderArgument,
    lesson: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Set its exercises; may be repeated.")
    ] = None,
    private: PrivateOption = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Give each student a mystery sampler.")
    ] = None,
    secret: SecretOption = None,
    format: Annotated[str, typer.Option(metavar="NAME", help="handout or nbgrader.")] = "handout",
) -> None:
    """Write a homework's handouts, with no solutions. A file that is there is never changed."""
    from workbench.course.grading import assignment, handouts

    with bad_input():
        if format not in ("handout", "nbgrader"):
            raise ValueError(f"--format must be handout or nbgrader, but is {format!r}")
        secret = secret or assignment.secret_path(folder)
        nbgrader = format == "nbgrader"
        record, dropped = handouts.assign(
            folder, lesson or [], private, roster, secret, nbgrader=nbgrader
        )
    print(f"{folder} holds {len(record.functions)} exercises: {', '.join(record.functions)}")
    if record.hidden:
        print(f"These have hidden checks: {', '.join(record.hidden)}")
    if dropped:
        print(f"These no longer have one, since --private lacks their files: {', '.join(dropped)}")
    if record.students:
        print(f"Each of {len(record.students)} students has a folder there.")
        print(f"Keep {secret} to yourself, and do not lose it: marking needs it.")
    if nbgrader:
        print("This is nbgrader's source, with the solutions. Hand out what nbgrader releases.")


def grade(
    folder: FolderArgument,
    submissions: Annotated[
        Path, typer.Argument(metavar="SUBMISSIONS", help="A folder, or a course system's zip.")
    ],
    csv: Annotated[Path, typer.Option(metavar="FILE", help="The marks.")] = Path("marks.csv"),
    feedback: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A page for each student. Default: beside the marks."),
    ] = None,
    gradebook: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A Canvas or Moodle export, of which a copy is filled."),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(metavar="TITLE", help="The gradebook's column. Default: FOLDER's name."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="For each cell, and each check.")
    ] = 20,
    memory: Annotated[int, typer.Option(metavar="MB", help="For each student's process.")] = 2048,
    jobs: Annotated[
        int, typer.Option(metavar="N", help="Notebooks at a time; 0 is one a core.")
    ] = 0,
    private: PrivateOption = None,
    secret: SecretOption = None,
    unconfined: Annotated[
        bool,
        typer.Option("--unconfined", help="Let the students' code use your files and the network."),
    ] = False,
) -> None:
    """Run each student's notebook from the top, confined, and mark its exercises.

    Your edits to the marks are kept, and a run that was stopped goes on where it was.
    """
    from workbench.course.grading import assignment
    from workbench.course.grading import grade as grading

    with bad_input():
        if not (0 < timeout <= _SECONDS_IN_A_DAY and memory > 0 and jobs >= 0):
            raise ValueError(
                "--timeout must be from 0 to a day, --memory positive, --jobs 0 or more"
            )
        if column is not None and (gradebook is None or not column.strip()):
            raise ValueError("--column needs a title, and --gradebook")
        require_writable(csv)
        options = grading.GradingOptions(
            folder=folder,
            submissions=submissions,
            marks=csv,
            feedback=feedback or csv.with_name(f"{csv.stem}-feedback"),
            private=private,
            secret=secret or assignment.secret_path(folder),
            gradebook=gradebook,
            column=column,
            seconds=timeout,
            megabytes=memory,
            jobs=jobs or usable_cores(),
            confined=not unconfined,
        )
        try:
            lines = grading.grade(
                options, lambda steps: with_progress(steps, "submissions", lambda _: "marking")
            )
        except (KeyboardInterrupt, OSError):
            if options.journal.exists():
                print("What is marked is kept. Run the same command to go on.", file=sys.stderr)
            raise
    print(*lines, sep="\n")
