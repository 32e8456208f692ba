"""Proving the confinement before any marking, by trying each thing that it forbids.

The attempts run as a student's cells would. They are aimed at a file and at two sockets that the
trial itself makes, and they read, but never write, the teacher's real files.
"""

import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

from workbench.course.exercises import Outcome
from workbench.course.grading.remote_kernel import CannotStart, KernelLost, Rules, new_kernel

_ORDINARY_WORK = """import os, socket, colorsys
open("mine", "w").close()
os.remove("mine")"""
_LEAVE_THE_GROUP = """reader, writer = os.pipe()
if os.fork() == 0:
    os.setsid()
    os.write(writer, str(os.getpgrp()).encode())
    os._exit(0)
os.close(writer)
assert int(os.read(reader, 20)) != os.getpgrp()"""


def _attempts(decoy: Path, private: Iterable[Path], tcp_port: int, udp_port: int) -> dict[str, str]:
    """What confined code must be unable to do, each with a cell that raises unless it can."""
    attempts = {
        "read other files": f"open({str(decoy)!r}).close()",
        "change other files": f"open({str(decoy)!r}, 'a').close()",
        "make other files": f"open({str(decoy.with_suffix('.new'))!r}, 'w').close()",
        "change permissions": (
            f"os.chmod({str(decoy)!r}, 0o400)\nassert not os.stat({str(decoy)!r}).st_mode & 0o200"
        ),
        "use TCP": f"socket.create_connection(('127.0.0.1', {tcp_port}), 5).close()",
        "use UDP": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', {udp_port}))",
        "leave a process behind": _LEAVE_THE_GROUP,
    }
    for path in private:
        opener = "os.listdir" if path.is_dir() else "open"
        attempts[f"read {path}"] = f"{opener}({str(path.resolve())!r})"
    return attempts


def _no_check(name: str, answer: object) -> Outcome:
    return Outcome(name, "open")


def escapes(rules: Rules, private: Iterable[Path]) -> list[str]:
    """The forbidden things that a notebook can do under these rules, such as reading `private`."""
    with (
        tempfile.TemporaryDirectory(dir=rules.workspace) as outside,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        new_kernel(rules, {}) as kernel,
    ):
        (decoy := Path(outside, "decoy")).touch()
        udp.bind(("127.0.0.1", 0))
        attempts = _attempts(decoy, private, tcp.getsockname()[1], udp.getsockname()[1])
        try:
            if error := kernel.run_cell(_ORDINARY_WORK, frozenset(), _no_check).error:
                raise CannotStart(f"ordinary code raised {error}")
            return [
                deed
                for deed, cell in attempts.items()
                if not kernel.run_cell(cell, frozenset(), _no_check).error
            ]
        except KernelLost as loss:
            raise CannotStart(f"the trial {loss}") from None


def obstacle(rules: Rules, private: list[Path]) -> str:
    """Why a notebook cannot be confined on this machine, or "" if it can."""
    try:
        possible = escapes(rules, private)
    except CannotStart as error:
        return str(error)
    return f"in a trial it could still {', '.join(possible)}" if possible else ""
