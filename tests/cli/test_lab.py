import importlib
import json
import os

import nbformat
import pytest
from typer.testing import CliRunner

from workbench.cli import app
from workbench.course import edition

FIRST = "00_start_here.ipynb"
COUNT = len(edition.lessons())


def lab(*arguments):
    return CliRunner().invoke(app, ["lab", *map(str, arguments)])


def test_a_student_s_work_is_never_overwritten(tmp_path):
    folder = tmp_path / "my class" / "leçons"
    assert f"Copied {COUNT} of {COUNT}" in lab(folder, "--copy-only").stdout
    (folder / FIRST).write_text("my work")
    next(folder.glob("04_*")).unlink()
    again = lab(folder, "--copy-only", "--solutions")
    assert again.exit_code == 0
    assert f"Copied 1 of {COUNT}" in again.stdout
    assert f"Left {COUNT - 1}" in again.stdout
    assert (folder / FIRST).read_text() == "my work"


def test_the_two_editions_go_to_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab("--copy-only"), lab("--copy-only", "--solutions")
    for lesson in edition.lessons():
        full = (tmp_path / "workbench-solutions" / lesson.name).read_bytes()
        assert json.loads(full) == json.loads(lesson.read_bytes())
        assert b"BEGIN SOLUTION" in full
        assert b"BEGIN SOLUTION" not in (tmp_path / "workbench-lessons" / lesson.name).read_bytes()


def test_only_solutions_and_spoilers_lose_their_outputs():
    def cell(source, *tags):
        shown = {"outputs": ["shown"], "execution_count": 1, "metadata": {"tags": list(tags)}}
        return {"cell_type": "code", "source": source.splitlines(True), **shown}

    solved = "def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n\nf()"
    cells = [cell("1 + 1"), cell("answer", "spoiler"), cell(solved)]
    plain, spoiler, exercise = edition.student_edition({"cells": cells})["cells"]
    assert (plain, spoiler["outputs"], exercise["outputs"]) == (cells[0], [], [])
    assert "".join(exercise["source"]).endswith("answer.\n    raise NotImplementedError\n\nf()")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--copy-only", "--solution"], "--solution is not an option"),
        (["--lesson", COUNT], f"from 0 to {COUNT - 1}"),
        (["--no-browser", "other"], "name one folder"),
    ],
)
def test_bad_input_copies_nothing(arguments, message, tmp_path):
    result = lab(tmp_path / "new", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "new").exists()


def test_a_missing_jupyterlab_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != "jupyterlab")
    result = lab(tmp_path)
    assert result.exit_code == 2
    assert "pip install jupyterlab`" in result.stderr


@pytest.fixture
def started(tmp_path, tmp_path_factory, monkeypatch):
    """The words after `jupyterlab` in each command that would have been started."""
    commands = []
    command = importlib.import_module("workbench.cli.teaching")
    monkeypatch.setattr(command, "_replace_process", lambda words: commands.append(words[3:]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))
    return commands


def test_our_copies_are_trusted_and_a_file_from_elsewhere_is_not(started, tmp_path):
    from nbformat.sign import NotebookNotary

    lab("class", "--copy-only")
    ours, foreign = sorted((tmp_path / "class").iterdir())[:2]
    foreign.write_bytes(foreign.read_bytes().replace(b"SEED = 0", b"SEED = 1"))
    lab("class")
    notebooks = [nbformat.read(path, as_version=4) for path in (ours, foreign)]
    assert [NotebookNotary().check_signature(each) for each in notebooks] == [True, False]


@pytest.mark.parametrize(
    ("words", "folder", "option"),
    [
        ("--ip 127.0.0.1", "workbench-lessons", "--ip=127.0.0.1"),
        ("--ip 127.0.0.1 class", "class", "--ip=127.0.0.1"),
        ("class --log-level WARN", "class", "--log-level=WARN"),
        ("--ServerApp.base_url /x --lesson 3", "workbench-lessons", "--ServerApp.base_url=/x"),
        ("--no-browser class", "class", "--no-browser"),
        ("--ip=127.0.0.1 class", "class", "--ip=127.0.0.1"),
    ],
)
def test_an_option_s_value_is_no_folder(started, tmp_path, words, folder, option):
    assert lab(*words.split()).exit_code == 0
    assert list(tmp_path.iterdir()) == [tmp_path / folder]
    assert started[0][0] == str(tmp_path / folder)
    assert option in started[0]


@pytest.mark.parametrize("user", [0, 1000])
def test_only_root_is_allowed_to_be_root(started, monkeypatch, user):
    monkeypatch.setattr(os, "geteuid", lambda: user, raising=False)
    lab()
    assert ("--allow-root" in started[0]) == (user == 0)


@pytest.mark.parametrize("inside", [".", "data"])
@pytest.mark.parametrize(
    ("first", "again"),
    [([], []), (["class"], []), (["class"], ["class"]), (["--solutions"], ["--solutions"])],
)
def test_from_inside_a_copy_that_copy_opens(started, tmp_path, monkeypatch, first, again, inside):
    lab(*first)
    (copy,) = tmp_path.iterdir()
    (copy / "data").mkdir()
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.chdir(copy / inside)
    lab(*again)
    assert started[1][0] == str(copy)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_stray_lesson_or_the_other_edition_is_no_copy(started, tmp_path, monkeypatch):
    (tmp_path / FIRST).write_text("{}")
    lab()
    monkeypatch.chdir(started[0][0])
    lab("--solutions")
    assert [os.path.split(words[0])[1] for words in started] == [
        "workbench-lessons",
        "workbench-solutions",
    ]
