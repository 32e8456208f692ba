"""Choosing how a call of dropout goes through PyTorch's autograd.

There are three routes, which give the same values:

- A plain eager call goes straight to the kernels, through `_Direct`. It avoids the operators,
  since dispatching to an operator written in Python costs more than 10,000 values do.
- A call that is compiled or traced, or whose tensor is a wrapper, uses the operators in `ops.py`.
- Under `torch.func` or forward differentiation, an operator draws the mask, and `_Masked` applies
  it, since only an autograd function can state a forward derivative.
"""

from typing import Any

import torch
from torch import Tensor

from workbench.backends.host import is_recording
from workbench.torch import kernels, ops
from workbench.torch.kernels import Ints


def _is_transformed(x: Tensor) -> bool:
    """Whether `torch.func`, or forward differentiation, is at work."""
    if torch.compiler.is_compiling():
        return False
    has_tangent = torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    return bool(has_tangent or torch._C._are_functorch_transforms_active())


def _is_plain(x: Tensor) -> bool:
    """Whether `x` holds its values in its own memory, and nothing records what is done to it."""
    return not (
        torch.compiler.is_compiling()
        or (type(x) is not Tensor and type(x) is not torch.nn.Parameter)
        or x.is_meta
        or not torch._C._has_storage(x)
        or torch._C._len_torch_dispatch_stack()
        or is_recording()
        or _is_transformed(x)
    )


class _Direct(torch.autograd.Function):  # type: ignore[misc]
    """Dropout with no operator. `call` holds the arguments of `kernels.dropout` after `x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, call: tuple[Tensor | int, float, Ints, Ints, bool]) -> Tensor:
        y, mask = kernels.dropout(x, *call)
        _, p, noise, _, _ = call
        ops.save_mask(ctx, mask, p, noise)
        if y is x:
            ctx.mark_dirty(x)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        # The backward pass may be traced or differentiated although the forward pass was not.
        if grad is not None and not torch.is_grad_enabled() and _is_plain(grad):
            (mask,) = ctx.saved_tensors
            return kernels.apply_mask(grad, mask.contiguous(), ctx.p, ctx.noise), None
        if grad is not None and _is_transformed(grad):
            return _Masked.jvp(ctx, grad), None
        return ops.gradient(ctx, grad), None


class _Masked(torch.autograd.Function):  # type: ignore[misc]
    """Applying a mask. That is a diagonal matrix, so its derivative applies the same mask."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, mask: Tensor, p: float, noise: Ints) -> Tensor:
        return ops.apply_mask(x, mask, p, noise)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ops.save_mask(ctx, *inputs[1:])
        ctx.save_for_forward(inputs[1])

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return _Masked.apply(tangent, *ctx.saved_tensors, ctx.p, ctx.noise)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Masked.jvp(ctx, grad), None, None, None


def _check_writable(x: Tensor) -> None:
    """Refuse an in-place call that autograd would refuse only after `x` had been overwritten."""
    owner = x if x._base is None else x._base
    if owner.is_leaf and owner.requires_grad and torch.is_grad_enabled():
        raise RuntimeError("inplace=True cannot change a leaf that requires gradients, or its view")
    if x.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("inplace=True cannot change an inference tensor outside inference mode")


def _recorded_seed(seed: int | None) -> Tensor:
    """Make the seed a tensor, by operators that a graph can hold. None draws a fresh seed."""
    if seed is None and torch.jit.is_tracing():
        # TorchScript knows only its own operators to be random, and would fold ours to a constant.
        return kernels.draw_seed()
    blank = torch.empty((), dtype=torch.int64, device="cpu")
    if seed is None:
        return ops.draw_seed(blank)
    return ops.join_seed(blank, seed // 2**32, seed % 2**32)


def dropout(
    x: Tensor, seed: Tensor | int | None, p: float, noise: Ints, place: Ints, inplace: bool
) -> Tensor:
    if _is_plain(x):
        if inplace:
            _check_writable(x)
        seed = kernels.draw_seed() if seed is None else seed
        return _Direct.apply(x, (seed, p, noise, place, inplace))
    if not isinstance(seed, Tensor):
        seed = _recorded_seed(seed)
    if _is_transformed(x):
        y = _Masked.apply(x, ops.dropout(x.detach(), seed, p, noise, place)[1], p, noise)
    else:
        y = ops.dropout(x, seed, p, noise, place)[0]
    return x.copy_(y) if inplace else y
