"""Judging one pair of streams, with an allowance for any order that they have of their own.

If either stream is in random order, the p-value of `links.py` stands. If both have an order of
their own, that p-value may be small for independent streams, and only these count as evidence:

1. A link between their residuals (see `residuals.py`).
2. A long exact copy. Two sticky chains agree for long stretches by chance, so a copy's length is
   measured by what a compressor needs for it, after the compressor has seen the values around it.
3. Where one stream's order is so faint that it may be chance, a link that is far too strong for
   such an order to explain.

A link that is none of these, and that the residuals cannot explain away, leaves the pair *in
doubt*. It then neither fails nor passes.
"""

import lzma
import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.validation.independence import links
from workbench.validation.independence.copies import mixed
from workbench.validation.independence.links import NO_LINK, Effort, Link
from workbench.validation.independence.order import Order, order_of
from workbench.validation.independence.residuals import ResidualFinder, Residuals, Shape
from workbench.validation.independence.stream import Lead, Stream

#: A faint order is taken to explain at most this many nats of a link.
_NATS_OF_A_FAINT_ORDER = 30
#: A compressor is a poor model of a stream, so only one bit of each of its bytes is believed.
_NATS_OF_A_BYTE = math.log(2)
_MOST_COMPRESSED = 2**17


@dataclass
class Party:
    """One of the streams that are being judged."""

    name: str
    stream: Stream
    shape: Shape
    finder: ResidualFinder
    #: The residuals, if some pair has needed them and they were found.
    used_residuals: Residuals | None = None

    @property
    def order(self) -> Order:
        return order_of(self.stream)

    @cached_property
    def residuals(self) -> Residuals | None:
        self.used_residuals = self.finder.residuals(self.stream, self.shape)
        return self.used_residuals


class PairResult(NamedTuple):
    """The link between two streams that counts, and any link that can be neither proved nor denied."""

    names: tuple[str, str]
    link: Link
    in_doubt: Link | None = None


def _new_bytes(stream: Stream, start: int, stop: int) -> int:
    """Measure how many bytes a stretch adds to the compressed values around it.

    Each value is one byte of its hash. A walk compresses only as steps, so those are tried too.
    """
    stop = min(stop, start + _MOST_COMPRESSED)
    first = max(start - _MOST_COMPRESSED, 0)
    near = slice(first, stop + _MOST_COMPRESSED)
    steps = np.diff(stream.ranks[near], prepend=0).astype(np.uint64)
    sizes = []
    for words in (stream.bits[near], steps):
        text = mixed(words).astype(np.uint8).tobytes()
        stretch = text[start - first : stop - first]
        around = text[: start - first] + text[stop - first :]
        with_it, without = (len(lzma.compress(x, preset=1)) for x in (around + stretch, around))
        sizes.append(with_it - without)
    return min(sizes)


def _pvalue_of_long_copy(lead: Lead, a: Stream, b: Stream) -> float:
    """Weaken a copy's p-value to what its compressed length bears out."""
    places = math.log(a.n * b.n)
    # Compressing the stretch alone is far quicker, and rules out most chance copies.
    stretch = mixed(b.bits[lead.start : lead.stop][:_MOST_COMPRESSED]).astype(np.uint8)
    if len(zlib.compress(stretch.tobytes())) * _NATS_OF_A_BYTE < places + 10:
        return 1.0
    nats = _new_bytes(b, lead.start, lead.stop) * _NATS_OF_A_BYTE - places
    return max(lead.winnings.pvalue, math.exp(-max(nats, 0)))


def _long_copy(a: Party, b: Party, effort: Effort) -> Link:
    leads = links.copies_between(a.stream, b.stream, effort, also_at=set())
    lead = max(leads, key=lambda each: each.winnings.strength, default=None)
    if lead is None or lead.winnings.pvalue >= 1:
        return NO_LINK
    pvalue = _pvalue_of_long_copy(lead, a.stream, b.stream)
    return links.link_of(lead, pvalue, a.stream, b.stream, (a.name, b.name))


def _residuals_if_ordered(party: Party, *, needs_certainty: bool) -> Residuals | None:
    is_ordered = party.order.is_certain if needs_certainty else not party.order.is_random
    return party.residuals if is_ordered else None


def _link_of_residuals(a: Party, b: Party, effort: Effort, *, needs_certainty: bool) -> Link | None:
    """Link the residuals of whichever streams have an order, or return None if there are none."""
    found = [_residuals_if_ordered(each, needs_certainty=needs_certainty) for each in (a, b)]
    if not any(found):
        return None
    of_a, of_b = (x.stream if x else party.stream for x, party in zip(found, (a, b), strict=True))
    link = links.strongest_link(of_a, of_b, (a.name, b.name), effort)
    if not link.code:
        return link
    text = f"With their own order taken out, {link.text}"
    return Link(link.pvalue, links.CORRELATED, text, link.details | {"residuals": True})


def _first_to_fail(candidates: list[Link], threshold: float) -> Link:
    """Share one p-value evenly among links. Of those that fail, the first gives the words."""
    pvalues = [min(link.pvalue * len(candidates), 1.0) for link in candidates]
    bar = max(min(pvalues), threshold)
    chosen = next(link for link, pvalue in zip(candidates, pvalues, strict=True) if pvalue <= bar)
    return chosen._replace(pvalue=min(pvalues))


def _are_equal(a: Stream, b: Stream) -> bool:
    shorter = min(a.n, b.n)
    return np.array_equal(a.bits[:shorter], b.bits[:shorter])


def _judge_ordered(a: Party, b: Party, effort: Effort, threshold: float) -> PairResult:
    """Judge two streams that both seem to have an order of their own."""
    names = (a.name, b.name)
    copy = _long_copy(a, b, effort)
    if 3 * copy.pvalue <= threshold:
        return PairResult(names, copy._replace(pvalue=3 * copy.pvalue))
    of_residuals = _link_of_residuals(a, b, effort, needs_certainty=False)
    is_faint = not (a.order.is_certain and b.order.is_certain)
    is_explained = of_residuals is not None and not is_faint and not _are_equal(a.stream, b.stream)
    plain = NO_LINK if is_explained else links.strongest_link(a.stream, b.stream, names, effort)
    too_strong = NO_LINK
    if is_faint:
        too_strong = plain._replace(pvalue=plain.pvalue * math.exp(_NATS_OF_A_FAINT_ORDER))
    link = _first_to_fail([too_strong, of_residuals or NO_LINK, copy], threshold)
    return PairResult(names, link, plain if plain.pvalue <= threshold < link.pvalue else None)


def judge_pair(a: Party, b: Party, effort: Effort, threshold: float) -> PairResult:
    """Find the link between two streams. The pair fails if its p-value is `threshold` or less."""
    names = (a.name, b.name)
    if not (a.order.is_random or b.order.is_random):
        return _judge_ordered(a, b, effort, threshold)
    link = links.strongest_link(a.stream, b.stream, names, effort)
    if a.order.is_certain or b.order.is_certain:
        # A walk hides the steps that it was made from, so its residuals may show more.
        of_residuals = _link_of_residuals(a, b, effort, needs_certainty=True)
        link = _first_to_fail([link, of_residuals or NO_LINK], threshold)
    return PairResult(names, link)
