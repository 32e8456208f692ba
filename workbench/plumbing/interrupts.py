"""Surviving Ctrl-C, or a notebook's Stop button, during work that cannot be left half done."""

import ctypes
import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType

_cut_short: set[str] = set()


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Put a first Ctrl-C off until the block ends. A second one acts at once."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    held: list[FrameType | None] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if held:
            usual(number, held.pop())
        else:
            held.append(frame)

    try:
        signal.signal(signal.SIGINT, hold)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            usual(signal.SIGINT, held.pop())


def raise_in_thread(thread: int, error: type[BaseException]) -> None:
    """Make a thread raise at its next line of Python. Native code is not interrupted."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


def import_whole(name: str) -> ModuleType:
    """Import a module. Numba and SciPy stay broken for good if their import is cut short."""
    if name in _cut_short:
        raise ImportError(
            f"loading {name} was interrupted, which leaves its libraries half loaded; "
            "restart Python (in a notebook, restart the kernel)"
        )
    if name in sys.modules:
        return importlib.import_module(name)  # waits, if another thread is still importing it
    with interrupt_held():
        try:
            return importlib.import_module(name)
        except KeyboardInterrupt:
            _cut_short.add(name)
            raise
