"""Finding workers, epochs or ranks that draw the same numbers, from their generators' traces.

Equal states are proof, so nothing here needs a p-value. But one equal state is not enough. Sound
code often seeds a generator for each item, from the item's key or from a small random number, and
then any two workers will now and then be in the same state. So two traces count as shared only if:

- they take the same steps from start to end;
- they have eight steps in a row in common, as when one runs some items ahead of the other; or
- one starts at a word that the other has used, which finds a lag of part of an item.

A state that recurs within one trace comes from seeding, and is left out. `noise.py` judges those.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from workbench.validation.loaders.rows import Pair, Source, neighbours
from workbench.validation.loaders.watching import HEAD, Trace, place_in

_WINDOW = 8
#: A generator that is drawn from once may only be giving a part of another generator's seed.
_LEAST_STEPS = 2

Traces = Mapping[Source, Mapping[str, Trace]]
#: Each member of a group that shares a stream, with the name that the generator has there.
Group = frozenset[tuple[Source, str]]


def _marks(trace: Trace) -> Iterator[Hashable]:
    """Yield values that another trace has too only if it shares this one's stream."""
    counts = Counter(state for _, state in trace.steps)
    fresh = [state for _, state in trace.steps if counts[state] == 1]
    if len(fresh) == len(trace.steps) >= _LEAST_STEPS:
        yield tuple(trace.steps)
    # A few windows are enough, if every trace chooses them by the same rule.
    for start in range(len(fresh) - _WINDOW + 1):
        if fresh[start] % 4 == 0 or len(fresh) < 100:
            yield tuple(fresh[start : start + _WINDOW])


def _groups_by_steps(traces: Traces) -> set[Group]:
    holders = defaultdict(set)
    for source, by_name in traces.items():
        for name, trace in by_name.items():
            for mark in _marks(trace):
                holders[mark].add((source, name))
    return {frozenset(group) for group in holders.values() if len(group) > 1}


def _groups_by_words(traces: Traces) -> set[Group]:
    words = {
        (source, name): trace.words
        for source, by_name in traces.items()
        for name, trace in by_name.items()
        if trace.words is not None and len(trace.steps) >= _LEAST_STEPS
    }
    starting_with = defaultdict(set)
    for holder, stream in words.items():
        starting_with[tuple(stream[:HEAD].tolist())].add(holder)
    heads = np.array(list(starting_with), np.uint64).reshape(-1, HEAD)
    groups = set(map(frozenset, starting_with.values()))
    for holder, stream in words.items():
        for head in heads[np.isin(heads[:, 0], stream[1:])]:
            if place_in(stream, head):
                groups.add(frozenset({holder, *starting_with[tuple(head.tolist())]}))
    return groups


def pairs_sharing_states(traces: Traces) -> dict[Pair, set[str]]:
    """Return pairs that share a stream, each with the names of the generators that give it."""
    shared: dict[Pair, set[str]] = defaultdict(set)
    for group in _groups_by_steps(traces) | _groups_by_words(traces):
        names = dict(sorted(group, key=lambda member: member[1]))
        for a, b in neighbours(names):
            shared[a, b] |= {names[a], names[b]}
    return shared
