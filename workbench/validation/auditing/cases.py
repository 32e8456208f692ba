"""A case: one input for the sampler, and how its results are judged."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.inputs import Vector
from workbench.validation.auditing.pace import Demand
from workbench.validation.auditing.subject import Subject
from workbench.validation.auditing.trial import Explain, Trial
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import RowLaw

#: A "core" case must run for a pass. An "extreme" input may be refused.
Level = Literal["core", "ordinary", "extreme"]
_SMALL_CALLS = 400
#: Where each draw may take a word for each class, longer vectors would use up the time.
_MOST_FORCED_CLASSES = 512


class Draw(NamedTuple):
    """`call(subject, size)` gives that many draws from `law`."""

    call: Callable[[Subject, int], NDArray[Any]]
    law: Any
    #: The same call as an expression in `fn` and `rng`. Words are forced only where there is one.
    source: Callable[[Subject, int], str] | None = None
    #: Whether one call of `fn` makes many draws. If not, `source` gives one.
    is_sized: bool = True
    #: What it means if forced words give an impossible value, where the law alone does not say.
    rare_cause: str = ""


class Edge(NamedTuple):
    """An input that is tried with forced words only, since draws would show nothing new."""

    name: str
    draw: Draw
    #: For a coin: the class whose rate to give, and words for it, as in (1, "p = 0.3 fires").
    event: tuple[int, str] | None = None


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


def _source(parameters: tuple[Any, ...], subject: Subject, *size: int) -> str:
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

    def call(subject: Subject, size: int) -> NDArray[Any]:
        return np.stack([subject.draw(parameters, law.shape) for _ in range(size)])

    def source(subject: Subject, size: int) -> str:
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
