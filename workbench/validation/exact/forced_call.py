"""One input of a sampler, called on words of our choosing.

Which values a law rules out, and how.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
from workbench.validation.forcing.tape import CannotForce, Tape, Words
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.grids import Recording
from workbench.validation.values.wording import listing, number

#: By the numbers that `SupportCheck.breaches` gives.
CODES = ("", AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE)


class SupportCheck:
    """A value is impossible only if it is so under each law that sound samplers follow."""

    def __init__(self, law: Any, recording: Recording, dtype: np.dtype[Any]) -> None:
        recording = replace(recording, dtype=dtype)
        self._rows = law.structures(recording, 1) if isinstance(law, RowLaw) else ()
        #: Empty for a law of rows.
        self.laws: list[Law] = [] if self._rows else sound_laws(law, recording)
        self.description = (self.laws or self._rows)[0].description

    @np.errstate(all="ignore")
    def breaches(self, values: NDArray[Any]) -> NDArray[np.int8]:
        """For each draw, the place of its code in CODES."""
        flat = values.reshape(len(values), -1)
        finite, each = np.isfinite(flat).all(axis=1), []
        for rows in self._rows:
            each.append(np.where(rows.possible(rows.read(flat[finite])), 0, 2))
        for law in self.laws:
            x = law.read(values[finite])
            each.append(
                np.where(law.possible(x), law.open_end is not None and x >= law.open_end, 2)
            )
        found = np.full(len(values), 3, np.int8)
        found[finite] = np.min(each, axis=0)
        return found

    def name(self, value: Any) -> str:
        if self._rows:
            return f"[{listing(map(number, value.ravel().tolist()))}]"
        return number(value.item() if value.dtype.kind in "iu" else float(value))


#: Large enough for vector kernels: PyTorch's normal takes another path below 16.
_SIZE = 32
RAISED, HANG = "raised", "hang"


@dataclass
class CallResult:
    """One call. If it ended badly it has no values, and `ending` holds its code and its words."""

    values: NDArray[Any]
    read: Words
    rule: SupportCheck | None = None
    ending: tuple[str, str] | None = None

    @cached_property
    def breaches(self) -> NDArray[np.int8]:
        assert self.rule is not None
        return self.rule.breaches(self.values)

    @property
    def codes(self) -> list[str]:
        if self.ending:
            return [self.ending[0]]
        return [CODES[i] for i in np.unique(self.breaches) if i]

    def places(self, code: str) -> NDArray[np.intp]:
        """The draws with this fault. An ending counts as the first's."""
        if self.ending or code not in CODES:
            return np.flatnonzero([code in self.codes])
        return np.flatnonzero(self.breaches == CODES.index(code))


def are_equal(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((a == b) | ((a != a) & (b != b)))


class ForcedCall:
    """Use it within `library.prepared()`. It raises CannotForce unless the words decide all."""

    def __init__(
        self,
        subject: SamplerUnderTest,
        library: ForcingLibrary,
        draw: Draw,
        recording_of: Callable[[Any, NDArray[Any]], Recording],
    ) -> None:
        self.subject, self.library, self.draw = subject, library, draw
        self.size, self._rule = _SIZE if draw.is_sized else 1, None
        first = self.run(Tape())  # which may compile
        if first.ending:
            raise CannotForce(f"With a generator of ours, it {first.ending[1]}.")
        law = read_law(draw.law)
        self._rule = self.rule = SupportCheck(
            law, recording_of(law, first.values), first.values.dtype
        )
        start = time.monotonic()
        #: With no word forced.
        self.plain = self.run(Tape())
        self.seconds_a_call = time.monotonic() - start
        if self.plain.ending or not are_equal(first.values, self.plain.values).all():
            raise CannotForce(
                "Its values do not come from the given generator alone. Only that one can be "
                "forced, and of PyTorch's only the CPU's, not CUDA's."
            )

    def require_own_words(self) -> None:
        """For an input whose values vary."""
        taken = self.plain.read.size
        if 2 * taken < self.size and self.run(Tape(), 16 * self.size).read.size <= taken:
            raise CannotForce(
                "It takes no words from the given generator, or only a seed for another one. "
                "PyTorch's CUDA and MKL kernels are like that."
            )

    @property
    def words_a_draw(self) -> float:
        return self.plain.read.size / len(self.plain.values)

    def _call(self, generators: Any, size: int) -> tuple[NDArray[Any], tuple[str, str] | None]:
        try:
            with self.subject.using(generators):
                return self.draw.call(self.subject, size), None
        except Raised as error:
            return np.empty(0), (RAISED, f"raises {error}")
        except (WrongAnswer, Skip) as error:
            return np.empty(0), (error.code, f"ends so: {str(error).rstrip('.')}")
        except Hung:
            return np.empty(0), (HANG, "does not return")

    def run(self, tape: Tape, size: int | None = None) -> CallResult:
        values, ending = self._call(self.library.playing(tape), size or self.size)
        return CallResult(values, tape.read, self._rule, ending)

    def run_seeded(self, seed: int, size: int) -> CallResult:
        generator = self.library.traits.from_seed(seed)
        values, ending = self._call(contextlib.nullcontext(lambda: generator), size)
        return CallResult(values, Tape().read, self._rule, ending)

    @contextlib.contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """Within it, a call that takes so much longer than usual has hung."""
        usual, self.subject.patience = self.subject.patience, seconds + 20 * self.seconds_a_call
        try:
            yield
        finally:
            self.subject.patience = usual

    def source(self, size: int) -> str:
        assert self.draw.source is not None
        return self.draw.source(self.subject, size)
