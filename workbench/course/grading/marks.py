"""The table of marks, and each student's page. What a student wrote stays text in both."""

import csv
import io
from pathlib import Path

import jinja2

from workbench.course.grading.filenames import file_names
from workbench.course.grading.marking import Marked
from workbench.saving import write_whole

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.course.grading"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts so, also after a semicolon in some countries."""
    parts = " ".join(cell.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "')[:1] in {*"=+-@"} else part for part in parts)


def write_table(path: Path, exercises: list[str], marked: list[Marked]) -> None:
    table = csv.writer(text := io.StringIO())
    table.writerow(["submission", *map(_as_text, exercises), "total", "notes"])
    for own in marked:
        marks = [int(bool(own.outcomes[name])) for name in exercises]
        name, notes = own.submission.name, " ".join(own.submission.notes)
        table.writerow([_as_text(name), *marks, own.total, _as_text(notes)])
    write_whole(path, text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the mark


def write_feedback(folder: Path, marked: list[Marked]) -> None:
    template = _templates.get_template("feedback.html")
    for own, name in zip(marked, file_names(own.submission.name for own in marked), strict=True):
        write_whole(folder / f"{name}.html", template.render(marked=own).encode(errors="replace"))
