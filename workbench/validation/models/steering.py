"""Making a model's coins fall in their rarest ways, so that a rare branch is taken.

In `if torch.rand(()) < 0.01: skip the layer`, the branch is taken once in a hundred steps, and a
few replays would miss it. So we run one step in which such coins come out very low, and one in
which they come out very high. We never invent a value. We toss many times and keep the extreme, so
the value is one that the model could really get.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_TOSSES = 1000
#: A draw of at most this many values is taken for a coin. A larger one shows in any replay.
_MOST_VALUES = 64
#: A step may have thousands of coins, and only the first ones are steered.
_MOST_COINS = 100


class _ExtremeCoins(TorchDispatchMode):  # type: ignore[misc]
    """Gives each small draw of PyTorch's the result of its most extreme toss."""

    def __init__(self, choose: Callable[..., Any]) -> None:
        super().__init__()
        self._choose = choose
        self._coins = 0

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        result = operator(*arguments, **keywords)
        is_draw = torch.Tag.nondeterministic_seeded in operator.tags and type(result) is Tensor
        if not is_draw or not 0 < result.numel() <= _MOST_VALUES or self._coins >= _MOST_COINS:
            return result
        self._coins += 1
        tosses = [operator(*arguments, **keywords).clone() for _ in range(_TOSSES)]
        return result.copy_(self._choose(tosses, key=lambda toss: toss.real.sum().item()))


@contextmanager
def steered(choose: Callable[..., Any]) -> Iterator[None]:
    """Steer the coins of one step by `min` or by `max`.

    We cannot step in around the draws of `random` and `np.random`. So we give each a seed whose
    first value is extreme, which steers the first of its coins.
    """
    for module in (random, np.random):

        def first_value(seed: int, module: Any = module) -> float:
            module.seed(seed)
            return float(module.random())

        module.seed(choose(range(_TOSSES), key=first_value))
    with _ExtremeCoins(choose):
        yield
