"""tools/run_on_gpu.py, rehearsed on a CPU, in a copy of the project with tests of its own."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import pytest

from workbench import timing
from workbench.plumbing.processes import Worker, WorkerError

from support import ROOT

WORKS = ["dropout-half-zeros", "bits"]
PLAN = ["--backend=numpy", "--peer=NumPy", "--quick", *(f"--work={work}" for work in WORKS)]
#: Appended to the copy's reference backend, so that a variable can make one work hang.
HANGING = """
import os, time
if os.environ.get("HANG"):
    bits = lambda *_: time.sleep(600)
"""


def machine(root, test="pass"):
    for part in ("workbench", "tools", "benchmarks"):
        shutil.copytree(ROOT / part, root / part)
    with (root / "workbench/backends/numpy/__init__.py").open("a") as file:
        file.write(HANGING)
    for folder in ("gpu", "timing"):
        (root / "tests" / folder).mkdir(parents=True)
    (root / "tests/timing/test_on_card.py").write_text(f"def test_numpy(): {test}")
    return root


def start(root, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, root / "tools/run_on_gpu.py", *PLAN, *arguments],
        env=os.environ | {"OUT": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run(root, *arguments, **variables):
    """The exit status, the steps that were started, and all that was printed."""
    with start(root, *arguments, **variables) as process:
        output = process.stdout.read()
    steps = [line[3:] for line in output.splitlines() if line.startswith("== ")]
    return process.returncode, steps, output


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it kills a process group")
def test_a_killed_run_goes_on_from_what_came_back(tmp_path):
    first, out = machine(tmp_path / "first"), tmp_path / "out"
    second = shutil.copytree(first, tmp_path / "second")
    with start(first, HANG="1", OUT=str(out)) as process:
        assert "== bits\n" in process.stdout
        os.killpg(process.pid, signal.SIGKILL)
    saved = timing.Results.load(out / "cpu.json")
    assert saved.works == WORKS[:1]

    assert run(second, "--resume", out)[:2] == (0, ["bits"])
    whole = timing.Results.load(second / "build/gpu-run/cpu.json")
    assert whole.works == WORKS
    assert whole.select(work=WORKS[0]) == saved.measurements

    with (second / "workbench/layers.py").open("a") as file:
        file.write("# changed\n")
    status, steps, output = run(second)
    assert (status, steps) == (2, [])
    assert "--restart" in output
    assert timing.Results.load(second / "build/gpu-run/cpu.json") == whole


@pytest.mark.slow
def test_a_failure_is_remembered_until_the_tests_change(tmp_path):
    root, tests = machine(tmp_path, "assert False"), ["tests/gpu", "tests/timing/test_on_card.py"]
    assert run(root)[:2] == (3, tests)
    status, steps, output = run(root)
    assert (status, steps) == (1, WORKS)
    assert f"FAILED {tests[1]}" in output

    (root / tests[1]).write_text("def test_numpy(): pass")
    assert run(root)[:2] == (0, tests)


@pytest.mark.parametrize(
    ("deadline", "allowed", "status", "failed"), [(100, [100], 3, []), (999, [240, 240], 1, WORKS)]
)
def test_a_hang_is_cut_at_the_deadline_or_the_step_limit(
    deadline, allowed, status, failed, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = importlib.import_module("run_on_gpu")
    monkeypatch.setattr(tool, "TESTS", [])
    monkeypatch.setattr(tool, "time", mock.Mock(monotonic=lambda: 0))
    options, progress = tool.read_options(PLAN), tool.Progress("cpu", "", "", [tmp_path])
    worker = mock.Mock(**{"call.side_effect": TimeoutError})
    tool.advance(options, progress, worker, deadline)
    assert [call.args[1] for call in worker.call.call_args_list] == allowed
    assert tool.conclude(options, progress) == status
    assert list(progress.failures()) == failed
    progress.forget_failures()
    assert progress.left([], WORKS) == WORKS


@pytest.mark.slow
def test_a_worker_outlives_an_error_a_crash_and_a_hang():
    worker = Worker()
    try:
        assert worker.call(os.getpid, 300) == worker.call(os.getpid, 300) != os.getpid()
        with pytest.raises(TimeoutError):
            worker.call(partial(time.sleep, 600), 0.1)
        with pytest.raises(WorkerError, match="ZeroDivisionError"):
            worker.call(partial(divmod, 1, 0), 300)
        with pytest.raises(WorkerError, match="crashed, with exit status 7"):
            worker.call(partial(os._exit, 7), 300)
    finally:
        worker.stop()
