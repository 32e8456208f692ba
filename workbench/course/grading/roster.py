"""Who is in a class: reading a list of students, and finding a student by an id or a name.

A roster is a list with a student on each line, or a table: one that a teacher typed, or an export
from Canvas or Moodle. Course systems spell a name in their own ways, so names are compared by their
letters alone, with the family name at either end.

People's names as the names of files.
"""

import csv
import io
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from workbench.plumbing.saving import write_whole

FORMAT = "workbench.roster"
VERSION = 1
#: A student's key is in the first of these columns that is filled in. Mysteries follow from the
#: key, so the order of the first five never changes.
_KEY_COLUMNS = (
    *("id", "username", "student", "email", "name"),
    *("email address", "id number", "student id", "student number", "sid"),
    *("full name", "students", "names", "identifier"),
)
_OTHER_ID_COLUMNS = ("sis user id", "sis login id")
_NAME_COLUMNS = ("full name", "name", "student", "students", "names")
_FIRST_NAME_COLUMNS = ("first name", "firstname", "given name")
_LAST_NAME_COLUMNS = ("last name", "lastname", "surname", "family name")
_KNOWN_COLUMNS = {*_KEY_COLUMNS, *_OTHER_ID_COLUMNS, *_FIRST_NAME_COLUMNS, *_LAST_NAME_COLUMNS}
_MOST_ROWS_ABOVE_A_HEADER = 20
_CANVAS_TEST_STUDENT = ("Student, Test", "Test Student")


@dataclass(frozen=True)
class Student:
    key: str  # what the marks call the student, and what chooses their mystery
    name: str = ""
    ids: tuple[str, ...] = ()  # every user name, address and number that the roster gives
    canvas_id: str = ""  # if the roster came from Canvas

    @property
    def known_name(self) -> str:
        """The name, which in a plain list of students may be the key."""
        return self.name or (self.key if " " in self.key else "")


def _without_accent(letter: str) -> str:
    # Most accents are marks of their own. Those of letters such as ø and ł show only in its name.
    if stroked := re.match(r"LATIN SMALL LETTER (?:DOTLESS )?(\w)\b", unicodedata.name(letter, "")):
        return stroked[1].lower()
    return "" if unicodedata.category(letter)[0] == "M" else letter


def words_of(text: str) -> list[str]:
    """The words and numbers of a text, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", "".join(map(_without_accent, letters)))


def _id_form(text: str) -> str:
    # A spreadsheet drops the zeros at the start of a number.
    return " ".join(words_of(text)).lstrip("0") or text


class Roster:
    def __init__(self, students: Iterable[Student]) -> None:
        self.students = list(students)
        self._by_id: dict[str, set[Student]] = defaultdict(set)
        self._by_name: dict[str, set[Student]] = defaultdict(set)
        for student in self.students:
            ids = (student.key, *student.ids)
            for text in {*ids, *(each.partition("@")[0] for each in ids if "@" in each)}:
                self._by_id[_id_form(text)].add(student)
            words = words_of(student.name or student.key)
            if not "".join(words).isdigit():
                for split in range(len(words)):  # "Ann Marie Lee" is also "Lee, Ann Marie"
                    self._by_name["".join(words[split:] + words[:split])].add(student)

    def with_id(self, text: str) -> set[Student]:
        exact = {student for student in self.students if text in (student.key, *student.ids)}
        return exact or set(self._by_id.get(_id_form(text), ()))

    def with_name(self, text: str) -> set[Student]:
        return set(self._by_name.get("".join(words_of(text)), ()))

    def with_id_or_name(self, text: str) -> set[Student]:
        return self.with_id(text) or self.with_name(text)


def join(
    known: list[Student], listed: list[Student], *, is_the_whole_class: bool
) -> tuple[list[Student], list[str]]:
    """One class from two lists, in which a known student keeps their key and gains details.

    Return the students, and the key that each of `listed` has among them. Unless `listed` is the
    whole class, a known name with a new id is a namesake who has joined late.
    """
    roster = Roster(known)
    by_key = {student.key: student for student in known}
    listed_keys = {student.key for student in listed}

    def earlier_key(student: Student) -> str | None:
        """The key of the known student who this is: by key, else by another id, else by name."""
        if student.key in by_key:
            return student.key
        same = set().union(*map(roster.with_id, student.ids))
        if len(same) != 1:
            same = roster.with_name(student.known_name)
            same = {each for each in same if is_the_whole_class or not (each.ids and student.ids)}
        keys = {each.key for each in same} - listed_keys
        return keys.pop() if len(keys) == 1 else None

    # Where two of the listed could be one known student, neither is taken for them.
    claims = [earlier_key(student) for student in listed]
    keys = [
        claim if claim and claims.count(claim) == 1 else student.key
        for student, claim in zip(listed, claims, strict=True)
    ]
    for key, new in zip(keys, listed, strict=True):
        old = by_key.get(key, new)
        if old.name and new.name and {*words_of(old.name)}.isdisjoint(words_of(new.name)):
            raise ValueError(
                f"the id {key} was {old.name}'s, and is now {new.name}'s. A handout goes with its "
                "id, so give a new student a new one. If the two are one person, correct the name "
                "in the .roster.json file beside the homework"
            )
        ids = tuple(dict.fromkeys([*old.ids, *new.ids]))
        by_key[key] = Student(key, new.name or old.name, ids, new.canvas_id or old.canvas_id)
    return list(by_key.values()), keys


class StudentTable(NamedTuple):
    """A file of rows. `header` is the number of the row that has the columns' titles."""

    rows: list[list[str]]
    header: int
    delimiter: str

    @property
    def titles(self) -> list[str]:
        return [title.strip().lower() for title in self.rows[self.header]]

    @property
    def is_from_canvas(self) -> bool:
        return {"id", "section"} <= {*self.titles} and bool(
            {"student", "lastname"} & {*self.titles}
        )

    def _student_in(self, row: list[str]) -> Student | None:
        cells = dict(reversed(list(zip(self.titles, map(str.strip, row), strict=False))))

        def filled(titles: Iterable[str]) -> list[str]:
            return [cells[title] for title in titles if cells.get(title)]

        parts = [*filled(_FIRST_NAME_COLUMNS)[:1], *filled(_LAST_NAME_COLUMNS)[:1]]
        name = " ".join(parts or filled(_NAME_COLUMNS)[:1])
        # Canvas has rows with no id, such as "Points Possible", and a student who is no person.
        if self.is_from_canvas and (not cells.get("id") or name in _CANVAS_TEST_STUDENT):
            return None
        if not (keys := [*filled(_KEY_COLUMNS), *filter(None, [name])]):
            return None
        ids = [text for text in (*keys, *filled(_OTHER_ID_COLUMNS)) if text != name]
        return Student(keys[0], name, tuple(ids), cells["id"] if self.is_from_canvas else "")

    def students(self) -> dict[int, Student]:
        """Each student, by the number of their row."""
        below = enumerate(self.rows[self.header + 1 :], self.header + 1)
        rows = {number: row for number, row in below if row != self.rows[self.header]}
        found = {number: each for number, row in rows.items() if (each := self._student_in(row))}
        # A name cannot be the key of two namesakes.
        keys = Counter(student.key for student in found.values())
        return {
            number: replace(each, key=each.ids[0]) if keys[each.key] > 1 and each.ids else each
            for number, each in found.items()
        }


def _text_of(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def _rows_of(path: Path, delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(_text_of(path), newline=""), delimiter=delimiter))
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from None


def read_table(path: Path) -> StudentTable | None:
    """The header is the row with the most titles that we know. A file with none is no table."""
    tables = [
        StudentTable(rows, header, delimiter)
        for delimiter in ",;\t"
        for rows in [_rows_of(path, delimiter)]
        for header in range(min(len(rows), _MOST_ROWS_ABOVE_A_HEADER + 1))
    ]
    best = max(tables, key=lambda table: len(_KNOWN_COLUMNS & {*table.titles}), default=None)
    return best if best and _KNOWN_COLUMNS & {*best.titles} else None


def _read_list(path: Path) -> list[Student]:
    if path.suffix.lower() in (".csv", ".tsv"):
        rows = [row for row in _rows_of(path, ",") if row]
        if any(len(row) > 1 or {";", "\t"} & {*row[0]} for row in rows):
            raise ValueError(
                f"{path} has several columns, so call one {' or '.join(_KEY_COLUMNS[:5])}"
            )
        lines = [row[0] for row in rows]
    else:
        lines = _text_of(path).splitlines()
    return [Student(line.strip()) for line in lines if line.strip()]


def read_roster(path: Path) -> list[Student]:
    table = read_table(path)
    students = list(table.students().values()) if table else _read_list(path)
    if not students:
        raise ValueError(f"{path} names no student")
    keys = [student.key for student in students]
    if repeated := [key for i, key in enumerate(keys) if key in keys[:i]]:
        raise ValueError(f"{path} has {repeated[0]!r} twice; give each student an id of their own")
    return students


def details_path(folder: Path) -> Path:
    """Names beside numbers and addresses are not for the class, so they stay out of its folder."""
    return Path(f"{folder.resolve()}.roster.json")


def save_details(folder: Path, students: Iterable[Student]) -> None:
    stored = {"format": FORMAT, "version": VERSION, "students": list(map(asdict, students))}
    write_whole(details_path(folder), json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


def load_details(folder: Path, keys: Iterable[str]) -> list[Student]:
    """The students with these keys, with all that `assign` learnt of them from its rosters."""
    known: dict[str, Student] = {}
    if (path := details_path(folder)).exists():
        try:
            stored = json.loads(path.read_bytes())
            if (found := (stored["format"], stored["version"])) != (FORMAT, VERSION):
                raise ValueError(f"it has format {found}, but this release reads {FORMAT, VERSION}")
            for each in stored["students"]:
                ids = tuple(map(str, each["ids"]))
                known[each["key"]] = Student(each["key"], str(each["name"]), ids, each["canvas_id"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None
    return [known.get(key, Student(key)) for key in keys]


def is_reserved(stem: str) -> bool:
    """Whether Windows keeps this name for a device."""
    return bool(re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem.lower()))


def file_names(names: Iterable[str]) -> list[str]:
    """Safe on any system, and different even where case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w@+-]+", "_", name).strip("_-")[:60] or "student"
        file_name = f"{stem}_" if is_reserved(stem) else stem
        number = 1
        while file_name.casefold() in taken:
            number += 1
            file_name = f"{stem}-{number}"
        taken[file_name.casefold()] = file_name
    return list(taken.values())
