"""Dropout of tensors that are made of other tensors: nested ones, and distributed ones.

Our kernels need one dense block of memory. Each function here finds the dense tensor inside, has it
dropped by the function that it is given, and wraps the result as the input was wrapped.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from workbench.torch.kernels import Ints


def drop_nested(x: Tensor, drop: Callable[[Tensor], Tensor]) -> Tensor:
    """Drop the values of all the members in one call, so that one seed serves them all."""
    if x.layout == torch.jagged:
        # The same offsets give the same ragged length, so that the result can be added to `x`.
        return torch.nested.nested_tensor_from_jagged(
            drop(x.values()),
            x.offsets(),
            x.lengths(),
            jagged_dim=x._ragged_idx,
            min_seqlen=x._maybe_min_seqlen,
            max_seqlen=x._maybe_max_seqlen,
        )
    members = x.unbind()
    if not members:
        return x
    joined = drop(torch.cat([member.flatten() for member in members]))
    parts = joined.split([member.numel() for member in members])
    return torch.nested.as_nested_tensor(
        [part.view_as(member) for part, member in zip(parts, members, strict=True)]
    )


def is_distributed(x: Tensor) -> bool:
    """Whether `x` is a `DTensor`. We ask its attributes, since the class is slow to import."""
    return hasattr(x, "placements") and hasattr(x, "device_mesh")


def _place_of(x: Any) -> list[int]:
    """Say where this rank's part lies in the whole, as `kernels.encode_shard` does."""
    from torch.distributed.tensor import Partial, Replicate, Shard

    mesh = x.device_mesh
    spans = [(0, length) for length in x.shape]
    for mesh_axis, placement in enumerate(x.placements):
        if type(placement) is Shard:
            # Ranks divide an axis as `torch.chunk` does, so the last ones may get less, or nothing.
            start, stop = spans[placement.dim]
            chunk = -((start - stop) // mesh.size(mesh_axis))
            first = min(start + chunk * mesh.get_local_rank(mesh_axis), stop)
            spans[placement.dim] = first, min(first + chunk, stop)
        # A partial sum needs nothing: with one mask, the dropped terms add up to the dropped sum.
        elif type(placement) is not Replicate and placement not in (Partial(), Partial("avg")):
            raise TypeError(
                f"x is a DTensor with the placement {placement}, which dropout cannot follow; "
                "call x.redistribute() with Shard or Replicate first"
            )
    axes = zip(x.shape, spans, strict=True)
    return [n for length, (start, stop) in axes for n in (length, start, stop, 1)]


def first_ranks_seed(x: Any, seed: Tensor) -> Tensor:
    """Give all the ranks that hold `x` the first one's seed, since their generators may differ."""
    from torch.distributed.tensor import DTensor, Shard

    mesh = x.device_mesh
    seeds = DTensor.from_local(seed.reshape(1), mesh, [Shard(0)] * mesh.ndim)
    return seeds.full_tensor()[0].cpu()


def drop_distributed(x: Any, drop: Callable[[Tensor, Ints], Tensor]) -> Tensor:
    """Drop this rank's part as a shard, so that the parts equal the dropout of the whole."""
    from torch.distributed.tensor import DTensor, Replicate

    # Each term of a partial sum has the whole gradient.
    of_gradient = [Replicate() if each.is_partial() else each for each in x.placements]
    part = drop(x.to_local(grad_placements=of_gradient), _place_of(x))
    return DTensor.from_local(part, x.device_mesh, x.placements, shape=x.shape, stride=x.stride())
