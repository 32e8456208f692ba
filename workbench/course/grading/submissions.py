"""Sorting a download's files into submissions, and reading their notebooks.

We walk down from the top. A file or a folder that a course system has labelled belongs to its
sender. Any other folder is either one student's, or a wrapper to be looked through: it is a wrapper
if it holds the work of people whom we know by name, or if it is all that there is at its level.

    lab1/{Ann Lee,Bob Ray}.ipynb   a wrapper, if either is on the roster
    HW1/{a,b}.ipynb                a wrapper, if nothing beside it holds a notebook
    ann/{hw,hw (1)}.ipynb          one student's, since these are copies of the handout
    late/{a,b}.ipynb, c.ipynb      one student's, but the teacher is told that it may be several
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from workbench.course import edition
from workbench.course.exercises import SYMBOLS
from workbench.course.grading import downloads
from workbench.course.grading.downloads import GRADESCOPE_LIST, File, Label, Sender
from workbench.course.grading.roster import Roster, Student, is_reserved, words_of

#: For a notebook, and also for all the files beside it.
MOST_BYTES = 50 * 10**6
_MOST_FILES_BESIDE = 200
_MOST_NOTEBOOKS = 20
#: What course systems put beside the work: receipts, comments and lists of marks.
_PAPERWORK = {".txt", ".html", ".csv", ".json", ".npy", ".db", ".yml", ".xlsx", ".ini"}
#: What a browser, Jupyter and Windows add to the name of a second copy.
_COPY_SUFFIX = re.compile(r"(?: ?\((\d{1,3})\)|-Copy(\d{1,3})| - Copy)$")
#: What Canvas adds to the name of a file that a student has uploaded before, as in "helpers-1.py".
_CANVAS_SUFFIX = re.compile(r"-\d+(?=\.\w+$|$)")
_SAVED_OUTCOME = re.compile(rf"^({'|'.join(SYMBOLS.values())}) ([\w-]+): ", re.MULTILINE)
#: A shorter number in a file's name is more likely that of a week, a version or a year than an id.
_SHORTEST_NUMERIC_ID = 5
_MOST_WORDS_IN_A_NAME = 30


class Upload(NamedTuple):
    """A student's file, with its path as the student knows it."""

    file: File
    outer_name: str  # the name that it, or its folder, has in the download
    order: float = 0  # see `downloads.Label`

    @property
    def path(self) -> str:
        return "/".join(self.file.parts)

    @property
    def recency(self) -> tuple[float, float, str]:
        """Larger for a newer file. Unpacking gives files times that are a moment apart, in any
        order, so each step in a name such as "hw (2)" counts for a few seconds."""
        copy = _COPY_SUFFIX.search(PurePosixPath(self.path).stem)
        number = int(copy[1] or copy[2] or 1) if copy else 0
        return self.order, self.file.modified + 3 * number, self.path


class Notebook(NamedTuple):
    upload: Upload
    cells: list[str]  # its code
    handout_of: str | None  # the student for whom `assign` wrote it
    saved_ticks: dict[str, bool]  # by exercise: whether its last saved outcome is "correct"
    digest: str  # of the whole file


@dataclass
class Submission:
    """All that one person handed in."""

    senders: list[Sender]  # one, unless several names turned out to be one student's
    uploads: list[Upload]
    is_labelled: bool  # whether a course system named the sender, and not the student
    notebooks: list[Notebook] = field(default_factory=list)  # the newest first
    #: These are for the student too, so they never name another.
    remarks: list[str] = field(default_factory=list)
    distinction: str = ""  # what tells its name from a namesake's
    is_anonymous: bool = False  # whether its name could be anybody's, as "hw" could
    may_be_several: bool = False  # whether it is a folder that could hold several students' work
    #: The words of its name that could be another person's, as "lopez" in "Ann Lee Lopez".
    stray_words: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        newest = self.notebooks[0].upload if self.notebooks else self.uploads[0]
        return newest.outer_name + self.distinction

    def files_beside(self, notebook: Notebook) -> dict[str, bytes]:
        """What the notebook had in its folder, as far as the limits allow, the smallest first."""
        folder = notebook.upload.file.parts[:-1]
        near = [
            upload
            for upload in self.uploads
            if upload.file.parts[: len(folder)] == folder and not upload.file.trouble
        ]
        latest = {each.path: each.file for each in sorted(near, key=lambda each: each.recency)}
        files = {}
        room = MOST_BYTES
        for file in sorted(latest.values(), key=lambda file: file.size)[:_MOST_FILES_BESIDE]:
            parts = file.parts[len(folder) :]
            if file.size <= room and parts and all(map(_is_portable, parts)):
                try:
                    files["/".join(parts)] = file.read()
                except downloads.UNREADABLE:
                    continue
                room -= file.size
        if self.senders[0].account.startswith("canvas "):  # the code knows the original names
            for name in sorted(files, reverse=True):
                files.setdefault(_CANVAS_SUFFIX.sub("", name), files[name])
        return files


def _is_portable(name: str) -> bool:
    """Whether every system can make a file of this name, and none reads it as a path."""
    is_plain = not re.search(r'[\0-\x1f\\/:*?"<>|\ud800-\udfff]|^\.', name)
    return is_plain and len(name.encode()) < 200 and not is_reserved(name.partition(".")[0])


def _saved_ticks(code_cells: list[Any]) -> dict[str, bool]:
    ticks = {}
    for output in (output for cell in code_cells for output in cell.get("outputs") or ()):
        text = "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))
        for symbol, name in _SAVED_OUTCOME.findall(text):
            if symbol != SYMBOLS["unmarked"]:
                ticks[name] = symbol == SYMBOLS["correct"]
    return ticks


def _read_notebook(upload: Upload) -> Notebook:
    content = upload.file.read()
    stored = json.loads(content)
    code_cells = [cell for cell in stored["cells"] if cell["cell_type"] == "code"]
    student = stored.get("metadata", {}).get("workbench", {}).get("student")
    cells = ["".join(cell["source"]) for cell in code_cells]
    handout_of = student if isinstance(student, str) else None
    digest = hashlib.sha256(content).hexdigest()
    return Notebook(upload, cells, handout_of, _saved_ticks(code_cells), digest)


def _read_notebooks(submission: Submission) -> None:
    remarks = submission.remarks
    remarks += [
        f"{each.path} {each.file.trouble}." for each in submission.uploads if each.file.trouble
    ]
    found = [each for each in submission.uploads if each.file.is_notebook and not each.file.trouble]
    found.sort(key=lambda upload: upload.recency, reverse=True)
    if len(found) > _MOST_NOTEBOOKS:
        remarks.append(f"Only the newest {_MOST_NOTEBOOKS} of {len(found)} notebooks were read.")
    for upload in found[:_MOST_NOTEBOOKS]:
        if upload.file.size > MOST_BYTES:
            remarks.append(f"{upload.path} is over {MOST_BYTES // 10**6} MB, and was not read.")
            continue
        try:
            submission.notebooks.append(_read_notebook(upload))
        except Exception as error:  # a zip's entry, or JSON of any shape, can raise almost anything
            remarks.append(f"{upload.path} is damaged: {type(error).__name__}: {error}"[:300])


def _read_name(text: str, roster: Roster) -> tuple[set[Student], set[str]]:
    """The students whom some of a text's words name, and the words that are left over."""
    if whole := roster.with_id_or_name(text):
        return whole, set()
    words = words_of(text)[:_MOST_WORDS_IN_A_NAME]
    runs = {}
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            run = " ".join(words[start:end])
            is_short_number = run.replace(" ", "").isdigit() and len(run) < _SHORTEST_NUMERIC_ID
            if not is_short_number and (found := roster.with_id(run) | roster.with_name(run)):
                runs[start, end] = found
    # In "Ann Lee hw", "Ann" is no second student.
    longest = [a for a in runs if not any(a != b and b[0] <= a[0] and a[1] <= b[1] for b in runs)]
    used = {word for start, end in longest for word in words[start:end]}
    return set().union(*(runs[run] for run in longest)), {*words} - used


def named_in(text: str, roster: Roster) -> set[Student]:
    """The students whom a name that no course system wrote seems to mean."""
    return _read_name(text, roster)[0]


def _original_stem(name: str) -> str:
    return _COPY_SUFFIX.sub("", PurePosixPath(name).stem)


def _by_first_part(files: list[File]) -> dict[str, list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parts[0]].append(file)
    return groups


def _inside(files: list[File]) -> list[File]:
    return [file.moved_to(*file.parts[1:]) for file in files if len(file.parts) > 1]


class _Sorter:
    def __init__(self, roster: Roster, handout_stem: str) -> None:
        self._roster = roster
        self._handout_stem = handout_stem
        #: The senders whose labels only look like Canvas's.
        self._false_accounts: set[str] = set()
        #: The names that notebooks have when students get them, and which thus name nobody.
        self._given_names = {handout_stem, "Untitled", *(path.stem for path in edition.lessons())}
        self._first_sections: dict[str, str] = {}
        self.submissions: dict[str, Submission] = {}
        self.passed_over: list[str] = []

    def _label_of(self, name: str) -> Label | None:
        label = downloads.read_label(name)
        # "hw_1_20271234_ann" has the form of Canvas's names, but its sender is not called hw.
        if label and label.may_be_handmade and label.sender.name:
            is_homework = self._handout_stem.lower().startswith(label.sender.name.lower())
            return None if is_homework or label.sender.account in self._false_accounts else label
        return label

    def _notice_false_labels(self, names: list[str]) -> None:
        """In "task_1_20271234_ann" and its like for the whole class, "task" is no sender."""
        labels = [label for label in map(self._label_of, names) if label]
        accounts = {label.sender.account for label in labels}
        # Canvas numbers a student's later copies, so those count as one.
        files = {_CANVAS_SUFFIX.sub("", _original_stem(label.file)) for label in labels}
        if len(accounts) == 1 and len(files - self._given_names) > 2:
            self._false_accounts |= accounts

    def _person_on_the_path(self, file: File) -> str | Student | None:
        """The outermost known person: a course system's account, or a student on the roster."""
        for part in file.parts:
            if label := self._label_of(part):
                return label.sender.account
            if len(named := named_in(part.removesuffix(".ipynb"), self._roster)) == 1:
                return named.pop()
        return None

    def _is_wrapper(self, name: str, files: list[File], *, is_alone: bool) -> bool:
        """`is_alone` says that nothing else at this level holds a notebook."""
        # What a student puts in their own folder must never pass for somebody else's work.
        label = self._label_of(name)
        if (label and not (is_alone and label.may_be_handmade)) or named_in(name, self._roster):
            return False
        inside = _inside(files)
        notebooks = [file for file in inside if file.is_notebook]
        people = set(map(self._person_on_the_path, notebooks)) - {None}
        if len(people) > 1 or any(isinstance(person, Student) for person in people):
            return True
        if any(file.parts[-1] == GRADESCOPE_LIST for file in inside):
            return True
        if not is_alone or not notebooks:
            return False
        if people:
            return True
        if len(_by_first_part(notebooks)) == 1:
            return self._is_wrapper(notebooks[0].parts[0], notebooks, is_alone=True)
        # One student's folder holds copies of one notebook, or notebooks under their given names.
        names = {_original_stem(file.parts[0]) for file in notebooks}
        return len(names) > 1 and not names <= self._given_names

    def _add(self, sender: Sender, uploads: list[Upload], *, is_labelled: bool) -> None:
        blank = Submission([sender], [], is_labelled)
        self.submissions.setdefault(sender.account, blank).uploads.extend(uploads)

    def _add_gradescope(self, items: dict[str, list[File]]) -> None:
        """Take from `items` all that Gradescope's list names, once for each member of a group."""
        try:
            content = items.pop(GRADESCOPE_LIST)[0].read()
        except downloads.UNREADABLE as error:
            raise ValueError(f"{GRADESCOPE_LIST} cannot be read: {error}") from None
        for name, members in downloads.read_gradescope_list(content).items():
            if members and (files := items.pop(name, None)):
                for member in members:
                    outer_name = member.name or name
                    uploads = [Upload(file, outer_name) for file in _inside(files) or files]
                    self._add(member, uploads, is_labelled=True)

    def _add_labelled(self, name: str, files: list[File], label: Label) -> None:
        uploads = []
        for file in files:
            parts = [*filter(None, [label.file]), *file.parts[1:]] or [name]
            uploads.append(Upload(file.moved_to(*parts), name.removesuffix(".ipynb"), label.order))
        self._add(label.sender, uploads, is_labelled=True)

    def _add_unlabelled(self, section: str, outer_name: str, files: list[File]) -> None:
        stem = _COPY_SUFFIX.sub("", outer_name)
        # "ann (1)" is Ann's again, but "hw (1)" is whoever else kept the handout's name.
        name = outer_name if stem in self._given_names else stem
        uploads = [Upload(file, outer_name) for file in files]
        # The section counts only for a second of one name, so that a row keeps its edits when its
        # folder gains a neighbour.
        is_first = self._first_sections.setdefault(name, section) == section
        account = f"file {name}" if is_first else f"file {section}{name}"
        self._add(Sender(account, name), uploads, is_labelled=False)

    def _deserves_a_row(self, path: PurePosixPath, others: list[str]) -> bool:
        """Whether a loose file that is no notebook deserves a row, as a PDF sent alone does."""
        if self._roster.students:
            return bool(named_in(path.stem, self._roster))
        words = words_of(path.stem)
        others_words = (words_of(_original_stem(other)) for other in others)
        return not any(words[: len(other)] == other for other in others_words)

    def sort(self, files: list[File], section: str = "") -> None:
        """Sort the files of one level, which holds the work of a whole class or of a section."""
        items = _by_first_part(files)
        if GRADESCOPE_LIST in items:
            self._add_gradescope(items)
        with_notebooks = [name for name in items if any(file.is_notebook for file in items[name])]
        self._notice_false_labels(with_notebooks)
        for name, held in sorted(items.items()):
            path = PurePosixPath(name)
            is_alone = with_notebooks == [name]
            if self._is_wrapper(name, held, is_alone=is_alone):
                self.sort(_inside(held), f"{section}{name}/")
            elif label := self._label_of(name):
                self._add_labelled(name, held, label)
            elif _inside(held):
                self._add_unlabelled(section, name, _inside(held))
            elif path.suffix.lower() in (".ipynb", ".zip"):  # such a zip is damaged or empty
                self._add_unlabelled(section, path.stem, held)
            elif path.suffix.lower() in _PAPERWORK:
                continue
            elif self._deserves_a_row(path, with_notebooks):
                self._add_unlabelled(section, name, held)
            else:
                self.passed_over.append(name)

    def _may_be_several(self, submission: Submission) -> bool:
        """Without names that we know, "x/a/hw" and "x/b/hw" may be two drafts, or two students."""
        paths = [notebook.upload.file.parts for notebook in submission.notebooks]
        places = {path[:-1] for path in paths}
        names = {_original_stem(path[-1]) for path in paths} - self._given_names
        return len(names) > 1 or (len(places) > 1 and () not in places)

    def weigh_names(self) -> None:
        """Record how far each name that a student chose can be trusted."""
        unlabelled = [each for each in self.submissions.values() if not each.is_labelled]
        readings = [_read_name(each.senders[0].name, self._roster) for each in unlabelled]
        # A word such as "final" stands beside the names of several students, so it is nobody's.
        users: dict[str, set[Student]] = defaultdict(set)
        for students, other_words in readings:
            for word in other_words:
                users[word] |= students
        common = {word for word in users if len(users[word]) > 1}
        common.update(*map(words_of, self._given_names))
        for submission, (students, other_words) in zip(unlabelled, readings, strict=True):
            if self._roster.students:
                submission.is_anonymous = len(students) != 1
            else:
                stem = _COPY_SUFFIX.sub("", submission.senders[0].name)
                submission.is_anonymous = stem in self._given_names
            submission.may_be_several = self._may_be_several(submission)
            submission.stray_words = {word for word in other_words - common if word.isalpha()}


def read_submissions(
    source: Path, roster: Roster, handout_stem: str, workspace: Path, ours: Sequence[Path] = ()
) -> tuple[list[Submission], list[str]]:
    """The submissions in a folder or a zip, and the names of the loose files that are in none.

    `ours` has the teacher's own folders, which may lie inside `source`.
    """
    sorter = _Sorter(roster, handout_stem)
    inside = [path.resolve() for path in ours if source.resolve() in path.resolve().parents]
    files = downloads.files_in(source, workspace)
    sorter.sort([file for file in files if {*file.on_disk.resolve().parents}.isdisjoint(inside)])
    if not sorter.submissions:
        raise ValueError(f"{source} holds no submission")
    submissions = list(sorter.submissions.values())
    for submission in submissions:
        _read_notebooks(submission)
    sorter.weigh_names()
    names = Counter(submission.name for submission in submissions)
    for submission in [each for each in submissions if names[each.name] > 1]:
        sender = submission.senders[0]
        submission.distinction = f" ({[*sender.ids, sender.account.partition(' ')[2]][0]})"
    return submissions, sorter.passed_over
