"""Starting and ending the kernels that run students' notebooks.

A kernel starts with an environment that we write, and has never held anything of the teacher's.
Importing the libraries takes seconds, so on Linux a server imports them once, and forks a kernel
for each run. The server also ends that kernel's whole process group: when the kernel ends, when
the judge says so, or when the judge has gone. Elsewhere each kernel is a new Python.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import matplotlib

from workbench.course.grading import confinement, kernel, wire

_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH")
_POLL_SECONDS = 0.02
_ADOPT_ORPHANS = 36  # prctl's PR_SET_CHILD_SUBREAPER


class Process(NamedTuple):
    """A running kernel. `end` must be called once. It stops it, and returns its exit code."""

    channel: wire.Channel
    end: Callable[[], int]


def _environment(home: Path) -> dict[str, str]:
    """All the variables of a new Python. Of the teacher's, it gets those that it needs to start."""
    # Without a copy of its list of fonts, Matplotlib would spend seconds on making another.
    (settings := home / ".matplotlib").mkdir(exist_ok=True)
    for fonts in Path(matplotlib.get_cachedir()).glob("fontlist-*.json"):
        shutil.copyfile(fonts, settings / fonts.name)
    libraries = [
        Path(os.__file__).parent,
        confinement.PACKAGE.parent,
        *confinement.library_folders(),
    ]
    programs = [Path(sys.executable).parent, Path(sys.base_prefix, "Library", "bin"), os.defpath]
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "WORKBENCH_NUM_THREADS")
    return {
        **{name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(threads, "1"),
        "PATH": os.pathsep.join(map(str, programs)),
        "PYTHONPATH": os.pathsep.join(map(str, libraries)),
        "PYTHONUTF8": "1",
        "MPLBACKEND": "agg",
        "MPLCONFIGDIR": str(settings),
        "PIP_NO_INDEX": "1",  # or a `%pip install` would wait for the network
        # It gives the same bits, and confined code could keep no compiled kernel for the next run.
        "WORKBENCH_BACKEND": "numpy",
    }


def _command(function: Callable[[], None]) -> list[str]:
    module = function.__module__
    return [sys.executable, "-P", "-c", f"import {module}; {module}.{function.__name__}()"]


def spawn_kernel(setup: kernel.Setup) -> Process:
    command = _command(kernel.serve)
    if setup.confined and sys.platform == "darwin":
        readable = confinement.readable_paths()
        command = confinement.confined_on_macos(command, readable, setup.scratch)
    elif setup.confined and sys.platform != "linux":
        raise OSError("only Linux and macOS have a way to confine it")
    child = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=setup.scratch,
        env=_environment(setup.scratch),
        start_new_session=True,
    )

    def end() -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)  # one that is ending by itself keeps its own exit code
        with contextlib.suppress(AttributeError, OSError):  # Windows has no process groups
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        return child.wait()

    assert child.stdout is not None
    assert child.stdin is not None
    return Process(wire.Channel(child.stdout, child.stdin), end)


def _become_a_kernel(connection: int) -> None:
    try:
        os.setsid()
        os.dup2(connection, 0)  # which also closes this process's way to the server's judge
        os.dup2(connection, 1)
        os.close(connection)
        kernel.serve()
    finally:
        os._exit(1)


def _watch(pid: int, judge: socket.socket) -> int:
    """Wait until the kernel ends or the judge speaks. Then end its group, and return its code."""
    # The kernel is not yet collected, so no other process can have been given its number.
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if select.select([judge], [], [], _POLL_SECONDS)[0]:
            break
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):  # it had not yet made its group
        os.killpg(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-pid, 0)
    return os.waitstatus_to_exitcode(status)


def _serve_forks() -> None:
    """The server. Its standard input is a socket, on which the judge sends "start" and "end"."""
    judge = socket.socket(fileno=0)
    # A kernel's orphans become this process's children, so that it can wait until all have gone.
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    with contextlib.suppress(ConnectionError):  # the judge has gone
        while connections := socket.recv_fds(judge, len(b"start"), 1)[1]:
            if (pid := os.fork()) == 0:
                _become_a_kernel(connections[0])
            os.close(connections[0])
            code = _watch(pid, judge)
            judge.recv(len(b"end"))
            judge.send(str(code).encode())


class ForkServer:
    """The judge's end of a server, which runs one kernel at a time, and ends with the judge."""

    def __init__(self, workspace: Path) -> None:
        home = Path(tempfile.mkdtemp(dir=workspace))
        self._server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                _command(_serve_forks),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd=home,
                env=_environment(home),
                start_new_session=True,  # so that it outlives a Ctrl-C, and can tidy up
            )

    def fork_kernel(self) -> Process:
        ours, theirs = socket.socketpair()
        with ours, theirs:  # the two files below keep our end open
            socket.send_fds(self._server, [b"start"], [theirs.fileno()])
            return Process(wire.Channel(ours.makefile("rb"), ours.makefile("wb")), self._end)

    def _end(self) -> int:
        self._server.send(b"end")
        return int(self._server.recv(16))
