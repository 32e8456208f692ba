"""Running someone else's code in a child process, so that a hang or a crash ends only that."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")
Tell = Callable[[Any], None]

_SECONDS_TO_END = 10


class Stopped(Exception):
    """The child hung or died. The message goes on from a subject, as in "a call ..."."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _child(pipe: Connection, task: Callable[[Tell], Any]) -> None:
    try:
        pipe.send(("result", task(lambda news: pipe.send(("news", news)))))
    except Exception as error:
        pipe.send(("error", error))


def _ending(code: int | None) -> str:
    names: dict[int | None, str] = {-number: number.name for number in signal.Signals}
    return f"signal {names[code]}" if code in names else f"exit status {code}"


def run_apart(task: Callable[[Tell], T], hear: Tell, patience: Callable[[], float]) -> T:
    """Return or raise what task(tell) does in a new process. What it tells, `hear` gets here.

    It is killed after `patience()` seconds without news.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(theirs, task))
    child.start()
    theirs.close()
    try:
        while True:
            try:
                if not ours.poll(seconds := patience()):
                    raise Stopped("hang", f"did not return within {seconds:g} s")
                kind, content = ours.recv()
            except (EOFError, OSError):  # on Windows, even polling a dead child raises
                child.join(_SECONDS_TO_END)
                raise Stopped("crash", f"crashed, with {_ending(child.exitcode)}") from None
            if kind == "error":
                raise content
            if kind == "result":
                return content  # type: ignore[no-any-return]
            hear(content)
    finally:
        child.kill()
        child.join()
