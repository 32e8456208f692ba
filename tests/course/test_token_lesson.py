"""What lesson 12 rests on, and its exercises' checks do not try."""

import nbformat
import numpy as np

import workbench as wb
from workbench.course import edition
from workbench.course.lessons import tokens


def test_the_book_is_the_whole_story_without_its_headings():
    story = " ".join(tokens.book().split())
    assert story.startswith("Alice was beginning to get very tired")
    assert story.endswith("and the happy summer days.")
    assert "CHAPTER" not in story
    assert "Down the Rabbit-Hole" not in story


def test_the_model_speculative_step_keeps_every_draft_when_the_laws_are_equal():
    cells = nbformat.read(edition.numbered_lesson(12), as_version=4).cells
    (source,) = (cell.source for cell in cells if '"speculative-step"' in cell.source)
    names = {"np": np, "check_exercise": lambda *_: None}
    exec(source, names)
    law, drafted = np.array([0.2, 0.7, 0, 0.1]), np.array([1, 0, 3, 1, 1])
    result = names["verify"](wb.Generator(0, backend="numpy"), law, law, drafted)
    assert np.array_equal(result, drafted)
