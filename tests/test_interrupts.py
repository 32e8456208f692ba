"""Ctrl-C, or a notebook's Stop button, at the worst moments."""

import signal
import sys
import threading
import time

import pytest

from workbench.backends.numba.engine import host
from workbench.plumbing.interrupts import interrupt_held

from support import run_python

STOP_DURING_AN_IMPORT = """
import signal, sys

class Stop:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            for _ in range({presses}):
                signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Stop())
for _ in range(2):
    try:
        print({call})
    except (KeyboardInterrupt, ImportError) as error:
        print(repr(error))
"""
DRAW = "wb.Generator(0).bits()"


@pytest.fixture(autouse=True)
def _usual_handler():
    """A process started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("module", "presses", "call", "afterwards"),
    [
        ("numba.core.dispatcher", 1, DRAW, str(0x6627E8D5)),
        ("numba.np.polynomial", 1, DRAW, str(0x6627E8D5)),  # imported by the first kernel
        ("scipy.stats._stats_py", 1, "wb.draws_needed(cdf_gap=0.01)", "189772"),
        ("numba.core.dispatcher", 2, DRAW, "restart the kernel"),
    ],
)
def test_stop_during_a_lazy_import(module, presses, call, afterwards):
    code = STOP_DURING_AN_IMPORT.format(module=module, presses=presses, call=call)
    first, second = run_python(code).splitlines()
    assert first == "KeyboardInterrupt()"
    assert afterwards in second


def test_a_held_interrupt_goes_to_the_program_s_own_handler():
    events = []
    signal.signal(signal.SIGINT, own := lambda *_: events.append("handled"))
    with interrupt_held():
        signal.raise_signal(signal.SIGINT)
        events.append("finished")
    assert events == ["finished", "handled"]
    assert signal.getsignal(signal.SIGINT) is own


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot signal one thread")
@pytest.mark.parametrize("presses", [1, 3])
def test_no_helper_writes_after_the_call_has_raised(monkeypatch, presses):
    monkeypatch.setattr(host.pool, "size", 2)
    caller, claimed, events = threading.get_ident(), threading.Event(), []

    def task(start, stop):
        if threading.get_ident() == caller:
            claimed.wait()
            return
        claimed.set()
        for _ in range(presses):
            time.sleep(0.05)  # the caller is now waiting for this chunk
            if not events:
                signal.pthread_kill(caller, signal.SIGINT)
        time.sleep(0.05)
        events.append("written")

    with pytest.raises(KeyboardInterrupt):
        host.for_each_chunk(2, 1, task)
    events.append("raised")
    assert events == ["written", "raised"]


def test_a_helper_s_error_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(host.pool, "size", 2)
    caller, claimed = threading.get_ident(), threading.Event()

    def task(start, stop):
        if threading.get_ident() != caller:
            claimed.set()
            raise MemoryError
        claimed.wait()

    with pytest.raises(MemoryError):
        host.for_each_chunk(2, 1, task)
