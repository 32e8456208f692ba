"""Who takes part in a timing, and how each is set up on a device.

A *contender* is one of our backends, a *peer* (another library), or a *yardstick* that draws
nothing, such as a plain copy of as many bytes. A library may have several *ways* to do a work. The
catalogue lists them, all of them are timed, and the fastest counts.
"""

import importlib
import importlib.util
import itertools
import os
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy

from workbench import backends
from workbench.backends import to_host
from workbench.backends.protocol import Array
from workbench.catalogue.work import Job, Prepared, Ways
from workbench.generator import Generator
from workbench.timing.clock import Call
from workbench.timing.works import EXPERIMENT, WORKS

#: Calls that are ready to time, by the name of their way. The usual way comes first.
Calls: TypeAlias = dict[str, Call]


class Contender(NamedTuple):
    """A library, or a yardstick, that is set up on one device.

    `ways(work, job)` puts the job's input on the device, which is not timed, and returns the calls.
    """

    name: str
    #: It is "ours", "peer", "copy" or "transfer", as in a `Measurement`.
    role: str
    ways: Callable[[str, Job], Calls]
    to_host: Callable[[Any], Array] = np.asarray
    versions: tuple[tuple[str, str], ...] = ()


def _bound(ways: Ways, tool: Any, job: Job) -> Calls:
    """Give each way its arguments. `tool` is the library's generator, or PyTorch itself."""
    return {
        name: way.prepare(tool, job) if isinstance(way, Prepared) else partial(way, tool, job)
        for name, way in ways.items()
    }


def numpy_peer(device: str) -> Contender:
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].numpy_and_cupy | WORKS[work].numpy, rng, job)

    return Contender("NumPy", "peer", ways, versions=(("NumPy", np.__version__),))


def scipy_peer(device: str) -> Contender:
    """Set SciPy up for the samplers that it has itself. Its distributions' `rvs` call NumPy's."""
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].scipy, rng, job)

    return Contender("SciPy", "peer", ways, versions=(("SciPy", scipy.__version__),))


def mkl_peer(device: str) -> Contender:
    """Set up Intel's mkl_random, with its vectorised Mersenne Twister. It uses one core."""
    mkl = importlib.import_module("mkl_random")
    rng = mkl.RandomState(0, brng="SFMT19937")

    def ways(work: str, job: Job) -> Calls:
        return _bound(WORKS[work].mkl, rng, job)

    return Contender("mkl_random", "peer", ways, versions=(("mkl_random", mkl.__version__),))


def cupy_peer(device: str) -> Contender:
    cupy = importlib.import_module("cupy")
    rng = cupy.random.default_rng(0)

    def ways(work: str, job: Job) -> Calls:
        on_card = job._replace(x=None if job.x is None else cupy.asarray(job.x), xp=cupy)
        return _bound(WORKS[work].numpy_and_cupy | WORKS[work].cupy, rng, on_card)

    return Contender("cupy.random", "peer", ways, cupy.asnumpy)


def on_tensors(ways: Ways, device: str, job: Job) -> Calls:
    """Prepare ways that take PyTorch's tensors, dtypes and device names."""
    torch = importlib.import_module("torch")
    where = "cuda" if device == "gpu" else "cpu"
    x = job.x
    if x is not None:  # It goes as bytes, since PyTorch does not know NumPy's bfloat16.
        x = torch.as_tensor(x.view(np.uint8), device=where).view(getattr(torch, x.dtype.name))
    for_torch = job._replace(x=x, dtype=getattr(torch, job.dtype or "float32"), device=where)
    return _bound(ways, torch, for_torch)


def torch_peer(device: str) -> Contender:
    """Set PyTorch up in eager mode."""
    torch = importlib.import_module("torch")
    if device == "gpu" and not torch.cuda.is_available():
        raise RuntimeError("it was built without CUDA, or sees no card")

    def ways(work: str, job: Job) -> Calls:
        return on_tensors(WORKS[work].torch, device, job)

    threads = str(torch.get_num_threads())
    versions = (("PyTorch", str(torch.__version__)), ("PyTorch threads", threads))
    return Contender("PyTorch", "peer", ways, lambda y: to_host(y.detach().cpu()), versions)


def compiled_torch_peer(device: str) -> Contender:
    """Set up `torch.compile`. A graph takes seconds to compile, so small sizes are left out."""
    eager = torch_peer(device)
    torch = importlib.import_module("torch")

    def ways(work: str, job: Job) -> Calls:
        if job.size < WORKS[work].headline or not WORKS[work].compiled:
            return {}
        torch.compiler.reset()  # Otherwise it would reach its limit on graphs, and run eagerly.
        return on_tensors(WORKS[work].compiled, device, job)

    return eager._replace(name="torch.compile", ways=ways)


def jax_peer(device: str) -> Contender:
    """Set JAX up to compile each work whole, and to take a fresh key for every call."""
    # JAX would otherwise take most of a card's memory, which the other contenders need too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    where = jax.devices(device)[0]
    # Older releases keep the switch for float64 among their experiments.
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

    return Contender("JAX", "peer", ways, versions=(("JAX", jax.__version__),))


def backend(name: str) -> Contender:
    """Set one of our backends up. It is called as users call it, through the public interface."""
    rng = Generator(0, backend=name)
    loaded = backends.load(name)
    versions = tuple(loaded.versions().items())

    def ways(work: str, job: Job) -> Calls:
        way = WORKS[work].ours
        if isinstance(way, Prepared):  # This is our PyTorch layer, which never uses the reference.
            device = "gpu" if name == "cupy" else "cpu"
            return {} if name == "numpy" else on_tensors({"": way}, device, job)
        if job.x is not None:
            job = job._replace(x=loaded.device.upload(job.x))
        call = partial(way, rng, job)
        if work == EXPERIMENT:
            return {} if name == "numpy" else {"fused": call}
        return {"": call}

    return Contender(f"workbench {name}", "ours", ways, backends.to_host, versions)


#: Each peer's module, and how to set it up on a device.
_PEERS: dict[str, tuple[str, Callable[[str], Contender]]] = {
    "NumPy": ("numpy", numpy_peer),
    "SciPy": ("scipy", scipy_peer),
    "PyTorch": ("torch", torch_peer),
    "torch.compile": ("torch", compiled_torch_peer),
    "mkl_random": ("mkl_random", mkl_peer),
    "JAX": ("jax", jax_peer),
    "cupy.random": ("cupy", cupy_peer),
}
_ONLY_ON = {"NumPy": "cpu", "SciPy": "cpu", "mkl_random": "cpu", "cupy.random": "gpu"}
PEERS = tuple(_PEERS)


def has_torch(device: str) -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return device == "cpu" or bool(importlib.import_module("torch").cuda.is_available())


def _yardsticks(device: str) -> list[Contender]:
    """Set up copies of as many bytes as a work moves, and on a GPU their trips over the bus."""
    xp = importlib.import_module("cupy") if device == "gpu" else np

    def block(work: str, job: Job) -> Any:
        return np.ones(job.size * WORKS[work].value_bytes, np.uint8)

    def copies(work: str, job: Job) -> Calls:
        source = xp.asarray(block(work, job))
        target = source.copy()
        return {"to a new array": source.copy, "to a used array": lambda: xp.copyto(target, source)}

    def transfers(work: str, job: Job) -> Calls:
        host = block(work, job)
        remote = xp.asarray(host)
        return {"to the GPU": lambda: xp.asarray(host), "to the host": remote.get}

    moves = [Contender("transfer", "transfer", transfers)] if device == "gpu" else []
    return [Contender("copy", "copy", copies), *moves]


def on_device(
    device: str, backends: Collection[str], peers: Collection[str], notes: list[str]
) -> Iterator[Contender]:
    """Yield our backends, the peers that can run on this device, and the yardsticks.

    `device` is "cpu" or "gpu". For a peer that cannot run, the reason is added to `notes`.
    """
    yield from map(backend, backends)
    for name in peers:
        module, build = _PEERS[name]
        if _ONLY_ON.get(name, device) != device:
            continue
        if importlib.util.find_spec(module) is None:
            notes.append(f"{name} is not installed.")
            continue
        try:
            yield build(device)
        except (ImportError, OSError, RuntimeError) as error:
            notes.append(f"{name} cannot run on the {device.upper()}: {error}")
    yield from _yardsticks(device)
