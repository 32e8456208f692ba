"""The laws that a sound token sampler may follow: any order of filters, and either rule for ties.

Every filter keeps the likeliest so many tokens. So a convention comes down to that number, which
rounding may blur into a range, and to which of the tokens that tie at the cut are among them.

The laws that known mistakes give. They only name a failure's cause, and never decide one.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.values.sample import Floats


class FilterSettings(NamedTuple):
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    @property
    def in_use(self) -> tuple[str, ...]:
        given = zip(self._fields, self, FilterSettings(), strict=True)
        return tuple(name for name, value, off in given if value != off)


class Convention(NamedTuple):
    order: tuple[str, ...] = FilterSettings._fields
    keeps_top_k_ties: bool = True
    keeps_top_p_ties: bool = True


_USUAL_ORDERS = [
    FilterSettings._fields,
    ("temperature", "min_p", "top_k", "top_p"),
    ("top_k", "top_p", "min_p", "temperature"),
]
#: The usual orders come first, so that they stand for any other that gives the same laws.
CONVENTIONS = [
    Convention(order, *ties)
    for order in dict.fromkeys([*_USUAL_ORDERS, *permutations(FilterSettings._fields)])
    for ties in product((True, False), repeat=2)
]


class Kept(NamedTuple):
    """A family of laws. Of the `doubtful` weights, any part with a mass in `spare` is kept too."""

    sure: Floats
    doubtful: Floats
    spare: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def exactly(cls, weights: Floats) -> Self:
        return cls(weights, np.zeros_like(weights))

    def bounds(self, cells: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """The least and the greatest probability of each cell, which is a set of tokens."""
        sure, inside = cells @ self.sure, cells @ self.doubtful
        outside = self.doubtful.sum() - inside
        # Each bound is monotone in the mass, but for one corner.
        masses = np.clip(np.broadcast_arrays(*self.spare, inside, outside), *self.spare)
        totals = self.sure.sum() + masses
        least = ((sure + np.maximum(masses - outside, 0)) / totals).min(axis=0)
        most = ((sure + np.minimum(masses, inside)) / totals).max(axis=0)
        return least.clip(0, 1), most.clip(0, 1)


class TokenRanking:
    """One row of logits, from the likeliest down, for a sampler that rounds to this epsilon."""

    def __init__(self, logits: Floats, epsilon: float) -> None:
        self.logits, self.order = logits, np.argsort(-logits, kind="stable")
        self._below = logits.max() - logits[self.order]
        self._blur = 2 * epsilon  # logits so close may get equal probabilities
        #: How far rounding may move a probability, in proportion, or a running sum of them.
        self.slack = max(4 * epsilon, 1e-3)

    def _reaching(self, below: float) -> int:
        return int(np.searchsorted(self._below, below, "right"))

    def weights(self, temperature: float) -> Floats:
        """By rank."""
        if not temperature:
            return np.where(self._below == 0, 1.0, 0.0)
        return np.asarray(np.exp(-self._below / temperature))

    def count(self, settings: FilterSettings, convention: Convention, lean: int = 0) -> int:
        """How many tokens are kept if rounding leans towards fewer (-1), more (1) or neither."""
        temperature, k, p, min_p = settings
        count, applied = int(np.isfinite(self._below).sum()), 1.0
        if not temperature:
            return self._reaching(0) if lean > 0 else 1
        for step in convention.order:
            cut, keeps_ties = count, False
            if step == "temperature":
                applied = temperature
            elif step == "top_k" and k:
                cut, keeps_ties = min(k, count), convention.keeps_top_k_ties
            elif step == "top_p" and p:
                running = np.cumsum(self.weights(applied)[:count])
                cut = 1 + int(np.searchsorted(running[:-1], (p + lean * self.slack) * running[-1]))
                keeps_ties = convention.keeps_top_p_ties
            elif step == "min_p" and min_p:
                cut = self._reaching(-applied * np.log(min_p * (1 - lean * self.slack)))
            if keeps_ties:
                cut = self._reaching(self._below[cut - 1] + self._blur * (lean > 0))
            count = min(count, max(cut, 1))
        return count

    def doubtful_ranks(self, fewest: int, most: int) -> range:
        first = np.searchsorted(self._below, self._below[fewest - 1] - self._blur)
        return range(int(first), self._reaching(self._below[most - 1] + self._blur))

    def kept(self, temperature: float, fewest: int, most: int) -> Kept:
        weights, ranks = self.weights(temperature), self.doubtful_ranks(fewest, most)
        sure, doubtful = np.zeros((2, weights.size))
        sure[self.order[: ranks.start]] = weights[: ranks.start]
        doubtful[self.order[ranks]] = weights[ranks]
        spare = weights[ranks.start : fewest].sum(), weights[ranks.start : most].sum()
        return Kept(sure, doubtful, spare)

    def law(self, settings: FilterSettings, more: int = 0) -> Floats:
        """By token, under the first convention, but with `more` tokens than it keeps."""
        kept = self.order[: max(self.count(settings, Convention()) + more, 1)]
        law = np.zeros(self.order.size)
        law[kept] = self.weights(settings.temperature)[: kept.size]
        return law / float(law.sum())


Suspects = Iterator[tuple[str, Floats]]


def of_filters(row: TokenRanking, settings: FilterSettings) -> Suspects:
    law, (temperature, _, _, min_p) = row.law(settings), settings
    if settings.in_use == ("top_k",):
        yield "top-k that keeps k + 1 tokens", row.law(settings, 1)
        yield "top-k that keeps k - 1 tokens", row.law(settings, -1)
    if settings.in_use == ("top_p",):
        yield "top-p that leaves out the token that crosses p", row.law(settings, -1)
        yield "top-p that keeps a token after the one that crosses p", row.law(settings, 1)
    if min_p and settings.in_use == ("min_p",):
        kept = (whole := row.law(FilterSettings())) >= min(min_p, whole.max())
        yield "min-p that is not scaled by the largest probability", whole * kept
    for name in settings.in_use:
        off = {name: FilterSettings._field_defaults[name]}
        yield f"a {name} that is ignored", row.law(settings._replace(**off))
    if temperature not in (0, 1):
        for cause, power in (
            ("logits that are multiplied by the temperature", -1),
            ("a temperature that is applied twice", 2),
        ):
            yield cause, row.law(settings._replace(temperature=temperature**power))
    yield "probabilities that are passed where logits belong", special.softmax(law)
    yield "a draw of the likeliest token", 1.0 * (law == law.max())
    yield "a rank among the sorted tokens, returned in place of the token", law[row.order]


def _speculated(drafted: Floats, p: Floats, q: Floats, fallback: Floats) -> Floats:
    """The law of a draft that is accepted with chance p / q, and else replaced."""
    accepted = drafted * np.minimum(np.divide(p, q, out=np.ones_like(p), where=q > 0), 1)
    return np.asarray(accepted + (1 - accepted.sum()).clip(0) * fallback / (fallback.sum() or 1))


def of_speculation(target: TokenRanking, draft: TokenRanking, settings: FilterSettings) -> Suspects:
    p, q = target.law(settings), draft.law(settings)
    whole_p, whole_q = (each.law(FilterSettings(settings.temperature)) for each in (target, draft))
    yield (
        "a rejected draft that is redrawn from the target, and not the residual",
        _speculated(q, p, q, p),
    )
    yield "a draft that is always accepted", q
    for used_p, used_q in ((whole_p, whole_q), (p, whole_q), (whole_p, q)):
        for residual in (p - q, used_p - used_q):
            law = _speculated(q, used_p, used_q, residual.clip(0))
            yield "a filtered draft that is accepted by unfiltered probabilities", law
    yield "an acceptance ratio that is upside down", _speculated(q, q, p, (p - q).clip(0))
    yield "a residual of |p - q|", _speculated(q, p, q, abs(p - q))
