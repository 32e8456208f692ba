"""Call a sampler on words of our choosing, and tell which of its values the law rules out.

A `ForcedCall` is a sampler with its parameters fixed, so that only the tape varies from one run
to the next. `run(tape)` gives a `CallResult`: the values, the addresses of the words that were
read, and any faults. In the example, `2 + rng.random(size, np.float32)`, a run of 32 draws reads
the addresses 0 to 31. With all ones at address 5, draw 5 is 3, whose code is "at-upper-bound".

Everything else in this folder rests on one invariant: **the same tape gives the same values**. A
sampler that draws from some other generator breaks it, so the constructor runs one tape twice,
and raises `CannotForce` if the values differ.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.single_values import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.calling.sampler import (
    Draw,
    Hung,
    Raised,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
)
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.forcing.tape import CannotForce, ForcedWords, Tape, Words, as_words
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import read_law, repaired, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.programs.failures import HANG
from workbench.validation.values.grids import Recording
from workbench.validation.values.wording import listing, number

#: The codes of a draw, from no fault to the worst. A draw's *severity* is its index here.
VALUE_CODES = ("", AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE)

#: This many draws reach vector kernels too: PyTorch's normal takes another path below 16.
_USUAL_SIZE = 32
#: A call's time varies, so it may always take this many times as long as the unforced call.
_MOST_SLOWDOWN = 20


def are_equal(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Compare element by element, with NaN equal to NaN."""
    return np.asarray((a == b) | ((a != a) & (b != b)))


class SupportCheck:
    """Tells which draws lie outside a law's support, the set of values that can occur.

    Sound samplers of one law may differ, as in how they round a bound, so one stated law can stand
    for several. Each draw gets the mildest judgement that any of those laws gives it.
    """

    def __init__(self, law: Any, recording: Recording, dtype: np.dtype[Any]) -> None:
        recording = replace(recording, dtype=dtype)
        self._row_structures = law.structures(recording, 1) if isinstance(law, RowLaw) else ()
        #: The laws that sound samplers follow. The list is empty if a draw is a whole row.
        self.laws: list[Law] = [] if self._row_structures else sound_laws(law, recording)
        self.description = (self.laws or self._row_structures)[0].description
        self._law, self._recording = law, recording

    def look_near(self, values: NDArray[Any], most: int) -> None:
        """Give an integrated law any peak that it missed near about `most` of these values."""
        better = repaired(self._law, values, most) if self.laws else self._law
        if better is not self._law:
            self._law, self.laws = better, sound_laws(better, self._recording)

    @np.errstate(all="ignore")
    def severities(self, values: NDArray[Any]) -> NDArray[np.int8]:
        """Return, for each draw, the index of its code in `VALUE_CODES`. A sound draw gets 0."""
        self.look_near(values, most=2**12)
        impossible = VALUE_CODES.index(IMPOSSIBLE)
        rows = values.reshape(len(values), -1)
        finite = np.isfinite(rows).all(axis=1)
        judgements = []
        for structure in self._row_structures:
            possible = structure.possible(structure.read(rows[finite]))
            judgements.append(np.where(possible, 0, impossible))
        for law in self.laws:
            x = law.read(values[finite])
            # `possible` accepts an upper bound that the law excludes, such as 3 for [2, 3), so that
            # is tested here. True then becomes 1, which is the index of AT_UPPER_BOUND.
            is_at_open_end = law.open_end is not None and x >= law.open_end
            judgements.append(np.where(law.possible(x), is_at_open_end, impossible))
        severities = np.full(len(values), VALUE_CODES.index(NOT_FINITE), np.int8)
        severities[finite] = np.min(judgements, axis=0)
        return severities

    def written(self, draw: Any) -> str:
        """Write one draw, a number or a row, as a message shows it."""
        if self._row_structures:
            return f"[{listing(map(number, draw.ravel().tolist()))}]"
        return number(draw.item() if draw.dtype.kind in "iu" else float(draw))


class Breakdown(NamedTuple):
    """Why a call gave no values: it raised, it hung, or its result was not the array asked for."""

    code: str
    #: What happened, as the end of a sentence about the sampler, such as "does not return".
    text: str
    #: If the sampler is another program, the last lines of its standard error.
    errors: str = ""


@dataclass
class CallResult:
    """What one call of the sampler gave. After a `breakdown`, `values` is empty."""

    values: NDArray[Any]
    #: The addresses of the words that the call read. A call with a real seed has none.
    addresses: Words
    #: This is None only for the first call, whose dtype is needed to make the check.
    support: SupportCheck | None = None
    breakdown: Breakdown | None = None

    @cached_property
    def _severities(self) -> NDArray[np.int8]:
        assert self.support is not None
        return self.support.severities(self.values)

    @property
    def fault_codes(self) -> list[str]:
        """The code of each kind of fault that the call shows. A sound call has none."""
        if self.breakdown:
            return [self.breakdown.code]
        return [VALUE_CODES[severity] for severity in np.unique(self._severities) if severity]

    def draws_with(self, code: str) -> NDArray[np.intp]:
        """Return the indices of the draws that show this fault.

        If the call raised or hung, the first draw is blamed.
        """
        if self.breakdown or code not in VALUE_CODES:
            return np.flatnonzero([code in self.fault_codes])
        return np.flatnonzero(self._severities == VALUE_CODES.index(code))


class ForcedCall:
    """A sampler with fixed parameters, which can be run on any tape or with any real seed.

    Make and use it within `library.prepared()`. `recording_of(law, values)` says how the sampler's
    values are rounded, and whether a uniform may reach its upper bound. The constructor raises
    `CannotForce` if the sampler cannot use a forced generator, or if the tape does not decide its
    values.
    """

    def __init__(
        self,
        sampler: SamplerUnderTest,
        library: ForcingLibrary,
        draw: Draw,
        recording_of: Callable[[Any, NDArray[Any]], Recording],
    ) -> None:
        self.library = library
        self.draw = draw
        #: The number of draws in a call, unless `run` is given another.
        self.size = _USUAL_SIZE if draw.is_sized else 1
        self.sampler = sampler
        self._support: SupportCheck | None = None

        # The first call may compile the sampler, so only the second is timed.
        first = self.run(Tape())
        if first.breakdown:
            raise CannotForce(f"With a generator of ours, it {first.breakdown.text}.")
        law = read_law(draw.law)
        self._support = SupportCheck(law, recording_of(law, first.values), first.values.dtype)

        start = time.monotonic()
        #: The result of a call with no word forced, which shows the addresses that a call reads.
        self.unforced = self.run(Tape())
        self._seconds_per_call = time.monotonic() - start
        if self.unforced.breakdown or not are_equal(first.values, self.unforced.values).all():
            if sampler.program:
                raise CannotForce(
                    "The same words gave other values. Either it has a generator of its own, or it "
                    "keeps values from one call for the next."
                )
            raise CannotForce(
                "Its values do not come from the given generator alone. Only that one can be "
                "forced, and of PyTorch's only the CPU's, not CUDA's."
            )

    @property
    def support(self) -> SupportCheck:
        assert self._support is not None
        return self._support

    @property
    def words_per_draw(self) -> float:
        return self.unforced.addresses.size / len(self.unforced.values)

    @property
    def uses_torch(self) -> bool:
        """Whether the generator or the parameters are PyTorch's, so that a witness should be."""
        return "torch" in (self.library.name, self.sampler.inputs.library)

    @property
    def addresses_for_extremes(self) -> Words:
        """The first addresses that a call reads, which are the ones to get extreme words.

        Each library caps their number. PyTorch, for one, makes its later words from forced ones.
        """
        return self.unforced.addresses[: self.library.traits.most_extreme_words]

    def filled_with(self, word: int) -> ForcedWords:
        """Return the words to force so that each of `addresses_for_extremes` holds this word."""
        return dict.fromkeys(self.addresses_for_extremes.tolist(), word)

    def require_more_than_a_seed(self) -> None:
        """Raise `CannotForce` if the sampler reads no words, or only a seed for another generator.

        The sign is that it reads few words, and no more of them for 16 times as many draws. Ask
        this only where the values vary, since a coin with p = 0 may rightly read nothing.
        """
        words_read = self.unforced.addresses.size
        reads_few = 2 * words_read < self.size
        if reads_few and self.run(Tape(), 16 * self.size).addresses.size <= words_read:
            reason = "It takes no words from the given generator, or only a seed for another one."
            if not self.sampler.program:
                reason += " PyTorch's CUDA and MKL kernels are like that."
            raise CannotForce(reason)

    def run(self, tape: Tape, size: int | None = None) -> CallResult:
        """Call the sampler with a generator that hands out the tape's words."""
        values, breakdown = self._call(self.library.playing(tape), size or self.size)
        return CallResult(values, tape.addresses_read, self._support, breakdown)

    def run_seeded(self, seed: int, size: int) -> CallResult:
        """Call the sampler with its library's ordinary generator, just as a witness would."""
        generator = self.library.traits.from_seed(seed)
        values, breakdown = self._call(contextlib.nullcontext(lambda: generator), size)
        return CallResult(values, as_words([]), self._support, breakdown)

    def _call(self, generators: Any, size: int) -> tuple[NDArray[Any], Breakdown | None]:
        try:
            with self.sampler.using(generators):
                return self.draw.call(self.sampler, size), None
        except Raised as error:
            return np.empty(0), Breakdown(
                error.code, error.as_habit, error.details.get("stderr", "")
            )
        except (WrongAnswer, Skip) as error:
            return np.empty(0), Breakdown(error.code, f"ends so: {str(error).rstrip('.')}")
        except Hung as hung:
            return np.empty(0), Breakdown(HANG, "does not return", hung.details.get("stderr", ""))

    @contextlib.contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """Within the block, count a call as hung once it takes `seconds` longer than it should."""
        usual_patience = self.sampler.patience
        self.sampler.patience = seconds + _MOST_SLOWDOWN * self._seconds_per_call
        try:
            yield
        finally:
            self.sampler.patience = usual_patience

    def source(self, size: int) -> str:
        """Write the call as a Python expression in `fn` and `rng`, such as "fn(rng, 32)"."""
        assert self.draw.source is not None
        return self.draw.source(self.sampler, size)
