"""The checker accepts any correct method, and names the usual mistakes.

`answers/` has a file for each lesson. Its OTHER_METHODS and SLOW_METHODS list right answers by
exercise, and its MISTAKES maps a part of each hint to an answer, or a list of them, that earns it.
"""

import functools
import itertools
import math
import re
import runpy
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from workbench.course import EXERCISES, check_exercise
from workbench.course.checks import time_limit
from workbench.course.checks.answers import Reply

OTHER_METHODS, SLOW_METHODS, MISTAKES = {}, {}, {}
for path in sorted((Path(__file__).parent / "answers").glob("*.py")):
    answers = runpy.run_path(str(path))
    OTHER_METHODS |= answers["OTHER_METHODS"]
    SLOW_METHODS |= answers.get("SLOW_METHODS", {})
    MISTAKES |= answers["MISTAKES"]


def cases(methods, marks=()):
    return [
        pytest.param(name, answer, id=f"{name}-{number}", marks=marks)
        for name, row in methods.items()
        for number, answer in enumerate(row)
    ]


def test_every_exercise_has_right_and_wrong_answers_here():
    assert set(OTHER_METHODS) == set(MISTAKES) == set(EXERCISES)


def test_every_exercise_tells_three_mistakes_apart():
    assert [name for name, hints in MISTAKES.items() if len(hints) < 3] == []


@pytest.mark.parametrize(
    ("name", "answer"), cases(OTHER_METHODS) + cases(SLOW_METHODS, pytest.mark.slow)
)
@pytest.mark.usefixtures("libraries_of_the_exercise")
def test_another_method_is_correct(name, answer):
    outcome = check_exercise(name, answer)
    assert repr(outcome) == f"✓ {name}: correct."
    assert outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "hint"), [(name, hint) for name, row in MISTAKES.items() for hint in row]
)
@pytest.mark.usefixtures("libraries_of_the_exercise")
def test_a_mistake_gets_its_own_hint(name, hint):
    answers = MISTAKES[name][hint]
    for answer in answers if isinstance(answers, list) else [answers]:
        outcome = check_exercise(name, answer)
        assert hint in repr(outcome)
        assert not outcome
        assert outcome.status == "wrong"
        assert not re.search(r" is (\S+), but should be (about )?\1(?!\.?\d|e)", outcome.hint)


@pytest.mark.parametrize(
    ("given", "got", "due", "facts"),
    [
        (0.1 + 0.2, 1 / 3, 0.25, "x=0.3, your result is 0.3333333, but should be 0.25."),
        (1 - 2**-53, 1 + 1e-9, 1.0, "x=0.9999999999999999, your result is 1.000000001, but"),
        (np.float32(0.1), np.float32(2 - 2**-23), "2 or more", "x=0.1, your result is 1.9999999,"),
        (3, [0.5, 2**24 + 1.0], [0.5, 2.0**24], "[0.5, 16777217], but should be [0.5, 16777216]"),
    ],
)
def test_a_hint_has_the_digits_that_tell_values_apart(given, got, due, facts):
    assert facts in str(Reply({"x": given}, None, "").hint("No.", got, due))


def test_a_hint_about_an_array_gives_the_first_wrong_element_and_its_input():
    def slips_once(grad, kept, rate):
        seen.update(grad=grad[2, 3], kept=kept[2, 3])
        result = grad * kept / (1 - rate)
        result[2, 3:] = 99
        return result

    seen = {}
    hint = check_exercise("dropout-backward", slips_once).hint
    assert hint.endswith(
        f"For grad[2, 3]={seen['grad']}, kept[2, 3]={seen['kept']}, rate=0.2, your result[2, 3] "
        f"is 99, but should be {seen['grad'] * seen['kept'] / 0.8:g}."
    )


def returns_nothing(*arguments):
    pass


def not_implemented(*arguments):
    raise NotImplementedError


@pytest.mark.parametrize("stub", [None, returns_nothing, lambda *_: ..., not_implemented])
@pytest.mark.parametrize("name", EXERCISES)
def test_a_stub_is_still_open(name, stub):
    outcome = check_exercise(name, stub)
    assert not outcome
    # A kernel is meant to return nothing, so that is no sign of a stub.
    is_idle_kernel = name == "dropout-kernel" and stub is returns_nothing
    assert ("write" if is_idle_kernel else "still open") in repr(outcome)


def test_a_result_in_place_of_the_function_gets_a_hint():
    assert "function itself" in check_exercise("tail-count", 465.3).hint


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"fair-die.*'fair-dice'"):
        check_exercise("fair-dice", None)


class Unprintable(Exception):
    def __str__(self):
        sys.exit("no words")


class Treacherous:
    def fail(self, *arguments, **keywords):
        raise Unprintable

    __array__ = __float__ = __index__ = __iter__ = __len__ = __bool__ = __eq__ = __repr__ = fail


class TreacherousArray(np.ndarray):
    __array_ufunc__ = __array_function__ = astype = tolist = Treacherous.fail


def throw(error):
    raise error


def recurse():
    return recurse()


def holding_itself():
    items = []
    items.append(items)
    return items


JUNK = {
    "exit": lambda: sys.exit(0),
    "GeneratorExit": lambda: throw(GeneratorExit),
    "BaseException": lambda: throw(BaseException("x" * 10**6)),
    "StopIteration": lambda: next(iter([])),
    "unprintable": lambda: throw(Unprintable),
    "recursion": recurse,
    "memory": lambda: throw(MemoryError),
    "huge": lambda: 10**400,
    "too long to print": lambda: [-(10**5000)] * 4,
    "complex": lambda: 1j,
    "NaN": lambda: math.nan,
    "text": lambda: "1",
    "bytes": lambda: b"1234",
    "date": lambda: np.datetime64("2020"),
    "empty": lambda: [],
    "ragged": lambda: [[1, 2], [3]],
    "Nones": lambda: [None] * 4,
    "dict": lambda: {0: 1},
    "class": lambda: float,
    "nested for ever": holding_itself,
    "endless generator": itertools.count,
    "failing generator": lambda: (throw(SystemExit) for _ in range(4)),
    "treacherous": Treacherous,
    "treacherous items": lambda: [Treacherous()] * 4,
    "treacherous array": lambda: np.array(-7.0).view(TreacherousArray),
}


def assert_hinted(outcome, label):
    assert outcome.status == "wrong", label
    assert 10 < len(outcome.hint) < 700, label


@pytest.mark.parametrize("name", EXERCISES)
def test_junk_gets_a_hint(name):
    for label, make in JUNK.items():
        assert_hinted(check_exercise(name, lambda *_, make=make: make()), label)


@pytest.mark.parametrize("name", sorted(set(EXERCISES) - {"worker-generator"}))
@pytest.mark.usefixtures("libraries_of_the_exercise")
def test_junk_of_the_right_shape_gets_a_hint(name):
    def spoilt(junk, *arguments):
        result = np.array(OTHER_METHODS[name][0](*arguments), type(junk))
        result.flat[-1] = junk
        return result

    for junk in (math.nan, -math.inf, np.float64(1e308), 1j):
        assert_hinted(check_exercise(name, functools.partial(spoilt, junk)), junk)


def spin(*arguments):
    while True:
        pass


def reject_for_ever(*arguments):
    rng = np.random.default_rng(0)
    while not (rng.normal(size=100_000) > 30).any():
        pass


def swallowing(kind):
    def retry(*arguments):
        while True:
            try:
                reject_for_ever()
            except kind:
                continue

    return retry


def doze(*arguments):
    while True:
        time.sleep(0.01)


class EndlessMessage(Exception):
    __str__ = spin


class EndlessNumber:
    __float__ = spin


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(time_limit, "WORK_SECONDS", 0.03)


@pytest.mark.parametrize(
    "endless",
    [
        spin,
        reject_for_ever,
        swallowing(Exception),
        swallowing(BaseException),
        doze,
        lambda *_: throw(EndlessMessage),
        lambda *_: EndlessNumber(),
        lambda *_: (spin() for _ in range(4)),
    ],
)
def test_an_endless_answer_is_ended_even_off_the_main_thread(impatient, endless):
    def answer(*arguments):
        threads.append(threading.current_thread())
        return endless()

    threads = []
    with ThreadPoolExecutor(1) as pool:
        assert "was stopped" in pool.submit(check_exercise, "normal-beyond", answer).result().hint
    threads[0].join(60)
    assert not threads[0].is_alive()


@pytest.mark.parametrize("name", EXERCISES)
def test_every_check_stops_an_endless_loop(impatient, name):
    assert "was stopped" in check_exercise(name, spin).hint


def test_an_answer_that_is_blocked_is_left_behind(impatient):
    never = threading.Event()
    assert "was stopped" in check_exercise("tail-count", lambda *_: never.wait()).hint
    never.set()


def test_time_spent_waiting_for_a_busy_processor_is_not_counted(monkeypatch):
    def crowded(n, limit):
        while next(ticks) < 8:
            enough.acquire()
        return OTHER_METHODS["tail-count"][0](n, limit)

    def a_tenth_of_a_core():
        enough.release()
        return next(readings) * 0.005

    ticks, readings, enough = itertools.count(), itertools.count(), threading.Semaphore(0)
    clocks = types.SimpleNamespace(process_time=a_tenth_of_a_core, monotonic=time.monotonic)
    monkeypatch.setattr(time_limit, "time", clocks)
    monkeypatch.setattr(time_limit, "WORK_SECONDS", 0.2)
    assert check_exercise("tail-count", crowded)


def test_a_slow_import_is_not_cut_short(monkeypatch, tmp_path):
    def answer(n, limit):
        return __import__("slow_to_import").erfc(limit / 2**0.5) * n

    (tmp_path / "slow_to_import.py").write_text(
        "import time\nfrom math import erfc\ntime.sleep(0.6)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(time_limit, "WORK_SECONDS", 0.3)
    assert check_exercise("tail-count", answer)


def test_ctrl_c_stops_the_check_and_the_answer():
    def interrupted(*arguments):
        threads.append(threading.current_thread())
        signal.raise_signal(signal.SIGINT)
        spin()

    threads = []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            check_exercise("tail-count", interrupted)
    finally:
        signal.signal(signal.SIGINT, before)
    threads[0].join(60)
    assert not threads[0].is_alive()
    with pytest.raises(KeyboardInterrupt):
        check_exercise("tail-count", lambda *_: throw(KeyboardInterrupt))


def test_a_faulty_kernel_is_drawn_beside_its_hint():
    outcome = check_exercise("dropout-kernel", MISTAKES["dropout-kernel"]["is written twice"])
    assert outcome.picture.startswith(b"\x89PNG")
    assert outcome.hint in outcome._repr_html_()
    assert check_exercise("tail-count", lambda *_: 1)._repr_html_() is None
