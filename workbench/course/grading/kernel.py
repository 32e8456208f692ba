"""The process that runs a student's notebook, cell by cell, through IPython as Jupyter does.

It holds no hidden check and gives no mark. It obeys a judge in another process (`judge.py`), and
where the notebook calls `check_exercise`, it lets that judge call the student's function. The
student's code can change anything here, so the judge believes nothing but the values returned.
`wire.py` lists the messages.
"""

import asyncio
import os
import pickle
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from workbench.course import exercises
from workbench.course.checks.answers import Answer, describe
from workbench.course.exercises import Outcome
from workbench.course.grading import confinement, wire

#: Jupyter's kernel adds these to IPython's own. None of them changes a variable.
_JUPYTER_MAGICS = ("autosave", "clear", "connect_info", "less", "man", "more", "qtconsole")
_judge: wire.Channel
#: Threads take turns to talk to the judge: those of the notebook, and those of an answer.
_notebook_lock = threading.RLock()
_answer_lock = threading.Lock()


@dataclass(frozen=True)
class Setup:
    """The first thing that a new kernel is told."""

    scratch: Path
    confined: bool
    megabytes: int
    processor_seconds: int
    functions: dict[str, str]  # the name of each exercise's function, by the exercise's name


@dataclass
class Callback:
    """A function that a check passes to an answer. The real one stays with the judge."""

    number: int

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _answer_lock:
            _judge.send_plain("callback", self.number, arguments, keywords)
            result, error = _judge.receive_pickle()
        if error is not None:
            raise error
        return result


class _Shell(InteractiveShell):
    """IPython with no screen, which says which statement it is at, and can leave some out."""

    statement = 0
    left_out: frozenset[int] = frozenset()

    async def run_code(
        self, code_obj: CodeType, result: Any = None, *, async_: bool = False
    ) -> bool:
        """IPython calls this for each top-level statement, and stops the cell if it is true."""
        self.statement += 1
        if self.statement in self.left_out:
            return False
        with _notebook_lock:
            _judge.send_plain("statement", self.statement)
        return bool(await super().run_code(code_obj, result, async_=async_))  # type: ignore[no-untyped-call]

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """Nobody would see it, and it is slow to make."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """Whatever `%matplotlib` asks for, figures stay in memory."""
        return None, "agg"

    def system(self, cmd: str) -> None:
        """A `!` command runs without the terminal that Jupyter would open for it."""
        self.system_raw(cmd)  # type: ignore[no-untyped-call]


def _new_shell() -> Any:
    config = Config()
    config.HistoryManager.enabled = False
    shell: Any = _Shell.instance(config=config, display_page=True)
    # Drawing a figure or a report takes most of a lesson's time, and changes no answer.
    shell.display_formatter.format = lambda *_, **__: ({}, {})
    shell.extension_manager.load_extension("storemagic")
    for name in _JUPYTER_MAGICS:
        shell.register_magic_function(lambda line: None, magic_name=name)
    # IPython would run a timed cell as one statement, and a loop in it would then cost it all.
    shell.register_magic_function(
        lambda line, cell: shell.run_cell(cell).raise_error(), "cell", "time"
    )
    return shell


async def _run_as_jupyter_does(shell: Any, source: str) -> Any:
    """Run a cell inside the event loop, which only a cell that has an `await` gives way to."""
    try:
        python = shell.transform_cell(source)
    except Exception:  # `run_cell` meets the same error, and reports it
        return shell.run_cell(source, store_history=True)
    if shell.should_run_async(source, transformed_cell=python):
        return await shell.run_cell_async(source, store_history=True, transformed_cell=python)
    return shell.run_cell(source, store_history=True)


def _reply(answer: Answer, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bytes:
    try:
        with np.errstate(all="ignore"):  # as in `check_exercise`
            return wire.encode("result", answer(*arguments, **keywords))
    except NotImplementedError:
        return wire.encode("open")
    except BaseException as error:
        types = [each.__name__ for each in type(error).__mro__]
        return wire.encode("error", types, describe(error).partition(": ")[2])


def _snapshot(argument: Any) -> bytes:
    try:
        return pickle.dumps(wire.state_of(argument))
    except Exception:  # the answer has put something into it that cannot be pickled
        return b""


def _call(answer: Answer, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    given = [*arguments, *keywords.values()]
    before = list(map(_snapshot, given))
    # `check_exercise` also calls an answer in a new thread, where settings such as PyTorch's
    # `no_grad` do not hold.
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(copy_context().run, _reply, answer, arguments, keywords).result()
    changed = {
        place: wire.state_of(argument)
        for place, argument in enumerate(given)
        if _snapshot(argument) != before[place]
    }
    _judge.send_plain("changed", changed)
    _judge.send_bytes(reply)


class _RunningNotebook:
    """The running notebook."""

    def __init__(self, functions: dict[str, str]) -> None:
        self._functions = functions
        self._shell = _new_shell()
        self._definitions: dict[str, Any] = {}
        self._is_being_judged = False

    def _be_judged(self, answer: Any) -> Outcome:
        """Make the calls that the judge asks for, until it gives its outcome."""
        self._is_being_judged = True
        try:
            while True:
                match _judge.receive_pickle():
                    case "call", arguments, keywords:
                        _call(answer, arguments, keywords)
                    case "outcome", Outcome() as outcome:
                        return outcome
        finally:
            self._is_being_judged = False

    def examine(self, name: str, answer: Any) -> Outcome | None:
        """The judge's outcome for a call of `check_exercise`, or None if it is not the judge's."""
        if name not in self._functions or self._is_being_judged:
            return None
        given = "nothing" if answer is None else "function" if callable(answer) else "value"
        with _notebook_lock:
            _judge.send_plain("check", name, given)
            return self._be_judged(answer)

    def _newly_defined(self) -> list[str]:
        """The exercises whose function's name has been given to a new function."""
        names = []
        for name, function in self._functions.items():
            value = self._shell.user_ns.get(function)
            if callable(value) and value is not self._definitions.get(name):
                self._definitions[name] = value
                names.append(name)
        return names

    async def _run(self, source: str, left_out: frozenset[int]) -> None:
        self._shell.statement = 0
        self._shell.left_out = left_out
        result = await _run_as_jupyter_does(self._shell, source)
        plt.close("all")  # as Jupyter does after each cell
        error = result.error_before_exec or result.error_in_exec
        with _notebook_lock:
            _judge.send_plain("done", describe(error) if error else "", self._newly_defined())

    async def obey(self) -> None:
        while True:
            match _judge.receive_pickle():
                case "cell", source, left_out:
                    await self._run(source, left_out)
                case "definition", name:
                    self._be_judged(self._definitions.get(name))


def _enter_scratch_folder(setup: Setup) -> None:
    """Make the scratch folder this process's whole world."""
    os.chdir(setup.scratch)
    for name in ("HOME", "USERPROFILE", "TMPDIR", "TEMP"):
        os.environ[name] = str(setup.scratch)
    tempfile.tempdir = None
    np.random.seed()  # noqa: NPY002  # or all forks of one process would draw the same numbers
    confinement.limit_resources(setup.megabytes, setup.processor_seconds)
    if setup.confined and sys.platform == "linux":
        readable = confinement.readable_paths()
        confinement.confine_on_linux(readable, setup.scratch, confinement.landlock_version())
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):  # needed only to start Python
        os.environ.pop(name, None)
    # As in Jupyter, a module beside the notebook comes just after the standard library.
    sys.path.insert(1, "")


def serve() -> None:
    """Run one notebook for the judge, who is at the other end of standard input and output."""
    global _judge
    _judge = wire.Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    if hasattr(os, "register_at_fork"):  # a copy of the notebook must not talk to the judge too
        os.register_at_fork(after_in_child=_judge.close)
    setup = _judge.receive_pickle()
    try:
        _enter_scratch_folder(setup)
        notebook = _RunningNotebook(setup.functions)
    except OSError as error:
        _judge.send_plain("unable", str(error))
        return
    exercises.examiner = notebook.examine
    _judge.send_plain("ready")
    asyncio.new_event_loop().run_until_complete(notebook.obey())
