"""Method 1: force extreme words, and measure the chance of any fault that they set off.

Rare faults gather where a uniform is 0, nearly 1, or at a round number such as 1/2. The search
assumes nothing of how the sampler uses its words, so it works for rejection samplers and rows
too. The method has three stages, shown here for the example, `2 + rng.random(size, np.float32)`.

1. **Search** (`ExtremeWordSearch`). Put one extreme word at every address that a call reads, and
   later random mixtures of such words. With all ones at all 32 addresses, every draw is 3.
2. **Narrow** (`_FaultAnalysis.narrow`). Unforce words by halves while the fault remains. Of the 32
   words, the one at address 0 is enough.
3. **Measure** (`_FaultAnalysis.measure`). Flip each bit of that word. A bit is *tight* if the
   fault then goes, and *loose* if it stays. The top 23 bits are tight, and the loose bits may be
   anything, so a share of 2**-23 of all words cause the fault. Then move the word to each address
   in turn. Each of the 32 gives one faulty draw, in a call of 32 draws, so the chance for one draw
   is 2**-23 * 32 / 32. If a value took four words, and two of those could each cause the fault,
   that last factor would be 2.

A fault that is reported has been seen, so it is real. Its chance assumes that the bad words form
one range, which starts at the word that we found. It is then right to about 1 part in 2**12 of
all the words that the tight bits allow. If a fault needs several words, each word's share is
measured while the others stay forced, and the shares are multiplied. Other addresses are then not
counted, so the chance is rough. A fault that no extreme word sets off is not found at all.

A fault that does show is given no chance, and so cannot fail the sampler here, in these cases:

* Narrowing it takes over 400 calls, or it needs several words and the deadline has passed. The
  report then has a note that a fault was not measured.
* Its chance is below 2**-66, or the fault does not come again when its words are replayed.
* The search has already made six analyses, each of which is one run of stages 2 and 3.
* The sampler shows a fault even with no word forced. So common a fault is left to real draws.

The narrowing follows Junker, "QuickXplain: preferred explanations and relaxations for
over-constrained problems", 2004.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.validation.exact.forced_call import CallResult, ForcedCall
from workbench.validation.forcing.tape import ONES, ForcedWords, Tape
from workbench.validation.programs.failures import HANG

#: Rarer faults are dropped. At a billion draws a second, this chance comes up once in 2,000 years.
#: Even a good sampler may have many such faults, which show when several words are extreme at once.
_NEGLIGIBLE_CHANCE = 2.0**-66
#: How many loose bits are bisected. Each costs one call, and halves the error of the chance.
_BISECTED_BITS = 12
#: These limits keep a sampler with many faults, or many words, from using up the time.
_MOST_ANALYSES = 6
_MOST_CALLS_TO_NARROW = 400
_MOST_ADDRESSES_TRIED = 256
#: This many addresses are tried even after the deadline, so that their mean is of some use.
_LEAST_ADDRESSES_TRIED = 16
#: The extra seconds after which a call counts as hung. Measuring a hang that is already known
#: takes dozens of calls that hang, so each of those gets far less.
SECONDS_TO_HANG = 1.0
_SECONDS_TO_HANG_AGAIN = 0.01
#: The mixtures take turns to force these shares of a call's addresses.
_SHARES_FORCED = (0.25, 0.5, 0.75, 1)

#: A fault's code and its distinct words, without their addresses. Two faults with one signature
#: are taken to be the same fault, met at another address or with other parameters.
Signature: TypeAlias = tuple[str, tuple[int, ...]]


def _signature(code: str, words: ForcedWords) -> Signature:
    return code, tuple(sorted(set(words.values())))


@dataclass(eq=False)
class RareFault:
    """A fault, the few forced words that cause it, and its chance for one draw."""

    code: str
    words: ForcedWords
    #: The result of a call with just those words forced.
    result: CallResult
    chance: float
    #: The part of all words at one address that cause it. For several words, it is their product.
    share: float
    #: A mask of the word's tight bits. It is of use only if the fault needs a single word.
    tight_bits: int
    #: Every impossible value that came up while the fault was narrowed and measured.
    values: list[Any]

    @property
    def signature(self) -> Signature:
        return _signature(self.code, self.words)

    def may_be_caused_by(self, word: int) -> bool:
        """Whether the fault needs only one word, and this word has the same tight bits."""
        known_word, *others = self.words.values()
        return not others and not (word ^ known_word) & self.tight_bits


class _TooManyWords(Exception):
    """The fault needs so many words that there was no time to find or to measure them."""


class _FaultAnalysis:
    """Finds a few forced words that still cause a fault, and from their ranges its chance.

    After the `deadline` it still measures a fault of one word, from fewer addresses, but raises
    `_TooManyWords` where more words would take long.
    """

    def __init__(self, call: ForcedCall, code: str, deadline: float) -> None:
        self._call = call
        self._code = code
        self._deadline = deadline
        self._calls_made = 0
        self._impossible_values: list[Any] = []

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _faulty_draws(self, words: ForcedWords) -> int:
        """Make a call with these words forced, and count its draws that show the fault."""
        result = self._call.run(Tape.of(words))
        self._calls_made += 1
        faulty = result.draws_with(self._code)
        if not result.breakdown:
            self._impossible_values.extend(result.values[faulty])
        return faulty.size

    def narrow(self, words: ForcedWords) -> ForcedWords:
        """Reduce words that cause the fault to those that it needs, and simplify each.

        A word becomes all zeros or all ones, whichever is nearer, if the fault survives that. It
        then lies at the end of its range, from where `measure` can find the range's length.
        """
        words = self._needed({}, words)
        for address, word in list(words.items()):
            simplest = ONES if word.bit_count() > 32 else 0
            if word != simplest and self._faulty_draws(words | {address: simplest}):
                words = words | {address: simplest}
        return words

    def _needed(self, kept: ForcedWords, candidates: ForcedWords) -> ForcedWords:
        """Return the candidates that the fault needs, while the `kept` words stay forced.

        The two sets together are known to cause the fault. If half of the candidates will do, the
        other half is dropped. If neither half will, each holds a needed word, so we narrow the
        second with all of the first forced, and then the first with what is left of the second.
        """
        if len(candidates) == 1:
            return candidates
        if self._calls_made > _MOST_CALLS_TO_NARROW or (kept and self._is_late()):
            raise _TooManyWords
        items = list(candidates.items())
        first = dict(items[: len(items) // 2])
        second = dict(items[len(items) // 2 :])
        for half in (first, second):
            if self._faulty_draws(kept | half):
                return self._needed(kept, half)
        needed_of_second = self._needed(kept | first, second)
        return self._needed(kept | needed_of_second, first) | needed_of_second

    def measure(self, words: ForcedWords) -> RareFault | None:
        """Find the fault's chance. Return None if it is negligible, or if the fault has gone."""
        result = self._call.run(Tape.of(words))
        faulty_draws = result.draws_with(self._code).size
        if not faulty_draws:
            return None
        joint_share = 1.0
        for index, address in enumerate(words):
            if index > 1 and self._is_late():
                raise _TooManyWords
            share, tight_bits = self._share_of_words(words, address)
            joint_share *= share
            if joint_share < _NEGLIGIBLE_CHANCE:
                return None
        chance = joint_share
        if len(words) == 1:
            [word] = words.values()
            chance = min(chance * self._opportunities_per_draw(word, faulty_draws), 1)
        return RareFault(
            self._code, words, result, chance, joint_share, tight_bits, self._impossible_values
        )

    def _share_of_words(self, words: ForcedWords, address: int) -> tuple[float, int]:
        """Return the share of all words at this address that keep the fault, and the tight bits.

        Read a set of flipped bits as a number: a distance from the forced word. We take the fault
        to survive up to some distance, and no further. With t tight bits, the share is then at
        most 2**-t, and bisection over the loose bits finds the distance, highest bit first.

        Say that the last 3 values of a 24-bit k are bad, so that the distances 0, 1 and 2 survive.
        The flips 1 and 2 survive and 4 does not, so 22 bits are tight, which allows 4 values.
        Bisection keeps the flip 2, rejects 2 + 1, and arrives at 3 values.
        """

        def survives(flips: int) -> bool:
            return bool(self._faulty_draws(words | {address: words[address] ^ flips}))

        bits = [1 << place for place in reversed(self._call.library.traits.visible_places)]
        tight_bits = sum(bit for bit in bits if not survives(bit))
        # A loose bit above every tight one is a bit that the sampler does not read.
        loose = [
            bit for bit in bits if not bit & tight_bits and (bit < tight_bits or not tight_bits)
        ]
        distance = 0
        known_share = 0.0
        undecided_share = 2.0 ** -tight_bits.bit_count()
        for bit in loose[:_BISECTED_BITS]:
            undecided_share /= 2
            if survives(distance | bit):
                distance |= bit
                known_share += undecided_share
        return known_share + undecided_share, tight_bits

    def _opportunities_per_draw(self, word: int, faulty_draws: int) -> float:
        """Sum the faulty draws that this word causes over all its addresses, per draw of a call.

        The sum is estimated from a random sample of the addresses. It is at least `faulty_draws`,
        the number that the word caused where it was found.
        """
        unforced = self._call.unforced
        forceable = unforced.addresses[unforced.addresses < self._call.library.traits.address_limit]
        sample = np.random.default_rng(0).permutation(forceable)[:_MOST_ADDRESSES_TRIED]
        counts: list[int] = []
        for address in sample.tolist():
            if len(counts) >= _LEAST_ADDRESSES_TRIED and self._is_late():
                break
            counts.append(self._faulty_draws({address: word}))
        estimated_total = sum(counts) * unforced.addresses.size / max(len(counts), 1)
        return max(estimated_total, faulty_draws) / len(unforced.values)


class ExtremeWordSearch:
    """Tries extreme words on a call, and narrows and measures each new fault that shows."""

    def __init__(self, call: ForcedCall, deadline: float, known: set[Signature]) -> None:
        """Faults with a `known` signature, found with other parameters, are not measured again."""
        self.faults: list[RareFault] = []
        #: The result of each tape that was tried, leaving out the calls that analysed a fault.
        self.results: list[CallResult] = []
        #: Whether a fault showed that needed too many words to be measured.
        self.has_unmeasured_fault = False
        self._call = call
        self._deadline = deadline
        self._known = known
        self._analyses = 0
        self._faulty_words: set[int] = set()

    @property
    def has_hung(self) -> bool:
        return any(fault.code == HANG for fault in self.faults)

    def run(self, mixtures: int) -> bool:
        """Try each extreme word, and then so many mixtures. Return whether all were tried.

        A hang ends the search, and so does the deadline, though never before the second tape.
        """
        for index, words in enumerate(self._tapes(mixtures)):
            if self.has_hung or (index > 1 and time.monotonic() > self._deadline):
                return False
            self.try_words(words)
        return True

    def try_words(self, words: ForcedWords) -> None:
        """Make a call with these words forced, and analyse each kind of fault that it shows."""
        with self._call.waiting(SECONDS_TO_HANG):
            result = self._call.run(Tape.of(words))
        self.results.append(result)
        # A sampler that is wrong with no word forced has a common fault, which real draws show.
        if not words or self._call.unforced.fault_codes:
            return
        for code in result.fault_codes:
            if self._analyses >= _MOST_ANALYSES:
                return
            self._analyses += 1
            seconds = _SECONDS_TO_HANG_AGAIN if code == HANG else SECONDS_TO_HANG
            try:
                with self._call.waiting(seconds):
                    self._analyse(code, words)
            except _TooManyWords:
                self.has_unmeasured_fault = True

    def _analyse(self, code: str, words: ForcedWords) -> None:
        analysis = _FaultAnalysis(self._call, code, self._deadline)
        words = analysis.narrow(words)
        if len(words) == 1:
            self._faulty_words.update(words.values())
        if _signature(code, words) in self._known | {fault.signature for fault in self.faults}:
            return
        if fault := analysis.measure(words):
            self.faults.append(fault)

    def _causes_known_fault(self, word: int) -> bool:
        """Whether to leave this word out of later tapes, where its fault would hide any other."""
        is_in_range = any(fault.may_be_caused_by(word) for fault in self.faults)
        return is_in_range or word in self._faulty_words

    def _tapes(self, mixtures: int) -> Iterator[ForcedWords]:
        """Yield the words to force in each call. A tape is made only once the last was tried.

        There are three groups of extreme words. The *ends* are all zeros and all ones. The
        *middles* make a uniform of 1/2, or the one just below. A *near miss* is an end with one bit
        flipped. First each end and each middle fills every address. Then come random mixtures, for
        faults that need different words in different places.
        """
        traits = self._call.library.traits
        addresses = self._call.addresses_for_extremes
        ends = [0, ONES]
        halves = [1 << place for place in traits.top_places]
        middles = halves + [word - 1 for word in halves]
        near_misses = [end ^ (1 << place) for place in traits.visible_places for end in ends]

        for word in ends + middles:
            if not self._causes_known_fault(word):
                yield self._call.filled_with(word)

        rng = np.random.default_rng(0)
        for index in range(mixtures):
            # The mixtures take turns to use one, two and three groups. A small group is repeated,
            # so that each group is picked from about equally often.
            groups = (ends, middles, near_misses)[: 1 + index % 3]
            pool = [word for group in groups for word in group * (len(near_misses) // len(group))]
            left_out = set(filter(self._causes_known_fault, set(pool)))
            pool = [word for word in pool if word not in left_out]
            if not pool:
                continue
            share = _SHARES_FORCED[index % len(_SHARES_FORCED)]
            chosen = addresses[rng.random(addresses.size) < share].tolist()
            picks = rng.integers(len(pool), size=len(chosen))
            yield {address: pool[pick] for address, pick in zip(chosen, picks, strict=True)}
