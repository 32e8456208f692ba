"""Two trials that come before any marking: of the confinement, and of the hidden checks.

The confinement is proved by trying each thing that it forbids. The attempts run as a student's
cells would. They are aimed at a file and at two sockets that the trial itself makes, and they read,
but never write, the teacher's real files.

The hidden checks are tried on the model answers, since one that fails those would fail a class.
"""

import socket
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.course.exercises import Outcome
from workbench.course.grading import assignment
from workbench.course.grading.judge import judge_notebook
from workbench.course.grading.remote_kernel import CannotStart, KernelLost, Rules, new_kernel
from workbench.plumbing.processes import Worker, WorkerError

_SECONDS_FOR_A_TRIAL = 600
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


def why_not_confined(rules: Rules, private: list[Path]) -> str:
    """Why a notebook cannot be confined on this machine, or "" if it can."""
    try:
        possible = escapes(rules, private)
    except CannotStart as error:
        return str(error)
    return f"in a trial it could still {', '.join(possible)}" if possible else ""


def _failure_of_a_model_answer(cells: list[str], rules: Rules, hidden: Mapping[str, Path]) -> str:
    judgement = judge_notebook(cells, {}, rules, hidden, None)
    for name, path in hidden.items():
        if not (outcome := judgement.outcomes.get(name)):
            cause = [outcome.hint if outcome is not None else "", *judgement.interruptions]
            return f"the check in {path} does not pass the solution: {' '.join(cause).strip()}"
    return ""


def _in_a_new_process(trial: Callable[[], str]) -> str:
    """A judge limits its own memory and keeps a server, so it needs a process that then ends."""
    worker = Worker()
    try:
        return worker.call(trial, _SECONDS_FOR_A_TRIAL)
    except (TimeoutError, WorkerError) as error:
        return f"the trial failed: {str(error).splitlines()[-1]}"
    finally:
        worker.stop()


def require_confinement(rules: Rules, private: list[Path]) -> None:
    patient = replace(rules, seconds=_SECONDS_FOR_A_TRIAL)
    if cause := _in_a_new_process(partial(why_not_confined, patient, private)):
        raise ValueError(
            f"your students' code cannot be confined here: {cause}.\n"
            "Mark on Linux 5.13 or later (on Windows, in WSL 2), with the course outside Python's "
            "own folders. Or pass --unconfined, which lets that code read and change your files, "
            "and use the network."
        )


def require_sound_checks(rules: Rules, hidden: Mapping[str, Path]) -> None:
    """Mark the model answers as a student's would be, with only plain data coming back."""
    if not hidden:
        return
    models = [assignment.with_hidden_check(path) for path in hidden.values()]
    cells = [assignment.PRELUDE, *(task.source for task in models)]
    own_rules = replace(rules, functions={task.name: task.function for task in models})
    if failure := _in_a_new_process(partial(_failure_of_a_model_answer, cells, own_rules, hidden)):
        raise ValueError(failure)
