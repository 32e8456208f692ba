"""Each pencil problem's answer is computed here, by another route than its solution takes.

`test_problem_2_...` in `test_lesson_04.py` is about the second problem of lesson 04.
"""

import re

import nbformat
import pytest

from workbench.course import edition


@pytest.fixture
def solution(request):
    """The text of the worked solution that the test is about."""
    lesson = edition.numbered_lesson(int(request.path.stem.removeprefix("test_lesson_")))
    number = int(re.match(r"test_problem_(\d+)", request.function.__name__)[1])
    cells = nbformat.read(lesson, as_version=4).cells
    return [cell.source for cell in cells if "solution" in edition.tags_of(cell)][number - 1]
