"""A page for each student, with each question, their answer and its hint.

What a student wrote stays text. A page ends with a digest of itself, so that the next `grade` can
tell a page that it may replace from one that the teacher has edited, which it keeps.
"""

import hashlib
import html
import json
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from workbench.course.grading.marking import Marked
from workbench.course.grading.marks import number_in
from workbench.course.grading.matching import IdentityEvidence
from workbench.course.grading.roster import file_names
from workbench.course.pages.maths import mathml
from workbench.plumbing.printing import counted
from workbench.plumbing.saving import set_aside, write_whole

_HEADING = re.compile(r"#+ (?P<title>Exercise [^\n]*)\n*(?P<question>.*)", re.DOTALL)
_SEAL = re.compile(rb"<!-- workbench feedback \w+ -->\n")
_TITLE = b"<title>Feedback for "
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.course.grading"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


class Question(NamedTuple):
    title: str  # such as "Exercise 3"
    html: str


def _mathml(latex: str, options: Mapping[str, Any]) -> str:
    try:
        return mathml(latex, display=options["display_mode"])
    except ValueError:  # A slip in a teacher's formula should not stop the marking.
        return html.escape(latex)


_markdown = MarkdownIt("js-default").use(dollarmath_plugin, renderer=_mathml, double_inline=True)


def questions_in(folder: Path, functions: Mapping[str, str]) -> dict[str, Question]:
    """Each exercise as the class saw it: from the handout, which a teacher may have edited."""
    questions = {name: Question(f"Exercise {n}", "") for n, name in zip(count(1), functions)}
    handouts = [*sorted(folder.glob("*.ipynb")), *sorted(folder.glob("*/*.ipynb"))]
    try:
        notebooks = (json.loads(path.read_bytes()) for path in handouts)
        handout = next(each for each in notebooks if "workbench" in each["metadata"])
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in handout["cells"]]
    except (StopIteration, OSError, KeyError, TypeError, ValueError):
        return questions  # the marks do not need it
    heading = None
    for kind, source in cells:
        if kind == "markdown":
            heading = _HEADING.match(source) or heading
        for name, function in functions.items():
            if kind == "code" and heading and f"def {function}(" in source:
                questions[name] = Question(heading["title"], _markdown.render(heading["question"]))
    return questions


def _sealed(page: bytes) -> bytes:
    return page + b"<!-- workbench feedback %s -->\n" % hashlib.sha256(page).hexdigest().encode()


def render(
    marked: Marked, questions: Mapping[str, Question], marks: Mapping[str, str], total: str
) -> bytes:
    """A student's page. `marks` and `total` are as in the table, with the teacher's edits."""
    by_hand = {}
    for name, outcome in marked.outcomes.items():
        ours = None if outcome.status == "unmarked" else float(bool(outcome))
        if number_in(marks[name]) not in (None, ours):
            by_hand[name] = marks[name]
    template = _templates.get_template("feedback.html")
    match = marked.match
    student = match.submission.name
    if match.student and match.evidence >= IdentityEvidence.NAME:
        student = match.student.known_name or student
    text = template.render(
        student=student, marked=marked, questions=questions, by_hand=by_hand, total=total
    )
    return _sealed(f"{text}\n".encode(errors="replace"))


def earlier_folder(folder: Path) -> Path:
    """Where an edited page goes when it is out of date."""
    return Path(f"{folder.resolve()}-earlier")


def write_pages(folder: Path, names: Iterable[str], pages: list[bytes]) -> list[str]:
    """Make these the only pages in the folder. Return what the teacher should be told."""
    new_pages = {f"{name}.html": page for name, page in zip(file_names(names), pages, strict=True)}
    earlier = earlier_folder(folder)
    moved = 0
    for path in sorted(folder.glob("*.html")):
        content = path.read_bytes()
        seal = _SEAL.search(content)
        if seal and new_pages.get(path.name, b"").endswith(seal[0]):
            # Nothing has changed, so any edit of the teacher's stays in place.
            del new_pages[path.name]
        elif seal and content == _sealed(content[: seal.start()]):
            path.unlink()
        elif _TITLE in content or path.name in new_pages:
            earlier.mkdir(exist_ok=True)
            set_aside(path, earlier)
            path.unlink()
            moved += 1
    for name, page in new_pages.items():
        write_whole(folder / name, page)
    if not moved:
        return []
    return [f"Moved {counted(moved, 'earlier page')}, which may hold your edits, to {earlier}."]
