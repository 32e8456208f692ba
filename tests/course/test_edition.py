"""What the student edition holds back, and how it is written."""

import errno
import itertools
import json
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from workbench.course import edition

ASKS_FOR_A_GUESS = re.compile(r"\*\*Predict|\?$")
each_lesson = pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)


def student_cells(notebook):
    return nbformat.reads(json.dumps(edition.student_edition(notebook)), as_version=4).cells


def cells_of(lesson):
    return student_cells(json.loads(lesson.read_bytes()))


def unfolded(cell):
    return re.sub("<details>.*?</details>", "", cell.source, flags=re.DOTALL)


def test_a_spoiler_is_folded_or_loses_its_asserts():
    spoiler = {"metadata": {"tags": ["spoiler"]}}
    code = "for x in y:\n    assert x == 4\n    print(x)\nassert y"
    cells = [new_markdown_cell("It is B.", **spoiler), new_code_cell(code, **spoiler)]
    prose, code = student_cells(new_notebook(cells=cells))
    assert "It is B." in prose.source
    assert unfolded(prose) == ""
    assert code.source == "for x in y:\n    print(x)"


@each_lesson
def test_a_problem_is_in_view_and_its_solution_is_folded(lesson):
    full = nbformat.read(lesson, as_version=4).cells
    for whole, given in zip(full, cells_of(lesson), strict=True):
        if "problem" in edition.tags_of(whole):
            assert unfolded(given) == whole.source
        if "solution" in edition.tags_of(whole):
            assert whole.source in given.source
            assert unfolded(given) == ""


@each_lesson
def test_a_fold_has_its_cell_to_itself(lesson):
    """A double click on a cell shows its source, with whatever that cell had folded away."""
    for cell in cells_of(lesson):
        assert "<details>" not in cell.source or unfolded(cell).strip() == "", cell.id


def test_an_assert_that_the_formatter_wrapped_goes_whole():
    code = "for x in y:\n    assert (\n        x == 4\n    ), x\n    print(x)\nprint(y)"
    [cell] = student_cells(
        new_notebook(cells=[new_code_cell(code, metadata={"tags": ["spoiler"]})])
    )
    assert cell.source == "for x in y:\n    print(x)\nprint(y)"


@each_lesson
def test_each_cell_is_still_python_without_its_asserts(lesson):
    for cell in cells_of(lesson):
        if cell.cell_type == "code":
            assert compile(cell.source, cell.id, "exec").co_names


@each_lesson
def test_no_saved_output_lies_right_under_a_question(lesson):
    for prose, code in itertools.pairwise(cells_of(lesson)):
        if prose.cell_type == "markdown" and ASKS_FOR_A_GUESS.search(prose.source):
            # A question about a slider is answered by moving it.
            assert "Demo(" in code.source or not code.get("outputs"), prose.source


def test_the_first_lesson_names_the_broken_sampler_only_in_a_fold():
    cells = cells_of(edition.lessons()[0])
    start = next(i for i, cell in enumerate(cells) if "**Predict" in cell.source)
    nearby = cells[start + 1 : start + 6]
    assert not any(cell.get("outputs") for cell in nearby)
    assert not re.search(r"is B|B's|assert", " ".join(map(unfolded, nearby)))


def test_after_the_last_guess_the_bug_hunt_never_singles_out_f_g_or_h():
    cells = cells_of(edition.lessons()[8])
    guess = next(i for i, cell in enumerate(cells) if '"F": "?"' in cell.source)
    text = " ".join(map(unfolded, cells[guess + 1 :]))
    assert "SHOW_ANSWERS = False" in text
    assert not re.search(r"\b[A-H]*[FGH]\b", re.sub("F, G(,| and) H", "", text))


def test_a_failed_write_leaves_no_file_that_would_pass_for_a_students_work(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        with pytest.raises(OSError, match="00_start_here"):
            edition.copy_lessons(tmp_path)
    assert list(tmp_path.iterdir()) == []
    assert all(edition.copy_lessons(tmp_path).values())
