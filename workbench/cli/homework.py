"""`workbench assign` and `workbench grade`, which set homework and mark it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.common import bad_input, require_writable, with_progress
from workbench.plumbing.processes import usable_cores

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
