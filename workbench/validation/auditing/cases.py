"""A case: one input for the sampler, and how its results are judged."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from workbench.validation.auditing.pace import Demand
from workbench.validation.auditing.trial import Trial
from workbench.validation.laws.structured import read_structure

#: A "core" case must run for a pass. An "extreme" input may be refused.
Level = Literal["core", "ordinary", "extreme"]
_SMALL_CALLS = 400


class Case(NamedTuple):
    name: str
    run: Callable[[Trial], None]
    level: Level = "ordinary"
    #: What a wrong distribution here means, if the cases before it pass.
    cause: str = ""
    #: Its share of the time.
    weight: float = 1


def follows(
    name: str,
    parameters: tuple[Any, ...],
    law: Any,
    draws: int | Demand,
    *,
    suspects: Mapping[str, Any] | None = None,
    **details: Any,
) -> Case:
    """The case that fn(*parameters, size) follows `law`."""

    def run(trial: Trial) -> None:
        rows = read_structure(law)
        call = partial(trial.subject.sample, parameters, row=(rows.width,) if rows else ())
        data = trial.budget.grow(call, Demand(draws) if isinstance(draws, int) else draws)
        trial.judge(data, rows or law, suspects=suspects)

    return Case(name, run, **details)


def small_calls(parameters: tuple[Any, ...], law: Any) -> Iterator[Case]:
    def many(size: int, trial: Trial) -> None:
        calls = trial.budget.repeat(partial(trial.subject.sample, parameters, size), _SMALL_CALLS)
        trial.judge_positions(calls, law)

    def halves(trial: Trial) -> None:
        data = trial.subject.sample(parameters, 512).reshape(2, -1)
        trial.judge(data, law, about="With each half of a call in one row: ")

    cause = "a position that is treated specially, such as the first or a vector loop's remainder"
    yield Case("many calls of size 9", partial(many, 9), "core", cause)
    yield Case("many calls of size 1", partial(many, 1), cause=cause)
    yield Case("many calls of size 2", partial(many, 2), cause=cause)
    yield Case("the halves of a call", halves)
