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

This module chooses the form. `python_witness.py` writes it for a Python function, and
`program_witness.py` for a sampler in another language.
"""

import math
import time
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from scipy import special

from workbench.validation.battery.single_values import NOT_FINITE
from workbench.validation.exact.forced_call import Breakdown, CallResult, ForcedCall
from workbench.validation.exact.patterns import FaultPattern
from workbench.validation.exact.program_witness import ProgramWriter
from workbench.validation.exact.python_witness import PythonWriter
from workbench.validation.exact.rare_values import RareFault
from workbench.validation.programs.failures import HANG
from workbench.validation.programs.source import Comparison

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


class Witness(NamedTuple):
    """A program that shows a fault, or "" if none could be written, and the fault's chance."""

    source: str
    #: This is the measured chance, unless real draws met the fault far more often.
    chance: float


def _writer(call: ForcedCall) -> PythonWriter | ProgramWriter:
    return ProgramWriter(call.sampler, call.draw) if call.sampler.program else PythonWriter(call)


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
    return Witness(_writer(call).with_words(fault.words, result, call.size, index), fault.chance)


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
    if not can_be_tested_for:
        return Witness("", chance)
    size = _largest_size(call)
    comment = f"about {math.ceil(1 / (chance * size)):,} are needed"
    return Witness(_writer(call).over_seeds(size, pattern, breakdown, comment), chance)


def for_wrong_share(call: ForcedCall, test: Comparison, *, share: float, due: float) -> str:
    """Write a program that counts the real draws that pass a `test`, such as x <= 0.5.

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
    return _writer(call).counting(size, calls, test, due=calls * size * due)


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
            source = _writer(call).with_seed(seed, result, size, int(matches[0]))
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
