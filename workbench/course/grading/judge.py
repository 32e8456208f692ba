"""Marking one notebook, so that each mark equals what a run from the top shows.

The judge has a kernel run the notebook's cells in order. An exercise's *moment* is the last call
of `check_exercise` for it; or, with no such call, the end of the last cell that defines its
function. The function is judged as it is at that moment, whatever later cells do to it.

Which call is the last is known only afterwards, so there may be two runs:

1. The first answers every `check_exercise` with the public check, just as the student saw it.
2. The second is for the exercises that have a hidden check, or no call. It stops at each one's
   moment, and judges in full. A hidden check thus gives one verdict, which the notebook never
   hears, so no code can feel its way to the answer.

A cell that raises is passed over. If a statement hangs or crashes the kernel, the run starts again
without that statement. If an answer does so under a check, it starts again with that check failed.
Either way, only what depends on the faulty code is lost.
"""

import contextlib
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.course.checks import time_limit
from workbench.course.checks.answers import describe
from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.exercises import Outcome, check_exercise
from workbench.course.grading import confinement, hidden_checks, mystery, remote_kernel
from workbench.course.grading.remote_kernel import KernelLost, RemoteAnswer, RemoteKernel, Rules

#: Stands for a whole cell among the numbers of its statements, which count from 1.
_WHOLE_CELL = 0


class Moment(NamedTuple):
    cell: int
    call: int | None  # which of the cell's checks of the exercise, or None for the cell's end


@dataclass
class Judgement:
    """What the judge found in one notebook. An exercise that it does not hold has no outcome."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    #: What the last `check_exercise` showed, for the exercises that have one.
    shown: dict[str, Outcome] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    #: A sentence for each cell that raised, and for each that was not run in full.
    errors: list[str] = field(default_factory=list)
    interruptions: list[str] = field(default_factory=list)


class _Restart(Exception):
    """The kernel is lost, and the cause has been recorded so that the next run avoids it."""


class _NotebookOutOfTime(Exception):
    """The notebook's runs have together taken too long."""


def _lost_answer(name: str, loss: KernelLost) -> Outcome:
    return Outcome(name, "wrong", f"Your function {loss}.")


class _NotebookJudge:
    """Marks one notebook, and runs it again without whatever has hung or crashed its kernel."""

    def __init__(
        self,
        cells: Sequence[str],
        files: Mapping[str, bytes],
        rules: Rules,
        full_checks: Mapping[str, Callable[[Any], Outcome]],
    ) -> None:
        self._cells = cells
        self._files = files
        self._rules = rules
        self._full_checks = full_checks
        self._deadline = time.monotonic() + rules.seconds * remote_kernel.TIMEOUTS_PER_NOTEBOOK
        self._judgement = Judgement()

        # What has lost a kernel, and must not be tried again.
        self._left_out: dict[int, set[int]] = defaultdict(set)
        self._lost_checks: dict[tuple[str, Moment], Outcome] = {}
        # What the first run finds.
        self._last_calls: dict[str, Moment] = {}
        self._defining_cells: dict[str, list[int]] = defaultdict(list)
        self._errors: dict[int, str] = {}
        # What the second run has still to judge.
        self._due: dict[str, Moment] = {}

    def _name_of_cell(self, cell: int) -> str:
        opening = self._cells[cell].strip().partition("\n")[0]
        return f"Code cell {cell + 1} (“{opening[:40]}”)"

    def _leave_out(self, cell: int, statement: int, loss: KernelLost) -> None:
        # A statement that was left out cannot be to blame, so then the whole cell has to go.
        statement = _WHOLE_CELL if statement in self._left_out[cell] else statement
        self._left_out[cell].add(statement)
        part = "it" if statement == _WHOLE_CELL else f"its statement {statement}"
        self._judgement.interruptions.append(
            f"{self._name_of_cell(cell)} {loss}, so {part} was left out."
        )

    def _attempt(self, name: str, check: Callable[[Any], Outcome], answer: Any) -> Outcome:
        """A check that fails in itself leaves its own exercise to the teacher, and no other."""
        try:
            return check(answer)
        except Exception as error:
            cause = f"Mark {name} by hand: its check raised {describe(error)}."
            if cause not in self._judgement.interruptions:
                self._judgement.interruptions.append(cause)
            return Outcome(name, "unmarked", "The check could not finish.")

    def _public_check(self, name: str, moment: Moment, answer: Any) -> Outcome:
        if (name, moment) in self._lost_checks:
            return self._lost_checks[name, moment]
        outcome = self._attempt(name, partial(check_exercise, name), answer)
        if isinstance(answer, RemoteAnswer) and answer.kernel.lost:
            self._lost_checks[name, moment] = _lost_answer(name, answer.kernel.lost)
            raise _Restart
        return outcome

    def _run_cell(
        self, kernel: RemoteKernel, cell: int, check: Callable[[str, Moment, Any], Outcome]
    ) -> remote_kernel.CellResult:
        if time.monotonic() > self._deadline:
            raise _NotebookOutOfTime
        if _WHOLE_CELL in self._left_out[cell]:
            return remote_kernel.CellResult("", [])
        calls: Counter[str] = Counter()

        def check_now(name: str, answer: Any) -> Outcome:
            calls[name] += 1
            return check(name, Moment(cell, calls[name]), answer)

        try:
            return kernel.run_cell(self._cells[cell], frozenset(self._left_out[cell]), check_now)
        except KernelLost as loss:
            self._leave_out(cell, kernel.statement, loss)
            raise _Restart from None

    def _first_check(self, name: str, moment: Moment, answer: Any) -> Outcome:
        outcome = self._public_check(name, moment, answer)
        self._judgement.shown[name] = outcome
        self._last_calls[name] = moment
        return outcome

    def _first_run(self, kernel: RemoteKernel) -> None:
        for found in (self._judgement.shown, self._last_calls, self._defining_cells, self._errors):
            found.clear()
        for cell in range(len(self._cells)):
            result = self._run_cell(kernel, cell, self._first_check)
            if result.error:
                self._errors[cell] = result.error
            for name in result.defined:
                self._defining_cells[name].append(cell)

    def _judge_in_full(self, name: str, answer: Any) -> None:
        check = self._full_checks.get(name, partial(check_exercise, name))
        outcome = self._attempt(name, check, answer)
        loss = answer.kernel.lost if isinstance(answer, RemoteAnswer) else None
        self._judgement.outcomes[name] = _lost_answer(name, loss) if loss else outcome
        # With no call to fix its moment, a function may need a helper that a later cell defines.
        if loss or self._due[name].call is not None or not answer.met_an_undefined_name:
            del self._due[name]
        if loss:
            raise _Restart

    def _second_check(self, name: str, moment: Moment, answer: Any) -> Outcome:
        if self._due.get(name) != moment:
            return self._public_check(name, moment, answer)
        self._judge_in_full(name, answer)
        return self._judgement.shown[name]

    def _second_run(self, kernel: RemoteKernel) -> None:
        for cell in range(len(self._cells)):
            if not self._due:
                return
            self._run_cell(kernel, cell, self._second_check)
            for name, moment in list(self._due.items()):
                if moment.call is None and moment.cell <= cell:
                    try:
                        kernel.check_definition(name, self._judge_in_full)
                    except KernelLost as loss:
                        self._leave_out(cell, kernel.statement, loss)
                        raise _Restart from None

    def _until_it_ends(self, run: Callable[[RemoteKernel], None]) -> None:
        while True:
            with (
                contextlib.suppress(_Restart),
                remote_kernel.new_kernel(self._rules, self._files) as kernel,
            ):
                return run(kernel)

    def _settle_after_first_run(self, name: str) -> None:
        """Give the exercise its outcome, or else a moment in the second run."""
        judgement = self._judgement
        definitions = self._defining_cells[name]
        if moment := self._last_calls.get(name):
            cells = [*[cell for cell in definitions if cell <= moment.cell][-1:], moment.cell]
            if name in self._full_checks and judgement.shown[name].status not in ("wrong", "open"):
                self._due[name] = moment
            else:
                judgement.outcomes[name] = judgement.shown[name]
        elif definitions:
            cells = definitions[-1:]
            self._due[name] = Moment(definitions[-1], None)
        else:
            # The source is searched only to say why there is no answer. No mark depends on it.
            mention = re.compile(rf"\b{re.escape(self._rules.functions[name])}\b")
            cells = [cell for cell in self._errors if mention.search(self._cells[cell])][:1]
            for cell in cells:
                hint = f"Your cell did not run: {self._errors[cell]}"
                judgement.outcomes[name] = Outcome(name, "wrong", hint)
        judgement.sources[name] = "\n\n".join(self._cells[cell] for cell in dict.fromkeys(cells))

    def judge(self) -> Judgement:
        judgement = self._judgement
        try:
            self._until_it_ends(self._first_run)
            for name in self._rules.functions:
                self._settle_after_first_run(name)
            if self._due:
                self._until_it_ends(self._second_run)
            unsettled = list(self._due)
            cause = "did not run the same way twice"
        except _NotebookOutOfTime:
            most = self._rules.seconds * remote_kernel.TIMEOUTS_PER_NOTEBOOK
            unsettled = list(self._rules.functions)
            cause = f"took over {most:g} s in all"
        if unsettled := [name for name in unsettled if name not in judgement.outcomes]:
            judgement.interruptions.append(f"The notebook {cause}.")
        for name in unsettled:
            judgement.outcomes[name] = Outcome(name, "unmarked", f"The notebook {cause}.")
        judgement.errors = [
            f"{self._name_of_cell(cell)} raised {error}" for cell, error in self._errors.items()
        ]
        return judgement


def judge_notebook(
    cells: Sequence[str],
    files: Mapping[str, bytes],
    rules: Rules,
    hidden: Mapping[str, Path],
    puzzle: mystery.Puzzle | None,
) -> Judgement:
    """Mark a notebook's code cells, with `files` beside it. Call this in a process of its own.

    `hidden` has the file of each hidden check. `puzzle` is the student's mystery, if it is known.
    """
    time_limit.LIMITED_ELSEWHERE.set(True)
    confinement.limit_memory(2 * rules.megabytes)  # an answer can ask a callback for any size
    # A hidden check may import a helper that lies beside it.
    sys.path += {str(path.parent) for path in hidden.values()} - {*sys.path}
    full_checks: dict[str, Callable[[Any], Outcome]] = {
        name: partial(hidden_checks.judge, name, rules.functions[name], path)
        for name, path in hidden.items()
    }
    if puzzle is not None:
        full_checks[MYSTERY] = partial(mystery.judge, puzzle)
        files = {**files, mystery.FILE: puzzle.draws}
    return _NotebookJudge(cells, files, rules, full_checks).judge()
