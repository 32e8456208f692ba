"""The judge's side of a kernel: running its cells and calling its functions, against a clock.

Nothing that a kernel does can hang the judge or raise in it. A kernel that takes too long, ends,
or sends what ours never would is stopped, and is then called *lost*.
"""

import contextlib
import functools
import math
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workbench.course.checks.collisions import Watched
from workbench.course.exercises import Outcome
from workbench.course.grading import launcher, wire
from workbench.course.grading.kernel import Callback, Setup
from workbench.plumbing.processes import describe_exit

_SECONDS_TO_START = 300
_TICK_SECONDS = 0.05
#: All the runs of one notebook may take this many times the limit for one cell.
TIMEOUTS_PER_NOTEBOOK = 30


@dataclass(frozen=True)
class Rules:
    """How every notebook of one homework is run."""

    functions: dict[str, str]  # the name of each exercise's function, by the exercise's name
    workspace: Path  # where the scratch folders go
    confined: bool = True
    seconds: float = 60  # for one cell, and for all the calls of one check
    megabytes: int = 2048


class KernelLost(Exception):
    """The kernel has been stopped. The message completes a sentence that begins "Your cell"."""


class CannotStart(Exception):
    """No kernel can be started under these rules, and the message says why."""


class CellResult(NamedTuple):
    error: str
    defined: list[str]  # the exercises whose function the cell defined


class RemoteKernel:
    def __init__(self, process: launcher.Process, rules: Rules) -> None:
        self.rules = rules
        self.lost: KernelLost | None = None
        #: The number, within the running cell, of the last statement that began.
        self.statement = 0
        self._process = process
        self._deadline = math.inf
        self._is_late = False
        self._exit_code: int | None = None
        self._ending = threading.Lock()
        threading.Thread(target=self._watch_the_clock, daemon=True).start()

    def _watch_the_clock(self) -> None:
        """Ending a late kernel closes its connection, which wakes a judge who is waiting on it."""
        while self._exit_code is None:
            if time.monotonic() > self._deadline:
                self._is_late = True
                self.end()
            time.sleep(_TICK_SECONDS)

    def end(self) -> int:
        with self._ending:
            if self._exit_code is None:
                self._exit_code = self._process.end()
            return self._exit_code

    @contextlib.contextmanager
    def talking(self, seconds: float) -> Iterator[wire.Channel]:
        """Give the block this long for its messages. Any failure in it loses the kernel."""
        if self.lost:
            raise self.lost
        self._deadline = time.monotonic() + seconds
        try:
            yield self._process.channel
        except Exception as error:
            code = self.end()
            if self._is_late:
                self.lost = KernelLost(f"was stopped after {self.rules.seconds:g} s")
            elif isinstance(error, EOFError | OSError):
                self.lost = KernelLost(f"crashed or exited, with {describe_exit(code)}")
            else:
                self.lost = KernelLost("crashed or exited, with no readable result")
            raise self.lost from None
        finally:
            self._deadline = math.inf

    def _next_event(self, seconds: float) -> CellResult | tuple[str, str]:
        """Wait until the running cell ends, or asks for a check of an exercise."""
        with self.talking(seconds) as channel:
            while True:
                match channel.receive_plain():
                    case "statement", int(number):
                        self.statement = number
                    case "check", str(name), str(given) if name in self.rules.functions:
                        return name, given
                    case "done", str(error), list(defined):
                        known = [name for name in self.rules.functions if name in defined]
                        return CellResult(error[:300], known)
                    case _:
                        raise ValueError

    def run_cell(
        self, source: str, left_out: frozenset[int], check: Callable[[str, Any], Outcome]
    ) -> CellResult:
        """Run a cell, less the statements `left_out`. `check` stands in for `check_exercise`."""
        self.statement = 0
        self._send(("cell", source, left_out))
        deadline = time.monotonic() + self.rules.seconds
        checked = set()
        while not isinstance(event := self._next_event(deadline - time.monotonic()), CellResult):
            name, given = event
            start = time.monotonic()
            answer = {"function": RemoteAnswer(self), "nothing": None}.get(given, "a value")
            self._send(("outcome", check(name, answer)))
            # A check has a limit of its own. A repeated one is on the cell's clock, or a loop
            # around `check_exercise` would never be stopped.
            if name not in checked:
                checked.add(name)
                deadline += time.monotonic() - start
            elif time.monotonic() > deadline:
                self._is_late = True
                self.end()
        return event

    def check_definition(self, name: str, check: Callable[[str, Any], None]) -> None:
        """Between cells, have `check` try the function that was last defined for `name`."""
        self._send(("definition", name))
        check(name, RemoteAnswer(self))
        self._send(("outcome", Outcome(name, "unmarked")))

    def _send(self, message: Any) -> None:
        with self.talking(self.rules.seconds) as channel:
            channel.send_pickle(message)


class RemoteAnswer:
    """A student's function, which a check can call as if it were in the judge's process."""

    def __init__(self, kernel: RemoteKernel) -> None:
        self.kernel = kernel
        self.met_an_undefined_name = False
        self._seconds_left = kernel.rules.seconds
        self._callbacks: list[Callable[..., Any]] = []

    def _sendable(self, value: Any) -> Any:
        if isinstance(value, Watched):
            return Watched(int(value), self._sendable(value.record))
        if not callable(value) or isinstance(value, type):
            return value
        self._callbacks.append(value)
        return Callback(len(self._callbacks) - 1)

    def _call_back(self, number: int, arguments: Any, keywords: Any) -> tuple[Any, Any]:
        try:
            return self._callbacks[number](*arguments, **keywords), None
        except Exception as error:
            return None, error

    def _exchange(self, request: bytes, given: list[Any]) -> Any:
        """Send a call, and return its result, or the exception that stands for the student's."""
        with self.kernel.talking(self._seconds_left) as channel:
            channel.send_bytes(request)
            while True:
                match channel.receive_plain():
                    case "callback", number, arguments, keywords:
                        channel.send_pickle(self._call_back(number, arguments, keywords))
                    case "changed", dict(states):  # the answer had copies of our arguments
                        for place, state in states.items():
                            wire.restore(given[place], state)
                    case "result", result:
                        return result
                    case ["open"]:
                        return NotImplementedError()
                    case "error", list(types), str(message):
                        error = wire.exception_like(types, message)
                        self.met_an_undefined_name |= isinstance(error, NameError)
                        return error
                    case _:
                        raise ValueError

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        named = {name: self._sendable(value) for name, value in keywords.items()}
        request = pickle.dumps(("call", tuple(map(self._sendable, arguments)), named))
        start = time.monotonic()
        result = self._exchange(request, [*arguments, *keywords.values()])
        self._seconds_left -= time.monotonic() - start
        if isinstance(result, Exception):
            raise result
        return result


@functools.cache
def _fork_server(workspace: Path) -> launcher.ForkServer:
    return launcher.ForkServer(workspace)


def _launch(setup: Setup, workspace: Path) -> launcher.Process:
    try:
        if sys.platform == "linux":
            return _fork_server(workspace).fork_kernel()
        return launcher.spawn_kernel(setup)
    except OSError as error:
        raise CannotStart(str(error)) from None


@contextlib.contextmanager
def new_kernel(rules: Rules, files: Mapping[str, bytes]) -> Iterator[RemoteKernel]:
    """A kernel in a new scratch folder that holds these files. Both are gone after the block."""
    with tempfile.TemporaryDirectory(dir=rules.workspace, ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            # One system allows names that another refuses. A full disk is still reported.
            with contextlib.suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
        processor_seconds = math.ceil(rules.seconds * (TIMEOUTS_PER_NOTEBOOK + 2)) + 60
        setup = Setup(
            Path(folder), rules.confined, rules.megabytes, processor_seconds, rules.functions
        )
        process = _launch(setup, rules.workspace)
        kernel = RemoteKernel(process, rules)
        try:
            try:
                with kernel.talking(_SECONDS_TO_START) as channel:
                    channel.send_pickle(setup)
                    greeting, *cause = channel.receive_plain()
            except KernelLost as loss:
                raise CannotStart(f"the process for a notebook {loss}") from None
            if greeting != "ready":
                raise CannotStart(*cause)
            yield kernel
        finally:
            kernel.end()
            process.channel.close()
