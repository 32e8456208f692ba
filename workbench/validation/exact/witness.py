"""Write a witness: a short program that shows a fault to the author of the sampler.

A fault that needs our forced generator is easy to dismiss, so a witness uses only the sampler's
own library wherever it can. There are three forms, of which the first that can be had is used.

1. **A real seed.** We try the seeds 0, 1, 2, ... with large calls until the fault shows. For the
   example, `2 + rng.random(size, np.float32)`, the witness is something like

       rng = np.random.default_rng(8)
       print(fn(rng, 1048576)[594560])  # 3

2. **The loop that finds a seed**, if our time ran out first. A hang, or a sampler that makes one
   draw in each call, gets this form at once.
3. **Forced words**, through `wb.forced`, if the chance is below 2**-31, or if the fault is a row
   that no short expression can test for.

The search for a seed also checks the measured chance. That chance counts one range of words, but
rounding can scatter a fault over many ranges. If real draws meet the fault far more often than the
chance allows, the share that they saw takes its place.

A wrong rate shows in no single draw, so its witness, from `for_wrong_share`, counts many draws.
"""

import math
import re
import time
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.single_values import NOT_FINITE
from workbench.validation.exact.forced_call import HANG, Breakdown, CallResult, ForcedCall
from workbench.validation.exact.rare_values import RareFault
from workbench.validation.values.wording import literal

#: Below this chance, a search for a seed could take the sampler's author hours.
_LEAST_CHANCE_FOR_A_SEED = 2.0**-31
#: A call with a real seed first has this size, and then the size that takes about so many seconds.
_FIRST_SIZE = 2**13
_SECONDS_PER_CALL = 0.5
#: With no deadline, calls have this size, and stop after so many words or so many calls.
_UNTIMED_SIZE = 2**18
_UNTIMED_WORDS = 2**26
_MOST_UNTIMED_CALLS = 2000
#: These limits keep a call large enough for vector kernels, and small enough for memory.
_SMALLEST_SIZE = 2**5
_LARGEST_SIZE = 2**20
_MOST_WORDS_PER_CALL = 2**22
#: Real draws overrule the measured chance if so many hits would be no likelier than this under it.
_TOO_LUCKY = 1e-5
#: That needs at least a few hits, and with the larger number their share is known to about 5%.
_LEAST_HITS_TO_OVERRULE = 4
_ENOUGH_HITS = 400
#: A witness that counts draws takes enough for its count to be off by so many standard deviations.
_DEVIATIONS = 8
_LEAST_DRAWS_TO_COUNT = 1000
_MOST_DRAWS_TO_COUNT = 2**30
#: A longer row is not written out in a witness.
_LONGEST_WRITTEN_ROW = 8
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


class Witness(NamedTuple):
    """A program that shows a fault, or "" if none could be written, and the fault's chance."""

    source: str
    #: This is the measured chance, unless real draws met the fault far more often.
    chance: float


class FaultPattern(NamedTuple):
    """How to recognise a fault among real draws, both here and in a witness's source.

    A faulty number lies from `low` to `high`. If those are NaN, the fault is a value that is not
    finite, a breakdown or a row, as the `code` and `row` say.
    """

    code: str
    low: float = math.nan
    high: float = math.nan
    #: For a law of rows, a short row of integers that cannot occur.
    row: list[Any] | None = None

    @classmethod
    def from_values(cls, call: ForcedCall, code: str, values: list[Any]) -> Self:
        """Generalise from the impossible values that forced words gave, of which the first leads.

        Real draws may never repeat a forced value exactly. So if the first value lies beyond an end
        of the law, the pattern takes in everything from the nearest such value outwards. A value in
        a hole of the support, such as a masked class, stands for itself alone.
        """
        if code == NOT_FINITE or not values:
            return cls(code)
        if not call.support.laws:
            row = values[0]
            can_be_written = row.dtype.kind in "iu" and row.size <= _LONGEST_WRITTEN_ROW
            return cls(code, row=row.tolist() if can_be_written else None)
        law = call.support.laws[0]
        x = np.array(values, np.float64)
        median = law.lower_quantile(np.array([0.5]))[0]
        if x[0] > median and not law.above(x[:1])[0]:
            too_high = x[(x > median) & (law.above(x) == 0)]
            return cls(code, low=float(too_high.min()), high=math.inf)
        if x[0] < median and not law.below(x[:1])[0]:
            too_low = x[(x < median) & (law.below(x) == 0)]
            return cls(code, low=-math.inf, high=float(too_low.max()))
        return cls(code, low=float(x[0]), high=float(x[0]))

    def matches(self, result: CallResult) -> NDArray[np.intp]:
        """Return the indices of the draws that fit the pattern."""
        if result.breakdown or result.values.ndim > 1:
            return result.draws_with(self.code)
        if math.isnan(self.low):
            return np.flatnonzero(~np.isfinite(result.values) & (self.code == NOT_FINITE))
        return np.flatnonzero((result.values >= self.low) & (result.values <= self.high))

    def source(self, module: str) -> str:
        """Write the pattern as a test of `x`, which is an array of this module."""
        if self.row:
            return f"(x == {module}.asarray({self.row})).all(-1)"
        if math.isnan(self.low):
            return f"~{module}.isfinite(x)"
        if self.low == self.high:
            return f"x == {literal(self.low)}"
        if self.high == math.inf:
            return f"x >= {literal(self.low)}"
        return f"x <= {literal(self.high)}"


def for_fault(call: ForcedCall, fault: RareFault, deadline: float) -> Witness:
    """Write a witness, in one of the three forms, for a fault that extreme words found."""
    result = fault.result
    index = int(result.draws_with(fault.code)[0])
    if fault.chance >= _LEAST_CHANCE_FOR_A_SEED:
        values = [] if result.breakdown else [result.values[index], *fault.values]
        pattern = FaultPattern.from_values(call, fault.code, values)
        witness = for_pattern(call, pattern, fault.chance, deadline, result.breakdown)
        if witness.source:
            return witness
    words = ", ".join(f"{address}: {word:#x}" for address, word in fault.words.items())
    source = _program(
        f"with wb.forced({call.library.name!r}, {{{words}}}) as rng:",
        f"    {_line_that_shows(call, result, call.size, index)}",
    )
    return Witness(source, fault.chance)


def for_pattern(
    call: ForcedCall,
    pattern: FaultPattern,
    chance: float,
    deadline: float,
    breakdown: Breakdown | None = None,
) -> Witness:
    """Write a witness with a real seed, or else the loop that finds one, if that can be written."""
    if call.draw.is_sized and pattern.code != HANG:
        witness = _with_real_seed(call, pattern, chance, deadline)
        if witness.source:
            return witness
    can_be_tested_for = breakdown or pattern.row or call.support.laws or pattern.code == NOT_FINITE
    source = _loop_over_seeds(call, pattern, chance, breakdown) if can_be_tested_for else ""
    return Witness(source, chance)


def for_wrong_share(call: ForcedCall, test: str, *, share: float, due: float) -> str:
    """Write a program that counts the real draws that pass a `test`, such as "<= 0.5".

    A draw passes with the chance `share`, where the law says `due`. Of n draws, the count is off by
    n * |share - due|, and its standard deviation is sqrt(n * variance), which gives the n that is
    needed. Return "" if that is too many draws.
    """
    variance = max(share * (1 - share), due * (1 - due))
    draws = max(_DEVIATIONS**2 * variance / (share - due) ** 2, _LEAST_DRAWS_TO_COUNT)
    if draws > _MOST_DRAWS_TO_COUNT:
        return ""
    size = min(2 ** math.ceil(math.log2(draws)), _largest_size(call))
    calls = math.ceil(draws / size)
    counted = f"int(({_array_source(call, size)} {test}).sum())"
    last_line = f'print(count, "where", {calls * size * due:.0f}, "are due")'
    if calls == 1:
        return _program(_line_that_seeds(call, 0), f"count = {counted}", last_line)
    return _program(
        "count = 0",
        f"for seed in range({calls}):",
        f"    {_line_that_seeds(call, 'seed')}",
        f"    count += {counted}",
        last_line,
    )


def _with_real_seed(
    call: ForcedCall, pattern: FaultPattern, chance: float, deadline: float
) -> Witness:
    """Try seeds until the fault shows. If it is commoner than measured, go on, to count it."""
    source = ""
    hits = 0
    draws = 0
    for seed, size, result in _seeded_calls(call, deadline):
        matches = pattern.matches(result)
        hits += matches.size
        draws += size
        if matches.size and not source:
            shows = _line_that_shows(call, result, size, matches[0])
            source = _program(_line_that_seeds(call, seed), shows)
        if hits >= _ENOUGH_HITS or (hits and not _is_too_lucky(hits, chance * draws)):
            break
    if hits >= _LEAST_HITS_TO_OVERRULE and _is_too_lucky(hits, chance * draws):
        return Witness(source, hits / draws)
    return Witness(source, chance)


def _is_too_lucky(hits: int, expected: float) -> bool:
    """Whether a Poisson count with this mean would hardly ever reach so many hits."""
    return bool(special.pdtrc(hits - 1, expected) <= _TOO_LUCKY)


def _seeded_calls(call: ForcedCall, deadline: float) -> Iterator[tuple[int, int, CallResult]]:
    """Yield the seed, the size and the result of calls with the seeds 0, 1, 2, ...

    An infinite `deadline` asks for calls that do not depend on a clock. Their number is then fixed.
    """
    largest = _largest_size(call)
    if deadline == math.inf:
        size = min(_UNTIMED_SIZE, largest)
        calls = _UNTIMED_WORDS / (size * max(call.words_per_draw, 1))
        for seed in range(min(math.ceil(calls), _MOST_UNTIMED_CALLS)):
            yield seed, size, call.run_seeded(seed, size)
        return
    size = min(_FIRST_SIZE, largest)
    for seed in count():
        start = time.monotonic()
        if start > deadline:
            return
        yield seed, size, call.run_seeded(seed, size)
        if seed == 1:  # The call with seed 0 may have compiled the sampler, so it is not timed.
            affordable = size * _SECONDS_PER_CALL / max(time.monotonic() - start, 1e-6)
            size = min(max(2 ** int(math.log2(affordable)), _SMALLEST_SIZE), largest)


def _largest_size(call: ForcedCall) -> int:
    if not call.draw.is_sized:
        return 1
    most = min(_LARGEST_SIZE, _MOST_WORDS_PER_CALL / max(call.words_per_draw, 1))
    return int(2 ** int(math.log2(most)))


def _loop_over_seeds(
    call: ForcedCall, pattern: FaultPattern, chance: float, breakdown: Breakdown | None
) -> str:
    size = _largest_size(call)
    seeds_needed = math.ceil(1 / (chance * size))
    loop = (
        f"for seed in itertools.count():  # about {seeds_needed:,} are needed",
        f"    {_line_that_seeds(call, 'seed')}",
    )
    if breakdown:
        return _program(*loop, f"    {_line_that_breaks(call, breakdown, size)}")
    return _program(
        *loop,
        f"    x = {_array_source(call, size)}",
        f"    if (wrong := {pattern.source(_array_module(call))}).any():",
        "        break",
        "print(seed, x[wrong])",
    )


def _program(*lines: str) -> str:
    """Join the lines, and put the imports that they need before them."""
    body = "\n".join(lines)
    imports = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*imports, "", body])


def _array_module(call: ForcedCall) -> str:
    return "torch" if call.uses_torch else "np"


def _array_source(call: ForcedCall, size: int) -> str:
    return f"{_array_module(call)}.asarray({call.source(size)})"


def _line_that_seeds(call: ForcedCall, seed: int | str) -> str:
    return f"rng = {call.library.traits.source.format(seed)}"


def _line_that_breaks(call: ForcedCall, breakdown: Breakdown, size: int) -> str:
    on_one_line = " ".join(breakdown.text.split())
    return f"{call.source(size)}  # {on_one_line}"


def _line_that_shows(call: ForcedCall, result: CallResult, size: int, index: int) -> str:
    """Write the line that makes the call, with a comment that says what it will show."""
    if result.breakdown:
        return _line_that_breaks(call, result.breakdown, size)
    subscript = f"[{index}]" if call.draw.is_sized else ""
    return f"print({call.source(size)}{subscript})  # {call.support.written(result.values[index])}"
