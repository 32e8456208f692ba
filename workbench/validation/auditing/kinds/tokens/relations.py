"""Cases about how a token sampler's rows, calls, seeds and steps bear on each other.

Each token may follow the right law while the tokens depend on each other. If one noise vector
serves a whole batch, equal rows all get the same token. If the noise comes from seed + step, then
seed 5 at step 1 repeats seed 6 at step 0. These cases need no law, and so hold under every
convention.

Most of them draw pairs of tokens from equal rows, where the two tokens of a pair are related in one
way, such as lying 8 rows apart. The pairs are counted in a table, by the remainders of their two
tokens. No token is in two pairs of one table, so a sound sampler's pairs are independent draws, and
a test of independence for the table has a valid p-value. The tables share the case's alpha equally.

A seeded sampler must also give a row the same token whatever else is in the batch. That is checked
directly, with no statistics.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.auditing.kinds.tokens.call import (
    STEP_LIMIT,
    Integers,
    LogitsInput,
    SeedsAndSteps,
    fresh_seeding,
    token_source,
)
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.calling.sampler import Departure, WrongAnswer

#: Pairs are counted by their tokens' remainders modulo this, in a square table of this side.
_TABLE_SIDE = 4
#: We pair rows that lie this far apart. Most are powers of two, as the sizes of a kernel's blocks
#: are.
_LAGS = (1, 3, *(2**power for power in range(1, 13)))
#: Pairs are copies if more than this share are equal. By chance, about one in eight is.
_SHARE_OF_COPIES = 0.9
#: The calls that need no statistics have this many rows, and this many of those are also tried
#: alone.
_BATCH_SIZE = 65
_ROWS_TRIED_ALONE = 16
#: Another batch size may round differently, and so move a token about once in a million rows.
_MOST_MOVED_BY_ROUNDING = 2


class _TokenPairs(NamedTuple):
    """Pairs of tokens that should be independent."""

    #: How the two tokens are related, in words that follow "Tokens", such as "8 rows apart".
    relation: str
    #: There is one pair in each row.
    tokens: Integers
    #: The cause to name if the two tokens are nearly always equal.
    cause: str


def _are_copies(pairs: Integers) -> bool:
    """Say whether nearly all pairs are equal, as they would be if they came from equal noise."""
    return bool(np.mean(pairs[:, 0] == pairs[:, 1]) > _SHARE_OF_COPIES)


def _pvalue_of_pairs(pairs: Integers) -> float:
    if not len(pairs):
        return 1.0
    first, second = (pairs % _TABLE_SIDE).T
    counts = np.bincount(first * _TABLE_SIDE + second, minlength=_TABLE_SIDE**2)
    return independence_pvalue(counts.reshape(_TABLE_SIDE, _TABLE_SIDE))


def _judge_pairs(
    trial: Trial, groups: list[_TokenPairs], control_is_sound: Callable[[], bool] = lambda: True
) -> None:
    """Fail on any dependence in any group, but name a cause only if the pairs are copies."""
    pvalues = [_pvalue_of_pairs(group.tokens) for group in groups]
    trial.record(combined(pvalues), max(group.tokens.size for group in groups))
    if trial.pvalue > trial.alpha:
        return
    relation, pairs, cause = next(
        group
        for group, pvalue in zip(groups, pvalues, strict=True)
        if pvalue * len(groups) <= trial.alpha
    )
    equal = np.count_nonzero(pairs[:, 0] == pairs[:, 1])
    text = f"Tokens {relation} depend on each other: {equal:,} of {len(pairs):,} pairs are equal."
    if _are_copies(pairs) and control_is_sound():
        text += f" Likely cause: {cause}."
    else:
        cause = ""
    raise Departure("dependent", text, cause, tests=["pairs"], aspect="independence")


def _pairs_at_lag(tokens: Integers, lag: int) -> Integers:
    """Pair tokens that lie `lag` apart, with no token in two pairs.

    >>> _pairs_at_lag(np.arange(9), lag=2).tolist()
    [[0, 2], [1, 3], [4, 6], [5, 7]]
    """
    whole_blocks = tokens[: tokens.size - tokens.size % (2 * lag)]
    return whole_blocks.reshape(-1, 2, lag).transpose(0, 2, 1).reshape(-1, 2)


def _judge_rows_and_calls(name: str, logits_input: LogitsInput, trial: Trial) -> None:
    """Draw from batches of equal rows, and pair tokens within a call and between two calls."""
    draw = token_source(trial.sampler, name, logits_input)
    calls: list[Integers] = []

    def two_calls(size: int) -> Integers:
        for _ in range(2):
            calls.append(draw(np.zeros(size, np.int64)))
        return np.stack(calls[-2:], axis=1)

    between_calls = trial.budget.gather(two_calls, Demand(10_000, least=500))
    groups = []
    for lag in _LAGS:
        relation = "1 row apart" if lag == 1 else f"{lag:,} rows apart"
        pairs = np.concatenate([_pairs_at_lag(tokens, lag) for tokens in calls])
        groups.append(_TokenPairs(relation, pairs, "noise that rows share"))
    same_seed = "a seed or a key that is the same in each call"
    groups.append(_TokenPairs("in the same row of two calls", between_calls, same_seed))
    _judge_pairs(trial, groups)


def independence_case(logits_input: LogitsInput) -> Case:
    """Make the case that equal rows get independent tokens, within a call and between calls."""
    name = "equal rows"
    return Case(name, partial(_judge_rows_and_calls, name, logits_input), level="core", weight=2)


def _check_batch_is_ignored(name: str, logits_input: LogitsInput, trial: Trial) -> None:
    """Draw for one batch, and require the same tokens when its rows are put in other batches."""
    rows = logits_input.alternating_rows(_BATCH_SIZE)
    seeds, steps = fresh_seeding(trial.sampler, name)(_BATCH_SIZE)

    def draw(places: Integers) -> Integers:
        return logits_input.tokens(trial.sampler, rows[places], (seeds[places], steps[places]))

    everything = np.arange(_BATCH_SIZE)
    first = draw(everything)
    # Each entry gives a change, the batches that make it, and the cause if it moves the tokens.
    changes = (
        (
            "the same call is made again",
            [everything],
            "noise that the seed and the step do not decide",
        ),
        (
            "the rows are reversed",
            [everything[::-1]],
            "noise that depends on a row's place, or on another row's seed or step",
        ),
        (
            "there are fewer rows",
            [everything[:9], everything[-9:], everything[::2]],
            "noise that depends on the batch's size",
        ),
        (
            "each row is alone",
            list(everything[:_ROWS_TRIED_ALONE, None]),
            "another path for a single row",
        ),
    )
    for change, batches, cause in changes:
        moved = np.concatenate([draw(places) != first[places] for places in batches])
        if moved.sum() > _MOST_MOVED_BY_ROUNDING:
            text = f"When {change}, {moved.sum()} of {moved.size} rows get another token."
            raise WrongAnswer("depends-on-batch", text, cause)


class _SeedRelation(NamedTuple):
    """A change to a row's seed and step, after which the row should get an independent token."""

    change: Callable[[Integers, Integers], SeedsAndSteps]
    #: The cause to name if the change leaves the tokens as they were.
    cause: str
    #: The names of simpler relations. If one of those gives copies too, the cause is a wider one.
    controls: tuple[str, ...] = ()


_NEXT_STEP = "successive steps"
_NEXT_SEED = "neighbouring seeds"
_SEED_RELATIONS = {
    _NEXT_STEP: _SeedRelation(lambda seed, step: (seed, step + 1), "the same noise at every step"),
    "steps far apart": _SeedRelation(
        lambda seed, step: (seed, step ^ (STEP_LIMIT // 2)),
        "a step of which some bits are lost",
        controls=(_NEXT_STEP,),
    ),
    _NEXT_SEED: _SeedRelation(
        lambda seed, step: (seed ^ 1, step), "a seed that is ignored, or its lowest bit"
    ),
    "seeds that differ in a high bit": _SeedRelation(
        lambda seed, step: (seed + 2**30, step),
        "a seed of which some bits are lost",
        controls=(_NEXT_SEED,),
    ),
    "seeds and steps with one sum": _SeedRelation(
        lambda seed, step: (seed - 1, step + 1),
        "noise from seed + step",
        controls=(_NEXT_STEP, _NEXT_SEED),
    ),
    "seeds and steps with one XOR": _SeedRelation(
        lambda seed, step: (seed ^ 1, step ^ 1),
        "noise from seed ^ step",
        controls=(_NEXT_STEP, _NEXT_SEED),
    ),
}


def _judge_seed_relation(name: str, logits_input: LogitsInput, trial: Trial) -> None:
    """Pair each token with the one that its row gets after the named change of seed and step."""
    relation = _SEED_RELATIONS[name]
    take_seeding = fresh_seeding(trial.sampler, name)

    def draw_pairs(related: _SeedRelation, size: int) -> Integers:
        rows = np.zeros(size, np.int64)
        seeding = take_seeding(size)
        before = logits_input.tokens(trial.sampler, rows, seeding)
        after = logits_input.tokens(trial.sampler, rows, related.change(*seeding))
        return np.stack([before, after], axis=1)

    def control_is_sound() -> bool:
        with trial.sampler.aside():
            controls = (_SEED_RELATIONS[control] for control in relation.controls)
            return not any(_are_copies(draw_pairs(control, _BATCH_SIZE)) for control in controls)
        return False

    pairs = trial.budget.gather(partial(draw_pairs, relation), Demand(4000, least=300))
    _judge_pairs(trial, [_TokenPairs(f"of {name}", pairs, relation.cause)], control_is_sound)


def seeding_cases(unfiltered: LogitsInput, filtered: LogitsInput) -> Iterator[Case]:
    """Make the cases for a sampler that takes a seed and a step for each row."""
    name = "a row ignores its batch"
    yield Case(name, partial(_check_batch_is_ignored, name, unfiltered), level="core")
    name = "a filtered row ignores its batch"
    yield Case(name, partial(_check_batch_is_ignored, name, filtered))
    for name in _SEED_RELATIONS:
        yield Case(name, partial(_judge_seed_relation, name, unfiltered), level="core")
