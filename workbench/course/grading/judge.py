"""The process that runs the checks. It never runs students' code, but calls it in another."""

import contextlib
import functools
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from workbench.course.checks import time_limit
from workbench.course.checks.collisions import Watched
from workbench.course.exercises import Outcome, outcome_of
from workbench.course.grading import mystery, student, tasks, wire
from workbench.course.grading.student import Callback, Limits
from workbench.course.grading.submissions import Work
from workbench.generator import Generator
from workbench.processes import ending


class _Remote:
    """An answer in a process of its own. Once it is `lost`, every call raises."""

    def __init__(self, work: Work, limits: Limits, folder: str) -> None:
        context = _context(limits.megabytes)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=student.serve, args=(theirs, work, limits, folder))
        self._process.start()
        theirs.close()
        self._limits, self._seconds_left, self.lost = limits, limits.seconds, ""
        self._callbacks: list[Callable[..., Any]] = []

    def _sendable(self, value: Any) -> Any:
        if isinstance(value, Watched):
            return Watched(int(value), self._sendable(value.record))
        if not callable(value) or isinstance(value, type):
            return value
        self._callbacks.append(value)
        return Callback(len(self._callbacks) - 1)

    def _call_back(self, number: int, arguments: Any, keywords: Any) -> None:
        try:
            self._pipe.send((self._callbacks[number](*arguments, **keywords), None))
        except Exception as error:
            self._pipe.send((None, error))

    def _exchange(self, request: Any, generators: list[Generator]) -> tuple[str, Any]:
        deadline = time.monotonic() + self._seconds_left
        if request is not None:
            self._pipe.send(request)
        while (left := deadline - time.monotonic()) > 0 and self._pipe.poll(left):
            sort, *content = wire.loads(self._pipe.recv_bytes(wire.MOST_BYTES))
            if sort == "call":
                self._call_back(*content)
            elif sort == "calls":  # the answer drew from copies
                for rng, calls in zip(generators, content[0], strict=True):
                    rng.__setstate__(rng.__getstate__() | {"calls": calls})
            else:
                self._seconds_left = deadline - time.monotonic()
                return sort, content[0]
        raise TimeoutError

    def hear(self, request: Any = None, *generators: Generator) -> tuple[str, Any]:
        if not self.lost:
            try:
                return self._exchange(request, list(generators))
            except TimeoutError:
                self.lost = f"It was stopped after {self._limits.seconds:g} s. Is there a loop?"
            except Exception:  # the process has ended, or sends what ours never would
                self._process.join(1)
                code = self._process.exitcode
                how = "sent no readable result" if code is None else f"ended, with {ending(code)}"
                self.lost = f"Your code crashed or exited: its process {how}."
        raise RuntimeError(self.lost)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        generators = [each for each in (*arguments, *keywords.values()) if type(each) is Generator]
        named = {name: self._sendable(value) for name, value in keywords.items()}
        sort, content = self.hear((tuple(map(self._sendable, arguments)), named), *generators)
        if sort == "result":
            return content
        if sort == "open":
            raise NotImplementedError
        name, _, message = str(content).partition(": ")
        raise type(name.replace("\0", ""), (Exception,), {})(message)

    def stop(self) -> None:
        with contextlib.suppress(AttributeError, OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._pipe.close()


@functools.cache
def _context(megabytes: int) -> Any:
    """Forks come from a server that has imported the libraries, and has seen no hidden check."""
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "WORKBENCH_NUM_THREADS")
    os.environ.update(dict.fromkeys(threads, "1"), MPLBACKEND="agg")
    student.limit_memory(2 * megabytes + 4096)  # an answer can ask a callback for any size
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([student.__name__, "workbench.cli"])
    return context


def mark(
    name: str, work: Work, limits: Limits, private: Path | None, fault: mystery.Fault | None
) -> Outcome:
    time_limit.LIMITED_ELSEWHERE.set(True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        answer = _Remote(work, limits, folder)
        try:
            with contextlib.suppress(RuntimeError):
                sort, content = answer.hear()
                if sort != "result":
                    return Outcome(name, "wrong", f"Your cell did not run: {content}")
            if fault is None:
                outcome = tasks.judge(name, private, answer)
            else:
                outcome = outcome_of(name, partial(mystery.check, fault), answer)
        finally:
            answer.stop()
    return Outcome(name, "wrong", answer.lost) if answer.lost else outcome
