from functools import partial
from operator import methodcaller as call
from typing import Any

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.entry import (
    FLOATS,
    Cases,
    OnFirstUse,
    SuiteCase,
    per_float,
    ramp,
    special,
    stats,
)
from workbench.catalogue.work import Job, Prepared, Work, WrongOutputError

CLASSES, VOCABULARY, ROWS = 1000, 50_257, 256
_sampling = OnFirstUse("scipy.stats.sampling")

GOLDEN = per_float(
    "categorical",
    lambda rng, dtype: (
        *rng.categorical(weights=abs(ramp(dtype)[1]), draws=500, return_log_prob=True),
        *rng.categorical(logits=ramp(dtype)[1], draws=500, return_log_prob=True),
    ),
    *("c2c783d4c7bbefdb", "49d02dcb25b93502", "f21b69d3220f4b3f"),
)


def cases(n: int) -> Cases:
    probs = np.array([0, 0.125, 0.5, 0, 0.375, 0])
    logits = 1000 + np.linspace(-6, 2, 17)
    for dtype in FLOATS:
        draw = call("categorical", probs.astype(dtype), n)
        yield SuiteCase(f"categorical probs {dtype}", draw, probs)
        draw = call("categorical", logits=logits.astype(dtype), draws=n)
        yield SuiteCase(f"categorical logits {dtype}", draw, special.softmax(logits))

    long_tail = np.repeat(np.array([1, 0.001], np.float32), 50_000)
    draw = call("categorical", weights=long_tail, draws=n)
    yield SuiteCase("categorical, long tail", draw, long_tail / long_tail.sum(dtype=np.float64))

    zipf = 1 / np.arange(1, 21)
    draw = call("categorical", weights=np.broadcast_to(zipf, (n // 10, 20)), dtype="uint8")
    yield SuiteCase("categorical, one draw a row", draw, zipf / zipf.sum())


def uneven_probs(classes: int) -> Array:
    weights = np.random.default_rng(2).uniform(0.1, 1, classes)
    return np.asarray(weights / weights.sum())


def _logit_rows(size: int) -> Job:
    classes = min(size, VOCABULARY)
    rows = size // classes
    logits = 2 * np.random.default_rng(3).standard_normal((rows, classes), np.float32)
    return Job(logits.size, (rows,), None, stats.uniform(), logits)


def _probability_rows(size: int) -> Job:
    job = _logit_rows(size)
    return job._replace(x=special.softmax(job.x, axis=1))


_spread_within_class = np.random.default_rng(4)


def lighter_mass(weights: Array, drawn: Array) -> Array:
    """The mass of the classes lighter than the one drawn, and a random share of its own.

    It is uniform for right draws, and far from it for a guess or for the likeliest class.
    """
    if not ((drawn >= 0) & (drawn < weights.shape[1])).all():
        raise WrongOutputError("it drew a class that does not exist")
    own = np.take_along_axis(weights, drawn.astype(np.int64)[:, None], axis=1)
    spread = np.asarray(_spread_within_class.random(len(weights)), like=weights)
    share = spread * own[:, 0] * (weights == own).sum(axis=1)
    lighter = (weights * (weights < own)).sum(axis=1, dtype=np.float64)
    masses: Array = (lighter + share) / weights.sum(axis=1, dtype=np.float64)
    return masses


def _scipy_table(method: str) -> Prepared:
    return Prepared(
        lambda rng, job: partial(getattr(_sampling, method)(job.x, random_state=rng).rvs, job.size)
    )


def _searched(rng: Any, job: Job) -> Any:
    return job.xp.searchsorted(job.x.cumsum()[:-1], rng.random(job.size))


def _inverse_cdf(rng: Any, weights: Any) -> Any:
    cdf = weights.cumsum(axis=1)
    return (cdf > rng.random((len(cdf), 1), "float32") * cdf[:, -1:]).argmax(axis=1)


def _inverse_cdf_of_logits(rng: Any, job: Job) -> Any:
    return _inverse_cdf(rng, job.xp.exp(job.x - job.x.max(axis=1, keepdims=True)))


def _torch_rows(torch: Any, probs: Any, draws: int) -> Any:
    """Asked for two draws it searches a CDF, which on a CPU beats its way with one."""
    return torch.multinomial(probs, draws, replacement=True)[:, 0]


def _jax_rows(jax: Any, key: Any, weights: Any) -> Any:
    """Faster than `categorical`, which draws a Gumbel for every class."""
    draw = jax.vmap(lambda own, row: jax.random.choice(own, row.size, p=row))
    return draw(jax.random.split(key, len(weights)), weights)


WORKS = {
    "categorical": Work(
        f"categorical, {CLASSES:,} classes",
        lambda size: Job(size, (size,), None, uneven_probs(CLASSES), uneven_probs(CLASSES)),
        headline=2**22,
        target=8,
        ours=lambda rng, job: rng.categorical(job.x, job.size),
        numpy={"choice": lambda rng, job: rng.choice(CLASSES, job.size, p=job.x)},
        cupy={"searchsorted": _searched},
        scipy={name: _scipy_table(name) for name in ("DiscreteAliasUrn", "DiscreteGuideTable")},
        torch={"multinomial": lambda torch, job: torch.multinomial(job.x, job.size, True)},
        jax=lambda jax, key, job: jax.random.choice(key, CLASSES, job.shape, p=job.x),
    ),
    "categorical-probs": Work(
        "one draw a row, from probs",
        _probability_rows,
        headline=ROWS * VOCABULARY,
        target=3,
        evidence=lambda job, outputs: lighter_mass(job.x, outputs[0]),
        ours=lambda rng, job: rng.categorical(job.x),
        numpy_and_cupy={"cumsum": lambda rng, job: _inverse_cdf(rng, job.x)},
        torch={
            "two draws": lambda torch, job: _torch_rows(torch, job.x, 2),
            "multinomial": lambda torch, job: _torch_rows(torch, job.x, 1),
        },
        jax=lambda jax, key, job: _jax_rows(jax, key, job.x),
    ),
    "categorical-logits": Work(
        "one draw a row, from logits",
        _logit_rows,
        headline=ROWS * VOCABULARY,
        target=3,
        evidence=lambda job, outputs: lighter_mass(np.exp(job.x), outputs[0]),
        ours=lambda rng, job: rng.categorical(logits=job.x),
        numpy_and_cupy={"exp, cumsum": _inverse_cdf_of_logits},
        torch={
            "softmax, two draws": lambda torch, job: _torch_rows(torch, job.x.softmax(1), 2),
            "softmax, multinomial": lambda torch, job: _torch_rows(torch, job.x.softmax(1), 1),
        },
        jax=lambda jax, key, job: _jax_rows(jax, key, jax.nn.softmax(job.x)),
    ),
}
