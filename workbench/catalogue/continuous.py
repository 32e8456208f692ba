"""The entries for uniforms, normals and truncated normals, and the entry for bfloat16."""

from functools import partial
from itertools import product
from math import inf
from operator import methodcaller
from typing import Any

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue import dropout
from workbench.catalogue.entry import (
    FLOATS,
    GOLDEN_SIZE,
    Cases,
    CatalogueEntry,
    Golden,
    SuiteCase,
    golden_input,
    per_dtype,
    stats,
)
from workbench.catalogue.work import Job, Work, WrongOutputError, compiled, legacy_cupy
from workbench.plumbing.formats import FORMATS

# Uniforms

_UNIFORM_GOLDEN = per_dtype(
    "uniform",
    lambda rng, dtype: (
        rng.uniform(size=GOLDEN_SIZE, dtype=dtype),
        rng.uniform(-0.3, 7.7, GOLDEN_SIZE, dtype=dtype),
    ),
    float16="67a0aecf0425ebfe",
    float32="7c515f6a26ee1f89",
    float64="e752517b559d0554",
)


def _uniform_cases(n: int) -> Cases:
    # Between far and far + 1, the dtype has only 9 to 17 values, so rounding shows.
    for dtype, far in zip(FLOATS, (1e2, 1e6, 1e15), strict=True):
        for low, high in ((0, 1), (-3.3, 7.1), (far, far + 1)):
            draw = methodcaller("uniform", low, high, n, dtype=dtype)
            name = f"uniform({low:g}, {high:g}) {dtype}" if low < 1 else f"uniform, narrow {dtype}"
            yield SuiteCase(name, draw, stats.uniform(low, high - low))


def _torch_uniform(torch: Any, job: Job) -> Any:
    return torch.rand(job.size, dtype=job.dtype, device=job.device)


def _uniform_work(dtype: str, target: float) -> Work:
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
        compiled={"rand": compiled(_torch_uniform)},
        cupy={"RandomState": legacy_cupy("random_sample")},
        torch={"rand": _torch_uniform},
        jax=lambda jax, key, job: jax.random.uniform(key, job.shape, dtype),
    )


_UNIFORM_WORKS = {
    "uniform-float32": _uniform_work("float32", target=5),
    "uniform-float64": _uniform_work("float64", target=2.5),
}
UNIFORM = CatalogueEntry(_UNIFORM_GOLDEN, _uniform_cases, _UNIFORM_WORKS)


# Normals

_NORMAL_GOLDEN = per_dtype(
    "normal",
    lambda rng, dtype: rng.normal(0.1, 1.7, GOLDEN_SIZE, dtype=dtype),
    float16="fa94f05a224be4a0",
    float32="ea2ed220eca1502a",
    float64="4e55fa9047a7e58e",
)


def _normal_cases(n: int) -> Cases:
    for dtype, (loc, scale) in product(FLOATS, ((0, 1), (-5, 0.25))):
        draw = methodcaller("normal", loc, scale, n, dtype=dtype)
        yield SuiteCase(f"normal({loc}, {scale}) {dtype}", draw, stats.norm(loc, scale))

    locs = np.array([-10.0, 0.0, 3.0])
    scales = np.array([0.1, 1.0, 40.0])
    draw = methodcaller("normal", locs, scales, (n // 3, 3))
    yield SuiteCase("normal, array parameters", draw, stats.norm(), lambda x: (x - locs) / scales)


def _mkl_normal(method: str, rng: Any, job: Job) -> Any:
    """mkl_random draws only float64, so the time includes a conversion."""
    return rng.standard_normal(job.size, method=method).astype(job.dtype, copy=False)


def _torch_normal(torch: Any, job: Job) -> Any:
    return torch.randn(job.size, dtype=job.dtype, device=job.device)


def _normal_work(dtype: str, target: float) -> Work:
    return Work(
        f"normal {dtype}",
        lambda size: Job(size, (size,), dtype, stats.norm()),
        target=target,
        value_bytes=np.dtype(dtype).itemsize,
        ours=lambda rng, job: rng.normal(size=job.size, dtype=dtype),
        numpy_and_cupy={"standard_normal": lambda rng, job: rng.standard_normal(job.size, dtype)},
        mkl={method: partial(_mkl_normal, method) for method in ("ICDF", "BoxMuller")},
        compiled={"randn": compiled(_torch_normal)},
        cupy={"RandomState": legacy_cupy("standard_normal")},
        torch={"randn": _torch_normal},
        jax=lambda jax, key, job: jax.random.normal(key, job.shape, dtype),
    )


_NORMAL_WORKS = {
    "normal-float32": _normal_work("float32", target=7),
    "normal-float64": _normal_work("float64", target=4),
}
NORMAL = CatalogueEntry(_NORMAL_GOLDEN, _normal_cases, _NORMAL_WORKS)


# Truncated normals

#: Between them, these bounds use each of the sampler's proposals: whole normals, a uniform, and
#: an exponential in either tail.
_BOUNDS = ((-2, 2), (-0.5, 0.25), (0, inf), (-31, -30))

_TRUNCATED_NORMAL_GOLDEN = per_dtype(
    "truncated normal",
    lambda rng, dtype: tuple(
        rng.truncated_normal(0.1, 1.7, low, high, GOLDEN_SIZE, dtype=dtype) for low, high in _BOUNDS
    ),
    float16="8ee3646c2ca3d104",
    bfloat16="991ce60290fba972",
    float32="9fd2bd1fbb24b289",
    float64="10bb29e25ffc15f9",
)


def _truncated_normal_cases(n: int) -> Cases:
    listed = [("float32", bounds) for bounds in _BOUNDS]
    listed += [("float64", (-1, inf)), ("float16", (2, 4)), ("bfloat16", (-2, 2))]
    for dtype, (low, high) in listed:
        draw = methodcaller("truncated_normal", 0, 1, low, high, n // 4, dtype=dtype)
        yield SuiteCase(f"normal on [{low}, {high}] {dtype}", draw, stats.truncnorm(low, high))


def _torch_truncated_normal(torch: Any, job: Job) -> Any:
    return torch.nn.init.trunc_normal_(torch.empty(job.size, device=job.device))


_TRUNCATED_NORMAL_WORKS = {
    "truncated-normal": Work(
        "normal within ±2σ, float32",
        lambda size: Job(size, (size,), "float32", stats.truncnorm(-2, 2)),
        target=5,
        ours=lambda rng, job: rng.truncated_normal(0.0, 1.0, -2.0, 2.0, job.size, dtype="float32"),
        torch={"trunc_normal_": _torch_truncated_normal},
        jax=lambda jax, key, job: jax.random.truncated_normal(key, -2, 2, job.shape, "float32"),
    )
}
TRUNCATED_NORMAL = CatalogueEntry(
    _TRUNCATED_NORMAL_GOLDEN, _truncated_normal_cases, _TRUNCATED_NORMAL_WORKS
)


# Uniforms, normals and dropout in bfloat16, a dtype that NumPy's samplers lack


def _to_bfloat16(x: Array) -> Array:
    return x.astype(FORMATS["bfloat16"].dtype)


_BFLOAT16_GOLDEN = {
    "uniform bfloat16": Golden(
        methodcaller("uniform", -0.3, 7.7, GOLDEN_SIZE, dtype="bfloat16"), "0d10af97aaef3a6d"
    ),
    "normal bfloat16": Golden(
        methodcaller("normal", 0.1, 1.7, GOLDEN_SIZE, dtype="bfloat16"), "b3d1795b991bf91d"
    ),
    "dropout bfloat16": Golden(
        lambda rng: rng.dropout(_to_bfloat16(golden_input("float32")), 0.3), "9a87d0195ea55903"
    ),
}


def _bfloat16_cases(n: int) -> Cases:
    for low, high in ((0, 1), (-3.3, 7.1), (16, 17)):
        draw = methodcaller("uniform", low, high, n, dtype="bfloat16")
        yield SuiteCase(f"uniform({low}, {high}) bfloat16", draw, stats.uniform(low, high - low))
    yield SuiteCase(
        "normal(0, 1) bfloat16", methodcaller("normal", size=n, dtype="bfloat16"), stats.norm()
    )
    x = _to_bfloat16(np.linspace(1, 2, n))
    view = partial(dropout.decisions, _to_bfloat16(x.astype(np.float32) / 0.99))
    yield SuiteCase("dropout(0.01) bfloat16", methodcaller("dropout", x, 0.01), [0.01, 0.99], view)


def _bfloat16_activations(size: int) -> Job:
    job = dropout.activations(size)
    return job._replace(dtype="bfloat16", x=_to_bfloat16(job.x))


def _kept_in_bfloat16(job: Job, outputs: list[Array]) -> Array:
    """Which values dropout kept. Each must be scaled rightly, to within bfloat16's precision."""
    y = outputs[0].astype(np.float32)
    expected = job.x.astype(np.float32) / dropout.KEEP * (y != 0)
    if not (abs(y - expected) <= FORMATS["bfloat16"].epsilon * expected).all():
        raise WrongOutputError("its values are not x * mask / (1 - rate)")
    return y != 0  # type: ignore[no-any-return]


_BFLOAT16_WORKS = {
    "uniform-bfloat16": Work(
        "uniform bfloat16",
        lambda size: Job(size, (size,), "bfloat16", stats.uniform()),
        value_bytes=2,
        ours=lambda rng, job: rng.uniform(size=job.size, dtype="bfloat16"),
        torch={"rand": _torch_uniform},
    ),
    "normal-bfloat16": Work(
        "normal bfloat16",
        lambda size: Job(size, (size,), "bfloat16", stats.norm()),
        value_bytes=2,
        ours=lambda rng, job: rng.normal(size=job.size, dtype="bfloat16"),
        torch={"randn": _torch_normal},
    ),
    "dropout-bfloat16": Work(
        "dropout bfloat16",
        _bfloat16_activations,
        evidence=_kept_in_bfloat16,
        value_bytes=2,
        ours=dropout.WORKS["dropout"].ours,
        torch=dropout.WORKS["dropout"].torch,
    ),
}
BFLOAT16 = CatalogueEntry(_BFLOAT16_GOLDEN, _bfloat16_cases, _BFLOAT16_WORKS)
