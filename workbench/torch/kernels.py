"""Running our backends' kernels on the memory of PyTorch's tensors.

Nothing here knows about gradients. `dropout` gives a result and the bits of its mask, and
`apply_mask` applies those bits to another tensor, which is all that a backward pass needs.

Both also serve as operators (see `ops.py`), whose arguments can only be tensors, numbers and lists
of integers. So a noise shape travels as the list `noise`, and a shard as the list `place`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from workbench import backends
from workbench.backends.host import as_numpy, is_lazy, materialised
from workbench.backends.protocol import Array, Backend, Shape, Stream
from workbench.plumbing.interrupts import import_whole
from workbench.samplers.dropout import Noise, drop, local_noise
from workbench.samplers.mask import Settings
from workbench.samplers.outputs import writable
from workbench.samplers.shard import Shard, narrowed

Ints: TypeAlias = Sequence[int] | None
#: In an encoded noise shape this stands for None: the length of the tensor's own axis.
_ANY_LENGTH = -1


def encode_noise(noise_shape: Noise) -> list[int] | None:
    return None if noise_shape is None else [_ANY_LENGTH if n is None else n for n in noise_shape]


def decode_noise(noise: Ints) -> Noise:
    return None if noise is None else tuple(None if n == _ANY_LENGTH else n for n in noise)


def decisions(shape: Shape, noise: Ints) -> Shape:
    """Return the mask's shape: the tensor's, but 1 along each axis that shares one decision."""
    if noise is None:
        return shape
    pairs = zip(noise[::-1], shape[::-1], strict=False)
    return tuple(1 if given == 1 else length for given, length in pairs)[::-1]


def encode_shard(shard: Shard) -> Ints:
    """List four integers for each axis: its whole length, and the shard's slice of it."""
    axes = zip(shard.global_shape, shard.index, strict=True)
    return [n for length, part in axes for n in (length, part.start, part.stop, part.step)]


def decode_shard(place: Ints) -> Shard | None:
    if place is None:
        return None
    return Shard(place[::4], list(map(slice, place[1::4], place[2::4], place[3::4])))


#: From this size, faults on the fresh pages that PyTorch takes would cost more than the dropout.
_LARGE_BYTES = 2**22
#: Up to here, a second thread would save less than it costs to start.
_SMALL_COUNT = 2**18


@functools.cache
def _host() -> Backend:
    """Return Numba's backend if it is installed. Training repeats its calls, so compiling pays."""
    return backends.load(backends.load("auto").name)


def draw_seed() -> Tensor:
    """Take 64 bits from PyTorch's CPU generator, which `torch.manual_seed` controls."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_(-(2**63), None)


def as_int64(seed: Tensor | int) -> int:
    """Return the signed integer that has the seed's 64 bits."""
    return (int(seed) + 2**63) % 2**64 - 2**63


def mask_bytes(x: Tensor, noise: Ints) -> int:
    return (math.prod(decisions(x.shape, noise)) + 7) // 8


def blank_mask(x: Tensor, noise: Ints) -> Tensor:
    return x.new_empty(mask_bytes(x, noise), dtype=torch.uint8)


def _empty_like(x: Tensor) -> Tensor:
    """Do as `torch.empty_like`, but take a large block from the memory that we reuse."""
    if x.nbytes < _LARGE_BYTES or not x.is_cpu:
        return torch.empty_like(x)
    block = _host().empty((x.nbytes,), np.dtype(np.uint8))
    strides = torch.empty_like(x, device="meta").stride()
    return x.new_empty(0).set_(torch.from_numpy(block).untyped_storage(), 0, x.shape, strides)


@functools.cache
def _by_address(dtype: torch.dtype) -> Any:
    """Return Numba's (dropout, apply_mask) that take raw addresses, and so need no arrays."""
    module = import_whole("workbench.backends.numba.dropout")
    return module.kernels(str(dtype).removeprefix("torch."))


def _is_small_and_simple(x: Tensor) -> bool:
    is_simple = x.is_cpu and x.is_contiguous()
    return bool(is_simple and x.numel() <= _SMALL_COUNT and _host().name == "numba")


def _run(work: Callable[..., None], x: Tensor, out: Tensor, mask: Tensor) -> None:
    """Call work(backend, *arrays), with arrays that share the tensors' memory."""
    if not x.is_cuda:
        return work(_host(), as_numpy(x), as_numpy(out), mask.numpy())
    backend: Any = backends.load("cupy")
    cuda, handle = backend.card.cupy.cuda, torch.cuda.current_stream(x.device).cuda_stream
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))  # older PyTorch lacks this
    with cuda.Device(x.device.index), cuda.Stream.from_external(stream):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("dropout cannot be captured: a CUDA graph would replay one mask")
        work(backend, *(backend.device.adopt("x", each.detach()) for each in (x, out, mask)))


def dropout(
    x: Tensor, seed: Tensor | int, p: float, noise: Ints, place: Ints, inplace: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the result of dropout, and the bits of its mask."""
    if is_lazy(x):
        y, mask = dropout(materialised(x), seed, p, noise, place)
        return x.copy_(y) if inplace else y, mask
    out = x if inplace else _empty_like(x)
    mask = blank_mask(x, noise)
    settings = Settings(p)
    if noise is None and place is None and _is_small_and_simple(x):
        memory = x.data_ptr(), out.data_ptr(), mask.data_ptr(), x.numel()
        _by_address(x.dtype)[0](as_int64(seed), settings.threshold, settings.divisor, *memory)
        return out, mask
    mask_shape, mask_shard = local_noise(decode_noise(noise), tuple(x.shape), decode_shard(place))
    stream = narrowed(Stream(int(seed) % 2**64, 0), mask_shard)

    def work(backend: Backend, source: Array, target: Array, bits: Array) -> None:
        if inplace:
            writable("x", target, backend.device)
        drop(backend, stream, settings, source, mask_shape, target, bits)

    _run(work, x, out, mask)
    return out, mask


def apply_mask(x: Tensor, mask: Tensor, p: float, noise: Ints) -> Tensor:
    """Drop and scale the elements of `x` as the call that made `mask` did."""
    x = materialised(x)
    out = _empty_like(x)
    divisor = Settings(p).divisor
    if noise is None and _is_small_and_simple(x):
        _by_address(x.dtype)[1](divisor, x.data_ptr(), out.data_ptr(), mask.data_ptr(), x.numel())
        return out

    def work(backend: Backend, source: Array, target: Array, bits: Array) -> None:
        backend.apply_mask(bits, decisions(tuple(x.shape), noise), source, divisor, target)

    _run(work, x, out, mask)
    return out
