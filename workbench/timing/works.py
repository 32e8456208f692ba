"""The jobs that are timed: their inputs, and what a right answer looks like."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from workbench.backends.protocol import Array, Shape

RATE, TRIALS, CHANCE = 0.3, 1000, 0.3
CLASSES, VOCABULARY, ROWS, BINS = 1000, 50_257, 256, 16


class WrongOutputError(Exception):
    """An output that no right sampler could give."""


class Job(NamedTuple):
    """One work at one size. `x` is its input array, if it has one."""

    size: int
    shape: Shape  # of each output
    dtype: str | None  # None where each library may use its own
    law: Any  # of what `Work.evidence` returns
    x: Any = None


def _as_they_are(job: Job, outputs: list[Array]) -> Array:
    return outputs[0]


@dataclass(frozen=True)
class Work:
    """`job(size)` may round the size. `evidence` turns a call's outputs into draws from its law.

    It is given NumPy arrays, or CuPy arrays, to which NumPy's functions pass the work on.
    """

    title: str
    job: Callable[[int], Job]
    headline: int = 2**24  # the size at which it is ranked on a CPU
    target: float | None = None  # times the best peer's speed, at that size
    evidence: Callable[[Job, list[Array]], Array] = _as_they_are
    value_bytes: int = 4


def _plain(dtype: str | None, law: Any) -> Callable[[int], Job]:
    return lambda size: Job(size, (size,), dtype, law)


def _activations(size: int) -> Job:
    x = 1 + np.random.default_rng(1).random(size, np.float32)
    return Job(size, (size,), "float32", stats.bernoulli(1 - RATE), x)


def _kept(job: Job, outputs: list[Array]) -> Array:
    """Every output, the gradient too, must be x dropped by one mask and scaled."""
    kept: Array = outputs[0] != 0
    expected = job.x / np.float32(1 - RATE) * kept
    if not all((abs(output - expected) <= 1e-6 * expected).all() for output in outputs):
        raise WrongOutputError("its values are not x * mask / (1 - rate)")
    return kept


def _rectified(size: int) -> Job:
    """As after a ReLU. A zero can take another path through a divider, or through a branch."""
    job = _activations(size)
    job.x[1:] *= np.random.default_rng(5).integers(0, 2, size - 1, bool)  # never all zeros
    return job


def _kept_where_it_shows(job: Job, outputs: list[Array]) -> Array:
    kept: Array = _kept(job, outputs)[job.x != 0]
    return kept


def _probs(classes: int) -> Array:
    weights = np.random.default_rng(2).uniform(0.1, 1, classes)
    return np.asarray(weights / weights.sum())


def _one_table(size: int) -> Job:
    return Job(size, (size,), None, _probs(CLASSES), _probs(CLASSES))


def _logit_rows(size: int) -> Job:
    classes = min(size, VOCABULARY)
    rows = size // classes
    logits = 2 * np.random.default_rng(3).standard_normal((rows, classes), np.float32)
    return Job(logits.size, (rows,), None, stats.uniform(), logits)


def _probability_rows(size: int) -> Job:
    job = _logit_rows(size)
    return job._replace(x=special.softmax(job.x, axis=1))


_spread_within_class = np.random.default_rng(4)


def _lighter_mass(job: Job, outputs: list[Array], *, logits: bool) -> Array:
    """The mass of the classes lighter than the one drawn, and a random share of its own.

    It is uniform for right draws, and far from it for a guess or for the likeliest class.
    """
    if not ((outputs[0] >= 0) & (outputs[0] < job.x.shape[1])).all():
        raise WrongOutputError("it drew a class that does not exist")
    weights = np.exp(job.x) if logits else job.x
    own = np.take_along_axis(weights, outputs[0].astype(np.int64)[:, None], axis=1)
    spread = np.asarray(_spread_within_class.random(len(weights)), like=weights)
    share = spread * own[:, 0] * (weights == own).sum(axis=1)
    lighter = (weights * (weights < own)).sum(axis=1, dtype=np.float64)
    masses: Array = (lighter + share) / weights.sum(axis=1, dtype=np.float64)
    return masses


def _count_rows(size: int) -> Job:
    rows, probs = max(size // BINS, 1), _probs(BINS)
    return Job(rows * BINS, (rows, BINS), None, stats.multinomial(TRIALS, probs), probs)


WORKS = {
    "bits": Work("32-bit words", _plain("uint32", stats.randint(0, 2**32))),
    "uniform-float32": Work("uniform float32", _plain("float32", stats.uniform()), target=5),
    "uniform-float64": Work(
        "uniform float64", _plain("float64", stats.uniform()), target=2.5, value_bytes=8
    ),
    "normal-float32": Work("normal float32", _plain("float32", stats.norm()), target=7),
    "normal-float64": Work(
        "normal float64", _plain("float64", stats.norm()), target=4, value_bytes=8
    ),
    "bernoulli": Work("Bernoulli", _plain("bool", stats.bernoulli(CHANCE)), value_bytes=1),
    "dropout": Work("dropout float32", _activations, target=5, evidence=_kept),
    "dropout-half-zeros": Work(
        "dropout, half zeros", _rectified, target=5, evidence=_kept_where_it_shows
    ),
    "dropout-gradient": Work(
        "dropout, then its gradient", _activations, target=4, evidence=_kept, value_bytes=8
    ),
    "categorical": Work("categorical, 1,000 classes", _one_table, 2**22, target=8),
    "categorical-probs": Work(
        "one draw a row, from probs",
        _probability_rows,
        ROWS * VOCABULARY,
        target=3,
        evidence=lambda job, outputs: _lighter_mass(job, outputs, logits=False),
    ),
    "categorical-logits": Work(
        "one draw a row, from logits",
        _logit_rows,
        ROWS * VOCABULARY,
        target=3,
        evidence=lambda job, outputs: _lighter_mass(job, outputs, logits=True),
    ),
    "binomial": Work(
        "binomial(1000, 0.3)",
        _plain(None, stats.binom(TRIALS, CHANCE)),
        2**21,
        target=3,
        value_bytes=8,
    ),
    "multinomial": Work(
        "multinomial, 16 classes", _count_rows, 100_000 * BINS, target=3, value_bytes=8
    ),
    "scaling": Work("multiply against divide", _activations, 8_000_000, evidence=_kept),
}
#: The experiment has sizes of its own, and is left out of rankings.
EXPERIMENT, EXPERIMENT_SIZES = "scaling", (4_000_000, 8_000_000)
QUICK_SIZES = (100, 2**13, 2**18)


def operation(work: str) -> str:
    """What a library is asked to do: the work's name, less what only describes the job."""
    return work.partition("-float")[0].removesuffix("-half-zeros")
