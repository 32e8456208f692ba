"""Recognising another library's layer of stochastic depth, by what it does.

PyTorch has no such layer, so timm, torchvision, transformers and many papers each have their own.
A name proves nothing: some drop the whole batch at once, and some do not scale. So we run a copy of
the layer, and compare it with the two ways in which the idea is written. From the same state of
PyTorch's generator, the copy must drop exactly the samples that one of those ways drops, and must
scale the rest as our `DropPath` would. A layer that holds anything but a rate and a switch or two
might change its behaviour later, and is not tried.
"""

import copy
import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn

from workbench.torch.reading import uses_of

_RATE_NAMES = ("drop_prob", "p")
_SETTINGS = {*_RATE_NAMES, "scale_by_keep", "mode"}
#: Each way of drawing which of `count` samples are kept.
_RECIPES: tuple[Callable[[int, float], Tensor], ...] = (
    lambda count, p: torch.empty(count).bernoulli_(1 - p),
    lambda count, p: (1 - p + torch.rand(count)).floor(),
)
_SHAPES = ((500, 3), (300, 2, 3), (200, 3, 2, 2), (100, 2, 2, 2, 2))
#: A layer's own rate may be 0, which shows nothing, and a schedule may change the rate later.
_OTHER_RATES = (0.1, 0.6)


def _rate_name(module: nn.Module) -> str | None:
    """Return the attribute that holds the rate, if the module is simple enough to be tried."""
    # Libraries mark every module of a model with private flags, which are no settings of the layer.
    public = {name for name in vars(module) if not name.startswith("_")} - {"training"}
    rates = public.intersection(_RATE_NAMES)
    if len(rates) != 1 or not public <= _SETTINGS:
        return None
    if [*module.children(), *module.parameters(), *module.buffers()]:
        return None
    if len(inspect.signature(module.forward).parameters) != 1:
        return None
    name = rates.pop()
    rate = getattr(module, name)
    return name if isinstance(rate, int | float) and 0 <= rate <= 1 else None


def _follows(layer: nn.Module, p: float, scaled: bool, recipe: Callable[..., Tensor]) -> bool:
    """Whether the layer, whose rate is `p`, gives just what the recipe does."""
    for seed, shape in enumerate(_SHAPES):
        x = torch.randn(shape)
        torch.default_generator.manual_seed(seed)
        kept = recipe(shape[0], p).view(-1, *[1] * (len(shape) - 1))
        expected = x * kept / (1 - p if scaled and p < 1 else 1)
        for training, wanted in ((True, expected), (False, x)):
            layer.training = training
            torch.default_generator.manual_seed(seed)
            given = x.clone()
            y = layer.forward(given)  # Calling the layer itself would run the user's hooks.
            if y.shape != shape or not torch.allclose(y, wanted) or not torch.equal(given, x):
                return False
    return True


def _follows_at_any_rate(
    module: nn.Module, name: str, scaled: bool, recipe: Callable[..., Tensor]
) -> bool:
    for rate in (getattr(module, name), *_OTHER_RATES):
        layer = copy.copy(module)
        setattr(layer, name, rate)
        before = dict(vars(layer), training=False)
        if not _follows(layer, rate, scaled, recipe) or vars(layer) != before:
            return False
    return True


def recognise(module: nn.Module) -> tuple[float, bool] | None:
    """Return `p` and `scale_by_keep` if the module behaves as our `DropPath`, and else None."""
    name = None if isinstance(module, torch.jit.ScriptModule) else _rate_name(module)
    if name is None or not uses_of(module).names & {"bernoulli", "bernoulli_", "rand"}:
        return None
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        for scaled in (True, False):
            try:
                if any(_follows_at_any_rate(module, name, scaled, way) for way in _RECIPES):
                    return float(getattr(module, name)), scaled
            except Exception:  # It is someone else's code, and was made for other inputs.
                return None
    return None
