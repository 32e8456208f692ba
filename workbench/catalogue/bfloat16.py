"""The uniforms, normals and dropout of a dtype that NumPy's own samplers lack."""

from functools import partial
from operator import methodcaller as call

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue import dropout, normal, uniform
from workbench.catalogue.entry import GOLDEN_SIZE, Cases, Golden, SuiteCase, ramp, stats
from workbench.catalogue.work import Job, Work, WrongOutputError
from workbench.plumbing.formats import FORMATS

NAME = "bfloat16"


def _narrowed(x: Array) -> Array:
    return x.astype(FORMATS[NAME].dtype)


GOLDEN = {
    "uniform bfloat16": Golden(
        call("uniform", -0.3, 7.7, GOLDEN_SIZE, dtype=NAME), "0d10af97aaef3a6d"
    ),
    "normal bfloat16": Golden(
        call("normal", 0.1, 1.7, GOLDEN_SIZE, dtype=NAME), "b3d1795b991bf91d"
    ),
    "dropout bfloat16": Golden(
        lambda rng: rng.dropout(_narrowed(ramp("float32")[0]), 0.3), "9a87d0195ea55903"
    ),
}


def cases(n: int) -> Cases:
    for low, high in ((0, 1), (-3.3, 7.1), (16, 17)):
        draw = call("uniform", low, high, n, dtype=NAME)
        yield SuiteCase(f"uniform({low}, {high}) {NAME}", draw, stats.uniform(low, high - low))
    yield SuiteCase(f"normal(0, 1) {NAME}", call("normal", size=n, dtype=NAME), stats.norm())
    x = _narrowed(np.linspace(1, 2, n))
    view = partial(dropout.decisions, _narrowed(x.astype(np.float32) / 0.99))
    yield SuiteCase(f"dropout(0.01) {NAME}", call("dropout", x, 0.01), [0.01, 0.99], view)


def _activations(size: int) -> Job:
    job = dropout.activations(size)
    return job._replace(dtype=NAME, x=_narrowed(job.x))


def _kept(job: Job, outputs: list[Array]) -> Array:
    y = outputs[0].astype(np.float32)
    expected = job.x.astype(np.float32) / dropout.KEEP * (y != 0)
    if not (abs(y - expected) <= FORMATS[NAME].epsilon * expected).all():
        raise WrongOutputError("its values are not x * mask / (1 - rate)")
    return y != 0  # type: ignore[no-any-return]


WORKS = {
    "uniform-bfloat16": Work(
        "uniform bfloat16",
        lambda size: Job(size, (size,), NAME, stats.uniform()),
        value_bytes=2,
        ours=lambda rng, job: rng.uniform(size=job.size, dtype=NAME),
        torch={"rand": uniform.with_torch},
    ),
    "normal-bfloat16": Work(
        "normal bfloat16",
        lambda size: Job(size, (size,), NAME, stats.norm()),
        value_bytes=2,
        ours=lambda rng, job: rng.normal(size=job.size, dtype=NAME),
        torch={"randn": normal.with_torch},
    ),
    "dropout-bfloat16": Work(
        "dropout bfloat16",
        _activations,
        evidence=_kept,
        value_bytes=2,
        ours=dropout.WORKS["dropout"].ours,
        torch=dropout.WORKS["dropout"].torch,
    ),
}
