"""PyTorch's default generators, which functions such as `F.dropout` use without being asked."""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

torch = importlib.import_module("torch")
_IN_USE = threading.RLock()  # a Dask worker has several threads


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Afterwards the generators are as they were."""
    with _IN_USE, torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        yield


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Any]]:
    with borrowed():
        torch.default_generator.manual_seed(seed)
        for generator in torch.cuda.default_generators:
            generator.manual_seed(seed)
        yield lambda: torch.default_generator
