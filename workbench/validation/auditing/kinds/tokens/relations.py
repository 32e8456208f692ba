"""Cases about how rows, calls, seeds and steps bear on each other. They need no law."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kinds.tokens.judge import (
    STEPS,
    Integers,
    LogitsInput,
    Places,
    drawer,
    fresh_places,
)
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.calling.sampler import Departure, WrongAnswer

#: A pair of tokens is counted by their remainders, in a table of this side.
_SIDE = 4
_LAGS = (1, 3, *(2**power for power in range(1, 13)))
_BATCH, _ALONE = 65, 16
#: Another batch size may round differently, and so move a token about once in a million rows.
_MOST_MOVED_BY_ROUNDING = 2

Neighbour = Callable[[Integers, Integers], Places]


def _are_copies(pairs: Integers) -> bool:
    """Whether nearly all pairs are equal, as from equal noise. By chance, about one in eight is."""
    return bool(np.mean(pairs[:, 0] == pairs[:, 1]) > 0.9)


def _judge_pairs(
    trial: Trial,
    pairs: dict[str, tuple[Integers, str]],
    control_is_sound: Callable[[], bool] = lambda: True,
) -> None:
    """`pairs` holds, by a description, disjoint pairs of tokens and the cause of their being equal.

    Any dependence fails, but the cause is named only if the pairs are copies.
    """
    pvalues = {}
    for about, (own, _) in pairs.items():
        table = np.bincount((own % _SIDE) @ [_SIDE, 1], minlength=_SIDE**2).reshape(_SIDE, _SIDE)
        pvalues[about] = independence_pvalue(table) if len(own) else 1.0
    trial.record(combined(list(pvalues.values())), max(own.size for own, _ in pairs.values()))
    if trial.pvalue > trial.alpha:
        return
    about = next(about for about in pairs if pvalues[about] * len(pairs) <= trial.alpha)
    own, cause = pairs[about]
    agreeing = np.count_nonzero(own[:, 0] == own[:, 1])
    text = f"Tokens {about} depend on each other: {agreeing:,} of {len(own):,} pairs are equal."
    if not (_are_copies(own) and control_is_sound()):
        raise Departure("dependent", text, "", ["pairs"])
    raise Departure("dependent", f"{text} Likely cause: {cause}.", cause, ["pairs"])


def _at_lag(tokens: Integers, lag: int) -> Integers:
    whole = tokens[: tokens.size - tokens.size % (2 * lag)]
    return whole.reshape(-1, 2, lag).transpose(0, 2, 1).reshape(-1, 2)


def _rows_and_calls(name: str, scene: LogitsInput, trial: Trial) -> None:
    draw, calls = drawer(trial.subject, name, scene), list[Integers]()

    def twice(size: int) -> Integers:
        calls.extend(draw(np.zeros(size, np.int64)) for _ in range(2))
        return np.stack(calls[-2:], axis=1)

    between_calls = trial.budget.grow(twice, Demand(10_000, least=500))
    shared = "noise that rows share"
    pairs = {
        f"{lag:,} row{'s' * (lag > 1)} apart": (
            np.concatenate([_at_lag(own, lag) for own in calls]),
            shared,
        )
        for lag in _LAGS
    }
    again = "a seed or a key that is the same in each call"
    _judge_pairs(trial, pairs | {"in the same row of two calls": (between_calls, again)})


def _ignores_its_batch(name: str, scene: LogitsInput, trial: Trial) -> None:
    subject, turns = trial.subject, scene.turns(_BATCH)
    seeds, steps = fresh_places(subject, name)(_BATCH)

    def draw(rows: Integers) -> Integers:
        return scene.tokens(subject, turns[rows], (seeds[rows], steps[rows]))

    first = draw(rows := np.arange(_BATCH))
    changed = {
        "the same call is made again": ([rows], "noise that the seed and the step do not decide"),
        "the rows are reversed": (
            [rows[::-1]],
            "noise that depends on a row's place, or on another row's seed or step",
        ),
        "there are fewer rows": (
            [rows[:9], rows[-9:], rows[::2]],
            "noise that depends on the batch's size",
        ),
        "each row is alone": (list(rows[:_ALONE, None]), "another path for a single row"),
    }
    for how, (batches, cause) in changed.items():
        moved = np.concatenate([draw(own) != first[own] for own in batches])
        if moved.sum() > _MOST_MOVED_BY_ROUNDING:
            text = f"When {how}, {moved.sum()} of {moved.size} rows get another token."
            raise WrongAnswer("depends-on-batch", text, cause)


def _neighbours(name: str, scene: LogitsInput, trial: Trial) -> None:
    relation = _RELATIONS[name]
    places = fresh_places(trial.subject, name)

    def both(other: Neighbour, size: int) -> Integers:
        own, turns = places(size), np.zeros(size, np.int64)
        sides = [scene.tokens(trial.subject, turns, side) for side in (own, other(*own))]
        return np.stack(sides, axis=1)

    def control_is_sound() -> bool:
        with trial.subject.aside():
            controls = (both(_RELATIONS[each].other, _BATCH) for each in relation.controls)
            return not any(map(_are_copies, controls))
        return False

    pairs = trial.budget.grow(partial(both, relation.other), Demand(4000, least=300))
    _judge_pairs(trial, {f"of {name}": (pairs, relation.cause)}, control_is_sound)


class _Relation(NamedTuple):
    """Another seed and step for each row, and what it means if they give the same tokens."""

    other: Neighbour
    cause: str
    #: Simpler relations. If one of them gives the same tokens too, the cause is a wider one.
    controls: tuple[str, ...] = ()


_STEPS, _SEEDS = "successive steps", "neighbouring seeds"
_RELATIONS = {
    _STEPS: _Relation(lambda s, t: (s, t + 1), "the same noise at every step"),
    "steps far apart": _Relation(
        lambda s, t: (s, t ^ STEPS // 2), "a step of which some bits are lost", (_STEPS,)
    ),
    _SEEDS: _Relation(lambda s, t: (s ^ 1, t), "a seed that is ignored, or its lowest bit"),
    "seeds that differ in a high bit": _Relation(
        lambda s, t: (s + 2**30, t), "a seed of which some bits are lost", (_SEEDS,)
    ),
    "seeds and steps with one sum": _Relation(
        lambda s, t: (s - 1, t + 1), "noise from seed + step", (_STEPS, _SEEDS)
    ),
    "seeds and steps with one XOR": _Relation(
        lambda s, t: (s ^ 1, t ^ 1), "noise from seed ^ step", (_STEPS, _SEEDS)
    ),
}


def independence(scene: LogitsInput) -> Case:
    name = "equal rows"
    return Case(name, partial(_rows_and_calls, name, scene), "core", weight=2)


def of_seeds(flat: LogitsInput, filtered: LogitsInput) -> Iterator[Case]:
    for name, scene in (
        ("a row ignores its batch", flat),
        ("a filtered row ignores its batch", filtered),
    ):
        level: Level = "core" if scene is flat else "ordinary"
        yield Case(name, partial(_ignores_its_batch, name, scene), level)
    for name in _RELATIONS:
        yield Case(name, partial(_neighbours, name, flat), "core")
