"""The laws that a sound token sampler may follow, and the laws that known mistakes give.

Sound samplers differ in the order of their four steps. Take the probabilities [0.5, 0.3, 0.2], with
top_k=2 and top_p=0.6. If top-p comes first, it needs two tokens to reach 0.6, and top-k keeps both.
If top-k comes first, it leaves [0.625, 0.375], and top-p then keeps only one. Samplers also differ
in whether they keep all the tokens that tie at a cut, and in how they round.

All of this comes down to one number, because every filter keeps the likeliest so many tokens. So we
sort a row's tokens once, and work out how many of them a sampler keeps. Rounding blurs that number
into a range, and ties leave it open which of some equal tokens are among them. The result is a
family of laws, for which we can bound the probability of any set of tokens from both sides.

Terms
-----
* A *convention* is an order of the four steps, with a rule for ties at the top-k cut and another at
  the top-p cut. There are 24 × 2 × 2 = 96.
* A token's *rank* is its place when the row is sorted from the likeliest down, counted from 0.
* A token's *gap* is how far its logit lies below the largest. Its *weight* is
  exp(-gap / temperature). The law gives each kept token its share of the kept weights.
* A token is *sure* if every law of a family keeps it, and *doubtful* if it lies at or near the cut.

Lesson 12 derives the filters, and shows why their order matters. The families are our own method.
"""

from collections.abc import Callable, Iterator
from itertools import permutations, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.values.sample import Floats

#: Rounding may move a probability by this many epsilons of itself, or by this share if it is more.
_SLACK_EPSILONS = 4
_LEAST_SLACK = 1e-3
#: Logits that are within this many epsilons of each other may get equal probabilities.
_BLUR_EPSILONS = 2


def slack_for(epsilon: float) -> float:
    """Give how far a sampler that rounds to `epsilon` may move a probability, in proportion."""
    return max(_SLACK_EPSILONS * epsilon, _LEAST_SLACK)


class FilterSettings(NamedTuple):
    """The settings of a sampler's four steps. Each default turns its step off."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    @property
    def in_use(self) -> tuple[str, ...]:
        """The names of the steps that are on."""
        given = zip(self._fields, self, FilterSettings(), strict=True)
        return tuple(name for name, value, off in given if value != off)

    @property
    def text(self) -> str:
        """The steps that are on, as in "top_k=4 and top_p=0.65"."""
        return " and ".join(f"{name}={getattr(self, name):g}" for name in self.in_use)


class Convention(NamedTuple):
    """One sound way to apply the settings. The defaults are the way of our own sampler."""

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


class KeptTokens(NamedTuple):
    """A family of laws. Each keeps all the sure tokens, and some of the doubtful ones."""

    #: These two hold a weight for each token, which is 0 if the token is not of that sort.
    sure: Floats
    doubtful: Floats
    #: The least and the greatest total weight of the doubtful tokens that a law may keep.
    doubtful_mass: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def exactly(cls, weights: Floats) -> Self:
        """Make the family whose only law is in proportion to these weights."""
        return cls(weights, np.zeros_like(weights))

    def bounds(self, cells: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Bound the probability of each cell, a set of tokens that one row of `cells` marks.

        Suppose that a law keeps a doubtful mass m. A cell gets the least if m is taken from outside
        it as far as possible, and the most if m is taken from inside. Either probability is
        monotone in m on both sides of one corner, where that source runs out. So its extremes lie
        at that corner or at the ends of m's range, and we try those.
        """
        sure = cells @ self.sure
        inside = cells @ self.doubtful
        outside = self.doubtful.sum() - inside
        candidates = np.broadcast_arrays(*self.doubtful_mass, inside, outside)
        masses = np.clip(candidates, *self.doubtful_mass)
        totals = self.sure.sum() + masses
        least = ((sure + np.maximum(masses - outside, 0)) / totals).min(axis=0)
        most = ((sure + np.minimum(masses, inside)) / totals).max(axis=0)
        return least.clip(0, 1), most.clip(0, 1)


class TokenRanking:
    """One row of logits, sorted from the likeliest down, for a sampler that rounds to `epsilon`."""

    def __init__(self, logits: Floats, epsilon: float) -> None:
        self.logits = logits
        #: The token at each rank.
        self.order = np.argsort(-logits, kind="stable")
        #: How far rounding may move a probability, in proportion, or a running sum of them.
        self.slack = slack_for(epsilon)
        self._gaps = logits.max() - logits[self.order]
        self._blur = _BLUR_EPSILONS * epsilon

    def _count_within(self, gap: float) -> int:
        """Count the tokens whose gap is at most this one."""
        return int(np.searchsorted(self._gaps, gap, "right"))

    def weights(self, temperature: float) -> Floats:
        """Give the weight at each rank. At temperature 0, only the likeliest tokens have any."""
        if not temperature:
            return np.where(self._gaps == 0, 1.0, 0.0)
        return np.asarray(np.exp(-self._gaps / temperature))

    def count_kept(self, settings: FilterSettings, convention: Convention, lean: int = 0) -> int:
        """Count the tokens kept, if rounding leans towards fewer (-1), more (1) or neither (0).

        >>> row = TokenRanking(np.log([0.5, 0.3, 0.2]), epsilon=2**-23)
        >>> settings = FilterSettings(top_k=2, top_p=0.6)
        >>> row.count_kept(settings, Convention(order=("top_p", "top_k")))
        2
        >>> row.count_kept(settings, Convention(order=("top_k", "top_p")))
        1
        """
        temperature, top_k, top_p, min_p = settings
        if not temperature:
            return self._count_within(0) if lean > 0 else 1
        count = int(np.isfinite(self._gaps).sum())
        temperature_so_far = 1.0
        for step in convention.order:
            cut = count
            keeps_ties = False
            if step == "temperature":
                temperature_so_far = temperature
            elif step == "top_k" and top_k:
                cut = min(top_k, count)
                keeps_ties = convention.keeps_top_k_ties
            elif step == "top_p" and top_p:
                running = np.cumsum(self.weights(temperature_so_far)[:count])
                wanted = (top_p + lean * self.slack) * running[-1]
                # The tokens whose running sum falls short are kept, and so is the one that crosses.
                cut = 1 + int(np.searchsorted(running[:-1], wanted))
                keeps_ties = convention.keeps_top_p_ties
            elif step == "min_p" and min_p:
                # A weight of at least min_p is a gap of at most -temperature * log(min_p).
                least_weight = min_p * (1 - lean * self.slack)
                cut = self._count_within(-temperature_so_far * np.log(least_weight))
            if keeps_ties:
                blur = self._blur if lean > 0 else 0.0
                cut = self._count_within(self._gaps[cut - 1] + blur)
            count = min(count, max(cut, 1))
        return count

    def doubtful_ranks(self, fewest: int, most: int) -> range:
        """Give the ranks at a cut after `fewest` to `most` tokens, and those that tie with them."""
        first = np.searchsorted(self._gaps, self._gaps[fewest - 1] - self._blur)
        return range(int(first), self._count_within(self._gaps[most - 1] + self._blur))

    def kept_tokens(self, temperature: float, fewest: int, most: int) -> KeptTokens:
        """Give the family of laws that keep `fewest` to `most` tokens, however ties are split."""
        weights = self.weights(temperature)
        ranks = self.doubtful_ranks(fewest, most)
        sure, doubtful = np.zeros((2, weights.size))
        sure[self.order[: ranks.start]] = weights[: ranks.start]
        doubtful[self.order[ranks]] = weights[ranks]
        doubtful_mass = weights[ranks.start : fewest].sum(), weights[ranks.start : most].sum()
        return KeptTokens(sure, doubtful, doubtful_mass)

    def law(self, settings: FilterSettings, extra: int = 0) -> Floats:
        """Give the law by token under the default convention, but with `extra` more kept."""
        count = max(self.count_kept(settings, Convention()) + extra, 1)
        kept = self.order[:count]
        law = np.zeros(self.order.size)
        law[kept] = self.weights(settings.temperature)[: kept.size]
        return law / float(law.sum())


#: Pairs of a mistake's name and the tokens' weights under it. A name may come with several laws.
#: These only name a failure's cause, and never decide one.
TokenMistakes = Iterator[tuple[str, Floats]]
#: Gives one row's right law under any settings.
RowLaws = Callable[[FilterSettings], Floats]


def filter_mistakes(row: TokenRanking, settings: FilterSettings) -> TokenMistakes:
    """Yield the laws that the usual mistakes in filtering and drawing would give for this row."""
    if settings.in_use == ("top_k",):
        yield "top-k that keeps k + 1 tokens", row.law(settings, extra=1)
        yield "top-k that keeps k - 1 tokens", row.law(settings, extra=-1)
    if settings.in_use == ("top_p",):
        yield "top-p that leaves out the token that crosses p", row.law(settings, extra=-1)
        yield "top-p that keeps a token after the one that crosses p", row.law(settings, extra=1)
    if settings.min_p and settings.in_use == ("min_p",):
        unfiltered = row.law(FilterSettings())
        kept = unfiltered >= min(settings.min_p, unfiltered.max())
        yield "min-p that is not scaled by the largest probability", unfiltered * kept
    for name in settings.in_use:
        off = {name: FilterSettings._field_defaults[name]}
        yield f"a {name} that is ignored", row.law(settings._replace(**off))
    if settings.temperature not in (0, 1):
        for cause, power in (
            ("logits that are multiplied by the temperature", -1),
            ("a temperature that is applied twice", 2),
        ):
            yield cause, row.law(settings._replace(temperature=settings.temperature**power))
    law = row.law(settings)
    yield "probabilities that are passed where logits belong", special.softmax(law)
    yield "a draw of the likeliest token", np.where(law == law.max(), 1.0, 0.0)
    yield "a rank among the sorted tokens, returned in place of the token", law[row.order]


def _speculative_law(drafted: Floats, p: Floats, q: Floats, fallback: Floats) -> Floats:
    """Give the law of a token from `drafted` that is accepted with chance min(p / q, 1).

    A token that is rejected is replaced by a draw in proportion to `fallback`.
    """
    ratio = np.divide(p, q, out=np.ones_like(p), where=q > 0)
    accepted = drafted * np.minimum(ratio, 1)
    rejected = (1 - accepted.sum()).clip(0)
    return np.asarray(accepted + rejected * fallback / (fallback.sum() or 1))


def speculation_mistakes(
    target: RowLaws, draft: RowLaws, settings: FilterSettings
) -> TokenMistakes:
    """Yield the laws that the usual mistakes in speculative sampling would give for this row.

    A sound step draws a token from the draft's law q, and accepts it with chance min(p / q, 1),
    where p is the target's law. Otherwise it draws from the *residual*, max(p - q, 0). The result
    follows p.
    """
    p, q = target(settings), draft(settings)
    yield (
        "a rejected draft that is redrawn from the target, and not the residual",
        _speculative_law(q, p, q, fallback=p),
    )
    yield "a draft that is always accepted", q
    no_filter = FilterSettings(settings.temperature)
    whole_p, whole_q = target(no_filter), draft(no_filter)
    for used_p, used_q in ((whole_p, whole_q), (p, whole_q), (whole_p, q)):
        for difference in (p - q, used_p - used_q):
            law = _speculative_law(q, used_p, used_q, fallback=difference.clip(0))
            yield "a filtered draft that is accepted by unfiltered probabilities", law
    upside_down = _speculative_law(q, q, p, fallback=(p - q).clip(0))
    yield "an acceptance ratio that is upside down", upside_down
    yield "a residual of |p - q|", _speculative_law(q, p, q, fallback=abs(p - q))
