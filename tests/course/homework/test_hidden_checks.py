"""A teacher's check works on an answer in another process as it would on one in its own."""

import textwrap
from pathlib import Path

import pytest

from workbench.course.grading import hidden_checks

from classroom import CHECK, HEAD, hand_in, marks, page, workbench, write_private

#: For each exercise, with the parameter x: a right body, a wrong one, and the check.
EXERCISES = {
    "raises": ("raise KeyError(x)", "return 1", "with pytest.raises(LookupError): answer(1)"),
    "leaves_array": (
        "return 2 * x",
        "x *= 2; return x",
        "answer(x := np.ones(3)); assert x[0] == 1",
    ),
    "leaves_list": ("return sorted(x)", "x.sort()", "answer(x := [2, 1]); assert x == [2, 1]"),
    "in_place": ("x['a'] = 1", "return 1", "assert answer(x := {}) is None and x == {'a': 1}"),
    "draws": (
        "return x.random()",
        "return 0.5",
        "for g in (np.random.default_rng(0), np.random.RandomState(0), random.Random(0)):\n"
        "    assert answer(g) != answer(g)",
    ),
    "long_list": (
        "return [2**60 + 1] + [0.5] * 70",
        "return [2**60] + [0.5] * 70",
        "assert answer(0) == [2**60 + 1] + [0.5] * 70",
    ),
    "types": (
        "import fractions; return {1}, b'a', 1j, fractions.Fraction(2, 3), np.array(['a'])",
        "return {1}, b'a', 1j, 2 / 3, np.array(['a'])",
        "assert answer(0) == ({1}, b'a', 1j, fractions.Fraction(2, 3), np.array(['a']))",
    ),
    "named": (
        "return stats.ttest_1samp(x, 0)",
        "return lambda: 0",
        "assert 0 < answer([1.0, 2.0]).pvalue < 1",
    ),
}


def write_exercise(name, body, check):
    Path("private").mkdir(exist_ok=True)
    Path(f"private/{name}.py").write_text(
        f'"""A question."""\ndef {name}(x):\n    # BEGIN SOLUTION\n    {body}\n    # END SOLUTION\n'
        "def check(answer):\n    import fractions, random, numpy as np, pytest\n"
        + textwrap.indent(check, "    ")
    )


@pytest.mark.slow
def test_checks_see_exceptions_changed_arguments_and_results_of_many_types():
    for name, (right, _, check) in EXERCISES.items():
        write_exercise(name, right, check)
    workbench("assign hw --private private")
    for side, student in enumerate(("right", "wrong")):
        answers = {name: f"def {name}(x):\n    {row[side]}" for name, row in EXERCISES.items()}
        hand_in(f"in/{student}.ipynb", **answers)
    rows = marks()
    assert {name: (rows["right"][name], rows["wrong"][name]) for name in EXERCISES} == (
        dict.fromkeys(EXERCISES, ("1", "0"))
    )
    assert "a function, which is not plain data" in page("wrong")


@pytest.mark.slow
def test_assign_refuses_a_check_that_needs_more_than_plain_data():
    write_exercise("adder", "return lambda y: x + y", "assert answer(1)(2) == 3")
    assert "not plain data" in workbench("assign hw --private private", 2)
    assert not Path("hw").exists()


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        ("for x in (2, 1, 3):\n    assert answer(x) == x", "Here f(1) gave 0."),
        ("y = answer(1)\nassert y < 9\nassert y == 1", "Here f(1) gave 0."),
        ("np.testing.assert_equal(answer(2), 2)\nassert answer(1)", "Here f(1) gave 0."),
        ("assert [answer(x) for x in (1, 2)] == [1, 2]", "2 calls: f(1) gave 0; f(2) gave 2."),
        ("assert min(map(answer, range(1, 99)))", "98 calls, of which the last 8: f(91) gave 91;"),
        ("answer('a')", "Here f('a') raised TypeError"),
    ],
)
def test_a_failure_gives_the_calls_that_it_is_about(check, sentence):
    write_exercise("f", "return x", check)
    assert (
        sentence in hidden_checks.judge("f", "f", Path("private/f.py"), lambda x: x * (x > 1)).hint
    )


@pytest.mark.slow
def test_the_docs_templates_and_a_check_that_breaks_later():
    write_private()
    workbench("assign hw --lesson 2 --private private")
    right = "def survivors_needed(n, rate):\n    return n / (1 - rate)"
    hand_in("in/right.ipynb", survivors_needed=right)
    in_float32 = HEAD + "return np.float32(rate / (1 - rate) * np.sum((w * x) ** 2))" + CHECK
    wrong = right.replace("n / (1 - rate)", "100")
    hand_in("in/wrong.ipynb", survivors_needed=wrong, neuron_variance=in_float32)
    rows = marks()
    assert (rows["right"]["total"], rows["wrong"]["total"]) == ("5", "3")
    assert "Here survivors_needed(10, 0.75) gave 100." in page("wrong")
    assert "Stay in float64. Here neuron_variance([1e-20, 1e-20, 1e-20, 1e-20]," in page("wrong")

    with Path("private/survivors-needed.py").open("a") as file:
        file.write("    assert nump.isclose(answer(1, 0), 1)")
    assert "does not pass the solution" in workbench("grade hw in", 2)
    Path("private").rename("moved")
    assert "--private" in workbench("grade hw in", 2)
