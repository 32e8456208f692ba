"""A homework hands out each question without its lesson, so each must stand alone."""

import ast
import builtins
import inspect
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.course import EXERCISES, checks, edition, lessons
from workbench.course.grading import assignment

TASKS = list(assignment.of_lessons(range(len(edition.lessons()))))
each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)

POINTER = re.compile(
    r"""\b(sections?|figures?|exercises?|problems?|slides?|lessons?)\ \d
    | \b(this|the|that|our|last|previous|next)\ (lesson|section|figure|exercise|slide|demo)\b
    | \b(our|the)\ proof\b | \bour\ model\b | \bdefault\ mode\b | \bcase\ (?-i:[A-H])\b
    | \bthis\ time\b | \bas\ before\b | \bnow\ says\b | \bwe\ (saw|did|found|proved|showed)\b
    | (`|\bas|\bsee|\bshown|\bcode|\bcell|\bformula|\btable)\ (above|below|earlier)\b(?!\ [`$\d])
    | \.ipynb""",
    re.IGNORECASE | re.VERBOSE,
)
#: A name with its attributes, unless it is the keyword of an argument.
DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.\w+)*\b(?!=[^=])")
IMPORTED = {}
exec(assignment.PRELUDE, IMPORTED)
#: A question may also name a dtype, a method of a generator or of a law, or PyTorch's code.
WELL_KNOWN = {
    *dir(builtins),
    *np.sctypeDict,
    *dir(wb.Generator),
    *dir(np.random.Generator),
    *dir(stats.rv_discrete),
    "torch",
}


def question_of(task):
    return re.sub(r"\*From lesson \d+\.\*", "", task.prose)


def stub_of(task):
    return next(node for node in ast.parse(task.source).body if isinstance(node, ast.FunctionDef))


def parameters_of(task):
    return [argument.arg for argument in stub_of(task).args.args]


def imported(dotted):
    """The object that a handout reaches by this name, or None if there is no such object."""
    root, *attributes = dotted.split(".")
    return reduce(lambda own, name: getattr(own, name, None), attributes, IMPORTED.get(root))


def introduced(question, parameters):
    """The names in the question's maths, and the placeholders that show how to call something."""
    maths = " ".join(re.findall(r"\$+([^$]+)\$+", question))
    names = set(re.findall(r"(?<![\\A-Za-z])[A-Za-z]+", maths))
    for callee, arguments in re.findall(r"`([\w.]+)\(([\w, ]+)\)", question):
        placeholders = set(arguments.split(", "))
        if callable(function := imported(callee)):
            names |= placeholders & set(inspect.signature(function).parameters)
        elif callee.split(".")[0] in parameters or hasattr(wb.Generator, callee):
            names |= placeholders
    return names


def undefined_names(question, parameters):
    """The names in backticks that mean nothing to somebody who has only the handout."""
    known = {*parameters, *introduced(question, parameters), *WELL_KNOWN}
    code = " ".join(re.findall(r"`([^`]+)`", question))
    return [
        name
        for name in DOTTED_NAME.findall(code)
        if name.split(".")[0] not in known and imported(name) is None
    ]


def test_every_exercise_has_a_question():
    assert sorted(task.name for task in TASKS) == sorted(EXERCISES)


@each_task
def test_a_question_points_to_no_place_in_its_lesson(task):
    assert not POINTER.search(question_of(task))
    assert not POINTER.search(ast.get_docstring(stub_of(task)))


@each_task
def test_a_question_names_nothing_that_only_its_lesson_defines(task):
    assert undefined_names(question_of(task), parameters_of(task)) == []


@each_task
def test_a_question_or_its_stub_mentions_every_parameter(task):
    words = re.findall(r"[A-Za-z]+", f"{question_of(task)} {ast.get_docstring(stub_of(task))}")
    assert [name for name in parameters_of(task) if name not in words] == []


def test_a_pencil_problem_points_to_no_place_in_its_lesson():
    problems = assignment.pencil_problems(range(len(edition.lessons())))
    statements = [problem.rpartition("*From lesson")[0] for problem in problems]
    # A problem's opening holds its own number, which is no pointer.
    assert [text for text in statements if POINTER.search(text.removeprefix("**Problem"))] == []


@pytest.mark.parametrize("package", [lessons, checks], ids=["lessons", "checks"])
def test_a_hint_points_to_no_place_in_its_lesson(package):
    for path in Path(package.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        assert [text for text in texts if POINTER.search(str(text))] == [], path.name


@pytest.mark.parametrize(
    "text",
    [
        "Section 3 gives the share.",
        "Compare them with `seen` above.",
        "Some have faults from this lesson's list.",
        "Our proof of the penalty used only the variance.",
        "After case B, you might fail any sampler.",
        "Use the formula above.",
    ],
)
def test_a_pointer_is_noticed(text):
    assert POINTER.search(text)


@pytest.mark.parametrize(
    ("question", "undefined"),
    [
        ("Compare them with `seen`.", ["seen"]),
        ("Compare them with `np.mean(seen)`.", ["seen"]),
        ("Worker $p$ holds `whole[p::w[0]]`.", ["whole"]),
        ("Use `plt.plot` or `wb.missing`.", ["plt.plot", "wb.missing"]),
        ("Use `stats.norm.sf(x)`, `len(w)` and `rng.uniform(size=...)`.", []),
        ("Call `write(i, value)` with a `uint32` for `i`.", []),
    ],
)
def test_a_name_from_the_lesson_is_noticed(question, undefined):
    assert undefined_names(question, ["w", "rng", "write"]) == undefined
