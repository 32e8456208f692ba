"""The entry for dropout: alone, with its gradient, and as a PyTorch layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from operator import methodcaller
from typing import Any

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.entry import (
    FLOATS,
    Cases,
    SuiteCase,
    golden_input,
    golden_rows,
    per_dtype,
    stats,
)
from workbench.catalogue.work import Job, Prepared, Work, WrongOutputError, compiled
from workbench.plumbing.interrupts import import_whole

#: The rate at which dropout is timed.
RATE = 0.3
KEEP = 1 - RATE

GOLDEN = per_dtype(
    "dropout",
    lambda rng, dtype: (
        rng.dropout(golden_input(dtype), 0.3),
        rng.dropout(golden_rows(dtype), 0.6, noise_shape=(1, None)),
    ),
    float16="1b4e6a87a8512f1e",
    float32="e145da01763cbba8",
    float64="2d211d6579069ace",
)


def decisions(kept_value: Array, y: Array) -> Array:
    """Classify outputs: 0 if dropped, 1 if exactly the kept value, and an impossible 2 if not."""
    return np.where(y == 0, 0, np.where(y == kept_value, 1, 2))


def cases(n: int) -> Cases:
    grid = np.linspace(1, 2, n // 100 * 100).reshape(-1, 100)
    for dtype, rate in product(FLOATS, (0.01, 0.5, 0.9)):
        x = grid.astype(dtype)
        kept = (x.astype(np.promote_types(dtype, np.float32)) / (1 - rate)).astype(dtype)
        draw = methodcaller("dropout", x, rate)
        view = partial(decisions, kept)
        yield SuiteCase(f"dropout({rate}) {dtype}", draw, [rate, 1 - rate], view)

    x = grid.astype(np.float32)
    draw = methodcaller("dropout", x.T, 0.3, mode="downgrade_in_infer")
    yield SuiteCase("dropout, transposed, unscaled", draw, [0.3, 0.7], partial(decisions, x.T))

    def kept_in_row(y: Array) -> Array:
        return np.asarray(decisions(x * 2, y).sum(axis=1))

    yield SuiteCase(
        "dropout, kept in a row", methodcaller("dropout", x), stats.binom(100, 0.5), kept_in_row
    )
    draw = methodcaller("dropout", x, noise_shape=(None, 1))
    yield SuiteCase("dropout of whole rows", draw, [0.5, 0.5], lambda y: kept_in_row(y) / 100)


def activations(size: int) -> Job:
    """A job whose inputs are 1 or more, so that a zero in the output shows a dropped value."""
    x = 1 + np.random.default_rng(1).random(size, np.float32)
    return Job(size, (size,), "float32", stats.bernoulli(KEEP), x)


def _rectified(size: int) -> Job:
    """A job in which half of the inputs are zero, as after a ReLU.

    A zero can take another path through a divider or a branch, and so change the time.
    """
    job = activations(size)
    job.x[1:] *= np.random.default_rng(5).integers(0, 2, size - 1, bool)  # The first stays nonzero.
    return job


def _kept(job: Job, outputs: list[Array]) -> Array:
    """Which values were kept. Each output, the gradient too, must be x under one mask, scaled."""
    kept: Array = outputs[0] != 0
    expected = job.x / np.float32(KEEP) * kept
    if not all((abs(output - expected) <= 1e-6 * expected).all() for output in outputs):
        raise WrongOutputError("its values are not x * mask / (1 - rate)")
    return kept


def _masked(x: Any, mask: Any) -> Any:
    y = x * mask
    y *= 1 / KEEP  # Ordinary code scales in place, which saves an array.
    return y


def _jax_dropout(jax: Any, key: Any, x: Any) -> Any:
    return jax.numpy.where(jax.random.bernoulli(key, KEEP, x.shape), x / KEEP, 0)


# Each of the functions for "passes" returns the output and the gradient. The input x also serves as
# the gradient that arrives from above, so both results should be equal.


def _our_passes(rng: Any, job: Job) -> tuple[Any, Any]:
    y, mask = rng.dropout(job.x, RATE, return_mask=True)
    return y, mask.apply(job.x)


def _array_passes(rng: Any, job: Job) -> tuple[Any, Any]:
    mask = rng.random(job.size, "float32") >= RATE
    return _masked(job.x, mask), _masked(job.x, mask)


def _torch_dropout(torch: Any, job: Job) -> Any:
    return torch.nn.functional.dropout(job.x, RATE)


def _torch_passes(torch: Any, job: Job) -> tuple[Any, Any]:
    leaf = job.x.detach().requires_grad_()
    y = torch.nn.functional.dropout(leaf, RATE)
    return y, *torch.autograd.grad(y, leaf, job.x)


def _training_step(module: str, *, is_compiled: bool = False) -> Prepared:
    """A way that runs forward and backward through the `Dropout` layer of the named module."""

    def prepare(torch: Any, job: Job) -> Callable[[], Any]:
        layer = import_whole(module).Dropout(RATE)
        if is_compiled:
            layer = torch.compile(layer, dynamic=False)
        leaf = job.x.detach().requires_grad_()

        def step() -> tuple[Any, Any]:
            y = layer(leaf)
            return y, *torch.autograd.grad(y, leaf, job.x)

        return step

    return Prepared(prepare)


def _jax_passes(jax: Any, key: Any, job: Job) -> tuple[Any, Any]:
    y, backward = jax.vjp(partial(_jax_dropout, jax, key), job.x)
    return y, *backward(job.x)


def _array_scaling(divide: bool, rng: Any, job: Job) -> Any:
    """Dropout that either divides by KEEP or multiplies by 1 / KEEP, to compare their speeds."""
    mask = job.xp.floor(rng.random(job.size, "float32") + KEEP)
    if divide:
        mask /= KEEP
    else:
        mask *= 1 / KEEP
    mask *= job.x
    return mask


def _torch_scaling(divide: bool, torch: Any, job: Job) -> Any:
    mask = torch.rand(job.size, device=job.device).add_(KEEP).floor_()
    return (mask.div_(KEEP) if divide else mask.mul_(1 / KEEP)).mul_(job.x)


_DROPOUT = Work(
    "dropout float32",
    activations,
    target=5,
    evidence=_kept,
    ours=lambda rng, job: rng.dropout(job.x, RATE),
    numpy_and_cupy={
        "x * mask": lambda rng, job: _masked(job.x, rng.random(job.size, "float32") >= RATE)
    },
    mkl={"x * mask": lambda rng, job: _masked(job.x, rng.random_sample(job.size) >= RATE)},
    compiled={"dropout": compiled(_torch_dropout)},
    torch={"dropout": _torch_dropout},
    jax=lambda jax, key, job: _jax_dropout(jax, key, job.x),
)
_DIVIDES = {"multiply": False, "divide": True}
WORKS = {
    "dropout": _DROPOUT,
    "dropout-half-zeros": replace(
        _DROPOUT,
        title="dropout, half zeros",
        job=_rectified,
        compiled={},
        evidence=lambda job, outputs: _kept(job, outputs)[job.x != 0],
        greatest_chance=lambda job: KEEP ** float((job.x != 0).sum()),
    ),
    "dropout-gradient": Work(
        "dropout, then its gradient",
        activations,
        target=4,
        evidence=_kept,
        value_bytes=8,
        ours=_our_passes,
        numpy_and_cupy={"x * mask": _array_passes},
        torch={"autograd": _torch_passes},
        jax=_jax_passes,
    ),
    "torch-dropout": Work(
        "PyTorch layer, both passes",
        activations,
        headline=2**23,
        target=10,
        evidence=_kept,
        value_bytes=8,
        ours=_training_step("workbench.torch"),
        torch={"nn.Dropout": _training_step("torch.nn")},
        compiled={"nn.Dropout": _training_step("torch.nn", is_compiled=True)},
    ),
    "scaling": Work(
        "multiply against divide",
        activations,
        headline=8_000_000,
        evidence=_kept,
        ours=_DROPOUT.ours,
        numpy_and_cupy={way: partial(_array_scaling, divide) for way, divide in _DIVIDES.items()},
        torch={way: partial(_torch_scaling, divide) for way, divide in _DIVIDES.items()},
    ),
}
