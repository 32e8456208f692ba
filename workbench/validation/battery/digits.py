"""The bits and remainders of a wide law's whole numbers, which cells of many values hide."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import (
    OWN_FAULT,
    SIDE_EFFECT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.data.support import Screened
from workbench.validation.laws.base import Law
from workbench.validation.laws.discrete import DiscreteLaw, Stretches
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

_MODULI, _COMMON_MULTIPLE = (3, 4, 5, 7, 8, 9, 10, 16), 5040
_BITS_OF_A_BYTE = np.arange(256)[:, None] >> np.arange(8) & 1


class _Pattern(NamedTuple):
    """The numbers x for which low <= x % period < high."""

    period: float
    low: float
    high: float
    name: str


PATTERNS = [
    _Pattern(2.0 ** (b + 1), 2.0**b, 2.0 ** (b + 1), f"have bit {b} set" if b else "are odd")
    for b in range(64)
] + [
    _Pattern(m, r, r + 1, f"leave {r} when divided by {m}" if r else f"are multiples of {m}")
    for m in _MODULI
    for r in range(m)
]


def matches(x: NDArray[Any], weights: NDArray[Any] | None) -> Floats:
    """The weight of the 64-bit integers that fit each pattern, and last of them all."""
    bits, remainders = (
        np.zeros((8, 8)),
        np.bincount((x % _COMMON_MULTIPLE).astype(np.intp), weights, _COMMON_MULTIPLE),
    )
    for byte in range(8):
        if (shifted := x >> (8 * byte)).any():
            bits[byte] = (
                np.bincount((shifted & 255).astype(np.intp), weights, 256) @ _BITS_OF_A_BYTE
            )
    each = [remainders.reshape(-1, modulus).sum(axis=0) for modulus in _MODULI]
    return np.concatenate([bits.ravel(), *each, [remainders.sum()]])


def _as_integers(x: Floats) -> NDArray[Any]:
    return x.astype(np.int64 if x.min(initial=0) < 0 else np.uint64)


def _applies(law: Law) -> bool:
    return isinstance(law, DiscreteLaw) and law.is_whole and law.is_wide


def _tally(seen: Screened) -> Any:
    if not isinstance(law := seen.law, DiscreteLaw) or not _applies(law):
        return 0
    if (exact := law.whole_numbers(seen.values.raw)) is not None:
        return matches(exact.ravel(), seen.values.counts)
    return matches(_as_integers(seen.possible.values), seen.possible.counts)


def _chances(stretches: Stretches) -> tuple[Floats, Floats]:
    """The least and the most that each pattern's probability can be."""
    single = stretches.size * stretches.step == 1
    *exact, covered = matches(_as_integers(stretches.start[single]), stretches.each[single])
    start, size, step, each = (column[~single] for column in stretches)
    density, width = each / step, size * step
    period, low, high = np.array([pattern[:3] for pattern in PATTERNS]).T[..., None]

    def lead(x: Floats) -> Floats:
        """How many more numbers below x fit than their even share."""
        rest = x % period
        return np.asarray(np.clip(rest, low, high) - low - rest * (high - low) / period)

    middle = exact + ((high - low) / period * width + lead(start + width) - lead(start)) @ density
    # A pmf that slopes along a stretch favours one end, by less than its change to a neighbour.
    sides = np.pad(density, 1, "edge") if density.size else np.zeros(2)
    slope = np.maximum(abs(np.diff(sides)[1:]), abs(np.diff(sides)[:-1]))
    doubt = np.minimum(period, width) @ slope + abs(1 - covered - width @ density) + 1e-9
    return np.clip(middle - doubt, 0, 1), np.clip(middle + doubt, 0, 1)


def digits(evidence: Evidence) -> Result:
    assert isinstance(evidence.law, DiscreteLaw)
    counts, n = evidence.counted[:-1], int(evidence.counted[-1])
    least, most = _chances(evidence.law.stretches)
    telling = np.flatnonzero((most > 1e-6) & (least < 1 - 1e-6))
    if not n or not telling.size:
        raise CannotRun("There are no values whose digits could differ.")
    counts, least, most = counts[telling], least[telling], most[telling]
    pvalues = 2 * np.minimum(stats.binom.cdf(counts, n, least), stats.binom.sf(counts - 1, n, most))
    chances = (least + most) / 2
    z = abs(counts - n * chances) / np.sqrt(n * chances * (1 - chances))
    worst = np.lexsort((-np.round(z / z.max(initial=1e-9), 1), pvalues))[0]
    text = (
        f"The values' digits are off: {counts[worst]:,.0f} of {n:,} "
        f"{PATTERNS[telling[worst]].name}, where about {amount(n * chances[worst])} should."
    )
    alarm = Alarm(
        "digits-off", text, telling=OWN_FAULT if evidence.marginal.bulk_fits else SIDE_EFFECT
    )
    calm = "Each bit, and each remainder by a small number, comes as often as it should."
    return Result(float(z[worst]), combined(pvalues), calm, alarm)


TEST = Test("digits", "distribution", 0.15, digits, lambda e: _applies(e.law), tally=_tally)
