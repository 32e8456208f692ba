from functools import partial
from itertools import product
from operator import methodcaller as call
from typing import Any

import numpy as np

from workbench.catalogue.entry import FLOATS, GOLDEN_SIZE, Cases, SuiteCase, per_float, stats
from workbench.catalogue.work import Job, Work, compiled, legacy_cupy

GOLDEN = per_float(
    "normal",
    lambda rng, dtype: rng.normal(0.1, 1.7, GOLDEN_SIZE, dtype=dtype),
    *("fa94f05a224be4a0", "ea2ed220eca1502a", "4e55fa9047a7e58e"),
)


def cases(n: int) -> Cases:
    for dtype, (loc, scale) in product(FLOATS, ((0, 1), (-5, 0.25))):
        draw = call("normal", loc, scale, n, dtype=dtype)
        yield SuiteCase(f"normal({loc}, {scale}) {dtype}", draw, stats.norm(loc, scale))

    locs, scales = np.array([-10.0, 0.0, 3.0]), np.array([0.1, 1.0, 40.0])
    draw = call("normal", locs, scales, (n // 3, 3))
    yield SuiteCase("normal, array parameters", draw, stats.norm(), lambda x: (x - locs) / scales)


def _with_mkl(method: str, rng: Any, job: Job) -> Any:
    """It draws only float64."""
    return rng.standard_normal(job.size, method=method).astype(job.dtype, copy=False)


def with_torch(torch: Any, job: Job) -> Any:
    return torch.randn(job.size, dtype=job.dtype, device=job.device)


def _work(dtype: str, target: float) -> Work:
    return Work(
        f"normal {dtype}",
        lambda size: Job(size, (size,), dtype, stats.norm()),
        target=target,
        value_bytes=np.dtype(dtype).itemsize,
        ours=lambda rng, job: rng.normal(size=job.size, dtype=dtype),
        numpy_and_cupy={"standard_normal": lambda rng, job: rng.standard_normal(job.size, dtype)},
        mkl={method: partial(_with_mkl, method) for method in ("ICDF", "BoxMuller")},
        compiled={"randn": compiled(with_torch)},
        cupy={"RandomState": legacy_cupy("standard_normal")},
        torch={"randn": with_torch},
        jax=lambda jax, key, job: jax.random.normal(key, job.shape, dtype),
    )


WORKS = {"normal-float32": _work("float32", 7), "normal-float64": _work("float64", 4)}
