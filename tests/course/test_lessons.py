"""The committed lessons: their exercises, their links, and what they leave out."""

import itertools
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.course import EXERCISES, check_exercise, edition, on_the_card
from workbench.course.pages.sliders import count_settings

LESSONS = edition.lessons()
EXERCISE_CELLS = [
    (match[1], cell.source)
    for lesson in LESSONS
    for cell in nbformat.read(lesson, as_version=4).cells
    if (match := re.search(r'check_exercise\("([\w-]+)"', cell.source))
]
each_exercise = pytest.mark.parametrize(
    ("name", "source"), [pytest.param(name, source, id=name) for name, source in EXERCISE_CELLS]
)
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def outcome_of(source):
    definition, _, last_line = source.rpartition("\n")
    names = {
        "np": np,
        "stats": stats,
        "special": special,
        "wb": wb,
        "check_exercise": check_exercise,
    }
    exec(definition, names)
    return eval(last_line, names)


def test_every_exercise_is_set_once():
    assert sorted(name for name, _ in EXERCISE_CELLS) == sorted(EXERCISES)


@each_exercise
@pytest.mark.usefixtures("libraries_of_the_exercise")
def test_the_solution_is_correct(source):
    assert outcome_of(source).status == "correct"


@each_exercise
@pytest.mark.usefixtures("libraries_of_the_exercise")
def test_without_its_solution_an_exercise_is_open(source):
    assert outcome_of(edition.without_solutions(source)).status == "open"


@each_lesson
def test_an_exercise_that_is_handed_a_generator_says_that_it_is_ours(lesson):
    for prose, code in itertools.pairwise(nbformat.read(lesson, as_version=4).cells):
        if "check_exercise(" in code.source and re.search(r"def \w+\(rng\b", code.source):
            assert "`wb.Generator`" in prose.source


@each_lesson
def test_links_between_lessons_lead_somewhere(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\(([^):]+)\)", prose)
    assert targets
    assert [target for target in targets if not (lesson.parent / target).is_file()] == []


@each_lesson
def test_a_lesson_is_small_and_was_run_from_top_to_bottom(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert lesson.stat().st_size < 1_000_000


@each_lesson
def test_a_lesson_holds_nothing_of_the_machine_that_ran_it(lesson):
    notebook = nbformat.read(lesson, as_version=4)
    assert "widgets" not in notebook.metadata
    assert not any("execution" in cell.metadata for cell in notebook.cells)
    leak = r"site-packages|np\.(float|int)\d+\(\S+\)\"|<Axes| at 0x"
    assert not re.search(leak, lesson.read_text(encoding="utf-8"))


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=lambda path: path.stem)
def test_a_lesson_has_exercises_figures_and_sliders_that_show_on_a_static_page(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    pictures = [data for data in outputs if "image/png" in data]
    demos = [data for data in pictures if "with sliders" in data["text/plain"]]
    assert sum("check_exercise(" in cell.source for cell in cells) >= 3
    assert len(pictures) >= 4
    assert demos
    assert all(data.keys() == {"image/png", "text/plain"} for data in demos)


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=lambda path: path.stem)
def test_each_pencil_problem_has_a_solution_and_a_test_of_its_answer(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    places = [i for i, cell in enumerate(cells) if "problem" in edition.tags_of(cell)]
    solutions = [i for i, cell in enumerate(cells) if "solution" in edition.tags_of(cell)]
    assert len(places) >= 3
    assert solutions == [place + 1 for place in places]
    tests = (Path(__file__).parent / "problems" / f"test_lesson_{lesson.name[:2]}.py").read_text(
        encoding="utf-8"
    )
    for number, place in enumerate(places, 1):
        assert cells[place].source.startswith(f"**Problem {number}. ")
        assert f"def test_problem_{number}_" in tests


@each_lesson
def test_the_sliders_have_few_enough_settings_for_a_page_to_hold_them_all(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    counts = [count_settings(output) for cell in cells for output in cell.get("outputs", [])]
    assert 1 < max(counts) <= 400


@each_lesson
def test_a_lesson_ends_with_further_reading(lesson):
    last = nbformat.read(lesson, as_version=4).cells[-1].source
    assert last.startswith("## Further reading")
    assert last.count("\n- ") >= 2


@pytest.mark.slow
def test_each_samplers_lesson_shows_its_result_on_a_card(emulate, capsys):
    emulate()
    cells = (cell for lesson in LESSONS for cell in nbformat.read(lesson, as_version=4).cells)
    sources = [cell.source for cell in cells if cell.source.startswith("on_the_card(")]
    for source in sources:
        exec(source, {"np": np, "wb": wb, "on_the_card": on_the_card, "SEED": 0})
    assert capsys.readouterr().out.count("bytes are equal") == len(sources) == 8
