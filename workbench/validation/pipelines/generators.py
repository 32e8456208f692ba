"""Recognising the random generators of each library, and reading their states."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def is_from_torch(thing: Any, class_name: str) -> bool:
    """Whether this is of one of PyTorch's classes. It cannot be unless PyTorch is imported."""
    return "torch" in sys.modules and isinstance(thing, getattr(sys.modules["torch"], class_name))


def is_ours(thing: Any) -> bool:
    """Whether this is a `wb.Generator`. The validator imports no sampler, but its user has."""
    module = sys.modules.get("workbench.generator")
    return module is not None and isinstance(thing, module.Generator)


def is_generator(thing: Any) -> bool:
    """Whether this is a random generator, of any library, whose state can be read."""
    if type(thing) in (tuple, list, dict):  # A dataset may hold millions, so this comes first.
        return False
    if isinstance(thing, random.Random):
        return not isinstance(thing, random.SystemRandom)
    is_numpys = isinstance(thing, np.random.Generator | np.random.RandomState)
    return is_numpys or is_from_torch(thing, "Generator") or is_ours(thing)


def generator_state(generator: Any) -> bytes:
    """Return bytes that are equal for two generators if they will give the same values."""
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    if is_ours(generator):
        return pickle.dumps(generator.state)
    return bytes(generator.get_state().numpy())


def global_generators() -> dict[str, Any]:
    """Return the generators behind `random`, `np.random` and PyTorch's functions, by name."""
    bound_functions: dict[str, Any] = {"random": random.seed, "np.random": np.random.get_state}
    generators = {name: function.__self__ for name, function in bound_functions.items()}
    if torch := sys.modules.get("torch"):
        generators["torch"] = torch.default_generator
        for card, generator in enumerate(torch.cuda.default_generators):
            generators[f"torch on cuda:{card}"] = generator
    return generators


@contextmanager
def keeping_torch_generators() -> Iterator[None]:
    """Put PyTorch's global generators back afterwards, as checkpointing does, and no others."""
    generators = [g for g in global_generators().values() if is_from_torch(g, "Generator")]
    states = [generator.get_state() for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
