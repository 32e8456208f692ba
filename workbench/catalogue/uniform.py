from operator import methodcaller as call
from typing import Any

import numpy as np

from workbench.catalogue.entry import FLOATS, GOLDEN_SIZE, Cases, SuiteCase, per_float, stats
from workbench.catalogue.work import Job, Work, compiled, legacy_cupy

GOLDEN = per_float(
    "uniform",
    lambda rng, dtype: (
        rng.uniform(size=GOLDEN_SIZE, dtype=dtype),
        rng.uniform(-0.3, 7.7, GOLDEN_SIZE, dtype=dtype),
    ),
    *("67a0aecf0425ebfe", "7c515f6a26ee1f89", "e752517b559d0554"),
)


def cases(n: int) -> Cases:
    for dtype, far in zip(FLOATS, (1e2, 1e6, 1e15), strict=True):
        for low, high in ((0, 1), (-3.3, 7.1), (far, far + 1)):
            draw = call("uniform", low, high, n, dtype=dtype)
            name = f"uniform({low:g}, {high:g}) {dtype}" if low < 1 else f"uniform, narrow {dtype}"
            yield SuiteCase(name, draw, stats.uniform(low, high - low))


def with_torch(torch: Any, job: Job) -> Any:
    return torch.rand(job.size, dtype=job.dtype, device=job.device)


def _work(dtype: str, target: float) -> Work:
    return Work(
        f"uniform {dtype}",
        lambda size: Job(size, (size,), dtype, stats.uniform()),
        target=target,
        value_bytes=np.dtype(dtype).itemsize,
        ours=lambda rng, job: rng.uniform(size=job.size, dtype=dtype),
        numpy_and_cupy={"random": lambda rng, job: rng.random(job.size, dtype)},
        mkl={
            "random_sample": lambda rng, job: rng.random_sample(job.size).astype(dtype, copy=False)
        },
        compiled={"rand": compiled(with_torch)},
        cupy={"RandomState": legacy_cupy("random_sample")},
        torch={"rand": with_torch},
        jax=lambda jax, key, job: jax.random.uniform(key, job.shape, dtype),
    )


WORKS = {"uniform-float32": _work("float32", 5), "uniform-float64": _work("float64", 2.5)}
