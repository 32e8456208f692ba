"""The table of marks, which the teacher may edit between one `grade` and the next.

Each row ends in a *stamp*, which records what `grade` wrote in it. A cell that differs from the
stamp has been edited. It is then the teacher's for good, and the next stamp says so. Since the
stamp is in the row, the table may be sorted, copied, or saved by a spreadsheet.

An edit must follow its student, and never reach another. So an earlier row goes to a submission:

1. if it came from the same sender. A name such as "hw.ipynb" could be anybody's, so then the
   file must be the very same too;
2. or else, if its column `student` has the student to whom the submission is now matched. That
   covers a file with a new name, and a row that the teacher added before the work came in.
"""

import contextlib
import csv
import hashlib
import io
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.course.grading.assignment import STAMP_COLUMN, TEXT_COLUMNS
from workbench.course.grading.marking import Marked
from workbench.course.grading.roster import Roster, Student
from workbench.course.grading.submissions import Submission
from workbench.plumbing.printing import counted, quoted_list
from workbench.plumbing.saving import set_aside, write_whole

_STAMP_FORM = re.compile(r"v1:(\w+):(\w+):(\w+):([01_*]+):([\w*.]+)")
_EDITED = "*"
_NO_MARK = "_"
#: Excel saves an id of twelve digits or more as, say, 2.02712E+11. No teacher means that.
_SHORTENED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_WHOSE_ROW = ("submission", "student", "student name")
Cells = dict[str, str]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts so, also after a semicolon in some countries."""
    parts = " ".join(cell.split()).split(";")
    safe = (f"'{part}" if part.lstrip(' "')[:1] in {*"=+-@"} else part for part in parts)
    return ";".join(safe).encode(errors="replace").decode()


def decimal_sign_in(number: str) -> str:
    """The last comma or point, as in 7,5 or 1,000.00. The other sign then groups thousands."""
    return "," if number.rfind(",") > number.rfind(".") else "."


def number_in(cell: str) -> float | None:
    grouping_sign = "." if decimal_sign_in(cell) == "," else ","
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(cell.replace(grouping_sign, "").replace(",", "."))):
            return number
    return None


def _digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _fingerprint(cell: str) -> str:
    """The same for a cell that a spreadsheet has only rewritten, as from 007 to 7, or 1 to 1.00."""
    number = number_in(cell)
    return _digest(cell.strip().lstrip("'") if number is None else repr(number), 6)


def _content_digest(submission: Submission) -> str:
    return _digest(" ".join(sorted(notebook.digest for notebook in submission.notebooks)))


class _Stamp(NamedTuple):
    """What `grade` knew and wrote when it made a row. The first three fields are digests."""

    homework: str
    sender: str
    content: str
    marks: str  # a character for each exercise, such as "10_*": 1, 0, no mark, and edited
    texts: str  # a fingerprint or "*" for each of TEXT_COLUMNS, with points between them

    def __str__(self) -> str:
        return ":".join(["v1", *self])

    @property
    def fingerprints(self) -> dict[str, str]:
        return dict(zip(TEXT_COLUMNS, self.texts.split("."), strict=False))


def _stamp_in(cell: str) -> _Stamp | None:
    found = _STAMP_FORM.fullmatch(cell.strip())
    return _Stamp(*found.groups()) if found else None


@dataclass(eq=False)
class _OldRow:
    cells: Cells
    stamp: _Stamp | None  # None for a row that the teacher added
    edited: set[str]  # the titles of the cells that are the teacher's

    @classmethod
    def added(cls, cells: Cells) -> "_OldRow":
        cells[STAMP_COLUMN] = ""
        return cls(cells, None, {title for title in cells if cells[title].strip()})

    def is_from(self, submission: Submission) -> bool:
        senders = (_digest(sender.account) for sender in submission.senders)
        if self.stamp is None or self.stamp.sender not in senders:
            return False
        return not submission.is_anonymous or self.stamp.content == _content_digest(submission)

    @property
    def student_cell(self) -> str:
        return self.cells["student"].strip().removeprefix("'")


class MarksFile:
    """A file of marks, as it is now. One that `grade` cannot merge with is never overwritten."""

    def __init__(self, path: Path, homework: str, exercises: Iterable[str], roster: Roster) -> None:
        self._path = path
        self._roster = roster
        self._exercises = {name: _as_text(name) for name in exercises}
        self._mark_titles = list(self._exercises.values())
        self._homework = _digest(ascii([homework, *self._exercises]), 6)
        self._titles = [TEXT_COLUMNS[0], *self._mark_titles, *TEXT_COLUMNS[1:], STAMP_COLUMN]
        self._delimiter = ","
        self._old_rows: list[_OldRow] = []
        self._can_merge = not path.is_file() or not path.stat().st_size or self._read()

    def _read(self) -> bool:
        """Read the earlier rows. Return False if the file does not hold this homework's marks."""
        try:
            text = self._path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(
                f"{self._path} is not UTF-8 text, so its edits cannot be kept; save it as "
                "CSV UTF-8, or name another file with --csv"
            ) from None
        homeworks = {stamp[1] for stamp in _STAMP_FORM.finditer(text)}
        if homeworks and self._homework not in homeworks:
            return False
        ours = {title.lower(): title for title in self._titles}
        for delimiter in ",;\t":
            try:
                header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            except (csv.Error, ValueError):
                continue
            header = [ours.get(title.strip().lower(), title) for title in header]
            if STAMP_COLUMN in header:
                self._delimiter = delimiter
                self._take_titles(header + [""] * (max(map(len, rows), default=0) - len(header)))
                self._old_rows = [self._old_row(row) for row in rows if any(row)]
                self._free_copied_rows()
                self._require_stamps_in_step()
                return True
        return False

    def _take_titles(self, header: list[str]) -> None:
        if missing := [title for title in self._titles if title not in header]:
            raise ValueError(
                f"{self._path} has no column {missing[0]!r}, so its edits cannot be kept; "
                "put that title back, or name another file with --csv"
            )
        # A column of the teacher's may have no title, or one that is taken. Spaces tell them apart.
        self._titles = []
        for title in header:
            while title in self._titles:
                title += " "
            self._titles.append(title)

    def _old_row(self, row: list[str]) -> _OldRow:
        cells = dict.fromkeys(self._titles, "") | dict(zip(self._titles, row, strict=False))
        # A row of the teacher's that is about no student, such as one of averages, may hold text.
        if cells[STAMP_COLUMN] or cells["student"]:
            for title in (*self._mark_titles, "total"):
                if cells[title].strip() and number_in(cells[title]) is None:
                    raise ValueError(
                        f"{self._path} has {cells[title]!r} as the {title} of "
                        f"{cells['submission'] or cells['student']}; write a number there, "
                        "or nothing"
                    )
        stamp = _stamp_in(cells[STAMP_COLUMN])
        if stamp is None or stamp.homework != self._homework:
            return _OldRow.added(cells)

        written = stamp.fingerprints
        for title, mark in zip(self._mark_titles, stamp.marks, strict=False):
            written[title] = mark if mark == _EDITED else _fingerprint(mark.strip(_NO_MARK))
        ours = {*self._mark_titles, *TEXT_COLUMNS}
        edited = {title for title in ours if _fingerprint(cells[title]) != written.get(title)}
        edited |= {title for title in cells.keys() - ours - {STAMP_COLUMN} if cells[title]}
        edited -= {
            title
            for title in _WHOSE_ROW
            if _SHORTENED_NUMBER.fullmatch(cells[title]) and written.get(title) != _EDITED
        }
        return _OldRow(cells, stamp, edited)

    def _free_copied_rows(self) -> None:
        """Count as added any row that was copied, stamp and all, as a pattern for another student.

        The original is the one that keeps its submission's name, or else has the fewest edits.
        """
        rows = self._old_rows
        stamps = set()
        for row in sorted(rows, key=lambda row: ("submission" in row.edited, len(row.edited))):
            if row.stamp is not None and row.stamp in stamps:
                rows[rows.index(row)] = _OldRow.added(row.cells)
            stamps.add(row.stamp)

    def _require_stamps_in_step(self) -> None:
        """A sort that leaves out the stamps would make each student's cells another's edits."""
        stamped = [(row, row.stamp.fingerprints) for row in self._old_rows if row.stamp]
        names = {written["submission"] for _, written in stamped}
        for row, written in stamped:
            others = names - {written["submission"]}
            if "submission" in row.edited and _fingerprint(row.cells["submission"]) in others:
                raise ValueError(
                    f"in {self._path}, the row of {row.cells['submission']} has another row's "
                    f"{STAMP_COLUMN!r}, as after a sort that left that column out; undo the sort, "
                    "or name another file with --csv"
                )

    def rulings(self, submissions: Iterable[Submission]) -> dict[str, str]:
        """What the teacher has written in the column of students, by each sender's account."""
        return {
            submission.senders[0].account: row.student_cell
            for submission in submissions
            for row in self._old_rows
            if "student" in row.edited and row.is_from(submission)
        }

    def _student_of(self, row: _OldRow) -> Student | None:
        text = row.student_cell or ("" if row.stamp else row.cells["submission"].strip())
        found = self._roster.with_id_or_name(text) if text else set()
        return found.pop() if len(found) == 1 else None

    def _share_out_old_rows(self, all_marked: list[Marked]) -> list[list[_OldRow]]:
        """The earlier rows of each submission, by the two rules at the top of this file."""
        matches = [marked.match for marked in all_marked]
        shares = [[row for row in self._old_rows if row.is_from(m.submission)] for m in matches]
        taken = {row for share in shares for row in share}
        by_student = {m.student: share for m, share in zip(matches, shares, strict=True)}
        for row in self._old_rows:
            if row not in taken and (student := self._student_of(row)) and student in by_student:
                by_student[student].append(row)
        return shares

    def _edits_in(self, rows: list[_OldRow], submission: Submission) -> Cells:
        edits: Cells = {}
        for row in rows:
            # Whose the earlier work was says nothing about whose this work is.
            titles = row.edited if row.is_from(submission) else row.edited - {*_WHOSE_ROW}
            for title in titles:
                cell = row.cells[title]
                if title not in edits or _fingerprint(edits[title]) == _fingerprint(cell):
                    edits[title] = cell
                elif title == "notes":
                    edits[title] += f" {cell}"
                else:
                    raise ValueError(
                        f"{self._path} has two rows for {submission.name}, with {edits[title]!r} "
                        f"and {cell!r} as the {title}; delete one of them"
                    )
        return edits

    def _sum_of_marks(self, cells: Cells) -> str:
        return f"{sum(number_in(cells[title]) or 0 for title in self._mark_titles):g}"

    def _has_its_own_total(self, cells: Cells) -> bool:
        return _fingerprint(cells["total"]) != _fingerprint(self._sum_of_marks(cells))

    def _new_row(self, marked: Marked, edits: Cells) -> Cells:
        submission = marked.match.submission
        student = marked.match.student
        system_name = submission.senders[0].name if submission.is_labelled else ""
        texts = {
            "submission": submission.name,
            "student": student.key if student else "",
            "student name": (student.name if student else "") or system_name,
        }
        cells = {title: _as_text(text) for title, text in texts.items()}
        for name, title in self._exercises.items():
            outcome = marked.outcomes[name]
            cells[title] = "" if outcome.status == "unmarked" else str(int(bool(outcome)))
        cells |= edits
        cells.setdefault("total", self._sum_of_marks(cells))

        # The student may have handed in better work since the teacher wrote a mark.
        notes = marked.notes + [
            f"Your mark for {name} stands, though the answer is correct."
            for name, title in self._exercises.items()
            if title in edits and marked.outcomes[name] and (number_in(edits[title]) or 0) < 1
        ]
        # The teacher's notes stay, and any that are new come after them. Emptied notes stay empty.
        known = edits.get("notes", "")
        if known or "notes" not in edits:
            new = [note for note in map(_as_text, notes) if note not in known]
            cells["notes"] = " ".join([known, *new]).strip()

        stamp = _Stamp(
            homework=self._homework,
            sender=_digest(submission.senders[0].account),
            content=_content_digest(submission),
            marks="".join(
                _EDITED if title in edits else cells[title] or _NO_MARK
                for title in self._mark_titles
            ),
            texts=".".join(
                _EDITED if title in edits else _fingerprint(cells[title]) for title in TEXT_COLUMNS
            ),
        )
        return cells | {STAMP_COLUMN: str(stamp)}

    def marks_in(self, row: Cells) -> dict[str, str]:
        return {name: row[title] for name, title in self._exercises.items()}

    def final_total(self, marked: Marked, row: Cells) -> float | None:
        """The total, unless it still waits for the teacher: for a mark, or for unread work."""
        stamp = _stamp_in(row[STAMP_COLUMN])
        assert stamp is not None
        is_the_teachers = stamp.fingerprints["total"] == _EDITED
        was_looked_at = bool(marked.match.submission.notebooks) or _EDITED in stamp.marks
        is_final = is_the_teachers or (was_looked_at and all(self.marks_in(row).values()))
        return number_in(row["total"]) if is_final else None

    def added_totals(self) -> list[tuple[str, Student | None, float | None]]:
        """The name, student and total of each added row that `write` gave to no submission."""
        totals = []
        for row in (row for row in self._old_rows if row.stamp is None):
            total = row.cells["total"].strip()
            if not total and all(self.marks_in(row.cells).values()):
                total = self._sum_of_marks(row.cells)
            if name := row.student_cell or row.cells["submission"]:
                totals.append((name, self._student_of(row), number_in(total)))
        return totals

    def write(self, all_marked: list[Marked]) -> tuple[list[Cells], list[str]]:
        """Write the table. Return each submission's row, and what the teacher should be told."""
        shares = self._share_out_old_rows(all_marked)
        edits = [
            self._edits_in(share, marked.match.submission)
            for share, marked in zip(shares, all_marked, strict=True)
        ]
        rows = list(map(self._new_row, all_marked, edits))
        taken = {row for share in shares for row in share}
        self._old_rows = [row for row in self._old_rows if row not in taken]
        kept = [row.cells for row in self._old_rows if row.edited]

        messages = []
        if edited_cells := sum(map(len, edits)):
            messages.append(f"Kept your edits to {counted(edited_cells, 'cell')}.")
        if overruled := [row["submission"] for row in rows if self._has_its_own_total(row)]:
            names = quoted_list(overruled)
            messages.append(f"Your total stands, though it is not the sum of the marks: {names}")
        joined = [
            row["submission"]
            for row, share in zip(rows, shares, strict=True)
            if any(old.stamp is None for old in share)
        ]
        if joined:
            names = quoted_list(joined)
            messages.append(f"A row that you added is now one with that student's work: {names}")
        if kept:
            messages.append(
                f"Kept {counted(len(kept), 'row')} of yours with no submission, at the end."
            )
        # The marks of another batch, or of another homework, are not ours to drop.
        if not self._can_merge or joined or len(self._old_rows) > len(kept):
            messages.append(f"The earlier {self._path.name} is kept as {set_aside(self._path)}.")
        if not self._can_merge:
            messages.append(
                "It was not written for this folder's name and exercises, so any edits of yours "
                "are only in that copy."
            )

        table = csv.DictWriter(text := io.StringIO(), self._titles, delimiter=self._delimiter)
        table.writeheader()
        table.writerows([*rows, *kept])
        write_whole(self._path, text.getvalue().encode("utf-8-sig"))  # or Excel misreads it
        return rows, messages
