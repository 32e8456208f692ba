"""The entries for drawing classes by their weights, with replacement and without."""

from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.entry import (
    FLOATS,
    Cases,
    CatalogueEntry,
    OnFirstUse,
    SuiteCase,
    golden_rows,
    laws,
    per_dtype,
    special,
    stats,
)
from workbench.catalogue.work import Job, Prepared, Work, WrongOutputError

#: Many draws from one table are timed with this many classes.
_CLASSES = 1000
#: One draw from each row is timed as in a language model: a batch of rows of GPT-2's vocabulary.
_ROWS = 256
_VOCABULARY = 50_257

_scipy_sampling = OnFirstUse("scipy.stats.sampling")

# With replacement

_CATEGORICAL_GOLDEN = per_dtype(
    "categorical",
    lambda rng, dtype: (
        *rng.categorical(weights=abs(golden_rows(dtype)), draws=500, return_log_prob=True),
        *rng.categorical(logits=golden_rows(dtype), draws=500, return_log_prob=True),
    ),
    float16="c2c783d4c7bbefdb",
    float32="49d02dcb25b93502",
    float64="f21b69d3220f4b3f",
)


def _categorical_cases(n: int) -> Cases:
    probs = np.array([0, 0.125, 0.5, 0, 0.375, 0])
    logits = 1000 + np.linspace(-6, 2, 17)
    for dtype in FLOATS:
        draw = methodcaller("categorical", probs.astype(dtype), n)
        yield SuiteCase(f"categorical probs {dtype}", draw, probs)
        draw = methodcaller("categorical", logits=logits.astype(dtype), draws=n)
        yield SuiteCase(f"categorical logits {dtype}", draw, special.softmax(logits))

    long_tail = np.repeat(np.array([1, 0.001], np.float32), 50_000)
    draw = methodcaller("categorical", weights=long_tail, draws=n)
    yield SuiteCase("categorical, long tail", draw, long_tail / long_tail.sum(dtype=np.float64))

    zipf = 1 / np.arange(1, 21)
    draw = methodcaller("categorical", weights=np.broadcast_to(zipf, (n // 10, 20)), dtype="uint8")
    yield SuiteCase("categorical, one draw a row", draw, zipf / zipf.sum())


def uneven_probs(classes: int) -> Array:
    """Fixed probabilities, of which the largest is at most ten times the smallest."""
    weights = np.random.default_rng(2).uniform(0.1, 1, classes)
    return np.asarray(weights / weights.sum())


def _logit_rows(size: int) -> Job:
    classes = min(size, _VOCABULARY)
    rows = size // classes
    logits = 2 * np.random.default_rng(3).standard_normal((rows, classes), np.float32)
    return Job(logits.size, (rows,), None, stats.uniform(), logits)


def _probability_rows(size: int) -> Job:
    job = _logit_rows(size)
    return job._replace(x=special.softmax(job.x, axis=1))


_spread_within_class = np.random.default_rng(4)


def lighter_mass(weights: Array, drawn: Array) -> Array:
    """Turn one draw from each row of weights into a number that is uniform if the draws are right.

    Lay a row's classes out on [0, 1] from the lightest to the heaviest, each as wide as its
    probability. The result is a random point in the stretch of the classes that weigh as much as
    the one drawn. With probabilities 0.7, 0.1 and 0.2, a draw of the last class gives a point
    between 0.1 and 0.3. A sampler that ignores the weights gives points that are too low, and one
    that always takes the likeliest class gives points that are too high.
    """
    if not ((drawn >= 0) & (drawn < weights.shape[1])).all():
        raise WrongOutputError("it drew a class that does not exist")
    drawn_weight = np.take_along_axis(weights, drawn.astype(np.int64)[:, None], axis=1)
    spread = np.asarray(_spread_within_class.random(len(weights)), like=weights)
    share = spread * drawn_weight[:, 0] * (weights == drawn_weight).sum(axis=1)
    lighter = (weights * (weights < drawn_weight)).sum(axis=1, dtype=np.float64)
    masses: Array = (lighter + share) / weights.sum(axis=1, dtype=np.float64)
    return masses


def chance_of_heaviest(weights: Array) -> float:
    """The chance that one draw from each row of weights gives the heaviest class of every row."""
    return float((weights.max(axis=1) / weights.sum(axis=1, dtype=np.float64)).prod())


def _scipy_table(method: str) -> Prepared:
    """A way through one of SciPy's table samplers. Building the table is not timed."""
    return Prepared(
        lambda rng, job: partial(
            getattr(_scipy_sampling, method)(job.x, random_state=rng).rvs, job.size
        )
    )


def _searched(rng: Any, job: Job) -> Any:
    return job.xp.searchsorted(job.x.cumsum()[:-1], rng.random(job.size))


def _inverse_cdf(rng: Any, weights: Any) -> Any:
    cdf = weights.cumsum(axis=1)
    return (cdf > rng.random((len(cdf), 1), "float32") * cdf[:, -1:]).argmax(axis=1)


def _inverse_cdf_of_logits(rng: Any, job: Job) -> Any:
    return _inverse_cdf(rng, job.xp.exp(job.x - job.x.max(axis=1, keepdims=True)))


def _torch_rows(torch: Any, probs: Any, draws: int) -> Any:
    """One draw from each row. For `draws=2` PyTorch searches a CDF, which is faster on a CPU."""
    return torch.multinomial(probs, draws, replacement=True)[:, 0]


def _jax_rows(jax: Any, key: Any, weights: Any) -> Any:
    """One draw from each row. JAX's `categorical` is slower: it draws a Gumbel for every class."""
    draw = jax.vmap(lambda row_key, row: jax.random.choice(row_key, row.size, p=row))
    return draw(jax.random.split(key, len(weights)), weights)


_CATEGORICAL_WORKS = {
    "categorical": Work(
        f"categorical, {_CLASSES:,} classes",
        lambda size: Job(size, (size,), None, uneven_probs(_CLASSES), uneven_probs(_CLASSES)),
        headline=2**22,
        target=8,
        ours=lambda rng, job: rng.categorical(job.x, job.size),
        numpy={"choice": lambda rng, job: rng.choice(_CLASSES, job.size, p=job.x)},
        cupy={"searchsorted": _searched},
        scipy={name: _scipy_table(name) for name in ("DiscreteAliasUrn", "DiscreteGuideTable")},
        torch={
            "multinomial": lambda torch, job: torch.multinomial(job.x, job.size, replacement=True)
        },
        jax=lambda jax, key, job: jax.random.choice(key, _CLASSES, job.shape, p=job.x),
    ),
    "categorical-probs": Work(
        "one draw a row, from probs",
        _probability_rows,
        headline=_ROWS * _VOCABULARY,
        target=3,
        evidence=lambda job, outputs: lighter_mass(job.x, outputs[0]),
        greatest_chance=lambda job: chance_of_heaviest(job.x),
        ours=lambda rng, job: rng.categorical(job.x),
        numpy_and_cupy={"cumsum": lambda rng, job: _inverse_cdf(rng, job.x)},
        torch={
            "two draws": lambda torch, job: _torch_rows(torch, job.x, draws=2),
            "multinomial": lambda torch, job: _torch_rows(torch, job.x, draws=1),
        },
        jax=lambda jax, key, job: _jax_rows(jax, key, job.x),
    ),
    "categorical-logits": Work(
        "one draw a row, from logits",
        _logit_rows,
        headline=_ROWS * _VOCABULARY,
        target=3,
        evidence=lambda job, outputs: lighter_mass(np.exp(job.x), outputs[0]),
        greatest_chance=lambda job: chance_of_heaviest(np.exp(job.x)),
        ours=lambda rng, job: rng.categorical(logits=job.x),
        numpy_and_cupy={"exp, cumsum": _inverse_cdf_of_logits},
        torch={
            "softmax, two draws": lambda torch, job: _torch_rows(torch, job.x.softmax(1), draws=2),
            "softmax, multinomial": lambda torch, job: _torch_rows(
                torch, job.x.softmax(1), draws=1
            ),
        },
        jax=lambda jax, key, job: _jax_rows(jax, key, jax.nn.softmax(job.x)),
    ),
}
CATEGORICAL = CatalogueEntry(_CATEGORICAL_GOLDEN, _categorical_cases, _CATEGORICAL_WORKS)


# Without replacement, which is not timed

_WITHOUT_REPLACEMENT_GOLDEN = per_dtype(
    "without replacement",
    lambda rng, dtype: (
        rng.categorical(weights=abs(golden_rows(dtype)), draws=50, replace=False),
        rng.categorical(logits=golden_rows(dtype)[:2], draws=1000, replace=False),
    ),
    float16="0e3c69bec6882616",
    float32="1ba30e2e38310e59",
    float64="1ba30e2e38310e59",
)


def _without_replacement_cases(n: int) -> Cases:
    weights = np.array([4, 0, 1, 2, 0.25, 8])
    rows = np.broadcast_to(weights, (n // 10, weights.size))
    draw = methodcaller("categorical", weights=rows, draws=3, replace=False)
    yield SuiteCase("categorical without replacement", draw, laws.WithoutReplacement(weights, 3))


WITHOUT_REPLACEMENT = CatalogueEntry(
    _WITHOUT_REPLACEMENT_GOLDEN, _without_replacement_cases, WORKS={}
)
