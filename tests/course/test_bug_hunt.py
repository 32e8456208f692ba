import inspect
import re
import traceback
import warnings

import numpy as np
import pytest

from workbench.course import edition
from workbench.course.lessons import start_here
from workbench.course.lessons.bug_hunt import CAUSES, diagnose, suspects
from workbench.course.puzzles import discreetly
from workbench.gallery import FAULTS

LESSON = edition.lessons()[8].read_text(encoding="utf-8")
SECRETS = re.compile("|".join(["gallery", "sound", *(name.replace("-", ".") for name in FAULTS)]))
SLIPS = [(), ([1, 1, 1, 1], 0.5), ("a", "b"), (0, 1, -5), (5, 0.5, 2.5), ([], 3), (0, 1, 2, 3)]


@pytest.mark.parametrize("letter", "ABCDEFGH")
def test_only_the_cause_that_the_lesson_reveals_is_accepted(letter):
    revealed = re.search(rf"answer to case {letter}<.*?\*\*(.+?)\.\*\*", LESSON, re.DOTALL)
    cause = (revealed or re.search(rf"\*\*{letter}: ([a-z ]+)", LESSON))[1]
    assert diagnose(letter.lower(), cause)
    for wrong in set(CAUSES) - {cause.lower()}:
        reply = diagnose(letter, wrong)
        assert not reply
        assert cause.lower() not in repr(reply)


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
