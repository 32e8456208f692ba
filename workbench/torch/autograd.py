"""Choosing how a call of dropout goes through PyTorch's autograd.

There are four routes, which give the same values:

- A plain eager call goes straight to the kernels, through `_Direct`. It avoids the operators,
  since dispatching to an operator written in Python costs more than 10,000 values do.
- A call that is compiled or watched, or whose tensor is a wrapper, uses the operators in `ops.py`.
- Under `torch.func` or forward differentiation, an operator draws the mask, and `_Masked` applies
  it, since only an autograd function can state a forward derivative.
- A graph that is made to be saved, or a device that we have no kernels for, gets the calculation in
  PyTorch's own operators, from `portable.py`.

ONNX is the one exception: unless the call has a seed, the mask is left to the runtime.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

from workbench.backends.host import is_recording
from workbench.torch import composite, kernels, ops, portable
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
        or not (x.is_cpu or x.is_cuda)
        or x.is_nested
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
        if grad is None or grad.layout != torch.strided:
            return ops.gradient(ctx, grad), None
        # The backward pass may be traced or differentiated although the forward pass was not.
        if not torch.is_grad_enabled() and _is_plain(grad):
            (mask,) = ctx.saved_tensors
            return kernels.apply_mask(grad, mask.contiguous(), ctx.p, ctx.noise), None
        if _is_transformed(grad):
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
        return ops.gradient(ctx, tangent, _Masked.apply)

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


def _recorded_seed(seed: Tensor | int | None) -> Tensor:
    """Make the seed a tensor, by operators that a graph can hold. None draws a fresh seed."""
    if isinstance(seed, Tensor):
        return seed
    blank = torch.empty((), dtype=torch.int64, device="cpu")
    if seed is None:
        if torch._C._are_functorch_transforms_active():
            # Under vmap(randomness="different"), a random tensor is batched even where `x` is not.
            # An empty one takes nothing from the generator.
            blank = torch.rand(0, device="cpu").sum().long()
        return ops.draw_seed(blank)
    return ops.join_seed(blank, seed // 2**32, seed % 2**32)


def _bars_autograd_functions() -> bool:
    """Whether `torch.func` is compiled or functionalizing. It then refuses an autograd function."""
    if not torch._C._are_functorch_transforms_active():
        return False
    if torch.compiler.is_compiling():
        return True
    functorch = torch._C._functorch
    transforms = [level.key() for level in functorch.get_interpreter_stack()]
    return functorch.TransformType.Functionalize in transforms


def _drop_by_operators(
    x: Tensor, seed: Tensor, p: float, noise: Ints, place: Ints, scaled: bool
) -> Tensor:
    """Draw the mask with our operator, and apply it in a way that the caller can differentiate."""
    scale_rate = p if scaled else 0.0
    if _bars_autograd_functions():
        kept = ops.dropout(torch.ones_like(x), seed, p, noise, place)[0] != 0
        return portable.apply_kept(x, kept, scale_rate)
    if scaled and not _is_transformed(x):
        return ops.dropout(x, seed, p, noise, place)[0]
    mask = ops.dropout(x.detach(), seed, p, noise, place)[1]
    apply = _Masked.apply if _is_transformed(x) else ops.apply_mask
    return apply(x, mask, scale_rate, noise)


def _needs_portable(x: Tensor) -> bool:
    """Whether the call is to run where our operators or our kernels cannot."""
    has_kernels = x.is_cpu or x.is_cuda or x.is_meta
    return bool(torch.compiler.is_exporting() or torch.jit.is_tracing() or not has_kernels)


def _portable_kept(
    x: Tensor, seed: Tensor | int | None, p: float, noise: Ints, place: Ints
) -> Tensor:
    """Draw the mask as booleans, with none of our operators."""
    noise = None if noise is None else list(noise)
    place = None if place is None else list(place)
    if torch.jit.is_tracing():
        # The tracer warns whenever a length is compared, although this check changes no result.
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
            portable.check_fit(x, noise, place)
    else:
        portable.check_fit(x, noise, place)
    if torch.onnx.is_in_onnx_export():
        if seed is None:
            # ONNX draws only floats, so it could not give us a seed of 64 random bits.
            return portable.draw_kept_by_runtime(x, p, noise)
        if torch.jit.is_tracing():
            raise RuntimeError(
                "the ONNX exporter with dynamo=False has no integer bit operators, which a "
                "dropout with seed= needs; export with dynamo=True, or pass no seed"
            )
    if seed is None:
        seed = portable.draw_seed()
    elif not isinstance(seed, Tensor):
        high, low = (
            torch.full((), half, dtype=torch.int64) for half in (seed // 2**32, seed % 2**32)
        )
        seed = high * 2**32 + low
    return portable.draw_kept(x, seed, p, noise, place)


def _drop_composite(
    x: Tensor, seed: Tensor | int | None, p: float, noise: Ints, place: Ints, scaled: bool
) -> Tensor:
    """Drop a nested tensor or a `DTensor`, by dropping the dense tensor inside it."""
    if x.is_nested:
        if noise is not None or place is not None:
            raise TypeError(
                "a nested tensor has no one shape, so it cannot share decisions along an axis or "
                "be a shard; call x.to_padded_tensor(0) first, or drop each member of x.unbind()"
            )
        return composite.drop_nested(x, lambda values: dropout(values, seed, p, None, None, False))
    if place is not None:
        raise TypeError("a DTensor knows its own shard; leave out shard=, or pass x.to_local()")
    common = composite.first_ranks_seed(x, _recorded_seed(None)) if seed is None else seed
    return composite.drop_distributed(
        x, lambda part, where: dropout(part, common, p, noise, where, False, scaled)
    )


def dropout(
    x: Tensor,
    seed: Tensor | int | None,
    p: float,
    noise: Ints,
    place: Ints,
    inplace: bool,
    scaled: bool = True,
) -> Tensor:
    """Drop elements of `x` by the route that suits it. If `scaled`, divide the rest by 1 - p."""
    if scaled and _is_plain(x):
        if inplace:
            _check_writable(x)
        seed = kernels.draw_seed() if seed is None else seed
        return _Direct.apply(x, (seed, p, noise, place, inplace))
    if x.is_nested or composite.is_distributed(x):
        y = _drop_composite(x, seed, p, noise, place, scaled)
    elif _needs_portable(x):
        y = portable.apply_kept(x, _portable_kept(x, seed, p, noise, place), p if scaled else 0.0)
        if not torch.onnx.is_in_onnx_export():  # An ONNX graph has no backward pass.
            y = portable.with_dense_gradient(y)
    else:
        try:
            y = _drop_by_operators(x, _recorded_seed(seed), p, noise, place, scaled)
        except (TypeError, NotImplementedError) as error:
            if type(x) is Tensor:
                raise
            raise TypeError(
                f"x is a {type(x).__name__}, which does not take our operators; multiply x by the "
                "dropout of a plain tensor of ones, or keep PyTorch's dropout for this layer"
            ) from error
    return x.copy_(y) if inplace else y
