"""The laws that faults are planted in, with random parameters.

A law of single numbers is a map from uniforms to values, its quantile function. A fault is planted
in the uniforms, so one piece of code plants it in every law, and a fault of order leaves the law of
each value exactly right.

The oracle goes the other way, and sees only the values. Each value stands for an interval of
uniforms, from P(X < x) to P(X <= x). The interval's length is the value's *mass*, and a random
point in it is exactly uniform, whether the law is discrete or rounded. The normal quantile of that
point is the value's *score*.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from scipy import linalg, special, stats

from planted.plan import log_integer, log_uniform, pick

#: A sound sampler of a continuous law may start from 24-bit uniforms, giving a value this mass.
COARSEST_UNIFORM = 2.0**-24


def scores_of(uniforms):
    """Map uniforms to normals, keeping clear of infinity."""
    return special.ndtri(np.clip(uniforms, 2.0**-53, 1 - 2.0**-53))


@dataclass(frozen=True)
class Model:
    """A law as `wb.check` takes it, and as `text` for the command line, if that can express it.

    `draw(g, shape)` gives sound values. If there are `labels`, the law is a list of probabilities
    whose classes are passed by those names.
    """

    name: str
    law: Any
    text: str | None
    draw: Callable | None = None
    labels: np.ndarray | None = None
    is_of_rows: bool = False


@dataclass(frozen=True)
class QuantileModel(Model):
    """A law with a map from uniforms to values, and `bounds` that map each value back."""

    quantiles: Callable | None = None
    bounds: Callable | None = None
    least_mass: float = 0.0
    has_few_values: bool = False

    def __post_init__(self):
        object.__setattr__(self, "draw", lambda g, shape: self.values(g.random(shape)))

    def values(self, uniforms):
        return self.quantiles(np.clip(uniforms, 2.0**-53, 1 - 2.0**-53))

    def masses(self, values):
        lower, upper = self.bounds(values)
        return np.maximum(upper - lower, self.least_mass)

    def uniforms(self, values):
        """Pick a point in each value's interval. A hash of the values seeds the choice."""
        lower, upper = self.bounds(values)
        noise = np.random.default_rng(zlib.crc32(values.tobytes())).random(values.shape)
        return lower + (upper - lower) * noise

    def scores(self, values):
        return scores_of(self.uniforms(values))

    def cut_near(self, level, width=None):
        """Find the step of the CDF that is nearest to `level`, for each column if there are any."""
        lower, upper = self.bounds(self.values(np.full((1, width or 1), level)))
        lower_is_nearer = (lower > 0) & (level - lower < upper - level)
        cuts = np.where(lower_is_nearer | (upper >= 1), lower, upper)[0]
        return cuts if width else float(cuts[0])

    def above(self, values, cut):
        """Mark the values above a step of the CDF. Each is marked with chance 1 - cut."""
        lower, upper = self.bounds(values)
        return (lower + upper) / 2 > cut

    def efficiency(self, width=None):
        """Estimate what share of a correlation of scores survives in the values."""
        if not self.has_few_values:
            return 1.0
        cut = np.mean(self.cut_near(0.5, width))
        return float(stats.norm.pdf(special.ndtri(cut)) ** 2 / (cut * (1 - cut)))


def _rounded(g, low, high):
    """Draw a parameter of three digits, so that the law's text is short and exact."""
    return float(f"{log_uniform(g, low, high):.3g}")


def _continuous_bounds(law, values):
    """A value stands for all the numbers that round to it in its dtype."""
    exact = values.astype(float)
    if values.dtype == np.float64:
        level = law.cdf(exact)
        return level, level
    ends = np.array([-np.inf, np.inf], values.dtype)
    return tuple(law.cdf((exact + np.nextafter(values, end).astype(float)) / 2) for end in ends)


def _continuous_model(name, law, text, dtype, **flags):
    return QuantileModel(
        f"{name} in {np.dtype(dtype).name}",
        law,
        text,
        quantiles=lambda uniforms: law.ppf(uniforms).astype(dtype),
        bounds=lambda values: _continuous_bounds(law, values),
        least_mass=COARSEST_UNIFORM,
        **flags,
    )


def continuous(g, *, dtypes=None, may_be_uniform=True):
    """Draw a continuous law. Only light tails come in 16 bits, where heavy ones would overflow."""
    centre = round(g.normal() * 3, 1)
    scale = _rounded(g, 0.3, 30)
    light = [
        ("norm", (0, 1)),
        ("norm", (centre, scale)),
        ("laplace", (centre, scale)),
        ("logistic", (centre, scale)),
        ("gumbel_r", (centre, scale)),
        ("expon", (0, scale)),
        ("weibull_min", (_rounded(g, 1, 4), 0, scale)),
    ]
    others = [
        ("cauchy", (centre, scale)),
        ("t", (pick(g, [2, 3, 5]),)),
        ("lognorm", (_rounded(g, 0.3, 2),)),
        ("pareto", (_rounded(g, 1, 4),)),
        ("gamma", (_rounded(g, 0.7, 10),)),
    ]
    uniforms = [("uniform", (0, 1)), ("uniform", (centre, scale))] if may_be_uniform else []
    family, parameters = pick(g, light + others + uniforms)
    if family == "uniform":  # Rounding a uniform to a narrow dtype could reach its upper bound.
        dtypes = [np.float64]
    elif dtypes is None:
        narrow = [np.float16, ml_dtypes.bfloat16] if (family, parameters) in light else []
        dtypes = [np.float64, np.float64, np.float32, *narrow]
    text = f"{family}({', '.join(map(str, parameters))})"
    return _continuous_model(text, getattr(stats, family)(*parameters), text, pick(g, dtypes))


def _tabulated(name, law, text, cdf, **flags):
    """Model a law on 0, 1, 2, ... by a table of its CDF."""
    steps = np.r_[0.0, np.minimum(cdf[:-1], 1.0), 1.0]
    return QuantileModel(
        name,
        law,
        text,
        quantiles=lambda uniforms: np.searchsorted(steps, uniforms) - 1,
        bounds=lambda values: (steps[values], steps[values + 1]),
        **flags,
    )


def counting(g):
    """Draw a law of counts that has a good many likely values."""
    family, parameters = pick(
        g,
        [
            ("poisson", (_rounded(g, 5, 3000),)),
            ("binom", (log_integer(g, 40, 5000), _rounded(g, 0.2, 0.8))),
            ("geom", (_rounded(g, 0.005, 0.1),)),
            ("nbinom", (log_integer(g, 3, 20), _rounded(g, 0.05, 0.4))),
        ],
    )
    law = getattr(stats, family)(*parameters)
    text = f"{family}({', '.join(map(str, parameters))})"
    return _tabulated(text, law, text, law.cdf(np.arange(int(law.mean() + 45 * law.std()))))


def wide_integers(g):
    """Draw a uniform law on so many integers that few of them come twice."""
    count = pick(g, [2 ** log_integer(g, 12, 40), log_integer(g, 5000, 10**12)])
    text = f"randint(0, {count})"
    return QuantileModel(
        text,
        stats.randint(0, count),
        text,
        quantiles=lambda uniforms: np.minimum(uniforms * count, count - 1).astype(np.int64),
        bounds=lambda values: (values / count, (values + 1) / count),
    )


def classes(g, probs=None):
    """Draw a list of probabilities, whose classes have labels half of the time."""
    if probs is None:
        count = log_integer(g, 3, 1000)
        weights = pick(g, [np.ones(count), 1 / np.arange(1, count + 1), g.gamma(2, size=count)])
        probs = weights / weights.sum()
    labels = np.array([f"k{index:03}" for index in range(probs.size)]) if g.random() < 0.5 else None
    law = probs.tolist()
    if labels is not None:
        law = dict(zip(labels.tolist(), law, strict=True))
    noun = "classes" if labels is None else "labels"
    name = f"{probs.size} {noun} of chance {probs.min():.2g} to {probs.max():.2g}"
    few = probs.max() > 0.25
    return _tabulated(name, law, repr(law), probs.cumsum(), labels=labels, has_few_values=few)


def coin(g, chance=None):
    """Draw a law of two outcomes, of which the second may be rare."""
    if chance is None:
        chance = pick(g, [0.5, _rounded(g, 0.05, 0.5), _rounded(g, 0.003, 0.05)])
    probs = np.array([1 - chance, chance])
    if g.random() < 0.5:
        return classes(g, probs)
    text = f"bernoulli({chance})"
    return _tabulated(text, stats.bernoulli(chance), text, probs.cumsum(), has_few_values=True)


def many_valued(g):
    """Draw a law with enough values for a shift or a change of scale to make sense."""
    return pick(g, [continuous] * 4 + [counting, wide_integers])(g)


def any_scalar(g):
    """Draw any law of single numbers or labels."""
    return pick(g, [many_valued] * 3 + [coin, classes])(g)


def _normal_for_each(g, width):
    law = stats.norm(g.normal(size=width) * 3, np.exp(g.normal(size=width)))
    dtype = pick(g, [np.float64, np.float32])
    return _continuous_model("a normal for each column", law, None, dtype, is_of_rows=True)


def _exponential_for_each(g, width):
    law = stats.expon(scale=np.exp(g.normal(size=width)))
    return _continuous_model("an expon for each column", law, None, np.float64, is_of_rows=True)


def _poisson_for_each(g, width):
    means = g.uniform(5, 40, width)
    steps = stats.poisson.cdf(np.arange(-1, 130)[:, None], means)
    steps[-1] = 1.0
    columns = np.arange(width)

    def quantiles(uniforms):
        found = [np.searchsorted(steps[:, column], uniforms[:, column]) for column in columns]
        return np.stack(found, axis=1) - 1

    return QuantileModel(
        "a Poisson for each column",
        stats.poisson(means),
        None,
        is_of_rows=True,
        quantiles=quantiles,
        bounds=lambda values: (steps[values, columns], steps[values + 1, columns]),
    )


def _coin_for_each(g, width):
    chances = g.uniform(0.05, 0.7, width)
    return QuantileModel(
        "a Bernoulli for each column",
        stats.bernoulli(chances),
        None,
        is_of_rows=True,
        quantiles=lambda uniforms: (uniforms > 1 - chances).astype(np.int64),
        bounds=lambda values: (values * (1 - chances), np.where(values, 1.0, 1 - chances)),
        has_few_values=True,
    )


def _multivariate_normal(g, width):
    """The uniforms belong to the coordinates that Cholesky's factor makes independent."""
    neighbours = pick(g, [0.0, 0.3, 0.6])
    deviations = g.integers(1, 4, width)
    means = g.integers(-5, 6, width)
    correlations = linalg.toeplitz(neighbours ** np.arange(width))
    covariance = (correlations * np.outer(deviations, deviations)).round(6)
    factor = np.linalg.cholesky(covariance)

    def bounds(values):
        level = special.ndtr(linalg.solve_triangular(factor, (values - means).T, lower=True).T)
        return level, level

    model = QuantileModel(
        f"a multivariate normal whose neighbours have correlation {neighbours}",
        stats.multivariate_normal(means, covariance),
        f"multivariate_normal({means.tolist()}, {covariance.tolist()})",
        is_of_rows=True,
        quantiles=lambda uniforms: means + scores_of(uniforms) @ factor.T,
        bounds=bounds,
        least_mass=COARSEST_UNIFORM,
    )
    return model if width <= 60 else replace(model, text=None)


def for_table(g, width, *, may_have_few_values=True):
    """Draw a law for a table: one for all elements, one for each column, or one of whole rows."""
    if g.random() < 0.5:
        return any_scalar(g) if may_have_few_values else many_valued(g)
    makers = [_normal_for_each, _exponential_for_each, _poisson_for_each]
    if may_have_few_values:
        makers.append(_coin_for_each)
    if width <= 200:
        makers += [_multivariate_normal] * 2
    return pick(g, makers)(g, width)
