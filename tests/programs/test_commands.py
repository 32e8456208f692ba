"""`workbench adapter`, and --exec on each command."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from test_docs import blocks, run
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app

from program_builds import ADAPTERS, built
from python_program import command
from support import ROOT

COIN = shlex.join(command("coin"))
GUIDE = ROOT / "docs" / "programs.md"


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(words), env={"COLUMNS": "1000"})


def test_the_adapter_command_never_replaces_a_file(invoke, tmp_path):
    assert invoke("adapter", "cpp", "new/folder").exit_code == 0
    folder = tmp_path / "new" / "folder"
    assert sorted(file.name for file in folder.iterdir()) == ["example.cpp", "workbench.hpp"]
    (folder / "example.cpp").write_text("mine")
    assert "Kept" in invoke("adapter", "cpp", "new/folder").output
    (folder / "workbench.hpp").write_text("changed")
    assert invoke("adapter", "cpp", "new/folder").exit_code == 2
    assert {file.read_text() for file in folder.iterdir()} == {"mine", "changed"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["adapter", "go", "here"], "one of c, cpp, js, rust"),
        (["adapter", "../cli", "here"], "one of c, cpp, js, rust"),
        (["check", "--law", "normal"], "give a file, or a program"),
        (["check", "--law", "normal", "--exec", "node", "example.mjs"], "put quotes around"),
        (["check", "--law", "normal", "--exec", COIN, "--raw", "int8"], "--raw is for a file"),
        (["check", "--law", "normal", "--exec", COIN, "--no-header"], "--header is for a file"),
        (["check", "--law", "normal", "data.csv", "--seed", "1"], "--seed is for a program"),
        (["check", "--law", "normal", "--exec", COIN, "--parameter", "p"], "such as loc=3"),
        (["check", "--law", "normal", "--exec", COIN, "--parameter", "p=x"], "is no number"),
        (["compare", "--exec", COIN], "needs two sides"),
        (["audit", "normal"], "give a function, or a program"),
        (["audit", "gamma", "--exec", COIN], "is to be called with"),
        (["audit", "bernoulli", "--exec", shlex.join(command("version-2"))], "version '2'"),
        (["sweep", "mine.py:f", "--law", "norm()"], "needs --rng-library"),
    ],
)
def test_bad_input_exits_with_2(invoke, words, message):
    result = invoke(*words)
    assert result.exit_code == 2
    assert message in result.output


def test_check_and_compare_draw_from_a_program(invoke, tmp_path):
    check = ["check", "--exec", COIN, "--law", "[0.7, 0.3]", "-n", "2e4", "--report", "r.json"]
    assert invoke(*check, "--parameter", "p=0.3").exit_code == 0
    assert invoke(*check).exit_code == 1
    report = wb.Report.load(tmp_path / "r.json")
    assert report.n == 20_000
    assert invoke(*shlex.split(report.repeat.call)[1:]).exit_code == 1

    np.save("coins.npy", np.random.default_rng(0).random(20_000) < 0.3)
    compare = ["compare", "coins.npy", "--exec", COIN, "-n", "2e4"]
    assert invoke(*compare).exit_code == 1
    assert invoke(*compare, "--parameter", "p=0.3").exit_code == 0
    assert invoke("compare", "--exec", COIN, "--exec", COIN, "-n", "2e4").exit_code == 0


@pytest.mark.slow
def test_an_audit_gives_the_command_that_repeats_a_case(invoke):
    words = ["audit", "bernoulli", "--exec", shlex.join(command("aborts")), "--draws", "1e4"]
    result = invoke(*words)
    assert result.exit_code == 1
    again = re.search(r"To reproduce: workbench (.*), which ends", result.output)[1]
    assert "--case" in again
    assert invoke(*shlex.split(again)).exit_code == 1


@pytest.mark.slow
def test_the_guide_finds_the_fault_that_it_shows(invoke, tmp_path):
    source, witness = blocks(GUIDE, "cpp")[:2]
    [program] = built("cpp", source, tmp_path, flags=["-O1"])
    words = ["--law", "uniform(2, 1)", "--parameter", "low=2.0", "--parameter", "high=3.0"]
    assert invoke("sweep", "--exec", program, *words, "--report", "r.json").exit_code == 1
    [failure] = wb.Report.load(tmp_path / "r.json").failures
    assert (failure.code, failure.witness_language) == ("at-upper-bound", "cpp")

    [program] = built("cpp", source.partition("int main()")[0] + witness, tmp_path)
    assert subprocess.check_output([program], text=True) == "3\n"


@pytest.mark.slow
def test_the_guides_python_example(tmp_path, monkeypatch):
    example = (ADAPTERS / "cpp" / "example.cpp").read_text(encoding="utf-8")
    built("cpp", example, tmp_path)
    (tmp_path / "sampler-cpp").rename(tmp_path / "sampler")
    monkeypatch.chdir(tmp_path)
    assert run("\n".join(blocks(GUIDE, "python program"))) == 2
