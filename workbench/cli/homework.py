"""`workbench assign` and `workbench grade`"""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.outcome import bad_input, require_writable
from workbench.cli.progress import with_progress
from workbench.processes import usable_cores

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="The homework's folder.")]
Private = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own exercises and hidden checks.")
]
Secret = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="What chooses the mysteries. Default: FOLDER.secret."),
]


def assign(
    folder: Folder,
    lesson: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Set its exercises; may be repeated.")
    ] = None,
    private: Private = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Give each student a mystery sampler.")
    ] = None,
    secret: Secret = None,
    format: Annotated[str, typer.Option(metavar="NAME", help="handout or nbgrader.")] = "handout",
) -> None:
    """Write a homework's handouts, with no solutions. A file that is there is never changed."""
    from workbench.course.grading import assignment, handouts

    with bad_input():
        if format not in ("handout", "nbgrader"):
            raise ValueError(f"--format must be handout or nbgrader, but is {format!r}")
        secret, nbgrader = secret or assignment.secret_path(folder), format == "nbgrader"
        record = handouts.assign(folder, lesson or [], private, roster, secret, nbgrader=nbgrader)
    print(f"{folder} holds {len(record.functions)} exercises: {', '.join(record.functions)}")
    if record.students:
        print(f"Each of {len(record.students)} students has a folder there.")
        print(f"Keep {secret} to yourself, and do not lose it: marking needs it.")
    if nbgrader:
        print("This is nbgrader's source, with the solutions. Hand out what nbgrader releases.")


def grade(
    folder: Folder,
    submissions: Annotated[
        Path, typer.Argument(metavar="SUBMISSIONS", help="A folder, or a course system's zip.")
    ],
    csv: Annotated[Path, typer.Option(metavar="FILE", help="The marks.")] = Path("marks.csv"),
    feedback: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A page for each student. Default: beside the marks."),
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each answer.")] = 20,
    memory: Annotated[int, typer.Option(metavar="MB", help="For each answer.")] = 2048,
    jobs: Annotated[int, typer.Option(metavar="N", help="Answers at a time; 0 is one a core.")] = 0,
    private: Private = None,
    secret: Secret = None,
) -> None:
    """Mark each submission's exercises, each in a process of its own.

    This runs the students' code with your rights. It is no sandbox: use a container.
    """
    from workbench.course.grading import assignment, marking, marks
    from workbench.course.grading.student import Limits
    from workbench.course.grading.submissions import read_submissions

    with bad_input():
        if not (0 < timeout <= 86_400 and memory > 0 and jobs >= 0):
            raise ValueError(
                "--timeout must be from 0 to a day, --memory positive, --jobs 0 or more"
            )
        secret = secret or assignment.secret_path(folder)
        marker = marking.Marker(folder, private, secret, Limits(timeout, memory))
        handed_in = read_submissions(submissions)
        feedback = feedback or csv.with_name(f"{csv.stem}-feedback")
        require_writable(csv)
        feedback.mkdir(parents=True, exist_ok=True)
    marked = marker.mark(
        handed_in,
        jobs or usable_cores(),
        lambda steps: with_progress(steps, "submissions", lambda _: "marking"),
    )
    with bad_input():
        marks.write_table(csv, list(marker.assignment.functions), marked)
        marks.write_feedback(feedback, marked)
    print(f"Marked {len(marked)} submissions: the marks are in {csv}, the feedback in {feedback}")
    if noted := sum(bool(own.submission.notes) for own in marked):
        print(f"{noted} need a look: see the column of notes.")
    if absent := {*marker.assignment.students} - {own.submission.student for own in marked}:
        print(f"Nothing came from: {', '.join(map(repr, sorted(absent)))}")
