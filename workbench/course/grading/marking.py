"""Marking a class: every answer goes to one of a few judges, and comes back as an outcome."""

import os
import queue
import re
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workbench.course.exercises import EXERCISES, Outcome
from workbench.course.grading import judge, mystery, tasks
from workbench.course.grading.assignment import Assignment, read_secret
from workbench.course.grading.student import Limits
from workbench.course.grading.submissions import Submission
from workbench.processes import Worker, WorkerError

#: What a judge may take beyond its answer's limit, to start and to run the statistics.
_JUDGE_SECONDS = 120


@dataclass
class Marked:
    submission: Submission
    outcomes: dict[str, Outcome]
    sources: dict[str, str]

    @property
    def total(self) -> int:
        return sum(map(bool, self.outcomes.values()))


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _identify(submissions: list[Submission], students: list[str]) -> None:
    """By the name that the course system gave it, or else by the handout that it came from."""
    for own in submissions:
        named = [s for s in students if _words(s).strip() and _words(s) in _words(own.name)]
        named = [s for s in named if not any(s != o and _words(s) in _words(o) for o in named)]
        if len(named) == 1 and own.student != named[0]:
            own.notes += [f"It was made from the handout of {own.student}."] if own.student else []
            own.student = named[0]
        if own.notebooks and own.student not in students:
            own.notes.append("It matches nobody on the roster, so its mystery was not marked.")
    counts = Counter(own.student for own in submissions if own.student in students)
    for own in (own for own in submissions if counts[own.student or ""] > 1):
        own.notes.append(f"Another submission is also marked as that of {own.student}.")


class Marker:
    def __init__(
        self, folder: Path, private: Path | None, secret_file: Path, limits: Limits
    ) -> None:
        self.assignment = record = Assignment.load(folder)
        private = private or Path(os.path.normpath(folder / (record.private or "")))
        self._hidden = {name: (private / f"{name}.py").resolve() for name in record.hidden}
        if missing := [path for path in self._hidden.values() if not path.is_file()]:
            raise ValueError(
                f"the hidden check {missing[0]} is missing; name its folder with --private"
            )
        if unknown := record.functions.keys() - {*EXERCISES, *record.hidden, tasks.MYSTERY}:
            raise ValueError(f"this release has no exercise called {min(unknown)}")
        self._secret = read_secret(secret_file, record.secret_hash)[0] if record.students else b""
        self._limits = limits
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def _mark_one(self, marked: Marked, name: str) -> Outcome:
        own, fault = marked.submission, None
        if (work := own.find(name, self.assignment.functions[name])) is None:
            return Outcome(name, "wrong", "No cell answers it." if own.notebooks else "Not read.")
        marked.sources[name] = work.source
        if name == tasks.MYSTERY:
            if own.student is None or own.student not in self.assignment.students:
                return Outcome(name, "wrong", "We cannot tell whose sampler this is.")
            fault = mystery.fault_of(self._secret, own.student)
        job = partial(judge.mark, name, work, self._limits, self._hidden.get(name), fault)
        worker = self._idle.get()
        try:
            return worker.call(job, self._limits.seconds + _JUDGE_SECONDS)
        except (TimeoutError, WorkerError) as error:
            own.notes.append(f"Mark {name} by hand: its check {str(error).splitlines()[-1]}"[:300])
            return Outcome(name, "wrong", "The check could not finish.")
        finally:
            self._idle.put(worker)

    def _mark(self, submission: Submission) -> Marked:
        marked = Marked(submission, {}, {})
        for name in self.assignment.functions:
            if not self._is_stopping:
                marked.outcomes[name] = self._mark_one(marked, name)
        return marked

    def mark(
        self,
        submissions: list[Submission],
        jobs: int,
        progress: Callable[[list[Submission]], Iterable[Submission]],
    ) -> list[Marked]:
        if self.assignment.students:
            _identify(submissions, self.assignment.students)
        workers, self._is_stopping = [Worker() for _ in range(jobs)], False
        for worker in workers:
            self._idle.put(worker)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                results = pool.map(self._mark, submissions)
                return [next(results) for _ in progress(submissions)]
            finally:
                self._is_stopping = True
                pool.shutdown(cancel_futures=True)
                for worker in workers:
                    worker.stop()
