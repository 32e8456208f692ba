"""Judging a user's function in a child process, so that a hang or a crash ends only that.

A user's function or kind, named as module:name or file.py:name.
"""

import importlib
import importlib.util
import operator
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from workbench.plumbing.processes import Worker, WorkerDied

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

#: Beyond the judge's own patience, which stops a hang in Python code but not in native code.
_GRACE_SECONDS = 10


def supervise(
    job: "Callable[[], Report | ValueError]", kind: str, target: str, alpha: float, patience: float
) -> "Report":
    """`job` tells the text of each call before it is made, and returns what is wrong with input."""
    from workbench.validation.auditing.runner import stopped_report
    from workbench.validation.calling.sampler import WARM_UP_SECONDS

    worker, last_call, warm_up = Worker(), "", WARM_UP_SECONDS + _GRACE_SECONDS

    def hear(call: str) -> float:
        nonlocal last_call
        if call != last_call:
            status.update(Text(call[:70]))
        is_first, last_call = not last_call, call
        return warm_up if is_first else patience + _GRACE_SECONDS

    try:
        with Console(stderr=True).status("loading") as status:
            result = worker.call(job, warm_up, hear)
    except (TimeoutError, WorkerDied) as ending:
        if not last_call:
            raise ValueError(f"loading {target} {ending}") from None
        code = "crash" if isinstance(ending, WorkerDied) else "hang"
        return stopped_report(kind, target, alpha, last_call, code, f"A call {ending}.")
    finally:
        worker.stop()
    if isinstance(result, ValueError):
        raise result
    return result


@cache
def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"audited_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise ValueError(
            f"write the function as module:function or file.py:function, not {target!r}"
        )
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        module = _run_file(Path(place).resolve()) if is_file else importlib.import_module(place)
        return operator.attrgetter(name)(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise ValueError(f"{target} cannot be loaded: {type(error).__name__}: {error}") from None
