"""A pytest plug-in that runs only what an earlier run, with fewer tools, left unfinished.

`--record-passed=FILE` writes down each test that passes, with the libraries that it looked for in
vain. `--unfinished-since=FILE` then leaves out the finished tests. A test is finished if it passed
and none of those libraries has been installed since.

Recording what passed, and not what skipped, also catches a test that was never collected. Recording
the libraries catches a test that passed by taking another branch. A search that a child process
makes is not seen, so a test that starts one must ask for its library itself.
"""

import functools
import importlib.util
import json
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--record-passed", type=Path, help="write the tests that pass to this file")
    parser.addoption("--unfinished-since", type=Path, help="leave out what this record finished")


def pytest_configure(config):
    if path := config.getoption("--record-passed"):
        config.pluginmanager.register(Recorder(path))


class Recorder:
    """It is also Python's last import hook, which is asked only for what no other could find."""

    def __init__(self, path):
        self.path = path
        self.not_found = set()
        self.passed = {}

    def find_spec(self, name, package_path, target=None):
        if package_path is None:
            self.not_found.add(name)

    def pytest_sessionstart(self):
        sys.meta_path.append(self)

    def pytest_runtest_logstart(self):
        self.not_found.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        """A report's attributes travel from each worker to the process that writes the file."""
        report = yield
        report.libraries_not_found = sorted(self.not_found)
        return report

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.passed[report.nodeid] = report.libraries_not_found

    def pytest_sessionfinish(self, session):
        sys.meta_path.remove(self)
        if not hasattr(session.config, "workerinput"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(json.dumps(self.passed, indent=1), encoding="utf-8")


@functools.cache
def is_installed(library):
    return sys.modules.get(library) is not None or importlib.util.find_spec(library) is not None


def pytest_collection_modifyitems(config, items):
    path = config.getoption("--unfinished-since")
    if path is None:
        return
    passed = json.loads(path.read_text(encoding="utf-8"))
    finished = {name for name, lacked in passed.items() if not any(map(is_installed, lacked))}
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid in finished])
    items[:] = [item for item in items if item.nodeid not in finished]
