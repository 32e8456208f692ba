"""The workbench, through its public interface."""

from typing import Any

from workbench import backends
from workbench.generator import Generator
from workbench.samplers.arguments import to_host
from workbench.timing.libraries.base import Library, Ways
from workbench.timing.works import CHANCE, RATE, TRIALS, Job, operation


def backend(name: str) -> Library:
    rng, loaded = Generator(0, backend=name), backends.load(name)

    def ways(work: str, job: Job) -> Ways:
        n, dtype = job.shape[0], job.dtype
        x = job.x if job.x is None or loaded.device is None else loaded.device.upload(job.x)

        def both_passes() -> tuple[Any, Any]:
            y, mask = rng.dropout(x, RATE, return_mask=True)
            return y, mask.apply(x)

        calls = {
            "bits": lambda: rng.bits(n),
            "uniform": lambda: rng.uniform(size=n, dtype=dtype),
            "normal": lambda: rng.normal(size=n, dtype=dtype),
            "bernoulli": lambda: rng.bernoulli(CHANCE, n),
            "dropout": lambda: rng.dropout(x, RATE),
            "dropout-gradient": both_passes,
            "categorical": lambda: rng.categorical(x, n),
            "categorical-probs": lambda: rng.categorical(x),
            "categorical-logits": lambda: rng.categorical(logits=x),
            "binomial": lambda: rng.binomial(TRIALS, CHANCE, n),
            "multinomial": lambda: rng.multinomial(TRIALS, x, n),
        }
        if work == "scaling":
            return {} if name == "numpy" else {"fused": calls["dropout"]}
        return {"": calls[operation(work)]}

    return Library(f"workbench {name}", "ours", ways, to_host, tuple(loaded.versions().items()))
