"""The dropout function and layer that users call.

`torch.compile` traces this file, so it only reads and checks arguments. TorchScript compiles parts
of it too. It skips whatever `torch.jit.is_scripting()` rules out, but it has no keyword-only
arguments with defaults, which is why `seed`, `shard` and `input` are ordinary ones in those parts.
"""

import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

from workbench.plumbing.formats import FORMATS
from workbench.samplers.arguments import show
from workbench.samplers.dropout import NoiseShape, read_noise_shape
from workbench.samplers.outputs import FLOAT_NAMES
from workbench.samplers.shard import Shard, read_shard
from workbench.torch import autograd, portable, symbolic
from workbench.torch.kernels import encode_noise, encode_shard

_FLOATS = tuple(getattr(torch, name) for name in FORMATS)

Seed: TypeAlias = int | Tensor | None
if TYPE_CHECKING:
    OptionalShard: TypeAlias = Shard | None
else:
    # TorchScript cannot compile that class, so a scripted call takes no shard.
    OptionalShard = type(None)


def _check_number(p: Any) -> None:
    if not isinstance(p, numbers.Real | Tensor):
        raise TypeError(f"p must be a number, but is {show(p)}")


def read_rate(p: float) -> float:
    """Check the chance of dropping, which may be any kind of number."""
    if not isinstance(p, float):  # TorchScript knows that it is one, and skips this.
        _check_number(p)
    chance = float(p)
    if not (chance >= 0 and chance <= 1):
        raise ValueError(f"p must be between 0 and 1, but is {p}")
    return chance


def given_tensor(x: Tensor | None, input: Tensor | None) -> Tensor:
    """Return the tensor of a call, which may name it `x`, as timm does, or `input`, as PyTorch."""
    if input is None:
        if x is None:
            raise TypeError("x must be a tensor, but is None or was left out")
        return x
    if x is not None:
        raise TypeError("x and input are two names for one tensor; pass only one")
    return input


def check_input(x: Any) -> None:
    """Refuse what we cannot drop, and say what to do instead."""
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor, but is {show(x)}; for arrays, use wb.Dropout")
    if x.dtype not in _FLOATS:
        way_round = "convert it first, for example with x.float()"
        if x.is_quantized:
            way_round = "call eval() on a quantized model, or pass x.dequantize()"
        elif x.is_complex():
            way_round = "multiply x by the dropout of torch.ones_like(x.real)"
        raise TypeError(f"x must have dtype {FLOAT_NAMES}, but has dtype {x.dtype}; {way_round}")
    if x.layout != torch.strided and not x.is_nested:
        raise TypeError(
            f"x must be a dense tensor, but has layout {x.layout}; "
            "pass x.to_dense(), or drop the values() of a sparse tensor"
        )


def _seed(seed: Any) -> Tensor | int:
    """Check the seed of a call that has a seed or a shard."""
    if seed is None:
        raise ValueError(
            "shard needs seed, since the ranks' own generators drift apart; "
            "pass the same one on every rank, and a new one for each layer and step"
        )
    if isinstance(seed, Tensor) and seed.dtype == torch.int64 and seed.numel() == 1:
        return seed.reshape(()).cpu()
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise TypeError(f"seed must be an integer, or an int64 tensor of one, but is {show(seed)}")
    if not 0 <= (number := int(seed)) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, but is {seed}")
    return number


def drop(
    x: Tensor,
    p: float,
    noise: list[int] | None,
    inplace: bool,
    seed: Seed,
    shard: OptionalShard,
    scaled: bool = True,
) -> Tensor:
    """Check the arguments that the whole family has in common, and apply our mask to `x`."""
    if torch.jit.is_scripting():
        return portable.scripted_dropout(x, seed, p, noise, inplace, scaled)
    check_input(x)
    if seed is None and shard is None:
        return autograd.dropout(x, None, p, noise, None, inplace, scaled)
    place = None if shard is None else encode_shard(read_shard(shard))
    return autograd.dropout(x, _seed(seed), p, noise, place, inplace, scaled)


def dropout(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    noise_shape: NoiseShape = None,
    seed: int | Tensor | None = None,
    shard: Shard | None = None,
    input: Tensor | None = None,
) -> Tensor:
    """Set each element of `x` to +0 with probability `p`, and divide the rest by 1 - p.

    Autograd saves one bit for each decision. Elements share a decision along each axis where
    `noise_shape` is 1, so (None, None, 1, 1) drops whole channels of images.

    The result is that of `wb.Generator(seed).dropout`, on any device. Without a `seed`, each call
    draws one from PyTorch's CPU generator, so `torch.manual_seed` and checkpointing repeat it.
    With `shard`, `x` is one rank's part, `noise_shape` is global, and all must pass one `seed`.
    `input` is PyTorch's name for `x`, and the whole family takes either.

    >>> dropout(torch.ones(4), seed=0)
    tensor([0., 2., 2., 2.])
    """
    x = given_tensor(x, input)
    if tracer := symbolic.tracer_of(x, p, training, seed):
        options = {"noise_shape": noise_shape, "seed": seed, "shard": shard}
        return symbolic.record_function(tracer, dropout, (x, p, training, inplace), options)
    p = read_rate(p)
    if not training or p == 0:
        return x
    noise = None if noise_shape is None else encode_noise(read_noise_shape(noise_shape))
    return drop(x, p, noise, inplace, seed, shard)


def _scriptable_dropout(
    x: Tensor | None = None,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    noise_shape: list[int | None] | None = None,
    seed: Seed = None,
    shard: OptionalShard = None,
    input: Tensor | None = None,
) -> Tensor:
    """Do as `dropout` does, with a signature that TorchScript can compile."""
    x = given_tensor(x, input)
    p = read_rate(p)
    if not training or p == 0:
        return x
    if noise_shape is None:
        return drop(x, p, None, inplace, seed, shard)
    noise = [-1 if length is None else length for length in noise_shape]
    return drop(x, p, noise, inplace, seed, shard)


# TorchScript asks a function this before compiling it, and compiles the answer in its place.
dropout.__prepare_scriptable__ = lambda: _scriptable_dropout  # type: ignore[attr-defined]


class Layer(torch.nn.Module):  # type: ignore[misc]
    """The call that all our layers share. Each one says in `_drop` which function it stands for."""

    def forward(
        self,
        x: Tensor | None = None,
        seed: Seed = None,
        shard: OptionalShard = None,
        input: Tensor | None = None,
    ) -> Tensor:
        """Drop `x` if the layer is training. The arguments are as for `dropout`."""
        p, training = self.p, self.training
        if torch.jit.is_scripting():
            return self._drop(given_tensor(x, input), float(p), training, seed, shard)
        tracer = symbolic.tracer_of(x, input, seed)
        if tracer is None:
            return self._drop(given_tensor(x, input), p, training, seed, shard)
        if tracer.root is not self:
            options = {"seed": seed, "shard": shard}
            return symbolic.record_layer(tracer, self, given_tensor(x, input), options)
        # The layer is traced alone, so only a run of the graph shows which arguments are given.
        x = symbolic.record_function(tracer, given_tensor, (x, input), {})
        return self._drop(x, p, symbolic.training_flag(tracer), seed, shard)

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        raise NotImplementedError


class Dropout(Layer, torch.nn.Dropout):  # type: ignore[misc]
    """A layer that calls `dropout`. It is a `torch.nn.Dropout`, and like that holds no state.

    >>> Dropout(0.1, noise_shape=(None, None, 1, 1))
    Dropout(p=0.1, inplace=False, noise_shape=(None, None, 1, 1))
    """

    def __init__(
        self, p: float = 0.5, inplace: bool = False, *, noise_shape: NoiseShape = None
    ) -> None:
        super().__init__(read_rate(p), inplace)
        self.noise_shape = read_noise_shape(noise_shape)

    def _drop(
        self, x: Tensor, p: float, training: bool, seed: Seed, shard: OptionalShard
    ) -> Tensor:
        noise = self.noise_shape
        return dropout(x, p, training, self.inplace, noise_shape=noise, seed=seed, shard=shard)

    def extra_repr(self) -> str:
        noise = "" if self.noise_shape is None else f", noise_shape={self.noise_shape}"
        return f"{super().extra_repr()}{noise}"
