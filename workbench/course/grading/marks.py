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

from workbench.course.grading.marking import Marked
from workbench.course.grading.submissions import Submission
from workbench.saving import set_aside, write_whole

_STAMP = "as graded"
_TEXT_COLUMNS = ("submission", "total", "notes", "student", "student name")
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
        self._titles = [_TEXT_COLUMNS[0], *marks, *_TEXT_COLUMNS[1:], _STAMP]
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
        for delimiter in ",;\t":
            with contextlib.suppress(csv.Error, ValueError):
                header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
                if {*self._titles} <= {*header}:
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
            self._old_rows.append(self._old_row(cells))

    def _old_row(self, cells: Cells) -> _OldRow:
        marks = list(self._exercises.values())
        if not (stamp := _STAMP_FORM.fullmatch(cells[_STAMP].strip())):
            return _OldRow(cells, None, set(cells))
        written = dict(zip(_TEXT_COLUMNS, stamp["texts"].split("."), strict=False))
        for title, mark in zip(marks, stamp["marks"], strict=False):
            written[title] = mark if mark == _EDITED else _fingerprint(mark.strip(_NO_MARK))
        ours = {*marks, *_TEXT_COLUMNS}
        edited = {title for title in ours if _fingerprint(cells[title]) != written.get(title)}
        edited |= {title for title in cells.keys() - ours - {_STAMP} if cells[title]}
        return _OldRow(cells, stamp["owner"], edited)

    def _owners(self, submission: Submission) -> list[str]:
        return [_digest(f"{self._homework} {sender.account}", 12) for sender in submission.senders]

    def _old_row_of(self, submission: Submission) -> _OldRow | None:
        owners = self._owners(submission)
        rows = [row for row in self._old_rows if row.owner in owners]
        return max(rows, key=lambda row: len(row.edited), default=None)

    def answers(self, submissions: Iterable[Submission]) -> dict[str, str]:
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
            "notes": " ".join(marked.notes),
            "student": student.key if student else "",
            "student name": (student.name if student else "") or system_name,
        }
        cells = {title: _as_text(text) for title, text in texts.items()}
        for name, title in self._exercises.items():
            outcome = marked.outcomes[name]
            cells[title] = "" if outcome.status == "unmarked" else str(int(bool(outcome)))

        edits = {title: old.cells[title] for title in old.edited} if old else {}
        if "notes" in edits:  # the teacher's stay, and any that are new come after them
            known = edits["notes"]
            new = [note for note in map(_as_text, marked.notes) if note not in known]
            edits["notes"] = " ".join([known, *new]).strip() if known else known
        cells |= edits
        marks = [cells[title] for title in self._exercises.values()]
        cells.setdefault("total", f"{sum(number_in(mark) or 0 for mark in marks):g}")

        stamped_marks = "".join(
            _EDITED if title in edits else cells[title] or _NO_MARK
            for title in self._exercises.values()
        )
        stamped_texts = ".".join(
            _EDITED if title in edits else _fingerprint(cells[title]) for title in _TEXT_COLUMNS
        )
        owner = old.owner if old else self._owners(submission)[0]
        return cells | {_STAMP: f"v1:{owner}:{stamped_marks}:{stamped_texts}"}

    def marks_in(self, row: Cells) -> dict[str, str]:
        return {name: row[title] for name, title in self._exercises.items()}

    def is_complete(self, row: Cells) -> bool:
        """Whether the total is final: no mark is missing, or else the teacher wrote the total."""
        texts = row[_STAMP].rpartition(":")[2].split(".")
        return all(self.marks_in(row).values()) or texts[_TEXT_COLUMNS.index("total")] == _EDITED

    def write(self, all_marked: list[Marked]) -> tuple[list[Cells], list[str]]:
        """Write the table. Return each submission's row, and what the teacher should be told."""
        news = []
        olds = [self._old_row_of(marked.match.submission) for marked in all_marked]
        rows = [self._new_row(marked, old) for marked, old in zip(all_marked, olds, strict=True)]
        others = [row for row in self._old_rows if all(row is not old for old in olds)]
        kept = [row.cells for row in others if row.edited]
        if edits := sum(len(old.edited) for old in olds if old):
            news.append(f"Kept {edits} cells that you edited.")
        if kept:
            news.append(f"Kept {len(kept)} rows of yours that belong to no submission, at the end.")
        # The marks of another batch, or of another homework, are not ours to drop.
        if not self._can_merge or len(others) > len(kept):
            news.append(f"The earlier {self._path.name} is kept as {set_aside(self._path)}.")

        table = csv.DictWriter(text := io.StringIO(), self._titles, delimiter=self._delimiter)
        table.writeheader()
        table.writerows([*rows, *kept])
        write_whole(self._path, text.getvalue().encode("utf-8-sig"))  # Excel needs the mark
        return rows, news
