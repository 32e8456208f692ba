"""Keeps a notebook's Stop button from cutting an import short.

Stop raises KeyboardInterrupt at whatever line is running. If that line is part of an import, Python
forgets the unfinished modules but keeps the finished ones, which may refer to them. Most large
libraries cannot be imported again from that state, so every later run fails until the kernel is
restarted, and with an error that does not say why.

Our handler for Stop therefore looks at the call stack. Outside an import it stops the cell at once.
Inside one it lets the outermost import finish, and stops the cell as that import returns. Nothing
is wrapped or replaced in the import system, so the guard costs nothing until Stop is pressed. It
also covers the imports that a library makes in the middle of a later cell.

This module imports no library, since it has to be at work before the first of them is loaded.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

#: An import may never end, so a Stop that comes this long after the first acts at once.
PATIENCE_SECONDS = 20
_IMPORT_SYSTEM = "<frozen importlib._bootstrap>"


def _outermost_import() -> FrameType | None:
    """Return the frame of the import that began all those now in progress, if there are any."""
    outermost = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename == _IMPORT_SYSTEM:
            outermost = frame
        frame = frame.f_back
    return outermost


@dataclass
class _StopOnReturn:
    """A profile function that stops the cell when `awaited` returns.

    Python calls a profile function at every call and return, and removes it once it has raised.
    """

    awaited: FrameType
    pressed_at: float

    def __call__(self, frame: FrameType, event: str, result: object) -> None:
        if frame is self.awaited and event == "return":
            raise KeyboardInterrupt


@dataclass
class _PatientHandler:
    """Handles Stop as `usual_handler` does, but not in the middle of an import."""

    usual_handler: Callable[[int, FrameType | None], Any]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        importing = _outermost_import()
        waiting = sys.getprofile()
        if importing is None:
            self.usual_handler(number, frame)
        elif not isinstance(waiting, _StopOnReturn):
            sys.setprofile(_StopOnReturn(importing, time.monotonic()))
            print("The cell will stop as soon as the library that it is importing has loaded.")
        elif time.monotonic() - waiting.pressed_at >= PATIENCE_SECONDS:
            sys.setprofile(None)
            raise KeyboardInterrupt("a library is only half loaded, so restart the kernel")


def _shell() -> Any:
    """Return the IPython shell that runs this code, or None in an ordinary program."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _is_main_thread() -> bool:
    """Only the main thread may set a handler, and only that thread is ever stopped."""
    return threading.current_thread() is threading.main_thread()


def guard_this_cell() -> None:
    """Make Stop wait for any import in the rest of this cell. Outside IPython, do nothing."""
    if _shell() is None or not _is_main_thread():
        return
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _PatientHandler):
        signal.signal(signal.SIGINT, _PatientHandler(handler))


def end_guard() -> None:
    """Give Stop back to the handler that it had before `guard_this_cell`."""
    handler = signal.getsignal(signal.SIGINT)
    if isinstance(handler, _PatientHandler) and _is_main_thread():
        signal.signal(signal.SIGINT, handler.usual_handler)


def guard_every_cell() -> None:
    """Guard this cell and all later ones. The kernel puts its own handler back before each."""
    if (shell := _shell()) is not None:
        guard_this_cell()
        shell.events.register("pre_execute", guard_this_cell)
