"""Collecting a result from every rank of a running `torch.distributed` job."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def world() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, which are 0 and 1 outside a job."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


def gathered(work: Callable[[], Result]) -> list[Result]:
    """Run `work` here, and return its result on each rank. Every rank must make this call.

    If it raises on one rank, all of them raise, since the others would otherwise wait for good.
    """
    _, ranks = world()
    if ranks == 1:
        return [work()]
    share = sys.modules["torch.distributed"].all_gather_object
    outcomes: list[Any] = [None] * ranks
    try:
        result = work()
    except Exception as error:
        share(outcomes, (None, f"{type(error).__name__}: {error}"))
        raise
    share(outcomes, (result, None))
    for rank, (_, error_text) in enumerate(outcomes):
        if error_text is not None:
            raise RuntimeError(f"the audit stopped on rank {rank}, with {error_text}")
    return [result for result, _ in outcomes]
