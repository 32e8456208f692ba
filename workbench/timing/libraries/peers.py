"""Setting each peer up on a device, to do works in the ways that the catalogue gives."""

import importlib
import itertools
import os
from functools import partial
from typing import Any

import numpy as np
import scipy

from workbench.backends import to_host
from workbench.catalogue.work import Job, Prepared, Ways
from workbench.timing.clock import Call
from workbench.timing.libraries.base import Calls, Library
from workbench.timing.works import WORKS


def _bound(ways: Ways, tool: Any, job: Job) -> Calls:
    return {
        name: way.prepare(tool, job) if isinstance(way, Prepared) else partial(way, tool, job)
        for name, way in ways.items()
    }


def numpy_peer(device: str) -> Library:
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].numpy_and_cupy | WORKS[work].numpy, rng, job)

    return Library("NumPy", "peer", ways, versions=(("NumPy", np.__version__),))


def scipy_peer(device: str) -> Library:
    """Only its own samplers: the `rvs` of its distributions call NumPy's."""
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].scipy, rng, job)

    return Library("SciPy", "peer", ways, versions=(("SciPy", scipy.__version__),))


def mkl_peer(device: str) -> Library:
    """Intel's, with its vectorised Mersenne Twister. It uses one core."""
    mkl = importlib.import_module("mkl_random")
    rng = mkl.RandomState(0, brng="SFMT19937")

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].mkl, rng, job)

    return Library("mkl_random", "peer", ways, versions=(("mkl_random", mkl.__version__),))


def cupy_peer(device: str) -> Library:
    cupy = importlib.import_module("cupy")
    rng = cupy.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        there = job._replace(x=None if job.x is None else cupy.asarray(job.x), xp=cupy)
        return _bound(WORKS[work].numpy_and_cupy | WORKS[work].cupy, rng, there)

    return Library("cupy.random", "peer", ways, cupy.asnumpy)


def on_tensors(ways: Ways, device: str, job: Job) -> Calls:
    torch, where = importlib.import_module("torch"), "cuda" if device == "gpu" else "cpu"
    x = job.x
    if x is not None:  # as bytes, since PyTorch does not know NumPy's bfloat16
        x = torch.as_tensor(x.view(np.uint8), device=where).view(getattr(torch, x.dtype.name))
    there = job._replace(x=x, dtype=getattr(torch, job.dtype or "float32"), device=where)
    return _bound(ways, torch, there)


def torch_peer(device: str) -> Library:
    """In eager mode."""
    torch = importlib.import_module("torch")
    if device == "gpu" and not torch.cuda.is_available():
        raise RuntimeError("it was built without CUDA, or sees no card")

    def ways(work: str, job: Job) -> Calls:
        return on_tensors(WORKS[work].torch, device, job)

    threads = str(torch.get_num_threads())
    versions = (("PyTorch", str(torch.__version__)), ("PyTorch threads", threads))
    return Library("PyTorch", "peer", ways, lambda y: to_host(y.detach().cpu()), versions)


def compiled_torch_peer(device: str) -> Library:
    """Only at a work's headline size, since each graph takes seconds to compile."""
    eager, torch = torch_peer(device), importlib.import_module("torch")

    def ways(work: str, job: Job) -> Calls:
        if job.size < WORKS[work].headline or not WORKS[work].compiled:
            return {}
        torch.compiler.reset()  # or it would reach its limit on graphs, and run eagerly
        return on_tensors(WORKS[work].compiled, device, job)

    return eager._replace(name="torch.compile", ways=ways)


def jax_peer(device: str) -> Library:
    """With each work compiled whole, and a fresh key for every call."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # others share the card
    jax = importlib.import_module("jax")
    where = jax.devices(device)[0]
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    calls = itertools.count()

    def compiled(way: Any, job: Job, generator: str) -> Call:
        key, x = jax.device_put((jax.random.key(0, impl=generator), job.x), where)
        run = jax.jit(lambda key, i, x: way(jax, jax.random.fold_in(key, i), job._replace(x=x)))

        def call() -> Any:
            return jax.block_until_ready(run(key, next(calls), x))

        def call_in_float64() -> Any:
            with home.enable_x64(True):
                return call()

        return call_in_float64 if job.dtype == "float64" else call

    def ways(work: str, job: Job) -> Calls:
        way = WORKS[work].jax
        return {name: compiled(way, job, name) for name in ("threefry2x32", "rbg") if way}

    return Library("JAX", "peer", ways, versions=(("JAX", jax.__version__),))
