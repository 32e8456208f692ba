"""Whether a sampler's shuffle repeats from one epoch to another.

Two equal orders are not yet a fault. A sequential order is meant to repeat, and two shuffles of
three samples are equal one time in six. A shuffle *repeats* if the orders are equal and the
generators that made them ended in equal states, which is proof for a dataset of any size.

An order that never changes, though no generator is drawn from, may have been shuffled once, or
sorted by something such as length. The indices cannot tell these apart, so it is left in doubt.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from workbench.validation.loaders import rows
from workbench.validation.loaders.noise import generators_in_words
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.sampling import Order
from workbench.validation.reports.findings import Finding

NAME = "shuffle"
_FIX_OF_DISTRIBUTED = "Call sampler.set_epoch(epoch) before each epoch, with that epoch's number."
_FIX_OF_SEED = "Seed the generator only once, before training, or put the epoch into its seed."
#: An order that is shorter than this is too short to look either shuffled or regular.
_LEAST_KEYS = 8


def looks_shuffled(keys: NDArray[np.int64]) -> bool:
    """Whether an order lacks the long climbs and the even steps of one that follows a rule.

    >>> looks_shuffled(np.array([1, 3, 5, 7, 0, 2, 4, 6]))
    False
    >>> looks_shuffled(np.array([5, 0, 7, 3, 6, 4, 1, 2]))
    True
    """
    if len(keys) < _LEAST_KEYS:
        return False
    # Two ranges that are interleaved have even steps from each key to the next but one.
    for steps in (keys[1:] - keys[:-1], keys[2:] - keys[:-2]):
        commonest = np.unique(steps, return_counts=True)[1].max()
        if 2 * commonest > len(steps) or not 0.2 < (steps > 0).mean() < 0.8:
            return False
    return True


def is_scrambled(keys: NDArray[np.int64]) -> bool:
    """Whether an order looks shuffled key by key, or block by block.

    A block is a run of even steps, or else a climb. We keep the first key of each, and look again.

    >>> blocks = np.arange(60).reshape(6, 10)
    >>> is_scrambled(blocks[[3, 0, 5, 1, 4, 2]].ravel()), is_scrambled(blocks.T.ravel())
    (True, False)
    """
    while len(keys) >= _LEAST_KEYS:
        if looks_shuffled(keys):
            return True
        steps = np.diff(keys)
        values, counts = np.unique(steps, return_counts=True)
        rises = steps > 0
        if 2 * counts.max() > len(steps):
            is_within_block = steps == values[counts.argmax()]
        elif not 0.2 < rises.mean() < 0.8:
            is_within_block = rises == (rises.mean() > 0.5)
        else:
            return False
        keys = keys[np.r_[True, ~is_within_block]]
        if len(keys) < _LEAST_KEYS:  # A rule may turn back once, as padding does.
            return bool(min((np.diff(keys) > 0).sum(), (np.diff(keys) < 0).sum()) > 1)
    return False


def is_same_draw(a: Order, b: Order) -> bool:
    """Whether two orders are equal because they were made from the same random numbers."""
    has_choice = len(a.keys) > 0 and (a.keys != a.keys[0]).any()
    return bool(a.states and a.states == b.states and has_choice and np.array_equal(a.keys, b.keys))


def _failure_if_repeated(rank: int, run: RankRun, place: str) -> Finding | None:
    for (first, a), (second, b) in combinations(enumerate(run.orders), 2):
        if is_same_draw(a, b):
            who = generators_in_words(a.states)
            is_distributed = run.sampler is not None and run.sampler.replicas
            fix = _FIX_OF_DISTRIBUTED if is_distributed else _FIX_OF_SEED
            return rows.failed(
                NAME,
                "shuffle-repeats",
                f"Epochs {first} and {second}{place} have the same shuffle, since both draw the "
                f"same random numbers from {who}. {fix}",
                cause=who,
                details={"rank": rank, "epochs": [first, second]},
            )
    return None


def _row_if_fixed(run: RankRun, place: str) -> Finding | None:
    """Judge an order that is the same in every epoch, but not by a seed that we saw."""
    first, *others = run.orders
    facts = run.sampler
    if facts is None or not all(np.array_equal(first.keys, other.keys) for other in others):
        return None
    if not (facts.has_indices and is_scrambled(first.keys)):
        return rows.passed(
            NAME, "The order follows a fixed rule, so there is no shuffle to repeat."
        )
    found = f"Every epoch{place} has the same scrambled order."
    fix = "shuffle in the sampler's __iter__, so that each epoch gets a new order."
    if facts.holds_used_generator:
        message = f"{found} The sampler drew it once, when it was made: {fix}"
        return rows.failed(NAME, "shuffle-repeats", message)
    advice = f"If that is meant, as for a test set, pass accept='fixed-order'. Otherwise, {fix}"
    return rows.in_doubt(NAME, "fixed-order", f"{found} {advice}")


def _judge_rank(rank: int, run: RankRun, place: str) -> Finding:
    if run.why_no_orders:
        return rows.in_doubt(NAME, "order-unread", run.why_no_orders)
    return (
        _failure_if_repeated(rank, run, place)
        or _row_if_fixed(run, place)
        or rows.passed(NAME, f"No shuffle repeats in {len(run.orders)} epochs.")
    )


def judge_shuffle(runs: list[RankRun]) -> Iterator[Finding]:
    """Yield the row of the rank whose shuffle is the worst."""
    judged = [
        _judge_rank(rank, run, f" of rank {rank}" if len(runs) > 1 else "")
        for rank, run in enumerate(runs)
    ]
    yield min(judged, key=lambda row: ("fail", "skipped", "pass").index(row.status))
