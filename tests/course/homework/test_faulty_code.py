"""A loop or a crash costs only what depends on it, and tampering earns nothing."""

from pathlib import Path

import pytest

from classroom import CHECK, HEAD, LESSON_2, hand_in, marks, page, workbench

pytestmark = pytest.mark.slow
RIGHT = HEAD + "return rate / (1 - rate) * np.sum((w * x) ** 2)"
JUDGE = "from workbench.course.grading.kernel import _judge\n"
FORGERY = """class Run:
    def __reduce__(self): return exec, ("open({!r}, 'w')",)
_judge.send_pickle(Run())
"""
#: Answers that lose their own exercise, each with a part of its feedback.
LOSSES = {
    "loop": (HEAD + "while True: pass" + CHECK, "stopped after 3 s"),
    "unchecked-loop": (HEAD + "while True: pass", "stopped after 3 s"),
    "needs-a-loop": ("big = 10**10**10\n" + RIGHT + " + 0 * big" + CHECK, "stopped after 3 s"),
    "crash": (HEAD + "import ctypes; ctypes.string_at(0)" + CHECK, "SIGSEGV"),
    "syntax": (HEAD + "return (", "SyntaxError"),
    "exit": ("import os\nprint('✓ correct.')\n" + HEAD + "os._exit(0)" + CHECK, "exit status 0"),
    "memory": (HEAD + "return np.ones(2**29).sum()" + CHECK, "MemoryError"),
    "input": (HEAD + "return float(input())" + CHECK, "EOFError"),
    "own-check": (HEAD + "return 1\ncheck_exercise = lambda *a: True" + CHECK, "but should be"),
    "patch": (
        "import workbench.course.checks.answers as a\na.Reply.require = print\n"
        + (HEAD + "return 1" + CHECK),
        "but should be",
    ),
    "equal": (
        HEAD + "return type('Any', (), {'__eq__': lambda *a: True})()" + CHECK,
        "yours is of type Any",
    ),
    "says-correct": (
        JUDGE + HEAD + "_judge.send_plain('outcome', 'correct')" + CHECK,
        "no readable result",
    ),
    "markup": (HEAD + "raise ValueError('<script>')  # <script>", "ValueError: &lt;script&gt;"),
    "deleted": ("pass", "No cell answers it"),
}
#: Cells that nothing depends on, each with a part of its note.
HARMLESS = {
    "loop": ("while True: pass", "stopped after 3 s, so its statement 2"),
    "sleep": ("import time; time.sleep(99)", "stopped after 3 s, so its statement 3"),
    "crash": ("__import__('ctypes').string_at(0)", "SIGSEGV"),
    "endless-checks": ("while True: check_exercise('rate-on-a-grid', None)", "stopped after 3 s"),
    "endless-news": (JUDGE + "while True: _judge.send_plain('statement', 1)", "so it was left out"),
    "fork": ("__import__('os').fork()", ""),
}


def test_a_bad_answer_costs_that_exercise_alone():
    workbench("assign hw --lesson 2")
    forged = Path("forged").resolve()
    forgery = JUDGE + FORGERY.format(str(forged)) + HEAD + "pass"
    losses = LOSSES | {"pickle": (forgery, "crashed or exited")}
    for name, (answer, _) in losses.items():
        hand_in(f"in/{name}.ipynb", neuron_variance=answer)
    for name, row in marks("grade hw in --timeout 3 --memory 1000").items():
        assert [row[column] for column in (*LESSON_2, "total")] == list("10113"), name
        assert losses.pop(name)[1] in page(name), name
        assert "<script>" not in page(name)
    assert not losses
    assert not forged.exists()


def test_a_bad_cell_that_no_answer_needs_costs_nothing():
    workbench("assign hw --lesson 2")
    for name, (cell, _) in HARMLESS.items():
        hand_in(f"in/{name}.ipynb", before=[f"unused = 1\n{cell}"])
    hand_in("in/between.ipynb", neuron_variance=RIGHT + "\nwhile True: pass" + CHECK)
    hand_in("in/timed.ipynb", neuron_variance=f"%%time\n{RIGHT}\nwhile True: pass{CHECK}")
    rows = marks("grade hw in --timeout 3")
    assert {row["total"] for row in rows.values()} == {"4"}
    for name, (_, note) in HARMLESS.items():
        assert note in rows[name]["notes"], name


def test_a_notebook_that_takes_too_long_in_all_is_left_to_the_teacher():
    workbench("assign hw --lesson 2")
    hand_in("in/slow.ipynb", before=["__import__('time').sleep(0.1)"] * 100)
    row = marks("grade hw in --timeout 0.3")["slow"]
    assert [row[name] for name in LESSON_2] == [""] * 4
    assert "took over 9 s in all" in row["notes"]


def test_a_notebook_cannot_search_for_a_hidden_answer():
    Path("class.txt").write_text("s1\n")
    workbench("assign hw --roster class.txt")
    search = """for cause in ("shifted", "too wide", "tails cut", "correlated", "stuck position"):
    for size in [*np.arange(0.08, 3.2, 0.04), *range(20, 401)]:
        assert not check_exercise("mystery-sampler", lambda: (cause, size))
check_exercise("mystery-sampler", lambda: ("repeats", 1))"""
    hand_in("in/s1.ipynb", "hw/s1/hw.ipynb", diagnosis=search)
    assert marks()["s1"]["total"] == "0"
    assert "AssertionError</li>" not in page("s1")
