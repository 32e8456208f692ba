import shlex
import sys
from multiprocessing.connection import Connection

import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app

from support import optional_library

SAMPLERS = """
import os, time
import numpy as np
rng = np.random.default_rng(0)

def sound(p, size):
    return rng.random(size) < p

def backwards(p, size):
    return rng.random(size) > p

def missing(p, size):
    raise NotImplementedError

def crashes(p, size):
    return sound(p, size) if p != 0.25 else os.abort()

def crashes_soon(p, size):
    return sound(p, size) if size < 9 else os.abort()

def sleeps(p, size):
    return sound(p, size) if size < 9 else time.sleep(3600)
"""


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SAMPLERS)
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["audit", *words], env={"COLUMNS": "400"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "status"), [("mine:sound", 0), ("mine.py:backwards", 1), ("mine.py:missing", 3)]
)
def test_exit_statuses(invoke, tmp_path, function, status):
    assert (
        invoke("bernoulli", function, "--report", "r.json", "--seconds", "60").exit_code == status
    )
    assert wb.Report.load(tmp_path / "r.json").passed == (status == 0)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals to name")
def test_a_crash_is_reported_with_its_input(invoke):
    result = invoke("bernoulli", "mine.py:crashes", "--seconds", "60")
    assert result.exit_code == 1
    assert "crashed, with signal SIGABRT. To reproduce: fn(0.25, 9)" in result.stdout


@pytest.mark.slow
def test_a_hang_in_native_code_is_reported_with_its_input(invoke):
    result = invoke("bernoulli", "mine.py:sleeps", "--dtype", "float64", "--seconds", "5")
    assert result.exit_code == 1
    assert "did not return within 15 s. To reproduce: fn(0.3, 9)" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["coin", "mine:sound"], "kind must be one of"),
        (["normal", "mine"], "module:function"),
        (["normal", "mine:absent"], "AttributeError"),
        (["normal", "absent.py:f"], "FileNotFoundError"),
        (["normal", "broken.py:f"], "ZeroDivisionError"),
        (["normal", "mine:sound", "--alpha", "2"], "alpha must be"),
    ],
)
def test_bad_input_exits_2(invoke, words, message):
    result = invoke(*words)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_pipe_that_breaks_when_polled_is_a_crash_too(invoke, monkeypatch):
    """As on Windows, where a dead child's pipe does not read as ended."""
    recv, waiting = Connection.recv, []

    def poll(pipe, _):
        try:
            waiting.append(recv(pipe))
        except EOFError:
            raise BrokenPipeError from None
        return True

    monkeypatch.setattr(Connection, "poll", poll)
    monkeypatch.setattr(Connection, "recv", lambda _: waiting.pop())
    result = invoke("bernoulli", "mine.py:crashes_soon", "--seconds", "60")
    assert result.exit_code == 1
    assert "A call crashed" in result.stdout


def test_a_crash_of_the_audit_is_not_blamed_on_the_sampler(invoke, tmp_path):
    (tmp_path / "ours.py").write_text(
        "from mine import sound\nfrom workbench.validation.auditing.looks import Examiner\n"
        "Examiner.look = lambda *_: 1 / 0"
    )
    result = invoke("bernoulli", "ours.py:sound")
    assert result.exit_code == 4
    assert "ZeroDivisionError" in result.stderr


@pytest.mark.slow
def test_a_sampler_that_wants_other_arrays_is_bad_input(invoke):
    optional_library("torch")
    result = invoke("dropout", "torch.nn.functional:dropout")
    assert result.exit_code == 2
    assert "arrays='torch'" in result.output
    assert "--arrays torch" in result.output


def test_one_case_with_so_many_draws_and_its_failure_waived(invoke, tmp_path):
    words = ["bernoulli", "mine.py:backwards", "--case", "p 0.9", "--draws", "2e4"]
    result = invoke(*words, "--accept", "p 0.9", "--accept", "raised", "--report", "r.json")
    report = wb.Report.load(tmp_path / "r.json")
    assert "1 failure waived" in result.stdout
    assert [(row.name, row.code) for row in report.notes] == [("p 0.9", "accepted")]
    assert 15_000 < report.n < 25_000


@pytest.mark.slow
def test_a_failure_ends_with_the_option_that_runs_its_case_alone(invoke):
    words = ["bernoulli", "mine.py:backwards", "--draws", "1e5"]
    option = shlex.split(invoke(*words).stdout.partition("add: ")[2].splitlines()[0])
    result = invoke(*words, *option)
    assert result.exit_code == 1
    assert " in 1 of " in result.stdout


def test_an_unknown_case_is_bad_input(invoke):
    result = invoke("bernoulli", "mine.py:sound", "--case", "p 0.77")
    assert result.exit_code == 2
    assert "or an input such as 'search: p=" in result.output
