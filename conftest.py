"""Leaves out what needs PyTorch, where that is missing. CI must have it."""

import importlib.util
import os

import pytest

LACKS_PYTORCH = not importlib.util.find_spec("torch")
collect_ignore = ["workbench/torch", "workbench/timing/transformer.py"] if LACKS_PYTORCH else []


def pytest_collection_modifyitems(items):
    if not LACKS_PYTORCH:
        return
    from workbench.course import edition

    lessons = set(filter(edition.needs_pytorch, edition.lessons()))
    for item in items:
        runs_it = item.get_closest_marker("slow") and item.name.endswith(
            tuple(f"[{lesson.stem}]" for lesson in lessons)
        )
        if runs_it or (item.path in lessons and not os.environ.get("CI")):
            item.add_marker(pytest.mark.skip("this lesson needs PyTorch: pip install torch"))
