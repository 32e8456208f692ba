"""Copies the lessons out of the package for a class, with or without their solutions."""

import json
import os
import re
from pathlib import Path
from typing import Any

from workbench.plumbing.saving import write_whole

_PACKAGE = Path(__file__).parent.parent
_SOLUTION = re.compile(
    r"^([ \t]*)# BEGIN SOLUTION[ \t]*\n.*?# END SOLUTION[ \t]*$", re.DOTALL | re.MULTILINE
)
_STUB = r"\1# Replace the next line with your answer.\n\1raise NotImplementedError"
# A wrapped assert goes on in lines that are indented further, or that close a bracket.
_ASSERT = re.compile(r"^([ \t]*)assert .*(\n\1[ \t)\]}].*)*(\n|$)", re.MULTILINE)
_FOLD = "<details><summary><b>{label}</b></summary>\n\n{prose}\n\n</details>"
#: Prose with one of these tags is folded away, under this label.
_FOLD_LABELS = {
    "spoiler": "Guess first, then open the answer",
    "solution": "Try it first, then open the solution",
}


def _shipped(folder: str) -> Path:
    """Find a folder of the course. A wheel has it inside the package, and a checkout beside it."""
    return _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parent / folder


def lessons() -> list[Path]:
    """List the notebooks in order."""
    return sorted(_shipped("notebooks").glob("[0-9][0-9]_*.ipynb"))


def numbered_lesson(number: int) -> Path:
    """Find the notebook that a command's `--lesson` names."""
    by_number = {int(path.name[:2]): path for path in lessons()}
    if number not in by_number:
        raise ValueError(f"--lesson must be from 0 to {max(by_number)}, but is {number}")
    return by_number[number]


def lecture_of(lesson: Path) -> Path:
    """Find the text of a lesson's slides."""
    return _shipped("lectures") / f"{lesson.stem}.md"


def tags_of(cell: dict[str, Any]) -> list[str]:
    return list(cell["metadata"].get("tags", ()))


def needs_pytorch(lesson: Path) -> bool:
    return b'"import torch' in lesson.read_bytes()


def without_solutions(source: str) -> str:
    """Replace each marked solution in a cell's source by a stub."""
    return _SOLUTION.sub(_STUB, source)


def _without_asserts(code: str) -> str:
    """Remove the asserts, which would state a result too soon."""
    return _ASSERT.sub("", code).rstrip()


def _student_cell(cell: dict[str, Any]) -> dict[str, Any]:
    source = "".join(cell["source"])
    if cell["cell_type"] != "code":
        for tag, label in _FOLD_LABELS.items():
            if tag in tags_of(cell):
                return cell | {"source": _FOLD.format(label=label, prose=source).splitlines(True)}
        return cell
    is_spoiler = "spoiler" in tags_of(cell)
    code = without_solutions(_without_asserts(source) if is_spoiler else source)
    if code == source and not is_spoiler:
        return cell
    return cell | {"source": code.splitlines(True), "outputs": [], "execution_count": None}


def student_edition(notebook: dict[str, Any]) -> dict[str, Any]:
    """Return the notebook as a student gets it, with no solutions and no spoilers.

    A cell with a solution gets a stub, and loses its outputs. Prose that is tagged "spoiler" or
    "solution" is folded away. Code that is tagged "spoiler" loses its outputs and its asserts.
    """
    return notebook | {"cells": [_student_cell(cell) for cell in notebook["cells"]]}


def _text_of(lesson: Path, *, solutions: bool) -> str:
    notebook = json.loads(lesson.read_bytes())
    edition = notebook if solutions else student_edition(notebook)
    return json.dumps(edition, indent=1, ensure_ascii=False) + "\n"


def copy_lessons(folder: Path, *, solutions: bool = False) -> dict[str, bool]:
    """Write the lessons that `folder` lacks, and return whether each was new."""
    folder.mkdir(parents=True, exist_ok=True)
    is_new = {}
    for lesson in lessons():
        target = folder / lesson.name
        is_new[lesson.name] = not os.path.lexists(target)
        if is_new[lesson.name]:
            # The next run would take a cut-off file for a student's work, and keep it.
            write_whole(target, _text_of(lesson, solutions=solutions))
    return is_new


def trust_lessons(*, solutions: bool) -> None:
    """Tell Jupyter that the lessons, exactly as we copy them, are to be trusted.

    Jupyter shows no slider of an untrusted notebook once its page is reloaded. Trust goes by a
    notebook's content, so this vouches for no file that came from elsewhere or has been changed.
    """
    import nbformat
    from nbformat.sign import NotebookNotary

    notary = NotebookNotary()
    for lesson in lessons():
        notary.sign(nbformat.reads(_text_of(lesson, solutions=solutions), nbformat.NO_CONVERT))
