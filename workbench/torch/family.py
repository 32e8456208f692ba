"""The rest of the dropout family: channel dropout, alpha dropout and stochastic depth.

Each is built on the plain dropout of `functional.py`, so each saves one bit for a decision.

- *Channel dropout* makes one decision for a whole channel, since neighbouring pixels are so alike
  that dropping single ones hides nothing. That is a noise shape of (samples, channels, 1, ...).
- *Stochastic depth*, or `DropPath`, makes one for a whole sample: (samples, 1, ...).
- *Alpha dropout* is for SELU networks, whose units rest at the *saturation value* s = -1.758, not
  at 0. It sets a dropped value to s, and then applies v -> a v + b, with a = 1 / sqrt((1 - p)
  (1 + p s^2)) and b = -a p s, which restores a mean of 0 and a variance of 1. Setting x to s is
  setting x - s to 0. So the result is dropout(a (1 - p) (x - s)) + a (1 - p) s, where the factor
  1 - p cancels dropout's own division.

The defaults, and the meaning of each number of axes, are PyTorch's. TorchScript compiles this file.
Each function first offers its call to `symbolic.py`, which records it if `torch.fx` is tracing.
"""

import math
import warnings

import torch
from torch import Tensor

from workbench.torch import symbolic
from workbench.torch.functional import (
    Layer,
    OptionalShard,
    Seed,
    check_input,
    drop,
    given_tensor,
    read_rate,
)


def _rank(x: Tensor) -> int:
    """Return the number of axes of `x`, or refuse it if it is no tensor."""
    if not isinstance(x, Tensor):
        check_input(x)
    return int(x.dim())


def _warn(message: str) -> None:
    if torch.jit.is_scripting():
        warnings.warn(message, stacklevel=2)
    elif not torch.compiler.is_compiling():  # A warning would break the graph.
        warnings.warn(message, stacklevel=3)


def _first_axes(x: Tensor, count: int, p: float) -> list[int]:
    """Return the encoded noise shape with a decision for each index of the first `count` axes."""
    rank = _rank(x)
    # PyTorch takes any number of axes if p is 1 or x is empty, since it then draws no mask.
    if rank < count and p < 1 and x.numel() > 0:
        raise RuntimeError(
            f"this dropout decides along the first {count} axes of x, but x has {rank}; "
            "add an axis with x.unsqueeze(0), or use the plain dropout"
        )
    return [-1 if axis < count else 1 for axis in range(rank)]


def _drop_channels(
    x: Tensor,
    p: float,
    training: bool,
    inplace: bool,
    seed: Seed,
    shard: OptionalShard,
    is_batched: bool,
) -> Tensor:
    p = read_rate(p)
    if not training or p == 0:
        return x
    return drop(x, p, _first_axes(x, 2 if is_batched else 1, p), inplace, seed, shard)


def _converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Do as `x.to(dtype)`, but let a sparse gradient through, which that method refuses."""
    if x.dtype == dtype or x.is_nested:
        return x.to(dtype)
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript must skip the next line.)
        if torch.autograd.forward_ad._current_level >= 0:
            return x.to(dtype)  # In forward differentiation, `add_` would not convert the tangent.
    return torch.zeros_like(x, dtype=dtype).add_(x)


def _drop_to_saturation(
    x: Tensor, p: float, noise: list[int] | None, inplace: bool, seed: Seed, shard: OptionalShard
) -> Tensor:
    if p == 1:  # The formula divides by zero here, and PyTorch gives zeros.
        return drop(x, p, noise, inplace, seed, shard)
    if not torch.jit.is_scripting():
        check_input(x)
    saturation = -1.7580993408473766
    factor = math.sqrt((1 - p) / (1 + p * saturation**2))  # This is a (1 - p).
    # A 16-bit float is computed in float32, and rounded once.
    wide = x if x.dtype == torch.float64 else _converted(x, torch.float32)
    dropped = drop((wide - saturation) * factor, p, noise, False, seed, shard)
    y = _converted(dropped + factor * saturation, x.dtype)
    return x.copy_(y) if inplace else y


def dropout1d(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Drop whole channels of signals, of shape (N, C, L) or (C, L).

    >>> dropout1d(torch.ones(2, 3), seed=0)
    tensor([[0., 0., 0.],
            [2., 2., 2.]])
    """
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(dropout1d, (x, p, training, inplace), seed, shard)
        if proxy is not None:
            return proxy
    rank = _rank(x)
    if rank not in [2, 3]:
        raise RuntimeError(f"dropout1d needs the shape (N, C, L) or (C, L), but x has {rank} axes")
    return _drop_channels(x, p, training, inplace, seed, shard, is_batched=rank == 3)


def dropout2d(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Drop whole channels of images, of shape (N, C, H, W).

    As in PyTorch, any other shape gets a warning, and its first two axes are still read as (N, C).
    """
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(dropout2d, (x, p, training, inplace), seed, shard)
        if proxy is not None:
            return proxy
    rank = _rank(x)
    if rank != 4:
        _warn(
            f"dropout2d expects the shape (N, C, H, W), but x has {rank} axes, of which it reads "
            "the first two as (N, C); use dropout1d for signals, or x.unsqueeze(0) for one image"
        )
    return _drop_channels(x, p, training, inplace, seed, shard, is_batched=True)


def dropout3d(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Drop whole channels of volumes, of shape (N, C, D, H, W) or (C, D, H, W).

    As in PyTorch, any other shape gets a warning, and its first axis is read as C.
    """
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(dropout3d, (x, p, training, inplace), seed, shard)
        if proxy is not None:
            return proxy
    rank = _rank(x)
    if rank not in [4, 5]:
        _warn(
            f"dropout3d expects the shape (N, C, D, H, W) or (C, D, H, W), but x has {rank} axes, "
            "of which it reads the first as C; use dropout with a noise_shape to say what you mean"
        )
    return _drop_channels(x, p, training, inplace, seed, shard, is_batched=rank == 5)


def alpha_dropout(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Drop elements to SELU's saturation value, and restore a mean of 0 and a variance of 1.

    As in PyTorch, `training` is False unless it is given, and p = 1 gives zeros.

    >>> alpha_dropout(torch.zeros(4), training=True, seed=0)
    tensor([-0.7792,  0.7792,  0.7792,  0.7792])
    """
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(alpha_dropout, (x, p, training, inplace), seed, shard)
        if proxy is not None:
            return proxy
    p = read_rate(p)
    if not training or p == 0:
        return x
    return _drop_to_saturation(x, p, None, inplace, seed, shard)


def feature_alpha_dropout(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Do as `alpha_dropout`, with one decision for each channel of the shape (N, C, ...)."""
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(feature_alpha_dropout, (x, p, training, inplace), seed, shard)
        if proxy is not None:
            return proxy
    p = read_rate(p)
    if not training or p == 0:
        return x
    return _drop_to_saturation(x, p, _first_axes(x, 2, p), inplace, seed, shard)


def drop_path(
    x: Tensor | None = None,
    p: float = 0.0,
    training: bool = True,
    scale_by_keep: bool = True,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Drop whole samples along the first axis. With `scale_by_keep`, divide the rest by 1 - p.

    >>> drop_path(torch.ones(2, 3), 0.5, scale_by_keep=False, seed=0)
    tensor([[0., 0., 0.],
            [1., 1., 1.]])
    """
    x = given_tensor(x, input)
    if not torch.jit.is_scripting():
        proxy = symbolic.recorded(drop_path, (x, p, training, scale_by_keep), seed, shard)
        if proxy is not None:
            return proxy
    p = read_rate(p)
    if not training or p == 0:
        return x
    return drop(x, p, _first_axes(x, 1, p), False, seed, shard, scale_by_keep)


class Dropout1d(Layer, torch.nn.Dropout1d):  # type: ignore[misc]
    """A `torch.nn.Dropout1d` that calls our `dropout1d`."""

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return dropout1d(x, p, training, self.inplace, seed, shard)


class Dropout2d(Layer, torch.nn.Dropout2d):  # type: ignore[misc]
    """A `torch.nn.Dropout2d` that calls our `dropout2d`."""

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return dropout2d(x, p, training, self.inplace, seed, shard)


class Dropout3d(Layer, torch.nn.Dropout3d):  # type: ignore[misc]
    """A `torch.nn.Dropout3d` that calls our `dropout3d`."""

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return dropout3d(x, p, training, self.inplace, seed, shard)


class AlphaDropout(Layer, torch.nn.AlphaDropout):  # type: ignore[misc]
    """A `torch.nn.AlphaDropout` that calls our `alpha_dropout`. Both ignore `inplace`."""

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return alpha_dropout(x, p, training, False, seed, shard)


class FeatureAlphaDropout(Layer, torch.nn.FeatureAlphaDropout):  # type: ignore[misc]
    """A `torch.nn.FeatureAlphaDropout` on our mask. Both ignore `inplace`."""

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return feature_alpha_dropout(x, p, training, False, seed, shard)


class DropPath(Layer):
    """A layer that calls `drop_path`. Put it on a residual branch, to skip that for some samples.

    `drop_prob` is timm's name for `p`, and serves as an argument and as an attribute.

    >>> DropPath(drop_prob=0.1)
    DropPath(p=0.1, scale_by_keep=True)
    """

    __jit_unused_properties__ = ("drop_prob",)

    def __init__(
        self, p: float | None = None, scale_by_keep: bool = True, *, drop_prob: float | None = None
    ) -> None:
        super().__init__()
        if p is not None and drop_prob is not None:
            raise TypeError("p and drop_prob are two names for one rate; pass only one")
        rate = drop_prob if p is None else p
        self.p = 0.0 if rate is None else read_rate(rate)
        self.scale_by_keep = bool(scale_by_keep)

    @property
    def drop_prob(self) -> float:
        """This is timm's name for `p`."""
        return self.p

    @drop_prob.setter
    def drop_prob(self, p: float) -> None:
        self.p = p

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        return drop_path(x, p, training, self.scale_by_keep, seed, shard)

    def extra_repr(self) -> str:
        return f"p={self.p}, scale_by_keep={self.scale_by_keep}"
