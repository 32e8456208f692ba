"""Extreme words at each position of a call, alone and together.

From a call that went wrong, to the few words that it takes and the chance of those.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.validation.exact.forced_call import HANG, CallResult, ForcedCall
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
    seen: CallResult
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

    def __init__(self, rig: ForcedCall, code: str, deadline: float) -> None:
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


_MOST_INQUIRIES = 6
#: How much longer than usual a call may take: at first, and once it is known to hang.
FIRST_WAIT, _LATER_WAIT = 1.0, 0.01
Signature = tuple[str, tuple[int, ...]]


def signature(code: str, words: Forced) -> Signature:
    """Faults that share it are one fault, met through different inputs."""
    return code, tuple(sorted(set(words.values())))


@dataclass
class ExtremeWordSearch:
    """`known` faults are not measured again. `unmeasured` describes any that could not be."""

    rig: ForcedCall
    deadline: float
    known: set[Signature] = field(default_factory=set)
    faults: list[RareFault] = field(default_factory=list)
    calls: list[CallResult] = field(default_factory=list)
    unmeasured: bool = False
    _inquiries: int = 0
    _spent: set[int] = field(default_factory=set)

    @property
    def has_hung(self) -> bool:
        return any(fault.code == HANG for fault in self.faults)

    def _inquire(self, code: str, words: Forced) -> None:
        inquiry, self._inquiries = Inquiry(self.rig, code, self.deadline), self._inquiries + 1
        words = inquiry.narrowed(words)
        own = {signature(fault.code, fault.words) for fault in self.faults}
        if len(words) == 1:
            self._spent |= set(words.values())
        if signature(code, words) not in self.known | own and (fault := inquiry.measured(words)):
            self.faults.append(fault)

    def examine(self, words: Forced) -> None:
        with self.rig.waiting(FIRST_WAIT):
            self.calls.append(seen := self.rig.run(Tape.of(words)))
        for code in seen.codes if words and not self.rig.plain.codes else ():
            if self._inquiries < _MOST_INQUIRIES:
                try:
                    with self.rig.waiting(_LATER_WAIT if code == HANG else FIRST_WAIT):
                        self._inquire(code, words)
                except Unmeasured:
                    self.unmeasured = True

    def _is_spent(self, word: int) -> bool:
        """Words that set off a known fault would hide any other."""
        return word in self._spent or any(fault.is_set_off_by(word) for fault in self.faults)

    def _tapes(self, mixtures: int) -> Iterator[Forced]:
        traits, noise = self.rig.library.traits, np.random.default_rng(0)
        addresses = self.rig.plain.read[: traits.most_extreme]
        middles = [1 << bit for bit in traits.top_bits]
        middles += [word - 1 for word in middles]
        near = [end ^ 1 << bit for bit in range(64 - traits.width, 64) for end in (0, ONES)]
        for word in (0, ONES, *middles):
            if not self._is_spent(word):
                yield dict.fromkeys(addresses.tolist(), word)
        for index in range(mixtures):
            groups = ([0, ONES], middles, near)[: 1 + index % 3]
            words = [w for own in groups for w in own * (len(near) // len(own))]
            spent = set(filter(self._is_spent, set(words)))
            if words := [word for word in words if word not in spent]:
                chosen = addresses[noise.random(addresses.size) < (0.25, 0.5, 0.75, 1)[index % 4]]
                picks = noise.integers(len(words), size=chosen.size)
                yield {address: words[i] for address, i in zip(chosen.tolist(), picks, strict=True)}

    def run(self, mixtures: int) -> bool:
        """Whether there was time for all."""
        for index, words in enumerate(self._tapes(mixtures)):
            if self.has_hung or (index > 1 and time.monotonic() > self.deadline):
                return False
            self.examine(words)
        return True
