"""A small transformer's training step on a CPU, with PyTorch's dropout and with ours."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import workbench.torch
from workbench.timing.clock import FULL, race, wall_clock

LAYERS, WIDTH, HEADS, BATCH, TOKENS, RATE = 4, 256, 8, 8, 256, 0.1
DESCRIPTION = (
    f"{LAYERS} layers of width {WIDTH} with {HEADS} heads, "
    f"on {BATCH} sequences of {TOKENS} tokens in float32"
)


class Step(NamedTuple):
    seconds: float  # the median of forward, backward and AdamW
    saved_bytes: int  # what autograd keeps for the backward pass, beside the weights


class _Block(torch.nn.Module):  # type: ignore[misc]
    """Attention is written out, since PyTorch's own has its dropout built in."""

    def __init__(self, drop: Any) -> None:
        super().__init__()
        nn, self.drop = torch.nn, drop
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
    """By the dropout's name. The two take turns."""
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
