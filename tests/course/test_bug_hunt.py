import inspect
import re
import traceback
import warnings

import nbformat
import numpy as np
import pytest

import workbench as wb
from workbench.course import edition
from workbench.course.lessons import start_here
from workbench.course.lessons.bug_hunt import CAUSES, diagnose, last_probes, suspects
from workbench.course.puzzles import discreetly
from workbench.gallery import FAULTS

LESSON = edition.lessons()[8]
CELLS = nbformat.read(LESSON, as_version=4).cells
ANSWERS = {
    found[1]: cell
    for cell in CELLS
    if (found := re.search(r"<summary><b>The answer to case (\w)<", cell.source))
}
SECRETS = re.compile("|".join(["gallery", "sound", *(name.replace("-", ".") for name in FAULTS)]))
SLIPS = [(), ([1, 1, 1, 1], 0.5), ("a", "b"), (0, 1, -5), (5, 0.5, 2.5), ([], 3), (0, 1, 2, 3)]


def cause_of(letter):
    """The words in bold with which the answer to this case opens."""
    return re.search(r"\*\*(.+?)\.\*\*", ANSWERS[letter].source)[1]


@pytest.mark.parametrize("letter", "ABCDEFGH")
def test_only_the_cause_that_the_lesson_reveals_is_accepted(letter):
    cause = cause_of(letter)
    assert diagnose(letter.lower(), cause)
    for wrong in set(CAUSES) - {cause.lower()}:
        reply = diagnose(letter, wrong)
        assert not reply
        assert cause.lower() not in repr(reply)


def test_each_answer_is_folded_in_a_cell_of_its_own():
    # A double click shows a cell's whole source, whatever is folded in it.
    assert list(ANSWERS) == list("ABCDEFGH")
    for cell in ANSWERS.values():
        assert cell.source.startswith("<details>")
        assert cell.source.endswith("</details>")
        assert cell.source.count("<summary>") == 1


def text_of(cell):
    """A cell's source, with all that it printed."""
    printed = (
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for output in cell.get("outputs", [])
    )
    return "\n".join([cell.source, *printed])


@pytest.mark.parametrize("letter", "ABCDEFGH")
def test_no_other_cell_names_a_suspect_together_with_its_cause(letter):
    for cell in CELLS:
        if cell is not ANSWERS[letter]:
            for line in text_of(cell).splitlines():
                # A row of the table of causes may open with the article "A".
                is_named = re.search(rf"(?<!\| )\b{letter}\b", line)
                assert not (is_named and cause_of(letter).lower() in line.lower()), line


def test_the_saved_comparison_leaves_out_the_cases_that_students_solve_alone():
    # The lecture shows this lesson's saved outputs, on a public site.
    [switch] = [cell for cell in CELLS if cell.source.startswith("SHOW_ANSWERS")]
    assert switch.source.startswith("SHOW_ANSWERS = False")


def test_the_lecture_keeps_the_last_three_cases_secret():
    slides = edition.lecture_of(LESSON).read_text(encoding="utf-8").split("\n## ")
    about_them = [slide for slide in slides if re.search(r"\b[FGH]\b", slide)]
    assert about_them
    for slide in about_them:
        assert [letter for letter in "FGH" if cause_of(letter).lower() in slide.lower()] == []
    assert not re.search("transpos|uint8", " ".join(slides))


def test_the_last_probes_convict_just_the_guilty():
    probes = last_probes(*suspects(0)[-3:])
    for letter, (draw, law) in probes.items():
        assert wb.check(draw(10_000), law).passed == (cause_of(letter) == "Nothing")


def test_the_answers_give_the_right_formulas():
    a, _, c, d, *_ = suspects(0)
    ones = np.sum(a(0, 1, 1_000_000) == 1)
    assert abs(ones - 1e6 / 4096) < 6 * np.sqrt(1e6 / 4096)

    zeros = np.mean([c(np.array([0.25, 0.75]), 4) == 0 for _ in range(1000)], axis=0)
    assert zeros[0] == 1
    assert np.allclose(zeros[1:], 0.25, rtol=0, atol=6 * np.sqrt(0.25 * 0.75 / 1000))

    for n, p in [(19, 0.5), (20, 0.5), (99, 0.1), (100, 0.1)]:
        error = (d(n, p, 4000).mean() - n * p) / np.sqrt(n * p * (1 - p) / 4000)
        assert (abs(error) > 6) == (n * p >= 10)


def everything_shown(error):
    """The traceback at its most talkative, less the frame of the test that caught it."""
    frames = error.__traceback__.tb_next
    return "".join(
        traceback.TracebackException(type(error), error, frames, capture_locals=True).format()
    )


@pytest.mark.parametrize("letter", "ABCDEFGH")
def test_no_slip_shows_what_a_suspect_is_made_of(letter):
    suspect = suspects(0)["ABCDEFGH".index(letter)]
    errors = []
    for arguments in SLIPS:
        try:
            suspect(*arguments)
        except (TypeError, ValueError) as error:
            errors.append(error)
    assert len(errors) >= 5
    for error in errors:
        assert f"{letter}(" in str(error)
        assert error.__context__ is None
        assert not SECRETS.search(everything_shown(error))
    assert not SECRETS.search(f"{suspect!r} {vars(suspect)} {inspect.getsource(type(suspect))}")


def test_a_suspect_gives_no_warning_since_that_would_quote_its_source():
    a, _, _, _, e, *_ = suspects(0)
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        assert np.isinf(a(1e6, 2e6, 3)).all()
        assert e(np.zeros(3), 2).shape == (2,)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, MemoryError])
def test_stop_and_a_lack_of_memory_keep_their_kind_and_lose_their_frames(kind):
    def secret():
        raise kind

    with pytest.raises(kind) as caught:
        discreetly(lambda: secret(), "advice")
    assert "in secret" not in everything_shown(caught.value)


def test_the_first_puzzle_keeps_its_recipe_out_of_its_help_and_its_errors():
    with pytest.raises(TypeError, match="whole numbers") as caught:
        start_here.two_samples(0, 1e6)
    shown = inspect.getsource(start_here.two_samples) + everything_shown(caught.value)
    assert not re.search("coarse|ppf|bits|second", shown)


def test_a_suspect_draws_afresh_until_it_is_rewound():
    b = suspects(0)[1]
    first = b(0, 1, 8).tolist()
    assert b(0, 1, 8).tolist() != first
    b.rewind()
    assert b(0, 1, 8).tolist() == first
