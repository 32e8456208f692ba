"""Runs code that may never return, and stops it when its time is up.

A signal could do that only on Unix, and only in the main thread. So the code runs in a thread of
its own, while the caller watches the clocks. To stop the code, the caller has Python raise an
exception inside that thread.
"""

import contextvars
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Generic, TypeVar

from workbench.plumbing.interrupts import raise_in_thread

Result = TypeVar("Result")

#: The limit is on processor time, so that a busy machine makes no answer late.
WORK_SECONDS = 5.0
#: This is true where answers run in another process, whose time is limited there.
LIMITED_ELSEWHERE = contextvars.ContextVar("limited elsewhere", default=False)
_TICK_SECONDS = 0.05
# Code that gets less than this share of a core is taken to be asleep, not crowded out.
_LEAST_SHARE = 1 / 25
# Importing and compiling are slow only once, and an import that is cut short stays broken.
_PREPARING_MODULES = {"importlib._bootstrap", "numba.core.compiler_lock"}
_PREPARING_SECONDS = 120.0
_STOP_ATTEMPTS = 20


class OutOfTime(Exception):
    """The function was stopped before it returned."""


class _Stop(SystemExit):
    """This is raised inside the running code, and is of a type that `except Exception` lets by."""


class _StopAgain(_Stop):
    """This stops code that has a bare `except`, by making the first line of the handler raise too.

    It does so with a trace function. Python builds the exception in the thread that receives it, so
    `__init__` runs in the very thread that is to be traced.
    """

    def __init__(self) -> None:
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            if frame.f_globals is globals():
                break
            frame.f_trace = _stop_at_a_line
        sys.settrace(lambda *_: None)


def _stop_at_a_line(frame: FrameType, event: str, argument: object) -> None:
    if event == "line":
        raise _Stop


class _AnswerThread(threading.Thread, Generic[Result]):
    """The thread that runs the function, and keeps its result or its exception.

    It is a daemon, since a thread that is blocked inside compiled code can only be left behind.
    """

    result: Result
    error: BaseException | None = None

    def __init__(self, function: Callable[[], Result]) -> None:
        super().__init__(daemon=True)
        self.function = function
        self.context = contextvars.copy_context()
        self.done = threading.Event()

    def run(self) -> None:
        try:
            self.result = self.context.run(self.function)
        except BaseException as error:
            self.error = error
        finally:
            self.done.set()

    def is_preparing(self) -> bool:
        """Say whether the thread is importing or compiling, which has a separate allowance."""
        innermost = sys._current_frames().get(self.ident or 0)
        return innermost is not None and any(
            frame.f_globals.get("__name__") in _PREPARING_MODULES
            for frame, _ in traceback.walk_stack(innermost)
        )

    def stop(self) -> None:
        for attempt in range(_STOP_ATTEMPTS):
            if self.ident is None or self.done.is_set():
                return
            raise_in_thread(self.ident, _StopAgain if attempt else _Stop)
            self.done.wait(_TICK_SECONDS)


def _supervise(worker: _AnswerThread[Result], patience: Callable[[], float]) -> float:
    """Start the worker and wait for it. Return the seconds that it worked, or raise `OutOfTime`."""
    worked = waited = prepared = 0.0
    processor, wall = time.process_time(), time.monotonic()
    # The clocks are read first, since the worker may keep the interpreter until it is done.
    worker.start()
    while True:
        is_done = worker.done.wait(_TICK_SECONDS)
        processor_before, wall_before = processor, wall
        processor, wall = time.process_time(), time.monotonic()
        if not is_done and prepared < _PREPARING_SECONDS and worker.is_preparing():
            prepared += _TICK_SECONDS
            continue
        # Work on several cores at once counts once.
        worked += min(processor - processor_before, wall - wall_before)
        if is_done:
            return worked
        waited += _TICK_SECONDS
        # Crowding can explain a wait of up to worked / _LEAST_SHARE. Any more was sleep.
        slept = waited - worked / _LEAST_SHARE
        if max(worked, slept) > WORK_SECONDS * patience():
            raise OutOfTime


def run_limited(
    function: Callable[[], Result], patience: Callable[[], float]
) -> tuple[Result, float]:
    """Return what `function` returns, and roughly the seconds for which it worked.

    It may work, or sleep, for `patience()` times WORK_SECONDS. Ctrl-C stops it too. One operation
    that never releases the interpreter, such as 10**10**10, cannot be stopped.
    """
    if LIMITED_ELSEWHERE.get():
        start = time.monotonic()
        return function(), time.monotonic() - start
    worker = _AnswerThread(function)
    try:
        seconds = _supervise(worker, patience)
    finally:
        worker.stop()
    if worker.error is not None:
        raise worker.error
    return worker.result, seconds
