"""What `workbench grade` does, from the teacher's files to the marks and the feedback.

    archives → submissions → matching → marking → marks, feedback, gradebook
                                          │
                          judge → remote_kernel ⇄ kernel, under confinement

All input is read and checked, and the confinement is tried, before any student's code runs.
"""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from workbench.course.grading import assignment, feedback, marking, roster, trial
from workbench.course.grading.filenames import file_names
from workbench.course.grading.gradebook import Gradebook
from workbench.course.grading.marks import Cells, MarksFile, number_in
from workbench.course.grading.matching import Match, match_all
from workbench.course.grading.remote_kernel import Rules
from workbench.course.grading.submissions import read_submissions
from workbench.processes import Worker, WorkerError

_SECONDS_FOR_THE_TRIAL = 600


@dataclass(frozen=True)
class Options:
    """The arguments of the command, with their defaults filled in."""

    folder: Path
    submissions: Path
    marks: Path
    feedback: Path
    private: Path | None
    secret: Path
    gradebook: Path | None
    column: str | None
    seconds: float
    megabytes: int
    jobs: int
    confined: bool

    @property
    def journal(self) -> Path:
        return self.marks.with_name(f"{self.marks.name}.unfinished")

    @property
    def filled_gradebook(self) -> Path:
        return self.marks.with_name(f"{self.marks.stem}-gradebook.csv")


def _require_confinement(options: Options, rules: Rules, hidden: Iterable[Path]) -> None:
    paths = [options.folder, options.submissions, options.secret, options.marks.parent, *hidden]
    private = [path for path in paths if path.exists()]
    trial_rules = replace(rules, seconds=_SECONDS_FOR_THE_TRIAL, megabytes=2048)
    worker = Worker()  # so that the kernels' server ends with it
    try:
        obstacle = worker.call(
            partial(trial.obstacle, trial_rules, private), _SECONDS_FOR_THE_TRIAL
        )
    except (TimeoutError, WorkerError) as error:
        obstacle = f"the trial failed: {str(error).splitlines()[-1]}"
    finally:
        worker.stop()
    if obstacle:
        raise ValueError(
            f"your students' code cannot be confined here: {obstacle}.\n"
            "Mark on Linux 5.13 or later (on Windows, in WSL 2), with the course outside Python's "
            "own folders. Or pass --unconfined, which lets that code read and change your files, "
            "and use the network."
        )


def _totals(
    all_marked: list[marking.Marked], rows: list[Cells], table: MarksFile
) -> dict[str, float]:
    """The total of each matched student whose marks are all there."""
    totals = {}
    for marked, row in zip(all_marked, rows, strict=True):
        student, total = marked.match.student, number_in(row["total"])
        if student and total is not None and table.is_complete(row):
            totals[student.key] = total
    return totals


def grade(options: Options, progress: Callable[[list[Match]], Iterable[Match]]) -> list[str]:
    """Mark a class, and return the lines that the teacher is told."""
    record = assignment.Assignment.load(options.folder)
    hidden = marking.hidden_checks(options.folder, record, options.private)
    secret = b""
    if record.students:
        secret = assignment.read_secret(options.secret, record.secret_hash)[0]
    homework = options.folder.resolve().name
    students = roster.load_details(options.folder, record.students)
    gradebook = None
    if options.gradebook:
        gradebook = Gradebook(options.gradebook, options.column, homework, len(record.functions))
        students = gradebook.joined_with(students)
    class_list = roster.Roster(students)

    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as workspace:
        submissions, passed_over = read_submissions(
            options.submissions, class_list, file_names([homework])[0], Path(workspace)
        )
        answers = MarksFile(options.marks, homework, record.functions).answers(submissions)
        matches = match_all(submissions, class_list, answers)
        rules = Rules(
            record.functions, options.seconds, options.megabytes, options.confined, Path(workspace)
        )
        if options.confined:
            _require_confinement(options, rules, hidden.values())
        options.feedback.mkdir(parents=True, exist_ok=True)
        journal = marking.Journal(options.journal)
        marker = marking.Marker(record, hidden, secret, rules, journal)
        all_marked = marker.mark(matches, options.jobs, progress)

    # The table is read again, since the teacher may have edited it while the marking ran.
    table = MarksFile(options.marks, homework, record.functions)
    rows, news = table.write(all_marked)
    questions = feedback.questions_in(options.folder, record.functions)
    pages = [
        feedback.render(marked, questions, table.marks_in(row), row["total"])
        for marked, row in zip(all_marked, rows, strict=True)
    ]
    names = [match.submission.name for match in matches]
    news += feedback.write_pages(options.feedback, names, pages)
    if gradebook:
        totals = _totals(all_marked, rows, table)
        news += gradebook.write(options.filled_gradebook, totals)
        if left_out := len(rows) - len(totals):
            news.append(f"{left_out} are not in it, for lack of a student or of a mark.")
    options.journal.unlink(missing_ok=True)

    if journal.reused:
        news.append(f"{journal.reused} notebooks had been marked before the last run was stopped.")
    if noted := sum(bool(marked.notes) for marked in all_marked):
        news.append(f"{noted} need a look: see the column of notes.")
    if passed_over:
        news.append(f"Passed over, as nobody's notebook: {', '.join(map(repr, passed_over))}")
    if absent := {*students} - {match.student for match in matches}:
        news.append(f"Nothing came from: {', '.join(sorted(repr(each.key) for each in absent))}")
    places = f"the marks are in {options.marks}, the feedback in {options.feedback}"
    return [f"Marked {len(rows)} submissions: {places}", *news]
