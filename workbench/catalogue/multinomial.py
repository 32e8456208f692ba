from operator import methodcaller as call
from typing import Any

import numpy as np

from workbench.catalogue.categorical import uneven_probs
from workbench.catalogue.entry import Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Prepared, Work

TRIALS, CLASSES = 1000, 16
_FEW_AND_MANY = call("multinomial", [5, 10**9], [0.5, 0, 0.125, 0.375], 999)
GOLDEN = {"multinomial": Golden(_FEW_AND_MANY, "6171499f45558163")}


def cases(n: int) -> Cases:
    probs, places = [0.5, 0.0, 0.2, 0.3], 7 ** np.arange(4)[::-1]
    joint = stats.multinomial(6, probs).pmf(np.indices((7,) * 4).reshape(4, -1).T)
    draw = call("multinomial", 6, probs, n // 4, dtype="uint8")
    yield SuiteCase("multinomial(6), joint", draw, joint, lambda counts: counts @ places)

    draw = call("multinomial", 1000, np.arange(1, 17) / 136, n // 16)
    odd = stats.binom(1000, 72 / 136)
    yield SuiteCase("multinomial(1000), odd classes", draw, odd, lambda c: c[:, 1::2].sum(axis=1))

    draw = call("multinomial", 2**40, [0.5, 0.5 - 1e-11, 1e-11], n // 4)
    rare = stats.binom(2**40, 1e-11)
    yield SuiteCase("multinomial(2**40), rare class", draw, rare, lambda counts: counts[:, 2])


def _count_rows(size: int) -> Job:
    rows, probs = max(size // CLASSES, 1), uneven_probs(CLASSES)
    return Job(rows * CLASSES, (rows, CLASSES), None, stats.multinomial(TRIALS, probs), probs)


def _with_torch(torch: Any, job: Job) -> Any:
    if job.shape[0] * TRIALS > 2**27:
        raise MemoryError("it holds every trial, and would need over 2 GB")
    law = torch.distributions.Multinomial(TRIALS, job.x, validate_args=False)
    return lambda: law.sample(job.shape[:1])


WORKS = {
    "multinomial": Work(
        f"multinomial, {CLASSES} classes",
        _count_rows,
        headline=100_000 * CLASSES,
        target=3,
        value_bytes=8,
        ours=lambda rng, job: rng.multinomial(TRIALS, job.x, job.shape[0]),
        numpy={"multinomial": lambda rng, job: rng.multinomial(TRIALS, job.x, job.shape[0])},
        mkl={"multinomial": lambda rng, job: rng.multinomial(TRIALS, job.x, job.shape[0])},
        torch={"Multinomial": Prepared(_with_torch)},
        jax=lambda jax, key, job: jax.random.multinomial(key, TRIALS, job.x, shape=job.shape),
    )
}
