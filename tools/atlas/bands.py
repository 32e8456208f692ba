"""Find a band of values whose count shows, by itself, that draws do not follow their law.

The validator's tests are hard to check by hand. A count is not: "17,000 of a million values are at
most c, where 3,000 should be". Any wrong distribution gives some *band* the wrong probability. A
band is the values above one *cut* and at or below another, so it may be a tail, a gap in the
middle, or one value that comes too often.

We take trial draws, and try as cuts their quantiles and both sides of their single values. The band
whose count is most surprising wins, and its cuts are rounded for as long as most of the surprise
stays. The witness then counts that rounded band in fresh draws. So the search cannot raise a false
alarm, and no number has to be rounded afterwards, when rounding could make it untrue.
"""

import decimal
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.reading import sound_laws
from workbench.validation.values.grids import Recording

#: The cuts lie at these shares of the sorted draws: evenly spread, and closer in the tails.
_QUANTILES = np.concatenate([np.linspace(0, 1, 401), special.expit(np.linspace(-16, 16, 161))])
#: So many of the commonest values are also tried alone.
_MOST_SINGLE_VALUES = 4096
#: A tail is easier to grasp than another band, and wins if it has this part of the surprise.
_ENOUGH_FOR_A_TAIL = 0.25
#: A rounded cut must keep this part of the surprise.
_ENOUGH_WHEN_ROUNDED = 0.8
#: No 64-bit number needs more significant digits.
_MOST_DIGITS = 20


class Band(NamedTuple):
    """The values x with low < x <= high. A tail has an infinite cut."""

    low: float = -math.inf
    high: float = math.inf


def surprise(share: Any, due: Any) -> Any:
    """Measure how far a share of the draws lies from its due, by their relative entropy.

    By Chernoff's bound, n sound draws stray so far to one side with a chance of at most
    exp(-n * surprise).
    """
    return special.rel_entr(share, due) + special.rel_entr(1 - share, 1 - due)


def _roundings(cut: float) -> Iterator[float]:
    """Yield the cut rounded both ways to 1 significant digit, then to 2, and so on."""
    for digits in range(1, _MOST_DIGITS + 1):
        for direction in (decimal.ROUND_HALF_EVEN, decimal.ROUND_FLOOR, decimal.ROUND_CEILING):
            yield type(cut)(decimal.Context(digits, direction).create_decimal(cut))


class RecordedLaw:
    """What a law says of bands, when its values are recorded in a dtype.

    Sound samplers may round in several ways, each with a law of its own. A band's due is always
    taken from the law that suits the sampler best.
    """

    def __init__(self, law: Any, dtype: np.dtype[Any]) -> None:
        self._laws = sound_laws(law, Recording(dtype))
        self._dtype = dtype
        self._is_whole = dtype.kind in "iu"

    def numbers(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert values to a dtype in which they compare exactly with any cut."""
        return values if self._is_whole else values.astype(np.float64)

    def value_before(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the next lower values that the dtype holds."""
        if self._is_whole:
            return values - 1
        return self.numbers(np.nextafter(values.astype(self._dtype), self._dtype.type(-np.inf)))

    def with_ends_merged(self, values: NDArray[Any]) -> NDArray[Any]:
        """Move the values next to an end of the law to the one value that stands for them all."""
        return values if self._is_whole else self._laws[0].recorded(values)

    def last_value(self, cut: float) -> float:
        """Return the highest value of the dtype that is at most `cut`."""
        if self._is_whole:
            return min(max(int(cut), np.iinfo(self._dtype).min), np.iinfo(self._dtype).max)
        nearest = self.numbers(np.array([cut]).astype(self._dtype))
        return (nearest if nearest[0] <= cut else self.value_before(nearest)).item()

    def shortest(self, value: float) -> float:
        """Return the cut with the fewest digits that parts this value from the next one."""
        if getattr(self._laws[0], "is_whole", False):  # Nothing lies between two whole numbers.
            return math.floor(value)
        return next((cut for cut in _roundings(value) if self.last_value(cut) == value), value)

    def only_value(self, band: Band) -> float | None:
        """Return the band's value if the dtype holds just one there, and else None."""
        if not (math.isfinite(band.low) and math.isfinite(band.high)):
            return None
        last = self.last_value(band.high)
        return last if self.value_before(np.array([last]))[0] <= band.low else None

    def impossible(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Mark the values that no sound sampler gives."""
        finite = np.isfinite(values)
        allowed = np.zeros(values.shape, bool)
        for law in self._laws:
            numbers = law.read(values[finite])
            allowed[finite] |= law.possible(numbers) & (numbers != law.open_end)
        return ~allowed

    def chance_of(self, value: float) -> float:
        """Return the most probability that a sound law gives this value."""
        chances = []
        for law in self._laws:
            number = law.recorded(law.read(np.array([value])))
            chances.append((law.at_most(number) - law.below(number)).item())
        return max(chances)

    def _tails(self, values: NDArray[Any], *, upper: bool) -> NDArray[np.float64]:
        """Return the chance of lying above these values, or else at or below, by each sound law.

        The validator counts all values next to an end of the law as one, since sound samplers
        differ there. A cut among those would blame such a difference, so it gets NaN.
        """
        rows = []
        for law in self._laws:
            numbers = law.read(values)
            above = law.above(numbers)
            is_fair_cut = (law.recorded(numbers) == numbers) & (above > 0)
            rows.append(np.where(is_fair_cut, above if upper else law.at_most(numbers), np.nan))
        return np.array(rows)

    def cdfs(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the CDF at these values of the dtype, with a row for each sound law."""
        return self._tails(values, upper=False)

    def due(self, band: Band, share: float) -> float:
        """Return the band's probability under the sound law that comes nearest to `share`."""
        cuts = np.array([self.last_value(cut) for cut in band if math.isfinite(cut)])
        tails = self._tails(cuts, upper=math.isinf(band.high))
        dues = tails[:, 0] if cuts.size == 1 else tails[:, 1] - tails[:, 0]
        return float(_nearest(dues, share))

    def far_tails(self, mass: float) -> Iterator[Band]:
        """Yield each tail that has at most about this mass, unless the law ends before it."""
        law = self._laws[0]
        masses = np.array([mass])
        for side, quantile in (("low", law.upper_quantile), ("high", law.lower_quantile)):
            cut = quantile(masses).item()
            if math.isfinite(cut):
                bands = (Band(**{side: rounded}) for rounded in _roundings(cut))
                fitting = (band for band in bands if 0 < self.due(band, 0) <= 2 * mass)
                yield from islice(fitting, 1)

    def mass_beyond_dtype(self) -> float:
        """Return the chance of a value that is too large for a float dtype to hold."""
        if self._is_whole:
            return 0.0
        law = self._laws[0]
        largest = np.array([FORMATS[self._dtype.name].largest])
        return (law.at_least(largest) + law.at_most(-largest)).item()


def _nearest(dues: NDArray[np.float64], shares: Any) -> NDArray[np.float64]:
    """Choose along the first axis the due that is nearest to each share. A NaN is always chosen."""
    chosen = np.argmin(abs(dues - shares), axis=0, keepdims=True)
    return np.take_along_axis(dues, chosen, axis=0)[0]


class BandSearch:
    """Looks through trial draws for the band that is furthest from its due."""

    def __init__(self, draws: NDArray[Any], law: RecordedLaw) -> None:
        self._law = law
        self._size = draws.size
        self._sorted = np.sort(law.numbers(draws[~np.isnan(draws)]))

    def share(self, band: Band) -> float:
        low, high = (
            np.searchsorted(self._sorted, self._law.last_value(cut), "right")
            if math.isfinite(cut)
            else self._sorted.size * (cut > 0)
            for cut in band
        )
        return (high - low) / self._size

    def _surprise_of(self, band: Band) -> float:
        share = self.share(band)
        due = self._law.due(band, share)
        return float(surprise(share, due)) if 0 < due < 1 else 0.0

    def _at(self, cuts: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the draws' own CDF at these cuts, and the laws' CDFs."""
        return np.searchsorted(self._sorted, cuts, "right") / self._size, self._law.cdfs(cuts)

    def _candidates(self) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Yield arrays of bands: their low and high cuts, their shares, and each law's dues."""
        finite = self._sorted[np.isfinite(self._sorted)]
        quantiles = finite[(_QUANTILES * (finite.size - 1)).astype(int)]
        quantiles = self._law.with_ends_merged(quantiles)
        cuts = np.unique([*quantiles, *self._law.value_before(quantiles)])
        shares, dues = self._at(cuts)
        endless = np.full(cuts.size, math.inf)
        # Of the two tails at a cut, the smaller makes the plainer sentence.
        lower = dues[0] <= 0.5
        yield -endless[lower], cuts[lower], shares[lower], dues[:, lower]
        yield cuts[~lower], endless[~lower], 1 - shares[~lower], 1 - dues[:, ~lower]

        low, high = np.triu_indices(cuts.size, 1)
        yield cuts[low], cuts[high], shares[high] - shares[low], dues[:, high] - dues[:, low]

        values, counts = np.unique(finite, return_counts=True)
        commonest = np.argsort(-counts, stable=True)[:_MOST_SINGLE_VALUES]
        repeated = values[commonest[counts[commonest] > 1]]
        before = self._law.value_before(repeated)
        (shares_at, dues_at), (shares_before, dues_before) = self._at(repeated), self._at(before)
        yield before, repeated, shares_at - shares_before, dues_at - dues_before

    def best(self) -> Band | None:
        """Return the band, with its cuts rounded, or None if the draws offer no cut at all."""
        scored = []
        for lows, highs, shares, dues in self._candidates():
            due = _nearest(dues, shares)
            scores = np.where((due > 0) & (due < 1), surprise(shares, due), 0)
            if scores.any():
                index = scores.argmax()
                scored.append((scores[index], Band(lows[index].item(), highs[index].item())))
        if not scored:
            return None
        most = max(score for score, _ in scored)
        tails = [
            (score, band)
            for score, band in scored
            if math.isinf(band.high - band.low) and score >= _ENOUGH_FOR_A_TAIL * most
        ]
        return self._rounded(max(tails or scored)[1])

    def _rounded(self, band: Band) -> Band:
        if self._law.only_value(band) is not None:
            return band
        enough = _ENOUGH_WHEN_ROUNDED * self._surprise_of(band)
        for side, cut in band._asdict().items():
            if math.isfinite(cut):
                options = (band._replace(**{side: rounded}) for rounded in _roundings(cut))
                band = next((each for each in options if self._surprise_of(each) >= enough), band)
        return band
