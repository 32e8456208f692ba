"""NumPy, SciPy and CuPy, and the plain copies that stand for the memory's own speed."""

import importlib
from typing import Any

import numpy as np
import scipy
from scipy.stats import sampling

from workbench.timing.libraries.base import Library, Ways
from workbench.timing.works import CHANCE, RATE, TRIALS, WORKS, Job, operation

_KEEP = 1 - RATE


def _shared_ways(xp: Any, rng: Any, work: str, job: Job) -> Ways:
    """What NumPy and CuPy spell alike. Temporaries are reused wherever that is ordinary."""
    n, dtype = job.shape[0], job.dtype
    x: Any = None if job.x is None else xp.asarray(job.x)

    def masked(values: Any, mask: Any) -> Any:
        y = values * mask
        y *= 1 / _KEEP
        return y

    def both_passes() -> tuple[Any, Any]:
        mask = rng.random(n, "float32") >= RATE
        return masked(x, mask), masked(x, mask)

    def scaled_mask(divide: bool) -> Any:
        mask = xp.floor(rng.random(n, "float32") + _KEEP)
        if divide:
            mask /= _KEEP
        else:
            mask *= 1 / _KEEP
        mask *= x
        return mask

    def inverse_cdf(weights: Any) -> Any:
        cdf = weights.cumsum(axis=1)
        return (cdf > rng.random((n, 1), "float32") * cdf[:, -1:]).argmax(axis=1)

    table: dict[str, Ways] = {
        "bits": {"integers": lambda: rng.integers(0, 2**32, n, "uint32")},
        "uniform": {"random": lambda: rng.random(n, dtype)},
        "normal": {"standard_normal": lambda: rng.standard_normal(n, dtype)},
        "bernoulli": {"random < p": lambda: rng.random(n, "float32") < CHANCE},
        "dropout": {"x * mask": lambda: masked(x, rng.random(n, "float32") >= RATE)},
        "dropout-gradient": {"x * mask": both_passes},
        "categorical-probs": {"cumsum": lambda: inverse_cdf(x)},
        "categorical-logits": {
            "exp, cumsum": lambda: inverse_cdf(xp.exp(x - x.max(axis=1, keepdims=True)))
        },
        "binomial": {"binomial": lambda: rng.binomial(TRIALS, CHANCE, n)},
        "scaling": {"multiply": lambda: scaled_mask(False), "divide": lambda: scaled_mask(True)},
    }
    return table.get(operation(work), {})


def numpy_peer(device: str) -> Library | None:
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Ways:
        n, x = job.shape[0], job.x
        own: dict[str, Ways] = {
            "categorical": {"choice": lambda: rng.choice(x.size, n, p=x)},
            "multinomial": {"multinomial": lambda: rng.multinomial(TRIALS, x, n)},
        }
        return own.get(work) or _shared_ways(np, rng, work, job)

    library = Library("NumPy", "peer", ways, versions=(("NumPy", np.__version__),))
    return library if device == "cpu" else None


def scipy_peer(device: str) -> Library | None:
    """Only its own samplers: the `rvs` of its distributions call NumPy's."""
    rng = np.random.default_rng(0)

    def ways(work: str, job: Job) -> Ways:
        if work != "categorical":
            return {}
        urn = sampling.DiscreteAliasUrn(job.x, random_state=rng)  # built once, outside the timing
        guide = sampling.DiscreteGuideTable(job.x, random_state=rng)
        return {
            "DiscreteAliasUrn": lambda: urn.rvs(job.size),
            "DiscreteGuideTable": lambda: guide.rvs(job.size),
        }

    library = Library("SciPy", "peer", ways, versions=(("SciPy", scipy.__version__),))
    return library if device == "cpu" else None


def cupy_peer(device: str) -> Library:
    cupy = importlib.import_module("cupy")
    rng, legacy = cupy.random.default_rng(0), cupy.random.RandomState(0)

    def ways(work: str, job: Job) -> Ways:
        n, dtype, kind = job.shape[0], job.dtype, operation(work)
        probs: Any = cupy.asarray(job.x) if work == "categorical" else None
        older: dict[str, Ways] = {
            "uniform": {"RandomState": lambda: legacy.random_sample(n, dtype)},
            "normal": {"RandomState": lambda: legacy.standard_normal(n, dtype)},
            "categorical": {
                "searchsorted": lambda: cupy.searchsorted(probs.cumsum()[:-1], rng.random(n))
            },
        }
        return _shared_ways(cupy, rng, work, job) | older.get(kind, {})

    return Library("cupy.random", "peer", ways, cupy.asnumpy)


def yardsticks(device: str) -> list[Library]:
    """Copies of as many bytes as the work moves, and on a GPU their trips over the bus."""
    xp = importlib.import_module("cupy") if device == "gpu" else np

    def block(work: str, job: Job) -> Any:
        return np.ones(job.size * WORKS[work].value_bytes, np.uint8)

    def copies(work: str, job: Job) -> Ways:
        source = xp.asarray(block(work, job))
        target = source.copy()
        return {"to a new array": source.copy, "to a used array": lambda: xp.copyto(target, source)}

    def transfers(work: str, job: Job) -> Ways:
        host = block(work, job)
        remote = xp.asarray(host)
        return {"to the GPU": lambda: xp.asarray(host), "to the host": remote.get}

    moves = [Library("transfer", "transfer", transfers)] if device == "gpu" else []
    return [Library("copy", "copy", copies), *moves]
