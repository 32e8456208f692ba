"""The suite itself, on a machine that lacks a library and later gets it."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

TESTS = """
import importlib.util
import pytest

def test_plain():
    assert sum([1, 2]) == 3

def test_skips():
    assert pytest.importorskip("rare_library")

def test_branches():
    if importlib.util.find_spec("rare_library"):
        assert importlib.import_module("rare_library").__name__ == "rare_library"

@pytest.mark.parametrize("n", range(2 if importlib.util.find_spec("rare_library") else 1))
def test_vanishes(n):
    assert n < 2
"""
FILES = {
    "pytest.ini": "[pytest]\npythonpath = . tests\naddopts = --import-mode=importlib",
    "tests/test_small.py": TESTS,
    "workbench/__init__.py": "",
    "workbench/course/__init__.py": "",
    "workbench/course/edition.py": "lessons = list\nneeds_pytorch = bool",
    "workbench/optional.py": '"""\n>>> 1 + 1\n2\n"""\nimport rare_library',
}


@pytest.fixture
def run(tmp_path):
    """Runs pytest on a tiny project that has our two plug-ins, and gives its status and output."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in ("conftest.py", "tests/unfinished.py"):
        shutil.copy(ROOT / name, tmp_path / name)

    def run(*options, ci=""):
        command = [sys.executable, "-m", "pytest", "-rA", "--doctest-modules", *options]
        environment = os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_a_module_that_lacks_a_library_skips_with_its_reason_but_not_in_ci(run):
    status, output = run()
    assert status == 0, output
    assert "this module needs rare_library" in output
    status, output = run(ci="true")
    assert status != 0
    assert "No module named 'rare_library'" in output


def test_a_mistaken_import_of_our_own_is_an_error(run, tmp_path):
    (tmp_path / "workbench" / "mistaken.py").write_text("import workbench.nowhere")
    status, output = run()
    assert status != 0
    assert "workbench.nowhere" in output


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_second_run_does_exactly_what_the_first_left_unfinished(run, tmp_path, workers):
    assert run("--record-passed=passed.json", "-p", "xdist.plugin", "-n", workers)[0] == 0
    (tmp_path / "rare_library.py").touch()
    status, output = run("--unfinished-since=passed.json", ci="true")
    assert status == 0, output
    assert set(re.findall(r"^PASSED \S+::(\S+)", output, re.MULTILINE)) == {
        "test_skips",
        "test_branches",
        "test_vanishes[1]",
        "workbench.optional",
    }
