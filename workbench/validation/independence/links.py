"""One p-value for every kind of link between two streams, and the words for what was found.

Each search has a fixed share of a wealth of 1, and pays within that share for all that it looks at.
So the least of their p-values is valid as it stands, if either stream is in random order.

    0.40  an exact copy of a stretch (`copies.py`)
    0.30  correlated levels at any lag (`lags.py`)
    0.08  a magnitude correlated with a magnitude or a level
    0.05  correlated remainders of whole numbers
    0.12  a link of any form from a common start (`tables.py`)
    0.04  a lag that slips (`slipping.py`)
    0.01  counts that were counted off the same words (`counting.py`)
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.arrangement import LEVEL, MAGNITUDE
from workbench.validation.independence import copies, counting, lags, slipping, tables
from workbench.validation.independence.order import order_of
from workbench.validation.independence.stream import Lead, Stream, overlap

EQUAL, SHIFTED, CORRELATED = "equal", "shifted", "correlated"

_SHARE_OF_COPIES = 0.4
_SHARE_OF_LEVELS = 0.3
_SHARE_OF_MAGNITUDES = {
    (MAGNITUDE, MAGNITUDE): 0.05,
    (LEVEL, MAGNITUDE): 0.015,
    (MAGNITUDE, LEVEL): 0.015,
}
_SHARE_OF_REMAINDERS = 0.05
_SHARE_OF_TABLES = 0.12
_SHARE_OF_SLIPPING = 0.04
_SHARE_OF_COUNTING = 0.01

#: The searches for rarer links read about this many values of a stream, over all the pairs.
_VALUES_FOR_RARER_LINKS = 2**20
_LEAST_HEAD = 2**10
_MOST_TABLE_PAIRS = 2**16
#: The search for copies looks up about this many windows at most, over all the pairs.
_MOST_WINDOWS = 2**25
_MOST_THOROUGH_PAIRS = 120
_SMALL_MODULI = (2, 3, 5)
_MOST_UNSEEN_ENDS = 8
#: Uniforms are whole numbers over one of these powers of two, in float32 and in float64.
_UNIFORM_SCALES = (2.0**24, 2.0**53)


class Link(NamedTuple):
    """The strongest link between two streams a and b."""

    pvalue: float
    #: "equal" or "shifted" for an exact copy, "correlated" for any other link, or "" for none.
    code: str
    text: str
    #: b[i] goes with a[i + lag], for i from `start` to `stop`. `form` names the search.
    details: dict[str, Any]


NO_LINK = Link(1.0, "", "No link was found.", {"lag": 0})


class Effort(NamedTuple):
    """How much of the work to do for each pair. It bears on power, and never on validity."""

    #: The searches for rarer links read so many values from the start of each stream.
    head: int = _VALUES_FOR_RARER_LINKS
    #: The search for copies keeps one window in so many.
    thinning: int = 1
    #: A bet is played only if its search promises so many nats.
    least_nats: float = 0.0
    #: Whether the rarer links are sought even between streams whose laws look alike.
    is_thorough: bool = True

    @classmethod
    def for_pairs(cls, pairs: int, mean_length: float) -> "Effort":
        """Choose the effort for one of many pairs, which must each win more in order to fail."""
        return cls(
            head=max(_VALUES_FOR_RARER_LINKS // pairs, _LEAST_HEAD),
            thinning=math.ceil(pairs * mean_length / _MOST_WINDOWS),
            least_nats=math.log(pairs) / 2,
            is_thorough=pairs <= _MOST_THOROUGH_PAIRS,
        )


# The searches.


def _whole_numbers(stream: Stream) -> NDArray[Any] | None:
    """Return the values as integers, or the integers that uniforms were made from, if any."""
    values = stream.values
    if values.dtype.kind in "iu":
        return values
    if not np.isfinite(values).all():
        return None
    are_uniforms = values.min() >= 0 and values.max() < 1
    for scale in _UNIFORM_SCALES if are_uniforms else (1.0,):
        scaled = values * scale
        if abs(scaled).max() <= 2**53 and (scaled == np.floor(scaled)).all():
            return np.asarray(scaled, np.int64)
    return None


def _possible_ranges(whole: NDArray[Any]) -> range:
    """List the likely lengths of the range that these were drawn from, whose ends may not occur."""
    seen = int(whole.max()) - int(whole.min()) + 1
    return range(seen, seen + min(10 * seen // whole.size, _MOST_UNSEEN_ENDS) + 1)


def _remainders(a: Stream, b: Stream) -> Iterator[tuple[int, Stream, Stream]]:
    """Yield a few moduli, each with the remainders that the streams' whole numbers leave.

    `word % 10` and `word % 1000` are all but uncorrelated, yet they leave the same remainders by
    any number that divides both ranges. A short sample does not show its range, so small primes are
    tried as well.
    """
    of_a = a.kept("whole numbers", None, lambda: _whole_numbers(a))
    of_b = b.kept("whole numbers", None, lambda: _whole_numbers(b))
    if of_a is None or of_b is None:
        return
    of_each = [_possible_ranges(whole) for whole in (of_a, of_b)]
    ranges = [possible.start for possible in of_each]
    common = max(math.gcd(*pair) for pair in itertools.product(*of_each))
    moduli = {*_SMALL_MODULI, common} if 1 < common < 2**31 else set(_SMALL_MODULI)
    for modulus in sorted(moduli):
        # Where neither range is longer than the modulus, the remainders are the values again.
        if modulus < max(ranges) and modulus < min(possible.stop for possible in of_each):
            name = ("remainders", modulus if modulus in _SMALL_MODULI else "common")
            yield (
                modulus,
                a.kept(name, modulus, partial(_remainder_stream, of_a, modulus)),
                b.kept(name, modulus, partial(_remainder_stream, of_b, modulus)),
            )


def _remainder_stream(integers: NDArray[Any], modulus: int) -> Stream:
    return Stream(integers % modulus)


def _correlations(
    a: Stream, b: Stream, scores: tuple[int, int], share: float, effort: Effort
) -> Iterator[Lead]:
    if scores[0] < len(a.scores) and scores[1] < len(b.scores):
        for lag in sorted(lags.suspect_lags(a, b, scores, effort.least_nats)):
            yield from lags.bets_on_a_lag(a, b, lag, scores, share)


def _rarer_leads(a: Stream, b: Stream, effort: Effort) -> Iterator[Lead]:
    """Search the starts of the streams for links that leave their levels uncorrelated."""
    a_head, b_head = a.head(effort.head), b.head(effort.head)
    for scores, share in _SHARE_OF_MAGNITUDES.items():
        yield from _correlations(a_head, b_head, scores, share, effort)
    share = _SHARE_OF_REMAINDERS / (len(_SMALL_MODULI) + 1)
    for modulus, of_a, of_b in _remainders(a_head, b_head):
        for lead in _correlations(of_a, of_b, (LEVEL, LEVEL), share, effort):
            # Remainders can have an order of their own, even where the values show none.
            if order_of(of_a).is_random or order_of(of_b).is_random:
                yield lead._replace(form="remainders", more={"modulus": modulus})
    yield from counting.leads(a_head, b_head, _SHARE_OF_COUNTING)
    pairs = min(effort.head, _MOST_TABLE_PAIRS)
    a_head, b_head = a.head(pairs * tables.MOST_STEP), b.head(pairs * tables.MOST_STEP)
    yield from tables.leads(a_head, b_head, pairs, _SHARE_OF_TABLES, effort.least_nats)


def copies_between(a: Stream, b: Stream, effort: Effort, also_at: set[int]) -> list[Lead]:
    """Bet on a copy at each lag where the streams have windows in common, and at `also_at`."""
    suspects = copies.suspect_lags(a, b, effort.thinning) | also_at
    shorter = min(a.n, b.n)
    if np.array_equal(a.bits[:shorter], b.bits[:shorter]):
        suspects.add(0)
    return [copies.bet_on_a_copy(a, b, lag, _SHARE_OF_COPIES) for lag in sorted(suspects)]


def _look_alike(a: Stream, b: Stream) -> bool:
    """Whether the first values could well follow one law, by Kolmogorov and Smirnov's distance.

    One sampler with one seed makes copies. The rarer links take two samplers, or two parameters.
    """
    of_a, of_b = (np.sort(each.values[:_LEAST_HEAD]) for each in (a, b))
    points = np.append(of_a[::16], of_b[::16])
    gaps = of_a.searchsorted(points) / of_a.size - of_b.searchsorted(points) / of_b.size
    return bool(abs(gaps).max() < 2 * math.sqrt(1 / of_a.size + 1 / of_b.size))


def _leads(a: Stream, b: Stream, effort: Effort) -> list[Lead]:
    """Run the searches. The later ones are left out once a p-value has underflowed to 0."""
    found = list(_correlations(a, b, (LEVEL, LEVEL), _SHARE_OF_LEVELS, effort))
    found += copies_between(a, b, effort, also_at={lead.lag for lead in found})
    is_settled = any(lead.winnings.pvalue == 0 for lead in found)
    if not is_settled and (effort.is_thorough or not _look_alike(a, b)):
        found += _rarer_leads(a, b, effort)
        found += slipping.leads(a, b, _SHARE_OF_SLIPPING)
    return [lead for lead in found if lead.winnings.pvalue < 1]


# The words.


def _clearest(leads: list[Lead], a: Stream, b: Stream) -> Lead:
    """Choose the lead that describes the link best, which need not have the least p-value.

    A copy also wins the bets on correlation, and a fixed lag also wins the bet on slipping. So the
    plainer description is preferred, unless it explains much less.
    """
    plainness = {"copy": 1.6, "level": 1.3, "slipping": 0.6}

    def merit(lead: Lead) -> tuple[bool, float]:
        is_whole = (lead.start, lead.stop) == overlap(a, b, lead.lag)
        weight = plainness.get(lead.form, 1) * (1.3 if is_whole else 1)
        return lead.winnings.pvalue == 0, weight * lead.winnings.strength

    best = max(leads, key=merit)
    least_length = 0.8 * (best.stop - best.start)
    at_its_lag = (lead for lead in leads if lead.form == "copy" and lead.lag == best.lag)
    return next((lead for lead in at_its_lag if lead.stop - lead.start >= least_length), best)


def _element(name: str, start: int, step: int = 1) -> str:
    """Write an element whose index depends on i, as in "a[2i + 1]"."""
    offset = f" {'+' if start > 0 else '-'} {abs(start):,}" if start else ""
    subject = name if " " not in name else f"({name})"
    return f"{subject}[{step if step > 1 else ''}i{offset}]"


def _describe_copy(lead: Lead, names: tuple[str, str], *, is_whole: bool) -> str:
    a, b = names
    length = lead.stop - lead.start
    if is_whole and not lead.lag:
        return f"{a} and {b} are equal, in all {length:,} places that both have."
    if is_whole:
        ahead, behind = (b, a) if lead.lag > 0 else (a, b)
        return (
            f"{ahead} is {behind} shifted by {abs(lead.lag):,}: they are equal in all {length:,} "
            "places where they then overlap."
        )
    return (
        f"{a} and {b} share a stretch: the {length:,} values from position "
        f"{lead.start + lead.lag:,} of {a} come again from position {lead.start:,} of {b}."
    )


def _describe(lead: Lead, names: tuple[str, str], *, is_whole: bool) -> str:
    if lead.form == "copy":
        return _describe_copy(lead, names, is_whole=is_whole)
    a, b = names
    more = lead.more or {}
    if lead.form == "slipping":
        return f"{a} and {b} follow each other from the start, at a lag that keeps changing."
    if lead.form == "counting":
        return f"{a} and {b} are counts that were counted off the same random words."
    if lead.form == "table":
        a_start, a_step, b_start, b_step = more["alignment"]
        pair = f"{_element(a, a_start, a_step)} and {_element(b, b_start, b_step)}"
        return f"{pair} depend on each other."
    pair = f"{_element(a, lead.lag)} and {_element(b, 0)}" if lead.lag else f"{a} and {b}"
    if lead.form == "remainders":
        return f"{pair} are correlated in their remainders by {more['modulus']:,}."
    if lead.form == "magnitude":
        return f"{pair} depend on each other: one tells how far from its middle the other lies."
    where = "" if is_whole else f", from about position {lead.start:,} to {lead.stop:,} of {b}"
    return f"{pair} are correlated, by {more['correlation']:.2g} in their rank scores{where}."


def link_of(lead: Lead, pvalue: float, a: Stream, b: Stream, names: tuple[str, str]) -> Link:
    """Put a lead into words."""
    is_whole = (lead.start, lead.stop) == overlap(a, b, lead.lag)
    code = CORRELATED if lead.form != "copy" else SHIFTED if lead.lag else EQUAL
    details = {"lag": lead.lag, "start": lead.start, "stop": lead.stop, "form": lead.form}
    text = _describe(lead, names, is_whole=is_whole)
    return Link(pvalue, code, text, details | (lead.more or {}))


# The ways in.


def strongest_link(a: Stream, b: Stream, names: tuple[str, str], effort: Effort) -> Link:
    """Do what `link_between` does, for streams that keep their ranks from one pair to the next."""
    leads = _leads(a, b, effort) if a.varies and b.varies else []
    if not leads:
        return NO_LINK
    pvalue = min(lead.winnings.pvalue for lead in leads)
    return link_of(_clearest(leads, a, b), pvalue, a, b, names)


def link_between(a: NDArray[Any], b: NDArray[Any], names: tuple[str, str] = ("a", "b")) -> Link:
    """Search two flat arrays of numbers, of any lengths, for a link.

    The p-value has paid for the whole search, and is valid if either array is in random order. Any
    p-value below 1 comes with a code and a text, so compare it with a threshold before using them.

    >>> values = np.random.default_rng(0).random(100)
    >>> link_between(values, values[70:]).text
    'b is a shifted by 70: they are equal in all 30 places where they then overlap.'
    """
    return strongest_link(Stream(a), Stream(b), names, Effort())


def pvalue_if_equal(stream: Stream) -> float:
    """Do what `equal_streams_pvalue` does, for a stream that has been ranked already."""
    return copies.pvalue_of_equal_streams(stream, _SHARE_OF_COPIES) if stream.varies else 1.0


def equal_streams_pvalue(a: NDArray[Any]) -> float:
    """Return the p-value of a stream against its twin. If that would pass, the data is too thin."""
    return pvalue_if_equal(Stream(a))


def is_in_random_order(a: NDArray[Any]) -> bool:
    """Say whether a quick look finds no dependence of the stream on itself, at any lag.

    This is a heuristic. It is keen, and so says no to a few streams in a hundred that are sound.
    """
    return order_of(Stream(a)).is_random


def has_clear_order(a: NDArray[Any]) -> bool:
    """Say whether the stream depends on itself beyond doubt, as a sound one almost never does."""
    return order_of(Stream(a)).is_certain
