"""The operators in `torch.ops.workbench`: their schemas, shapes, gradients and batching.

PyTorch's compiler and tracers cannot see into our kernels. An *operator* is how they are told
about one: it has a schema, a kernel, and a *fake* that gives the result's shape without running
anything. Drawing the seed is the only random operator. `dropout` is a pure function of its seed,
so a compiler that recomputes it gets the same mask again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from workbench.torch import kernels
from workbench.torch.kernels import Ints

_library = torch.library.Library("workbench", "DEF")
#: The members of a `vmap` batch get seeds this far apart. The step is odd, so that no seed repeats,
#: and is far from the steps that users put between their own seeds.
_SEED_STEP = 0x2545F4914F6CDD1D


def _define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any], *tags: Any) -> Any:
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    _library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"workbench::{name}", fake, lib=_library)
    return getattr(torch.ops.workbench, name).default


def _apply_mask(x: Tensor, mask: Tensor, p: float, noise: Ints) -> Tensor:
    wanted = torch.uint8, x.device, (kernels.mask_bytes(x, noise),)
    if (mask.dtype, mask.device, mask.shape) != wanted:
        raise ValueError("mask must hold a bit for each decision, in bytes on the device of x")
    return kernels.apply_mask(x, mask.contiguous(), p, noise)


def _draw_seeds(blank: Tensor) -> Tensor:
    """Draw a seed for each element of `blank`. It is a scalar, unless `vmap` has batched it."""
    seed = kernels.draw_seed()
    if not blank.dim():
        return seed
    steps = [i * _SEED_STEP % 2**63 for i in range(blank.numel())]
    return seed + blank.new_tensor(steps).view(blank.shape)


# The compiler merges equal calls on equal arguments, which would give two layers one seed. It never
# merges two empty tensors, so each call takes one. The tag makes the compiler restore the generator
# when it recomputes the call.
draw_seed = _define(
    "draw_seed(Tensor blank) -> Tensor",
    _draw_seeds,
    torch.empty_like,
    torch.Tag.nondeterministic_seeded,
)
# A seed that changes from step to step is a symbolic integer, which in compiled code is an int64.
# Our seeds go up to 2**64 - 1, so they travel in two halves.
join_seed = _define(
    "join_seed(Tensor blank, SymInt high, SymInt low) -> Tensor",
    lambda blank, high, low: torch.full_like(blank, kernels.as_int64(high << 32 | low)),
    lambda blank, high, low: torch.empty_like(blank),
)
_LAYOUT = (torch.Tag.needs_exact_strides, torch.Tag.cudagraph_unsafe)
dropout = _define(
    "dropout(Tensor x, Tensor seed, float p, SymInt[]? noise, SymInt[]? place) -> (Tensor, Tensor)",
    kernels.dropout,
    lambda x, seed, p, noise, place: (torch.empty_like(x), kernels.blank_mask(x, noise)),
    *_LAYOUT,
)
apply_mask = _define(
    "apply_mask(Tensor x, Tensor mask, float p, SymInt[]? noise) -> Tensor",
    _apply_mask,
    lambda x, mask, p, noise: torch.empty_like(x),
    *_LAYOUT,
)


def save_mask(ctx: Any, mask: Tensor, p: float, noise: Ints) -> None:
    ctx.save_for_backward(mask)
    ctx.set_materialize_grads(False)  # Otherwise each backward pass makes zeros for the mask.
    ctx.p, ctx.noise = p, noise


def gradient(ctx: Any, grad: Tensor | None, apply: Callable[..., Tensor] = apply_mask) -> Any:
    """Apply the mask that `save_mask` saved, by the operator or by a stand-in for it."""
    if grad is None:
        return None
    if grad.layout == torch.strided:
        return apply(grad, *ctx.saved_tensors, ctx.p, ctx.noise)
    # A sparse gradient, as from an embedding, stays sparse, which SparseAdam needs.
    ones = torch.ones(grad.shape, dtype=grad.dtype, device=grad.device)
    return grad * apply(ones, *ctx.saved_tensors, ctx.p, ctx.noise)


torch.library.register_autograd(
    dropout,
    lambda ctx, grad, _: (gradient(ctx, grad), None, None, None, None),
    setup_context=lambda ctx, inputs, output: save_mask(ctx, output[1], *inputs[2:4]),
    lib=_library,
)
torch.library.register_autograd(
    apply_mask,
    lambda ctx, grad: (gradient(ctx, grad), None, None, None),
    setup_context=lambda ctx, inputs, output: save_mask(ctx, *inputs[1:]),
    lib=_library,
)


def _members(info: Any, axes: Sequence[int | None], *tensors: Tensor) -> list[Any]:
    """Split batched tensors into the arguments of each member of a `vmap` batch."""
    return [
        [
            each if axis is None else each.select(axis, i)
            for each, axis in zip(tensors, axes, strict=False)
        ]
        for i in range(info.batch_size)
    ]


def _seed_step() -> int:
    """Return the step between the seeds of this `vmap`'s members.

    Each `vmap` that encloses this one adds steps of its own. Were they equal, member (0, 1) would
    get the seed of member (1, 0), so each depth takes another power of the step.
    """
    functorch = torch._C._functorch
    transforms = [level.key() for level in functorch.get_interpreter_stack()]
    return pow(_SEED_STEP, transforms.count(functorch.TransformType.Vmap), 2**63)


def _batch_dropout(info: Any, axes: Any, x: Tensor, seed: Tensor, *rest: Any) -> Any:
    if info.randomness == "error" and axes[1] is None:
        raise RuntimeError("vmap over dropout needs randomness='different' or randomness='same'")
    step = _seed_step() if info.randomness == "different" and axes[1] is None else 0
    results = [
        dropout(member, member_seed + i * step % 2**63, *rest)
        for i, (member, member_seed) in enumerate(_members(info, axes, x, seed))
    ]
    return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)


def _batch_apply_mask(info: Any, axes: Any, x: Tensor, mask: Tensor, *rest: Any) -> Any:
    return torch.stack([apply_mask(*pair, *rest) for pair in _members(info, axes, x, mask)]), 0


def _batch_draw_seed(info: Any, axes: Any, blank: Tensor) -> Any:
    return draw_seed(blank.movedim(axes[0], 0).contiguous()), 0


torch.library.register_vmap(draw_seed, _batch_draw_seed, lib=_library)
torch.library.register_vmap(dropout, _batch_dropout, lib=_library)
torch.library.register_vmap(apply_mask, _batch_apply_mask, lib=_library)
