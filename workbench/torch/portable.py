"""Our dropout, written in PyTorch's own operators, for graphs that leave this process.

A scripted, traced or exported model is saved in order to run elsewhere: in a Python that has not
imported us, in C++, or in another runtime. Our operators are unknown there. So such a graph gets
the whole calculation instead, Philox included, as `backends/numpy/philox.py` and
`backends/numpy/dropout.py` define it. The values are the same. The price is about 140 nodes for a
call, and a saved byte for each decision in place of a bit.

PyTorch's arithmetic has no unsigned 64-bit type, so a 32-bit word is held in an int64. A product of
two words may wrap round to a negative number, but its 64 bits are still the right ones. Bits above
a word's 32 are left in place until the word is next multiplied or returned.

TorchScript compiles this file. It cannot read a module's constants, so they are written in place.
"""

import torch
from torch import Tensor


def draw_seed() -> Tensor:
    """Draw the seed that `kernels.draw_seed` would, by an operator that every exporter knows."""
    highest = 0x7FFFFFFFFFFFFFFF
    lowest = -highest - 1
    # `randint` adds its lower end to 64 random bits, which flips the top one. We flip it back.
    # If an ONNX export stops here, give it the Python model, not a scripted or traced one.
    return torch.randint(lowest, highest, [], dtype=torch.int64, device="cpu") ^ lowest


def _philox(blocks: Tensor, seed: Tensor) -> Tensor:
    """Return Philox's four words for each block number, along a new axis, with call number 0."""
    low = 0xFFFFFFFF
    c0, c1 = blocks & low, blocks >> 32
    c2, c3 = torch.zeros_like(blocks), torch.zeros_like(blocks)
    k0, k1 = seed & low, seed >> 32
    for _ in range(10):
        left, right = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (
            ((right >> 32) ^ c1 ^ k0) & low,
            right,
            ((left >> 32) ^ c3 ^ k1) & low,
            left,
        )
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return torch.stack([c0, c1, c2, c3], -1) & low


def _is_shared(x: Tensor, noise: list[int] | None, axis: int) -> bool:
    """Whether one decision serves a whole axis. A noise shape lines up with the last axes."""
    if noise is None:
        return False
    missing: int = x.dim() - len(noise)
    return axis < missing or noise[axis - missing] == 1


def check_fit(x: Tensor, noise: list[int] | None, place: list[int] | None) -> None:
    """Refuse a shard or a noise shape that does not fit `x`, as our kernels would."""
    whole = list(x.shape)
    if place is not None:
        part: list[int] = []
        for axis in range(len(place) // 4):
            _, start, stop, step = place[4 * axis : 4 * axis + 4]
            part.append(max(0, -((start - stop) // step)))
        if part != whole:
            raise ValueError(f"x has shape {whole}, but the shard's part has shape {part}")
        whole = place[::4]
    if noise is not None:
        fits = len(noise) <= len(whole)
        for axis in range(-min(len(noise), len(whole)), 0):
            fits = fits and (noise[axis] in [-1, 1] or noise[axis] == whole[axis])
        if not fits:
            raise ValueError(f"noise_shape does not broadcast to x's shape {whole}")


@torch.jit.script_if_tracing  # type: ignore[untyped-decorator]
def _with_traced_rank(x: Tensor, rank: int) -> Tensor:
    """Return `x` if it has `rank` axes. A trace forgets an `if`, unless it is in scripted code."""
    if x.dim() != rank:
        raise RuntimeError(
            f"this dropout was traced with {rank} axes, but x has {x.dim()}; "
            "trace it again with such an input, or use torch.jit.script"
        )
    return x


def _indices(x: Tensor, noise: list[int] | None, place: list[int] | None) -> Tensor:
    """Number each decision in C order. A shard's decisions get their numbers in the whole."""
    if noise is None and place is None:
        return torch.arange(x.numel(), device=x.device).view_as(x)
    if torch.jit.is_tracing():
        x = _with_traced_rank(x, x.dim())  # A trace unrolls the loop below.
    indices = torch.zeros([], dtype=torch.int64, device=x.device)
    for axis in range(x.dim()):
        indices = indices.unsqueeze(-1)
        if not _is_shared(x, noise, axis):
            steps = torch.arange(x.size(axis), device=x.device)
            if place is None:
                indices = indices * x.size(axis) + steps
            else:
                length, start, _, step = place[4 * axis : 4 * axis + 4]
                indices = indices * length + (start + step * steps)
    return indices


def draw_kept(
    x: Tensor, seed: Tensor, p: float, noise: list[int] | None, place: list[int] | None
) -> Tensor:
    """Return our mask as booleans, in a shape that broadcasts to that of `x`."""
    indices = _indices(x, noise, place)
    if place is None:
        # One spare block keeps the count above 1. `torch.export` treats a length of 1 as constant.
        blocks = torch.arange(indices.numel() // 4 + 2, device=x.device)
        words = _philox(blocks, seed).flatten().index_select(0, indices.reshape(-1))
    else:
        words = _philox(indices >> 2, seed).gather(-1, indices.unsqueeze(-1) & 3)
    threshold = -int(-p * 4294967296.0 // 1)  # This is p * 2**32, rounded up.
    return words.view_as(indices) >= threshold


def draw_kept_by_runtime(x: Tensor, p: float, noise: list[int] | None) -> Tensor:
    """Return a mask that is drawn by whatever runs the graph, and so differs from our mask."""
    shape = [1 if _is_shared(x, noise, axis) else x.size(axis) for axis in range(x.dim())]
    return torch.rand(shape, dtype=torch.float32, device=x.device) >= p


def apply_kept(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """Set the dropped elements to +0, and divide the rest by 1 - p. The layout of `x` is kept."""
    divisor = 1.0 - p if p < 1.0 else 1.0
    laid_out_as_x = torch.zeros_like(x, dtype=torch.bool) | kept
    return torch.where(laid_out_as_x, x / divisor, 0.0)


def with_dense_gradient(y: Tensor) -> Tensor:
    """Return the values of `y`, in such a way that a sparse gradient reaches `y` as a dense one.

    The `where` in `apply_kept` cannot take a sparse gradient, such as an embedding sends back. So
    we subtract the sum of no elements of `y`, which is 0. The gradient of that sum is a dense
    tensor of zeros. Autograd adds it to the sparse gradient, and the total is dense.
    """
    return y - y.unsqueeze(0)[:0].sum()


def scripted_dropout(
    x: Tensor,
    seed: Tensor | int | None,
    p: float,
    noise: list[int] | None,
    inplace: bool,
    scaled: bool,
) -> Tensor:
    """Do the work of `autograd.dropout` in TorchScript, with the checks that it can compile."""
    if not x.is_floating_point():
        raise TypeError("x must have a float dtype; convert it first, for example with x.float()")
    if x.is_nested:
        # TorchScript cannot take a nested tensor apart, so only PyTorch's own mask can serve.
        if seed is not None or noise is not None:
            raise TypeError("a seed or a shared axis needs a dense x; call x.to_padded_tensor(0)")
        return torch.dropout_(x, p, True) if inplace else torch.dropout(x, p, True)
    check_fit(x, noise, None)
    if seed is None:
        key = draw_seed()
    elif isinstance(seed, int):
        if seed < 0:
            raise ValueError(f"seed must not be negative, but is {seed}")
        key = torch.tensor(seed)
    else:
        if seed.dtype != torch.int64 or seed.numel() != 1:
            raise TypeError("seed must be an integer, or an int64 tensor of one")
        key = seed.reshape([]).cpu()
    y = apply_kept(x, draw_kept(x, key, p, noise, None), p if scaled else 0.0)
    y = with_dense_gradient(y)
    return x.copy_(y) if inplace else y
