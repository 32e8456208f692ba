"""JAX, with each work compiled whole and a fresh key for every call."""

import importlib
import itertools
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.timing.clock import Call
from workbench.timing.libraries.base import Library, Ways
from workbench.timing.works import CHANCE, RATE, TRIALS, Job, operation


def _functions(jax: Any, job: Job) -> dict[str, Callable[[Any, Any], Any]]:
    """Functions of a key and the input."""
    random, jnp, shape = jax.random, jax.numpy, job.shape

    def dropout(key: Any, x: Any) -> Any:
        return jnp.where(random.bernoulli(key, 1 - RATE, shape), x / (1 - RATE), 0)

    def both_passes(key: Any, x: Any) -> tuple[Any, Any]:
        y, backward = jax.vjp(partial(dropout, key), x)
        return y, *backward(x)

    def inverse_cdf(key: Any, weights: Any) -> Any:
        """Faster than `categorical`, which draws a Gumbel for every class."""
        draw = jax.vmap(lambda own, row: random.choice(own, row.size, p=row))
        return draw(random.split(key, shape[0]), weights)

    functions = {
        "bits": lambda key, x: random.bits(key, shape, "uint32"),
        "uniform": lambda key, x: random.uniform(key, shape, job.dtype),
        "normal": lambda key, x: random.normal(key, shape, job.dtype),
        "bernoulli": lambda key, x: random.bernoulli(key, CHANCE, shape),
        "dropout": dropout,
        "dropout-gradient": both_passes,
        "categorical": lambda key, x: random.choice(key, x.size, shape, p=x),
        "categorical-probs": inverse_cdf,
        "categorical-logits": lambda key, x: inverse_cdf(key, jax.nn.softmax(x)),
        "binomial": lambda key, x: random.binomial(key, TRIALS, CHANCE, shape),
    }
    if hasattr(random, "multinomial"):
        functions["multinomial"] = lambda key, x: random.multinomial(key, TRIALS, x, shape=shape)
    return functions


def peer(device: str) -> Library:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # others share the card
    jax = importlib.import_module("jax")
    where = jax.devices(device)[0]
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    calls = itertools.count()

    def compiled(function: Callable[[Any, Any], Any], job: Job, generator: str) -> Call:
        key, x = jax.device_put((jax.random.key(0, impl=generator), job.x), where)
        run = jax.jit(lambda key, call, x: function(jax.random.fold_in(key, call), x))

        def call() -> Any:
            return jax.block_until_ready(run(key, next(calls), x))

        def call_in_float64() -> Any:
            with home.enable_x64(True):
                return call()

        return call_in_float64 if job.dtype == "float64" else call

    def ways(work: str, job: Job) -> Ways:
        function = _functions(jax, job).get(operation(work))
        generators = ("threefry2x32", "rbg") if function else ()
        return {name: compiled(function, job, name) for name in generators if function}

    return Library("JAX", "peer", ways, versions=(("JAX", jax.__version__),))
