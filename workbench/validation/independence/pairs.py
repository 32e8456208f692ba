"""Judging one pair of streams, with an allowance for any order that they have of their own.

If either stream is in random order, the p-value of `links.py` stands. If both have an order of
their own, that p-value may be small for independent streams, and only these count as evidence:

1. A link between their residuals (see `residuals.py`). Some order may be left in those, so to
   be safe we take the square root of the link's p-value.
2. A long exact copy. Two sticky chains agree for long stretches by chance, so a copy's length is
   measured by what a compressor needs for those parts of it that are new to the stream.
3. Where one stream's order is so faint that it may be chance, a link that is far too strong for
   such an order to explain.

A link that is none of these, and that the residuals cannot explain away, leaves the pair *in
doubt*. It then neither fails nor passes.
"""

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
from workbench.validation.independence.stream import Stream

#: A faint order is taken to explain at most this many nats of a link.
_NATS_OF_A_FAINT_ORDER = 30
#: A compressor is a poor model of a stream, so each of its bytes counts as only one bit.
_NATS_OF_A_BYTE = math.log(2)
_MOST_COMPRESSED = 2**17
_PIECES = 16
#: Streams whose ranks have so high a correlation are never passed on their residuals alone.
_ALIKE = 0.999
_LEAST_PIECE = 64


@dataclass
class NamedStream:
    """One of the streams that are being judged."""

    name: str
    stream: Stream
    shape: Shape
    finder: ResidualFinder
    #: The residuals, if some pair has needed them and they were found.
    used_residuals: Residuals | None = None

    @cached_property
    def order(self) -> Order:
        return order_of(self.stream, self.shape)

    @cached_property
    def residuals(self) -> Residuals | None:
        self.used_residuals = self.finder.residuals(self.stream, self.shape)
        return self.used_residuals


class PairResult(NamedTuple):
    """The link that counts, and any other that could be neither shown nor ruled out."""

    names: tuple[str, str]
    link: Link
    in_doubt: Link | None = None


def _new_bytes(stream: Stream, start: int, stop: int) -> int:
    """Measure a stretch in compressed bytes, leaving out the pieces that also occur around it.

    Each value is one byte of its hash. A walk compresses only as steps, so for a part of a stream
    those are tried too.
    """
    stop = min(stop, start + _MOST_COMPRESSED)
    first = max(start - _MOST_COMPRESSED, 0)
    near = slice(first, stop + _MOST_COMPRESSED)
    steps = np.diff(stream.ranks[near], prepend=0).astype(np.uint64)
    length = max((stop - start) // _PIECES, _LEAST_PIECE)
    sizes = []
    for words in [stream.bits[near]] if stop - start == stream.n else [stream.bits[near], steps]:
        text = mixed(words).astype(np.uint8).tobytes()
        stretch = text[start - first : stop - first]
        around = text[: start - first] + text[stop - first :]
        pieces = (stretch[at : at + length] for at in range(0, len(stretch), length))
        new = b"".join(piece for piece in pieces if piece not in around)
        sizes.append(len(zlib.compress(new)) - len(zlib.compress(b"")))
    return min(sizes)


def _long_copy(
    a: NamedStream, b: NamedStream, effort: Effort, threshold: float
) -> tuple[Link, bool]:
    """Return the best copy, with only the p-value that its compressed length bears out.

    Also say whether the streams are the same, or in the same order of size, for most of the way.
    """
    of_a, of_b = a.stream, b.stream
    shorter = min(of_a.n, of_b.n)
    is_alike = abs(np.corrcoef(of_a.ranks[:shorter], of_b.ranks[:shorter])[0, 1]) > _ALIKE
    leads = links.copies_between(of_a, of_b, effort, also_at=set())
    lead = max(leads, key=lambda each: each.winnings.strength, default=None)
    if lead is None or lead.winnings.pvalue > threshold:
        return NO_LINK, is_alike
    nats = _new_bytes(of_b, lead.start, lead.stop) * _NATS_OF_A_BYTE - math.log(of_a.n * of_b.n)
    pvalue = max(lead.winnings.pvalue, math.exp(-max(nats, 0)))
    link = links.link_of(lead, pvalue, of_a, of_b, (a.name, b.name))
    return link, is_alike or 2 * (lead.stop - lead.start) > shorter


def _residuals_if_ordered(named: NamedStream, *, needs_certainty: bool) -> Residuals | None:
    is_ordered = named.order.is_certain if needs_certainty else not named.order.is_random
    return named.residuals if is_ordered else None


def _link_of_residuals(
    a: NamedStream, b: NamedStream, effort: Effort, *, needs_certainty: bool
) -> Link | None:
    """Link the residuals of whichever streams have an order, or return None if there are none."""
    found = [_residuals_if_ordered(each, needs_certainty=needs_certainty) for each in (a, b)]
    if not any(found):
        return None
    of_a, of_b = (x.stream if x else named.stream for x, named in zip(found, (a, b), strict=True))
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


def _judge_ordered(a: NamedStream, b: NamedStream, effort: Effort, threshold: float) -> PairResult:
    """Judge two streams that both seem to have an order of their own."""
    names = (a.name, b.name)
    copy, is_alike = _long_copy(a, b, effort, threshold)
    if 3 * copy.pvalue <= threshold:
        return PairResult(names, copy._replace(pvalue=3 * copy.pvalue))
    of_residuals = _link_of_residuals(a, b, effort, needs_certainty=False)
    is_faint = not (a.order.is_certain and b.order.is_certain)
    is_explained = bool(a.residuals and b.residuals) and not (is_faint or is_alike)
    plain = NO_LINK if is_explained else links.strongest_link(a.stream, b.stream, names, effort)
    of_residuals = of_residuals or NO_LINK
    allowance = math.exp(_NATS_OF_A_FAINT_ORDER)
    evidence = [
        plain._replace(pvalue=plain.pvalue * allowance) if is_faint else NO_LINK,
        of_residuals._replace(pvalue=math.sqrt(of_residuals.pvalue)),
        copy,
    ]
    link = _first_to_fail(evidence, threshold)
    doubts = (each for each in (of_residuals, plain) if each.pvalue <= threshold < link.pvalue)
    return PairResult(names, link, next(doubts, None))


def judge_pair(a: NamedStream, b: NamedStream, effort: Effort, threshold: float) -> PairResult:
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
