"""The contenders on a device. A library may offer several ways, and its fastest counts."""

import importlib.util
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from workbench.catalogue.work import Job
from workbench.timing.libraries import ours
from workbench.timing.libraries.base import Calls, Library
from workbench.timing.libraries.peers import (
    compiled_torch_peer,
    cupy_peer,
    jax_peer,
    mkl_peer,
    numpy_peer,
    scipy_peer,
    torch_peer,
)
from workbench.timing.works import WORKS

#: Each peer's module, and how to set it up on a device.
_PEERS: dict[str, tuple[str, Callable[[str], Library]]] = {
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


def _yardsticks(device: str) -> list[Library]:
    """Copies of as many bytes as the work moves, and on a GPU their trips over the bus."""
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

    moves = [Library("transfer", "transfer", transfers)] if device == "gpu" else []
    return [Library("copy", "copy", copies), *moves]


def on_device(
    device: str, backends: Collection[str], peers: Collection[str], notes: list[str]
) -> Iterator[Library]:
    """Our backends, the peers that can run on "cpu" or "gpu", and the yardsticks."""
    yield from map(ours.backend, backends)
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
