"""From a call that went wrong, to the few words that it takes and the chance of those."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.validation.auditing.exact.rig import Rig, Seen
from workbench.validation.forcing.tape import ONES, Tape

#: Rarer events never happen, and forcing many words at once shows plenty of them.
NEVER = 2.0**-66
_MOST_CALLS_TO_NARROW, _MOST_POSITIONS, _BISECTED_BITS = 400, 256, 12
Forced = dict[int, int]


class Unmeasured(Exception):
    """The fault needs so many words that there was no time to find them."""


@dataclass(eq=False)
class RareFault:
    """`words` bring it about, in the call that is `seen`. `chance` is for one draw."""

    code: str
    words: Forced
    seen: Seen
    chance: float = 1.0
    #: Of a single word, the bits that it must have.
    tight: int = 0
    #: The impossible values that came up.
    values: list[Any] = field(default_factory=list)

    def is_set_off_by(self, word: int) -> bool:
        own, *others = self.words.values()
        return not others and not (word ^ own) & self.tight


class Inquiry:
    """Into one kind of fault, which `words` set off. After the `deadline`, it saves what it can."""

    def __init__(self, rig: Rig, code: str, deadline: float) -> None:
        self._rig, self._code, self._deadline = rig, code, deadline
        self._calls, self._values = 0, list[Any]()

    def _count(self, words: Forced) -> int:
        seen, self._calls = self._rig.run(Tape.of(words)), self._calls + 1
        places = seen.places(self._code)
        self._values += [] if seen.ending else list(seen.values[places])
        return places.size

    def _fewest(self, kept: Forced, rest: Forced) -> Forced:
        """The part of `rest` that, with `kept`, still sets it off (Junker's QuickXplain)."""
        if len(rest) == 1:
            return rest
        if self._calls > _MOST_CALLS_TO_NARROW or (kept and time.monotonic() > self._deadline):
            raise Unmeasured
        items = list(rest.items())
        first, second = dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
        for half in (first, second):
            if self._count(kept | half):
                return self._fewest(kept, half)
        needed = self._fewest(kept | first, second)
        return self._fewest(kept | needed, first) | needed

    def narrowed(self, words: Forced) -> Forced:
        """The fewest words, each all zeros or all ones if that does as well."""
        words = self._fewest({}, words)
        for address, word in words.items():
            plain = ONES * (word.bit_count() > 32)
            if word != plain and self._count(words | {address: plain}):
                words = words | {address: plain}
        return words

    def _share(self, words: Forced, address: int) -> tuple[float, int]:
        """The share of this word's values that keep the fault, and the bits that none may change.

        Such values form a range. Its tight bits give its size to a factor of two, and bisection
        over the loose bits below them gives the rest. Loose bits above them are ones never read.
        """

        def survives(flips: int) -> bool:
            return bool(self._count(words | {address: words[address] ^ flips}))

        bits = [1 << i for i in range(63, 63 - self._rig.library.traits.width, -1)]
        tight = sum(bit for bit in bits if not survives(bit))
        loose = [bit for bit in bits if not bit & tight and (bit < tight or not tight)]
        flips, share, step = 0, 0.0, 2.0 ** -tight.bit_count()
        for bit in loose[:_BISECTED_BITS]:
            step /= 2
            if survives(flips | bit):
                flips, share = flips | bit, share + step
        return share + step, tight

    def _ways(self, word: int, own: int) -> float:
        """The faults that this word gives, summed over its possible positions, for each draw."""
        read, traits = self._rig.plain.read, self._rig.library.traits
        positions = np.random.default_rng(0).permutation(read[read < traits.reach])
        counts: list[int] = []
        for address in positions[:_MOST_POSITIONS].tolist():
            if len(counts) >= 16 and time.monotonic() > self._deadline:
                break
            counts.append(self._count({address: word}))
        total = max(sum(counts) * read.size / max(len(counts), 1), own)
        return total / len(self._rig.plain.values)

    def measured(self, words: Forced) -> RareFault | None:
        """None if it never happens, or does not happen again."""
        seen = self._rig.run(Tape.of(words))
        if not (own := seen.places(self._code).size):
            return None
        fault = RareFault(self._code, words, seen, values=self._values)
        for index, address in enumerate(words):
            if index > 1 and time.monotonic() > self._deadline:
                raise Unmeasured
            share, fault.tight = self._share(words, address)
            fault.chance *= share
            if fault.chance < NEVER:
                return None
        if len(words) == 1:
            fault.chance = min(fault.chance * self._ways(words[address], own), 1)
        return fault
