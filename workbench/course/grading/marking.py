"""Marking a class: each submission goes to one of a few judges, and what is done is kept.

Each judgement is added to a journal as soon as it is made. A `grade` that was stopped finds the
journal, and marks only the notebooks that are not in it.
"""

import base64
import hashlib
import json
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import workbench
from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.exercises import EXERCISES, Outcome
from workbench.course.grading import mystery
from workbench.course.grading.assignment import Assignment
from workbench.course.grading.judge import Judgement, judge_notebook
from workbench.course.grading.matching import IdentityEvidence, Match
from workbench.course.grading.remote_kernel import TIMEOUTS_PER_NOTEBOOK, Rules
from workbench.course.grading.submissions import Notebook, Submission
from workbench.plumbing.processes import Worker, WorkerError

#: What a judge may take beyond its notebook's limit, to start and to run the statistics.
_JUDGE_SECONDS = 600
_JOURNAL_FORMAT = {"format": "workbench.journal", "version": 1}


@dataclass
class Marked:
    match: Match
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    #: Sentences for the teacher and the student both.
    remarks: list[str] = field(default_factory=list)
    #: The cells that raised, which are for the student alone.
    errors: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [*self.match.notes, *self.remarks]


class Journal:
    """Judgements by a digest of all that they depend on, with a line of JSON for each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reused = 0
        self._lock = threading.Lock()
        self._kept: dict[str, Judgement] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            try:
                entry = json.loads(line)
                if entry.items() >= _JOURNAL_FORMAT.items():
                    self._kept[entry["key"]] = self._judgement_from(entry["judgement"])
            except (AttributeError, KeyError, TypeError, ValueError):
                continue  # a full disk cut this line short, so its notebook is marked again

    @staticmethod
    def _judgement_from(stored: dict[str, Any]) -> Judgement:
        for part in ("outcomes", "shown"):
            stored[part] = {
                name: Outcome(**outcome | {"picture": base64.b64decode(outcome["picture"])})
                for name, outcome in stored[part].items()
            }
        return Judgement(**stored)

    def find(self, key: str) -> Judgement | None:
        with self._lock:
            self.reused += key in self._kept
            return self._kept.get(key)

    def add(self, key: str, judgement: Judgement) -> None:
        entry = _JOURNAL_FORMAT | {"key": key, "judgement": asdict(judgement)}
        line = json.dumps(entry, default=lambda picture: base64.b64encode(picture).decode())
        with self._lock, self.path.open("a") as file:
            file.write(f"\n{line}")  # on a new line, even after one that was cut short


def find_hidden_checks(folder: Path, record: Assignment, private: Path | None) -> dict[str, Path]:
    """The file of each hidden check, by its exercise. Some may have been added since `assign`."""
    private = private or record.private_folder(folder)
    paths = {name: ((private or folder) / f"{name}.py").resolve() for name in record.functions}
    hidden = {
        name: path
        for name, path in paths.items()
        if name in record.hidden or (private and name in EXERCISES and path.is_file())
    }
    if missing := [path for path in hidden.values() if not path.is_file()]:
        raise ValueError(
            f"the hidden check {missing[0]} is missing; name its folder with --private"
        )
    if unknown := record.functions.keys() - {*EXERCISES, *record.hidden, MYSTERY}:
        raise ValueError(f"this release has no exercise called {min(unknown)}")
    return hidden


def _exercises_held(judgement: Judgement) -> set[str]:
    """The exercises that a notebook is about.

    A lesson may happen to define a function with the name of another lesson's answer. So in a
    notebook that calls `check_exercise`, a lesson's exercise counts only if it is checked.
    """
    private = judgement.outcomes.keys() - EXERCISES.keys()
    return (judgement.shown.keys() | private) if judgement.shown else set(judgement.outcomes)


def _is_attempted(judgement: Judgement) -> bool:
    return any(judgement.outcomes[name].status != "open" for name in _exercises_held(judgement))


def _differences(notebook: Notebook, judgement: Judgement, exercises: Iterable[str]) -> list[str]:
    """A sentence for each mark that is not what the student saved."""
    sentences = []
    for name in exercises:
        saved = notebook.saved_ticks.get(name)
        outcome = judgement.outcomes.get(name)
        if saved is None or saved == bool(outcome):
            continue
        if not saved:
            sentences.append(f"{name} was saved with no tick, but passes in a run from the top.")
        elif judgement.shown.get(name):
            sentences.append(f"{name} was saved with a tick, but does not pass the hidden check.")
        else:
            sentences.append(f"{name} was saved with a tick, but gets none in a run from the top.")
    return sentences


class Marker:
    def __init__(
        self,
        record: Assignment,
        hidden: dict[str, Path],
        secret: bytes,
        rules: Rules,
        journal: Journal,
    ) -> None:
        self._record = record
        self._hidden = hidden
        self._secret = secret
        self._rules = rules
        self._journal = journal
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._is_stopping = False
        helpers = {helper for path in hidden.values() for helper in path.parent.glob("_*.py")}
        checks = [path.read_bytes() for path in (*hidden.values(), *sorted(helpers))]
        self._conditions = workbench.__version__, replace(rules, workspace=Path()), checks

    def _puzzle_of(self, match: Match) -> mystery.Puzzle | None:
        if match.student is None or (key := match.student.key) not in self._record.students:
            return None
        fault = mystery.fault_of(self._secret, key)
        draws = mystery.file_of(self._secret, key)
        return mystery.Puzzle(fault, draws, may_reveal=match.evidence >= IdentityEvidence.NAME)

    def _judge(
        self, notebook: Notebook, files: dict[str, bytes], puzzle: mystery.Puzzle | None
    ) -> Judgement:
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        inputs = self._conditions, notebook.cells, digests, puzzle
        key = hashlib.sha256(ascii(inputs).encode()).hexdigest()
        if kept := self._journal.find(key):
            return kept
        job = partial(judge_notebook, notebook.cells, files, self._rules, self._hidden, puzzle)
        seconds = self._rules.seconds * TIMEOUTS_PER_NOTEBOOK + _JUDGE_SECONDS
        worker = self._idle.get()
        try:
            if self._is_stopping:
                raise InterruptedError
            judgement = worker.call(job, seconds)
        except (TimeoutError, WorkerError) as error:
            cause = f"The marking failed: {str(error).splitlines()[-1]}"[:300]
            outcomes = {name: Outcome(name, "unmarked", cause) for name in self._record.functions}
            return Judgement(outcomes, interruptions=[cause])  # not kept, so that it is tried again
        finally:
            self._idle.put(worker)
        self._journal.add(key, judgement)
        return judgement

    def _chosen(
        self, submission: Submission, puzzle: mystery.Puzzle | None
    ) -> list[tuple[Notebook, Judgement]]:
        """The newest notebook with an attempt in it, and any that hold only other exercises.

        So two versions of a notebook are never mixed, but two lessons make one homework.
        """
        chosen = []
        untouched = []
        held: set[str] = set()
        for notebook in submission.notebooks:
            if held >= self._record.functions.keys():
                break
            judgement = self._judge(notebook, submission.files_beside(notebook), puzzle)
            if not _is_attempted(judgement):
                untouched.append((notebook, judgement))
            elif not held & _exercises_held(judgement):
                chosen.append((notebook, judgement))
                held |= _exercises_held(judgement)
        return chosen or untouched[:1]

    def _mark(self, match: Match) -> Marked:
        submission = match.submission
        puzzle = self._puzzle_of(match)
        chosen = self._chosen(submission, puzzle)
        marked = Marked(match, remarks=list(submission.remarks))
        if not submission.notebooks and not submission.remarks:
            marked.remarks.append("It holds no notebook (.ipynb).")
        if len(submission.notebooks) > 1:
            paths = [notebook.upload.path for notebook in submission.notebooks]
            names = " and ".join(
                f"{upload.path} in {upload.outer_name}"
                if paths.count(upload.path) > 1
                else upload.path
                for upload in (notebook.upload for notebook, _ in chosen)
            )
            count = len(submission.notebooks)
            marked.remarks.append(f"Of {count} notebooks, the marks are those of {names}.")
            dates = [notebook.upload.recency[:2] for notebook in submission.notebooks]
            if len(chosen) == 1 and dates.count(chosen[0][0].upload.recency[:2]) > 1:
                marked.remarks.append("Another has the same date, so it may not be the newest.")
        for notebook, judgement in chosen:
            marked.errors += judgement.errors
            marked.remarks += judgement.interruptions
            marked.remarks += _differences(notebook, judgement, self._record.functions)

        for name in self._record.functions:
            holders = [judgement for _, judgement in chosen if name in judgement.outcomes]
            holders.sort(key=lambda judgement: name not in _exercises_held(judgement))
            missing = Outcome(name, "wrong", "No cell answers it." if chosen else "Not read.")
            marked.outcomes[name] = holders[0].outcomes[name] if holders else missing
            marked.sources[name] = holders[0].sources.get(name, "") if holders else ""
        is_answered = marked.sources.get(MYSTERY) and marked.outcomes[MYSTERY].status != "open"
        if is_answered and puzzle is None:
            doubt = "It is not yet known whose sampler this is."
            marked.outcomes[MYSTERY] = Outcome(MYSTERY, "unmarked", doubt)
            if match.student is not None:
                match.notes.append(f"{match.student.key} was given no mystery by assign.")
        return marked

    def mark(
        self, matches: list[Match], jobs: int, progress: Callable[[list[Match]], Iterable[Match]]
    ) -> list[Marked]:
        workers = [Worker() for _ in range(jobs)]
        for worker in workers:
            self._idle.put(worker)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                results = pool.map(self._mark, matches)
                return [next(results) for _ in progress(matches)]
            finally:
                self._is_stopping = True
                for worker in workers:
                    worker.interrupt()
                pool.shutdown(cancel_futures=True)
                for worker in workers:
                    worker.stop()
