"""Write each form of witness that `witness.py` chooses as Python, given the sampler as `fn`."""

import re

from workbench.validation.exact.forced_call import Breakdown, CallResult, ForcedCall
from workbench.validation.exact.patterns import FaultPattern
from workbench.validation.forcing.tape import ForcedWords
from workbench.validation.programs.source import Comparison
from workbench.validation.values.wording import literal

_IMPORTS = {
    "itertools": "import itertools",
    "random": "import random",
    "cupy": "import cupy",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "ml_dtypes": "import ml_dtypes",
    "np": "import numpy as np",
    "torch": "import torch",
    "wb": "import workbench as wb",
}


def _program(*lines: str) -> str:
    """Join the lines, and put the imports that they need before them."""
    body = "\n".join(lines)
    imports = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*imports, "", body])


def _written(test: Comparison) -> str:
    return f"{test.operator} {literal(test.number)}"


class PythonWriter:
    """Writes the witnesses of one call."""

    def __init__(self, call: ForcedCall) -> None:
        self._call = call
        self._module = "torch" if call.uses_torch else "np"

    def with_seed(self, seed: int, result: CallResult, size: int, index: int) -> str:
        """Show the draw at this index of a call with a real seed, or how that call breaks."""
        return _program(self._line_that_seeds(seed), self._line_that_shows(result, size, index))

    def with_words(self, words: ForcedWords, result: CallResult, size: int, index: int) -> str:
        """Do the same with forced words."""
        listed = ", ".join(f"{address}: {word:#x}" for address, word in words.items())
        return _program(
            f"with wb.forced({self._call.library.name!r}, {{{listed}}}) as rng:",
            f"    {self._line_that_shows(result, size, index)}",
        )

    def over_seeds(
        self, size: int, pattern: FaultPattern, breakdown: Breakdown | None, comment: str
    ) -> str:
        """Try one seed after another, until a draw fits the pattern or the call breaks."""
        loop = (
            f"for seed in itertools.count():  # {comment}",
            f"    {self._line_that_seeds('seed')}",
        )
        if breakdown:
            return _program(*loop, f"    {self._line_that_breaks(breakdown, size)}")
        return _program(
            *loop,
            f"    x = {self._array(size)}",
            f"    if (wrong := {self._test_of_x(pattern)}).any():",
            "        break",
            "print(seed, x[wrong])",
        )

    def counting(self, size: int, calls: int, test: Comparison, *, due: float) -> str:
        """Count the draws that pass the test, in so many calls."""
        counted = f"int(({self._array(size)} {_written(test)}).sum())"
        last_line = f'print(count, "where", {due:.0f}, "are due")'
        if calls == 1:
            return _program(self._line_that_seeds(0), f"count = {counted}", last_line)
        return _program(
            "count = 0",
            f"for seed in range({calls}):",
            f"    {self._line_that_seeds('seed')}",
            f"    count += {counted}",
            last_line,
        )

    def _test_of_x(self, pattern: FaultPattern) -> str:
        if pattern.row:
            return f"(x == {self._module}.asarray({pattern.row})).all(-1)"
        test = pattern.comparison
        return f"x {_written(test)}" if test else f"~{self._module}.isfinite(x)"

    def _array(self, size: int) -> str:
        return f"{self._module}.asarray({self._call.source(size)})"

    def _line_that_seeds(self, seed: int | str) -> str:
        return f"rng = {self._call.library.traits.source.format(seed)}"

    def _line_that_breaks(self, breakdown: Breakdown, size: int) -> str:
        on_one_line = " ".join(breakdown.text.split())
        return f"{self._call.source(size)}  # {on_one_line}"

    def _line_that_shows(self, result: CallResult, size: int, index: int) -> str:
        """Write the line that makes the call, with a comment that says what it will show."""
        call = self._call
        if result.breakdown:
            return self._line_that_breaks(result.breakdown, size)
        subscript = f"[{index}]" if call.draw.is_sized else ""
        shown = call.support.written(result.values[index])
        return f"print({call.source(size)}{subscript})  # {shown}"
