"""Filling one column of a course system's export with the totals, ready to import.

Three exports are known: Canvas's gradebook, Moodle's gradebook, and Moodle's grading worksheet.
Their forms follow Canvas's lib/gradebook_exporter.rb and lib/gradebook_importer.rb, and Moodle's
grade/export/txt and mod/assign/feedback/offline. Every other cell stays as it was exported.
"""

import codecs
import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

from workbench.course.grading.marks import decimal_sign_in, number_in
from workbench.course.grading.roster import Student, join, read_table, words_of
from workbench.plumbing.printing import counted
from workbench.plumbing.saving import set_aside, write_whole

#: A column that takes marks: "Homework 1 (501234)" in Canvas, "Assignment: Homework 1 (Real)" in
#: Moodle.
_ITEM = re.compile(r"(?:\w+: )?(?P<name>.+) \((?:\d+|Real)\)")
#: The columns that end an export, and that its system works out for itself.
_TOTAL = re.compile(r".*((Current|Final) (Score|Points|Grade)| total \(\w+\)|Last downloaded).*")


class Gradebook:
    def __init__(self, path: Path, column: str | None, homework: str, exercises: int) -> None:
        """`column` is a title, or None to look for the homework's name."""
        if not (table := read_table(path)) or not (students := table.students()):
            raise ValueError(
                f"{path} is not a gradebook from Canvas or Moodle: it needs their English titles, "
                "such as Student and ID, or Email address, and a row for each student"
            )
        self._table = table
        self._students = students
        self._encoding = "utf-8-sig" if path.read_bytes()[:3] == codecs.BOM_UTF8 else "utf-8"
        self._exercises = exercises
        self._header = table.rows[table.header]
        for number in range(table.header, len(table.rows)):
            if row := table.rows[number]:
                row += [""] * (len(self._header) - len(row))
        # Canvas gives each column's maximum in a row of its own, above the students.
        above = table.rows[table.header + 1 : min(self._students)] if table.is_from_canvas else []
        self._maxima = next((row for row in above if row and row[0].strip()), None)
        self._column = self._find_column(column, homework, path)
        self._roster_keys: dict[int, str] = {}

    def _find_column(self, column: str | None, homework: str, path: Path) -> int:
        titles = self._table.titles
        if {"identifier", "grade"} <= {*titles}:  # a worksheet, of which Moodle reads no other
            return titles.index("grade")
        items = {
            place: item["name"]
            for place, title in enumerate(self._header)
            if (item := _ITEM.fullmatch(title.strip())) and not _TOTAL.fullmatch(title)
        }
        wanted = "".join(words_of(column or homework))
        named = [place for place, name in items.items() if "".join(words_of(name)) == wanted]
        exact = [
            place for place, title in enumerate(titles) if title == (column or homework).lower()
        ]
        if len(found := exact or named) == 1:
            return found[0]
        if found or (column is None and items):
            choices = ", ".join(repr(self._header[place]) for place in found or items)
            raise ValueError(
                f"name the column of {path} to fill with --column: one of {choices}, or a new title"
            )
        return self._add_column(column or homework)

    def _add_column(self, title: str) -> int:
        totals = [place for place, each in enumerate(self._header) if _TOTAL.fullmatch(each)]
        place = min(totals, default=len(self._header))
        for row in filter(None, self._table.rows[self._table.header :]):
            row.insert(place, "")
        self._header[place] = title
        if self._maxima:
            self._maxima[place] = str(self._exercises)
        return place

    def joined_with(self, students: list[Student]) -> list[Student]:
        """The class: these students with what the export adds about them, and then its others."""
        everyone, keys = join(students, list(self._students.values()), is_the_whole_class=True)
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the gradebook has two students who could be {repeated[0]!r}")
        self._roster_keys = dict(zip(self._students, keys, strict=True))
        return everyone

    def _maximum(self, row: list[str]) -> str:
        titles = self._table.titles
        if "maximum grade" in titles:
            return row[titles.index("maximum grade")]
        return self._maxima[self._column] if self._maxima else ""

    def write(self, path: Path, totals: Mapping[str, float]) -> list[str]:
        """Write the export with these totals, by student's key. Return what the teacher is told."""
        filled = 0
        scale = ""
        changed = []
        beyond = []
        for number, key in self._roster_keys.items():
            if key not in totals:
                continue
            row = self._table.rows[number]
            maximum = self._maximum(row)
            most = number_in(maximum) or self._exercises
            grade = round(totals[key] * most / self._exercises, 2)
            scale = f" out of {most:g}"
            if not 0 <= grade <= most:
                beyond.append(f"{key} has {grade:g}")
            before = row[self._column].strip()
            if before not in ("", "-") and number_in(before) is None:
                changed.append(f"{key} keeps {before!r}")  # such as Canvas's EX, for excused
                continue
            if before not in ("", "-") and number_in(before) != grade:
                changed.append(f"{key} goes from {before} to {grade:g}")
            row[self._column] = f"{grade:g}".replace(".", decimal_sign_in(maximum))
            filled += 1

        text = io.StringIO()
        csv.writer(text, delimiter=self._table.delimiter).writerows(self._table.rows)
        content = text.getvalue().encode(self._encoding)
        title = self._header[self._column]
        messages = [f"Import {path}: its column {title!r} has {counted(filled, 'mark')}{scale}."]
        if beyond:
            messages.append(f"Some are outside the column's range: {'; '.join(beyond)}.")
        if changed:
            messages.append(f"Some had a grade there already: {'; '.join(changed)}.")
        if path.is_file() and path.read_bytes() != content:
            messages.append(f"The earlier {path.name} is kept as {set_aside(path)}.")
        write_whole(path, content)
        return messages
