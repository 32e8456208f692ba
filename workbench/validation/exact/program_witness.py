"""Write each form of witness that `witness.py` chooses in a program's own language."""

import contextlib
from collections.abc import Mapping

import numpy as np

from workbench.validation.calling.sampler import Draw, SamplerUnderTest
from workbench.validation.exact.forced_call import Breakdown, CallResult
from workbench.validation.exact.patterns import FaultPattern
from workbench.validation.forcing.program import Position
from workbench.validation.forcing.tape import ForcedWords, Tape
from workbench.validation.programs.protocol import Request, Value
from workbench.validation.programs.sampler import Rehearsal, Rehearsed
from workbench.validation.programs.source import Comparison
from workbench.validation.values.wording import listing, number


class ProgramWriter:
    """Writes the witnesses of one `draw`. It gives "" where the arguments are too long to write."""

    def __init__(self, sampler: SamplerUnderTest, draw: Draw) -> None:
        assert sampler.program is not None
        self._sampler = sampler
        self._program = sampler.program
        self._draw = draw
        self._source = sampler.program.source_writer

    def arguments(self, size: int) -> Mapping[str, Value]:
        """Find what a call for so many draws would send, without sending it."""
        with self._sampler.aside(), self._sampler.using(contextlib.nullcontext(Rehearsal)):
            try:
                self._draw.call(self._sampler, size)
            except Rehearsed as rehearsed:
                return rehearsed.arguments
        raise AssertionError("a draw must call its sampler")

    def with_seed(self, seed: int, result: CallResult, size: int, index: int) -> str:
        """Show the draw at this index of a call with a real seed, or how that call breaks."""
        return self._showing(self._program.request(self.arguments(size), seed), result, index)

    def with_words(self, words: ForcedWords, result: CallResult, size: int, index: int) -> str:
        """Do the same with forced words."""
        forced = Position(0, tape=Tape.of(words)).words_to_force()
        return self._showing(Request(self.arguments(size), forced=forced), result, index)

    def _showing(self, request: Request, result: CallResult, index: int) -> str:
        if result.breakdown:
            return self._source.repeating(request, f"It {result.breakdown.text}.")
        row = np.ravel(result.values[index])
        indices = range(index * row.size, (index + 1) * row.size)
        return self._source.showing(request, indices, listing(map(number, row.tolist())))

    def over_seeds(
        self, size: int, pattern: FaultPattern, breakdown: Breakdown | None, comment: str
    ) -> str:
        """Try one seed after another, until a draw fits the pattern or the call breaks."""
        request = self._program.request(self.arguments(size), seed=0)
        if breakdown:
            return self._source.seeking_breakdown(request, f"{comment}; then it {breakdown.text}")
        tests = [pattern.comparison] if pattern.comparison else []
        if pattern.row:
            row = np.ravel(pattern.row).tolist()
            tests = [Comparison("==", value, offset) for offset, value in enumerate(row)]
        return self._source.seeking_value(request, tests, comment)

    def counting(self, size: int, calls: int, test: Comparison, *, due: float) -> str:
        """Count the draws that pass the test, in so many calls."""
        request = self._program.request(self.arguments(size), seed=0)
        return self._source.counting(request, [test], calls=calls, due=due)
