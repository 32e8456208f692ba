"""Faults that live in a window of one parameter, placed at random, for an audit's search to find.

Each is built from its number: a kind, one of its parameters or quantities, a window whose ends
differ by a factor of 1.5, a way to be wrong, and a size. Outside the window the sampler is sound.

The size is set so that a test which is told the fault would see it at 7 to 10 standard errors in a
million draws, at any input in the window. A fault counts only if `wb.check`, which is told nothing,
does fail a million draws from the window's middle.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import workbench as wb

WIDTH = 1.5
DRAWS_THAT_SHOW_IT = 1_000_000
#: The effect of a fault at an input is estimated from so many draws.
_PILOT_DRAWS = 20_000


class Family(NamedTuple):
    """A kind's law, and a sound sampler draw(generator, *parameters, size) of it."""

    law: Callable
    draw: Callable


def _softmax(logits):
    return special.softmax(np.asarray(logits, float))


def _truncated_law(loc, scale, low, high):
    return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)


def _truncated_normal(generator, loc, scale, low, high, size):
    """Invert the CDF on the side of `loc` where the interval's tails are small, and so precise."""
    side = -1 if low + high > 2 * loc else 1
    ends = np.sort(special.ndtr(side * (np.array([low, high]) - loc) / scale))
    z = side * special.ndtri(generator.uniform(*ends, size))
    return np.clip(loc + scale * z, low, high)


FAMILIES = {
    "uniform": Family(lambda a, b: stats.uniform(a, b - a), np.random.Generator.uniform),
    "integers": Family(stats.randint, np.random.Generator.integers),
    "normal": Family(stats.norm, np.random.Generator.normal),
    "exponential": Family(lambda scale: stats.expon(0, scale), np.random.Generator.exponential),
    "gamma": Family(lambda shape, scale: stats.gamma(shape, 0, scale), np.random.Generator.gamma),
    "beta": Family(stats.beta, np.random.Generator.beta),
    "bernoulli": Family(stats.bernoulli, lambda g, p, size: g.random(size) < p),
    "binomial": Family(stats.binom, np.random.Generator.binomial),
    "poisson": Family(stats.poisson, np.random.Generator.poisson),
    "categorical": Family(np.asarray, lambda g, p, size: g.choice(len(p), size, p=p)),
    "logits": Family(_softmax, lambda g, x, size: g.choice(len(x), size, p=_softmax(x))),
    "multinomial": Family(stats.multinomial, np.random.Generator.multinomial),
    "truncated-normal": Family(_truncated_law, _truncated_normal),
    # A dropout is made from this coin, which says whether to drop a value.
    "dropout": Family(stats.bernoulli, lambda g, rate, size: g.random(size) < rate),
}


class Axis(NamedTuple):
    """A number on which a fault may depend, and the range in which its window is placed."""

    kind: str
    name: str
    low: float
    high: float
    #: Takes the sampler's parameters, and gives the number.
    of: Callable
    #: Takes the number, and gives some parameters that have it.
    example: Callable


def _even(classes):
    return np.full(round(classes), 1 / round(classes))


AXES = [
    Axis("uniform", "width", 0.1, 1000, lambda a, b: b - a, lambda x: (0.0, x)),
    Axis("uniform", "low", 0.1, 500, lambda a, b: a, lambda x: (x, 2 * x)),
    Axis("integers", "width", 2, 1e9, lambda a, b: b - a, lambda x: (0, round(x))),
    Axis("normal", "loc", 0.1, 1000, lambda loc, scale: loc, lambda x: (x, 1.0)),
    Axis("normal", "scale", 1e-3, 1000, lambda loc, scale: scale, lambda x: (0.0, x)),
    Axis("exponential", "scale", 1e-4, 1e4, lambda scale: scale, lambda x: (x,)),
    Axis("gamma", "shape", 1e-3, 1e5, lambda shape, scale: shape, lambda x: (x, 1.0)),
    Axis("gamma", "scale", 1e-3, 1000, lambda shape, scale: scale, lambda x: (2.0, x)),
    Axis("beta", "a", 1e-3, 1e4, lambda a, b: a, lambda x: (x, 2.0)),
    Axis("beta", "b", 1e-3, 1e4, lambda a, b: b, lambda x: (2.0, x)),
    Axis("bernoulli", "p", 1e-5, 0.9, lambda p: p, lambda x: (x,)),
    Axis("binomial", "n", 2, 1e7, lambda n, p: n, lambda x: (round(x), 0.3)),
    Axis("binomial", "p", 1e-6, 0.9, lambda n, p: p, lambda x: (math.ceil(5 / x), x)),
    Axis("binomial", "mean", 0.05, 1e6, lambda n, p: n * p, lambda x: (10**7, x / 10**7)),
    Axis("poisson", "mean", 1e-3, 1e7, lambda mean: mean, lambda x: (x,)),
    Axis("categorical", "classes", 2, 20_000, len, lambda x: (_even(x),)),
    Axis("logits", "classes", 2, 20_000, len, lambda x: (np.log(_even(x)),)),
    Axis("multinomial", "n", 2, 1e6, lambda n, p: n, lambda x: (round(x), _even(3))),
    Axis("truncated-normal", "high", 0.01, 10, lambda *law: law[3], lambda x: (0.0, 1.0, -1.0, x)),
    Axis("dropout", "rate", 1e-4, 0.9, lambda rate: rate, lambda x: (x,)),
]

#: In each way of being wrong, a small share of the draws is replaced.
WAYS = {
    "too high": "by the higher of two draws",
    "too wide": "by the one of two draws that is further from the middle",
    "sticky": "by the draw before",
}


def _numbers(draws):
    """Give one number for each draw: for a row of counts, the first class's."""
    return (draws if draws.ndim == 1 else draws[:, 0]).astype(float)


def _scorer(way, pilot):
    """Give the function of a draw that this fault raises: its rank, or how far that is from 1/2."""
    ordered = np.sort(pilot)

    def score(x):
        rank = (np.searchsorted(ordered, x) + np.searchsorted(ordered, x, "right")) / 2
        centred = rank / ordered.size - 0.5
        return abs(centred) if way == "too wide" else centred

    return score


class Window(NamedTuple):
    """One planted fault."""

    number: int
    axis: Axis
    low: float
    way: str
    standard_errors: float

    @property
    def high(self):
        return WIDTH * self.low

    def __str__(self):
        where = f"{self.axis.name} from {self.low:.3g} to {self.high:.3g}"
        return f"window {self.number}: {self.axis.kind}, {self.way} for {where}"

    def sampler(self):
        """Make the faulty sampler, fn(generator, *parameters, size)."""
        sound = FAMILIES[self.axis.kind].draw
        tuned = {}

        def tune(parameters):
            """Give the score, and the share to replace so that its mean moves as far as is due."""
            pilot = _numbers(sound(np.random.default_rng(0), *parameters, _PILOT_DRAWS))
            score = _scorer(self.way, pilot)
            scores = score(pilot)
            # Replacing a share s by the draw before gives neighbours a correlation of s.
            effect = 1.0
            if self.way != "sticky":
                gain = np.maximum(scores, np.roll(scores, 1)).mean() - scores.mean()
                effect = gain / scores.std() if gain > 1e-12 else 1e-12
            return score, self.standard_errors / math.sqrt(DRAWS_THAT_SHOW_IT) / effect

        def fn(generator, *arguments):
            *parameters, size = arguments
            draws = sound(generator, *arguments)
            if not self.low <= self.axis.of(*parameters) < self.high:
                return draws
            key = b"".join(np.asarray(each).tobytes() for each in parameters)
            if key not in tuned:
                tuned[key] = tune(parameters)
            score, share = tuned[key]
            chosen = np.flatnonzero(generator.random(size) < share)
            if self.way == "sticky":
                draws[chosen] = draws[np.maximum(chosen - 1, 0)]
                return draws
            rivals = sound(generator, *parameters, chosen.size)
            wins = score(_numbers(rivals)) > score(_numbers(draws[chosen]))
            draws[chosen[wins]] = rivals[wins]
            return draws

        return fn

    def is_shown_by_a_million_draws(self):
        parameters = self.axis.example(self.low * math.sqrt(WIDTH))
        draws = self.sampler()(np.random.default_rng(self.number), *parameters, DRAWS_THAT_SHOW_IT)
        return wb.check(draws, FAMILIES[self.axis.kind].law(*parameters)).verdict == "fail"


@cache
def window(number):
    """Build the fault of this number. Successive numbers take the axes in turn."""
    generator = np.random.default_rng([number, 15])
    axis = AXES[number % len(AXES)]
    low = math.exp(generator.uniform(math.log(axis.low), math.log(axis.high / WIDTH)))
    return Window(number, axis, low, str(generator.choice(list(WAYS))), generator.uniform(7, 10))


class WindowOutcome(NamedTuple):
    """What a default audit made of one fault, and of the same sampler without the fault."""

    kind: str
    description: str
    counts: bool
    is_found: bool = False
    #: Whether a failure names the window's own axis, with both ends right within a factor of 1.2.
    is_located: bool = False
    twin_verdict: str = ""


def _audited(kind, draw, seed, **options):
    generator = np.random.default_rng(seed)

    def dropout(x, rate):
        is_dropped = draw(generator, rate, x.size).reshape(x.shape)
        return np.where(is_dropped, 0, x) / (1 - rate or 1)

    return wb.audit(kind, dropout if kind == "dropout" else partial(draw, generator), **options)


def judge_window(number, *, with_twin=True, **options):
    """Audit the fault of this number, if a million draws show it, and its sound twin."""
    fault = window(number)
    kind = fault.axis.kind
    if not fault.is_shown_by_a_million_draws():
        return WindowOutcome(kind, str(fault), counts=False)
    report = _audited(kind, fault.sampler(), number, **options)
    regions = (row.details.get("region", {}).get(fault.axis.name) for row in report.failures)
    is_located = any(
        np.allclose(np.log(ends), np.log([fault.low, fault.high]), rtol=0, atol=math.log(1.2))
        for ends in regions
        if ends and ends[0] > 0
    )
    twin = _audited(kind, FAMILIES[kind].draw, number, **options).verdict if with_twin else ""
    return WindowOutcome(kind, str(fault), True, bool(report.failures), is_located, twin)
