"""Exit status 1 means that a sampler failed, and nothing else."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app

COMMANDS = [command.callback.__name__ for command in app.registered_commands]


@pytest.fixture
def check(tmp_path):
    values = np.random.default_rng(0).normal(size=500)
    np.savetxt(tmp_path / "z.csv", values, header="身高", comments="", encoding="utf-8")
    report = tmp_path / "report.json"
    return ["check", str(tmp_path / "z.csv"), "--law", "norm(0, 1)", "--report", str(report)]


def run(words, stdout, **environment):
    command = [sys.executable, "-m", "workbench", *words]
    return subprocess.run(command, stdout=stdout, env=os.environ | environment, check=False)


def test_letters_that_the_console_lacks_are_escaped(check):
    result = run(check, subprocess.PIPE, PYTHONIOENCODING="cp1252")
    assert result.returncode == 0
    assert rb"\u8eab\u9ad8" in result.stdout


def test_a_reader_that_has_left_is_no_failure_and_the_report_is_saved(check):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(check, writer)
    os.close(writer)
    assert result.returncode == 4
    assert wb.Report.load(check[-1]).passed


@pytest.mark.parametrize("error", [ZeroDivisionError, ImportError, EOFError])
def test_a_crash_has_a_status_of_its_own(check, monkeypatch, error):
    def crash(*_):
        raise error

    monkeypatch.setattr(sys.modules["workbench.cli.files"], "check_options", crash)
    result = CliRunner().invoke(app, check)
    assert result.exit_code == 4
    assert error.__name__ in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_no_python_types(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0
    assert not re.search(r"<(bool|list)|\[\[", result.stdout)
    assert not re.search(r"--\S+ <", result.stdout)
