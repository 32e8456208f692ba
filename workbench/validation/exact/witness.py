"""Source that shows a fault to the sampler's maintainer, with a real seed wherever one can."""

import math
import re
import time
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.single_values import NOT_FINITE
from workbench.validation.exact.forced_call import HANG, CallResult, ForcedCall
from workbench.validation.exact.rare_values import RareFault
from workbench.validation.values.wording import literal

#: Below this, a search for a seed would take the maintainer hours.
_LEAST_CHANCE_FOR_A_SEED = 2.0**-31
_FIRST_SIZE, _LARGEST_SIZE, _MOST_WORDS_A_CALL = 2**13, 2**20, 2**22
_MOST_DRAWS_TO_COUNT, _MOST_IN_A_ROW = 2**30, 8
_HITS_TO_COUNT, _LUCK = 400, 1e-5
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
    body = "\n".join(lines)
    needed = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*needed, "", body])


class Witness(NamedTuple):
    source: str
    #: As it was measured, unless the search for a seed met the fault far more often.
    chance: float


class Wanted(NamedTuple):
    """The impossible values to look for: those from `low` to `high`, or with NaN the not finite."""

    code: str
    low: float = math.nan
    high: float = math.nan
    #: For a law of rows: a short one that cannot occur.
    row: list[Any] | None = None

    @classmethod
    def like(cls, rig: ForcedCall, code: str, values: list[Any]) -> "Wanted":
        if code == NOT_FINITE or not values:
            return cls(code)
        if not rig.rule.laws:
            is_short = values[0].dtype.kind in "iu" and values[0].size <= _MOST_IN_A_ROW
            return cls(code, row=values[0].tolist() if is_short else None)
        law, x = rig.rule.laws[0], np.array(values, np.float64)
        middle = law.lower_quantile(np.array([0.5]))[0]
        if x[0] > middle and not law.above(x[:1])[0]:
            return cls(code, float(x[(x > middle) & (law.above(x) == 0)].min()), math.inf)
        if x[0] < middle and not law.below(x[:1])[0]:
            return cls(code, -math.inf, float(x[(x < middle) & (law.below(x) == 0)].max()))
        return cls(code, float(x[0]), float(x[0]))

    def places(self, seen: CallResult) -> NDArray[np.intp]:
        if seen.ending or seen.values.ndim > 1:
            return seen.places(self.code)
        if math.isnan(self.low):
            return np.flatnonzero(~np.isfinite(seen.values) & (self.code == NOT_FINITE))
        return np.flatnonzero((seen.values >= self.low) & (seen.values <= self.high))

    def source(self, module: str) -> str:
        if self.row:
            return f"(x == {module}.asarray({self.row})).all(-1)"
        if math.isnan(self.low):
            return f"~{module}.isfinite(x)"
        if self.low == self.high:
            return f"x == {literal(self.low)}"
        return (
            f"x >= {literal(self.low)}" if self.high == math.inf else f"x <= {literal(self.high)}"
        )


def _rng(rig: ForcedCall, seed: int | str) -> str:
    return f"rng = {rig.library.traits.source.format(seed)}"


def _array(rig: ForcedCall, size: int) -> tuple[str, str]:
    """The draws as an array, and the module that they are an array of."""
    module = "torch" if "torch" in (rig.library.name, rig.subject.inputs.library) else "np"
    return f"{module}.asarray({rig.source(size)})", module


def _shown(rig: ForcedCall, seen: CallResult, size: int, place: int) -> str:
    if seen.ending:
        return f"{rig.source(size)}  # {' '.join(seen.ending[1].split())}"
    index = f"[{place}]" * rig.draw.is_sized
    return f"print({rig.source(size)}{index})  # {rig.rule.name(seen.values[place])}"


def _largest_size(rig: ForcedCall) -> int:
    most = min(_LARGEST_SIZE, _MOST_WORDS_A_CALL / max(rig.words_a_draw, 1))
    return 2 ** int(math.log2(most)) if rig.draw.is_sized else 1


def _real_calls(rig: ForcedCall, deadline: float) -> Iterator[tuple[int, int, CallResult]]:
    """With the seeds 0, 1, 2, ... and sizes that take up to half a second."""
    size = min(_FIRST_SIZE, largest := _largest_size(rig))
    for seed in count():
        if (start := time.monotonic()) > deadline:
            return
        yield seed, size, rig.run_seeded(seed, size)
        if seed == 1:  # the first may have compiled
            affordable = size * 0.5 / max(time.monotonic() - start, 1e-6)
            size = min(2 ** max(int(math.log2(affordable)), 5), largest)


def _from_a_seed(rig: ForcedCall, wanted: Wanted, chance: float, deadline: float) -> Witness:
    """Rounding can scatter a fault over many ranges of words. Then real draws know better."""
    source, hits, draws = "", 0, 0
    for seed, size, seen in _real_calls(rig, deadline):
        places = wanted.places(seen)
        hits, draws = hits + places.size, draws + size
        if places.size and not source:
            source = _program(_rng(rig, seed), _shown(rig, seen, size, places[0]))
        if hits >= _HITS_TO_COUNT or (hits and special.pdtrc(hits - 1, chance * draws) > _LUCK):
            break
    is_commoner = hits > 3 and special.pdtrc(hits - 1, chance * draws) <= _LUCK
    return Witness(source, hits / draws if is_commoner else chance)


def _searching(rig: ForcedCall, wanted: Wanted, chance: float, ending: str) -> str:
    size = _largest_size(rig)
    array, module = _array(rig, size)
    head = f"for seed in itertools.count():  # about {math.ceil(1 / (chance * size)):,} are needed"
    loop = head, f"    {_rng(rig, 'seed')}"
    if ending:
        return _program(*loop, f"    {rig.source(size)}  # {' '.join(ending.split())}")
    test = f"    if (wrong := {wanted.source(module)}).any():"
    return _program(*loop, f"    x = {array}", test, "        break", "print(seed, x[wrong])")


def of_value(
    rig: ForcedCall, wanted: Wanted, chance: float, deadline: float, ending: str = ""
) -> Witness:
    """A seed that gives it, or, if none is found by the deadline, the loop that finds one."""
    can_try = rig.draw.is_sized and wanted.code != HANG
    if (found := _from_a_seed(rig, wanted, chance, deadline if can_try else 0)).source:
        return found
    can_search = ending or wanted.row or rig.rule.laws or wanted.code == NOT_FINITE
    return Witness(_searching(rig, wanted, chance, ending) if can_search else "", chance)


def of_fault(rig: ForcedCall, fault: RareFault, deadline: float) -> Witness:
    seen, place = fault.seen, int(fault.seen.places(fault.code)[0])
    if fault.chance >= _LEAST_CHANCE_FOR_A_SEED:
        values = [] if seen.ending else [seen.values[place], *fault.values]
        wanted, ending = Wanted.like(rig, fault.code, values), seen.ending[1] if seen.ending else ""
        if (found := of_value(rig, wanted, fault.chance, deadline, ending)).source:
            return found
    words = ", ".join(f"{address}: {word:#x}" for address, word in fault.words.items())
    shown = _shown(rig, seen, rig.size, place)
    head = f"with wb.forced({rig.library.name!r}, {{{words}}}) as rng:"
    return Witness(_program(head, f"    {shown}"), fault.chance)


def of_share(rig: ForcedCall, test: str, share: float, due: float) -> str:
    """Real draws, enough for 8 deviations, of which `share` pass a `test` such as "<= 0.5"."""
    variance = max(share * (1 - share), due * (1 - due))
    draws = max(64 * variance / (share - due) ** 2, 1000)
    if draws > _MOST_DRAWS_TO_COUNT:
        return ""
    size = min(2 ** math.ceil(math.log2(draws)), _largest_size(rig))
    calls, (array, _) = math.ceil(draws / size), _array(rig, size)
    shown = f'print(count, "where", {calls * size * due:.0f}, "are due")'
    if calls == 1:
        return _program(_rng(rig, 0), f"count = int(({array} {test}).sum())", shown)
    return _program(
        "count = 0",
        f"for seed in range({calls}):",
        f"    {_rng(rig, 'seed')}",
        f"    count += int(({array} {test}).sum())",
        shown,
    )
