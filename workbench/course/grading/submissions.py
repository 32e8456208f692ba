"""Reading what a class handed in: a folder, or a course system's zip."""

import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

MOST_BYTES = 50 * 10**6
#: What course systems put beside the work: receipts, comments and lists of marks.
_PAPERWORK = {".txt", ".html", ".csv", ".json", ".npy", ".db"}
_STUB = "raise NotImplementedError"
Files = dict[PurePosixPath, Callable[[], IO[bytes]]]


class Work(NamedTuple):
    """An answer: a notebook's code cells, the number of its own, and its function's name."""

    cells: list[str]
    own: int
    function: str

    @property
    def source(self) -> str:
        return self.cells[self.own]


@dataclass
class Submission:
    name: str
    notebooks: list[list[str]] = field(default_factory=list)
    student: str | None = None  # whose handout it was
    notes: list[str] = field(default_factory=list)

    def find(self, exercise: str, function: str) -> Work | None:
        found = [work for cells in self.notebooks if (work := _find(cells, exercise, function))]
        tried = [work for work in found if _STUB not in work.source] or found
        if len({work.source for work in tried}) > 1:
            self.notes.append(f"Several notebooks answer {exercise}; the last by name was marked.")
        return tried[-1] if tried else None


def _find(cells: list[str], exercise: str, function: str) -> Work | None:
    """As in a run from the top, the last definition counts."""
    call = rf"^[^#\n]*check_exercise\(\s*[\"']{re.escape(exercise)}[\"']\s*,\s*(?!lambda)(\w+)"
    checked = [
        (i, found[1]) for i, cell in enumerate(cells) if (found := re.search(call, cell, re.M))
    ]
    for name in [*(name for _, name in checked[-1:]), function]:
        definition = rf"^(def\s+{name}\b|{name}\s*=[^=])"
        if own := [i for i, cell in enumerate(cells) if re.search(definition, cell, re.M)]:
            return Work(cells, own[-1], name)
    return Work(cells, *checked[-1]) if checked else None


def _files(source: Path, archive: zipfile.ZipFile | None) -> Files:
    if archive is not None:
        names = (entry for entry in archive.infolist() if not entry.is_dir())
        return {
            PurePosixPath(e.filename.replace("\\", "/")): partial(archive.open, e) for e in names
        }
    paths = (path for path in source.rglob("*") if path.is_file())
    return {PurePosixPath(p.relative_to(source).as_posix()): partial(io.FileIO, p) for p in paths}


def _by_submission(files: Files) -> dict[str, Files]:
    """Each notebook or folder at the top is one. A zip may wrap them all in a folder."""
    groups: dict[str, Files] = defaultdict(dict)
    for path, opener in files.items():
        parts = path.parts[path.is_absolute() :]
        if any(part.startswith(".") or part == "__MACOSX" for part in parts if part != ".."):
            continue
        if len(parts) > 1:
            groups[parts[0]][PurePosixPath(*parts[1:])] = opener
        elif path.suffix.lower() not in _PAPERWORK:
            is_notebook = path.suffix.lower() == ".ipynb"
            groups[path.stem if is_notebook else path.name][PurePosixPath(path.name)] = opener
    return groups


def _read(submission: Submission, path: PurePosixPath, opener: Callable[[], IO[bytes]]) -> None:
    try:
        with opener() as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            submission.notes.append(
                f"{path.name} is over {MOST_BYTES // 10**6} MB, and was not read."
            )
            return
        notebook: Any = json.loads(content)
        cells = [
            "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"
        ]
        student = notebook.get("metadata", {}).get("workbench", {}).get("student")
    except Exception as error:  # a zip's entry, or JSON of any shape, can raise almost anything
        submission.notes.append(f"{path.name} is damaged: {type(error).__name__}: {error}"[:300])
        return
    submission.notebooks.append(cells)
    submission.student = student if isinstance(student, str) else submission.student


def _submissions(source: Path, archive: zipfile.ZipFile | None) -> Iterator[Submission]:
    groups = _by_submission(_files(source, archive))
    if archive is not None and len(groups) == 1:
        inner = _by_submission(*groups.values())
        groups = inner if len(inner) > 1 else groups
    for name, files in sorted(groups.items()):
        submission = Submission(name)
        for path in sorted(path for path in files if path.suffix.lower() == ".ipynb"):
            _read(submission, path, files[path])
        if not submission.notebooks and not submission.notes:
            submission.notes.append("It holds no notebook (.ipynb).")
        yield submission


def read_submissions(source: Path) -> list[Submission]:
    if source.is_dir():
        found = list(_submissions(source, None))
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            found = list(_submissions(source, archive))
    else:
        cause = "is neither a folder nor a whole zip" if source.exists() else "does not exist"
        raise ValueError(f"{source} {cause}")
    if not found:
        raise ValueError(f"{source} holds no submission")
    return found
