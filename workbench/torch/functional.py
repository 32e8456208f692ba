"""The dropout function and layer that users call.

`torch.compile` traces this file, so it only reads and checks arguments.
"""

import numbers
from typing import Any, NoReturn

import torch
from torch import Tensor

from workbench.plumbing.formats import FORMATS
from workbench.samplers.arguments import show
from workbench.samplers.dropout import NoiseShape, read_noise_shape
from workbench.samplers.outputs import FLOAT_NAMES
from workbench.samplers.shard import Shard, read_shard
from workbench.torch import autograd, symbolic
from workbench.torch.kernels import encode_noise, encode_shard

_FLOATS = tuple(getattr(torch, name) for name in FORMATS)


def _chance(p: Any) -> float:
    if type(p) is not float and not isinstance(p, numbers.Real | Tensor):
        raise TypeError(f"p must be a number, but is {show(p)}")
    if not 0 <= (chance := float(p)) <= 1:
        raise ValueError(f"p must be between 0 and 1, but is {p}")
    return chance


def _check_input(x: Any) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor, but is {show(x)}; for arrays, use wb.Dropout")
    if x.dtype not in _FLOATS:
        raise TypeError(f"x must have dtype {FLOAT_NAMES}, but has dtype {x.dtype}")
    if x.is_nested or x.layout != torch.strided:
        raise TypeError("x must be a dense tensor, but is nested or sparse")
    if not (x.is_cpu or x.is_cuda or x.is_meta):
        raise TypeError(f"x must be on a CPU or an NVIDIA GPU, but is on {x.device}")


def _seed(seed: Any, shard: Shard | None) -> Tensor | int | None:
    """Check the seed. It stays None if the call is to draw one."""
    if seed is None:
        if shard is not None:
            raise ValueError(
                "shard needs seed, since the ranks' own generators drift apart; "
                "pass the same one on every rank, and a new one for each layer and step"
            )
        return None
    if isinstance(seed, Tensor) and seed.dtype == torch.int64 and seed.numel() == 1:
        return seed.reshape(()).cpu()
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise TypeError(f"seed must be an integer, or an int64 tensor of one, but is {show(seed)}")
    if not 0 <= (number := int(seed)) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, but is {seed}")
    return number


def dropout(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    noise_shape: NoiseShape = None,
    seed: int | Tensor | None = None,
    shard: Shard | None = None,
) -> Tensor:
    """Set each element of `x` to +0 with probability `p`, and divide the rest by 1 - p.

    Autograd saves one bit for each decision. Elements share a decision along each axis where
    `noise_shape` is 1, so (None, None, 1, 1) drops whole channels of images.

    The result is that of `wb.Generator(seed).dropout`, on any device. Without a `seed`, each call
    draws one from PyTorch's CPU generator, so `torch.manual_seed` and checkpointing repeat it.
    With `shard`, `x` is one rank's part, `noise_shape` is global, and all must pass one `seed`.

    >>> dropout(torch.ones(4), seed=0)
    tensor([0., 2., 2., 2.])
    """
    options = {"noise_shape": noise_shape, "seed": seed, "shard": shard}
    if tracer := symbolic.tracer_of(x, p, training, seed):
        return symbolic.record_function(tracer, dropout, (x, p, training, inplace), options)
    p = _chance(p)
    if not training or p == 0:
        return x
    _check_input(x)
    noise = None if noise_shape is None else encode_noise(read_noise_shape(noise_shape))
    place = None if shard is None else encode_shard(read_shard(shard))
    return autograd.dropout(x, _seed(seed, shard), p, noise, place, inplace)


class Dropout(torch.nn.Dropout):  # type: ignore[misc]
    """A layer that calls `dropout`. It is a `torch.nn.Dropout`, and like that holds no state.

    >>> Dropout(0.1, noise_shape=(None, None, 1, 1))
    Dropout(p=0.1, inplace=False, noise_shape=(None, None, 1, 1))
    """

    def __init__(
        self, p: float = 0.5, inplace: bool = False, *, noise_shape: NoiseShape = None
    ) -> None:
        super().__init__(_chance(p), inplace)
        self.noise_shape = read_noise_shape(noise_shape)

    def forward(
        self, x: Tensor, *, seed: int | Tensor | None = None, shard: Shard | None = None
    ) -> Tensor:
        training = self.training
        if tracer := symbolic.tracer_of(x, seed):
            if tracer.root is not self:
                return symbolic.record_layer(tracer, self, x, {"seed": seed, "shard": shard})
            training = symbolic.training_flag(tracer)
        noise = self.noise_shape
        return dropout(x, self.p, training, self.inplace, noise_shape=noise, seed=seed, shard=shard)

    def __prepare_scriptable__(self) -> NoReturn:
        """Refuse `torch.jit.script`, which calls this first. Its error would not say what to do."""
        raise TypeError(
            "torch.jit.script cannot compile workbench.torch.Dropout; "
            "use torch.compile, torch.export or torch.jit.trace"
        )

    def extra_repr(self) -> str:
        noise = "" if self.noise_shape is None else f", noise_shape={self.noise_shape}"
        return f"{super().extra_repr()}{noise}"
