"""Surviving Ctrl-C, or a notebook's Stop button, during work that cannot be left half done."""

import ctypes
import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType

#: The modules whose import was interrupted.
_cut_short: set[str] = set()


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Put a first Ctrl-C off until the block ends. A second one acts at once."""
    usual_handler = signal.getsignal(signal.SIGINT)
    # Only the main thread may set a handler. If Python does not handle Ctrl-C, nothing is held.
    if threading.current_thread() is not threading.main_thread() or not callable(usual_handler):
        yield
        return
    held: list[FrameType | None] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if held:
            usual_handler(number, held.pop())
        else:
            held.append(frame)

    try:
        signal.signal(signal.SIGINT, hold)
        yield
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        if held:
            usual_handler(signal.SIGINT, held.pop())


def raise_in_thread(thread: int, error: type[BaseException]) -> None:
    """Make a thread raise at its next line of Python. Native code is not interrupted."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


def import_whole(name: str) -> ModuleType:
    """Import a module, and put a Ctrl-C off until the import is complete.

    Numba and SciPy stay broken until Python restarts if their import is cut short. If a second
    Ctrl-C cuts it short all the same, later calls raise an ImportError that says what to do.
    """
    if name in _cut_short:
        raise ImportError(
            f"loading {name} was interrupted, which leaves its libraries half loaded; "
            "restart Python (in a notebook, restart the kernel)"
        )
    if name in sys.modules:
        # Unlike a look-up in sys.modules, this waits if another thread is still importing it.
        return importlib.import_module(name)
    with interrupt_held():
        try:
            return importlib.import_module(name)
        except KeyboardInterrupt:
            _cut_short.add(name)
            raise
