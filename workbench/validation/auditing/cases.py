"""A case: one input for the sampler, and how its results are judged.

One case under way: it draws from the subject within the budget, and has the draws judged.

The case that a sampler's values come from the generator that it is given, and nothing else.

Telling one cause of a failure from its rivals.

That a case fails does not say why: many mistakes would fail it. So a cause is named only on one of
three sorts of evidence, and otherwise the finding says what was seen and no more.

* A *suspect* is the law that a known mistake would give. It is named if the draws fit it alone.
* A *control* is the same input with one thing changed, such as its strides. If the control's draws
  are sound where the case's are grossly wrong, that one thing is to blame.
* A *sign* is an exact pattern that chance would not make, such as equal values in every call.

An `Explain` looks for a control or a sign. It runs only after a failure, and never decides one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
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

#: A suspect is cleared by a p-value below this.
CLEARS = 1e-4
#: Gives the cause that the failed draws single out, or "". See `causes.py`.
Explain = Callable[["Trial", NDArray[Any]], str]


def recording_of(inputs: Inputs, law: Any, data: NDArray[Any]) -> Recording:
    rounding = inputs.rounding_of(data) if is_continuous(law) else None
    return Recording.read(rounding, inputs.closed and is_uniform(law))


@dataclass
class Trial:
    subject: SamplerUnderTest
    budget: Budget
    alpha: float
    pvalue: float = 1.0
    #: For each check so far: its draws, and what it would have seen.
    checks: list[tuple[int, Reach | None]] = field(default_factory=list)
    #: For the report's notes, where one of each code stands.
    remarks: list[Finding] = field(default_factory=list)

    def record(self, pvalue: float, draws: int, reach: Reach | None = None) -> None:
        """Take in a check's result. `pvalue` allows for the case's other checks."""
        self.pvalue = min(self.pvalue, pvalue)
        self.checks.append((draws, reach))

    def _check(self, data: NDArray[Any], law: Any, alpha: float, *, ordered: bool) -> Report:
        recording = recording_of(self.subject.inputs, law := read_law(law), data)
        return judge_array(data, law, alpha, recording=recording, ordered=ordered)

    def fits(self, data: NDArray[Any], law: Any) -> bool:
        """Whether the draws, in any order, could be from `law`. It never bears on the verdict."""
        return self._check(data, law, CLEARS, ordered=False).passed

    def judge(
        self,
        data: NDArray[Any],
        law: Any,
        *,
        parts: int = 1,
        about: str = "",
        ordered: bool = True,
        suspects: Mapping[str, Any] | None = None,
        explain: Explain | None = None,
    ) -> None:
        """Check `data`, as one of `parts` checks that share this case's alpha.

        `suspects` gives the laws that known mistakes lead to. One that alone fits is the cause.
        Failing that, `explain` may find one.
        """
        report = self._check(data, law, max(self.alpha / parts, 1e-100), ordered=ordered)
        self.record(combined([report.pvalue], 1 / parts), report.n, report.reach)
        self.remarks += [own for own in report.notes if own.code in ("resolution", "upper-bound")]
        if not report.failures:
            return
        told, tests = report.failures[0], [finding.name for finding in report.failures]
        text, cause = about + told.message, told.cause
        if not cause and told.aspect == "distribution":
            fitting = [name for name, wrong in (suspects or {}).items() if self.fits(data, wrong)]
            if len(fitting) == 1:
                cause = fitting[0]
                text += f" Likely cause: {cause}, whose law they fit."
        if not cause and explain and (cause := explain(self, data)):
            text += f" Likely cause: {cause}."
        raise Departure(told.code, text, cause, tests)

    def judge_positions(self, calls: NDArray[Any], law: Any, *, parts: int = 3) -> None:
        """`calls` has one call in each row. Judge the first and last positions, then all."""
        for position, name, where in (
            (0, "first", "position 0"),
            (-1, "last", "the last position"),
        ):
            explain = partial(_cause_at_an_end, calls, law, name)
            about = f"At {where}: "
            self.judge(calls[:, position], law, parts=parts, about=about, explain=explain)
        self.judge(calls, law, parts=parts, about="With one call in each row: ")


def _cause_at_an_end(
    calls: NDArray[Any], law: Any, end: str, trial: Trial, failed: NDArray[Any]
) -> str:
    """The cause of a failure at the first or last position of a call, judging by the others."""
    inner = calls[:, 1:-1]
    if not inner.size:
        return ""
    if (calls == calls[0]).all():
        has_variety = (inner != inner[0, 0]).any()
        return "the same random numbers in every call" if has_variety else ""
    middle = inner[:, inner.shape[1] // 2]
    if trial.fits(middle, law) and trial.fits(inner.ravel(), law):
        return f"special treatment of a call's {end} position, since its inner ones are sound"
    return ""


#: A "core" case must run for a pass. An "extreme" input may be refused.
Level = Literal["core", "ordinary", "extreme"]
_SMALL_CALLS = 400
#: Where each draw may take a word for each class, longer vectors would use up the time.
_MOST_FORCED_CLASSES = 512


class Case(NamedTuple):
    name: str
    run: Callable[[Trial], None]
    level: Level = "ordinary"
    #: Its share of the time.
    weight: float = 1
    #: How it draws, for the cases that choose its generator's state.
    draw: Draw | None = None


def judged(
    name: str,
    draw: Draw,
    draws: int | Demand,
    *,
    suspects: Mapping[str, Any] | None = None,
    explain: Explain | None = None,
    **details: Any,
) -> Case:
    def run(trial: Trial) -> None:
        demand = Demand(draws) if isinstance(draws, int) else draws
        data = trial.budget.grow(partial(draw.call, trial.subject), demand)
        trial.judge(data, draw.law, suspects=suspects, explain=explain)

    return Case(name, run, draw=draw, **details)


def _source(parameters: tuple[Any, ...], subject: SamplerUnderTest, *size: int) -> str:
    return subject.written(*map(subject.inputs.source, (*parameters, *size)))


def _can_be_forced(parameters: tuple[Any, ...]) -> bool:
    vectors = [each for each in parameters if isinstance(each, Vector)]
    return all(each.values.size <= _MOST_FORCED_CLASSES and not each.strided for each in vectors)


def drawn(parameters: tuple[Any, ...], law: Any) -> Draw:
    """The draws of fn(*parameters, size)."""
    law = read_law(law)
    row = law.shape if isinstance(law, RowLaw) else ()
    source = partial(_source, parameters) if _can_be_forced(parameters) else None
    return Draw(lambda subject, size: subject.sample(parameters, size, row), law, source)


def follows(
    name: str, parameters: tuple[Any, ...], law: Any, draws: int | Demand, **details: Any
) -> Case:
    """The case that fn(*parameters, size) follows `law`."""
    return judged(name, drawn(parameters, law), draws, **details)


def row_by_row(
    name: str, parameters: tuple[Any, ...], law: RowLaw, calls: Demand, **details: Any
) -> Case:
    """The case that fn(*parameters) gives one draw from `law`."""

    def call(subject: SamplerUnderTest, size: int) -> NDArray[Any]:
        return np.stack([subject.draw(parameters, law.shape) for _ in range(size)])

    def source(subject: SamplerUnderTest, size: int) -> str:
        return _source(parameters, subject)

    is_short = _can_be_forced(parameters) and law.shape[0] <= _MOST_FORCED_CLASSES
    return judged(name, Draw(call, law, source if is_short else None, False), calls, **details)


def small_calls(parameters: tuple[Any, ...], law: Any) -> Iterator[Case]:
    def many(size: int, trial: Trial) -> None:
        calls = trial.budget.repeat(partial(trial.subject.sample, parameters, size), _SMALL_CALLS)
        trial.judge_positions(calls, law)

    def halves(trial: Trial) -> None:
        data = trial.subject.sample(parameters, 512).reshape(2, -1)
        trial.judge(data, law, about="With each half of a call in one row: ")

    yield Case("many calls of size 9", partial(many, 9), "core")
    yield Case("many calls of size 1", partial(many, 1))
    yield Case("many calls of size 2", partial(many, 2))
    yield Case("the halves of a call", halves)


_NAME, _SIZE = "replay", 65


def _replay(draws: list[Draw], trial: Trial) -> None:
    for draw in draws:
        runs = []
        for _ in range(2):
            with trial.subject.stream(_NAME):
                runs.append(draw.call(trial.subject, _SIZE).astype(np.float64))
        first, second = runs
        if differ := np.count_nonzero((first != second) & ~(np.isnan(first) & np.isnan(second))):
            text = f"From equal generators, {differ:,} of {first.size:,} values differ."
            cause = "a generator or a counter of its own, in place of the one that it is given"
            raise WrongAnswer("not-replayed", text, cause)


def with_replay(plan: list[Case]) -> list[Case]:
    """It comes second, after the case that warms the sampler up."""
    draws = [case.draw for case in plan if case.draw and case.level == "core"]
    return [plan[0], Case(_NAME, partial(_replay, draws), "core"), *plan[1:]] if draws else plan


Sign = Callable[[NDArray[Any]], bool]
#: A fault that is this plain in a case would not hide in as many draws of its control.
_GROSS_PVALUE = 1e-20


def _control_is_sound(control: Draw, trial: Trial) -> bool:
    """Whether the case's failure is gross, and the control fits its law in calls of equal sizes."""
    if trial.pvalue > _GROSS_PVALUE:
        return False
    with trial.subject.aside():
        parts = [control.call(trial.subject, size) for size in trial.budget.sizes]
        return trial.fits(np.concatenate(parts), control.law)
    return False


def unlike(control: Case, cause: str, sign: Sign | None = None) -> Explain:
    """Name `cause` if the control is sound, and the failed draws show any `sign` that is given."""
    draw = control.draw
    assert draw is not None, "a control must say how it draws"

    def explain(trial: Trial, data: NDArray[Any]) -> str:
        has_sign = sign is None or sign(data)
        return cause if has_sign and _control_is_sound(draw, trial) else ""

    return explain
