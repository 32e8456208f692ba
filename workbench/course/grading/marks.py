"""The table of marks, which the teacher may edit between one `grade` and the next.

Each row ends in a stamp, which records whose row it is and what `grade` wrote in it. A cell that
differs from the stamp has been edited. It is then the teacher's for good, and the stamp says so.
Since the stamp is in the row, the table may be sorted, copied, or saved by a spreadsheet.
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

from workbench.course.grading.assignment import STAMP_COLUMN, TEXT_COLUMNS
from workbench.course.grading.marking import Marked
from workbench.course.grading.submissions import Submission
from workbench.printing import counted
from workbench.saving import set_aside, write_whole

#: A stamp has its format's version, the row's owner, a character for each mark, and digests.
_STAMP_FORM = re.compile(r"v1:(?P<owner>\w+):(?P<marks>[01_*]+):(?P<texts>[\w*.]+)")
_EDITED = "*"
_NO_MARK = "_"
Cells = dict[str, str]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts so, also after a semicolon in some countries."""
    parts = " ".join(cell.split()).split(";")
    safe = (f"'{part}" if part.lstrip(' "')[:1] in {*"=+-@"} else part for part in parts)
    return ";".join(safe).encode(errors="replace").decode()


def number_in(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    return None


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _fingerprint(cell: str) -> str:
    """The same for a cell that a spreadsheet has only rewritten, as from 007 to 7, or 1 to 1.00."""
    number = number_in(cell)
    return _digest(cell.strip().lstrip("'") if number is None else repr(number), 6)


@dataclass
class _OldRow:
    cells: Cells
    owner: str | None  # None for a row that the teacher added
    edited: set[str]  # the titles of the cells that are the teacher's


class MarksFile:
    """A file of marks, as it is now. One that `grade` cannot merge with is never overwritten."""

    def __init__(self, path: Path, homework: str, exercises: Iterable[str]) -> None:
        self._path = path
        self._homework = homework
        self._exercises = {name: _as_text(name) for name in exercises}
        marks = list(self._exercises.values())
        self._titles = [TEXT_COLUMNS[0], *marks, *TEXT_COLUMNS[1:], STAMP_COLUMN]
        self._delimiter = ","
        self._old_rows: list[_OldRow] = []
        self._can_merge = not path.is_file() or not path.stat().st_size or self._read()

    def _read(self) -> bool:
        try:
            text = self._path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(
                f"{self._path} is not UTF-8 text, so its edits cannot be kept; save it as "
                "CSV UTF-8, or name another file with --csv"
            ) from None
        ours = {title.lower(): title for title in self._titles}
        for delimiter in ",;\t":
            try:
                header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            except (csv.Error, ValueError):
                continue
            header = [ours.get(title.strip().lower(), title) for title in header]
            if STAMP_COLUMN in header and {*header} & {*self._exercises.values()}:
                if missing := [title for title in self._titles if title not in header]:
                    raise ValueError(
                        f"{self._path} has no column {missing[0]!r}, so its edits cannot be kept; "
                        "put that title back, or name another file with --csv"
                    )
                self._delimiter = delimiter
                self._take(header, rows)
                return True
        return False

    def _take(self, header: list[str], rows: list[list[str]]) -> None:
        # A column of the teacher's may have no title, or one that is taken. Spaces tell them apart.
        self._titles = []
        for title in header + [""] * (max(map(len, rows), default=0) - len(header)):
            while title in self._titles:
                title += " "
            self._titles.append(title)
        for row in (row for row in rows if any(row)):
            cells = dict.fromkeys(self._titles, "") | dict(zip(self._titles, row, strict=False))
            for title in (*self._exercises.values(), "total"):
                if cells[title].strip() and number_in(cells[title]) is None and cells[STAMP_COLUMN]:
                    raise ValueError(
                        f"{self._path} has {cells[title]!r} as the {title} of "
                        f"{cells['submission']}; write a number there, or nothing"
                    )
            self._old_rows.append(self._old_row(cells))
        # A row that was copied as a pattern for another student has the stamp of its original.
        owners: set[str | None] = set()
        for old in sorted(
            self._old_rows, key=lambda old: ("submission" in old.edited, len(old.edited))
        ):
            if old.owner in owners:
                old.cells[STAMP_COLUMN] = ""
                old.owner = None
                old.edited = set(old.cells)
            owners.add(old.owner)

    def _old_row(self, cells: Cells) -> _OldRow:
        marks = list(self._exercises.values())
        if not (stamp := _STAMP_FORM.fullmatch(cells[STAMP_COLUMN].strip())):
            return _OldRow(cells, None, set(cells))
        written = dict(zip(TEXT_COLUMNS, stamp["texts"].split("."), strict=False))
        for title, mark in zip(marks, stamp["marks"], strict=False):
            written[title] = mark if mark == _EDITED else _fingerprint(mark.strip(_NO_MARK))
        ours = {*marks, *TEXT_COLUMNS}
        edited = {title for title in ours if _fingerprint(cells[title]) != written.get(title)}
        edited |= {title for title in cells.keys() - ours - {STAMP_COLUMN} if cells[title]}
        return _OldRow(cells, stamp["owner"], edited)

    def _owners(self, submission: Submission) -> list[str]:
        return [_digest(f"{self._homework} {sender.account}", 12) for sender in submission.senders]

    def _old_row_of(self, submission: Submission) -> _OldRow | None:
        owners = self._owners(submission)
        rows = [row for row in self._old_rows if row.owner in owners]
        return max(rows, key=lambda row: len(row.edited), default=None)

    def rulings(self, submissions: Iterable[Submission]) -> dict[str, str]:
        """What the teacher has written in the column of students, by each sender's account."""
        return {
            submission.senders[0].account: row.cells["student"].removeprefix("'")
            for submission in submissions
            if (row := self._old_row_of(submission)) and "student" in row.edited
        }

    def _new_row(self, marked: Marked, old: _OldRow | None) -> Cells:
        submission, student = marked.match.submission, marked.match.student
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

        edits = {title: old.cells[title] for title in old.edited} if old else {}
        # The student may have handed in better work since the teacher wrote a mark.
        notes = marked.notes + [
            f"Your mark for {name} stands, though the answer is correct."
            for name, title in self._exercises.items()
            if title in edits and marked.outcomes[name] and (number_in(edits[title]) or 0) < 1
        ]
        cells["notes"] = _as_text(" ".join(notes))
        if "notes" in edits:  # the teacher's stay, and any that are new come after them
            known = edits["notes"]
            new = [note for note in map(_as_text, notes) if note not in known]
            edits["notes"] = " ".join([known, *new]).strip() if known else known
        cells |= edits
        marks = [cells[title] for title in self._exercises.values()]
        cells.setdefault("total", f"{sum(number_in(mark) or 0 for mark in marks):g}")

        stamped_marks = "".join(
            _EDITED if title in edits else cells[title] or _NO_MARK
            for title in self._exercises.values()
        )
        stamped_texts = ".".join(
            _EDITED if title in edits else _fingerprint(cells[title]) for title in TEXT_COLUMNS
        )
        owner = old.owner if old else self._owners(submission)[0]
        return cells | {STAMP_COLUMN: f"v1:{owner}:{stamped_marks}:{stamped_texts}"}

    def marks_in(self, row: Cells) -> dict[str, str]:
        return {name: row[title] for name, title in self._exercises.items()}

    def final_total(self, marked: Marked, row: Cells) -> float | None:
        """The total, unless it still waits for the teacher: for a mark, or for unread work."""
        _, _, marks, texts = row[STAMP_COLUMN].split(":")
        is_the_teachers = texts.split(".")[TEXT_COLUMNS.index("total")] == _EDITED
        was_looked_at = bool(marked.match.submission.notebooks) or _EDITED in marks
        is_final = is_the_teachers or (was_looked_at and all(self.marks_in(row).values()))
        return number_in(row["total"]) if is_final else None

    def added_totals(self) -> dict[str, float]:
        """The totals in the rows that the teacher added, by what stands for their student."""
        added = [row.cells for row in self._old_rows if row.owner is None]
        totals = {
            cells["student"] or cells["submission"]: number_in(cells["total"]) for cells in added
        }
        return {student: total for student, total in totals.items() if total is not None}

    def write(self, all_marked: list[Marked]) -> tuple[list[Cells], list[str]]:
        """Write the table. Return each submission's row, and what the teacher should be told."""
        messages = []
        olds = [self._old_row_of(marked.match.submission) for marked in all_marked]
        rows = [self._new_row(marked, old) for marked, old in zip(all_marked, olds, strict=True)]
        others = [row for row in self._old_rows if all(row is not old for old in olds)]
        kept = [row.cells for row in others if row.edited]
        if edits := sum(len(old.edited) for old in olds if old):
            messages.append(f"Kept your edits to {counted(edits, 'cell')}.")
        if kept:
            messages.append(
                f"Kept {counted(len(kept), 'row')} of yours with no submission, at the end."
            )
        # The marks of another batch, or of another homework, are not ours to drop.
        if not self._can_merge or len(others) > len(kept):
            messages.append(f"The earlier {self._path.name} is kept as {set_aside(self._path)}.")
        if not self._can_merge:
            messages.append("It lacks this homework's columns, so any edits are only in that copy.")

        table = csv.DictWriter(text := io.StringIO(), self._titles, delimiter=self._delimiter)
        table.writeheader()
        table.writerows([*rows, *kept])
        write_whole(self._path, text.getvalue().encode("utf-8-sig"))  # or Excel misreads it
        return rows, messages
