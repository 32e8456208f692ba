"""Judging a user's function in a child process, so that a hang or a crash ends only that."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from workbench.processes import Worker, WorkerDied

if TYPE_CHECKING:
    from workbench.validation.reports.report import Report

#: Beyond the judge's own patience, which stops a hang in Python code but not in native code.
_GRACE_SECONDS = 10


def supervise(
    job: "Callable[[], Report | ValueError]", kind: str, target: str, alpha: float, patience: float
) -> "Report":
    """`job` tells the text of each call before it is made, and returns what is wrong with input."""
    from workbench.validation.auditing.runner import stopped_report
    from workbench.validation.auditing.subject import WARM_UP_SECONDS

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
