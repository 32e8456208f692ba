"""Timing a small transformer's training step on a CPU, with PyTorch's dropout and with ours."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import workbench.torch
from workbench.timing.clock import FULL, race, wall_clock

LAYERS = 4
WIDTH = 256
HEADS = 8
BATCH = 8
TOKENS = 256
RATE = 0.1
DESCRIPTION = (
    f"{LAYERS} layers of width {WIDTH} with {HEADS} heads, "
    f"on {BATCH} sequences of {TOKENS} tokens in float32"
)


class Step(NamedTuple):
    """What one training step costs."""

    #: The median time of the forward pass, the backward pass and AdamW's update together.
    seconds: float
    #: What autograd keeps for the backward pass, not counting the weights.
    saved_bytes: int


class _Block(torch.nn.Module):  # type: ignore[misc]
    """A transformer layer. Attention is written out, since PyTorch's has its dropout built in."""

    def __init__(self, drop: Any) -> None:
        super().__init__()
        nn = torch.nn
        self.drop = drop
        self.split = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.join = nn.Linear(WIDTH, WIDTH)
        wide = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), drop, nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *wide)

    def forward(self, x: Any) -> Any:
        q, k, v = self.split(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = self.drop((q / q.shape[-1] ** 0.5 @ k.mT).softmax(-1))
        x = x + self.drop(self.join((weights @ v).transpose(1, 2).flatten(2)))
        return x + self.drop(self.mlp(x))


def _saved_bytes(model: Any, x: Any) -> int:
    saved: list[Any] = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        model(x)
    sizes = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in saved}
    weights = {each.data_ptr() for each in model.parameters()}
    return sum(size for address, size in sizes.items() if address not in weights)


def _step_of(model: Any, x: Any) -> Callable[[], None]:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5)

    def step() -> None:
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    step()
    return step


def measure() -> dict[str, Step]:
    """Return the cost of a step with each dropout, by the dropout's name."""
    drops = {
        "torch.nn.Dropout": torch.nn.Dropout,
        "workbench.torch.Dropout": workbench.torch.Dropout,
    }
    x = torch.randn(BATCH, TOKENS, WIDTH)
    models = [
        torch.nn.Sequential(*(_Block(drop(RATE)) for _ in range(LAYERS))) for drop in drops.values()
    ]
    samples = race([_step_of(model, x) for model in models], wall_clock, FULL)
    return {
        name: Step(statistics.median(seconds), _saved_bytes(model, x))
        for name, model, seconds in zip(drops, models, samples, strict=True)
    }
