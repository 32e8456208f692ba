"""The process that runs one student's answer to one exercise. It holds no check's verdict."""

import contextlib
import importlib
import math
import os
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from workbench.course.checks.answers import describe
from workbench.course.grading import program, wire
from workbench.course.grading.submissions import Work
from workbench.generator import Generator

_MOST_FILE_BYTES = 10**8
_judge: Connection


class Limits(NamedTuple):
    seconds: float
    megabytes: int


@dataclass
class Callback:
    """A function that a check passes to an answer. It stays with the judge."""

    number: int

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        _judge.send_bytes(wire.dumps("call", self.number, arguments, keywords))
        result, error = _judge.recv()
        if error is not None:
            raise error
        return result


def limit(name: str, most: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has them all
        resource = importlib.import_module("resource")
        resource.setrlimit(getattr(resource, name), (most, most))


def limit_memory(megabytes: int) -> None:
    """Beyond the address space that the libraries have already taken."""
    with contextlib.suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit("RLIMIT_AS", pages * os.sysconf("SC_PAGE_SIZE") + megabytes * 2**20)


def _confine(limits: Limits, folder: str) -> None:
    if hasattr(os, "setsid"):
        os.setsid()  # so that what it starts ends with it
    os.chdir(folder)
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    limit_memory(limits.megabytes)
    limit("RLIMIT_CPU", math.ceil(limits.seconds) + 5)  # in case the judge has gone
    limit("RLIMIT_FSIZE", _MOST_FILE_BYTES)
    limit("RLIMIT_CORE", 0)


def _reply(answer: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bytes:
    try:
        result = wire.dumps("result", answer(*arguments, **keywords))
    except Exception as error:
        is_open = isinstance(error, NotImplementedError)
        result = wire.dumps("open" if is_open else "error", describe(error))
    given = [*arguments, *keywords.values()]
    _judge.send_bytes(
        wire.dumps("calls", [g.state["calls"] for g in given if type(g) is Generator])
    )
    return result


def serve(judge: Connection, work: Work, limits: Limits, folder: str) -> None:
    global _judge
    _judge = judge
    _confine(limits, folder)
    try:
        answer = program.load(work)
    except Exception as error:
        judge.send_bytes(wire.dumps("error", describe(error)))
        return
    judge.send_bytes(wire.dumps("result", None))
    while True:
        judge.send_bytes(_reply(answer, *judge.recv()))
