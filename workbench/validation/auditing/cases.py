"""Cases: how one input is put to a sampler, how its draws are judged, and what is to blame.

A `Case` is a named function of a `Trial`. It calls the sampler, and hands the draws to
`Trial.judge`, which raises `Departure` if they do not follow their law. Most cases are alike, and
one of the builders in this module makes them. For example,

    sized_case("loc 3, scale 2", (3.0, 2.0), stats.norm(3, 2), 50_000)

calls fn(3.0, 2.0, size) until it has about 50,000 draws, and judges them against that normal.

Naming a cause
--------------
That a case fails does not say why, since many mistakes would fail it. So a cause is named only on
one of three sorts of evidence, and otherwise the finding says what was seen and no more.

* A *mistake's law* is the law that a known mistake would give. If the scale above were taken for
  the variance, the draws would have a deviation of 1.41. A mistake is named if the draws fit its
  law, and the law of no other mistake.
* A *control* is the same input with one thing changed, such as its strides. If the control's draws
  are sound where the case's are grossly wrong, that one thing is to blame.
* A *sign* is an exact pattern that chance would not make, such as equal values in every call.

The search for a cause runs only after a failure, and never decides one, so it spends no alpha.
These rules are our own; "Causes" in docs/audit.md has more examples.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.budget import Budget, Demand
from workbench.validation.battery.exact import combined
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import (
    Departure,
    Draw,
    Remark,
    SamplerUnderTest,
    WrongAnswer,
)
from workbench.validation.judging.pipeline import judge_array
from workbench.validation.laws.families import is_continuous
from workbench.validation.laws.reading import is_uniform, read_law
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.findings import Finding, Reach
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording

#: In the search for a cause, a law is ruled out if the draws give it a p-value below this.
RULED_OUT_BELOW = 1e-4
#: A fault that is this plain in a case would not hide in as many draws of its control.
_GROSS_PVALUE = 1e-20
#: No check is run at a smaller alpha than this, however often the audit's has been divided.
LEAST_ALPHA = 1e-100
#: A check's notes with these codes are about the sampler, so the audit's report repeats them.
_NOTES_TO_KEEP = ("resolution", "upper-bound")
#: A case of many small calls makes this many, if it has the time.
SMALL_CALLS = 400
#: Where each draw may take a word for each class, forcing longer vectors would use up the time.
_MOST_FORCED_CLASSES = 512
_REPLAY_NAME = "replay"
_REPLAY_SIZE = 65
_MOST_SPARE_DRAWS = 2**13
NOT_REPLAYED = "not-replayed"

#: A "core" case must run for the audit to pass. An "ordinary" one may be skipped as not
#: implemented. On an "extreme" input the sampler may also raise or hang, but must not be wrong.
Level = Literal["core", "ordinary", "extreme"]
#: The laws that known mistakes would give, each under the words that name the mistake.
MistakeLaws = Mapping[str, Any]
#: Takes a trial and its failed draws, and gives the cause that a control or a sign shows, or "".
Explain = Callable[["Trial", NDArray[Any]], str]


class Case(NamedTuple):
    """One input for the sampler, with the way to judge its results."""

    #: The name seeds the case's random stream, so a new name gives the case new draws.
    name: str
    #: This function returns if the sampler passes, and otherwise raises to say how the case ended.
    run: Callable[["Trial"], None]
    level: Level = "ordinary"
    #: The cases share the audit's time in proportion to their weights.
    weight: float = 1
    #: The call alone, with its law, for use in a replay, as a control, or with forced words.
    draw: Draw | None = None
    #: What the case asks for, if all that it does is to repeat `draw`.
    demand: Demand | None = None
    #: The arguments of that call, but for its size. The search starts from them to find where a
    #: fault begins and ends.
    parameters: tuple[Any, ...] = ()
    #: Whether the search chose the parameters, with no care for how a sampler rounds at them.
    is_searched: bool = False
    #: Turns draws of rows into single numbers, each with their law. The search screens those in
    #: place of the rows, which is quicker.
    views: Callable[[NDArray[Any]], Iterable[tuple[NDArray[Any], Any]]] | None = None
    #: The part of `run` that needs no statistics and that `draw` would not show, such as a check
    #: of a gradient. The search runs it at every input.
    exact_checks: Callable[["Trial"], None] | None = None


def recording_of(inputs: Inputs, law: Any, data: NDArray[Any]) -> Recording:
    """Say how `data` was rounded, and whether a uniform may reach its upper bound.

    A sampler may work in the audit's dtype and widen its results afterwards. Such values are judged
    as values of the narrower dtype.
    """
    rounding = inputs.rounding_of(data) if is_continuous(law) else None
    return Recording.read(rounding, inputs.closed and is_uniform(law))


@dataclass
class Stopwatch:
    """Adds up how long some work took, and how long the processor spent on it."""

    seconds: float = 0
    processor_seconds: float = 0

    @contextlib.contextmanager
    def running(self, clock: Callable[[], float]) -> Iterator[None]:
        start = clock()
        processor_start = time.thread_time()
        yield
        self.seconds += clock() - start
        self.processor_seconds += time.thread_time() - processor_start


@dataclass
class Trial:
    """One run of one case: what the case draws with, and what its checks have found so far."""

    sampler: SamplerUnderTest
    budget: Budget
    #: This look's share of the audit's alpha.
    alpha: float
    #: The codes that the user has waived. A failure with another code is reported in their place.
    accepted: Collection[str] = ()
    #: Whether the checks must allow for a sampler that is careless of its last few bits.
    allows_for_last_bits: bool = False
    #: Whether a statistical test has failed, even if that is waived.
    has_departed: bool = False
    #: The first failure that had only waived codes. The case's other checks ran on after it.
    waived: Departure | None = None
    #: The case's p-value so far. It already allows for the number of the case's checks.
    pvalue: float = 1.0
    #: For each check so far: its number of draws, and the least faults that it would have shown.
    checks: list[tuple[int, Reach | None]] = field(default_factory=list)
    #: Notes for the audit's report, which keeps one for each code.
    notes: list[Finding] = field(default_factory=list)
    judging: Stopwatch = field(default_factory=Stopwatch)

    def record(self, pvalue: float, draws: int, reach: Reach | None = None) -> None:
        """Take in one check's result. `pvalue` must already allow for the case's other checks."""
        self.pvalue = min(self.pvalue, pvalue)
        self.checks.append((draws, reach))

    def check(self, data: NDArray[Any], law: Any, alpha: float, *, ordered: bool) -> Report:
        """Run the tests of `wb.check` on the draws, and leave the trial as it is."""
        law = read_law(law)
        recording = recording_of(self.sampler.inputs, law, data)
        recording = replace(recording, allows_for_last_bits=self.allows_for_last_bits)
        with self.judging.running(self.sampler.elapsed):
            return judge_array(data, law, alpha, recording=recording, ordered=ordered)

    def fits(self, data: NDArray[Any], law: Any) -> bool:
        """Say whether the draws, in any order, could be from `law`. The verdict is not affected."""
        return self.check(data, law, RULED_OUT_BELOW, ordered=False).passed

    def judge(
        self,
        data: NDArray[Any],
        law: Any,
        *,
        parts: int = 1,
        about: str = "",
        ordered: bool = True,
        mistakes: MistakeLaws | None = None,
        explain: Explain | None = None,
    ) -> None:
        """Check that `data` follows `law`, and raise `Departure` if it does not.

        This is one of `parts` checks that share the case's alpha equally. A failure's message opens
        with `about`, which says what the numbers in `data` are. Its cause is the one that the
        failed test names, or else the only one of `mistakes` that fits, or else what `explain`
        finds.
        """
        report = self.check(data, law, max(self.alpha / parts, LEAST_ALPHA), ordered=ordered)
        standing = [row for row in report.failures if row.code not in self.accepted]
        is_waived = bool(report.failures) and not standing
        pvalue = 1.0 if is_waived else combined([report.pvalue], 1 / parts)
        self.record(pvalue, report.n, report.reach)
        self.notes += [note for note in report.notes if note.code in _NOTES_TO_KEEP]
        if not report.failures:
            return
        self.has_departed = True
        failure = (standing or report.failures)[0]
        text = about + failure.message
        cause = failure.cause
        if not cause and mistakes and failure.aspect == "distribution":
            fitting = [name for name, wrong_law in mistakes.items() if self.fits(data, wrong_law)]
            if len(fitting) == 1:
                cause = fitting[0]
                text += f" Likely cause: {cause}, whose law they fit."
        if not cause and explain:
            cause = explain(self, data)
            if cause:
                text += f" Likely cause: {cause}."
        failed_tests = [finding.name for finding in report.failures]
        departure = Departure(failure.code, text, cause, failed_tests, failure.aspect)
        if not is_waived:
            raise departure
        self.waived = self.waived or departure

    def judge_positions(self, calls: NDArray[Any], law: Any, *, parts: int = 3) -> None:
        """Make three checks: of each call's first value, of its last, and of all values together.

        `calls` has one call in each row. Kernels often treat the ends of an array apart, and one
        wrong value in each call would be lost among the others.
        """
        for position, end, about in (
            (0, "first", "At position 0: "),
            (-1, "last", "At the last position: "),
        ):
            explain = partial(_cause_at_an_end, calls, law, end)
            self.judge(calls[:, position], law, parts=parts, about=about, explain=explain)
        self.judge(calls, law, parts=parts, about="With one call in each row: ")


def _cause_at_an_end(
    calls: NDArray[Any], law: Any, end: str, trial: Trial, failed: NDArray[Any]
) -> str:
    """Explain a failure at the first or last position of a call, with the others as its control."""
    inner = calls[:, 1:-1]
    if not inner.size:
        return ""
    if (calls == calls[0]).all():
        # A sampler that gives one constant also repeats its calls, but for another reason.
        has_variety = (inner != inner[0, 0]).any()
        return "the same random numbers in every call" if has_variety else ""
    middle = inner[:, inner.shape[1] // 2]
    if trial.fits(middle, law) and trial.fits(inner.ravel(), law):
        return f"special treatment of a call's {end} position, since its inner ones are sound"
    return ""


def _control_is_sound(control: Draw, trial: Trial) -> bool:
    """Say whether the case failed grossly, but the control fits its law at the same sizes."""
    if trial.pvalue > _GROSS_PVALUE:
        return False
    with trial.sampler.aside():
        parts = [control.call(trial.sampler, size) for size in trial.budget.sizes]
        return trial.fits(np.concatenate(parts), control.law)
    return False  # A call of the control went wrong, and `aside` swallowed the exception.


def explain_by_control(
    control: Case, cause: str, sign: Callable[[NDArray[Any]], bool] | None = None
) -> Explain:
    """Make an `Explain` that names `cause` if the draws of `control` are sound.

    If `sign` is given, it must also be true of the failed draws.
    """
    draw = control.draw
    assert draw is not None, "a control must say how it draws"

    def explain(trial: Trial, data: NDArray[Any]) -> str:
        has_sign = sign is None or sign(data)
        return cause if has_sign and _control_is_sound(draw, trial) else ""

    return explain


def case_of_draw(
    name: str,
    draw: Draw,
    draws: int | Demand,
    *,
    about: str = "",
    mistakes: MistakeLaws | None = None,
    explain: Explain | None = None,
    level: Level = "ordinary",
    weight: float = 1,
) -> Case:
    """Make a case that repeats one call at the budget's sizes, and checks all the draws once."""
    demand = Demand(draws) if isinstance(draws, int) else draws

    def run(trial: Trial) -> None:
        data = trial.budget.gather(partial(draw.call, trial.sampler), demand)
        trial.judge(data, draw.law, about=about, mistakes=mistakes, explain=explain)

    return Case(name, run, level=level, weight=weight, draw=draw, demand=demand)


def _source(parameters: tuple[Any, ...], sampler: SamplerUnderTest, *size: int) -> str:
    """Write the call as Python source, for a witness."""
    return sampler.written(*map(sampler.inputs.source, (*parameters, *size)))


def _can_be_forced(parameters: tuple[Any, ...]) -> bool:
    """Say whether each vector is short, and contiguous as a witness's source would make it."""
    vectors = [each for each in parameters if isinstance(each, Vector)]
    return all(each.values.size <= _MOST_FORCED_CLASSES and not each.strided for each in vectors)


def sized_draw(parameters: tuple[Any, ...], law: Any) -> Draw:
    """Describe the call fn(*parameters, size), whose draws should follow `law`."""
    law = read_law(law)
    row_shape = law.shape if isinstance(law, RowLaw) else ()

    def call(sampler: SamplerUnderTest, size: int) -> NDArray[Any]:
        return sampler.sample(parameters, size, row_shape)

    source = partial(_source, parameters) if _can_be_forced(parameters) else None
    return Draw(call, law, source)


def sized_case(
    name: str, parameters: tuple[Any, ...], law: Any, draws: int | Demand, **options: Any
) -> Case:
    """Make the case that fn(*parameters, size) follows `law`.

    The `options` are a `Case`'s `level` and `weight`, and `Trial.judge`'s `mistakes` and `explain`.
    """
    case = case_of_draw(name, sized_draw(parameters, law), draws, **options)
    return case._replace(parameters=parameters)


def one_row_case(
    name: str, parameters: tuple[Any, ...], law: RowLaw, calls: Demand, **options: Any
) -> Case:
    """Make the case that each call fn(*parameters) gives one row from `law`, such as a shuffle.

    The `options` are those of `sized_case`.
    """

    def call(sampler: SamplerUnderTest, size: int) -> NDArray[Any]:
        return np.stack([sampler.draw(parameters, law.shape) for _ in range(size)])

    def source(sampler: SamplerUnderTest, size: int) -> str:
        return _source(parameters, sampler)

    is_short = _can_be_forced(parameters) and law.shape[0] <= _MOST_FORCED_CLASSES
    draw = Draw(call, law, source if is_short else None, is_sized=False)
    return case_of_draw(name, draw, calls, **options)._replace(parameters=parameters)


def small_call_cases(parameters: tuple[Any, ...], law: Any) -> Iterator[Case]:
    """Make the cases for faults that a few large calls would hide.

    Many small calls show a wrong first or last value, and calls that repeat each other. The two
    halves of one call show a second half that is made from the first, as by negating it.
    """

    def many_calls(size: int, trial: Trial) -> None:
        calls = trial.budget.repeat(partial(trial.sampler.sample, parameters, size), SMALL_CALLS)
        trial.judge_positions(calls, law)

    def halves(trial: Trial) -> None:
        data = trial.sampler.sample(parameters, 512).reshape(2, -1)
        trial.judge(data, law, about="With each half of a call in one row: ")

    yield Case("many calls of size 9", partial(many_calls, 9), level="core")
    yield Case("many calls of size 1", partial(many_calls, 1))
    yield Case("many calls of size 2", partial(many_calls, 2))
    yield Case("the halves of a call", halves)


def _replayed(sampler: SamplerUnderTest, draw: Draw, size: int) -> NDArray[np.float64]:
    with sampler.stream(_REPLAY_NAME):
        return draw.call(sampler, size).astype(np.float64)


def _only_keeps_spare_values(sampler: SamplerUnderTest, draw: Draw) -> bool:
    """Say whether a program's calls differ only by values that an earlier call left over.

    The polar method keeps its second normal for the next call, and other samplers fill a buffer.
    The values that a new program gives for a seed then come in a later call with that seed too,
    just after the spare ones. A generator or a counter of the sampler's own gives other values.
    """
    if not sampler.program:
        return False
    sampler.program.close()
    from_new_program = _replayed(sampler, draw, _REPLAY_SIZE)
    most_spare = _MOST_SPARE_DRAWS if draw.is_sized else _REPLAY_SIZE
    later = _replayed(sampler, draw, most_spare + _REPLAY_SIZE)
    return from_new_program.tobytes() in later.tobytes()


def _require_replay(draws: list[Draw], trial: Trial) -> None:
    """Make each call twice, from generators in the same state, and require equal values."""
    keeps_spare_values = False
    for draw in draws:
        first, second = (_replayed(trial.sampler, draw, _REPLAY_SIZE) for _ in range(2))
        both_nan = np.isnan(first) & np.isnan(second)
        differing = np.count_nonzero((first != second) & ~both_nan)
        if differing and not _only_keeps_spare_values(trial.sampler, draw):
            text = f"From equal generators, {differing:,} of {first.size:,} values differ."
            cause = "a generator or a counter of its own, in place of the one that it is given"
            raise WrongAnswer(NOT_REPLAYED, text, cause)
        keeps_spare_values |= bool(differing)
    if keeps_spare_values:
        text = (
            "It keeps spare values for its next call. So a witness may give other values than its "
            "call did here, and it may not be possible to force its words."
        )
        raise Remark("keeps-state", text)


def with_replay(plan: list[Case]) -> list[Case]:
    """Add the case that a sampler's values come from the generator that it is given, and no other.

    The new case repeats the calls of the core cases. It comes second, after the case that warms the
    sampler up.
    """
    draws = [case.draw for case in plan if case.draw and case.level == "core"]
    if not draws:
        return plan
    replay = Case(_REPLAY_NAME, partial(_require_replay, draws), level="core")
    return [plan[0], replay, *plan[1:]]
