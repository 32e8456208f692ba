"""Lets the tests run where an optional library is missing, and run again once it is there.

A user's machine may lack PyTorch or JAX, so a module or a lesson that needs one is skipped. Where
`CI` is set, it fails instead. `tests/unfinished.py` remembers what such a run left undone.
"""

import importlib
import importlib.util
import os
from pathlib import Path

import pytest

pytest_plugins = ["unfinished"]

PACKAGE = "workbench"


def pytest_configure(config):
    """Have nbval overlook the versions at the foot of a report, which differ between machines."""
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def library_missing_for(module):
    """The name of the library whose absence keeps this module from being imported, if any."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        is_whole_library = error.name is not None and "." not in error.name
        return error.name if is_whole_library else None
    except Exception:  # pytest imports the module again, and reports this error properly.
        return None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector):
    """Skip the docstrings' examples of a module of ours that needs a missing library."""
    root = Path(__file__).parent
    is_ours = isinstance(collector, pytest.Module) and collector.path.is_relative_to(root / PACKAGE)
    if not is_ours or os.environ.get("CI"):
        return None
    module = ".".join(collector.path.relative_to(root).with_suffix("").parts)
    library = library_missing_for(module.removesuffix(".__init__"))
    if library is None:
        return None
    place_and_reason = (str(collector.path), 1, f"this module needs {library}, which is missing")
    return pytest.CollectReport(collector.nodeid, "skipped", place_and_reason, [])


def pytest_collection_modifyitems(items):
    """Skip the lessons that need PyTorch. The slow tests skip in CI too, for Colab's versions."""
    if importlib.util.find_spec("torch"):
        return
    from workbench.course import edition

    lessons = set(filter(edition.needs_pytorch, edition.lessons()))
    for item in items:
        runs_it = item.get_closest_marker("slow") and item.name.endswith(
            tuple(f"[{lesson.stem}]" for lesson in lessons)
        )
        if runs_it or (item.path in lessons and not os.environ.get("CI")):
            item.add_marker(pytest.mark.skip("this lesson needs PyTorch: pip install torch"))
