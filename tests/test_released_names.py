"""Students keep their copies of lessons, and programs their pickles."""

import importlib
import pickle
import zipfile

import pytest

import workbench as wb
from workbench.moved import MOVED

from support import ROOT, run_python

LESSONS = ROOT / "tests" / "data" / "released_lessons.zip"


@pytest.mark.slow
@pytest.mark.parametrize(
    "lesson", list(zipfile.Path(LESSONS).iterdir()), ids=lambda lesson: lesson.stem
)
def test_a_released_lesson_runs_to_its_end(lesson, tmp_path):
    code = lesson.read_text(encoding="utf-8") + "print('the end')"
    assert "the end" in run_python(code, cwd=tmp_path, MPLBACKEND="agg")


@pytest.mark.parametrize("old", MOVED)
def test_an_old_name_gives_the_same_module(old):
    today = importlib.import_module(f"workbench.{MOVED[old]}")
    assert importlib.import_module(f"workbench.{old}") is today
    assert today.__spec__.name == f"workbench.{MOVED[old]}"


def test_a_released_pickle_finds_its_classes():
    assert pickle.loads(b"cworkbench.validation.report\nReport\n.") is wb.Report
    assert pickle.loads(b"cworkbench.validation.findings\nFinding\n.") is wb.Finding
