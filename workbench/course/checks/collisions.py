"""Looks for two workers to which a student's formula gives the same seed.

An exercise of lesson 09 asks for a generator for each *occasion*, which is a triple (seed, epoch,
rank). A formula such as 1000 * seed + epoch gives one number to (1, 0, 0) and to (0, 1000, 0), and
those two would share their draws. There are 2**52 occasions, so trying pairs at random would miss
most such collisions.

Instead we read the formula's weights off its arithmetic. The answer is called with `Watched`
integers, which record every intermediate result, at (0, 0, 0) and at the three unit occasions. If a
result is a * seed + b * epoch + c * rank + d, then its differences from the first call are a, b and
c, and we can solve for two occasions that collide. The same is done for terms that are joined by
xor. The method is our own.

The pairs found are only suspects. The check tries each on the answer itself, so a bad guess does no
harm.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

Occasion: TypeAlias = tuple[int, ...]
Pair: TypeAlias = tuple[Occasion, Occasion]

#: The exercise promises that each of the three numbers lies below its limit here.
SEEDS = 2**32
EPOCHS = 1024
RANKS = 1024
_ORIGIN_AND_UNITS = (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)
_NO_MODULUS = 2**521 - 1  # This prime is so large that no seed comes near it.
_MOST_STEPS = 24  # No more of an answer's operations than this are recorded.


@dataclass
class _ArithmeticLog:
    """The intermediate results of one call, which a later hash or `spawn` would otherwise hide."""

    steps: list[int] = field(default_factory=list)
    moduli: set[int] = field(default_factory=set)
    uses_xor: bool = False

    def record(self, operation: str, other: int, result: int) -> bool:
        """Log one operation, and return whether there was still room for it."""
        if len(self.steps) >= _MOST_STEPS:
            return False
        self.steps.append(int(result))
        self.uses_xor |= operation == "xor"
        if operation in ("mod", "and") and other > 1:
            # Masking with 2**k - 1 takes the remainder modulo 2**k.
            self.moduli.add(int(other) + 1 if operation == "and" else int(other))
        return True

    def watched(self, occasion: Occasion) -> Occasion:
        return tuple(Watched(number, self.record) for number in occasion)


class Watched(int):
    """An integer that reports whatever is computed from it, while `record` returns True."""

    record: Callable[[str, int, int], bool]

    def __new__(cls, number: int, record: Callable[[str, int, int], bool]) -> Self:
        watched = super().__new__(cls, number)
        watched.record = record
        return watched

    def __reduce__(self) -> tuple[Any, ...]:
        return Watched, (int(self), self.record)


def _watching(operation: str, name: str) -> Callable[[Watched, Any], Any]:
    """Make the special method `name`, which computes as `int` does and records its result."""

    def method(self: Watched, other: Any) -> Any:
        result = getattr(int, name)(self, other)
        if result is NotImplemented or not self.record(operation, int(other), result):
            return result
        return Watched(result, self.record)

    return method


for _operation in ("add", "sub", "mul", "lshift", "or", "xor", "and", "mod"):
    for _name in (f"__{_operation}__", f"__r{_operation}__"):
        setattr(Watched, _name, _watching(_operation, _name))


def _cancelling_sum(weights: Occasion, modulus: int) -> Iterator[Pair]:
    """Yield two near occasions with equal a * seed + b * epoch + c * rank, if there are any.

    The sums are taken modulo `modulus`, and a number whose weight is 0 stays at 0. Each possible
    multiple of b or of c is written as a remainder plus some count of steps of a. If two of them
    have the same remainder, a change of the seed by the difference of their counts makes up for the
    rest. Sorting puts the nearest such candidates side by side.
    """
    a, b, c = weights
    divisor = math.gcd(a, modulus)
    period = modulus // divisor
    inverse = pow(a // divisor, -1, period)
    moves = [(epoch, 0) for epoch in range(EPOCHS if b else 1)]
    moves += [(0, rank) for rank in range(1 - RANKS, RANKS) if rank and c]
    turns = (0, period) if a else (0,)  # The counts of steps wrap around after a period.
    places = []
    for epoch, rank in moves:
        quotient, remainder = divmod(b * epoch + c * rank, divisor)
        steps = quotient * inverse % period
        places += [(remainder, steps + turn, epoch, rank) for turn in turns]
    changes = [
        (low[1] - high[1], high[2] - low[2], high[3] - low[3])
        for low, high in itertools.pairwise(sorted(places))
        if low[0] == high[0] and high[1] - low[1] < SEEDS and abs(high[3] - low[3]) < RANKS
    ]
    if changes:
        change = min(changes, key=lambda change: abs(change[1]) + abs(change[2]))
        yield tuple(max(d, 0) for d in change), tuple(max(-d, 0) for d in change)


def _cancelling_xor(weights: Occasion) -> Iterator[Pair]:
    """Yield two occasions with equal a * seed ^ b * epoch ^ c * rank in 64 bits, if found."""
    weights = tuple(weight % 2**64 for weight in weights)
    a = weights[0]
    # A seed that is only shifted can undo any difference within its own 32 bits.
    is_shifted = a.bit_count() == 1
    lengths = (1, EPOCHS, RANKS) if is_shifted else (128, 128, 128)
    seeds, epochs, ranks = np.ix_(
        *(
            np.arange(length if weight else 1, dtype=np.uint64) * np.uint64(weight)
            for length, weight in zip(lengths, weights, strict=True)
        )
    )
    mixed = seeds ^ epochs ^ ranks
    keys = mixed & ~np.uint64(a * (SEEDS - 1) % 2**64) if is_shifted else mixed
    ordered = np.sort(keys, axis=None)
    for key in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
        first, second = map(tuple, np.argwhere(keys == key)[:2].tolist())
        if is_shifted:
            second = (int(mixed[first] ^ mixed[second]) // a, *second[1:])
        yield first, second


def suspects(seed_of: Callable[[Occasion], int]) -> Iterator[Pair]:
    """Yield pairs of occasions that collide if a step of `seed_of` is a weighted sum or a xor."""
    logs = [_ArithmeticLog() for _ in _ORIGIN_AND_UNITS]
    for log, occasion in zip(logs, _ORIGIN_AND_UNITS, strict=True):
        log.steps.insert(0, seed_of(log.watched(occasion)))
    steps = list(zip(*(log.steps for log in logs), strict=False))

    sums = {tuple(value - origin for value in values) for origin, *values in steps}
    # Two of the three may cancel, however the third is mixed in.
    sums |= {part for a, b, c in sums for part in ((0, b, c), (a, 0, c), (a, b, 0))}
    moduli = sorted({_NO_MODULUS, 2**64, 2**32} | logs[0].moduli, reverse=True)
    for modulus, weights in itertools.product(moduli, sorted(sums)):
        if weights.count(0) < 2:
            yield from _cancelling_sum(weights, modulus)
    if logs[0].uses_xor:
        for weights in sorted({tuple(v ^ origin for v in values) for origin, *values in steps}):
            if weights.count(0) < 2:
                yield from _cancelling_xor(weights)
