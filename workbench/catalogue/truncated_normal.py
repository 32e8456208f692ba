from math import inf
from operator import methodcaller as call
from typing import Any

from workbench.catalogue.entry import GOLDEN_SIZE, Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Work
from workbench.plumbing.formats import FORMATS

#: One for each proposal: whole normals, a uniform, and an exponential in either tail.
_BOUNDS = ((-2, 2), (-0.5, 0.25), (0, inf), (-31, -30))


def _golden(dtype: str, known: str) -> tuple[str, Golden]:
    draws = [call("truncated_normal", 0.1, 1.7, *b, GOLDEN_SIZE, dtype=dtype) for b in _BOUNDS]
    return f"truncated normal {dtype}", Golden(lambda rng: tuple(f(rng) for f in draws), known)


GOLDEN = dict(
    map(
        _golden,
        FORMATS,
        ("8ee3646c2ca3d104", "991ce60290fba972", "9fd2bd1fbb24b289", "10bb29e25ffc15f9"),
    )
)


def cases(n: int) -> Cases:
    listed = [*(("float32", bounds) for bounds in _BOUNDS), ("float64", (-1, inf))]
    for dtype, (low, high) in [*listed, ("float16", (2, 4)), ("bfloat16", (-2, 2))]:
        draw = call("truncated_normal", 0, 1, low, high, n // 4, dtype=dtype)
        yield SuiteCase(f"normal on [{low}, {high}] {dtype}", draw, stats.truncnorm(low, high))


def _initialise(torch: Any, job: Job) -> Any:
    return torch.nn.init.trunc_normal_(torch.empty(job.size, device=job.device))


WORKS = {
    "truncated-normal": Work(
        "normal within ±2σ, float32",
        lambda size: Job(size, (size,), "float32", stats.truncnorm(-2, 2)),
        target=5,
        ours=lambda rng, job: rng.truncated_normal(0.0, 1.0, -2.0, 2.0, job.size, dtype="float32"),
        torch={"trunc_normal_": _initialise},
        jax=lambda jax, key, job: jax.random.truncated_normal(key, -2, 2, job.shape, "float32"),
    )
}
