"""What `workbench grade` does, from the teacher's files to the marks and the feedback.

    archives → submissions → matching → marking → marks, feedback, gradebook
                                          │
                          judge → remote_kernel ⇄ kernel, under confinement

All input is read and checked, and the confinement is tried, before any student's code runs.
"""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from workbench.course.grading import assignment, feedback, marking, roster, trial
from workbench.course.grading.gradebook import Gradebook
from workbench.course.grading.marks import Cells, MarksFile
from workbench.course.grading.matching import Match, match_all
from workbench.course.grading.remote_kernel import Rules
from workbench.course.grading.roster import file_names
from workbench.course.grading.submissions import read_submissions
from workbench.plumbing.printing import counted, quoted_list


@dataclass(frozen=True)
class GradingOptions:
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


def _fill_gradebook(
    gradebook: Gradebook,
    path: Path,
    table: MarksFile,
    rows: list[tuple[marking.Marked, Cells]],
) -> list[str]:
    totals = {}
    left_out = []
    for marked, row in rows:
        if marked.match.student and (total := table.final_total(marked, row)) is not None:
            totals[marked.match.student.key] = total
        else:
            left_out.append(marked.match.submission.name)
    for name, student, total in table.added_totals():
        if student is None or total is None:
            left_out.append(name)
        elif totals.setdefault(student.key, total) != total:
            raise ValueError(f"the marks have two totals for {student.key}; delete one row")
    messages = gradebook.write(path, totals)
    if left_out:
        messages.append(f"Not in it, until you give a student or a mark: {quoted_list(left_out)}")
    return messages


def _loose_ends(
    all_marked: list[marking.Marked], students: list[roster.Student], passed_over: list[str]
) -> list[str]:
    messages = []
    if noted := sum(bool(marked.notes) for marked in all_marked):
        messages.append(f"See the column of notes, for {counted(noted, 'submission')}.")
    if passed_over:
        messages.append(f"Passed over, as nobody's notebook: {quoted_list(passed_over)}")
    matched = {marked.match.student for marked in all_marked}
    if absent := {*students} - matched:
        heading = "Nothing is yet matched to" if None in matched else "Nothing came from"
        names = (" ".join(dict.fromkeys([each.key, each.name])).strip() for each in absent)
        messages.append(f"{heading}: {quoted_list(names)}")
    return messages


def grade(options: GradingOptions, progress: Callable[[list[Match]], Iterable[Match]]) -> list[str]:
    """Mark a class, and return the lines that the teacher is told."""
    if options.feedback.is_file():
        raise ValueError(f"--feedback must name a folder, but {options.feedback} is a file")
    record = assignment.Assignment.load(options.folder)
    assignment.require_libraries(record.functions)
    hidden = marking.find_hidden_checks(options.folder, record, options.private)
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
        ours = [options.folder, options.feedback, feedback.earlier_folder(options.feedback)]
        ours += [path.parent for path in hidden.values()]
        submissions, passed_over = read_submissions(
            options.submissions, class_list, file_names([homework])[0], Path(workspace), ours
        )
        table = MarksFile(options.marks, homework, record.functions, class_list)
        matches = match_all(submissions, class_list, table.rulings(submissions))
        rules = Rules(
            record.functions,
            Path(workspace),
            confined=options.confined,
            seconds=options.seconds,
            megabytes=options.megabytes,
        )
        if options.confined:
            private = [options.folder, options.submissions, options.secret, options.marks.parent]
            private = [path for path in (*private, *hidden.values()) if path.exists()]
            trial.require_confinement(rules, private)
        trial.require_sound_checks(rules, hidden)
        options.feedback.mkdir(parents=True, exist_ok=True)
        journal = marking.Journal(options.journal)
        marker = marking.Marker(record, hidden, secret, rules, journal)
        all_marked = marker.mark(matches, options.jobs, progress)

    # The table is read again, since the teacher may have edited it while the marking ran.
    table = MarksFile(options.marks, homework, record.functions, class_list)
    written, messages = table.write(all_marked)
    rows = list(zip(all_marked, written, strict=True))
    questions = feedback.questions_in(options.folder, record.functions)
    pages = [
        feedback.render(marked, questions, table.marks_in(row), row["total"])
        for marked, row in rows
    ]
    names = [match.submission.name for match in matches]
    messages += feedback.write_pages(options.feedback, names, pages)
    if gradebook:
        messages += _fill_gradebook(gradebook, options.filled_gradebook, table, rows)
    options.journal.unlink(missing_ok=True)

    if added := hidden.keys() - {*record.hidden}:
        messages.append(f"Also used the hidden checks added since assign: {quoted_list(added)}")
    if journal.reused:
        messages.append(
            f"The run that was stopped had marked {counted(journal.reused, 'notebook')}."
        )
    places = f"the marks are in {options.marks}, the feedback in {options.feedback}"
    summary = f"Marked {counted(len(rows), 'submission')}: {places}"
    return [summary, *messages, *_loose_ends(all_marked, students, passed_over)]
