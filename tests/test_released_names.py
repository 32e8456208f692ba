"""Students keep their copies of lessons, and programs their pickles."""

import importlib
import pickle
import re
import zipfile

import pytest

import workbench as wb
from workbench.moved import MOVED

from support import ROOT, run_python

LESSONS = ROOT / "tests" / "data" / "released_lessons.zip"
#: Two lessons asserted that a faulty sampler passes. CHANGELOG.md tells students to drop the lines.
CORRECTED = {
    r"(?s)small_report = .*?\n\n(?=readable = )": "",
    r"(rounding=2\*\*-31\)\n)report\.assert_passed\(\)\n": r"\1",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "lesson", list(zipfile.Path(LESSONS).iterdir()), ids=lambda lesson: lesson.stem
)
def test_a_released_lesson_runs_to_its_end(lesson, tmp_path):
    code = lesson.read_text(encoding="utf-8") + "print('the end')"
    for wrong, right in CORRECTED.items():
        code = re.sub(wrong, right, code)
    assert "the end" in run_python(code, cwd=tmp_path, MPLBACKEND="agg")


@pytest.mark.parametrize("old", MOVED)
def test_an_old_name_gives_the_same_module(old):
    today = importlib.import_module(f"workbench.{MOVED[old]}")
    assert importlib.import_module(f"workbench.{old}") is today
    assert today.__spec__.name == f"workbench.{MOVED[old]}"


def test_a_released_pickle_finds_its_classes():
    assert pickle.loads(b"cworkbench.validation.report\nReport\n.") is wb.Report
    assert pickle.loads(b"cworkbench.validation.findings\nFinding\n.") is wb.Finding
