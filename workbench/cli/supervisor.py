"""Loading a user's function, and judging it in a child process.

A sampler under test may hang in native code, or crash its process. The child therefore announces
each call before making it. If the child then dies or falls silent, the parent still has the last
announcement, and reports that call as the one that crashed or hung.
"""

import importlib
import importlib.util
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from workbench.plumbing.processes import Worker, WorkerDied

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

_MOST_STATUS_CHARACTERS = 70
#: The child stops a hang in Python code by itself, and reports it better than the parent could. So
#: the parent waits this much longer than the child does.
_GRACE_SECONDS = 10


@contextmanager
def showing_calls() -> Iterator[Callable[[str], None]]:
    """Give a function that takes the text of each call, and shows the latest beside a spinner."""
    shown = ""

    def show(call: str) -> None:
        nonlocal shown
        if call != shown:
            status.update(Text(call[:_MOST_STATUS_CHARACTERS]))
        shown = call

    with Console(stderr=True).status("loading") as status:
        yield show


def supervise(
    job: "Callable[[], Report | ValueError]",
    *,
    kind: str,
    target: str,
    alpha: float,
    patience: float,
) -> "Report":
    """Run `job` in a child process, and return its report, or a report of its crash or hang.

    `job` must pass the text of each call to `send_progress` before making the call. A call may
    take `patience` seconds, except that the first has the time for warming up. For bad input `job`
    returns a ValueError, which is raised here. Any exception that it raises is a crash of ours.
    `kind`, `target` and `alpha` go into the report of a crash or a hang.
    """
    from workbench.validation.auditing.conclusion import stopped_report
    from workbench.validation.calling.sampler import WARM_UP_SECONDS

    worker = Worker()
    last_call = ""
    warm_up = WARM_UP_SECONDS + _GRACE_SECONDS

    def on_call(call: str) -> float:
        """Show the call that the child announces, and return the seconds to wait for it."""
        nonlocal last_call
        show(call)
        is_first = not last_call
        last_call = call
        return warm_up if is_first else patience + _GRACE_SECONDS

    try:
        with showing_calls() as show:
            result = worker.call(job, warm_up, on_call)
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
    """Import a file by its path. It runs once, even if it holds both a kind and a function."""
    spec = importlib.util.spec_from_file_location(f"audited_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Any:
    """The user's function or kind that `target` names, as module:name or file.py:name."""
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
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        raise ValueError(f"{target} cannot be loaded: {type(error).__name__}: {error}") from None
