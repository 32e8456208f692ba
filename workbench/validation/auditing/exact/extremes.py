"""Extreme words at each position of a call, alone and together."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from workbench.validation.auditing.exact.chance import Forced, Inquiry, RareFault, Unmeasured
from workbench.validation.auditing.exact.rig import HANG, Rig, Seen
from workbench.validation.forcing.tape import ONES, Tape

_MOST_INQUIRIES = 6
#: How much longer than usual a call may take: at first, and once it is known to hang.
FIRST_WAIT, _LATER_WAIT = 1.0, 0.01
Signature = tuple[str, tuple[int, ...]]


def signature(code: str, words: Forced) -> Signature:
    """Faults that share it are one fault, met through different inputs."""
    return code, tuple(sorted(set(words.values())))


@dataclass
class Search:
    """`known` faults are not measured again. `unmeasured` describes any that could not be."""

    rig: Rig
    deadline: float
    known: set[Signature] = field(default_factory=set)
    faults: list[RareFault] = field(default_factory=list)
    calls: list[Seen] = field(default_factory=list)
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
