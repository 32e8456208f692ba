from operator import methodcaller as call
from typing import Any

from workbench.catalogue.entry import Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Prepared, Work

TRIALS, P = 1000, 0.3
_GRID = call("binomial", [7, 99, 2**40], [[1e-12], [0.1], [0.75]], (999, 3, 3))
GOLDEN = {"binomial": Golden(_GRID, "ed0634d08d3c4f35")}


def cases(n: int) -> Cases:
    small_means = [(1, 0.5), (20, 0.4), (100, 0.0999), (30, 0.9), (2**40, 1e-12)]
    large_means = [(20, 0.5), (100, 0.1), (1459, 0.4), (1000, 0.97), (10**8, 0.5), (2**40, 0.3)]
    for trials, p in small_means + large_means:
        name = f"binomial({'2**40' if trials == 2**40 else trials}, {p})"
        yield SuiteCase(name, call("binomial", trials, p, n // 2), stats.binom(trials, p))


def _with_torch(torch: Any, job: Job) -> Any:
    trials, chances = (torch.full(job.shape, float(v), device=job.device) for v in (TRIALS, P))
    return lambda: torch.binomial(trials, chances)


WORKS = {
    "binomial": Work(
        f"binomial({TRIALS}, {P})",
        lambda size: Job(size, (size,), None, stats.binom(TRIALS, P)),
        headline=2**21,
        target=3,
        value_bytes=8,
        ours=lambda rng, job: rng.binomial(TRIALS, P, job.size),
        numpy_and_cupy={"binomial": lambda rng, job: rng.binomial(TRIALS, P, job.size)},
        mkl={"binomial": lambda rng, job: rng.binomial(TRIALS, P, job.size)},
        torch={"binomial": Prepared(_with_torch)},
        jax=lambda jax, key, job: jax.random.binomial(key, TRIALS, P, job.shape),
    )
}
