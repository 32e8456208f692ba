"""The slips that look alike in every exercise get a clue, whatever the check knows."""

import numpy as np
import pytest
from scipy import stats

from workbench.course import check_exercise
from workbench.course.checks.answers import Hint, ask

RIGHT = np.array([[1.0, 4.0, 2.0], [8.0, 3.0, 5.0]])


def hint_for(result, right=RIGHT, mistakes=None):
    with pytest.raises(Hint) as caught:
        ask(lambda: result).require(right, mistakes or {}, "Think again.")
    return str(caught.value)


@pytest.mark.parametrize(
    ("result", "right", "clue"),
    [
        (RIGHT, RIGHT.sum(), "Is a last step missing"),
        (RIGHT.sum(), RIGHT, "no axis="),
        (RIGHT.T, RIGHT, "axes are in the wrong order"),
        (RIGHT[:1], RIGHT[0], "an axis of length 1"),
        (RIGHT, RIGHT[0], "an axis too many"),
        (RIGHT.ravel(), RIGHT, "An axis is missing"),
        (RIGHT[:, :1], RIGHT, "has not been spread out"),
        (np.arange(5), np.arange(6), "out by one"),
        (np.arange(3), np.arange(6), "select with a mask"),
        (RIGHT[::-1], RIGHT, "Think again. Your values are the right ones, but in another order."),
        (RIGHT * -0.5, RIGHT, "is -0.5 times the right one"),
        (RIGHT - 1, RIGHT, "too low by 1."),
        (RIGHT * np.nan, RIGHT, "A nan comes from"),
        (np.inf, 3.0, "An inf comes from"),
    ],
)
def test_a_wrong_result_gets_the_clue_that_it_holds(result, right, clue):
    assert clue in hint_for(result, right)


@pytest.mark.parametrize(
    ("result", "right"),
    [(RIGHT**2, RIGHT), (RIGHT * 1.0001, RIGHT), (0 * RIGHT, RIGHT), (2.0, 3.0), ([2, 0], [1, 0])],
)
def test_no_pattern_is_claimed_where_it_could_be_chance(result, right):
    assert hint_for(result, right).startswith("Think again. Here,")


def test_a_mistake_that_the_check_knows_needs_no_clue():
    assert hint_for(2 * RIGHT, mistakes={"Halve it.": 2 * RIGHT}).startswith("Halve it. Here,")


def test_the_students_failing_code_is_quoted_and_not_a_librarys():
    def chance(limit):
        return 2 * stats.norm.sf(limit, spread=1)

    hint = check_exercise("tail-count", lambda n, limit: n * chance(limit)).hint
    assert hint.endswith("That came from `stats.norm.sf(limit, spread=1)`.")


def test_a_failing_statement_is_quoted():
    def unpacks(n, limit):
        low, high = limit
        return n * (high - low)

    assert check_exercise("tail-count", unpacks).hint.endswith("That came from `low, high`.")


@pytest.mark.parametrize(
    ("name", "answer", "usage"),
    [
        ("fair-die", lambda g, size: g.uniform(size) * 6, "g.uniform are (low, high, size)."),
        (
            "compact-classes",
            lambda rng, probs, size: rng.categorical(probs, size, size).astype(np.uint8),
            "rng.categorical are (probs, draws).",
        ),
    ],
)
def test_a_failing_call_of_the_generator_is_told_its_arguments(name, answer, usage):
    assert check_exercise(name, answer).hint.endswith(usage)


def test_code_with_no_source_still_gets_its_error():
    hint = check_exercise("tail-count", eval("lambda n, limit: n / 0")).hint
    assert hint.endswith("raised ZeroDivisionError: division by zero")
