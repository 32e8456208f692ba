"""Students keep their copies of lessons, and programs their pickles."""

import importlib
import pickle

import pytest

import workbench as wb
from workbench.moved import MOVED

from support import ROOT, run_python


def test_all_that_the_released_lessons_import_is_there():
    released = (ROOT / "tests" / "data" / "released_lessons.txt").read_text(encoding="utf-8")
    assert run_python(released + "print('all found')").strip() == "all found"


@pytest.mark.parametrize("old", MOVED)
def test_an_old_name_gives_the_same_module(old):
    today = importlib.import_module(f"workbench.{MOVED[old]}")
    assert importlib.import_module(f"workbench.{old}") is today
    assert today.__spec__.name == f"workbench.{MOVED[old]}"


def test_a_released_pickle_finds_its_classes():
    assert pickle.loads(b"cworkbench.validation.report\nReport\n.") is wb.Report
    assert pickle.loads(b"cworkbench.validation.findings\nFinding\n.") is wb.Finding
